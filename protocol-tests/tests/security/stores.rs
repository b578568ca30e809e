//! Certificates and keys in each form that people keep them in. These tests run `openssl`.

use std::fs::{read, read_to_string};
use std::process::Command;

use klamm::{Client, ErrorKind, KeyStore, Properties, Tls};
use klamm_fixtures::Listener;
use rustls::{ClientConfig, RootCertStore};

use crate::support::{Folder, assert_says, kafka, on, run, security};

/// A folder with the sandbox's files, for tools to convert.
fn workshop() -> Folder {
    let (folder, security) = (Folder::new(), security());
    folder.write("ca.pem", read(security.ca_certificate()).unwrap());
    folder.write("client.pem", read(security.client_certificate()).unwrap());
    folder.write("client.key", read(security.client_key()).unwrap());
    folder.write("client.p12", read(security.key_store()).unwrap());
    folder
}

fn run_in(folder: &Folder, line: &str) {
    let (program, arguments) = line.split_once(' ').unwrap();
    let mut command = match program {
        "keytool" => kafka().sandbox.kafka().keytool(),
        _ => Command::new(program),
    };
    run(command.current_dir(&folder.0).args(arguments.split_whitespace()));
}

/// `@` stands for the folder.
fn client(folder: &Folder, lines: &str) -> klamm::Result<Client> {
    let lines = lines.replace('@', &format!("{}/", folder.0.display()));
    let properties = Properties::parse(format!("security.protocol=SSL\n{lines}"))?;
    on(Listener::MutualTls).properties(&properties)?.build()
}

async fn assert_connects(folder: &Folder, lines: &str) {
    let listed = client(folder, lines).unwrap().admin().list_topics().await;
    assert!(listed.is_ok(), "{lines}: {listed:?}");
}

#[tokio::test]
async fn what_openssl_makes_is_read() {
    let folder = workshop();
    for line in [
        "openssl pkcs8 -topk8 -in client.key -out aes.key -passout pass:open",
        "openssl pkcs8 -topk8 -v2 des3 -in client.key -out des.key -passout pass:open",
        "openssl rsa -traditional -in client.key -out pkcs1.key",
        "openssl pkcs8 -topk8 -nocrypt -in client.key -outform DER -out key.der",
        "openssl x509 -in ca.pem -outform DER -out ca.der",
        "openssl pkcs12 -export -in client.pem -inkey client.key -certfile ca.pem -out all.pfx \
         -passout pass:open",
    ] {
        run_in(&folder, line);
    }
    let certificate = "ssl.certificate.location=@client.pem\nssl.key.password=open";
    for key in ["client.key", "aes.key", "des.key", "pkcs1.key", "key.der"] {
        let lines = format!("ssl.ca.location=@ca.der\n{certificate}\nssl.key.location=@{key}");
        assert_connects(&folder, &lines).await;
    }
    let store = "ssl.ca.location=@\nssl.keystore.location=@all.pfx\nssl.keystore.password=open";
    assert_connects(&folder, store).await;
}

#[tokio::test]
async fn what_keytool_makes_is_read_whatever_type_the_file_claims() {
    let (folder, password) = (workshop(), security().store_password());
    run_in(
        &folder,
        "keytool -importcert -noprompt -file ca.pem -keystore t.jks -storepass opensesame",
    );
    let convert = format!(
        "keytool -importkeystore -srckeystore client.p12 -srcstorepass {password} -srcalias client \
         -destkeystore k.p12 -deststoretype JKS -deststorepass storeword -destkeypass keyword"
    );
    run_in(&folder, &convert);
    assert_eq!(read(folder.0.join("t.jks")).unwrap()[0], 0x30, "it is PKCS#12");
    let lines = "ssl.truststore.location=@t.jks\nssl.truststore.password=opensesame\n\
        ssl.truststore.type=JKS\nssl.keystore.location=@k.p12\nssl.keystore.type=PKCS12\n\
        ssl.keystore.password=storeword";
    assert_connects(&folder, &format!("{lines}\nssl.key.password=keyword")).await;
    assert_says(&client(&folder, lines).unwrap_err(), ErrorKind::Config, "key's password is wrong");
}

#[tokio::test]
async fn an_elliptic_curve_key_from_keytool_is_read() {
    let folder = workshop();
    run_in(
        &folder,
        "keytool -genkeypair -keyalg EC -dname CN=x -keystore ec.p12 -storepass secret",
    );
    // Building checks that the key is the certificate's. The broker's CA has not signed this one.
    let lines = "ssl.ca.location=@ca.pem\nssl.keystore.location=@ec.p12\nssl.key.password=secret";
    let error = client(&folder, lines).unwrap().admin().list_topics().await.unwrap_err();
    assert_says(&error, ErrorKind::Authentication, "client certificate");
}

#[tokio::test]
async fn inline_pem_is_read_however_its_lines_are_joined() {
    let folder = workshop();
    let java =
        ["ssl.truststore.certificates", "ssl.keystore.certificate.chain", "ssl.keystore.key"];
    let librdkafka = ["ssl.ca.pem", "ssl.certificate.pem", "ssl.key.pem"];
    for (keys, joint) in [(java, " \\\r\n    "), (java, "\\n\\\n"), (librdkafka, "\\n")] {
        let lines = keys.iter().zip(["ca.pem", "client.pem", "client.key"]).map(|(key, file)| {
            let pem = read_to_string(folder.0.join(file)).unwrap();
            format!("{key}={}\n", pem.trim().replace('\n', joint))
        });
        assert_connects(&folder, &lines.collect::<String>()).await;
    }
}

