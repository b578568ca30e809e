//! Settings as text, in the dialects of the Java client and of librdkafka.

mod foreign;
mod jaas;
mod lookup;
mod review;
mod security;
mod setting;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::path::Path;

pub use setting::{EffectiveSetting, Setting};

use super::{Configs, HIDDEN};
use crate::error::{Error, Result};
use jaas::Login;
use value::Parsed;

const JAAS: &str = "sasl.jaas.config";

/// The settings of a `client.properties`, whether it was written for the Java client or for
/// librdkafka. Of two values for one setting the later wins, under whichever of its names.
///
/// ```no_run
/// # async fn example() -> klamm::Result<()> {
/// let mut properties = klamm::Properties::from_file("client.properties")?;
/// properties.set("linger.ms", "20", "the command line");
/// let client = klamm::Client::builder().properties(&properties)?.connect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Properties {
    /// Oldest first, and one for each setting.
    entries: Vec<Entry>,
}

#[derive(Clone)]
struct Entry {
    /// As it was written.
    key: String,
    setting: Option<&'static Setting>,
    value: String,
    origin: String,
    is_from_jaas: bool,
}

impl Properties {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the text or the bytes of a file.
    pub fn parse(content: impl AsRef<[u8]>) -> Result<Self> {
        let mut properties = Self::new();
        properties.load(content, "properties")?;
        Ok(properties)
    }

    /// Reads a file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let mut properties = Self::new();
        properties.load_file(path)?;
        Ok(properties)
    }

    /// Adds the text or the bytes of a file, which messages call `source`. An error adds nothing.
    pub fn load(&mut self, content: impl AsRef<[u8]>, source: &str) -> Result<&mut Self> {
        let pairs = syntax::parse(content.as_ref())
            .map_err(|(line, fault)| Error::config(format!("{source}, line {line}: {fault}")))?;
        for pair in pairs {
            self.set(&pair.key, &pair.value, &format!("{source}, line {}", pair.line));
        }
        Ok(self)
    }

    /// Adds a file.
    pub fn load_file(&mut self, path: impl AsRef<Path>) -> Result<&mut Self> {
        let name = path.as_ref().display().to_string();
        let content = std::fs::read(path)
            .map_err(|error| Error::config(format!("cannot read {name}: {error}")))?;
        self.load(content, &name)
    }

    /// Adds one value, which has no escapes. `origin` is for messages: `-X`, say, or a variable's
    /// name. An empty value brings back the default.
    pub fn set(&mut self, key: &str, value: &str, origin: &str) -> &mut Self {
        let (key, value) = (key.trim(), value.trim());
        self.put(key, value, origin, false);
        if key == JAAS {
            self.entries.retain(|entry| !entry.is_from_jaas);
            for (key, value) in Login::parse(value).iter().flat_map(Login::settings) {
                self.put(key, &value, origin, true);
            }
        }
        self
    }

    /// The value given for a setting, under any of its names or as an option of `sasl.jaas.config`,
    /// or for any other key. Secrets are not hidden.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.given(key).map(|entry| entry.value.as_str())
    }

    /// Every setting, with its value and where that came from.
    pub fn effective(&self) -> Vec<EffectiveSetting> {
        let implied = self.against_idempotence();
        let state = |setting: &'static Setting| {
            let (value, origin) = match (self.given(setting.name), implied) {
                (Some(entry), _) => (Some(entry.shown()), Some(entry.origin.clone())),
                (None, Some(cause)) if setting.name == "enable.idempotence" => {
                    (Some("false"), Some(format!("implied by {}, {}", cause.key, cause.origin)))
                }
                (None, _) => (setting.default_value(), None),
            };
            EffectiveSetting { setting, value: value.map(str::to_owned), origin }
        };
        Setting::all().iter().map(state).collect()
    }

    /// Checks the values and how they go together, as [`ClientBuilder::properties`](crate::ClientBuilder::properties)
    /// does. Key stores are not opened.
    pub fn check(&self) -> Result<()> {
        self.apply(&mut Configs::default())
    }

    pub(crate) fn apply(&self, configs: &mut Configs) -> Result<()> {
        self.refuse_misspelt_security()?;
        for entry in self.entries.iter().filter(|entry| !entry.value.is_empty()) {
            if let Some(setting) = entry.setting {
                entry.read(|text| (setting.store)(configs, text))?;
            }
        }
        if self.against_idempotence().is_some() {
            configs.producer.idempotence = false;
        }
        self.apply_security(&mut configs.client)?;
        self.refuse_contradictions(configs)
    }

    fn put(&mut self, key: &str, value: &str, origin: &str, is_from_jaas: bool) {
        let value = match value.parse::<usize>() {
            Ok(size) if key.ends_with(".kbytes") => size.saturating_mul(1024).to_string(),
            // For this key alone, no value is not the default.
            _ if value.is_empty() && key == "ssl.endpoint.identification.algorithm" => {
                "none".into()
            }
            _ => value.to_owned(),
        };
        let (setting, key, origin) = (Setting::find(key), key.to_owned(), origin.to_owned());
        let entry = Entry { key, setting, value, origin, is_from_jaas };
        self.entries.retain(|earlier| earlier.name() != entry.name());
        self.entries.push(entry);
    }

    fn given(&self, key: &str) -> Option<&Entry> {
        self.latest(&[Setting::find(key).map_or(key, |setting| setting.name)])
    }

    /// Whichever of these settings was given last.
    fn latest(&self, names: &[&str]) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| names.contains(&entry.name()) && !entry.value.is_empty())
    }

    fn read<T>(&self, key: &str, read: impl FnOnce(&str) -> Parsed<T>) -> Result<Option<T>> {
        self.given(key).map(|entry| entry.read(read)).transpose()
    }
}

impl Entry {
    fn name(&self) -> &str {
        self.setting.map_or(&self.key, |setting| setting.name)
    }

    fn holds_pem(&self) -> bool {
        self.value.contains("-----BEGIN")
    }

    /// A key that is not ours may hold someone else's secret, and one for a path a private key.
    fn shown(&self) -> &str {
        if self.setting.is_none_or(Setting::is_secret) || self.holds_pem() {
            HIDDEN
        } else {
            &self.value
        }
    }

    fn read<T>(&self, read: impl FnOnce(&str) -> Parsed<T>) -> Result<T> {
        read(&self.value).map_err(|advice| match self.shown() {
            HIDDEN => self.error(format_args!("{}: {advice}", self.key)),
            value => self.error(format_args!("{} cannot be {value:?}; {advice}", self.key)),
        })
    }

    fn error(&self, problem: impl fmt::Display) -> Error {
        Error::config(format!("{}: {problem}", self.origin))
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = self.entries.iter().filter(|entry| entry.setting.is_some());
        f.debug_map().entries(known.map(|entry| (&entry.key, entry.shown()))).finish()
    }
}
