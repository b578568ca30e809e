//! Settings as text, in the dialects of the Java client and of librdkafka.

mod foreign;
mod given;
mod jaas;
#[cfg(test)]
mod provider_tests;
mod providers;
#[cfg(feature = "schema-registry")]
mod registry;
mod review;
mod security;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod unsupported;
mod value;

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

#[cfg(feature = "schema-registry")]
pub(crate) use registry::{RegistryConfig, RegistryLogin};
pub use table::Setting;

use super::configs::Configs;
use super::partitioner::Partitioner;
use super::secret::HIDDEN;
use crate::error::{Error, Result};
use given::{Given, Line, Property};
use value::FromText;

/// The settings of a `client.properties`, whether it was written for the Java client or for
/// librdkafka. Of two values for one setting the later wins, under whichever of its names.
///
/// Placeholders of `config.providers` are resolved when a value is first asked for, which blocks while
/// their files are read.
///
/// ```no_run
/// # async fn example() -> klamm::Result<()> {
/// let mut properties = klamm::Properties::from_file("client.properties")?;
/// properties.set("linger.ms", "20", "the command line");
/// let client = klamm::Client::builder().properties(&properties)?.connect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
#[doc(alias = "ClientConfig")]
pub struct Properties {
    lines: Vec<Line>,
    /// Made when it is needed, as a provider may be given after its placeholders.
    given: OnceLock<Given>,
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
        let content = std::fs::read(path).map_err(|cause| {
            Error::config(format!("cannot read {name}: {cause}")).with_source(cause)
        })?;
        self.load(content, &name)
    }

    /// Adds one value, which has no escapes. `origin` is for messages: `-X`, say, or a variable's
    /// name. An empty value brings back the default.
    pub fn set(&mut self, key: &str, value: &str, origin: &str) -> &mut Self {
        let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
        self.lines.push(Line { key, value, origin: origin.to_owned() });
        self.given = OnceLock::new();
        self
    }

    /// The value given for a setting, under any of its names or as an option of `sasl.jaas.config`,
    /// or for any other key. Secrets are not hidden. A value whose placeholder cannot be resolved is
    /// `None`, and [`check`](Self::check) says why.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.given().find(key).map(|entry| entry.value.as_str())
    }

    /// Every setting, with its value and where that came from.
    ///
    /// A placeholder is shown as what it stands for, unless the setting is a secret. Errors and
    /// warnings show it as it was written.
    pub fn effective(&self) -> Vec<EffectiveSetting> {
        let implied = review::against_idempotence(self.given());
        let state = |setting: &'static Setting| {
            let has_fault =
                |entry: &&Property| entry.name() == setting.name && entry.fault.is_some();
            let entry = self.given().all().find(has_fault).or(self.given().find(setting.name));
            let (value, origin) = match (entry, implied) {
                (Some(entry), _) => {
                    let value = if entry.is_hidden() { HIDDEN } else { &entry.value };
                    (entry.fault.is_none().then_some(value), Some(entry.origin.clone()))
                }
                (None, Some(cause)) if setting.name == "enable.idempotence" => {
                    (Some("false"), Some(format!("implied by {}, {}", cause.key, cause.origin)))
                }
                (None, _) => (setting.default_value(), None),
            };
            EffectiveSetting { setting, value: value.map(str::to_owned), origin }
        };
        Setting::all().iter().map(state).collect()
    }

    /// What the user should hear of, though it is no error: unknown keys, guarantees that a setting
    /// takes away, and settings that klamm lacks, which stop only what would use them.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = review::warnings(self.given());
        warnings.extend(unsupported::warnings(self.given()));
        warnings
    }

    /// A line for each key that is accepted and changes nothing, with its origin and the reason: it
    /// is another client's, or the other settings leave it unused. Empty if [`check`](Self::check) fails.
    pub fn without_effect(&self) -> Vec<String> {
        self.apply(&mut Configs::default()).unwrap_or_default()
    }

    /// Checks the values and how they go together, as [`ClientBuilder::properties`](crate::ClientBuilder::properties)
    /// does. Key stores are not opened.
    pub fn check(&self) -> Result<()> {
        self.apply(&mut Configs::default()).map(drop)
    }

    /// Says what had no effect.
    pub(crate) fn apply(&self, configs: &mut Configs) -> Result<Vec<String>> {
        let (given, mut used) = (self.given(), Vec::new());
        review::refuse_misspelt_security(given)?;
        let mut ours = given.all().filter(|entry| entry.setting.is_some());
        ours.try_for_each(Property::require_resolved)?;
        for entry in given.with_values() {
            if unsupported::put_aside(entry, configs) || given.uses_provider_key(&entry.key) {
                used.push(entry.name());
            } else if let Some(store) = entry.setting.and_then(|setting| setting.store) {
                entry.read(|text| store(configs, text))?;
                used.push(entry.name());
            }
        }
        if let Some(entry) = given.find("auto.offset.reset") {
            let consumer = &mut configs.consumer;
            (consumer.offset_reset, consumer.reset_duration) = entry.read(value::offset_reset)?;
            used.push(entry.name());
        }
        if let (Some(entry), None) =
            (given.find("partitioner.ignore.keys"), given.find("partitioner"))
        {
            if entry.read(bool::read)? {
                configs.producer.partitioner = Partitioner::of_librdkafka("random");
            }
            used.push(entry.name());
        }
        if review::against_idempotence(given).is_some() {
            configs.producer.idempotence = false;
        }
        used.extend(security::apply(given, &mut configs.client)?);
        review::refuse_contradictions(given, configs)?;
        Ok(review::without_effect(given, &used, configs))
    }

    fn given(&self) -> &Given {
        self.given.get_or_init(|| Given::new(&self.lines))
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = self.given().all().filter(|entry| entry.setting.is_some());
        f.debug_map().entries(known.map(|entry| (&entry.key, entry.shown()))).finish()
    }
}

/// A setting as it stands, from [`Properties::effective`](crate::Properties::effective).
#[derive(Debug, Clone)]
pub struct EffectiveSetting {
    setting: &'static Setting,
    value: Option<String>,
    origin: Option<String>,
}

impl EffectiveSetting {
    /// Which setting this is.
    pub fn setting(&self) -> &'static Setting {
        self.setting
    }

    /// The given value, or else the default. A secret is `[hidden]`.
    pub fn value(&self) -> Option<&str> {
        self.value.as_deref()
    }

    /// Where the value came from, such as `client.properties, line 3`. `None` for a default.
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref()
    }
}
