//! From the TLS and SASL keys of either client to the typed settings.

use std::cell::RefCell;
use std::time::Duration;

use super::foreign;
use super::given::{Given, Property};
use super::jaas::{JAAS, Login};
use super::value::{FromText, Parsed, choose, list, simple_name};
use crate::config::sasl::{
    Account, AwsIdentity, AwsRole, Credentials, Issuer, Kerberos, Kinit, TokenEndpoint,
    check_extension,
};
use crate::config::tls::StoreSource;
use crate::config::{ClientConfig, KeyStore, Sasl, Secret, Tls};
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
        config.sasl = sasl.then(|| login(&keys, protocol)).transpose()?;
    }
    Ok(keys.used.into_inner())
}

/// For a server that is no broker.
#[cfg(feature = "schema-registry")]
pub(super) fn tls(given: &Given) -> Result<Tls> {
    SecurityKeys { given, used: RefCell::default() }.tls(Tls::new())
}

#[cfg(feature = "schema-registry")]
pub(super) fn sasl_endpoint(given: &Given, url: &str) -> Result<TokenEndpoint> {
    token_endpoint(&SecurityKeys { given, used: RefCell::default() }, url)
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
}

/// Whether TLS 1.2 is listed, and 1.3. Older ones are never offered.
fn versions(text: &str) -> Parsed<[bool; 2]> {
    let lists = |version| list(text).any(|listed| listed.eq_ignore_ascii_case(version));
    match [lists("TLSv1.2"), lists("TLSv1.3")] {
        [false, false] => Err("klamm has only TLSv1.2 and TLSv1.3".into()),
        versions => Ok(versions),
    }
}

#[derive(Clone, Copy)]
enum MechanismName {
    WithPassword(fn(Account) -> Credentials),
    OAuthBearer,
    Gssapi,
    AwsMskIam,
}

const MECHANISMS: [(&str, MechanismName); 6] = [
    ("PLAIN", MechanismName::WithPassword(Credentials::Plain)),
    ("SCRAM-SHA-256", MechanismName::WithPassword(Credentials::ScramSha256)),
    ("SCRAM-SHA-512", MechanismName::WithPassword(Credentials::ScramSha512)),
    ("OAUTHBEARER", MechanismName::OAuthBearer),
    ("GSSAPI", MechanismName::Gssapi),
    ("AWS_MSK_IAM", MechanismName::AwsMskIam),
];

/// librdkafka's, for a keytab.
const DEFAULT_PRINCIPAL: &str = "kafkaclient";

fn login(keys: &SecurityKeys, protocol: &Property) -> Result<Sasl> {
    let login = keys.read(JAAS, |text| Login::parse(text)?.checked())?.unwrap_or_default();
    let Some(entry) = keys.take(&["sasl.mechanism"]) else {
        // GSSAPI is the default of both clients, but a file that says nothing of Kerberos has
        // likelier lost a line.
        let for_kerberos = keys.given.all().any(|entry| entry.key.starts_with("sasl.kerberos."));
        if for_kerberos || login.is_kerberos() {
            return Ok(Sasl::new(Credentials::Gssapi(kerberos(keys)?)));
        }
        return Err(protocol.error("SASL needs a sasl.mechanism; for Kerberos it is GSSAPI"));
    };
    Ok(match entry.read(|text| choose(text, &MECHANISMS))? {
        MechanismName::WithPassword(credentials) => {
            let needed = |key, option| {
                keys.take(&[key]).map(Property::rotating).ok_or_else(|| {
                    let name = entry.shown();
                    entry.error(format_args!("{name} needs {key}, or a {option} in {JAAS}"))
                })
            };
            let user = needed("sasl.username", "username")?;
            let password = needed("sasl.password", "password")?;
            let sasl = Sasl::new(credentials(Account { user, password }));
            if login.is_true("tokenauth") { sasl.extension("tokenauth", "true") } else { sasl }
        }
        MechanismName::OAuthBearer => oauth_bearer(keys, &login)?,
        MechanismName::Gssapi => Sasl::new(Credentials::Gssapi(kerberos(keys)?)),
        MechanismName::AwsMskIam => Sasl::new(Credentials::AwsMskIam(aws_identity(&login))),
    })
}

fn oauth_bearer(keys: &SecurityKeys, login: &Login) -> Result<Sasl> {
    const HANDLER: &str = "sasl.login.callback.handler.class";
    let mut extensions = keys.read("sasl.oauthbearer.extensions", extensions)?.unwrap_or_default();
    let handler = keys.given.find(HANDLER).map(|entry| simple_name(&entry.value));
    let issuer = if handler == Some("IAMOAuthBearerLoginCallbackHandler") {
        keys.take(&[HANDLER]);
        Issuer::Aws(aws_identity(login))
    } else if let Some(url) = keys.get("sasl.oauthbearer.token.endpoint.url") {
        Issuer::Endpoint(token_endpoint(keys, url)?.into())
    } else {
        let unsigned = |text: &str| unsigned_token(text, &mut extensions);
        keys.read("sasl.oauthbearer.config", unsigned)?.unwrap_or(Issuer::Application)
    };
    Ok(Sasl { credentials: Credentials::OAuthBearer(issuer), extensions })
}

