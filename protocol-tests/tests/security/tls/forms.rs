//! Every form of file that `openssl` and `keytool` write: it opens, or its error gives the command
//! that converts it.

use klamm::{ErrorKind, KeyStore};
use klamm_fixtures::Listener;

use super::workshop::{BROKER, CA, CLIENT, EXPIRED, Request, Workshop, showing};
use crate::support::assert_says;

const KEY: &str =
    "ssl.certificate.location=@/client.pem\nssl.key.password=secret\nssl.key.location=@/";
const STORE: &str = "ssl.keystore.password=secret\nssl.keystore.location=@/";
const TRUST: &str = "ssl.truststore.password=secret\nssl.truststore.location=@/";
const LEGACY: &str = "-provider legacy -provider default";
/// What the commands would otherwise ask for.
const ANSWERS: (&str, &str) = ("-out NEW", "-out NEW -passin pass:secret -passout pass:secret");

async fn with_client(key: &str) -> Workshop {
    let shop = Workshop::open(Listener::MutualTls).await;
    shop.issue("client", Request { key, ..CLIENT });
    shop
}

fn export(shop: &Workshop, options: &str) {
    shop.run(&format!(
        "openssl pkcs12 -export -in client.pem -inkey client.key -certfile ca.pem -name client \
         -out OLD -passout pass:secret {options}"
    ));
}

fn keytool_import(shop: &Workshop, name: &str, options: &str) {
    shop.run(&format!(
        "keytool -importkeystore -srckeystore OLD -srcstorepass secret -destkeystore {name} \
         -deststorepass secret {options}"
    ));
}

#[tokio::test]
async fn the_keys_that_openssl_encrypts_open_with_their_password_only() {
    let shop = with_client("rsa:2048").await;
    for command in [
        "rsa -traditional -des3",
        "rsa -traditional -aes128",
        "rsa -traditional -aes192",
        "rsa -traditional -aes256",
        "pkcs8 -topk8 -outform DER",
        "pkcs8 -topk8 -v2 aes-128-cbc -v2prf hmacWithSHA1",
        "pkcs8 -topk8 -v2 aes-192-cbc -v2prf hmacWithSHA512",
        "pkcs8 -topk8 -scrypt -scrypt_N 16",
        "pkcs8 -topk8 -v1 PBE-SHA1-3DES",
        &format!("pkcs8 -topk8 -v1 PBE-MD5-DES {LEGACY}"),
    ] {
        shop.run(&format!("openssl {command} -in client.key -out OLD -passout pass:secret"));
        shop.assert_connects(&format!("{KEY}OLD")).await;
        let error = shop.client(&format!("{KEY}OLD\nssl.key.password=other")).unwrap_err();
        assert_says(&error, ErrorKind::Config, "password is wrong");
    }
}

#[tokio::test]
async fn the_plain_keys_that_openssl_writes_open() {
    let shop = Workshop::open(Listener::MutualTls).await;
    let elliptic = ["ec", "ec -outform DER", "ec -no_public", "ec -aes256 -passout pass:secret"];
    for (key, commands) in [
        ("rsa:2048", &["rsa -traditional -outform DER", "pkey -text"][..]),
        ("ed25519", &["pkey -outform DER"]),
        (CLIENT.key, &elliptic),
    ] {
        shop.issue("client", Request { key, ..CLIENT });
        for command in commands {
            shop.run(&format!("openssl {command} -in client.key -out OLD"));
            shop.assert_connects(&format!("{KEY}OLD")).await;
        }
    }
    shop.run("openssl ecparam -name prime256v1 -out curve");
    shop.join("all", &["curve", "OLD", "client.pem", "ca.pem"]);
    shop.assert_connects(&format!("{STORE}all")).await;
}

#[tokio::test]
async fn a_key_in_a_rare_form_opens_after_the_command_that_its_error_gives() {
    let shop = with_client("rsa:2048").await;
    for (command, form) in [
        ("rsa -traditional -camellia128", "CAMELLIA-128-CBC"),
        ("pkcs8 -topk8 -v2 camellia-128-cbc", "PKCS#8"),
        ("pkcs8 -topk8 -v1 PBE-SHA1-RC4-128", "PKCS#8"),
        ("pkcs8 -topk8 -v1 PBE-SHA1-RC2-40 -outform DER", "PKCS#8"),
        ("rsa -outform PVK", "PVK"),
        ("rsa -outform MSBLOB", "MSBLOB"),
    ] {
        let files = "-in client.key -out OLD -passout pass:secret";
        shop.run(&format!("openssl {command} {files} {LEGACY}"));
        let error = shop.client(&format!("{KEY}OLD")).unwrap_err();
        assert_says(&error, ErrorKind::Config, form);
        shop.mend(&error, &[ANSWERS]);
        shop.assert_connects(&format!("{KEY}NEW")).await;
    }
}

