//! Amazon MSK's logins, compared with those of AWS's own jar.
//!
//! MSK cannot be had. The broker is Apache's, with a mechanism that writes each login to a file and
//! accepts it, and canned answers stand in for AWS's services. No process may reach AWS: see `offline_aws`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Klamm, Running, eventually, offline};
use crate::security::endpoint;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/msk");
const LISTENER: &str = "listener.name.sasl_plaintext";
const SECRET: &str = "wJalr/K7MDENG+bPxRfiCY";
const SESSION_TOKEN: &str = "IQoJb3+JpZ2lu/X2VjEA==";

/// A login's fields in lower case, without the one that names the client.
type Fields = BTreeMap<String, String>;

struct Msk {
    _broker: Running,
    address: String,
    folder: TempDir,
}

impl Msk {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let path = |name| folder.path().join(name);
        let javac = Klamm::from(Command::new("javac")).arg("-d").arg(path("classes"));
        javac.arg(format!("{SOURCES}/Recorder.java")).succeeds();
        fs::write(path("logins"), "").unwrap();
        let profile = "[billing]\naws_access_key_id=PROFILE\naws_secret_access_key=other\n";
        fs::write(path("credentials"), profile).unwrap();

        let for_java =
            format!("-Xbootclasspath/a:{0}/classes -Dlogins={0}/logins", folder.path().display());
        let settings = [
            "sasl.enabled.mechanisms=AWS_MSK_IAM,OAUTHBEARER",
            "aws_msk_iam.sasl.jaas.config=Recorder required;",
            "connections.max.reauth.ms=2000",
        ];
        let mut sandbox = offline("sandbox --security").arg(path("files"));
        for setting in settings {
            sandbox = sandbox.arg("--set").arg(format!("{LISTENER}.{setting}"));
        }
        let mut broker = sandbox.env("JAVA_TOOL_OPTIONS", for_java).spawn();
        broker.line();
        let file = klamm::Properties::from_file(path("files/sasl_plaintext-plain.conf")).unwrap();
        Self { _broker: broker, address: file.get("bootstrap.servers").unwrap().into(), folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// With none of the machine's own credentials, no instance metadata, and AWS's services and the
    /// way to all other hosts on a closed port.
    fn offline_aws(&self, mut command: Command) -> Klamm {
        command.env_clear().envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
            ("ALL_PROXY", "http://127.0.0.1:1"),
            ("AWS_REGION", "eu-west-1"),
        ]);
        let command = Klamm::from(command).env("AWS_CONFIG_FILE", self.path("config"));
        command.env("AWS_SHARED_CREDENTIALS_FILE", self.path("credentials"))
    }

    /// The command, with a file as AWS's manual has it.
    fn klamm(&self, words: &str, mechanism: &str, options: &str) -> Klamm {
        let (module, handler) = match mechanism {
            "AWS_MSK_IAM" => {
                ("software.amazon.msk.auth.iam.IAMLoginModule", "IAMClientCallbackHandler")
            }
            _ => (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
                "IAMOAuthBearerLoginCallbackHandler",
            ),
        };
        let mut text = format!(
            "bootstrap.servers={}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism={mechanism}\n\
             socket.connection.setup.timeout.ms=60000\nsasl.jaas.config={module} required {options};\n\
             sasl.client.callback.handler.class=software.amazon.msk.auth.iam.{handler}\n",
            self.address
        );
        if mechanism == "OAUTHBEARER" {
            text += &format!(
                "sasl.login.callback.handler.class=software.amazon.msk.auth.iam.{handler}"
            );
        }
        fs::write(self.path("client.properties"), text).unwrap();
        fs::write(self.path("logins"), "").unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
        command.args(words.split(' ')).arg("-F").arg(self.path("client.properties"));
        self.offline_aws(command)
    }

    /// Those of the latest command.
    fn logins(&self) -> Vec<Fields> {
        let logins = fs::read_to_string(self.path("logins")).unwrap();
        logins.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(fields).collect()
    }

    fn has_login_by(&self, key_id: &str) -> bool {
        self.logins().iter().any(|login| login["x-amz-credential"].starts_with(key_id))
    }

    fn start_the_jar(&self) -> Running {
        let mut maven = Command::new("mvn");
        maven.args(["--batch-mode", "--quiet", "--strict-checksums", "--file"]);
        maven.arg(format!("{SOURCES}/pom.xml")).current_dir(self.folder.path());
        maven.arg("org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath");
        Klamm::from(maven)
            .arg(format!("-Dmdep.outputFile={}", self.path("jars").display()))
            .succeeds();
        let kafka = klamm_fixtures::Kafka::locate().unwrap();
        let jars = fs::read_to_string(self.path("jars")).unwrap();
        let mut java = kafka.java();
        java.arg("-cp").arg(format!("{}:{jars}", kafka.class_path().display()));
        java.args(["-XX:TieredStopAtLevel=1", "-Daws.disableEc2Metadata=true"]);
        with_keys(self.offline_aws(java)).arg(format!("{SOURCES}/Signer.java")).spawn()
    }
}

fn with_keys(command: Klamm) -> Klamm {
    let command = command.env("AWS_ACCESS_KEY_ID", "ENVIRONMENT");
    command.env("AWS_SECRET_ACCESS_KEY", SECRET).env("AWS_SESSION_TOKEN", SESSION_TOKEN)
}

