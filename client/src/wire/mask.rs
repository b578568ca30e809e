//! Takes credentials out of a frame, before it is shown or stored.

use super::frame::Frame;
use super::limits::Limits;
use super::value::Value;

const MASK: &str = "[hidden]";

/// The APIs that can carry a credential, in either direction.
const SENSITIVE_APIS: [&str; 11] = [
    "AlterConfigs",
    "AlterUserScramCredentials",
    "CreateDelegationToken",
    "CreateTopics",
    "DescribeConfigs",
    "DescribeDelegationToken",
    "Envelope",
    "ExpireDelegationToken",
    "IncrementalAlterConfigs",
    "RenewDelegationToken",
    "SaslAuthenticate",
];

/// The last two are an envelope's, which can hold a message of any other API.
const SECRET_FIELDS: [&str; 6] =
    ["AuthBytes", "Hmac", "Salt", "SaltedPassword", "RequestData", "ResponseData"];

/// A request that alters a setting does not say whether it is sensitive, so its name has to.
const SECRET_WORDS: [&str; 6] =
    ["password", "secret", "jaas", "credential", "certificate", "apikey"];

impl Frame {
    /// This frame with `[hidden]` in place of its credentials: SASL's bytes, SCRAM and delegation
    /// token secrets, and the values of settings that are secret. If its API can carry one and its body
    /// cannot be decoded, the body is left out.
    #[must_use]
    pub fn masked(&self, limits: &Limits) -> Self {
        if !SENSITIVE_APIS.contains(&self.api_name()) {
            return self.clone();
        }
        let masked = self.decode(limits).and_then(|mut body| {
            if mask(&mut body) { self.with_body(&body) } else { Ok(self.clone()) }
        });
        masked.unwrap_or_else(|_| self.with_body_bytes(Vec::new()))
    }
}

/// Masks the credentials in a message, and says whether there were any.
fn mask(message: &mut Value) -> bool {
    let secret_setting = is_secret_setting(message);
    let mut found = false;
    match message {
        Value::Array(elements) => elements.iter_mut().for_each(|each| found |= mask(each)),
        Value::Struct(fields) => {
            for (name, field) in fields {
                let secret = SECRET_FIELDS.contains(&&**name) || secret_setting && name == "Value";
                if secret && field.as_bytes().is_some_and(|bytes| !bytes.is_empty()) {
                    (*field, found) = (MASK.into(), true);
                }
                found |= mask(field);
            }
        }
        _ => {}
    }
    found
}

fn is_secret_setting(entry: &Value) -> bool {
    let Some(name) = entry.get("Name").and_then(Value::as_str) else { return false };
    let name = name.to_ascii_lowercase();
    entry.get("IsSensitive").and_then(Value::as_bool) == Some(true)
        || name.ends_with(".key")
        || name.ends_with(".token")
        || SECRET_WORDS.iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Api, Field};

    fn request(api: &str, field: &'static str, value: impl Into<Value>) -> Frame {
        let api = Api::from_name(api).unwrap();
        let body = Value::empty().with(field, value);
        Frame::request(api, *api.versions().end(), 1, None, &body).unwrap()
    }

    fn holds(frame: &Frame, text: &str) -> bool {
        String::from_utf8_lossy(frame.body()).contains(text)
    }

    #[test]
    fn credentials_go_and_the_rest_stays() {
        let settings = [
            ("listener.name.a.ssl.keystore.key", "hunter2"),
            ("listener.name.a.plain.sasl.jaas.config", "hunter2"),
            ("ssl.key.password", "hunter2"),
            ("retention.ms", "harmless"),
        ];
        let settings = settings.map(|it| Value::empty().with("Name", it.0).with("Value", it.1));
        let resource = Value::empty().with("Configs", Value::from_iter(settings));
        let user = Value::empty().with("Name", "harmless");
        let user = user.with("Salt", "hunter2").with("SaltedPassword", "hunter2");
        for plain in [
            request("SaslAuthenticate", "AuthBytes", "\0me\0hunter2"),
            request("RenewDelegationToken", "Hmac", "hunter2"),
            request("AlterUserScramCredentials", "Upsertions", vec![user]),
            request("IncrementalAlterConfigs", "Resources", vec![resource]),
            request("Envelope", "RequestData", "hunter2"),
        ] {
            let (api, masked) = (plain.api_name(), plain.masked(&Limits::default()));
            assert!(holds(&plain, "hunter2") && !holds(&masked, "hunter2"), "{api}");
            assert!(holds(&masked, MASK) && masked.decode(&Limits::default()).is_ok(), "{api}");
            assert_eq!(holds(&plain, "harmless"), holds(&masked, "harmless"), "{api}");
        }
    }

    #[test]
    fn a_body_that_cannot_be_searched_is_withheld() {
        let broken = request("SaslAuthenticate", "AuthBytes", "").with_body_bytes("\x7fhunter2");
        assert!(broken.masked(&Limits::default()).body().is_empty());
    }

    #[test]
    fn every_api_with_a_secret_field_or_a_setting_is_searched() {
        fn sensitive(fields: &[Field]) -> bool {
            fields.iter().any(|field| {
                SECRET_FIELDS.contains(&field.name())
                    || field.name() == "Configs"
                    || sensitive(field.fields())
            })
        }
        for api in Api::all() {
            let found = sensitive(api.request().fields()) || sensitive(api.response().fields());
            assert_eq!(found, SENSITIVE_APIS.contains(&api.name()), "{api:?}");
        }
    }
}
