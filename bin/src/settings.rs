//! Showing and changing the settings of a topic or a group.

use std::collections::BTreeMap;

use klamm::admin::{Admin, ConfigEntry, ConfigResource, ConfigSource};
use serde_json::{Value, json};

use crate::change::await_news;
use crate::failure::{Result, usage};
use crate::ui::{Columns, Rows};
use crate::{lookup, parse};

pub(crate) type Settings = BTreeMap<String, ConfigEntry>;

pub(crate) const CHANGE_COLUMNS: Columns = &[("SETTING", "name"), ("FROM", "from"), ("TO", "to")];

#[derive(clap::Args)]
pub(crate) struct Changes {
    /// A setting's new value; repeatable
    #[arg(long, alias = "add-config", value_name = "KEY=VALUE", value_parser = parse::Setting)]
    config: Vec<(String, String)>,
    /// A setting that goes back to its default; repeatable
    #[arg(long, alias = "delete-config", value_name = "KEY", value_delimiter = ',')]
    reset: Vec<String>,
}

pub(crate) async fn show(admin: &Admin, resource: ConfigResource, all: bool, json: bool) -> Result {
    let if_none =
        format!("{resource} has no settings of its own; --all shows those that it inherits");
    let settings = admin.describe_configs(resource).await?;
    let rows = settings.iter().filter(|(_, entry)| all || is_own(entry)).map(|(name, entry)| {
        let source = match entry.source {
            ConfigSource::Topic => "topic",
            ConfigSource::Group => "group",
            ConfigSource::Broker => "broker",
            ConfigSource::AllBrokers => "all_brokers",
            ConfigSource::File => "broker_file",
            ConfigSource::Default => "default",
            _ => "other",
        };
        json!({ "name": name, "value": entry.value, "source": source })
    });
    let columns = &[("SETTING", "name"), ("VALUE", "value"), ("SOURCE", "source")];
    Rows::new(columns, rows).print(json, &if_none)
}

fn is_own(entry: &ConfigEntry) -> bool {
    matches!(entry.source, ConfigSource::Topic | ConfigSource::Group)
}

impl Changes {
    /// Each key with its new value, or `None` for its default.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let set = self.config.iter().map(|(key, value)| (key.as_str(), Some(value.as_str())));
        set.chain(self.reset.iter().map(|key| (key.as_str(), None)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// The settings as they stand, which are none for a user who may only change them.
    pub(crate) async fn current(
        &self,
        admin: &Admin,
        resource: &ConfigResource,
    ) -> Result<Settings> {
        if let Some((key, _)) =
            self.iter().find(|it| self.iter().filter(|o| o.0 == it.0).count() > 1)
        {
            return Err(usage(format!("{key} is given more than once")));
        }
        match admin.describe_configs(resource.clone()).await {
            Err(error) if error.kind() == klamm::ErrorKind::Authorization => Ok(Settings::new()),
            current => Ok(current?),
        }
    }

    /// An item of a plan for each change.
    pub(crate) fn items(&self, current: &Settings, [kind, name]: [&str; 2]) -> Result<Vec<Value>> {
        let item = |(key, value): (&str, Option<&str>)| {
            let entry = current.get(key);
            // A broker resets a key that it does not know without a word.
            if entry.is_none() && value.is_none() && !current.is_empty() {
                let hint = lookup::suggest(key, current.keys().map(String::as_str));
                let hint = hint.unwrap_or(format!("see `klamm {kind} config --all`"));
                anyhow::bail!("a {kind} has no setting {key}; {hint}");
            }
            let value = if entry.is_some_and(|it| it.sensitive) { Some("[hidden]") } else { value };
            let from = entry.and_then(|entry| entry.value.as_deref());
            Ok(json!({ kind: name, "name": key, "from": from, "to": value }))
        };
        self.iter().map(item).collect()
    }

    /// A result for each change. All are made or none.
    pub(crate) async fn make(
        &self,
        admin: &Admin,
        resource: ConfigResource,
    ) -> Vec<klamm::Result<()>> {
        if self.is_empty() {
            return Vec::new();
        }
        let result = admin.alter_configs(resource.clone(), self.iter()).await;
        let is_shown = async || {
            let settings = admin.describe_configs(resource.clone()).await?;
            Ok(self.iter().all(|(key, value)| {
                settings.get(key).is_none_or(|entry| match value {
                    Some(value) => {
                        is_own(entry) && entry.value.as_deref().is_none_or(|it| same(it, value))
                    }
                    None => !is_own(entry),
                })
            }))
        };
        if result.is_ok() {
            await_news(is_shown).await;
        }
        self.iter().map(|_| result.clone()).collect()
    }
}

/// A broker shows a value as it has parsed it.
fn same(shown: &str, given: &str) -> bool {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    lookup::same(shown, given) || number(shown).is_some_and(|it| Some(it) == number(given))
}
