//! From the TLS and SASL keys of either client to the typed settings.

use std::cell::RefCell;
use std::time::Duration;

use super::foreign;
use super::given::{Given, Property};
use super::jaas::{JAAS, Login};
use super::value::{FromText, Parsed, choose, list};
use crate::config::sasl::{Credentials, check_extension};
use crate::config::tls::StoreSource;
use crate::config::{ClientConfig, KeyStore, Sasl, Tls};
use crate::error::Result;

/// Whether `security.protocol` asks for TLS, and for SASL.
pub(super) fn protocol(given: &Given) -> Result<Option<(bool, bool)>> {
    let protocols = [
        ("PLAINTEXT", (false, false)),
        ("SSL", (true, false)),
        ("SASL_PLAINTEXT", (false, true)),
        ("SASL_SSL", (true, true)),
    ];
    let entry = given.find("security.protocol");
    entry.map(|entry| entry.read(|text| choose(text, &protocols))).transpose()
}

/// Gives the names of the settings that it used.
pub(super) fn apply<'a>(given: &'a Given, config: &mut ClientConfig) -> Result<Vec<&'a str>> {
    let (tls, sasl) = protocol(given)?.unwrap_or((config.tls.is_some(), false));
    let is_refused = |entry: &&Property| foreign::is_refused(&entry.key, &entry.value, tls, sasl);
    if let Some(entry) = given.all().find(is_refused) {
        return Err(entry.error(format_args!("klamm cannot honour {}", entry.key)));
    }
    let keys = SecurityKeys { given, used: RefCell::default() };
    config.tls = tls.then(|| keys.tls(config.tls.take().unwrap_or_default())).transpose()?;
    if let Some(protocol) = keys.take(&["security.protocol"]) {
        config.sasl = sasl.then(|| keys.sasl(protocol)).transpose()?;
    }
    Ok(keys.used.into_inner())
}

/// Notes each setting whose value is taken.
struct SecurityKeys<'a> {
    given: &'a Given,
    used: RefCell<Vec<&'a str>>,
}

