//! A folder to make certificates in, and a broker to show them.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use klamm::admin::ConfigResource;
use klamm::{Client, Error, ErrorKind, Properties};
use klamm_fixtures::{Listener, Sandbox};
use protocol_tests::{Kafka, eventually, unique, within};
use tokio::sync::{Mutex, MutexGuard};

use crate::support::{Folder, assert_says, patient, run};

pub(super) const VERSIONS: [&str; 2] = ["TLSv1.3", "TLSv1.2"];
pub(super) const LOOPBACK: &str = "subjectAltName=DNS:localhost,IP:127.0.0.1";
pub(super) const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";
pub(super) const EXPIRED: &str = "-startdate 20200101000000Z -enddate 20210101000000Z";

/// Its listeners take any new certificate while it runs.
pub(super) fn kafka() -> &'static Kafka {
    static KAFKA: LazyLock<Kafka> = LazyLock::new(|| {
        let sandbox = Sandbox::builder().security(true).set("num.network.threads", "1");
        let allowed =
            ["ssl.allow.dn.changes", "ssl.allow.san.changes", "allow.everyone.if.no.acl.found"];
        Kafka::start(allowed.into_iter().fold(sandbox, |sandbox, key| sandbox.set(key, "true")))
    });
    &KAFKA
}

/// What to put into a certificate.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) subject: &'a str,
    /// As `openssl req -newkey` takes it.
    pub(super) key: &'a str,
    /// With none, the certificate is of version 1.
    pub(super) extensions: &'a [&'a str],
    /// The name of its files. With none, the certificate is self-signed.
    pub(super) issuer: Option<&'a str>,
    /// For `openssl ca`.
    pub(super) options: &'a str,
}

pub(super) const BROKER: Request<'_> = Request {
    subject: "/CN=broker",
    key: "ec -pkeyopt ec_paramgen_curve:P-256",
    extensions: &[LOOPBACK],
    issuer: Some("ca"),
    options: "",
};
pub(super) const CLIENT: Request<'_> =
    Request { subject: "/CN=alice", extensions: &["extendedKeyUsage=clientAuth"], ..BROKER };
pub(super) const CA: Request<'_> =
    Request { subject: "/CN=ca", extensions: &[AUTHORITY], issuer: None, ..BROKER };

/// It starts with a CA, `ca`, and a certificate from it, `broker`, which the listener shows.
pub(super) struct Workshop {
    pub(super) folder: Folder,
    listener: Listener,
    _turn: MutexGuard<'static, ()>,
}

