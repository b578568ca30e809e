//! Connecting step by step, to each bootstrap address and each advertised one.

use klamm::{Client, DialStep, ErrorCode, ErrorKind, Properties, Setting};
use serde_json::Value;

use super::report::{Finding, Report};
use crate::failure::Result;
use crate::globals::Globals;

/// One attempt to connect.
struct Attempt {
    address: String,
    passed: Vec<DialStep>,
    failure: Option<(DialStep, klamm::Error)>,
}

/// Tells whether every broker can be reached, without which the other checks would only wait.
pub(super) async fn check(client: &Client, globals: &Globals, report: &mut Report) -> Result<bool> {
    let properties = globals.properties()?;
    let bootstrap = properties.get("bootstrap.servers").unwrap_or_default();
    let addresses = bootstrap.split(',').map(str::trim).filter(|address| !address.is_empty());
    let mut attempts = dial_all(client, addresses).await?;
    if attempts.iter().any(Attempt::succeeded)
        && let Err(error) = globals.builder()?.connect().await
    {
        // A port with SASL answers ApiVersions to anyone, and hangs up at the first other request.
        let wants_login = error.kind() == ErrorKind::Connection;
        for attempt in attempts.iter_mut().filter(|attempt| attempt.succeeded()) {
            let lacks_login = wants_login && !attempt.passed.contains(&DialStep::Sasl);
            attempt.fail(
                if lacks_login { DialStep::Sasl } else { DialStep::ApiVersions },
                error.clone(),
            );
        }
    }
    for attempt in &attempts {
        let subject = format!("bootstrap {}", attempt.address);
        report.add(attempt.finding("bootstrap", &subject, "bootstrap.servers", properties))?;
    }
    if !attempts.iter().any(Attempt::succeeded) {
        return Ok(false);
    }

    let brokers = client.admin().describe_cluster().await?.brokers;
    let attempts = dial_all(client, brokers.iter().map(|broker| &*broker.address)).await?;
    for (broker, attempt) in brokers.iter().zip(&attempts) {
        let verb = if attempt.succeeded() { "at" } else { "advertises" };
        let subject = format!("broker {} {verb} {}", broker.id, broker.address);
        let mut finding = attempt.finding("broker", &subject, "advertised.listeners", properties);
        if !attempt.succeeded() {
            finding = finding.explain(
                "After bootstrapping, a client connects to the address that the broker advertises. \
                 If that address is wrong from here, change the broker's advertised.listeners.",
            );
        }
        report.add(finding.fact("broker", broker.id))?;
    }
    Ok(attempts.iter().all(Attempt::succeeded))
}

/// All at once, as each silent address takes the whole timeout.
async fn dial_all(client: &Client, addresses: impl Iterator<Item = &str>) -> Result<Vec<Attempt>> {
    let tasks = addresses.map(|address| tokio::spawn(dial(client.clone(), address.to_owned())));
    let mut attempts = Vec::new();
    for task in tasks.collect::<Vec<_>>() {
        attempts.push(task.await?);
    }
    Ok(attempts)
}

async fn dial(client: Client, address: String) -> Attempt {
    let mut passed = Vec::new();
    let error = client.dial(&address, |step| passed.push(step)).await.err();
    let last = passed.last().copied().unwrap_or(DialStep::Name);
    let mut attempt = Attempt { address, passed, failure: None };
    if let Some(error) = error {
        attempt.fail(last, error);
    }
    attempt
}

impl Attempt {
    fn succeeded(&self) -> bool {
        self.failure.is_none()
    }

    fn fail(&mut self, step: DialStep, error: klamm::Error) {
        self.passed.retain(|passed| *passed < step);
        self.failure = Some((step, error));
    }

    /// `source` is the setting that the address comes from.
    fn finding(
        &self,
        check: &'static str,
        subject: &str,
        source: &'static str,
        properties: &Properties,
    ) -> Finding {
        let passed = Vec::from_iter(self.passed.iter().map(name));
        let finding = match &self.failure {
            None => Finding::ok(check, format!("{subject}: {}", passed.join(", "))),
            Some((step, error)) => {
                let after = match passed.join(", ") {
                    none if none.is_empty() => none,
                    steps => format!(" (passed: {steps})"),
                };
                Finding::problem(check, format!("{subject}: {step} fails{after}"))
                    .explain(error.to_string())
                    .explain(remedy(*step))
                    .blame(properties, &suspects(*step, error, source, properties))
                    .fact("failed_step", name(step))
            }
        };
        finding.fact("address", &*self.address).fact("passed_steps", Value::from(passed))
    }
}

/// The settings that the error names, or else those that the step goes by.
fn suspects(
    step: DialStep,
    error: &klamm::Error,
    source: &'static str,
    properties: &Properties,
) -> Vec<&'static str> {
    let (text, mut named) = (error.to_string(), Vec::new());
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    for setting in words.filter_map(|word| Setting::find(word.trim_matches('.'))) {
        let name = if setting.name() == "bootstrap.servers" { source } else { setting.name() };
        if name.contains('.') && !named.contains(&name) {
            named.push(name);
        }
    }
    let given = |scope| {
        let settings = Setting::all().iter().filter(move |setting| setting.scope() == scope);
        Vec::from_iter(settings.map(Setting::name).filter(|name| properties.get(name).is_some()))
    };
    let is_refused = error.kind() == ErrorKind::Authentication;
    match step {
        DialStep::Name | DialStep::Tcp => vec![source],
        _ if !named.is_empty() => named,
        DialStep::Sasl if error.code() == Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM) => {
            vec!["sasl.mechanism"]
        }
        DialStep::Sasl if is_refused && properties.get("sasl.password").is_some() => {
            vec!["sasl.password", "sasl.username", "sasl.mechanism"]
        }
        DialStep::Sasl if is_refused => given("SASL"),
        DialStep::Tls if is_refused => [given("TLS"), vec!["security.protocol"]].concat(),
        _ => vec!["security.protocol", source],
    }
}

fn name(step: &DialStep) -> &'static str {
    match step {
        DialStep::Name => "name",
        DialStep::Tcp => "TCP",
        DialStep::Tls => "TLS",
        DialStep::Sasl => "SASL",
        _ => "Kafka",
    }
}

fn remedy(step: DialStep) -> &'static str {
    match step {
        DialStep::Name => {
            "Check the spelling. The name may exist only inside the brokers' network."
        }
        DialStep::Tcp => "Check the port, that the broker runs, and any firewall on the way.",
        DialStep::Tls => "Check security.protocol, the trusted CA and the client certificate.",
        DialStep::Sasl => "Check sasl.mechanism and the credentials.",
        _ => "Check that this is a Kafka port, and that security.protocol matches it.",
    }
}
