//! The keys and values that were given, each with where it came from.

use std::fmt;

use super::jaas::{JAAS, Login};
use super::table::Setting;
use super::value::Parsed;
use crate::config::{HIDDEN, Rotating};
use crate::error::{Error, Result};

/// Oldest first, and one for each setting.
#[derive(Clone, Default)]
pub(super) struct Given(Vec<Property>);

#[derive(Clone)]
pub(super) struct Property {
    /// As it was written.
    pub(super) key: String,
    pub(super) setting: Option<&'static Setting>,
    pub(super) value: String,
    pub(super) origin: String,
    is_from_jaas: bool,
}

impl Given {
    pub(super) fn set(&mut self, key: &str, value: &str, origin: &str) {
        self.put(key, value, origin, false);
        if key == JAAS {
            self.0.retain(|entry| !entry.is_from_jaas);
            for (key, value) in Login::parse(value).iter().flat_map(Login::settings) {
                self.put(key, &value, origin, true);
            }
        }
    }

    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = &Property> {
        self.0.iter()
    }

    /// An empty value stands for the default.
    pub(super) fn with_values(&self) -> impl DoubleEndedIterator<Item = &Property> {
        self.all().filter(|entry| !entry.value.is_empty())
    }

    pub(super) fn find(&self, key: &str) -> Option<&Property> {
        self.latest(&[Setting::find(key).map_or(key, |setting| setting.name)])
    }

    /// Whichever of these settings was given last.
    pub(super) fn latest(&self, names: &[&str]) -> Option<&Property> {
        self.with_values().rfind(|entry| names.contains(&entry.name()))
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
        let entry = Property { key, setting, value, origin, is_from_jaas };
        self.0.retain(|earlier| earlier.name() != entry.name());
        self.0.push(entry);
    }
}

impl Property {
    pub(super) fn name(&self) -> &str {
        self.setting.map_or(&self.key, |setting| setting.name)
    }

    /// The value for a setting that is asked for anew at each connection.
    pub(super) fn rotating(&self) -> Rotating {
        self.value.clone().into()
    }

    pub(super) fn holds_pem(&self) -> bool {
        self.value.contains("-----BEGIN")
    }

    /// A key that is not ours may hold someone else's secret, and one for a path a private key.
    pub(super) fn shown(&self) -> &str {
        if self.setting.is_none_or(Setting::is_secret) || self.holds_pem() {
            HIDDEN
        } else {
            &self.value
        }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&str) -> Parsed<T>) -> Result<T> {
        read(&self.value).map_err(|advice| match self.shown() {
            HIDDEN => self.error(format_args!("{}: {advice}", self.key)),
            value => self.error(format_args!("{} cannot be {value:?}; {advice}", self.key)),
        })
    }

    pub(super) fn error(&self, problem: impl fmt::Display) -> Error {
        Error::config(format!("{}: {problem}", self.origin))
    }
}
