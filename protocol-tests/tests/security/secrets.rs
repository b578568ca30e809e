//! Passwords, tokens and keys stay out of everything that may be printed.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use klamm::wire::Limits;
use klamm::{Properties, Token};
use klamm_fixtures::{Listener, Mechanism, User};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::util::SubscriberInitExt;

use crate::support::{java_file, patient, security};

#[derive(Clone, Default)]
pub(crate) struct Printed(pub(crate) Arc<Mutex<Vec<u8>>>);

impl Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn no_secret_is_in_debug_output_logs_errors_or_frames() {
    let key = std::fs::read_to_string(security().client_key()).unwrap();
    let token = Token::new(User::ADMIN.token(Duration::from_secs(600)), Duration::from_secs(600));
    let (mut printed, logins) = (Printed::default(), Arc::new(Mutex::new(Vec::new())));
    let log = tracing_subscriber::fmt().with_max_level(LevelFilter::TRACE).with_writer({
        let printed = printed.clone();
        move || printed.clone()
    });
    let _logging = log.finish().set_default();

    for (&mechanism, password) in Mechanism::ALL.iter().flat_map(|m| [(m, None), (m, Some("nope"))])
    {
        let mut properties = Properties::parse(java_file(Listener::SaslSsl, mechanism)).unwrap();
        properties.set("ssl.key.pem", &key, "a test").set(
            "other.secret",
            "foreign-secret",
            "a test",
        );
        let certificate = security().client_certificate();
        properties.set("ssl.certificate.location", certificate.to_str().unwrap(), "a test");
        if let Some(password) = password {
            properties.set("sasl.password", &format!("{password}-secret"), "a test");
        }
        let (frames, logins, source) = (printed.clone(), logins.clone(), token.clone());
        let builder = patient().properties(&properties).unwrap().on_frame(move |event| {
            frames.clone().write_all(&event.frame).unwrap();
            let frame = event.parse();
            let body = frame.unwrap().decode(&Limits::default()).unwrap();
            let login = body.get("AuthBytes").map(|bytes| bytes.as_bytes().unwrap().to_vec());
            logins.lock().unwrap().extend(login);
        });
        let builder = builder.token_source(move || std::future::ready(Ok(source.clone())));
        write!(printed, "{properties:?} {:?} {builder:?} {token:?}", properties.effective())
            .unwrap();
        let outcome = builder.connect().await;
        assert_eq!(outcome.is_ok(), password.is_none() || mechanism == Mechanism::OAuthBearer);
        write!(printed, "{outcome:?}").unwrap();
    }

    let logins = logins.lock().unwrap();
    assert!(logins.len() >= 24 && logins.iter().all(|said| said.is_empty() || said == b"[hidden]"));
    let printed = String::from_utf8_lossy(&printed.0.lock().unwrap()).into_owned();
    assert!(printed.contains("connected") && printed.contains("SASL_AUTHENTICATION_FAILED"));
    // Every password here ends alike, every JWT starts alike, and bytes would be shown as numbers.
    for secret in ["-secret", "eyJ", key.lines().nth(2).unwrap(), "45, 45, 45"] {
        assert!(!printed.contains(secret), "{secret} is printed");
    }
}
