//! Files that change under a running client.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use klamm::{ErrorKind, KeyStore, Record, Tls};
use klamm_fixtures::Listener;
use protocol_tests::{eventually, unique, value_text, within};
use rustls::crypto::{CryptoProvider, KeyProvider};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::SigningKey;

use super::workshop::{BROKER, CA, CLIENT, Request, Workshop, kafka, showing};
use crate::support::{assert_says, patient};

/// Makes a new CA, and new certificates from it. From now on the broker takes no others.
async fn replace_the_ca(shop: &Workshop) {
    shop.issue("ca", Request { subject: &unique("/CN=ca"), ..CA });
    shop.issue("broker", BROKER);
    shop.issue("client", CLIENT);
    shop.serve(&["broker"]).await;
}

/// Updates the folder `volume` as Kubernetes does: the files are links through `..data`, which is
/// a link that one rename replaces.
fn mount(shop: &Workshop) {
    let (volume, version) = (shop.path("volume"), unique("..version"));
    let former = fs::read_link(volume.join("..data"));
    fs::create_dir_all(volume.join(&version)).unwrap();
    for name in ["ca.pem", "client.pem", "client.key"] {
        fs::write(volume.join(&version).join(name), shop.read(name)).unwrap();
        if former.is_err() {
            symlink(format!("..data/{name}"), volume.join(name)).unwrap();
        }
    }
    symlink(version, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    if let Ok(former) = former {
        fs::remove_dir_all(volume.join(former)).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_record_is_lost_when_the_broker_gets_a_new_ca_before_the_client_does() {
    let (shop, topic) = (Workshop::open(Listener::MutualTls).await, kafka().topic(1).await);
    shop.issue("client", CLIENT);
    mount(&shop);
    let lines = format!("ssl.ca.location=@/volume/ca.pem\n{}", showing("volume/client"));
    let client = shop.client(&lines).unwrap();
    let producer = client.producer().build().unwrap();
    let mut consumer = client.consumer().subscribe([&topic]).await.unwrap();
    let values = Vec::from_iter((0..300).map(|number| number.to_string()));
    let enqueue = async |values: &[String]| {
        for value in values {
            producer.enqueue(Record::to(&topic).value(value)).await.unwrap();
        }
    };
    enqueue(&values[..100]).await;
    within(producer.flush()).await.unwrap();

    // A restart ends the connections that were made with the old certificates.
    replace_the_ca(&shop).await;
    let broker = &kafka().sandbox.brokers()[0];
    broker.kill().unwrap();
    enqueue(&values[100..200]).await;
    broker.restart().unwrap();
    assert_says(&shop.dial(&client).await.unwrap_err(), ErrorKind::Authentication, "unknown CA");
    let retries = client.metrics().retries;
    eventually("the client is refused", async || client.metrics().retries > retries + 2).await;
    assert_eq!(kafka().end_offset(&topic, 0).await, 100);

    mount(&shop);
    enqueue(&values[200..]).await;
    within(producer.close()).await.unwrap();
    let mut read = Vec::new();
    while read.len() < values.len() {
        let records = within(consumer.next()).await.unwrap().unwrap();
        read.extend(records.iter().map(|record| value_text(record.value())));
    }
    assert_eq!(read, values);
    assert_eq!(kafka().all_values(&topic).await, values);
}

#[tokio::test]
async fn files_that_are_half_written_mismatched_or_gone_leave_the_last_good_ones_in_use() {
    let shop = Workshop::open(Listener::MutualTls).await;
    shop.issue("live", CLIENT);
    shop.join("trust", &["ca.pem"]);
    let client = shop.client(&format!("ssl.ca.location=@/trust\n{}", showing("live"))).unwrap();
    for name in ["trust", "live.pem", "live.key"] {
        let whole = shop.read(name);
        for length in [0, 5, whole.len() / 2] {
            shop.folder.write(name, &whole[..length]);
            shop.dial(&client).await.unwrap();
        }
        fs::remove_file(shop.path(name)).unwrap();
        shop.dial(&client).await.unwrap();
        shop.folder.write(name, whole);
    }
    shop.issue("client", CLIENT);
    shop.join("live.pem", &["client.pem"]);
    shop.dial(&client).await.unwrap();

    // The new CA counts although the pair is still mismatched.
    replace_the_ca(&shop).await;
    shop.join("trust", &["ca.pem"]);
    shop.join("live.pem", &["client.pem"]);
    let error = shop.dial(&client).await.unwrap_err();
    assert_says(&error, ErrorKind::Authentication, "client certificate");
    shop.join("live.key", &["client.key"]);
    shop.dial(&client).await.unwrap();
}

#[tokio::test]
async fn stores_are_read_again_even_if_their_time_has_not_changed() {
    let shop = Workshop::open(Listener::MutualTls).await;
    let export = || {
        let files = "-in client.pem -inkey client.key -certfile ca.pem -out store";
        shop.run(&format!("openssl pkcs12 -export {files} -passout pass:secret"));
        let store = fs::File::options().write(true).open(shop.path("store")).unwrap();
        store.set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    shop.issue("client", CLIENT);
    export();
    let lines = "ssl.keystore.location=@/store\nssl.keystore.password=secret\n\
        ssl.truststore.location=@/store\nssl.truststore.password=secret";
    let client = shop.client(lines).unwrap();
    shop.dial(&client).await.unwrap();

    replace_the_ca(&shop).await;
    assert_says(&shop.dial(&client).await.unwrap_err(), ErrorKind::Authentication, "unknown CA");
    export();
    shop.dial(&client).await.unwrap();
}

#[tokio::test]
async fn a_ca_that_leaves_a_folder_is_trusted_no_more() {
    let shop = Workshop::open(Listener::Ssl).await;
    fs::create_dir(shop.path("cas")).unwrap();
    shop.issue("other", Request { subject: "/CN=other", ..CA });
    shop.join("cas/other.pem", &["other.pem"]);
    shop.join("cas/ca.pem", &["ca.pem"]);
    let client = shop.client("ssl.ca.location=@/cas").unwrap();
    shop.dial(&client).await.unwrap();

    // Nor may the session of the first connection be resumed.
    fs::remove_file(shop.path("cas/ca.pem")).unwrap();
    assert_says(&shop.dial(&client).await.unwrap_err(), ErrorKind::Authentication, "unknown CA");
    shop.join("cas/again.pem", &["ca.pem"]);
    shop.dial(&client).await.unwrap();
}

/// Notes the thread on which each key is loaded.
#[derive(Debug)]
struct Watched(&'static dyn KeyProvider, Mutex<Vec<ThreadId>>);

impl KeyProvider for Watched {
    fn load_private_key(
        &self,
        key: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        self.1.lock().unwrap().push(thread::current().id());
        self.0.load_private_key(key)
    }
}

#[tokio::test]
#[allow(deprecated, reason = "any provider will do")]
async fn a_store_is_opened_once_for_each_change_and_never_on_the_executor() {
    let shop = Workshop::open(Listener::MutualTls).await;
    let ring = rustls::crypto::ring::default_provider();
    let watched = &*Box::leak(Box::new(Watched(ring.key_provider, Mutex::default())));
    let tls = Tls::new()
        .crypto_provider(CryptoProvider { key_provider: watched, ..ring })
        .trust(KeyStore::file(shop.path("ca.pem")))
        .client_certificate(KeyStore::file(shop.path("client.pem")))
        .client_key(KeyStore::file(shop.path("client.key")));
    shop.issue("client", CLIENT);
    let client = patient().bootstrap(shop.address()).tls(tls).connect().await.unwrap();
    for openings in [1, 2] {
        tokio::try_join!(shop.dial(&client), shop.dial(&client), shop.dial(&client)).unwrap();
        assert_eq!(watched.1.lock().unwrap().len(), openings);
        shop.issue("client", CLIENT);
    }
    assert!(!watched.1.lock().unwrap().contains(&thread::current().id()));
}
