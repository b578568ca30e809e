//! The certificates that Java and librdkafka trust and browsers do not, and all that stays refused.

use klamm::ErrorKind;
use klamm_fixtures::Listener;

use super::workshop::{
    AUTHORITY, BROKER, CA, CLIENT, EXPIRED, LOOPBACK, Request, Workshop, showing,
};
use crate::support::assert_says;

const NO_NAME_CHECK: &str = "ssl.endpoint.identification.algorithm=";
const NO_CHECK: &str = "enable.ssl.certificate.verification=false";
const PINNED: &str = "ssl.ca.location=@/it.pem";

const VERSION_1: Request<'_> = Request { subject: "/CN=localhost", extensions: &[], ..BROKER };
const COMMON_NAME: Request<'_> =
    Request { extensions: &["keyUsage=digitalSignature"], ..VERSION_1 };
const ITSELF_A_CA: Request<'_> = Request { extensions: &[AUTHORITY], ..VERSION_1 };

/// Has the broker show a new certificate, whose files are called `it`.
async fn show(shop: &Workshop, request: Request<'_>) {
    shop.issue("it", request);
    shop.serve(&["it"]).await;
}

/// A certificate of this kind connects, and one that differs from it by any one fault does not.
async fn assert_is_checked(good: Request<'_>, trust: &str) {
    let shop = Workshop::open(Listener::Ssl).await;
    let any_name = &format!("{trust}\n{NO_NAME_CHECK}");
    show(&shop, good).await;
    shop.assert_connects(trust).await;

    shop.issue("other", Request { subject: "/CN=other", ..CA });
    shop.assert_refused("ssl.ca.location=@/other.pem", "unknown CA").await;

    // The broker shows a good certificate, but has not got its key.
    shop.issue("it", good);
    shop.join("it.key", &["other.key"]);
    shop.serve(&["it"]).await;
    for lines in [trust, any_name, NO_CHECK] {
        shop.assert_refused(lines, "does not hold the key").await;
    }

    shop.issue("it", good);
    shop.join("forged.pem", &["it.pem"]);
    shop.join("forged.key", &["it.key"]);
    shop.spoil_signature("forged");
    shop.serve(&["forged"]).await;
    let words = if trust == PINNED && good.issuer.is_some() { "unknown CA" } else { "signature" };
    for lines in [trust, any_name] {
        shop.assert_refused(lines, words).await;
    }

    show(&shop, Request { options: EXPIRED, ..good }).await;
    for lines in [trust, any_name] {
        shop.assert_refused(lines, "has expired").await;
    }
    let later = "-startdate 20900101000000Z -enddate 20910101000000Z";
    show(&shop, Request { options: later, ..good }).await;
    shop.assert_refused(trust, "is not valid yet").await;

    let elsewhere = |&it| if it == LOOPBACK { "subjectAltName=DNS:elsewhere.invalid" } else { it };
    let extensions = &Vec::from_iter(good.extensions.iter().map(elsewhere));
    show(&shop, Request { subject: "/CN=elsewhere.invalid", extensions, ..good }).await;
    let error = shop.assert_refused(trust, "another host name").await;
    assert_says(&error, ErrorKind::Authentication, "elsewhere.invalid");
    shop.assert_connects(any_name).await;

    if !good.extensions.is_empty() {
        let extensions = &[good.extensions, &["extendedKeyUsage=clientAuth"]].concat();
        show(&shop, Request { extensions, ..good }).await;
        shop.assert_refused(trust, "serverAuth").await;
    }
}

#[tokio::test]
async fn an_ordinary_certificate_is_checked() {
    assert_is_checked(BROKER, "").await;
}

#[tokio::test]
async fn a_certificate_of_version_1_is_trusted_and_checked() {
    assert_is_checked(VERSION_1, "").await;
}

#[tokio::test]
async fn a_certificate_with_only_a_common_name_is_trusted_and_checked() {
    assert_is_checked(COMMON_NAME, "").await;
}

#[tokio::test]
async fn a_certificate_that_calls_itself_a_ca_is_trusted_and_checked() {
    assert_is_checked(ITSELF_A_CA, "").await;
}

#[tokio::test]
async fn a_pinned_self_signed_ca_is_trusted_and_checked() {
    let request = Request { extensions: &[AUTHORITY, LOOPBACK], issuer: None, ..BROKER };
    assert_is_checked(request, PINNED).await;
}

#[tokio::test]
async fn a_pinned_certificate_without_its_ca_is_trusted_and_checked() {
    assert_is_checked(BROKER, PINNED).await;
}

#[tokio::test]
async fn a_pinned_certificate_of_version_1_is_trusted_and_checked() {
    assert_is_checked(Request { issuer: None, ..VERSION_1 }, PINNED).await;
}