impl Workshop {
    /// Waits until no other test uses the broker.
    pub(super) async fn open(listener: Listener) -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let shop = Self { _turn: TURN.lock().await, folder: Folder::new(), listener };
        let settings = "[ca]\ndefault_ca=it\n[it]\ndatabase=index\nnew_certs_dir=.\npolicy=any\n\
            rand_serial=yes\nunique_subject=no\ndefault_md=sha256\ndefault_days=30\n[any]\n";
        shop.folder.write("ca.conf", settings);
        shop.folder.write("index", "");
        shop.issue("ca", CA);
        shop.issue("broker", BROKER);
        shop.serve(&["broker"]).await;
        shop
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.0.join(name)
    }

    pub(super) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(super) fn join(&self, name: &str, parts: &[&str]) {
        self.folder.write(name, Vec::from_iter(parts.iter().flat_map(|part| self.read(part))));
    }

    #[track_caller]
    pub(super) fn run(&self, line: &str) -> String {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = match program {
            "keytool" => kafka().sandbox.kafka().keytool(),
            _ => Command::new(program),
        };
        run(command.current_dir(&self.folder.0).args(arguments.split_whitespace()))
    }

    /// Makes `NAME.key` and `NAME.pem`.
    pub(super) fn issue(&self, name: &str, request: Request<'_>) {
        let Request { subject, key, extensions, issuer, options } = request;
        self.run(&format!(
            "openssl req -newkey {key} -nodes -subj {subject} -keyout {name}.key -out {name}.csr"
        ));
        let signer = match issuer {
            Some(issuer) => format!("-cert {issuer}.pem -keyfile {issuer}.key"),
            None => format!("-selfsign -keyfile {name}.key"),
        };
        self.folder.write("extensions", extensions.join("\n"));
        let file = if extensions.is_empty() { "" } else { "-extfile extensions" };
        self.run(&format!(
            "openssl ca -config ca.conf -batch -notext -preserveDN {signer} {file} {options} \
             -in {name}.csr -out {name}.pem"
        ));
        if extensions.is_empty() {
            let text = self.run(&format!("openssl x509 -in {name}.pem -noout -text"));
            assert!(text.contains("Version: 1"), "this openssl makes no version 1: {text}");
        }
    }

    /// Changes a bit of the issuer's signature, which is last in a certificate.
    pub(super) fn spoil_signature(&self, name: &str) {
        self.run(&format!("openssl x509 -in {name}.pem -outform DER -out spoilt.der"));
        let mut bytes = self.read("spoilt.der");
        *bytes.last_mut().unwrap() ^= 1;
        self.folder.write("spoilt.der", bytes);
        self.run(&format!("openssl x509 -inform DER -in spoilt.der -out {name}.pem"));
    }

    /// Runs the commands that an error gives, after replacing words in them.
    #[track_caller]
    pub(super) fn mend(&self, error: &Error, words: &[(&str, &str)]) {
        let message = error.to_string();
        assert!(message.contains('`'), "it gives no command: {message}");
        for command in message.split('`').skip(1).step_by(2) {
            self.run(&words.iter().fold(command.to_owned(), |line, (a, b)| line.replace(a, b)));
        }
    }

    /// Has the listener show this chain, with the key of its first, and trust `ca`.
    pub(super) async fn serve(&self, chain: &[&str]) {
        // The broker reads these files again later, so they must outlast the folder.
        let kept = kafka().sandbox.brokers()[0].log_dir().with_file_name(unique("listener"));
        let (store, trusted) = (kept.with_extension("pem"), kept.with_extension("ca"));
        let mut content = self.read(&format!("{}.key", chain[0]));
        content.extend(chain.iter().flat_map(|name| self.read(&format!("{name}.pem"))));
        fs::write(&store, content).unwrap();
        fs::write(&trusted, self.read("ca.pem")).unwrap();

        let key = |store| {
            format!("listener.name.{}.ssl.{store}.location", self.listener.name()).to_lowercase()
        };
        let keys = [key("keystore"), key("truststore")];
        let changes = [(&*keys[0], store.to_str()), (&*keys[1], trusted.to_str())];
        let admin = kafka().client().await.admin();
        admin.alter_configs(ConfigResource::Broker(1), changes).await.unwrap();

        let leaf = String::from_utf8(self.read(&format!("{}.pem", chain[0]))).unwrap();
        let mut look = Command::new("openssl");
        look.args(["s_client", "-cipher", "ALL:@SECLEVEL=0", "-connect", self.address()]);
        eventually("the listener shows the new certificate", async || {
            let shown = look.stdin(Stdio::null()).output().unwrap().stdout;
            String::from_utf8_lossy(&shown).contains(&leaf)
        })
        .await;
    }

    pub(super) fn address(&self) -> &'static str {
        kafka().sandbox.security().unwrap().bootstrap(self.listener)
    }

    /// It trusts `ca` unless the lines say otherwise. `@/` stands for the folder.
    pub(super) fn client(&self, lines: &str) -> klamm::Result<Client> {
        let lines = format!("security.protocol=SSL\nssl.ca.location=@/ca.pem\n{lines}");
        let lines = lines.replace("@/", &format!("{}/", self.folder.0.display()));
        patient().bootstrap(self.address()).properties(&Properties::parse(lines)?)?.build()
    }

    /// A new connection to `localhost`, as far as the broker's first answer.
    pub(super) async fn dial(&self, client: &Client) -> klamm::Result<()> {
        let address = self.address().replace("127.0.0.1", "localhost");
        within(client.dial(&address, drop)).await.map(drop)
    }

    /// Under each version of TLS.
    pub(super) async fn assert_connects(&self, lines: &str) {
        for version in VERSIONS {
            let client = self.client(&format!("{lines}\nssl.enabled.protocols={version}"));
            let client = client.unwrap_or_else(|error| panic!("{lines}: {error}"));
            self.dial(&client).await.unwrap_or_else(|error| panic!("{lines} {version}: {error}"));
        }
    }

    /// Under each version of TLS.
    pub(super) async fn assert_refused(&self, lines: &str, words: &str) -> Error {
        let mut errors = Vec::new();
        for version in VERSIONS {
            let client = self.client(&format!("{lines}\nssl.enabled.protocols={version}")).unwrap();
            let error = self.dial(&client).await.expect_err(words);
            assert_says(&error, ErrorKind::Authentication, words);
            errors.push(error);
        }
        errors.remove(0)
    }
}

/// The lines that show `NAME.pem` with `NAME.key`.
pub(super) fn showing(name: &str) -> String {
    format!("ssl.certificate.location=@/{name}.pem\nssl.key.location=@/{name}.key")
}
