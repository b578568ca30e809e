//! Keys and signatures: each works, or is named with the command that replaces it.

use klamm::ErrorKind;
use klamm_fixtures::Listener;

use super::workshop::{BROKER, CA, CLIENT, Request, Workshop, showing};
use crate::support::assert_says;

const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
const P384: &str = "ec -pkeyopt ec_paramgen_curve:P-384";
const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";

#[tokio::test]
async fn a_ca_may_sign_with_p_521_or_sha_512_and_its_signature_is_checked() {
    let shop = Workshop::open(Listener::Ssl).await;
    let hashes = ["-md sha512", "-md sha384", "-md sha256"];
    for (key, hashes) in [(P256, &hashes[..1]), (P384, &hashes[..1]), (P521, &hashes)] {
        shop.issue("ca", Request { key, ..CA });
        for options in hashes {
            shop.issue("it", Request { options, ..BROKER });
            shop.serve(&["it"]).await;
            shop.assert_connects("").await;
            shop.spoil_signature("it");
            shop.serve(&["it"]).await;
            shop.assert_refused("", "signature that is not its issuer's").await;
        }
    }
}

#[tokio::test]
async fn a_broker_proves_that_it_holds_a_p_521_key() {
    let shop = Workshop::open(Listener::Ssl).await;
    shop.issue("it", Request { key: P521, ..BROKER });
    shop.serve(&["it"]).await;
    shop.assert_connects("").await;

    shop.issue("other", Request { key: P521, ..BROKER });
    shop.join("other.key", &["it.key"]);
    shop.serve(&["other"]).await;
    shop.assert_refused("", "does not hold the key").await;
}

#[tokio::test]
async fn a_client_signs_with_each_usual_key() {
    let shop = Workshop::open(Listener::MutualTls).await;
    for key in ["rsa:2048", "ed25519", P256, P384, P521] {
        shop.issue("it", Request { key, ..CLIENT });
        shop.assert_connects(&showing("it")).await;
    }
    shop.run("openssl ec -in it.key -no_public -out it.key");
    shop.assert_connects(&showing("it")).await;
    shop.issue("other", Request { key: P521, ..CLIENT });
    let mismatched = shop.client("ssl.certificate.location=@/other.pem\nssl.key.location=@/it.key");
    assert_says(&mismatched.unwrap_err(), ErrorKind::Config, "with its key");
}

#[tokio::test]
async fn a_client_key_that_cannot_be_used_is_named_with_the_command_that_replaces_it() {
    let shop = Workshop::open(Listener::MutualTls).await;
    shop.run("openssl dsaparam -out dsa.parameters 1024");
    for (key, name) in [
        ("rsa:1024", "RSA of 1024 bits"),
        ("rsa-pss", "RSASSA-PSS"),
        ("ed448", "Ed448"),
        ("dsa:dsa.parameters", "dsa"),
        ("ec -pkeyopt ec_paramgen_curve:P-224", "secp224r1"),
    ] {
        shop.issue("it", Request { key, ..CLIENT });
        let error = shop.client(&showing("it")).unwrap_err();
        assert_says(&error, ErrorKind::Config, name);
        shop.mend(&error, &[("CA.", "ca."), ("SUBJECT", CLIENT.subject)]);
        shop.assert_connects(&showing("NEW")).await;
    }
}

#[tokio::test]
async fn a_weak_certificate_of_a_broker_is_named_with_the_command_that_replaces_it() {
    let shop = Workshop::open(Listener::Ssl).await;
    shop.issue("ca", Request { key: "rsa:2048", ..CA });
    for (request, name) in [
        (Request { key: "rsa:1024", ..BROKER }, "RSA of 1024 bits"),
        (Request { options: "-md sha1", ..BROKER }, "sha1WithRSAEncryption"),
    ] {
        shop.issue("it", request);
        shop.serve(&["it"]).await;
        let error = shop.assert_refused("", name).await;
        shop.mend(&error, &[("CA.", "ca."), ("HOST", "localhost")]);
        shop.serve(&["NEW"]).await;
        shop.assert_connects("").await;
    }
}

#[tokio::test]
async fn a_ca_with_a_key_that_cannot_be_used_is_named_with_the_commands_that_replace_it() {
    let shop = Workshop::open(Listener::Ssl).await;
    for (key, name) in [("rsa:1024", "RSA of 1024 bits"), ("ed448", "Ed448")] {
        shop.issue("ca", Request { key, ..CA });
        shop.issue("it", BROKER);
        shop.serve(&["it"]).await;
        let error = shop.assert_refused("", name).await;
        assert_says(&error, ErrorKind::Authentication, "\"CN=ca\"");
        shop.mend(&error, &[]);
        shop.serve(&["NEW"]).await;
        shop.assert_connects("ssl.ca.location=@/NEW-CA.pem").await;
    }
}