fn fields(message: &str) -> Fields {
    let mut fields: Fields = match message.strip_prefix("n,,\x01auth=Bearer ") {
        None => serde_json::from_str(message).unwrap(),
        Some(token) => {
            let url = BASE64_URL_SAFE_NO_PAD.decode(token.trim_end_matches(['\x01', '\n']));
            let url = String::from_utf8(url.unwrap()).unwrap();
            let (place, query) = url.split_once('?').unwrap();
            let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap());
            let pairs = pairs.chain([("url", place.trim_end_matches('/'))]);
            pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect()
        }
    };
    fields.remove("user-agent").unwrap();
    fields
}

fn signatures_equal_those_of_the_jar(msk: &Msk) {
    let (mut jar, mut theirs) = (msk.start_the_jar(), Vec::new());
    theirs.push(fields(&jar.line()));
    for mechanism in ["AWS_MSK_IAM", "OAUTHBEARER"] {
        for (options, key_id) in [("", "ENVIRONMENT"), ("awsProfileName=billing", "PROFILE")] {
            // A busy machine may keep the jar from signing in the same second.
            eventually("both sign in the same second", || {
                let ended = with_keys(msk.klamm("topic list -vvv --trace", mechanism, options));
                let said = ended.succeeds().stderr;
                assert!(
                    !said.contains(&SECRET[..5]) && !said.contains(&SESSION_TOKEN[..6]),
                    "{said}"
                );
                let ours = msk.logins().remove(0);
                assert!(ours["x-amz-credential"].starts_with(key_id), "{ours:?}");
                while theirs.last().unwrap()["x-amz-date"] <= ours["x-amz-date"] {
                    theirs.push(fields(&jar.line()));
                }
                let same_inputs = theirs.iter().find(|login| {
                    login["x-amz-date"] == ours["x-amz-date"]
                        && login["x-amz-expires"] == "900"
                        && login["x-amz-credential"].starts_with(key_id)
                        && login.contains_key("url") == ours.contains_key("url")
                });
                same_inputs.inspect(|theirs| assert_eq!(ours, **theirs)).is_some()
            });
        }
    }
}

fn credentials_that_expire_are_renewed(msk: &Msk) {
    for mechanism in ["AWS_MSK_IAM", "OAUTHBEARER"] {
        let topic = mechanism.replace('_', "-");
        with_keys(msk.klamm(&format!("topic create {topic} --partitions 1"), mechanism, ""))
            .succeeds();
        let keys = |id, seconds| {
            let expiry = (jiff::Timestamp::now() + Duration::from_secs(seconds)).to_string();
            (
                200,
                json!({ "AccessKeyId": id, "SecretAccessKey": SECRET, "Token": "t", "Expiration": expiry }),
            )
        };
        let (url, server) = endpoint(vec![keys("FIRST", 2), keys("SECOND", 3600)]);
        let producer = msk.klamm(&format!("produce {topic}"), mechanism, "");
        let mut producer = producer.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", url).spawn();
        eventually("the second keys log in", || {
            producer.write("record\n");
            msk.has_login_by("SECOND")
        });
        producer.close_stdin();
        producer.wait().exited(0);
        assert!(msk.has_login_by("FIRST"));
        assert_eq!(server.join().unwrap().len(), 2);
    }
}

fn a_role_is_assumed(msk: &Msk) {
    let granted = "<AssumeRoleResponse><AssumeRoleResult><Credentials>\
        <AccessKeyId>ASSUMED</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
        <SessionToken>t</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>\
        </Credentials></AssumeRoleResult></AssumeRoleResponse>";
    let role = "awsRoleArn='arn:aws:iam::1:role/r' awsRoleSessionName=job awsRoleExternalId=ours \
        awsStsRegion=us-west-2";
    let own_keys = format!("{role} awsRoleAccessKeyId=OPTION awsRoleSecretAccessKey=s");
    for (options, key_id) in [(role, "ENVIRONMENT"), (&own_keys, "OPTION")] {
        let (url, sts) = endpoint(vec![(200, granted)]);
        with_keys(msk.klamm("topic list", "AWS_MSK_IAM", options))
            .env("AWS_ENDPOINT_URL", url)
            .succeeds();
        assert!(msk.has_login_by("ASSUMED"));
        let request = sts.join().unwrap().remove(0);
        for part in
            [key_id, "/us-west-2/sts/", "role%2Fr", "RoleSessionName=job", "ExternalId=ours"]
        {
            assert!(request.contains(part), "{part} is not in {request}");
        }
    }
}

fn what_is_missing_is_named(msk: &Msk) {
    let list = |options| msk.klamm("topic list", "AWS_MSK_IAM", options);
    list("").fails(1, "there are no AWS credentials");
    with_keys(list("awsProfileName=unknown")).fails(1, "`unknown`");
    assert!(msk.logins().is_empty(), "another identity stood in for the profile");
}

#[test]
fn msk_logins_are_signed_as_by_aws_with_credentials_from_its_providers() {
    let msk = Msk::start();
    what_is_missing_is_named(&msk);
    a_role_is_assumed(&msk);
    credentials_that_expire_are_renewed(&msk);
    signatures_equal_those_of_the_jar(&msk);
}
