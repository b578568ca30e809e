//! The sandbox's ready files, and OIDC tokens from an endpoint on loopback.

use std::fmt::Display;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use klamm_fixtures::User;
use serde_json::json;

use crate::harness::{Klamm, Signal, offline};

const SECRET: &str = "s3cr+t=/x";

/// Stands in for a web service: gives these answers in turn, and then the requests that it got.
pub(crate) fn endpoint<T: Display + Send + 'static>(
    answers: Vec<(u16, T)>,
) -> (String, JoinHandle<Vec<String>>) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", server.local_addr().unwrap());
    let answer = move |(status, body): (u16, T)| {
        let (mut client, mut request) = (BufReader::new(server.accept().unwrap().0), String::new());
        while client.read_line(&mut request).unwrap() > 2 {}
        let head = request.to_lowercase();
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0");
        client.by_ref().take(length.parse().unwrap()).read_to_string(&mut request).unwrap();
        write!(client.get_mut(), "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}").unwrap();
        request
    };
    (url, thread::spawn(|| answers.into_iter().map(answer).collect()))
}

fn list_topics(file: &Path) -> Klamm {
    offline("topic list -X socket.connection.setup.timeout.ms=60000 -F").arg(file)
}

fn oidc_works_in_both_dialects(folder: &Path) {
    let ready = fs::read_to_string(folder.join("sasl_ssl-oauthbearer.conf")).unwrap();
    let (file, token) = (folder.join("oidc"), User::ADMIN.token(Duration::from_secs(600)));
    let with = |url: &str, lines: &str| {
        let text = format!("{ready}sasl.oauthbearer.token.endpoint.url={url}\n{lines}");
        fs::write(&file, text).unwrap();
        list_topics(&file)
    };
    let java = format!(
        "sasl.login.callback.handler.class=\
         org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler\n\
         sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule \
         required clientId='app' clientSecret='{SECRET}' scope='kafka all' extension_pool='p';"
    );
    let librdkafka = format!(
        "sasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=app\n\
         sasl.oauthbearer.client.secret={SECRET}\nsasl.oauthbearer.scope=kafka all"
    );
    for lines in [&java, &librdkafka] {
        let granted = json!({ "access_token": token, "expires_in": 600 });
        let (url, server) = endpoint(vec![(503, json!({})), (200, granted)]);
        let ended = with(&url, lines).arg("-vv").arg("--trace").succeeds();
        assert!(!ended.stderr.contains(SECRET) && !ended.stderr.contains(&token));
        let request = server.join().unwrap().pop().unwrap();
        assert!(request.starts_with("POST /token "), "{request}");
        assert!(request.contains(&BASE64_STANDARD.encode(format!("app:{SECRET}"))), "{request}");
        assert!(request.ends_with("grant_type=client_credentials&scope=kafka+all"), "{request}");
    }

    let denial = json!({ "error": "invalid_client", "error_description": SECRET });
    let (url, _) = endpoint(vec![(401, denial)]);
    with(&url, &java).fails(1, "401 Unauthorized: invalid_client: [hidden]");
    with(&url, "").fails(2, "needs sasl.oauthbearer.client.id");

    fs::write(folder.join("token"), token + "\n").unwrap();
    with(&format!("file://{}/token", folder.display()), "").succeeds();
}

#[cfg(not(all(feature = "aws", feature = "kerberos")))]
#[test]
fn a_login_that_this_build_lacks_names_the_command_that_installs_it() {
    let features = [
        ("AWS_MSK_IAM", "aws", cfg!(feature = "aws")),
        ("GSSAPI", "kerberos", cfg!(feature = "kerberos")),
    ];
    for (mechanism, feature, _) in features.into_iter().filter(|(.., is_on)| !is_on) {
        let login = format!("-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism={mechanism}");
        offline(&format!("topic list -b 127.0.0.1:1 {login}"))
            .fails(2, &format!("cargo install --locked --path bin --features {feature}"));
    }
}

#[test]
fn a_secure_sandbox_writes_files_that_work_and_takes_oidc_tokens() {
    let folder =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("files-{}", std::process::id()));
    let files = || fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    // Below the ports that other sandboxes and outgoing connections are given.
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut firsts = std::iter::repeat_with(|| fastrand::u16(10_000..14_000));
    let port = firsts.find(|first| (*first..first + 8).all(is_free)).unwrap();
    let mut sandbox = offline(&format!("sandbox --port {port} --security")).arg(&folder).spawn();
    assert_eq!(sandbox.line(), format!("bootstrap.servers=127.0.0.1:{port}"));
    for (name, port) in [("ssl.conf", port + 1), ("sasl_ssl-plain.properties", port + 4)] {
        assert!(
            fs::read_to_string(folder.join(name)).unwrap().contains(&format!(":{port}\n")),
            "{name}"
        );
    }
    assert_eq!(files().count(), 20);
    for file in files() {
        assert_eq!(list_topics(&file).succeeds().stderr.matches("warning").count(), 0);
    }
    oidc_works_in_both_dialects(&folder);

    sandbox.signal(Signal::TERM);
    sandbox.wait().exited(0);
    assert_eq!(files().count(), 2, "only the test's own files are left");
    fs::remove_dir_all(folder).unwrap();
}