#[tokio::test]
async fn a_certificate_that_is_no_ca_vouches_for_no_other() {
    let shop = Workshop::open(Listener::Ssl).await;
    let no_ca = Request { extensions: &["basicConstraints=CA:FALSE"], issuer: None, ..BROKER };
    for issuer in [BROKER, no_ca, Request { extensions: &[], ..BROKER }] {
        shop.issue("issuer", issuer);
        for request in [Request { extensions: &[LOOPBACK], ..VERSION_1 }, VERSION_1] {
            shop.issue("it", Request { issuer: Some("issuer"), ..request });
            shop.serve(&["it", "issuer"]).await;
            shop.assert_refused("ssl.ca.location=@/issuer.pem", "which is no CA").await;
            shop.assert_refused("", "which is no CA").await;
        }
    }
}

#[tokio::test]
async fn a_certificate_of_version_1_is_followed_through_its_chain() {
    let shop = Workshop::open(Listener::Ssl).await;
    shop.issue("ca", Request { extensions: &[], ..CA });
    let middle = Request { subject: "/CN=middle", issuer: Some("ca"), ..CA };
    let leaf = Request { issuer: Some("middle"), ..VERSION_1 };
    shop.issue("middle", middle);
    shop.issue("it", leaf);
    shop.serve(&["it", "middle", "ca"]).await;
    shop.assert_connects("").await;
    shop.assert_connects(NO_CHECK).await;

    show(&shop, leaf).await;
    shop.assert_refused("", "unknown CA, \"CN=middle\"").await;
    shop.spoil_signature("middle");
    shop.issue("it", leaf);
    shop.serve(&["it", "middle"]).await;
    shop.assert_refused("", "signature").await;
    shop.issue("middle", Request { options: EXPIRED, ..middle });
    shop.issue("it", leaf);
    shop.serve(&["it", "middle"]).await;
    shop.assert_refused("", "\"CN=middle\" has expired").await;
}

#[tokio::test]
async fn a_client_certificate_of_version_1_is_sent() {
    let shop = Workshop::open(Listener::MutualTls).await;
    shop.issue("old", Request { extensions: &[], ..CLIENT });
    shop.assert_connects(&showing("old")).await;
    shop.run("openssl pkcs12 -export -in old.pem -inkey old.key -out old.p12 -passout pass:");
    shop.assert_connects("ssl.keystore.location=@/old.p12").await;
    let mismatched = shop.client("ssl.certificate.location=@/old.pem\nssl.key.location=@/ca.key");
    assert_says(&mismatched.unwrap_err(), ErrorKind::Config, "with its key");
}

#[tokio::test]
async fn the_common_name_counts_only_where_java_counts_it() {
    let shop = Workshop::open(Listener::Ssl).await;
    show(&shop, Request { extensions: &["subjectAltName=IP:127.0.0.1"], ..COMMON_NAME }).await;
    shop.assert_connects("").await;
    shop.client("").unwrap().dial(shop.address(), drop).await.unwrap();
    show(&shop, Request { subject: "/CN=team/CN=LocalHost/O=firm", ..COMMON_NAME }).await;
    shop.assert_connects("").await;

    for request in [
        Request { extensions: &["subjectAltName=DNS:elsewhere.invalid"], ..COMMON_NAME },
        Request { subject: "/CN=localhost/CN=elsewhere.invalid", ..COMMON_NAME },
        Request { subject: "/CN=*", ..COMMON_NAME },
        Request { subject: "/O=localhost", ..COMMON_NAME },
    ] {
        show(&shop, request).await;
        shop.assert_refused("", "another host name").await;
    }
}

#[tokio::test]
async fn an_address_as_common_name_is_refused_with_the_command_that_mends_it() {
    let shop = Workshop::open(Listener::Ssl).await;
    show(&shop, Request { subject: "/CN=127.0.0.1", ..VERSION_1 }).await;
    let client = shop.client("").unwrap();
    let error = client.dial(shop.address(), drop).await.unwrap_err();
    assert_says(&error, ErrorKind::Authentication, "another host name");
    shop.mend(&error, &[("CA.", "ca.")]);
    shop.serve(&["NEW"]).await;
    client.dial(shop.address(), drop).await.unwrap();
}

#[tokio::test]
async fn the_name_constraints_of_a_ca_bind_the_common_name() {
    let shop = Workshop::open(Listener::Ssl).await;
    for request in [COMMON_NAME, VERSION_1] {
        let extensions = &[AUTHORITY, "nameConstraints=permitted;DNS:localhost"];
        shop.issue("ca", Request { extensions, ..CA });
        show(&shop, request).await;
        shop.assert_connects("").await;

        let extensions = &[AUTHORITY, "nameConstraints=permitted;DNS:elsewhere.invalid"];
        shop.issue("ca", Request { extensions, ..CA });
        show(&shop, request).await;
        shop.assert_refused("", "NameConstraintViolation").await;
    }
}
