//! The value of `sasl.jaas.config`. No error quotes it, as any part may be a password.

use std::iter::Peekable;
use std::str::Chars;

pub(super) const JAAS: &str = "sasl.jaas.config";

/// The options that are another setting under a different name.
const SYNONYMS: [(&str, &str); 7] = [
    ("username", "sasl.username"),
    ("password", "sasl.password"),
    ("clientId", "sasl.oauthbearer.client.id"),
    ("clientSecret", "sasl.oauthbearer.client.secret"),
    ("scope", "sasl.oauthbearer.scope"),
    ("ssl.truststore.location", "https.ca.location"),
    ("ssl.truststore.password", "klamm.https.ca.password"),
];

/// The options for an unsigned token, and their names in `sasl.oauthbearer.config`.
const CLAIMS: [(&str, &str); 2] = [
    ("unsecuredLoginStringClaim_sub", "principal"),
    ("unsecuredLoginLifetimeSeconds", "lifeSeconds"),
];

/// `module required name="value" ... ;`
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
            [] => Err(r"it must end with ';', and a line that goes on must end with '\'"),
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
            } else if let Some(extension) = name.strip_prefix("extension_") {
                extensions.push(format!("{extension}={value}"));
            } else if let Some(extension) = name.strip_prefix("unsecuredLoginExtension_") {
                extensions.push(format!("{extension}={value}"));
            }
        }
        settings.push(("sasl.oauthbearer.extensions", extensions.join(",")));
        settings.push(("sasl.oauthbearer.config", claims.join(" ")));
        settings.retain(|(_, value)| !value.is_empty());
        settings
    }

    /// Whether [`settings`](Self::settings) leaves an option out.
    pub(super) fn has_other_options(&self) -> bool {
        self.options.iter().any(|(name, _)| {
            let is_listed = SYNONYMS.iter().chain(&CLAIMS).any(|(option, _)| option == name);
            !is_listed
                && !name.starts_with("extension_")
                && !name.starts_with("unsecuredLoginExtension_")
        })
    }

    /// Refuses a login that needs more than [`settings`](Self::settings) can say.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let class = self.module.rsplit('.').next().unwrap_or_default();
        if !["PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule"].contains(&class) {
            return Err("klamm cannot honour this login module; it has PlainLoginModule, \
                ScramLoginModule and OAuthBearerLoginModule");
        }
        for (name, value) in &self.options {
            if name == "tokenauth" && value.eq_ignore_ascii_case("true") {
                return Err("klamm cannot honour tokenauth, as it has no delegation tokens");
            }
            let is_known = name.starts_with("unsecuredLoginExtension_")
                || CLAIMS.iter().any(|(option, _)| option == name);
            if name.starts_with("unsecuredLogin") && !is_known {
                return Err("klamm cannot honour an unsigned token's claims other than sub");
            }
        }
        Ok(())
    }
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