#[tokio::test]
async fn the_pkcs12_stores_of_openssl_open_at_once_or_after_the_command_that_the_error_gives() {
    let shop = with_client(CLIENT.key).await;
    let both = |name| format!("{STORE}{name}\n{TRUST}{name}");
    for options in ["", "-legacy", "-descert", "-nomac", "-keypbe NONE -certpbe NONE", "-noiter"] {
        export(&shop, options);
        shop.assert_connects(&both("OLD")).await;
    }
    shop.run("openssl pkcs12 -in OLD -out bags -passin pass:secret -passout pass:secret");
    shop.assert_connects(&both("bags")).await;

    for options in ["-macalg md5", "-legacy -keypbe PBE-SHA1-RC4-128", "-certpbe camellia-128-cbc"]
    {
        export(&shop, options);
        let error = shop.client(&both("OLD")).unwrap_err();
        assert_says(&error, ErrorKind::Config, "PKCS#12");
        shop.mend(&error, &[ANSWERS]);
        shop.assert_connects(&both("NEW")).await;
    }
}

#[tokio::test]
async fn the_certificate_files_of_openssl_open_at_once_or_after_the_command_that_the_error_gives() {
    let shop = Workshop::open(Listener::Ssl).await;
    for command in [
        "x509 -text",
        "x509 -trustout",
        "x509 -addtrust serverAuth -setalias ours",
        "x509 -addtrust serverAuth -outform DER",
        "x509 -addreject emailProtection",
        "pkcs12 -export -nokeys -passout pass:secret",
    ] {
        shop.run(&format!("openssl {command} -in ca.pem -out OLD"));
        shop.assert_connects(&format!("{TRUST}OLD")).await;
    }
    for form in ["PEM", "DER"] {
        shop.run(&format!("openssl crl2pkcs7 -nocrl -certfile ca.pem -outform {form} -out OLD"));
        let error = shop.client(&format!("{TRUST}OLD")).unwrap_err();
        assert_says(&error, ErrorKind::Config, "PKCS#7");
        shop.mend(&error, &[]);
        shop.assert_connects(&format!("{TRUST}NEW")).await;
    }
}

#[tokio::test]
async fn a_certificate_that_openssl_marks_as_not_for_servers_is_not_trusted() {
    let shop = Workshop::open(Listener::Ssl).await;
    shop.issue("other", Request { subject: "/CN=other", ..CA });
    for mark in ["-addreject serverAuth", "-addreject anyExtendedKeyUsage", "-addtrust clientAuth"]
    {
        shop.run(&format!("openssl x509 {mark} -in ca.pem -out marked"));
        shop.join("both", &["marked", "other.pem"]);
        shop.assert_refused(&format!("{TRUST}both"), "unknown CA").await;
    }
}

#[tokio::test]
async fn a_file_that_holds_something_else_is_named() {
    let shop = with_client(CLIENT.key).await;
    shop.run("openssl pkey -in client.key -pubout -out public");
    shop.run("openssl req -in client.csr -outform DER -out request.der");
    shop.folder.write("empty", "");
    for (file, words) in [
        ("client.csr", "CERTIFICATE REQUEST"),
        ("public", "PUBLIC KEY"),
        ("request.der", "no certificate or key"),
        ("empty", "is empty"),
    ] {
        for setting in [TRUST, STORE, KEY] {
            let error = shop.client(&format!("{setting}{file}")).unwrap_err();
            assert_says(&error, ErrorKind::Config, words);
        }
    }
}

