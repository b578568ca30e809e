//! Connecting step by step, to each bootstrap address and each advertised one.

use klamm::{Client, DialStep};
use serde_json::Value;

use super::report::{Finding, Report};
use crate::failure::Result;

/// One attempt to connect.
struct Attempt {
    address: String,
    passed: Vec<DialStep>,
    failure: Option<(DialStep, klamm::Error)>,
}

/// Tells whether every broker can be reached, without which the other checks would only wait.
pub(super) async fn check(client: &Client, bootstrap: &str, report: &mut Report) -> Result<bool> {
    let addresses = bootstrap.split(',').map(str::trim).filter(|address| !address.is_empty());
    let attempts = dial_all(client, addresses).await?;
    for attempt in &attempts {
        report.add(attempt.finding("bootstrap", "bootstrap"))?;
    }
    if attempts.iter().all(|attempt| attempt.failure.is_some()) {
        return Ok(false);
    }

    let brokers = client.admin().describe_cluster().await?.brokers;
    let attempts = dial_all(client, brokers.iter().map(|broker| &*broker.address)).await?;
    for (broker, attempt) in brokers.iter().zip(&attempts) {
        let mut finding = attempt.finding("broker", &format!("broker {} at", broker.id));
        if attempt.failure.is_some() {
            finding = finding.explain(
                "A client leaves the bootstrap address for the one that the broker advertises. If \
                 that is the wrong one from here, change the broker's advertised.listeners.",
            );
        }
        report.add(finding.fact("broker", broker.id))?;
    }
    Ok(attempts.iter().all(|attempt| attempt.failure.is_none()))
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
    let failure = error.map(|error| (passed.pop().unwrap_or(DialStep::Name), error));
    if let Some((failed, _)) = &failure {
        passed.retain(|step| step < failed);
    }
    Attempt { address, passed, failure }
}

impl Attempt {
    fn finding(&self, check: &'static str, role: &str) -> Finding {
        let (address, passed) = (&self.address, Vec::from_iter(self.passed.iter().map(name)));
        let finding = match &self.failure {
            None => Finding::ok(check, format!("{role} {address}: {}", passed.join(", "))),
            Some((step, error)) => {
                let after = match passed.join(", ") {
                    none if none.is_empty() => none,
                    steps => format!(" (passed: {steps})"),
                };
                Finding::problem(check, format!("{role} {address}: {step} fails{after}"))
                    .explain(error.to_string())
                    .explain(remedy(*step))
                    .fact("failed_step", name(step))
            }
        };
        finding.fact("address", &**address).fact("passed_steps", Value::from(passed))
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
