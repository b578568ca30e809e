//! `klamm cluster`

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use klamm::admin::{BrokerDescription, BrokerVersions};
use klamm::wire::Api;
use serde_json::{Map, Value, json};

use crate::ending::for_each;
use crate::failure::Result;
use crate::globals::Globals;
use crate::ui::{self, Rows, Stdout, Table};

const EXAMPLES: &str = "\
Examples:
  klamm cluster
  klamm cluster --apis
  klamm cluster -J | jq '.features[\"transaction.version\"].level'";

/// Show the brokers, their API versions and the cluster's features
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ClusterArgs {
    /// List the versions of every API; -J always does
    #[arg(long)]
    apis: bool,
}

impl ClusterArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let admin = globals.connect().await?.admin();
        let cluster = admin.describe_cluster().await?;
        let mut brokers = Vec::new();
        // A broker that cannot be reached is still listed.
        let outcome = for_each(&cluster.brokers, async |broker| {
            let versions = admin.broker_versions(broker.id).await;
            brokers.push((broker, versions.as_ref().ok().cloned()));
            Ok(versions.map(drop)?)
        })
        .await;

        let mut out = Stdout::new();
        if !globals.json {
            out.line(format_args!("cluster {}\n", ui::safe(&cluster.id)))?;
            out.flush()?;
        }
        let objects =
            brokers.iter().map(|(broker, known)| object(&cluster.id, broker, known.as_ref()));
        let columns = &[("BROKER", "broker"), ("ADDRESS", "address"), ("RACK", "rack")];
        Rows::new(columns, objects).print(globals.json, "no broker is alive")?;
        if globals.json {
            return outcome;
        }
        let known = Vec::from_iter(brokers.iter().filter_map(|it| Some((it.0.id, it.1.as_ref()?))));
        print_by_broker(&mut out, ["FEATURE", "LEVEL", "SUPPORTED"], &known, |versions| {
            let features = versions.features.iter();
            features.map(|(name, it)| (name.clone(), it.level, range(&it.supported))).collect()
        })?;
        if self.apis {
            print_by_broker(&mut out, ["API", "KEY", "VERSIONS"], &known, |versions| {
                versions.apis.iter().map(|(key, it)| (api_name(*key), *key, range(it))).collect()
            })?;
        }
        outcome
    }
}

/// One row for all the brokers that agree, as they do outside an upgrade.
fn print_by_broker(
    out: &mut Stdout,
    [first, second, third]: [&str; 3],
    brokers: &[(i32, &BrokerVersions)],
    rows: impl Fn(&BrokerVersions) -> Vec<(String, i16, String)>,
) -> Result {
    let mut agreeing = BTreeMap::<_, Vec<i32>>::new();
    for (id, versions) in brokers {
        rows(versions).into_iter().for_each(|row| agreeing.entry(row).or_default().push(*id));
    }
    let mut table = Table::new(&[first, second, third, "BROKERS"]);
    for ((name, number, versions), ids) in agreeing {
        table.row(&[&name, &number, &versions, &ui::list(ids)]);
    }
    out.line("")?;
    table.print(out)
}

fn object(cluster: &str, broker: &BrokerDescription, versions: Option<&BrokerVersions>) -> Value {
    let features = versions.into_iter().flat_map(|it| &it.features).map(|(name, feature)| {
        let (min, max) = feature.supported.clone().into_inner();
        (name.clone(), json!({ "level": feature.level, "min": min, "max": max }))
    });
    let apis = versions.into_iter().flat_map(|it| &it.apis).map(|(key, range)| {
        (api_name(*key), json!({ "api_key": key, "min": range.start(), "max": range.end() }))
    });
    json!({
        "cluster_id": cluster,
        "broker": broker.id,
        "address": broker.address,
        "rack": broker.rack,
        "features": Map::from_iter(features),
        "apis": Map::from_iter(apis),
    })
}

fn api_name(key: i16) -> String {
    Api::from_key(key).map_or_else(|| format!("Unknown{key}"), |api| api.name().to_owned())
}

fn range(versions: &RangeInclusive<i16>) -> String {
    format!("{}-{}", versions.start(), versions.end())
}
