//! `ssl.cipher.suites` in Java's names and in OpenSSL's.

use klamm::ErrorKind;
use klamm_fixtures::Listener;
use rustls::server::Acceptor;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use super::workshop::Workshop;
use crate::support::assert_says;

/// The numbers of the suites in a client's hello, as `openssl ciphers -V` writes them.
async fn offered(shop: &Workshop, lines: &str) -> Vec<String> {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (client, address) = (shop.client(lines).unwrap(), server.local_addr().unwrap().to_string());
    let listen = async {
        let (mut socket, mut acceptor) = (server.accept().await.unwrap().0, Acceptor::default());
        loop {
            let mut bytes = Vec::with_capacity(4096);
            assert!(socket.read_buf(&mut bytes).await.unwrap() > 0);
            acceptor.read_tls(&mut &bytes[..]).unwrap();
            if let Some(accepted) = acceptor.accept().unwrap() {
                return accepted.client_hello().cipher_suites().to_vec();
            }
        }
    };
    let (suites, _) = tokio::join!(listen, client.dial(&address, drop));
    let suites = suites.into_iter().map(|suite| u16::from(suite).to_be_bytes());
    // The others are signals, and no suites.
    suites.filter(|[high, _]| *high > 0).map(|[a, b]| format!("0x{a:02X},0x{b:02X}")).collect()
}

#[tokio::test]
async fn a_cipher_list_means_what_it_means_to_openssl() {
    let shop = Workshop::open(Listener::Ssl).await;
    let all = offered(&shop, "").await;
    for list in [
        "ECDHE-RSA-AES256-GCM-SHA384",
        "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-CHACHA20-POLY1305:DHE-RSA-AES256-SHA",
        "ECDHE-ECDSA-CHACHA20-POLY1305, ECDHE-RSA-AES128-GCM-SHA256 ECDHE-ECDSA-AES256-GCM-SHA384",
        "HIGH:!aNULL:!MD5:!RSA:!SHA256:@STRENGTH",
        "DEFAULT:!AES128:@SECLEVEL=1",
        "DEFAULT@SECLEVEL=2",
        "EECDH+AESGCM:EDH+AESGCM",
        "ALL:!CHACHA20:CHACHA20",
        "ALL:-AES:AES256",
        "kECDHE+aRSA:+AES128",
        "TLSv1.2+ECDSA:!AESGCM",
        "AES256-SHA",
    ] {
        let by_openssl =
            std::process::Command::new("openssl").args(["ciphers", "-V", list]).output();
        let by_openssl = String::from_utf8(by_openssl.unwrap().stdout).unwrap();
        let mut expected =
            Vec::from_iter(all.iter().filter(|it| by_openssl.contains(*it)).cloned());
        let mut offered = offered(&shop, &format!("ssl.cipher.suites={list}")).await;
        expected.sort();
        offered.sort();
        assert_eq!(offered, expected, "{list}");
    }
}

#[tokio::test]
async fn a_list_in_javas_names_is_all_that_is_offered() {
    let shop = Workshop::open(Listener::Ssl).await;
    let list = "ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, TLS_RSA_WITH_NULL_SHA";
    assert_eq!(offered(&shop, list).await, ["0xC0,0x2B"]);
    shop.dial(&shop.client(list).unwrap()).await.unwrap();
    assert_eq!(offered(&shop, "ssl.cipher.suites=TLS_AES_256_GCM_SHA384").await, ["0x13,0x02"]);
}

#[tokio::test]
async fn a_broker_gets_the_suites_that_openssls_names_allow() {
    let shop = Workshop::open(Listener::Ssl).await;
    shop.assert_connects("ssl.cipher.suites=ECDHE-ECDSA-AES128-GCM-SHA256:!aNULL").await;
    // The broker's key is not RSA.
    let lines = "ssl.cipher.suites=ECDHE-RSA-AES128-GCM-SHA256\nssl.enabled.protocols=TLSv1.2";
    let error = shop.dial(&shop.client(lines).unwrap()).await.unwrap_err();
    assert_says(&error, ErrorKind::Authentication, "ssl.cipher.suites");

    for lines in ["AES256-SHA\nssl.enabled.protocols=TLSv1.2", "HIGH:@SECLEVEL=3"] {
        let error = shop.client(&format!("ssl.cipher.suites={lines}")).unwrap_err();
        assert_says(&error, ErrorKind::Config, "cannot honour ssl.cipher.suites");
    }
}
