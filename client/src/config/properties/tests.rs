use std::time::Duration;

use super::*;
use crate::config::sasl::{Credentials, Issuer};
use crate::config::{Acks, Assignor, OffsetReset};

const LOGIN: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n";
const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

fn configs(text: impl AsRef<[u8]>) -> Configs {
    let mut configs = Configs::default();
    Properties::parse(text).unwrap().apply(&mut configs).unwrap();
    configs
}

fn refusal(text: &str) -> String {
    Properties::parse(text).and_then(|properties| properties.check()).unwrap_err().to_string()
}

fn account(text: impl AsRef<[u8]>) -> (String, String) {
    let account = configs(text).client.sasl.unwrap().account().unwrap().clone();
    (account.user.last(), account.password.last())
}

fn random_text(random: &mut fastrand::Rng, pieces: &[&str]) -> String {
    (0..random.usize(..12)).map(|_| *random.choice(pieces).unwrap()).collect()
}

fn random_password(random: &mut fastrand::Rng) -> String {
    let pieces =
        ["a", "n", "u", "7", "=", ";", "#", "!", " ", ":", "\\", "\"", "'", "$", "é", "🔑"];
    format!("p{}{}", random_text(random, &pieces), random.choice(["w", "\\", "="]).unwrap())
}

/// The same lines as some editor on some system might save them.
fn saved(random: &mut fastrand::Rng, pairs: &[(&str, &str)]) -> Vec<u8> {
    let mut text = String::new();
    for (key, value) in pairs {
        let mut any = |choices: &[&'static str]| *random.choice(choices).unwrap();
        text += any(&["", "", "\n", "# a=b \\\n", " ! note\n"]);
        let (before, after) = (any(&["", " ", "\t"]), any(&["", " ", "\u{a0}"]));
        text += &format!("{before}{key}{}{value}{after}\n", any(&["=", " = ", ":", ": ", " "]));
    }
    let text = text.replace('\n', random.choice(["\n", "\r\n", "\r"]).unwrap());
    let marked = format!("\u{feff}{text}");
    match random.usize(..4) {
        0 => marked.into_bytes(),
        1 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        2 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    }
}

#[test]
fn the_defaults_in_the_table_are_those_of_the_builders() {
    let mut properties = Properties::new();
    for setting in Setting::all() {
        properties.set(setting.name, setting.default, "the table");
    }
    let mut stated = Configs::default();
    properties.apply(&mut stated).unwrap();
    // The table has the sizes for a broker nearby, from which these grow.
    let mut built = Configs::default();
    let (producer, consumer) = (&mut built.producer, &mut built.consumer);
    producer.max_in_flight = Some(producer.max_in_flight());
    producer.batch_bytes = Some(producer.batch_bytes());
    consumer.fetch_max_bytes = Some(consumer.fetch_max_bytes());
    consumer.partition_fetch_bytes = Some(consumer.partition_fetch_bytes());
    assert_eq!(format!("{stated:#?}"), format!("{built:#?}"));
}

#[test]
fn each_name_belongs_to_one_setting() {
    for setting in Setting::all() {
        for name in setting.aliases.iter().chain([&setting.name]) {
            assert!(std::ptr::eq(Setting::find(name).unwrap(), setting), "{name}");
            // Of a handler's classes, klamm honours some and refuses the rest.
            assert!(!foreign::is_known(name) || name.ends_with(".handler.class"), "{name}");
        }
    }
}

#[test]
fn both_dialects_say_the_same() {
    let java = configs(
        "bootstrap.servers=a:1\nacks=all\nbuffer.memory=2097152\ncompression.type=lz4\n\
         fetch.max.wait.ms=7\nauto.offset.reset=latest\npartition.assignment.strategy=\
         org.apache.kafka.clients.consumer.RoundRobinAssignor, RangeAssignor",
    );
    let librdkafka = configs(
        "metadata.broker.list=a:1\nrequest.required.acks=-1\nqueue.buffering.max.kbytes=2048\n\
         compression.codec=LZ4\nfetch.wait.max.ms=7\ntopic.auto.offset.reset=largest\n\
         partition.assignment.strategy=roundrobin,range",
    );
    assert_eq!(format!("{java:?}"), format!("{librdkafka:?}"));
    assert_eq!(java.producer.buffer_bytes, 2 << 20);
    assert_eq!(java.consumer.fetch_max_wait, Duration::from_millis(7));
    assert_eq!(java.consumer.offset_reset, OffsetReset::Latest);
    assert_eq!(java.consumer.assignors, [Assignor::RoundRobin, Assignor::Range]);
}

#[test]
fn a_reset_by_duration_takes_the_durations_that_java_takes() {
    let file = |duration| format!("auto.offset.reset=by_duration:{duration}");
    let cases =
        [("PT1H", 3_600_000), ("p1dt2m3,5s", 86_523_500), ("-PT-1H+30M", 1_800_000), ("-P0D", 0)];
    for (text, millis) in cases {
        assert_eq!(
            configs(file(text)).consumer.reset_duration,
            Some(Duration::from_millis(millis))
        );
    }
    for text in ["", "P", "PT", "P1DT", "1h", "P1W", "P1M", "PT1.5H", "PT1S1M", "-PT1H"] {
        assert!(refusal(&file(text)).contains("as in by_duration:P1DT"), "{text}");
    }
}

#[test]
fn a_metadata_age_of_0_has_the_meaning_that_its_name_has() {
    let age = |key| configs(format!("{key}=0")).client.metadata_max_age;
    assert_eq!(age("metadata.max.age.ms"), Duration::from_millis(100));
    assert_eq!(age("topic.metadata.refresh.interval.ms"), crate::config::FOREVER);
}

#[test]
fn the_later_value_wins_under_any_name() {
    let jaas = format!("sasl.jaas.config={MODULE} required username='u' password='old';");
    let mut properties = Properties::parse(format!("linger.ms=1\n{jaas}")).unwrap();
    properties.set("queue.buffering.max.ms", "0.5", "-X").set("sasl.password", "new", "KLAMM_PW");
    assert_eq!(properties.get("linger.ms"), Some("0.5"));
    assert_eq!(properties.get("sasl.password"), Some("new"));
    let effective = properties.effective();
    let state = |name| {
        let found = effective.iter().find(|state| state.setting().name == name).unwrap();
        (found.value(), found.origin())
    };
    assert_eq!(state("linger.ms"), (Some("0.5"), Some("-X")));
    assert_eq!(state("sasl.username"), (Some("u"), Some("properties, line 2")));
    assert_eq!(state("sasl.password"), (Some("[hidden]"), Some("KLAMM_PW")));
    assert_eq!(state("acks"), (Some("all"), None));
}

#[test]
fn any_password_survives_librdkafkas_dialect_however_it_is_saved() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let password = random_password(&mut random);
        let pairs = [
            ("security.protocol", "sasl_ssl"),
            ("sasl.password", &password),
            ("sasl.username", "$ConnectionString"),
            ("sasl.mechanisms", "plain"),
        ];
        assert_eq!(account(saved(&mut random, &pairs)), ("$ConnectionString".into(), password));
    }
}