fn token_endpoint(keys: &SecurityKeys, url: &str) -> Result<TokenEndpoint> {
    // That is librdkafka's word for the system's roots.
    let roots = keys.take(&["https.ca.location", "https.ca.pem"]).filter(|it| it.value != "probe");
    Ok(TokenEndpoint {
        url: Secret(url.to_owned()),
        client_id: keys.take(&["sasl.oauthbearer.client.id"]).map(Property::rotating),
        client_secret: keys.take(&["sasl.oauthbearer.client.secret"]).map(Property::rotating),
        scope: keys.get("sasl.oauthbearer.scope").map(str::to_owned),
        encodes_header: keys.read("sasl.oauthbearer.header.urlencode", bool::read)? == Some(true),
        roots: roots.map(|entry| keys.store(entry, "klamm.https.ca.password")),
    })
}

fn unsigned_token(text: &str, extensions: &mut Vec<(String, String)>) -> Parsed<Issuer> {
    let (mut principal, mut lifetime) = (None, Duration::from_secs(3600));
    for pair in text.split_whitespace() {
        match pair.split_once('=').ok_or("each item must be name=value")? {
            ("principal", name) => principal = Some(name.to_owned()),
            ("lifeSeconds", seconds) => lifetime = Duration::from_secs(u32::read(seconds)?.into()),
            (name, value) => {
                let name = name.strip_prefix("extension_").ok_or(
                    "klamm cannot honour more than principal, lifeSeconds and extension_NAME",
                )?;
                extensions.push(extension(name, value)?);
            }
        }
    }
    let principal = principal.ok_or("an unsigned token needs principal=NAME")?;
    Ok(Issuer::Unsigned { principal, lifetime })
}

/// As in librdkafka, a backslash makes the next character part of the item.
fn extensions(text: &str) -> Parsed<Vec<(String, String)>> {
    let (mut items, mut item, mut input) = (Vec::new(), String::new(), text.chars());
    while let Some(next) = input.next() {
        match next {
            ',' => items.push(std::mem::take(&mut item)),
            '\\' => match input.next() {
                Some('t' | 'n' | 'r' | '0') => return Err(r"write a backslash as \\".into()),
                escaped => item.extend(escaped),
            },
            other => item.push(other),
        }
    }
    items.push(item);
    let read = |item: &String| {
        let advice = r"each item must be name=value, and a comma in a value is written \,";
        let (name, value) = item.split_once('=').ok_or(advice)?;
        extension(name.trim(), value.trim())
    };
    items.iter().filter(|item| !item.trim().is_empty()).map(read).collect()
}

fn extension(name: &str, value: &str) -> Parsed<(String, String)> {
    check_extension(name, value).map_err(|error| error.to_string())?;
    Ok((name.to_owned(), value.to_owned()))
}

fn kerberos(keys: &SecurityKeys) -> Result<Kerberos> {
    const KINIT: &str = "sasl.kerberos.kinit.cmd";
    let service_name = keys.get("sasl.kerberos.service.name").unwrap_or("kafka");
    let principal = keys.get("sasl.kerberos.principal");
    // Java takes a URL too.
    let keytab = keys.get("sasl.kerberos.keytab").map(|path| path.trim_start_matches("file:"));
    let for_kinit = principal.unwrap_or(DEFAULT_PRINCIPAL);
    let kinit = |program: &str, arguments: &[&str]| Kinit {
        program: program.to_owned(),
        arguments: Secret(arguments.iter().map(|&argument| argument.to_owned()).collect()),
    };
    // To Java the key is a program, and to librdkafka a line for the shell.
    let kinit = if keys.given.find(KINIT).is_some_and(|entry| entry.value.contains(' ')) {
        keys.read(KINIT, |line| {
            let line = line
                .replace("%{sasl.kerberos.keytab}", keytab.unwrap_or_default())
                .replace("%{sasl.kerberos.principal}", for_kinit)
                .replace("%{sasl.kerberos.service.name}", service_name);
            if line.contains("%{") {
                return Err("klamm fills in only the keytab, principal and service name".into());
            }
            Ok(kinit("/bin/sh", &["-c", &line]))
        })?
    } else {
        keytab.map(|path| kinit(keys.get(KINIT).unwrap_or("kinit"), &["-k", "-t", path, for_kinit]))
    };
    Ok(Kerberos {
        service_name: service_name.to_owned(),
        principal: principal.or(keytab.and(Some(DEFAULT_PRINCIPAL))).map(str::to_owned),
        kinit,
    })
}

/// As in AWS's jar, a profile comes before a role.
fn aws_identity(login: &Login) -> AwsIdentity {
    let option = |name| login.option(name).map(str::to_owned);
    let role = |arn| AwsRole {
        arn,
        session_name: option("awsRoleSessionName").unwrap_or("aws-msk-iam-auth".into()),
        external_id: option("awsRoleExternalId").map(Secret),
        sts_region: option("awsStsRegion"),
        uses_fips: login.is_true("awsShouldUseFips"),
        keys: (option("awsRoleAccessKeyId").zip(option("awsRoleSecretAccessKey")))
            .map(|(id, secret)| Secret((id, secret, option("awsRoleSessionToken")))),
    };
    match (option("awsProfileName"), option("awsRoleArn")) {
        (Some(profile), _) => AwsIdentity::Profile(profile),
        (None, Some(arn)) => AwsIdentity::Role(role(arn).into()),
        (None, None) => AwsIdentity::DefaultChain,
    }
}
