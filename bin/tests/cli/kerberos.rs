//! GSSAPI, between MIT's KDC and Kafka's own listener, both on loopback. Kerberos takes its files
//! from the environment, so the broker and the clients are all processes of the command.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Klamm, Running, eventually, offline};

const MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule required";
const LISTENER: &str = "listener.name.sasl_plaintext";

/// A KDC, and a broker whose sessions last 2 seconds.
struct Realm {
    servers: Vec<Running>,
    address: String,
    folder: TempDir,
}

impl Realm {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut realm = Self { servers: Vec::new(), address: String::new(), folder };
        realm.start_kdc();
        realm.start_broker();
        realm
    }

    fn start_kdc(&mut self) {
        let kdc = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let folder = self.folder.path().display();
        // Nothing is looked up in DNS, and the system's own files are not read.
        let settings = format!(
            "[libdefaults]\ndefault_realm = KLAMM.TEST\ndns_lookup_kdc = false\n\
             dns_lookup_realm = false\ndns_uri_lookup = false\ndns_canonicalize_hostname = false\n\
             rdns = false\nudp_preference_limit = 1\n\
             [realms]\nKLAMM.TEST = {{\nkdc = {kdc}\nkdc_listen = {kdc}\nkdc_tcp_listen = {kdc}\n\
             database_name = {folder}/principals\nkey_stash_file = {folder}/stash\n}}\n\
             [logging]\nkdc = FILE:{folder}/kdc.log\n"
        );
        fs::write(self.path("krb5.conf"), settings).unwrap();
        self.tool("kdb5_util create -s -P master").succeeds();
        for (name, principal, options) in [
            ("broker", "kafka/127.0.0.1", ""),
            ("alice", "alice/app.klamm.test", "+requires_preauth"),
            ("brief", "alice/brief.klamm.test", "-maxlife 5sec"),
            ("bob", "bob", "+requires_preauth"),
        ] {
            self.tool(&format!("kadmin.local addprinc -randkey {options} {principal}")).succeeds();
            self.tool("kadmin.local ktadd -k").arg(self.path(name)).arg(principal).succeeds();
        }
        self.servers.push(self.tool("krb5kdc -n").spawn());
        eventually("the KDC listens", || TcpStream::connect(kdc).is_ok());
    }

    fn start_broker(&mut self) {
        let keytab = self.path("broker").display().to_string();
        let settings = [
            "sasl.kerberos.service.name=kafka".to_owned(),
            r"sasl.kerberos.principal.to.local.rules=RULE:[2:$1],RULE:[1:$1]".to_owned(),
            format!("{LISTENER}.sasl.enabled.mechanisms=GSSAPI"),
            format!("{LISTENER}.connections.max.reauth.ms=2000"),
            format!(
                "{LISTENER}.gssapi.sasl.jaas.config={MODULE} isInitiator=false useKeyTab=true \
                 storeKey=true keyTab=\"{keytab}\" principal=\"kafka/127.0.0.1@KLAMM.TEST\";"
            ),
        ];
        let for_java = format!("-Djava.security.krb5.conf={}", self.path("krb5.conf").display());
        let sandbox = offline("sandbox --security").arg(self.path("files"));
        let sandbox = settings.iter().fold(sandbox, |sandbox, it| sandbox.arg("--set").arg(it));
        let mut sandbox = sandbox.env("JAVA_TOOL_OPTIONS", for_java).spawn();
        sandbox.line();
        self.servers.push(sandbox);
        let file = klamm::Properties::from_file(self.path("files/sasl_plaintext-plain.conf"));
        self.address = file.unwrap().get("bootstrap.servers").unwrap().to_owned();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn tool(&self, words: &str) -> Klamm {
        let mut words = words.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        command.args(words).env("PATH", path).env("KRB5_KDC_PROFILE", "/dev/null");
        Klamm::from(command).env("KRB5_CONFIG", self.path("krb5.conf"))
    }

    /// The command, with a ticket cache of this name and a file that ends in these lines.
    fn klamm(&self, words: &str, cache: &str, lines: &str) -> Klamm {
        let file = self.path(&format!("{cache}.properties"));
        let text = format!(
            "bootstrap.servers={}\nsecurity.protocol=SASL_PLAINTEXT\n\
             socket.connection.setup.timeout.ms=60000\n{lines}",
            self.address
        );
        fs::write(&file, text.replace("FOLDER", self.folder.path().to_str().unwrap())).unwrap();
        let klamm = offline(words).arg("-F").arg(file).env("KRB5_CONFIG", self.path("krb5.conf"));
        klamm.env("KRB5CCNAME", self.path(&format!("{cache}.cache")))
    }

    fn kinit(&self, cache: &str, keytab: &str, principal: &str) {
        let kinit = self.tool("kinit -k -t").arg(self.path(keytab)).arg(principal);
        kinit.env("KRB5CCNAME", self.path(&format!("{cache}.cache"))).succeeds();
    }

    /// How many first tickets the KDC has given to a principal.
    fn logins_of(&self, principal: &str) -> usize {
        let is_one =
            |line: &&str| ["AS_REQ", "ISSUE", principal].iter().all(|it| line.contains(it));
        fs::read_to_string(self.path("kdc.log")).unwrap().lines().filter(is_one).count()
    }
}

