//! The value of `sasl.jaas.config`. No error quotes it, as any part may be a password.

use std::iter::Peekable;
use std::str::Chars;

use super::value::{Parsed, list, simple_name};

pub(super) const JAAS: &str = "sasl.jaas.config";

/// The options that are another setting under a different name.
const SYNONYMS: [(&str, &str); 10] = [
    ("username", "sasl.username"),
    ("password", "sasl.password"),
    ("clientId", "sasl.oauthbearer.client.id"),
    ("clientSecret", "sasl.oauthbearer.client.secret"),
    ("scope", "sasl.oauthbearer.scope"),
    ("ssl.truststore.location", "https.ca.location"),
    ("ssl.truststore.password", "klamm.https.ca.password"),
    ("serviceName", "sasl.kerberos.service.name"),
    ("principal", "sasl.kerberos.principal"),
    ("keyTab", "sasl.kerberos.keytab"),
];

/// The options that have no such name, and count all the same.
const OTHERS: &str = "tokenauth useKeyTab useTicketCache ticketCache storeKey doNotPrompt \
    awsProfileName awsRoleArn awsRoleSessionName awsRoleExternalId awsStsRegion awsShouldUseFips \
    awsRoleAccessKeyId awsRoleSecretAccessKey awsRoleSessionToken";

const MODULES: &str =
    "PlainLoginModule, ScramLoginModule, OAuthBearerLoginModule, Krb5LoginModule, IAMLoginModule";

/// The options for an unsigned token, and their names in `sasl.oauthbearer.config`.
const CLAIMS: [(&str, &str); 2] = [
    ("unsecuredLoginStringClaim_sub", "principal"),
    ("unsecuredLoginLifetimeSeconds", "lifeSeconds"),
];

/// `module required name="value" ... ;`
#[derive(Default)]
pub(super) struct Login {
    pub(super) module: String,
    pub(super) options: Vec<(String, String)>,
}

enum Lexeme {
    Text(String),
    Equals,
    End,
}

