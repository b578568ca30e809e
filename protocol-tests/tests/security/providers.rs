//! Passwords that a config provider reads from a file, and that change while the client runs.

use std::process::Command;

use klamm::admin::RawRequest;
use klamm::wire::{Api, Value};
use klamm::{Record, Sasl};
use klamm_fixtures::{Listener, Mechanism, Proxy};
use protocol_tests::{eventually, unique, within};

use crate::support::{Folder, from_text, java_file, kafka, on, run, security};

const PROVIDERS: &str = "config.providers=file,dir
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
    config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider";

async fn ask(api: &str, field: &'static str, item: Value) {
    let request =
        RawRequest::new(Api::from_name(api).unwrap(), Value::empty().with(field, vec![item]));
    let reply = kafka().client().await.admin().request(request).await.unwrap().body;
    assert_eq!(reply["Results[0].ErrorCode"].as_int(), Some(0), "{reply:?}");
}

/// The salt stays the same, so a client that keeps its salted password by the salt alone fails.
async fn set_password(user: &str, password: &str) {
    let mut openssl = Command::new("openssl");
    openssl.args(["kdf", "-keylen", "32", "-kdfopt", "digest:SHA256", "-kdfopt", "iter:4096"]);
    openssl.args(["-kdfopt", "salt:pepper", "-kdfopt", &format!("pass:{password}"), "PBKDF2"]);
    let hex = run(&mut openssl);
    let salted = hex.trim().split(':').map(|byte| u8::from_str_radix(byte, 16).unwrap());
    let credential = (Value::empty().with("Name", user).with("Mechanism", 1))
        .with("Iterations", 4096)
        .with("Salt", b"pepper".to_vec())
        .with("SaltedPassword", Vec::from_iter(salted));
    ask("AlterUserScramCredentials", "Upsertions", credential).await;
    let client = on(Listener::SaslPlaintext).sasl(Sasl::scram_sha_256(user, password));
    eventually("the password holds", async || client.clone().connect().await.is_ok()).await;
}

/// `login` has `FOLDER` for where the file `secret` lies, and `content` makes that file's text.
async fn change_password_under_a_producer(login: &str, content: fn(&str) -> String) {
    let (topic, user, folder) = (kafka().topic(1).await, unique("user"), Folder::new());
    let may_write = (Value::empty().with("ResourceType", 2).with("ResourceName", &*topic))
        .with("ResourcePatternType", 3)
        .with("Principal", format!("User:{user}"))
        .with("Host", "*")
        .with("Operation", 4)
        .with("PermissionType", 3);
    ask("CreateAcls", "Creations", may_write).await;
    set_password(&user, "first").await;
    folder.write("secret", content("first"));

    let proxy = Proxy::start(security().bootstrap(Listener::SaslPlaintext)).await.unwrap();
    let login = login.replace("FOLDER", folder.0.to_str().unwrap()).replace("USER", &user);
    let client = from_text(&format!(
        "{PROVIDERS}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\n{login}"
    ));
    let client = client.bootstrap(proxy.bootstrap()).connect().await.unwrap();
    let producer = client.producer().build().unwrap();
    producer.send(Record::to(&topic).value("a")).await.unwrap();

    // The broker has the new password first, and the file is empty for a while.
    set_password(&user, "second").await;
    folder.write("secret", "");
    proxy.cut_connections();
    for value in ["b", "c"] {
        producer.enqueue(Record::to(&topic).value(value)).await.unwrap();
    }
    eventually("the old password is refused", async || {
        let logins = proxy.exchanges_of("SaslAuthenticate");
        logins
            .iter()
            .filter_map(|login| login.answer())
            .any(|it| it.body().contains("ErrorCode", 58))
    })
    .await;
    folder.write("secret", content("second"));
    within(producer.flush()).await.unwrap();
    assert_eq!(kafka().all_values(&topic).await, ["a", "b", "c"]);
}

#[tokio::test]
async fn a_changed_password_in_a_login_module_is_used_and_no_record_is_lost() {
    let login = "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
        username=\"USER\" password=\"${file:FOLDER/secret:password}\";";
    change_password_under_a_producer(login, |password| format!("password={password}\n")).await;
}

#[tokio::test]
async fn a_changed_password_in_a_file_of_its_own_is_used_and_no_record_is_lost() {
    let login = "sasl.username=USER\nsasl.password=${dir:FOLDER:secret}";
    change_password_under_a_producer(login, |password| format!("{password}\r\n")).await;
}

#[tokio::test]
async fn a_new_key_store_is_opened_with_its_new_password() {
    let folder = Folder::new();
    let openssl =
        |words: &str| run(Command::new("openssl").current_dir(&folder.0).args(words.split(' ')));
    openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=stranger -keyout key -out certificate");
    openssl("pkcs12 -export -inkey key -in certificate -passout pass:first -out store");
    folder.write("password", "first\n");
    let client = from_text(&format!(
        "{}\n{PROVIDERS}\nssl.keystore.location={folder}/store\nssl.key.password=\n\
         ssl.keystore.password=${{dir:{folder}:password}}",
        java_file(Listener::MutualTls, Mechanism::Plain),
        folder = folder.0.display(),
    ));
    let (client, address) = (client.build().unwrap(), security().bootstrap(Listener::MutualTls));
    let dial = async || within(client.dial(address, drop)).await;
    assert!(dial().await.is_err(), "the broker does not know the first certificate");

    std::fs::copy(security().key_store(), folder.0.join("store")).unwrap();
    assert!(dial().await.is_err(), "the first password does not open the second store");
    folder.write("password", security().store_password());
    dial().await.unwrap();
}