fn keytab(name: &str, principal: &str) -> String {
    format!(
        "sasl.mechanisms=GSSAPI\nsasl.kerberos.keytab=FOLDER/{name}\n\
         sasl.kerberos.principal={principal}\n"
    )
}

fn a_keytab_works_in_both_dialects(realm: &Realm) {
    let java = format!(
        "sasl.kerberos.service.name=kafka\nsasl.jaas.config={MODULE} useKeyTab=true storeKey=true \
         keyTab=\"FOLDER/alice\" principal=\"alice/app.klamm.test@KLAMM.TEST\";"
    );
    let librdkafka = keytab("alice", "alice/app.klamm.test");
    let own_kinit = librdkafka.clone()
        + "sasl.kerberos.kinit.cmd=kinit -R || \
           kinit -t \"%{sasl.kerberos.keytab}\" -k %{sasl.kerberos.principal}";
    for (name, lines) in [("java", &java), ("librdkafka", &librdkafka), ("shell", &own_kinit)] {
        let before = realm.logins_of("alice/app");
        realm.klamm(&format!("topic create {name} --partitions 1"), name, lines).succeeds();
        realm.klamm(&format!("topic describe {name}"), name, lines).succeeds();
        assert_eq!(realm.logins_of("alice/app"), before + 1);
    }
}

fn a_ticket_cache_works_and_says_who_logs_in(realm: &Realm) {
    let java = format!(
        "sasl.jaas.config={MODULE} useTicketCache=true ticketCache=\"FOLDER/user.cache\" \
         serviceName=kafka;"
    );
    realm.klamm("topic list", "user", &java).fails(1, "run kinit or set sasl.kerberos.keytab");
    realm.kinit("user", "alice", "alice/app.klamm.test");
    realm.klamm("topic create cached", "user", &java).succeeds();
    realm.kinit("user", "bob", "bob");
    let create = realm.klamm("topic create denied", "user", "sasl.mechanism=GSSAPI");
    create.fails(1, "AUTHORIZATION_FAILED");
}

fn each_failure_names_its_cause(realm: &Realm) {
    let alice = keytab("alice", "alice/app.klamm.test");
    let cases = [
        (keytab("missing", "bob"), "sasl.kerberos.keytab"),
        (keytab("alice", "bob"), "no suitable keys for bob@KLAMM.TEST"),
        (keytab("alice", "carol"), "carol@KLAMM.TEST"),
        (alice.clone() + "sasl.kerberos.kinit.cmd=FOLDER/none", "install Kerberos's client"),
        (alice.clone() + "sasl.kerberos.service.name=other", "not found in Kerberos database"),
    ];
    for (lines, words) in cases {
        realm.klamm("topic list", "failing", &lines).fails(1, words);
    }
    realm.kinit("operator", "bob", "bob");
    let before = fs::read(realm.path("operator.cache")).unwrap();
    realm.klamm("topic list", "operator", &alice).fails(1, "holds the tickets of bob@KLAMM.TEST");
    assert_eq!(fs::read(realm.path("operator.cache")).unwrap(), before);
}

fn no_record_is_lost_across_a_tickets_expiry(realm: &Realm) {
    let lines = keytab("brief", "alice/brief.klamm.test");
    let mut producer = realm.klamm("produce java", "brief", &lines).spawn();
    let mut written = String::new();
    eventually("a ticket has expired, and the next is got", || {
        let line = format!("{}\n", written.len());
        producer.write(&line);
        written += &line;
        realm.logins_of("alice/brief") >= 2
    });
    producer.close_stdin();
    producer.wait().exited(0);
    let reader = realm.klamm("consume java --exit", "java", "sasl.mechanism=GSSAPI");
    assert_eq!(reader.succeeds().text(), written);

    // With no keytab, nothing can follow the last ticket.
    eventually("the cache's ticket has expired", || {
        let ended = realm.klamm("topic list", "brief", "sasl.mechanism=GSSAPI").run();
        ended.code == Some(1) && ended.stderr.contains("expired")
    });
}

#[test]
fn kerberos_logs_in_from_a_keytab_or_a_cache_and_across_a_tickets_expiry() {
    let realm = Realm::start();
    a_keytab_works_in_both_dialects(&realm);
    a_ticket_cache_works_and_says_who_logs_in(&realm);
    each_failure_names_its_cause(&realm);
    no_record_is_lost_across_a_tickets_expiry(&realm);
}