impl Login {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        use Lexeme::{End, Equals, Text};
        let lexemes = lexemes(text)?;
        let [Text(module), Text(flag), rest @ ..] = &lexemes[..] else {
            return Err("it must start with a login module's class and the word required");
        };
        let flags = ["required", "requisite", "sufficient", "optional"];
        if !flags.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
            return Err("the word required must follow the login module's class");
        }
        let (mut rest, mut options) = (rest, Vec::new());
        while let [Text(name), Equals, Text(value), after @ ..] = rest {
            options.push((name.clone(), value.clone()));
            rest = after;
        }
        match rest {
            [End] => Ok(Self { module: module.clone(), options }),
            [] => Err(r"it must end with ';', and a continued line must end with '\'"),
            [End, ..] => Err("nothing may follow the ';' that ends the login module"),
            _ => Err(r#"each option must have the form name="value""#),
        }
    }

    /// What the options say, as the settings that librdkafka has for it.
    pub(super) fn settings(&self) -> Vec<(&'static str, String)> {
        let (mut settings, mut extensions, mut claims) = (Vec::new(), Vec::new(), Vec::new());
        for (name, value) in &self.options {
            if let Some((_, key)) = SYNONYMS.iter().find(|(option, _)| option == name) {
                settings.push((*key, value.clone()));
            } else if let Some((_, claim)) = CLAIMS.iter().find(|(option, _)| option == name) {
                claims.push(format!("{claim}={value}"));
            } else if let Some(extension) = extension_name(name) {
                let escaped = format!("{extension}={value}").replace('\\', r"\\");
                extensions.push(escaped.replace(',', r"\,"));
            }
        }
        settings.push(("sasl.oauthbearer.extensions", extensions.join(",")));
        settings.push(("sasl.oauthbearer.config", claims.join(" ")));
        settings.retain(|(_, value)| !value.is_empty());
        settings
    }

    /// The last of that name counts, and an empty one is as good as none.
    pub(super) fn option(&self, name: &str) -> Option<&str> {
        let (_, value) = self.options.iter().rfind(|(option, _)| option == name)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    pub(super) fn is_true(&self, name: &str) -> bool {
        self.option(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(super) fn is_kerberos(&self) -> bool {
        simple_name(&self.module) == "Krb5LoginModule"
    }

    /// Whether an option means nothing to klamm.
    pub(super) fn has_other_options(&self) -> bool {
        let known = SYNONYMS.iter().chain(&CLAIMS).map(|(name, _)| *name).chain(OTHERS.split(' '));
        self.options.iter().any(|(name, _)| {
            extension_name(name).is_none() && known.clone().all(|known| known != name)
        })
    }

    /// Refuses what klamm would turn into another login than Java does.
    pub(super) fn checked(self) -> Parsed<Self> {
        if list(MODULES).all(|known| known != simple_name(&self.module)) {
            return Err(format!("klamm cannot honour this login module; it has {MODULES}"));
        }
        for (name, value) in &self.options {
            let is_claim = CLAIMS.iter().any(|(option, _)| option == name);
            let problem = match name.as_str() {
                _ if is_claim && value.contains(char::is_whitespace) => {
                    "klamm cannot honour a space in an unsigned token's claim"
                }
                _ if is_claim || extension_name(name).is_some() => continue,
                _ if name.starts_with("unsecuredLogin") => {
                    "klamm cannot honour an unsigned token's claims other than sub"
                }
                "useKeyTab" if self.is_true(name) && self.option("keyTab").is_none() => {
                    "useKeyTab needs the keytab's path in keyTab"
                }
                "ticketCache" if !is_the_ticket_cache(value) => {
                    "a process has one ticket cache; set the variable KRB5CCNAME to ticketCache"
                }
                "awsMskRegionProvider" => {
                    "klamm cannot honour awsMskRegionProvider; set AWS_REGION"
                }
                _ => continue,
            };
            return Err(problem.into());
        }
        Ok(self)
    }
}

fn extension_name(option: &str) -> Option<&str> {
    option.strip_prefix("extension_").or_else(|| option.strip_prefix("unsecuredLoginExtension_"))
}

fn is_the_ticket_cache(name: &str) -> bool {
    let ours = std::env::var("KRB5CCNAME").unwrap_or_default();
    ours.trim_start_matches("FILE:") == name.trim_start_matches("FILE:")
}

fn lexemes(text: &str) -> Result<Vec<Lexeme>, &'static str> {
    let (mut input, mut lexemes) = (text.chars().peekable(), Vec::new());
    while let Some(first) = input.next() {
        match first {
            '=' => lexemes.push(Lexeme::Equals),
            ';' => lexemes.push(Lexeme::End),
            '"' | '\'' => {
                lexemes
                    .push(Lexeme::Text(quoted(&mut input, first).ok_or("a quote is not closed")?));
            }
            '“' | '”' | '‘' | '’' => return Err("it has a curly quote; use \" or '"),
            '/' if input.next_if_eq(&'/').is_some() => _ = input.find(|c| *c == '\n'),
            '/' if input.next_if_eq(&'*').is_some() => {
                while input.any(|c| c == '*') && input.next_if_eq(&'/').is_none() {}
            }
            _ if first.is_whitespace() => {}
            _ => {
                let is_part = |c: &char| !c.is_whitespace() && !"=;\"'".contains(*c);
                let rest = std::iter::from_fn(|| input.next_if(is_part));
                lexemes.push(Lexeme::Text(std::iter::once(first).chain(rest).collect()));
            }
        }
    }
    Ok(lexemes)
}

/// With the escapes of Java's `StreamTokenizer`.
fn quoted(input: &mut Peekable<Chars<'_>>, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match input.next()? {
            '\\' => match input.next()? {
                'a' => '\x07',
                'b' => '\x08',
                't' => '\t',
                'n' => '\n',
                'v' => '\x0b',
                'f' => '\x0c',
                'r' => '\r',
                first @ '0'..='7' => {
                    let more = std::iter::from_fn(|| input.next_if(|c| c.is_digit(8)));
                    let digits = more.take(if first <= '3' { 2 } else { 1 });
                    digits.fold(first as u8 - b'0', |code, c| code * 8 + (c as u8 - b'0')).into()
                }
                other => other,
            },
            end if end == quote => return Some(text),
            other => other,
        });
    }
}