#[test]
fn any_password_survives_jaas_however_it_is_saved() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..500 {
        let (password, quote) = (random_password(&mut random), random.choice(['"', '\'']).unwrap());
        let quoted = password.replace('\\', r"\\").replace(quote, &format!("\\{quote}"));
        let escaped = quoted.replace('\\', r"\\").replace('🔑', r"\uD83D\udd11");
        let gap = random.choice([" ", " \\\n    ", " \\ \n", " /* x */ "]).unwrap();
        let jaas =
            format!("{MODULE} required{gap}username=u{gap}password={quote}{escaped}{quote};");
        let pairs = [
            ("sasl.jaas.config", &*jaas),
            ("security.protocol", "SASL_SSL"),
            ("sasl.mechanism", "SCRAM-SHA-512"),
        ];
        assert_eq!(account(saved(&mut random, &pairs)), ("u".into(), password));
    }
}

#[test]
fn a_broken_login_is_refused_with_its_line_and_never_quoted() {
    let mut random = fastrand::Rng::with_seed(3);
    let pieces = ["hunter2", "\"", "'", "\\", "\\u", "\\\\7", "=", ";", " ", "/*", "//", "\n", "é"];
    let mut refused = 0;
    for _ in 0..1_000 {
        let noise = random_text(&mut random, &pieces);
        let text = format!("{LOGIN}sasl.jaas.config={MODULE} required username=u password={noise}");
        let checked = Properties::parse(&text).and_then(|properties| {
            let shown = format!("{properties:?} {:?}", properties.effective());
            assert!(!shown.contains("hunter2"), "{shown}");
            properties.check()
        });
        if let Err(error) = checked {
            refused += 1;
            let error = error.to_string();
            assert!(error.contains(", line ") && !error.contains("hunter2"), "{error}");
        }
    }
    assert!((500..1_000).contains(&refused), "{refused}");
}

