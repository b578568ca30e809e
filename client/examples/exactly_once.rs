//! Turns each order into an invoice, exactly once, however often this program is killed.
//!
//! ```sh
//! cargo run -p klamm --example exactly_once -- localhost:9092
//! ```
//!
//! It needs the topics `orders` and `invoices`.

use klamm::{Client, Record};

#[tokio::main]
async fn main() -> klamm::Result<()> {
    let bootstrap = std::env::args().nth(1).unwrap_or("localhost:9092".into());
    let client = Client::connect(bootstrap).await?;
    let mut orders = client.processor("billing", "billing-1").subscribe(["orders"]).await?;
    while let Some(step) = orders.next().await? {
        for order in step.records() {
            let invoice = [b"invoice for ", order.value().unwrap_or_default()].concat();
            step.enqueue(Record::to("invoices").key(order.key()).value(invoice)).await?;
        }
        step.commit().await?;
    }
    orders.close().await
}
