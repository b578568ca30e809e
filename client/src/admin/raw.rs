//! Any request of the layout table.

use super::route::{Admin, Recipient};
use crate::cluster::Target;
use crate::error::{Error, Result};
use crate::net::Connection;
use crate::wire::call::{Call, Versions};
use crate::wire::{Api, Value};

/// A request for [`Admin::request`].
#[derive(Debug, Clone)]
#[must_use]
pub struct RawRequest {
    api: &'static Api,
    body: Value,
    version: Option<i16>,
    recipient: Recipient,
}

impl RawRequest {
    /// A request to any broker. Fields that the body lacks take their defaults.
    pub fn new(api: &'static Api, body: Value) -> Self {
        Self { api, body, version: None, recipient: Recipient::Any }
    }

    /// The version to send. Default: the newest that the broker speaks and that the body fits.
    pub fn version(mut self, version: i16) -> Self {
        self.version = Some(version);
        self
    }

    /// The broker to send it to.
    pub fn to(mut self, recipient: Recipient) -> Self {
        self.recipient = recipient;
        self
    }

    fn call(&self, offered: &Versions) -> Result<Call> {
        let Self { api, body, .. } = self;
        let usable = self.version.map_or(api.versions(), |version| version..=version);
        let encode = |version| {
            let call = Call::of_layout(api, body, version)?;
            offered.choose_for(api.key(), version..=version)?;
            let is_unanswered = api.name() == "Produce"
                && body.get("Acks").is_none_or(|acks| acks.as_int() == Some(0));
            Ok(Call { flexible_reply: call.flexible_reply.filter(|_| !is_unanswered), ..call })
        };
        let newest =
            self.version.map_or_else(|| offered.choose_for(api.key(), usable.clone()), Ok)?;
        encode(newest).or_else(|error| {
            (*usable.start()..newest).rev().find_map(|older| encode(older).ok()).ok_or(error)
        })
    }
}

/// A broker's reply to a [`RawRequest`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RawReply {
    /// The version of the request and the reply.
    pub version: i16,
    /// The address of the broker.
    pub broker: String,
    /// The reply, or null after a Produce with no acks, which gets none.
    pub body: Value,
}

impl Admin {
    /// Sends any request, once. Finding and reaching the broker is retried, but error codes in the
    /// reply are left for the caller to read.
    ///
    /// ```no_run
    /// # async fn example(admin: klamm::admin::Admin) -> klamm::Result<()> {
    /// use klamm::admin::{RawRequest, Recipient};
    /// use klamm::wire::{Api, Value};
    ///
    /// let api = Api::from_name("DescribeLogDirs").unwrap();
    /// let request = RawRequest::new(api, Value::empty().with("Topics", Value::Null));
    /// let reply = admin.request(request.to(Recipient::Broker(1))).await?;
    /// println!("{:?}", reply.body["Results[0].LogDir"]);
    /// # Ok(()) }
    /// ```
    pub async fn request(&self, request: RawRequest) -> Result<RawReply> {
        // Nothing here reads the codes that tell of a move, so leaders and coordinators are found anew.
        if let Recipient::Leader(partition) = &request.recipient {
            self.cluster.doubt(partition.topic());
        }
        let connect = |target| async move {
            if let Target::Coordinator(coordinator) = &target {
                self.cluster.forget_coordinator(coordinator);
            }
            let connection = self.lane.connection_for(&target).await?;
            Ok((connection.ready().await?, connection))
        };
        let (offered, connection) = self.retry(request.recipient.clone(), connect).await?;
        self.exchange(&request, &offered, &connection)
            .await
            .map_err(|error| error.with_api(request.api.name()).with_broker(connection.address()))
    }

    /// One attempt at a request that the typed messages lack, or have in an old version only.
    pub(super) async fn send_value(&self, target: Target, api: &str, body: Value) -> Result<Value> {
        let request = RawRequest::new(Api::from_name(api).expect("it is in the table"), body);
        let connection = self.lane.connection_for(&target).await?;
        let reply = self.exchange(&request, &*connection.ready().await?, &connection).await;
        reply.map(|reply| reply.body)
    }

    async fn exchange(
        &self,
        request: &RawRequest,
        offered: &Versions,
        connection: &Connection,
    ) -> Result<RawReply> {
        let call = request.call(offered)?;
        let (version, is_answered) = (call.version, call.flexible_reply.is_some());
        let bytes = connection.submit(call, self.lane.timeout).await?;
        let body = if is_answered {
            let body =
                request.api.response().decode(&bytes, version, &self.cluster.config().limits);
            body.map_err(|error| error.with_maybe_written(true))?
        } else {
            Value::Null
        };
        Ok(RawReply { version, broker: connection.address().to_string(), body })
    }
}

/// Reading a reply that the layout table has decoded, and which therefore has its fields.
impl Value {
    pub(super) fn elements(&self, path: &str) -> &[Self] {
        self.get(path).and_then(Self::as_array).unwrap_or_default()
    }

    pub(super) fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str()
    }

    /// `None` for the -1 that stands for no offset or no epoch.
    pub(super) fn natural(&self, path: &str) -> Option<i64> {
        self.get(path)?.as_int().filter(|number| *number >= 0)
    }

    pub(super) fn check(&self, api: &'static str) -> Result<()> {
        let code = self.get("ErrorCode").and_then(Self::as_int).unwrap_or(0);
        Error::check_explained(code as i16, self.text("ErrorMessage"))
            .map_err(|error| error.with_api(api))
    }
}
