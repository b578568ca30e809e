//! Sending one request to the right broker.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::FindCoordinatorRequest;
use kafka_protocol::protocol::Request;

use super::pool::Pool;
use super::state::{Cluster, Coordinator};
use crate::config::Address;
use crate::error::{Error, Result};
use crate::net::Connection;
use crate::task::lock;
use crate::wire::call::{Call, decode_checked, text};
use crate::wire::layout::api_name;

pub(crate) const ANY_VERSION: RangeInclusive<i16> = 0..=i16::MAX;

/// Any broker can answer these, so waiting long for one that hangs gains nothing.
const DIRECTORY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub(crate) enum Target {
    Any,
    Broker(Address),
    Coordinator(Coordinator),
}

impl Target {
    pub(crate) fn group(id: &str) -> Self {
        Self::Coordinator(Coordinator::Group(id.into()))
    }

    pub(crate) fn transaction(id: &str) -> Self {
        Self::Coordinator(Coordinator::Transaction(id.into()))
    }
}

/// Connections for one kind of traffic. A broker answers a connection in order, so a Fetch or a
/// JoinGroup that waits would hold up anything else that shared it.
#[derive(Clone)]
pub(crate) struct Lane {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) timeout: Duration,
    pool: Arc<Pool>,
}

impl Cluster {
    pub(crate) fn lane(self: &Arc<Self>) -> Lane {
        let pool = Arc::new(Pool::new(self.network().clone()));
        Lane { cluster: self.clone(), timeout: self.config().request_timeout, pool }
    }

    pub(crate) fn directory(self: &Arc<Self>) -> Lane {
        let timeout = self.config().request_timeout.min(DIRECTORY_TIMEOUT);
        Lane { cluster: self.clone(), timeout, pool: self.directory.clone() }
    }

    pub(crate) fn forget_coordinator(&self, coordinator: &Coordinator) {
        lock(&self.coordinators).remove(coordinator);
    }

    pub(crate) async fn coordinator(
        self: &Arc<Self>,
        coordinator: &Coordinator,
    ) -> Result<Address> {
        if let Some(address) = lock(&self.coordinators).get(coordinator) {
            return Ok(address.clone());
        }
        let (key_type, key, noun) = match coordinator {
            Coordinator::Group(id) => (0, id, "group"),
            Coordinator::Transaction(id) => (1, id, "transactional id"),
        };
        let directory = self.directory();
        let address = directory
            .call_on(
                &directory.any_connection().await?,
                1..=3,
                |_| FindCoordinatorRequest::default().with_key_type(key_type).with_key(text(key)),
                |reply| {
                    Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
                    Address::advertised(&reply.host, reply.port)
                },
            )
            .await
            // The request that needs the coordinator has not left, whatever became of this one.
            .map_err(|error| error.context(format!("{noun} {key}")).with_maybe_written(false))?;
        lock(&self.coordinators).insert(coordinator.clone(), address.clone());
        Ok(address)
    }
}

impl Lane {
    pub(crate) fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The connection to a broker, which may not be ready yet.
    pub(crate) fn connection(&self, address: &Address) -> Connection {
        self.pool.get(address)
    }

    /// Zero if it has no connection to that broker.
    pub(crate) fn round_trip(&self, address: &Address) -> Duration {
        // One connection may have had only its handshake to measure, at a busy moment.
        let known = [&self.pool, &self.cluster.directory].map(|pool| pool.round_trip(address));
        known.into_iter().filter(|time| !time.is_zero()).min().unwrap_or_default()
    }

    /// To any broker. Zero if it has no connection.
    pub(crate) fn shortest_round_trip(&self) -> Duration {
        self.pool.shortest_round_trip()
    }

    pub(crate) async fn connection_for(&self, target: &Target) -> Result<Connection> {
        match target {
            Target::Any => self.any_connection().await,
            Target::Broker(address) => Ok(self.connection(address)),
            Target::Coordinator(key) => Ok(self.connection(&self.cluster.coordinator(key).await?)),
        }
    }

    pub(super) async fn any_connection(&self) -> Result<Connection> {
        match self.pool.any_ready() {
            Some(connection) => Ok(connection),
            None => self.pool.race(self.cluster.candidates(None)).await,
        }
    }

    /// One attempt. `build` makes the request for the chosen version, and `read` turns the reply and
    /// its error codes into a result.
    pub(crate) async fn call<R: Request, T>(
        &self,
        target: &Target,
        versions: RangeInclusive<i16>,
        build: impl FnOnce(i16) -> R,
        read: impl FnOnce(R::Response) -> Result<T>,
    ) -> Result<T> {
        let connection = self.connection_for(target).await?;
        let result = self.call_on(&connection, versions, build, read).await;
        if let (Target::Coordinator(coordinator), Err(error)) = (target, &result)
            && error.needs_coordinator()
        {
            self.cluster.forget_coordinator(coordinator);
        }
        result
    }

    pub(super) async fn call_on<R: Request, T>(
        &self,
        connection: &Connection,
        versions: RangeInclusive<i16>,
        build: impl FnOnce(i16) -> R,
        read: impl FnOnce(R::Response) -> Result<T>,
    ) -> Result<T> {
        let offered = connection.ready().await?;
        let attempt = async {
            let version = offered.choose::<R>(versions)?;
            let call = Call::new(&build(version), version)?;
            let body = connection.submit(call, self.timeout).await?;
            read(decode_checked(body, version).map_err(|error| error.with_maybe_written(true))?)
        };
        attempt
            .await
            .map_err(|error| error.with_api(api_name(R::KEY)).with_broker(connection.address()))
    }
}
