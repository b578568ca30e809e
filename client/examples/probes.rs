//! Copies a topic, and serves `/metrics` and `/ready`: `probes BROKERS ADDRESS INPUT OUTPUT`.

use klamm::service::{Context, Failure, Input, Worker, shutdown_signal};
use klamm::{BoxError, Client, Record};
use metrics_exporter_prometheus::PrometheusBuilder;
use tiny_http::{Response, Server};

/// Holds the output topic.
struct Copier(String);

impl Worker for Copier {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        context.send(Record::to(&self.0).key(record.key()).value(record.value()));
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let [_, brokers, address, input, output] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: probes BROKERS ADDRESS INPUT OUTPUT".into());
    };
    // The recorder comes before the client, which takes its meters from it.
    let metrics = PrometheusBuilder::new().set_buckets(&[0.001, 0.01, 0.1, 1.0, 10.0])?;
    let metrics = metrics.install_recorder()?;
    let group = format!("{input}-copier");
    let service =
        Client::connect(brokers).await?.service(&group, &group).subscribe([input]).await?;

    let (server, health) = (Server::http(address)?, service.health());
    println!("http://{}", server.server_addr());
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            metrics.run_upkeep();
            let (status, text) = match request.url() {
                "/metrics" => (200, metrics.render()),
                "/ready" if health.report().is_ready => (200, "ready".into()),
                "/ready" => (503, format!("{:?}", health.report())),
                _ => (404, String::new()),
            };
            let _ = request.respond(Response::from_string(text).with_status_code(status));
        }
    });
    Ok(service.run_until(shutdown_signal(), Copier(output.clone())).await?)
}
