//! A connection: the handle to it, and the task that does its I/O by the rules of the pipeline.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::channel::{Channel, Transfer};
use super::handshake::{DialStep, Established, establish};
use super::login::log_in;
use super::network::Network;
use super::pipeline::{Duty, Pipeline, SentRequest, Submission};
use crate::config::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::task::alarm;
use crate::wire::call::{Call, Versions};
use crate::wire::layout::api_name;

type ReplySender = oneshot::Sender<Result<Bytes>>;

/// A connection that is being set up, is ready, or has ended for good. It closes with its last
/// handle, or when it has been idle for `connections.max.idle.ms`.
#[derive(Clone)]
pub(crate) struct Connection {
    address: Address,
    /// Unbounded, as each user of a connection bounds what it has in flight.
    submissions: mpsc::UnboundedSender<Submission<ReplySender>>,
    status: watch::Receiver<ConnectionStatus>,
}

#[derive(Default)]
struct ConnectionStatus {
    handshake: Option<Result<Arc<Versions>>>,
    throttled_until: Option<Instant>,
    round_trip: Duration,
}

impl Connection {
    pub(crate) fn open(address: Address, network: Arc<Network>) -> Self {
        let (sender, submissions) = mpsc::unbounded_channel();
        let (status, receiver) = watch::channel(ConnectionStatus::default());
        let span = tracing::info_span!(parent: None, "connection", broker = %address);
        let pipeline = Pipeline::new(Instant::now(), &network.config);
        let task = ConnectionTask {
            address: address.clone(),
            network,
            submissions,
            status,
            pipeline,
            has_answered: false,
        };
        tokio::spawn(task.run().instrument(span));
        Self { address, submissions: sender, status: receiver }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.submissions.is_closed()
    }

    /// Waits until the connection has ended.
    pub(crate) async fn closed(&self) {
        self.submissions.closed().await;
    }

    /// The broker's versions, if the connection is ready now.
    pub(crate) fn versions(&self) -> Option<Arc<Versions>> {
        self.status.borrow().handshake.clone()?.ok().filter(|_| !self.has_failed())
    }

    /// When the broker will read again, if it has muted the connection for a quota.
    pub(crate) fn throttled_until(&self) -> Option<Instant> {
        self.status.borrow().throttled_until.filter(|until| *until > Instant::now())
    }

    /// The time of its quickest reply, or zero until it is ready.
    pub(crate) fn round_trip(&self) -> Duration {
        self.status.borrow().round_trip
    }

    pub(crate) async fn ready(&self) -> Result<Arc<Versions>> {
        let mut status = self.status.clone();
        let status = status.wait_for(|status| status.handshake.is_some()).await;
        let outcome = status.ok().and_then(|status| status.handshake.clone());
        outcome.unwrap_or_else(|| Err(closed())).map_err(|error| error.with_broker(&self.address))
    }

    /// Puts the request in line at once, so requests go out in the order of these calls. The timeout
    /// starts when it is sent, and stands still while the connection is throttled. The future gives
    /// the reply's checked body; an error is "maybe written" if the request may have left.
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

struct ConnectionTask {
    address: Address,
    network: Arc<Network>,
    submissions: mpsc::UnboundedReceiver<Submission<ReplySender>>,
    status: watch::Sender<ConnectionStatus>,
    pipeline: Pipeline<ReplySender>,
    has_answered: bool,
}

impl ConnectionTask {
    async fn run(mut self) {
        let status = self.status.clone();
        let Err(error) = tokio::select! {
            biased;
            ended = self.serve() => ended,
            () = status.closed() => return,
        };
        tracing::debug!(%error, "connection ended");
        // Whoever hears of the failure must already find the connection failed.
        self.submissions.close();
        status.send_modify(|status| _ = status.handshake.get_or_insert(Err(error.clone())));
        let (in_flight, unsent) = self.pipeline.into_requests();
        in_flight.for_each(|reply| _ = reply.send(Err(error.clone().with_maybe_written(true))));
        unsent.for_each(|reply| _ = reply.send(Err(error.clone())));
        while let Some(Submission { reply, .. }) = self.submissions.recv().await {
            let _ = reply.send(Err(error.clone()));
        }
    }

    async fn serve(&mut self) -> Result<Infallible> {
        let (mut channel, mut versions) = self.connect().await?;
        loop {
            let now = Instant::now();
            match self.pipeline.poll_duty(now) {
                Some(Duty::Send(Submission { call, timeout, reply })) => {
                    let sent = channel.queue(call);
                    self.pipeline.handle_sent(SentRequest { sent, started: now, timeout, reply });
                }
                Some(Duty::Probe) => {
                    // No request is in flight, so none needs to hear that the socket is replaced.
                    if let Err(error) = self.probe(&mut channel, &versions).await {
                        tracing::info!(%error, "a quiet connection was dead; connecting again");
                        (channel, versions) = self.connect().await?;
                    }
                }
                Some(Duty::Reauthenticate) => self.reauthenticate(&mut channel, &versions).await?,
                Some(Duty::CloseIdle) => return Err(closed().hint("it was idle")),
                None => tokio::select! {
                    biased;
                    submission = self.submissions.recv() => {
                        self.pipeline.handle_submitted(submission.ok_or_else(closed)?);
                    }
                    transfer = channel.transfer() => match transfer.map_err(|error| self.explain(error))? {
                        Transfer::Received(frame) => self.receive(&channel, frame)?,
                        Transfer::Flushed => for reply in self.pipeline.handle_flushed(Instant::now()) {
                            let _ = reply.send(Ok(Bytes::new()));
                        },
                    },
                    () = alarm(self.pipeline.wake_at(now)) => self.pipeline.handle_alarm(Instant::now())?,
                },
            }
        }
    }