impl<'a> SecurityKeys<'a> {
    /// Whichever of these settings was given last.
    fn take(&self, names: &[&str]) -> Option<&'a Property> {
        self.given.latest(names).inspect(|entry| self.used.borrow_mut().push(entry.name()))
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        self.take(&[name]).map(|entry| entry.value.as_str())
    }

    fn read<T>(&self, name: &str, read: impl FnOnce(&str) -> Parsed<T>) -> Result<Option<T>> {
        self.take(&[name]).map(|entry| entry.read(read)).transpose()
    }

    fn tls(&self, mut tls: Tls) -> Result<Tls> {
        let identity = |file, text| {
            let entry = self.take(&["ssl.keystore.location", file, text])?;
            let store = self.store(entry, "ssl.keystore.password");
            let key_password = self.take(&["ssl.key.password"]).map(Property::rotating);
            Some(KeyStore { key_password, ..store })
        };
        let certificate = identity("ssl.certificate.location", "ssl.keystore.certificate.chain");
        tls.certificate = certificate.or(tls.certificate);
        tls.key = identity("ssl.key.location", "ssl.keystore.key").or(tls.key);

        let checks_certificate = self.read("enable.ssl.certificate.verification", bool::read)?;
        tls.checks_certificate = checks_certificate.unwrap_or(tls.checks_certificate);
        if tls.checks_certificate {
            let trust = ["ssl.truststore.location", "ssl.truststore.certificates"];
            // That is librdkafka's word for the system's roots.
            if let Some(entry) = self.take(&trust).filter(|entry| entry.value != "probe") {
                tls.roots = vec![self.store(entry, "ssl.truststore.password")];
            }
            let algorithm = |text: &str| choose(text, &[("https", true), ("none", false)]);
            let checks_name = self.read("ssl.endpoint.identification.algorithm", algorithm)?;
            tls.checks_host_name = checks_name.unwrap_or(tls.checks_host_name);
        }
        tls.versions = self.read("ssl.enabled.protocols", versions)?.unwrap_or(tls.versions);
        let suites = self.read("ssl.cipher.suites", FromText::read)?;
        tls.cipher_suites = suites.unwrap_or(tls.cipher_suites);
        Ok(tls)
    }

    fn store(&self, entry: &Property, password: &str) -> KeyStore {
        // PEM text in place of a path would otherwise be quoted as a file that is missing.
        let is_path = entry.key.ends_with(".location") && !entry.holds_pem();
        let text = || KeyStore::new(StoreSource::Text(entry.rotating()));
        KeyStore {
            password: self.take(&[password]).map(Property::rotating),
            origin: Some(format!("{}: {}", entry.origin, entry.key)),
            ..if is_path { KeyStore::file(&entry.value) } else { text() }
        }
    }

    fn sasl(&self, protocol: &Property) -> Result<Sasl> {
        type WithPassword = fn(String, String) -> Sasl;
        let mechanisms: [(_, Option<WithPassword>); 4] = [
            ("PLAIN", Some(Sasl::plain)),
            ("SCRAM-SHA-256", Some(Sasl::scram_sha_256)),
            ("SCRAM-SHA-512", Some(Sasl::scram_sha_512)),
            ("OAUTHBEARER", None),
        ];
        let Some(mechanism) = self.take(&["sasl.mechanism"]) else {
            return Err(protocol.error(
                "SASL needs a sasl.mechanism; klamm cannot honour the usual default, GSSAPI",
            ));
        };
        let with_password = mechanism.read(|text| choose(text, &mechanisms))?;
        self.read(JAAS, |text| Ok(Login::parse(text)?.check()?))?;
        let Some(with_password) = with_password else { return self.oauth_bearer() };
        let needed = |key, option| {
            self.get(key).map(str::to_owned).ok_or_else(|| {
                let name = &mechanism.value;
                mechanism.error(format_args!("{name} needs {key}, or a {option} in {JAAS}"))
            })
        };
        Ok(with_password(
            needed("sasl.username", "username")?,
            needed("sasl.password", "password")?,
        ))
    }

    fn oauth_bearer(&self) -> Result<Sasl> {
        let mut sasl = Sasl::oauth_bearer();
        let extensions = self.read("sasl.oauthbearer.extensions", |text| {
            list(text).map(|pair| extension(split_pair(pair)?)).collect()
        })?;
        sasl.extensions = extensions.unwrap_or_default();
        if self.given.find("sasl.oauthbearer.token.endpoint.url").is_none() {
            self.read("sasl.oauthbearer.config", |text| unsigned_token(text, &mut sasl))?;
        }
        Ok(sasl)
    }
}

/// Whether TLS 1.2 is listed, and 1.3. Older ones are never offered.
fn versions(text: &str) -> Parsed<[bool; 2]> {
    let lists = |version| list(text).any(|listed| listed.eq_ignore_ascii_case(version));
    match [lists("TLSv1.2"), lists("TLSv1.3")] {
        [false, false] => Err("klamm has only TLSv1.2 and TLSv1.3".into()),
        versions => Ok(versions),
    }
}

fn unsigned_token(text: &str, sasl: &mut Sasl) -> Parsed<()> {
    let (mut principal, mut lifetime) = (None, Duration::from_secs(3600));
    for pair in text.split_whitespace() {
        match split_pair(pair)? {
            ("principal", name) => principal = Some(name.to_owned()),
            ("lifeSeconds", seconds) => lifetime = Duration::from_secs(u32::read(seconds)?.into()),
            (name, value) => {
                let name = name.strip_prefix("extension_").ok_or(
                    "klamm cannot honour more than principal, lifeSeconds and extension_NAME",
                )?;
                sasl.extensions.push(extension((name, value))?);
            }
        }
    }
    let principal = principal.ok_or("an unsigned token needs principal=NAME")?;
    sasl.credentials = Credentials::UnsignedToken { principal, lifetime };
    Ok(())
}

fn split_pair(pair: &str) -> Parsed<(&str, &str)> {
    let (name, value) = pair.split_once('=').ok_or("each item must be name=value")?;
    Ok((name.trim(), value.trim()))
}

fn extension((name, value): (&str, &str)) -> Parsed<(String, String)> {
    check_extension(name, value).map_err(|error| error.to_string())?;
    Ok((name.to_owned(), value.to_owned()))
}