#[test]
fn a_key_of_both_clients_follows_the_dialect_of_its_file() {
    let password = |other: &str| {
        let properties = Properties::parse(format!("ssl.key.password=a\\tb\n{other}=x")).unwrap();
        properties.get("ssl.key.password").unwrap().to_owned()
    };
    assert_eq!(password("ssl.ca.location"), r"a\tb");
    assert_eq!(password("ssl.truststore.location"), "a\tb");
}

#[test]
fn a_windows_path_is_read_with_or_without_escapes() {
    for written in [r"C:\users\new.jks", r"C:\\users\\new.jks", r"C\:\\users\\new.jks"] {
        let properties = Properties::parse(format!("ssl.truststore.location={written}")).unwrap();
        assert_eq!(properties.get("ssl.truststore.location"), Some(r"C:\users\new.jks"));
    }
}

#[test]
fn latin_1_is_read_as_java_reads_it() {
    assert_eq!(configs(b"client.id=caf\xe9").client.client_id, "café");
}

#[test]
fn only_unknown_keys_are_warned_of() {
    let text = "lingre.ms=5\nkey.serializer=x\nschema.registry.url=x\nsocket.keepalive.enable=true\n\
        colour=blue\nMIIEvQIBADANBgkq==";
    assert_eq!(
        Properties::parse(text).unwrap().warnings(),
        [
            r#"properties, line 1: unknown setting "lingre.ms"; did you mean linger.ms?"#,
            r#"properties, line 5: unknown setting "colour""#,
            "properties, line 6: this is not a known key=value, and is ignored",
        ]
    );
}

#[test]
fn quotes_and_trailing_comments_are_kept_with_a_warning() {
    let text = format!("{LOGIN}group.id=g # ours\nsasl.username=u\nsasl.password='pw'");
    assert_eq!(account(&text).1, "'pw'");
    let warnings = Properties::parse(text).unwrap().warnings();
    let [group, password] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(group.contains("line 3: group.id=g # ours is taken as it stands"), "{group}");
    assert!(password.contains("line 5: sasl.password=[hidden] is taken"), "{password}");
}

#[test]
fn weaker_acks_turn_idempotence_off_aloud() {
    let producer = configs("acks=1").producer;
    assert_eq!((producer.acks, producer.idempotence), (Acks::Leader, false));
    let warnings = Properties::parse("acks=1").unwrap().warnings();
    assert!(warnings[0].contains("acks=1 turns enable.idempotence off"), "{warnings:?}");
    assert!(Properties::parse("acks=1\nenable.idempotence=false").unwrap().warnings().is_empty());
}

