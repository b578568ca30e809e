//! Serves `/ready` and `/metrics` over HTTP.

use klamm::BoxError;
use klamm::service::Health;
use metrics_exporter_prometheus::PrometheusHandle;
use tiny_http::{Response, Server};

pub(crate) fn serve(
    address: &str,
    health: Health,
    metrics: PrometheusHandle,
) -> Result<(), BoxError> {
    let server = Server::http(address)?;
    println!("listening on http://{}", server.server_addr());
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            metrics.run_upkeep();
            let report = health.report();
            let (status, text) = match request.url() {
                "/ready" => (if report.is_ready { 200 } else { 503 }, format!("{report:?}\n")),
                "/metrics" => (200, metrics.render()),
                _ => (404, String::new()),
            };
            let _ = request.respond(Response::from_string(text).with_status_code(status));
        }
    });
    Ok(())
}
