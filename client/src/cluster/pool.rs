//! At most one connection to each broker, opened when first needed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::config::Address;
use crate::error::{Error, ErrorKind, Result};
use crate::net::{Connection, Network};
use crate::task::{Underway, lock};

/// How long one broker gets to connect before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) struct Pool {
    network: Arc<Network>,
    connections: Mutex<HashMap<Address, Connection>>,
}

impl Pool {
    pub(super) fn new(network: Arc<Network>) -> Self {
        Self { network, connections: Mutex::default() }
    }

    pub(super) fn get(&self, address: &Address) -> Connection {
        let mut connections = lock(&self.connections);
        if let Some(connection) = connections.get(address).filter(|known| !known.has_failed()) {
            return connection.clone();
        }
        connections.retain(|_, connection| !connection.has_failed());
        let connection = Connection::open(address.clone(), self.network.clone());
        connections.insert(address.clone(), connection.clone());
        connection
    }

    /// A connection that is ready already. Which one varies, so that a broker with a stale view of
    /// the cluster is not asked for ever.
    pub(super) fn any_ready(&self) -> Option<Connection> {
        let connections = lock(&self.connections);
        let ready: Vec<_> =
            connections.values().filter(|known| known.versions().is_some()).collect();
        fastrand::choice(ready).cloned()
    }

    pub(super) fn round_trip(&self, address: &Address) -> Duration {
        lock(&self.connections).get(address).map(Connection::round_trip).unwrap_or_default()
    }

    pub(super) fn shortest_round_trip(&self) -> Duration {
        lock(&self.connections).values().map(Connection::round_trip).min().unwrap_or_default()
    }

    pub(super) fn forget(&self, address: &Address) {
        lock(&self.connections).remove(address);
    }

    /// The first of the candidates to become ready.
    pub(super) async fn race(&self, candidates: Vec<Address>) -> Result<Connection> {
        let mut candidates = candidates.into_iter();
        let mut attempts = Underway::default();
        let mut failure = None::<Error>;
        // A refused login says more than a broker that is down.
        let says_more =
            |error: &Error| !error.is_transient() || error.kind() == ErrorKind::Authentication;
        loop {
            if let Some(address) = candidates.next() {
                let connection = self.get(&address);
                attempts.start(async move { connection.ready().await.map(|_| connection) });
            } else if attempts.is_empty() {
                return Err(failure
                    .unwrap_or_else(|| Error::new(ErrorKind::Connection, "no broker is known")));
            }
            tokio::select! {
                attempt = attempts.next() => match attempt {
                    Ok(connection) => return Ok(connection),
                    Err(error) => failure = failure.filter(says_more).or(Some(error)),
                },
                () = tokio::time::sleep(HEAD_START), if candidates.len() > 0 => {}
            }
        }
    }
}