#[tokio::test]
async fn pem_opens_as_windows_saves_it() {
    let shop = with_client(CLIENT.key).await;
    shop.run("openssl ec -aes128 -in client.key -out old.key -passout pass:secret");
    shop.join("all", &["old.key", "client.pem", "ca.pem"]);
    let text = String::from_utf8(shop.read("all")).unwrap();
    let text = format!("\u{feff}{}", text.replace('\n', " \r\n"));
    shop.folder.write("all", &text);
    shop.assert_connects(&format!("{STORE}all\n{TRUST}all")).await;
    shop.folder.write("all", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_says(&shop.client(&format!("{STORE}all")).unwrap_err(), ErrorKind::Config, "UTF-16");
}

#[tokio::test]
async fn a_jceks_store_opens_and_one_with_a_secret_key_does_after_the_command_that_its_error_gives()
{
    let shop = with_client(CLIENT.key).await;
    export(&shop, "");
    keytool_import(&shop, "jceks", "-deststoretype JCEKS");
    let both = |name| format!("{STORE}{name}\n{TRUST}{name}");
    shop.assert_connects(&both("jceks")).await;
    shop.assert_connects(&format!("{}\nssl.truststore.location=@/jceks", showing("client"))).await;
    for key in ["ssl.keystore.password", "ssl.key.password"] {
        let error = shop.client(&format!("{STORE}jceks\n{key}=other")).unwrap_err();
        assert_says(&error, ErrorKind::Config, "password is wrong");
    }

    shop.run(
        "keytool -genseckey -keyalg AES -keysize 128 -alias aes -keystore jceks -storetype JCEKS \
         -storepass secret -keypass secret",
    );
    let error = shop.client(&both("jceks")).unwrap_err();
    assert_says(&error, ErrorKind::Config, "secret key");
    shop.mend(&error, &[("OLD", "jceks -srcstorepass secret -deststorepass secret")]);
    shop.assert_connects(&both("NEW")).await;
}

#[tokio::test]
async fn what_else_keytool_writes_opens() {
    let shop = with_client("ec -pkeyopt ec_paramgen_curve:P-521").await;
    export(&shop, "");
    keytool_import(&shop, "legacy", "-J-Dkeystore.pkcs12.legacy");
    shop.assert_connects(&format!("{STORE}legacy")).await;

    let listing = shop.run("keytool -list -rfc -keystore legacy -storepass secret");
    shop.folder.write("listing", listing);
    // As the JDK's own trust store is.
    shop.run(
        "keytool -importcert -noprompt -file ca.pem -keystore open -storepass unused \
         -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -J-Dkeystore.pkcs12.macAlgorithm=NONE",
    );
    for trust in ["listing", "open"] {
        shop.assert_connects(&format!("{}\nssl.ca.location=@/{trust}", showing("client"))).await;
    }
}

#[tokio::test]
async fn of_several_keys_a_current_one_from_a_ca_that_the_broker_names_is_shown() {
    let shop = Workshop::open(Listener::MutualTls).await;
    for ca in ["first", "second"] {
        shop.issue(ca, Request { subject: &format!("/CN={ca}"), ..CA });
    }
    // Java writes these aliases in this order.
    for (alias, ca, options) in [("b", "first", EXPIRED), ("a", "first", ""), ("c", "second", "")] {
        shop.issue("client", Request { issuer: Some(ca), options, ..CLIENT });
        export(&shop, &format!("-name {alias} -certfile {ca}.pem"));
        keytool_import(&shop, "jks", "-deststoretype JKS");
    }
    shop.join("OLD", &["jks"]);
    keytool_import(&shop, "p12", "-deststoretype PKCS12");
    for ca in ["first", "second"] {
        shop.join("ca.pem", &[&format!("{ca}.pem")]);
        shop.issue("broker", Request { issuer: Some(ca), ..BROKER });
        shop.serve(&["broker"]).await;
        for store in ["jks", "p12"] {
            shop.assert_connects(&format!("{STORE}{store}")).await;
        }
    }
}

#[tokio::test]
async fn a_damaged_file_of_any_form_is_no_panic() {
    let shop = with_client(CLIENT.key).await;
    shop.issue("old", Request { extensions: &[], ..BROKER });
    export(&shop, "-nomac -noiter -certpbe NONE");
    shop.run("openssl x509 -in old.pem -addtrust serverAuth -outform DER -out trusted");
    shop.run("openssl ec -des3 -in client.key -out traditional -passout pass:secret");
    let mut random = fastrand::Rng::with_seed(1);
    for name in ["OLD", "trusted", "traditional"] {
        let whole = shop.read(name);
        for _ in 0..200 {
            let mut changed = whole.clone();
            changed[random.usize(..whole.len())] ^= random.u8(1..);
            changed.truncate(random.usize(..4 * whole.len()));
            shop.folder.write("damaged", &changed);
            let _ = KeyStore::bytes(changed).password("secret").certificates();
            let _ = shop.client(&format!("{KEY}damaged\nssl.certificate.location=@/damaged"));
            let _ = shop.client(&format!("{KEY}damaged"));
        }
    }
}
