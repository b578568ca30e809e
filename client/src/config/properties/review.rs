//! What is doubtful, contradictory or without effect in a set of properties.

use super::given::{Given, Property};
use super::jaas::{JAAS, Login};
use super::providers::PROVIDERS;
use super::table::Setting;
use super::value::FromText;
use super::{foreign, security};
use crate::config::sasl::Credentials;
use crate::config::{Acks, Address, Configs, GroupProtocol, ProducerConfig, require};
use crate::error::{Error, Result};

pub(super) fn warnings(given: &Given) -> Vec<String> {
    let mut warnings: Vec<_> = unknown(given).map(unknown_key).collect();
    let mut warn = |entry: Option<&Property>, effect: &str| {
        warnings
            .extend(entry.map(|entry| {
                format!("{}: {}={} {effect}", entry.origin, entry.key, entry.shown())
            }));
    };
    warn(
        against_idempotence(given),
        "turns enable.idempotence off, so a retry can duplicate or reorder records; \
             set enable.idempotence=false if that is meant",
    );
    let verification = given.find("enable.ssl.certificate.verification");
    warn(
        verification.filter(|entry| bool::read(&entry.value) == Ok(false)),
        "lets anyone on the network pose as a broker",
    );
    for entry in given.all().filter(|entry| is_decorated(entry)) {
        warn(Some(entry), "is taken as it stands: quotes and a # are part of a value");
    }
    for entry in
        given.all().filter(|entry| entry.setting.is_some() && entry.has_false_placeholder())
    {
        warn(
            Some(entry),
            "keeps a ${ as text: a placeholder is ${PROVIDER:KEY}, with the provider in config.providers",
        );
    }
    // A protocol that cannot be read is an error of its own.
    let (tls, sasl) = security::protocol(given).map_or((true, true), Option::unwrap_or_default);
    let unused = given
        .with_values()
        .find(|entry| is_switched_off(entry, tls, sasl) && !entry.key.starts_with("ssl.endpoint."));
    warnings.extend(unused.map(|entry| no_effect(entry, &blame_protocol(given))));
    warnings
}

/// Whatever applying the properties has not `used` is reported, so no key can be overlooked.
pub(super) fn without_effect(given: &Given, used: &[&str], configs: &Configs) -> Vec<String> {
    let (tls, sasl) = (configs.client.tls.is_some(), configs.client.sasl.as_ref());
    let note = |entry: &Property| {
        let reason = match entry.name() {
            name if used.contains(&name) => overruled(entry, given, configs)?,
            // An unknown key has its warning.
            _ if entry.setting.is_none() && !foreign::is_known(&entry.key) => return None,
            name if name.starts_with(PROVIDERS) => "as no placeholder in klamm's settings needs it",
            name if foreign::is_for_registry(name) => {
                "unless a Schema Registry is made from these settings"
            }
            _ if entry.setting.is_none() => "as klamm has no such setting",
            "transactional.id" => "unless the application reads it, as the klamm command does",
            _ if is_switched_off(entry, tls, sasl.is_some()) => &blame_protocol(given),
            _ => "as the other settings leave it unused",
        };
        Some(no_effect(entry, reason))
    };
    given.with_values().filter_map(note).collect()
}

/// Why a value that was taken over does not count.
fn overruled(entry: &Property, given: &Given, configs: &Configs) -> Option<&'static str> {
    let (name, consumer) = (entry.name(), &configs.consumer);
    let is_classic = consumer.group_protocol == GroupProtocol::Classic;
    let credentials = configs.client.sasl.as_ref().map(|sasl| &sasl.credentials);
    let is_gssapi = matches!(credentials, Some(Credentials::Gssapi(_)));
    let ack_mode = ["enable.auto.offset.store", "klamm.ack.mode"];
    Some(match name {
        "partition.assignment.strategy" | "heartbeat.interval.ms" if !is_classic => {
            "as the broker decides that while group.protocol is consumer"
        }
        "group.remote.assignor" if is_classic => "while group.protocol is classic",
        "auto.commit.interval.ms" if !consumer.auto_commit => "while enable.auto.commit is false",
        _ if ack_mode.contains(&name) && given.latest(&ack_mode)?.name() != name => {
            "as a later key sets the acknowledgment mode"
        }
        JAAS if is_gssapi && !Login::parse(&entry.value).ok()?.is_kerberos() => {
            "as its login module is not for GSSAPI"
        }
        // They are not named, as any part of a login may be a piece of a password.
        JAAS if Login::parse(&entry.value).ok()?.has_other_options() => {
            "through those of its options that klamm does not know"
        }
        _ => return None,
    })
}