#[tokio::test]
async fn a_bad_store_is_refused_with_its_line_before_any_connection() {
    let folder = workshop();
    folder.write("trust.jks", read(security().trust_store()).unwrap());
    folder.write("notes.txt", "hello");
    run_in(&folder, "openssl pkcs8 -topk8 -in client.key -out aes.key -passout pass:open");
    run_in(
        &folder,
        "openssl rsa -traditional -aes128 -in client.key -out old.key -passout pass:open",
    );
    let pem = "ssl.certificate.location=@client.pem";
    let cases = [
        ("ssl.ca.location=@gone.pem", "line 3: ssl.ca.location: cannot use"),
        ("ssl.ca.location=@notes.txt", "not PEM, DER, JKS or PKCS#12"),
        ("ssl.ca.location=@client.key", "no usable certificate"),
        ("ssl.ca.pem=-----BEGIN CERTIFICATE-----", "has no end"),
        ("ssl.truststore.location=@trust.jks\nssl.truststore.password=x", "password is wrong"),
        ("ssl.keystore.location=@client.p12\nssl.keystore.password=x", "password is wrong"),
        ("ssl.keystore.location=@client.p12", "needs its password"),
        ("ssl.key.location=@client.key", "needs a certificate"),
        (pem, "no private key"),
        (&format!("{pem}\nssl.key.location=@aes.key"), "needs ssl.key.password"),
        (&format!("{pem}\nssl.key.location=@aes.key\nssl.key.password=x"), "password is wrong"),
        (&format!("{pem}\nssl.key.location=@old.key"), "needs ssl.key.password"),
        ("ssl.certificate.location=@ca.pem\nssl.key.location=@client.key", "with its key"),
        ("ssl.cipher.suites=TLS_RSA_WITH_RC4_128_SHA", "cannot honour ssl.cipher.suites"),
    ];
    for (lines, words) in cases {
        let error = client(&folder, &format!("ssl.ca.location=@ca.pem\n{lines}")).unwrap_err();
        assert_says(&error, ErrorKind::Config, words);
    }
}

#[test]
fn a_damaged_jks_store_is_an_error_and_no_panic() {
    let (whole, mut random) =
        (read(security().trust_store()).unwrap(), fastrand::Rng::with_seed(1));
    assert_eq!(KeyStore::bytes(&*whole).certificates().unwrap().len(), 1);
    for _ in 0..300 {
        assert!(KeyStore::bytes(&whole[..random.usize(..whole.len())]).certificates().is_err());
        let mut changed = whole.clone();
        changed[random.usize(4..48)] ^= random.u8(1..);
        let store = KeyStore::bytes(changed);
        let _ = store.certificates();
        assert!(store.password(security().store_password()).certificates().is_err());
    }
}

#[tokio::test]
#[allow(deprecated, reason = "any provider will do")]
async fn the_callers_provider_or_configuration_is_used() {
    let ca = KeyStore::file(security().ca_certificate());
    let provider = rustls::crypto::ring::default_provider();
    let mut crippled = provider.clone();
    crippled.cipher_suites.clear();
    let with = |provider| Tls::new().trust(ca.clone()).crypto_provider(provider);
    on(Listener::Ssl).tls(with(provider.clone())).connect().await.unwrap();
    assert_says(
        &on(Listener::Ssl).tls(with(crippled)).build().unwrap_err(),
        ErrorKind::Config,
        "suites",
    );

    let mut roots = RootCertStore::empty();
    roots.add(ca.certificates().unwrap().remove(0).into()).unwrap();
    let config = ClientConfig::builder_with_provider(provider.into());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let tls = Tls::from_rustls(config.with_no_client_auth());
    on(Listener::Ssl).tls(tls.clone()).connect().await.unwrap();
    let error = on(Listener::Ssl).tls(tls.trust(ca)).build().unwrap_err();
    assert_says(&error, ErrorKind::Config, "from_rustls");
}

#[tokio::test]
async fn other_tasks_run_while_connect_opens_a_store() {
    // Reading a pipe takes until someone writes to it.
    let (folder, ca) = (Folder::new(), std::fs::read(security().ca_certificate()).unwrap());
    let pipe = folder.0.join("ca.pem");
    run(Command::new("mkfifo").arg(&pipe));
    let client = on(Listener::Ssl).tls(Tls::new().trust(KeyStore::file(&pipe)));
    let (running, has_run) = std::sync::mpsc::channel();
    let writer = std::thread::spawn(move || {
        let has_run = has_run.recv_timeout(protocol_tests::PATIENCE / 4).is_ok();
        std::fs::write(pipe, ca).unwrap();
        has_run
    });
    let (connected, _) = tokio::join!(biased; client.connect(), async { running.send(()) });
    connected.unwrap();
    assert!(writer.join().unwrap());
}
