//! The handle to a connection.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::Instrument;

use super::pipeline::{Pipeline, Submission};
use super::{DialStep, Network, handshake};
use crate::config::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::wire::call::{Call, Versions};
use crate::wire::layout::api_name;

/// A connection that is being set up, is ready, or has failed for good. It closes with its last
/// handle.
#[derive(Clone)]
pub(crate) struct Connection {
    address: Address,
    /// Unbounded, as each user of a connection bounds what it has in flight.
    submissions: mpsc::UnboundedSender<Submission>,
    handshake: watch::Receiver<Option<Result<Arc<Versions>>>>,
}

impl Connection {
    pub(crate) fn open(address: Address, network: Arc<Network>) -> Self {
        let (submissions, receiver) = mpsc::unbounded_channel();
        let (announce, handshake) = watch::channel(None);
        let span = tracing::info_span!(parent: None, "connection", broker = %address);
        tokio::spawn(serve(address.clone(), network, announce, receiver).instrument(span));
        Self { address, submissions, handshake }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.submissions.is_closed()
    }

    /// The broker's versions, if the connection is ready now.
    pub(crate) fn versions(&self) -> Option<Arc<Versions>> {
        self.handshake.borrow().clone()?.ok().filter(|_| !self.has_failed())
    }

    pub(crate) async fn ready(&self) -> Result<Arc<Versions>> {
        let mut handshake = self.handshake.clone();
        let outcome = handshake.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone());
        outcome.unwrap_or_else(|| Err(closed())).map_err(|error| error.with_broker(&self.address))
    }

    /// Puts the request in line at once, so requests go out in the order of these calls. The future
    /// gives the reply's checked body; an error is "maybe written" if the request may have left.
    pub(crate) fn submit(
        &self,
        call: Call,
        timeout: Duration,
    ) -> impl Future<Output = Result<Bytes>> + use<> {
        let (api, (reply, replied)) = (api_name(call.api_key), oneshot::channel());
        let accepted = self.submissions.send(Submission { call, timeout, reply }).is_ok();
        let connection = self.clone();
        async move {
            let reply =
                replied.await.unwrap_or_else(|_| Err(closed().with_maybe_written(accepted)));
            reply.map_err(|error| error.with_api(api).with_broker(connection.address()))
        }
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Connection, "the connection is closed")
}

async fn serve(
    address: Address,
    network: Arc<Network>,
    announce: watch::Sender<Option<Result<Arc<Versions>>>>,
    mut submissions: mpsc::UnboundedReceiver<Submission>,
) {
    let mut reached = DialStep::Name;
    let established = tokio::select! {
        established = handshake::establish(&address, &network, |step| reached = step) => established,
        () = announce.closed() => return,
    };
    let error = match established {
        Ok(established) => {
            tracing::debug!("connected");
            network.meters.connections.add(1);
            announce.send_replace(Some(Ok(established.versions.clone())));
            let mut pipeline = Pipeline::new(established);
            let Err(error) = pipeline.run(&mut submissions).await else { return };
            // Whoever hears of the failure must already find the connection failed.
            submissions.close();
            pipeline.fail(&error);
            error
        }
        Err(mut error) => {
            let given = Address::parse_list(&network.config.bootstrap).unwrap_or_default();
            if reached <= DialStep::Tcp && !given.contains(&address) {
                error = error.hint("is the broker down, or its advertised.listeners wrong?");
            }
            submissions.close();
            announce.send_replace(Some(Err(error.clone())));
            error
        }
    };
    tracing::debug!(%error, "connection ended");
    while let Some(unsent) = submissions.recv().await {
        let _ = unsent.reply.send(Err(error.clone()));
    }
}
