//! Where a share group starts and what it sees of transactions. The brokers keep both, for the group.

use std::sync::Arc;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use crate::admin::{Admin, ConfigResource};
use crate::cluster::{ANY_VERSION, Cluster, Target};
use crate::config::OffsetReset;
use crate::error::{Error, Result};
use crate::record::Isolation;
use crate::task::join_all;
use crate::wire::call::text;

const START: &str = "share.auto.offset.reset";
const ISOLATION: &str = "share.isolation.level";
const GROUP_RESOURCE: i8 = 32;

/// Whether this broker has these values for the group.
async fn has(
    cluster: &Arc<Cluster>,
    broker: Target,
    group: &str,
    values: &[(&str, &str)],
) -> Result<bool> {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(GROUP_RESOURCE)
        .with_resource_name(text(group))
        .with_configuration_keys(None);
    let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
    let read = |reply: DescribeConfigsResponse| {
        reply.results.iter().try_for_each(|result| Error::check(result.error_code))?;
        let entries = reply.results.iter().flat_map(|result| &result.configs);
        let entries =
            Vec::from_iter(entries.filter_map(|it| Some((it.name.as_str(), it.value.as_deref()?))));
        Ok(values.iter().all(|wanted| entries.contains(wanted)))
    };
    cluster.directory().call(&broker, ANY_VERSION, |_| request, read).await
}

/// It waits for every broker that answers, as a leader that had not heard would start the group at the end.
pub(super) async fn set(
    cluster: &Arc<Cluster>,
    group: &str,
    start: OffsetReset,
    isolation: Isolation,
) -> Result<()> {
    let start = match start {
        OffsetReset::Earliest => "earliest",
        OffsetReset::Latest => "latest",
        OffsetReset::Fail => {
            return Err(Error::config("a share group starts at the earliest or the latest offset"));
        }
    };
    let is_committed = isolation == Isolation::ReadCommitted;
    let values = [
        (START, start),
        (ISOLATION, if is_committed { "read_committed" } else { "read_uncommitted" }),
    ];
    // A group that is set up needs no right to alter it.
    if !cluster.retry(|| has(cluster, Target::Any, group, &values)).await? {
        let changes = values.map(|(key, value)| (key, Some(value)));
        Admin::new(cluster).alter_configs(ConfigResource::Group(group.into()), changes).await?;
    }
    let everywhere = || async {
        let brokers =
            Vec::from_iter(cluster.metadata().brokers().map(|(_, it)| Target::Broker(it.clone())));
        let answers =
            join_all(brokers.into_iter().map(|it| has(cluster, it, group, &values)).collect())
                .await;
        match answers.into_iter().flatten().all(|has_them| has_them) {
            true => Ok(()),
            false => Err(Error::timeout("a broker does not have the group's settings yet")),
        }
    };
    cluster.retry(everywhere).await
}

/// A member need not have the right to ask, so a failure is no error.
pub(super) async fn warn_of_weaker_isolation(cluster: &Arc<Cluster>, group: &str) {
    match has(cluster, Target::Any, group, &[(ISOLATION, "read_committed")]).await {
        Ok(true) => {}
        Ok(false) => tracing::warn!(
            "the share group {group} also reads the records of open and aborted transactions, whatever \
             this client's isolation.level is; set the group's {ISOLATION} to read_committed"
        ),
        Err(error) => tracing::info!(%error, "the share group's isolation level is unknown"),
    }
}