#[test]
fn an_error_names_the_line_and_the_remedy() {
    let cases = [
        ("\nacks=2", r#"line 2: acks cannot be "2"; use one of all, 1, 0"#),
        ("linger.ms=5s", "line 1: linger.ms cannot be \"5s\"; use a number of milliseconds"),
        ("session.timeout.ms=30.000", "no unit or grouping"),
        ("batch.size=-1", "line 1: batch.size cannot be"),
        ("client.id=\\u12", "line 1: \\u needs four"),
        ("\nbootstrap.servers=a:b", "is from properties, line 2"),
        ("acks=1\nenable.idempotence=true", "needs acks=all; acks=1 is from properties, line 1"),
        ("acks=1\ntransactional.id=t", "transactional.id=t is from properties, line 2"),
        ("enable.idempotence=false\ntransactional.id=t", "transactional.id needs enable.idem"),
    ];
    for (text, expected) in cases {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
}

#[test]
fn security_that_cannot_be_honoured_is_an_error() {
    let cases = [
        ("security.protocl=SSL", "line 1: unknown setting \"security.protocl\"; did you mean"),
        ("security.protocol=TLS", "use one of PLAINTEXT, SSL"),
        ("security.protocol=SSL\nssl.crl.location=a", "line 2: klamm cannot honour ssl.crl"),
        ("security.protocol=SSL\nssl.enabled.protocols=TLSv1.1", "line 2"),
        ("security.protocol=SASL_SSL", "line 1: SASL needs a sasl.mechanism"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=NTLM", "line 2: sasl.mechanism cannot be"),
        (LOGIN, "line 2: PLAIN needs sasl.username"),
        (&format!("{LOGIN}sasl.jaas.config=a.LdapLoginModule required;"), "cannot honour"),
        (&format!("{LOGIN}sasl.client.callback.handler.class=a.Iam"), "line 3: klamm cannot"),
    ];
    for (text, expected) in cases {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
}

const SASL: &str = "security.protocol=SASL_SSL\n";

#[test]
fn a_comma_in_an_extension_is_part_of_its_value() {
    let oauth = format!("{SASL}sasl.mechanism=OAUTHBEARER\n");
    let java = r#"sasl.jaas.config=a.OAuthBearerLoginModule required extension_pools="a,b=c" extension_x="\\\\";"#;
    for line in [java, r"sasl.oauthbearer.extensions=pools=a\,b=c, x=\\"] {
        let extensions = configs(format!("{oauth}{line}")).client.sasl.unwrap().extensions;
        assert_eq!(extensions, [("pools".into(), "a,b=c".into()), ("x".into(), r"\".into())]);
    }
    let error = refusal(&format!("{oauth}sasl.oauthbearer.extensions=pools=a,b"));
    assert!(error.contains(r"a comma in a value is written \,"), "{error}");
}

#[test]
fn kerberos_is_read_from_either_dialect() {
    let read = |lines: &str| {
        let credentials = configs(format!("{SASL}{lines}")).client.sasl.unwrap().credentials;
        let Credentials::Gssapi(it) = credentials else { panic!("{credentials:?}") };
        let kinit = it.kinit.map(|it| format!("{} {}", it.program, it.arguments.0.join(" ")));
        format!(
            "{} {}: {}",
            it.service_name,
            it.principal.unwrap_or_default(),
            kinit.unwrap_or_default()
        )
    };
    let cases = [
        ("sasl.mechanisms=gssapi", "kafka : "),
        ("sasl.kerberos.service.name=bus\nsasl.kerberos.kinit.cmd=/usr/bin/kinit", "bus : "),
        ("sasl.kerberos.keytab=k", "kafka kafkaclient: kinit -k -t k kafkaclient"),
        (
            "sasl.jaas.config=a.Krb5LoginModule required useKeyTab=true keyTab='file:/k' \
             principal='p/h@R' serviceName=bus;",
            "bus p/h@R: kinit -k -t /k p/h@R",
        ),
        (
            "sasl.kerberos.principal=p\nsasl.kerberos.kinit.cmd=get %{sasl.kerberos.principal}",
            "kafka p: /bin/sh -c get p",
        ),
    ];
    for (lines, expected) in cases {
        assert_eq!(read(lines), expected);
    }
}

#[test]
fn an_option_that_would_change_the_login_is_refused() {
    let cases = [
        ("Krb5LoginModule required useKeyTab=true", "needs the keytab's path"),
        ("Krb5LoginModule required ticketCache='/elsewhere'", "set the variable KRB5CCNAME"),
        ("IAMLoginModule required awsMskRegionProvider=a", "set AWS_REGION"),
        (
            "OAuthBearerLoginModule required unsecuredLoginStringClaim_sub='a lifeSeconds=1'",
            "space",
        ),
    ];
    for (login, expected) in cases {
        let error = refusal(&format!("{SASL}sasl.jaas.config=a.{login};"));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn host_names_are_checked_unless_the_file_says_otherwise() {
    let checks = |line| configs(format!("security.protocol=SSL\n{line}")).client.tls.unwrap();
    assert!(checks("").checks_host_name);
    assert!(!checks("ssl.endpoint.identification.algorithm=").checks_host_name);
    assert!(!checks("ssl.endpoint.identification.algorithm=none").checks_host_name);
}

#[test]
fn a_key_given_in_place_of_its_path_is_not_shown() {
    let properties =
        Properties::parse("ssl.key.location=-----BEGIN PRIVATE KEY-----s3cret").unwrap();
    let shown = format!("{properties:?} {:?}", properties.effective());
    assert!(shown.contains("ssl.key.location") && !shown.contains("s3cret"), "{shown}");
}

/// All that the settings amount to, secrets included.
fn outcome(configs: &Configs) -> String {
    let mut text = format!("{configs:?}");
    if let Some(account) = configs.client.sasl.as_ref().and_then(|sasl| sasl.account()) {
        text += &(account.user.last() + &account.password.last());
    }
    match configs.client.sasl.as_ref().map(|sasl| &sasl.credentials) {
        Some(Credentials::OAuthBearer(Issuer::Endpoint(endpoint))) => {
            let password = endpoint.roots.as_ref().and_then(|store| store.password.clone());
            let client = [&endpoint.client_id, &endpoint.client_secret];
            text += &format!("{:?}", client.map(|it| it.as_ref().map(|it| it.last())));
            text += &format!("{}{:?}", endpoint.url.0, password.map(|it| it.last()));
            if let Some(crate::config::tls::StoreSource::Text(pem)) =
                endpoint.roots.as_ref().map(|it| &it.source)
            {
                text += &pem.last();
            }
        }
        Some(Credentials::Gssapi(kerberos)) => {
            text.extend(kerberos.kinit.iter().map(|kinit| kinit.arguments.0.concat()));
        }
        _ => {}
    }
    let tls = configs.client.tls.iter();
    for store in tls.flat_map(|tls| tls.roots.iter().chain(&tls.certificate).chain(&tls.key)) {
        let passwords =
            [&store.password, &store.key_password].map(|it| it.as_ref().map(|it| it.last()));
        text += &format!("{passwords:?}");
        if let crate::config::tls::StoreSource::Text(pem) = &store.source {
            text += &pem.last();
        }
    }
    text
}

/// In each kind of file, every setting either changes the outcome with its value, or is reported.
#[test]
fn every_setting_is_honoured_or_said_to_have_no_effect() {
    let stores = "ssl.truststore.location=t\nssl.keystore.location=k";
    let files = [
        "enable.idempotence=false".to_owned(),
        "security.protocol=SSL".to_owned(),
        format!("security.protocol=SSL\n{stores}\nenable.ssl.certificate.verification=false"),
        format!("security.protocol=SASL_SSL\n{stores}\nsasl.mechanism=PLAIN\nsasl.username=u\nsasl.password=p"),
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER".to_owned(),
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=u\nhttps.ca.location=c".to_owned(),
        "security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI\nsasl.kerberos.keytab=k".to_owned(),
    ];
    let logins = ["a", "b"]
        .map(|it| format!("{MODULE} required username={it} password=p extension_a={it};"));
    let values = "1 2 4000 5000 true false all none gzip crc32 murmur2 read_committed read_uncommitted \
        earliest classic consumer range roundrobin on_next in_order SSL PLAINTEXT https TLSv1.2 TLSv1.3 \
        PLAIN SCRAM-SHA-256 principal=a principal=b org.apache.kafka.a.OAuthBearerLoginCallbackHandler \
        software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler";
    let values: Vec<_> = values.split(' ').chain(logins.iter().map(String::as_str)).collect();

    let mut never_honoured = Vec::new();
    for setting in Setting::all() {
        let mut is_ever_honoured = false;
        for file in &files {
            let file = Properties::parse(file).unwrap();
            let (mut outcomes, mut reported) = (std::collections::HashSet::new(), Vec::new());
            for value in &values {
                let (mut properties, mut configs) = (file.clone(), Configs::default());
                let Ok(notes) = properties.set(setting.name, value, "it").apply(&mut configs)
                else {
                    continue;
                };
                let start = format!("it: {} has no effect", setting.name);
                reported.push(notes.iter().any(|note| note.starts_with(&start)));
                outcomes.insert(outcome(&configs));
                if reported.len() == 8 {
                    break;
                }
            }
            let is_honoured = outcomes.len() > 1 || reported.len() < 2;
            let is_reported = reported.iter().all(|reported| *reported);
            assert!(is_honoured || is_reported, "{setting:?} is ignored in silence in {file:?}");
            is_ever_honoured |= outcomes.len() > 1 && !is_reported;
        }
        if !is_ever_honoured {
            never_honoured.push(setting.name);
        }
    }
    // These need a placeholder, the application, and another group protocol.
    assert_eq!(never_honoured, ["config.providers", "transactional.id", "group.remote.assignor"]);
}

#[test]
fn every_key_of_another_client_is_refused_or_said_to_have_no_effect() {
    for key in foreign::ALL.join(" ").replace('*', "x").split(' ') {
        let properties = Properties::new().set(key, "hunter2", "it").clone();
        let note = format!("it: {key} has no effect, as klamm has no such setting");
        let is_refused = properties.warnings().concat().contains("klamm cannot honour");
        if key.starts_with("config.providers.") {
            assert!(properties.without_effect()[0].contains("has no effect, as no placeholder"));
        } else if foreign::is_for_registry(key) {
            assert!(properties.without_effect()[0].contains("unless a Schema Registry is made"));
        } else if !is_refused {
            assert_eq!(properties.without_effect(), [note]);
        }
    }
}

#[test]
fn a_setting_that_others_overrule_is_reported_with_the_reason() {
    let jaas = format!("{LOGIN}sasl.jaas.config={MODULE} required username=u password=p");
    let cases = [
        (
            "group.protocol=consumer\nheartbeat.interval.ms=1",
            "2: heartbeat.interval.ms has no effect, as",
        ),
        ("group.protocol=consumer\npartition.assignment.strategy=range", "the broker decides"),
        ("group.remote.assignor=range", "has no effect while group.protocol is classic"),
        (
            "auto.commit.interval.ms=1\nenable.auto.commit=false",
            "1: auto.commit.interval.ms has no",
        ),
        ("klamm.ack.mode=in_order\nenable.auto.offset.store=true", "1: klamm.ack.mode has no"),
        ("security.protocol=SSL\nssl.ca.pem=a\nssl.ca.location=b", "2: ssl.ca.pem has no effect"),
        ("ssl.ca.location=a", "has no effect, as security.protocol is PLAINTEXT"),
        ("transactional.id=t", "has no effect unless the application reads it"),
        (&format!("{jaas} debug=true;"), "options that klamm does not know"),
    ];
    for (text, expected) in cases {
        let notes = Properties::parse(text).unwrap().without_effect();
        assert!(matches!(&notes[..], [note] if note.contains(expected)), "{notes:?}");
    }
    for text in [&format!("{jaas};"), "group.protocol=consumer\ngroup.remote.assignor=range"] {
        assert_eq!(Properties::parse(text).unwrap().without_effect(), [""; 0]);
    }
}