    async fn connect(&mut self) -> Result<(Channel, Arc<Versions>)> {
        let mut reached = DialStep::Name;
        let established = establish(&self.address, &self.network, |step| reached = step).await;
        let Established { channel, versions, session } = established.map_err(|error| {
            let given = Address::parse_list(&self.network.config.bootstrap).unwrap_or_default();
            if reached <= DialStep::Tcp && !given.contains(&self.address) {
                return error.hint("is the broker down, or its advertised.listeners wrong?");
            }
            self.excuse(error)
        })?;
        tracing::debug!("connected");
        self.network.meters.connections.add(1);
        self.network.has_connected.store(true, Relaxed);
        self.pipeline.handle_connected(Instant::now(), session);
        self.note_activity(ApiKey::ApiVersions as i16, millis(versions.0.throttle_time_ms));
        self.status.send_modify(|status| {
            (status.handshake, status.round_trip) =
                (Some(Ok(versions.clone())), channel.round_trip);
        });
        Ok((channel, versions))
    }

    /// ApiVersions needs no rights and never waits. Giving up too soon only costs a new connection.
    async fn probe(&mut self, channel: &mut Channel, versions: &Versions) -> Result<()> {
        let limit = self.network.config.connect_timeout / 4;
        let request = Versions::request(versions.choose::<ApiVersionsRequest>(0..=i16::MAX)?);
        let reply = timeout(limit, channel.ask(&request, versions, 0)).await;
        let late = |_| Error::timeout(format!("no reply to ApiVersions within {limit:?}"));
        let throttle = millis(reply.map_err(late)??.throttle_time_ms);
        self.note_activity(ApiKey::ApiVersions as i16, throttle);
        Ok(())
    }

    async fn reauthenticate(&mut self, channel: &mut Channel, versions: &Versions) -> Result<()> {
        let limit = self.network.config.connect_timeout;
        let session = timeout(limit, log_in(channel, versions)).await;
        let late = |_| Error::timeout(format!("waited {limit:?} for a new SASL login"));
        let session = session.map_err(late)?.map_err(|error| self.excuse(error))?;
        tracing::debug!("logged in again");
        self.pipeline.handle_renewal(Instant::now(), session);
        Ok(())
    }

    /// The first handshake or login that fails points at a wrong setting. Once the same settings have
    /// worked, it is likelier a rotation of credentials, or a broker or token source that is not ready.
    fn excuse(&self, error: Error) -> Error {
        if self.network.has_connected.load(Relaxed) { error.passing() } else { error }
    }

    /// A port with SASL answers ApiVersions, and hangs up at any other request before the login.
    fn explain(&self, error: Error) -> Error {
        if self.has_answered || self.network.sasl.is_some() || !error.is_transient() {
            return error;
        }
        error.hint("if that happens every time, does this port want SASL in security.protocol?")
    }

    fn receive(&mut self, channel: &Channel, frame: Bytes) -> Result<()> {
        self.has_answered = true;
        let SentRequest { sent, started, reply, .. } = self.pipeline.handle_reply()?;
        let checked = channel.open_reply(sent, frame).and_then(|mut body| {
            self.note_activity(sent.api_key, channel.check_reply(sent, &mut body)?);
            let elapsed = started.elapsed();
            if elapsed < self.status.borrow().round_trip {
                self.status.send_modify(|status| status.round_trip = elapsed);
            }
            self.network.meters.facade.answered(sent.api_key, elapsed);
            if ![ApiKey::Fetch, ApiKey::ShareFetch, ApiKey::JoinGroup]
                .iter()
                .any(|it| *it as i16 == sent.api_key)
            {
                self.network.meters.request_latency.record(elapsed);
            }
            Ok(body)
        });
        let _ = reply.send(checked.clone().map_err(|error| error.with_maybe_written(true)));
        // The other requests did nothing wrong, and can be tried again on a new connection.
        checked.map(drop).map_err(|error| error.with_kind(ErrorKind::Connection))
    }

    fn note_activity(&mut self, api_key: i16, throttle: Duration) {
        let now = Instant::now();
        self.pipeline.handle_activity(now, throttle);
        if !throttle.is_zero() {
            tracing::debug!(?throttle, api = api_name(api_key), "throttled by the broker");
            self.network.meters.throttling.record(throttle);
            let until = self.pipeline.throttled_until(now);
            self.status.send_modify(|status| status.throttled_until = until);
        }
    }
}

fn millis(throttle_time_ms: i32) -> Duration {
    Duration::from_millis(throttle_time_ms.try_into().unwrap_or(0))
}
