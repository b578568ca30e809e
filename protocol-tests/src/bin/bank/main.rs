//! Keeps the balance of each account, exactly once.

mod ledger;
mod probes;
#[cfg(test)]
mod tests;

use klamm::service::shutdown_signal;
use klamm::{BoxError, Client, Properties};
use metrics_exporter_prometheus::PrometheusBuilder;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, settings, instance, address] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: bank SETTINGS INSTANCE_ID HTTP_ADDRESS".into());
    };
    tracing_subscriber::fmt::init();
    // A client reports to the recorder that is installed when the client is built.
    let metrics = PrometheusBuilder::new().install_recorder()?;

    let properties = Properties::from_file(settings)?;
    let client = Client::builder().properties(&properties)?.connect().await?;
    let service = ledger::configure(client.service("bank", instance));
    let service = service.subscribe(["payments"]).await?;

    probes::serve(address, service.health(), metrics)?;
    service.run_until(shutdown_signal(), ledger::Ledger).await?;
    Ok(())
}
