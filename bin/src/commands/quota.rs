//! `klamm quota`

use anyhow::ensure;
use klamm::admin::{Admin, QuotaEntity};
use serde_json::{Value, json};

use crate::change::{Consent, Plan, await_news};
use crate::failure::{Result, usage};
use crate::globals::Globals;
use crate::ui::Rows;

const EXAMPLES: &str = "\
Quotas:
  producer_byte_rate, consumer_byte_rate    Bytes a second, at each broker
  request_percentage                        Percent of the time of one broker thread
  controller_mutation_rate                  Partitions created or deleted a second
  connection_creation_rate                  Connections a second, for an IP address only

Examples:
  klamm quota list
  klamm quota set --user batch producer_byte_rate=1048576
  klamm quota set --user batch --default-client-id request_percentage=50
  klamm quota delete --user batch";

/// How Apache's tool writes the entity that holds for those with no quota of their own.
const DEFAULT: &str = "<default>";

/// List, set and delete the quotas of users, clients and addresses
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct QuotaArgs {
    #[command(subcommand)]
    action: QuotaAction,
}

#[derive(clap::Subcommand)]
enum QuotaAction {
    /// List the quotas, or only those of this user, client id or address
    List(Entity),
    /// Set some quotas, and keep the others
    Set {
        #[command(flatten)]
        entity: Entity,
        /// The quotas and their values
        #[arg(value_name = "QUOTA=VALUE", value_parser = quota, required_unless_present = "config")]
        quotas: Vec<(String, f64)>,
        /// A quota, in the way that `topic alter` takes a setting
        #[arg(long, alias = "add-config", hide = true, value_parser = quota, value_delimiter = ',')]
        config: Vec<(String, f64)>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove some quotas of an entity
    Delete {
        #[command(flatten)]
        entity: Entity,
        /// The quotas [default: all]
        #[arg(value_name = "QUOTA")]
        quotas: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
struct Entity {
    /// A user's name, without User:
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Each user who has no quota of their own
    #[arg(long, alias = "user-defaults", conflicts_with = "user")]
    default_user: bool,
    /// A client.id
    #[arg(long, alias = "client", value_name = "ID")]
    client_id: Option<String>,
    /// Each client id that has no quota of its own
    #[arg(long, alias = "client-defaults", conflicts_with = "client_id")]
    default_client_id: bool,
    /// An IP address
    #[arg(long, value_name = "ADDRESS")]
    ip: Option<String>,
    /// Each address that has no quota of its own
    #[arg(long, alias = "ip-defaults", conflicts_with = "ip")]
    default_ip: bool,
}

impl QuotaArgs {
    pub(crate) async fn run(self, globals: &Globals) -> Result {
        let admin = globals.connect().await?.admin();
        match self.action {
            QuotaAction::List(entity) => list(&admin, &entity.get()?, globals.json).await,
            QuotaAction::Set { entity, quotas, config, consent } => {
                let changes = quotas.into_iter().chain(config).map(|(key, it)| (key, Some(it)));
                alter(&admin, &entity.get()?, changes.collect(), &consent, globals).await
            }
            QuotaAction::Delete { entity, quotas, consent } => {
                let changes = quotas.into_iter().map(|key| (key, None));
                alter(&admin, &entity.get()?, changes.collect(), &consent, globals).await
            }
        }
    }
}

impl Entity {
    fn get(&self) -> Result<QuotaEntity> {
        if self.user.as_ref().is_some_and(|name| name.starts_with("User:")) {
            return Err(usage("give the user's name alone, without User:"));
        }
        let add: [fn(_, Option<&str>) -> _; 3] =
            [QuotaEntity::user, QuotaEntity::client_id, QuotaEntity::ip];
        let parts = [
            (&self.user, self.default_user),
            (&self.client_id, self.default_client_id),
            (&self.ip, self.default_ip),
        ];
        let given =
            parts.into_iter().zip(add).filter(|((name, default), _)| name.is_some() || *default);
        Ok(given.fold(QuotaEntity::new(), |entity, ((name, _), add)| {
            add(entity, name.as_deref().filter(|name| *name != DEFAULT))
        }))
    }
}

async fn list(admin: &Admin, wanted: &QuotaEntity, json: bool) -> Result {
    let mut rows = Vec::new();
    for (entity, quotas) in admin.list_quotas().await? {
        if wanted.parts().all(|part| entity.parts().any(|own| own == part)) {
            rows.extend(quotas.iter().map(|(key, value)| {
                let mut row = object(&entity, key);
                row["value"] = number(Some(*value));
                row
            }));
        }
    }
    let columns = &[
        ("USER", "user"),
        ("CLIENT ID", "client_id"),
        ("IP", "ip"),
        ("QUOTA", "name"),
        ("VALUE", "value"),
    ];
    Rows::new(columns, rows).print(json, "no quota was found")
}

/// No changes means that all of the entity's quotas go.
async fn alter(
    admin: &Admin,
    entity: &QuotaEntity,
    mut changes: Vec<(String, Option<f64>)>,
    consent: &Consent,
    globals: &Globals,
) -> Result {
    if entity.parts().next().is_none() {
        return Err(usage(
            "say whose quota it is, with --user, --client-id, --ip or a --default flag",
        ));
    }
    let current = async || Ok(admin.list_quotas().await?.remove(entity).unwrap_or_default());
    let before = current().await?;
    if changes.is_empty() {
        ensure!(!before.is_empty(), "{entity} has no quota");
        changes.extend(before.keys().map(|key| (key.clone(), None)));
    }
    let mut items = Vec::new();
    for (key, value) in &changes {
        ensure!(value.is_some() || before.contains_key(key), "{entity} has no quota {key}");
        let mut item = object(entity, key);
        (item["from"], item["to"]) = (number(before.get(key).copied()), number(*value));
        items.push(item);
    }
    let work = async {
        let result =
            admin.alter_quotas(entity, changes.iter().map(|(key, it)| (&**key, *it))).await;
        await_news(async || {
            let shown = result.clone().and(current().await)?;
            Ok(changes.iter().all(|(key, value)| shown.get(key) == value.as_ref()))
        })
        .await;
        vec![result; changes.len()]
    };
    let columns = &[
        ("USER", "user"),
        ("CLIENT ID", "client_id"),
        ("IP", "ip"),
        ("QUOTA", "name"),
        ("FROM", "from"),
        ("TO", "to"),
    ];
    let plan = Plan { columns, items, question: None, words: ["quota", "changed"] };
    consent.carry_out(globals, plan, work).await
}

fn object(entity: &QuotaEntity, key: &str) -> Value {
    let part = |kind| entity.parts().find(|part| part.0 == kind).map(|it| it.1.unwrap_or(DEFAULT));
    json!({ "user": part("user"), "client_id": part("client-id"), "ip": part("ip"), "name": key })
}

fn number(value: Option<f64>) -> Value {
    match value {
        Some(whole) if whole.fract() == 0.0 && whole.abs() < 1e15 => (whole as i64).into(),
        other => other.into(),
    }
}

fn quota(text: &str) -> Result<(String, f64), &'static str> {
    let read = || {
        let (key, value) = text.split_once('=')?;
        let value = value.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0)?;
        Some((key.trim().to_owned(), value))
    };
    read().ok_or("expected a name and a number above 0, as in producer_byte_rate=1048576")
}
