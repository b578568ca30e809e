//! Takes credentials out of a frame, before it is shown or stored.

use klamm::wire::{Frame, Limits, Value};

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

/// The frame without its credentials. Where they cannot be found, as the body cannot be decoded,
/// the whole body goes.
pub(crate) fn frame(frame: Frame) -> Frame {
    if !SENSITIVE_APIS.contains(&frame.api_name()) {
        return frame;
    }
    let masked = frame.decode(&Limits::default()).and_then(|mut body| {
        if value(&mut body) { frame.with_body(&body) } else { Ok(frame.clone()) }
    });
    masked.unwrap_or_else(|_| frame.with_body_bytes(Vec::new()))
}

/// Whether [`frame`] has dropped this one's body.
pub(super) fn is_withheld(frame: &Frame) -> bool {
    frame.body().is_empty() && SENSITIVE_APIS.contains(&frame.api_name())
}

/// Masks the credentials in a message, and says whether there were any.
pub(crate) fn value(message: &mut Value) -> bool {
    let secret_setting = is_secret_setting(message);
    let mut found = false;
    match message {
        Value::Array(elements) => elements.iter_mut().for_each(|each| found |= value(each)),
        Value::Struct(fields) => {
            for (name, field) in fields {
                let secret = SECRET_FIELDS.contains(&&**name) || secret_setting && name == "Value";
                if secret && field.as_bytes().is_some_and(|bytes| !bytes.is_empty()) {
                    (*field, found) = (MASK.into(), true);
                }
                found |= value(field);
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
    use klamm::wire::{Api, Field};
    use klamm_proxy::json::from_json;
    use serde_json::json;

    use super::*;

    fn request(api: &str, version: i16, body: &serde_json::Value) -> Frame {
        let api = Api::from_name(api).unwrap();
        Frame::request(api, version, 1, None, &from_json(api.request(), body).unwrap()).unwrap()
    }

    fn holds(frame: &Frame, text: &str) -> bool {
        String::from_utf8_lossy(frame.body()).contains(text)
    }

    #[test]
    fn credentials_go_and_the_rest_stays() {
        let settings = json!([
            {"Name": "listener.name.a.ssl.keystore.key", "Value": "hunter2"},
            {"Name": "listener.name.a.plain.sasl.jaas.config", "Value": "hunter2"},
            {"Name": "ssl.key.password", "Value": "hunter2"},
            {"Name": "retention.ms", "Value": "harmless"},
        ]);
        let scram = json!([{"Name": "harmless", "Salt": "hunter2", "SaltedPassword": "hunter2"}]);
        for (api, body) in [
            ("SaslAuthenticate", json!({"AuthBytes": "\0me\0hunter2"})),
            ("RenewDelegationToken", json!({"Hmac": "hunter2"})),
            ("AlterUserScramCredentials", json!({"Upsertions": scram})),
            ("IncrementalAlterConfigs", json!({"Resources": [{"Configs": settings}]})),
            ("Envelope", json!({"RequestData": "hunter2"})),
        ] {
            let version = *Api::from_name(api).unwrap().versions().end();
            let plain = request(api, version, &body);
            let masked = frame(plain.clone());
            assert!(holds(&plain, "hunter2") && !holds(&masked, "hunter2"), "{api}");
            assert!(holds(&masked, MASK) && masked.decode(&Limits::default()).is_ok(), "{api}");
            assert_eq!(holds(&plain, "harmless"), holds(&masked, "harmless"), "{api}");
        }
    }

    #[test]
    fn a_body_that_cannot_be_searched_is_withheld() {
        let broken = request("SaslAuthenticate", 2, &json!({})).with_body_bytes("\x7fhunter2");
        assert!(is_withheld(&frame(broken)));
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
