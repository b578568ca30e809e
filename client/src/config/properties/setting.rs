//! What can be looked up about a setting.

use std::fmt;

use super::Configs;
use super::value::Parsed;

/// A key that [`Properties`](crate::Properties) understands.
pub struct Setting {
    pub(super) scope: &'static str,
    pub(super) name: &'static str,
    pub(super) aliases: &'static [&'static str],
    pub(super) default: &'static str,
    pub(super) description: &'static str,
    pub(super) store: fn(&mut Configs, &str) -> Parsed<()>,
}

impl Setting {
    /// Java's name, or else librdkafka's. One that neither has starts with `klamm.`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its other names. One that ends in `kbytes` counts in units of 1024 bytes.
    pub fn aliases(&self) -> &'static [&'static str] {
        self.aliases
    }

    /// What it is for: `client`, `producer`, `consumer`, `group`, `security`, `TLS` or `SASL`.
    pub fn scope(&self) -> &'static str {
        self.scope
    }

    /// The value that holds if none is given.
    pub fn default_value(&self) -> Option<&'static str> {
        Some(self.default).filter(|default| !default.is_empty())
    }

    /// Its meaning, in one line.
    pub fn description(&self) -> &'static str {
        self.description.trim_start()
    }

    /// Whether its value must not be shown.
    pub fn is_secret(&self) -> bool {
        // PEM text often holds the key beside the certificates.
        let endings = [".password", ".secret", ".config", ".pem"];
        self.names().any(|name| endings.iter().any(|ending| name.ends_with(ending)))
    }

    pub(super) fn is_for_security(&self) -> bool {
        ["security", "TLS", "SASL"].contains(&self.scope)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A setting as it stands, from [`Properties::effective`](crate::Properties::effective).
#[derive(Debug, Clone)]
pub struct EffectiveSetting {
    pub(super) setting: &'static Setting,
    pub(super) value: Option<String>,
    pub(super) origin: Option<String>,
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
