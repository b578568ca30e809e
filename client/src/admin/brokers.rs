//! The brokers, and what they can do.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::route::{Admin, Recipient};
use crate::config::Address;
use crate::error::Result;

/// A cluster and its live brokers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterDescription {
    /// The id that the cluster was formatted with.
    pub id: String,
    /// Its live brokers, by id.
    pub brokers: Vec<BrokerDescription>,
}

/// A broker, as it advertises itself.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerDescription {
    /// Its id.
    pub id: i32,
    /// Where clients of this listener are told to connect, as `host:port`.
    pub address: String,
    /// Its rack, if it has one.
    pub rack: Option<String>,
}

/// What one broker can do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerVersions {
    /// The versions that it speaks, by [API key](crate::wire::Api::key).
    pub apis: BTreeMap<i16, RangeInclusive<i16>>,
    /// Its features by name, such as `transaction.version`.
    pub features: BTreeMap<String, Feature>,
}

/// A part of Kafka's behaviour that the whole cluster switches at once.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Feature {
    /// The level that the cluster runs at. At 0 the feature is off.
    pub level: i16,
    /// The levels that this broker could run at.
    pub supported: RangeInclusive<i16>,
}

impl Admin {
    /// The cluster's id and its live brokers.
    pub async fn describe_cluster(&self) -> Result<ClusterDescription> {
        let ask = || self.cluster.refresh_with_reply(Some(&[]), false);
        let (_, reply) = self.cluster.retry(ask).await?;
        let mut brokers = Vec::new();
        for broker in &reply.brokers {
            brokers.push(BrokerDescription {
                id: broker.node_id.0,
                address: Address::advertised(&broker.host, broker.port)?.to_string(),
                rack: broker.rack.as_deref().map(str::to_owned),
            });
        }
        brokers.sort_by_key(|broker| broker.id);
        Ok(ClusterDescription { id: reply.cluster_id.unwrap_or_default().to_string(), brokers })
    }

    /// The API versions and features of the broker with this id.
    pub async fn broker_versions(&self, broker: i32) -> Result<BrokerVersions> {
        let ask = |target| async move { self.lane.versions(&target).await };
        let versions = self.retry(Recipient::Broker(broker), ask).await?;
        let apis = versions.0.api_keys.iter();
        let features = versions.0.supported_features.iter().map(|feature| {
            let level = versions.feature_level(&feature.name);
            let supported = feature.min_version..=feature.max_version;
            (feature.name.to_string(), Feature { level, supported })
        });
        Ok(BrokerVersions {
            apis: apis.map(|api| (api.api_key, api.min_version..=api.max_version)).collect(),
            features: features.collect(),
        })
    }
}
