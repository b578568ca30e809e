//! The settings of topics, brokers and groups.

use std::collections::BTreeMap;
use std::fmt;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
};

use super::route::{Admin, Recipient};
use crate::cluster::check_topic_name;
use crate::error::{Error, Result};
use crate::wire::call::text;

const SET: i8 = 0;
const DELETE: i8 = 1;

/// Something that has settings.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigResource {
    /// The topic with this name.
    Topic(String),
    /// The broker with this id.
    Broker(i32),
    /// The defaults that can be set for all brokers while they run.
    AllBrokers,
    /// The group with this id, which need not exist yet. It takes Kafka 4.0 or later.
    Group(String),
}

/// One setting of a topic, a broker or a group.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigEntry {
    /// Its value, unless it has none or is sensitive.
    pub value: Option<String>,
    /// Where the value comes from.
    pub source: ConfigSource,
    /// Whether changing it takes a restart.
    pub read_only: bool,
    /// Whether the broker withholds the value.
    pub sensitive: bool,
}

/// Where a setting's value comes from. Earlier ones override later ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConfigSource {
    /// It was set for this topic.
    Topic,
    /// It was set for this broker while it ran.
    Broker,
    /// It was set for all brokers while they ran.
    AllBrokers,
    /// The broker's properties file.
    File,
    /// Kafka's default.
    Default,
    /// A source that this library has no name for.
    Other,
    /// It was set for this group, which overrides all others.
    Group,
}

impl ConfigResource {
    fn type_and_name(&self) -> (i8, String) {
        match self {
            Self::Topic(name) => (2, name.clone()),
            Self::Broker(id) => (4, id.to_string()),
            Self::AllBrokers => (4, String::new()),
            Self::Group(id) => (32, id.clone()),
        }
    }

    /// A topic is not looked up, as the right to its settings does not include describing it.
    fn recipient(&self) -> Result<Recipient> {
        match self {
            Self::Topic(name) => check_topic_name(name).map(|()| Recipient::Any),
            Self::Broker(id) => Ok(Recipient::Broker(*id)),
            Self::AllBrokers | Self::Group(_) => Ok(Recipient::Any),
        }
    }
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic {name}"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::AllBrokers => f.write_str("all brokers"),
            Self::Group(id) => write!(f, "group {id}"),
        }
    }
}

impl Admin {
    /// Every setting of a topic, a broker or a group, by name.
    pub async fn describe_configs(
        &self,
        resource: ConfigResource,
    ) -> Result<BTreeMap<String, ConfigEntry>> {
        let (kind, name) = resource.type_and_name();
        let wanted = DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(&name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![wanted]);
        let entries = self.ask(resource.recipient()?, request, read_entries).await;
        entries.map_err(|error| error.context(resource))
    }

    /// Sets each key to its value, or back to its default for `None`, and leaves the others alone.
    /// All changes are made or none. Brokers show them a moment after this returns.
    #[doc(alias = "incrementalAlterConfigs")]
    pub async fn alter_configs<'a>(
        &self,
        resource: ConfigResource,
        changes: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<()> {
        let changes = changes.into_iter().map(|(key, value)| {
            AlterableConfig::default()
                .with_name(text(key))
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.map(text))
        });
        let (kind, name) = resource.type_and_name();
        let altered = AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(&name))
            .with_configs(changes.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![altered]);
        let read = |reply: IncrementalAlterConfigsResponse| {
            reply.responses.iter().try_for_each(|result| {
                Error::check_explained(result.error_code, result.error_message.as_deref())
            })
        };
        let alter = |target| self.send(target, &request, read);
        self.change(resource.recipient()?, alter).await.map_err(|error| error.context(resource))
    }
}

fn read_entries(reply: DescribeConfigsResponse) -> Result<BTreeMap<String, ConfigEntry>> {
    let mut entries = BTreeMap::new();
    for result in reply.results {
        Error::check_explained(result.error_code, result.error_message.as_deref())?;
        for config in result.configs {
            let entry = ConfigEntry {
                value: config.value.as_deref().map(str::to_owned),
                source: match config.config_source {
                    1 => ConfigSource::Topic,
                    2 => ConfigSource::Broker,
                    3 => ConfigSource::AllBrokers,
                    4 => ConfigSource::File,
                    5 => ConfigSource::Default,
                    8 => ConfigSource::Group,
                    _ => ConfigSource::Other,
                },
                read_only: config.read_only,
                sensitive: config.is_sensitive,
            };
            entries.insert(config.name.to_string(), entry);
        }
    }
    Ok(entries)
}
