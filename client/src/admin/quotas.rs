//! The quotas of users, clients and addresses (KIP-546).

use std::collections::BTreeMap;
use std::fmt;

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
};

use super::route::{Admin, Recipient, only};
use crate::error::{Error, Result};
use crate::wire::call::text;

/// Whom a quota is for: a user, a client id, the two together, or an IP address. In each part `None`
/// is the default, which holds for those who have no quota of their own.
///
/// ```
/// let each_client_of_billing = klamm::admin::QuotaEntity::new().user(Some("billing")).client_id(None);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[must_use]
#[doc(alias = "ClientQuotaEntity")]
pub struct QuotaEntity(BTreeMap<String, Option<String>>);

impl QuotaEntity {
    /// An entity with no part yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The user's name, without `User:`.
    pub fn user(self, name: Option<&str>) -> Self {
        self.with("user", name)
    }

    /// The `client.id`.
    pub fn client_id(self, id: Option<&str>) -> Self {
        self.with("client-id", id)
    }

    /// The IP address, which goes with no other part.
    pub fn ip(self, address: Option<&str>) -> Self {
        self.with("ip", address)
    }

    /// Each part's type and name. The types are Kafka's: `user`, `client-id` and `ip`.
    pub fn parts(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().rev().map(|(kind, name)| (kind.as_str(), name.as_deref()))
    }

    fn with(mut self, kind: &str, name: Option<&str>) -> Self {
        self.0.insert(kind.to_owned(), name.map(str::to_owned));
        self
    }
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |(kind, name)| match name {
            Some(name) => format!("{kind} {name}"),
            None => format!("the default {kind}"),
        };
        f.write_str(&Vec::from_iter(self.parts().map(part)).join(" with "))
    }
}

impl Admin {
    /// The quotas of every entity that has one, by their names, such as `producer_byte_rate`.
    #[doc(alias = "describeClientQuotas")]
    pub async fn list_quotas(&self) -> Result<BTreeMap<QuotaEntity, BTreeMap<String, f64>>> {
        let read = |reply: DescribeClientQuotasResponse| {
            Error::check_explained(reply.error_code, reply.error_message.as_deref())?;
            let entries = reply.entries.iter().flatten().map(|entry| {
                let entity = entry.entity.iter().fold(QuotaEntity::new(), |entity, part| {
                    entity.with(&part.entity_type, part.entity_name.as_deref())
                });
                (entity, entry.values.iter().map(|it| (it.key.to_string(), it.value)).collect())
            });
            Ok(entries.collect())
        };
        self.ask(Recipient::Any, DescribeClientQuotasRequest::default(), read).await
    }

    /// Sets each quota to its value, or removes it for `None`, and leaves the entity's others alone.
    /// Brokers apply them a moment after this returns.
    #[doc(alias = "alterClientQuotas")]
    pub async fn alter_quotas<'a>(
        &self,
        entity: &QuotaEntity,
        changes: impl IntoIterator<Item = (&'a str, Option<f64>)>,
    ) -> Result<()> {
        let parts = entity.parts().map(|(kind, name)| {
            EntityData::default().with_entity_type(text(kind)).with_entity_name(name.map(text))
        });
        let operations = changes.into_iter().map(|(key, value)| {
            let operation = OpData::default().with_key(text(key));
            operation.with_value(value.unwrap_or(0.0)).with_remove(value.is_none())
        });
        let entry =
            EntryData::default().with_entity(parts.collect()).with_ops(operations.collect());
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        let read = |reply: AlterClientQuotasResponse| {
            let result = only(reply.entries)?;
            Error::check_explained(result.error_code, result.error_message.as_deref())
        };
        let altered = self.change(Recipient::Any, |target| self.send(target, &request, read));
        altered.await.map_err(|error| error.context(entity))
    }
}
