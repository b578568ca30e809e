//! What is doubtful or contradictory in a set of properties.

use super::value::Value;
use super::{Configs, Entry, Properties, Setting, foreign};
use crate::config::{Acks, Address, ProducerConfig, require};
use crate::error::{Error, Result};

impl Properties {
    /// What the user should hear of, though it is no error: unknown keys, and guarantees that a
    /// setting takes away.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.unknown().map(unknown_key).collect();
        let mut warn = |entry: Option<&Entry>, effect: &str| {
            warnings.extend(entry.map(|entry| {
                format!("{}: {}={} {effect}", entry.origin, entry.key, entry.shown())
            }));
        };
        warn(
            self.against_idempotence(),
            "turns enable.idempotence off, so a retry can duplicate or reorder records; \
             set enable.idempotence=false if that is meant",
        );
        let verification = self.given("enable.ssl.certificate.verification");
        warn(
            verification.filter(|entry| bool::read(&entry.value) == Ok(false)),
            "lets anyone on the network pose as a broker",
        );
        for entry in self.entries.iter().filter(|entry| is_decorated(entry)) {
            warn(Some(entry), "is taken as it stands: quotes and a # are part of a value");
        }
        // A protocol that cannot be read is an error of its own.
        let (tls, sasl) = self.protocol().map_or((true, true), Option::unwrap_or_default);
        let unused = self.entries.iter().find(|entry| {
            let scope = entry.setting.map(Setting::scope);
            let is_unused = scope == Some("TLS") && !tls || scope == Some("SASL") && !sasl;
            is_unused && !entry.value.is_empty() && !entry.key.starts_with("ssl.endpoint.")
        });
        warnings.extend(unused.map(|Entry { origin, key, .. }| {
            let protocol = self.get("security.protocol").unwrap_or("PLAINTEXT");
            format!("{origin}: {key} has no effect, as security.protocol is {protocol}")
        }));
        warnings
    }

    /// The setting that rules idempotence out, where nothing asks for it.
    pub(super) fn against_idempotence(&self) -> Option<&Entry> {
        if self.latest(&["enable.idempotence", "transactional.id"]).is_some() {
            return None;
        }
        let most_in_flight = ProducerConfig::default().max_in_flight;
        self.entries.iter().find(|entry| match entry.name() {
            "acks" => Acks::read(&entry.value).is_ok_and(|acks| acks != Acks::All),
            "retries" => u32::read(&entry.value) == Ok(0),
            "max.in.flight.requests.per.connection" => {
                usize::read(&entry.value).is_ok_and(|count| count > most_in_flight)
            }
            _ => false,
        })
    }

    /// With a mere warning, `security.protocl=SSL` would connect in plaintext.
    pub(super) fn refuse_misspelt_security(&self) -> Result<()> {
        let misspelt = self.unknown().find(|entry| {
            let meant = Setting::suggest(&entry.key).and_then(Setting::find);
            meant.is_some_and(|meant| meant.is_for_security() && self.given(meant.name).is_none())
        });
        misspelt.map_or(Ok(()), |entry| Err(Error::config(unknown_key(entry))))
    }

    pub(super) fn refuse_contradictions(&self, configs: &Configs) -> Result<()> {
        let check = || {
            self.get("bootstrap.servers").map(Address::parse_list).transpose()?;
            require(
                configs.producer.idempotence || self.given("transactional.id").is_none(),
                "transactional.id needs enable.idempotence=true",
            )?;
            configs.client.validate()?;
            configs.producer.validate()?;
            configs.consumer.validate()
        };
        check().map_err(|error| self.locate(error))
    }

    /// Adds where the settings that an error names were given.
    fn locate(&self, error: Error) -> Error {
        let message = error.to_string();
        let names = |name: &str| message.split([' ', '=', ';', ':', ',']).any(|word| word == name);
        let implies_idempotence = |name| name == "transactional.id" && names("enable.idempotence");
        let named = self.entries.iter().filter(|entry| {
            entry.setting.is_some() && (names(entry.name()) || implies_idempotence(entry.name()))
        });
        named.fold(error, |error, entry| {
            error.hint(format_args!("{}={} is from {}", entry.key, entry.shown(), entry.origin))
        })
    }

    fn unknown(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| {
            let unprefixed = entry.key.strip_prefix("topic.").unwrap_or(&entry.key);
            entry.setting.is_none()
                && !foreign::is_known(&entry.key)
                && !foreign::is_known(unprefixed)
        })
    }
}

/// Whether it looks written for a format that has quotes, or comments after a value.
fn is_decorated(Entry { setting, value, .. }: &Entry) -> bool {
    let is_quoted = matches!(value.as_bytes(), [b'"', .., b'"'] | [b'\'', .., b'\'']);
    setting.is_some_and(|setting| is_quoted || !setting.is_secret() && value.contains(" #"))
}

fn unknown_key(Entry { key, value, origin, .. }: &Entry) -> String {
    let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    match Setting::suggest(key) {
        Some(meant) => format!("{origin}: unknown setting {key:?}; did you mean {meant}?"),
        None if is_plain && !value.trim_matches('=').is_empty() => {
            format!("{origin}: unknown setting {key:?}")
        }
        // It may be a piece of a password or a key, from a line that lost its backslash.
        None => format!("{origin}: this is not a known key=value, and is passed over"),
    }
}