fn is_switched_off(entry: &Property, tls: bool, sasl: bool) -> bool {
    let scope = entry.setting.map(Setting::scope);
    scope == Some("TLS") && !tls || scope == Some("SASL") && !sasl
}

fn blame_protocol(given: &Given) -> String {
    let protocol = given.find("security.protocol").map_or("PLAINTEXT", |entry| &entry.value);
    format!("as security.protocol is {protocol}")
}

fn no_effect(Property { origin, key, .. }: &Property, reason: &str) -> String {
    let comma = if reason.starts_with("as ") { "," } else { "" };
    format!("{origin}: {key} has no effect{comma} {reason}")
}

/// The setting that rules idempotence out, where nothing asks for it.
pub(super) fn against_idempotence(given: &Given) -> Option<&Property> {
    if given.latest(&["enable.idempotence", "transactional.id"]).is_some() {
        return None;
    }
    let most_in_flight = ProducerConfig::default().max_in_flight();
    given.all().find(|entry| match entry.name() {
        "acks" => Acks::read(&entry.value).is_ok_and(|acks| acks != Acks::All),
        "retries" => u32::read(&entry.value) == Ok(0),
        "max.in.flight.requests.per.connection" => {
            usize::read(&entry.value).is_ok_and(|count| count > most_in_flight)
        }
        _ => false,
    })
}

/// With a mere warning, `security.protocl=SSL` would connect in plaintext.
pub(super) fn refuse_misspelt_security(given: &Given) -> Result<()> {
    let misspelt = unknown(given).find(|entry| {
        let meant = Setting::suggest(&entry.key).and_then(Setting::find);
        meant.is_some_and(|meant| meant.is_for_security() && given.find(meant.name).is_none())
    });
    misspelt.map_or(Ok(()), |entry| Err(Error::config(unknown_key(entry))))
}

pub(super) fn refuse_contradictions(given: &Given, configs: &Configs) -> Result<()> {
    let check = || {
        given
            .find("bootstrap.servers")
            .map(|entry| Address::parse_list(&entry.value))
            .transpose()?;
        require(
            configs.producer.idempotence || given.find("transactional.id").is_none(),
            "transactional.id needs enable.idempotence=true",
        )?;
        configs.client.validate()?;
        configs.producer.validate()?;
        configs.consumer.validate()
    };
    check().map_err(|error| locate(given, error))
}

/// Adds where the settings that an error names were given.
fn locate(given: &Given, error: Error) -> Error {
    let message = error.to_string();
    let names = |name: &str| message.split([' ', '=', ';', ':', ',']).any(|word| word == name);
    let implies_idempotence = |name| name == "transactional.id" && names("enable.idempotence");
    let named = given.all().filter(|entry| {
        entry.setting.is_some() && (names(entry.name()) || implies_idempotence(entry.name()))
    });
    named.fold(error, |error, entry| {
        error.hint(format_args!("{}={} is from {}", entry.key, entry.shown(), entry.origin))
    })
}

fn unknown(given: &Given) -> impl Iterator<Item = &Property> {
    given.all().filter(|entry| entry.setting.is_none() && !foreign::is_known(&entry.key))
}

/// Whether it looks written for a format that has quotes, or comments after a value.
fn is_decorated(Property { setting, value, .. }: &Property) -> bool {
    let is_quoted = matches!(value.as_bytes(), [b'"', .., b'"'] | [b'\'', .., b'\'']);
    setting.is_some_and(|setting| is_quoted || !setting.is_secret() && value.contains(" #"))
}

fn unknown_key(Property { key, value, origin, .. }: &Property) -> String {
    let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    match Setting::suggest(key) {
        Some(meant) => format!("{origin}: unknown setting {key:?}; did you mean {meant}?"),
        None if is_plain && !value.trim_matches('=').is_empty() => {
            format!("{origin}: unknown setting {key:?}")
        }
        // It may be a piece of a password or a key, from a line that lost its backslash.
        None => format!("{origin}: this is not a known key=value, and is ignored"),
    }
}
