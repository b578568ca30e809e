//! Keeps each account's balance, exactly once: `ledger BROKERS INSTANCE INPUT OUTPUT`.

#[cfg(test)]
mod tests;

use klamm::service::{Context, Failure, Input, Store, Worker, shutdown_signal};
use klamm::{BoxError, Client, Record};

#[derive(serde::Deserialize)]
struct Payment {
    account: String,
    cents: i64,
}

/// Holds the output topic.
struct Ledger(String);

impl Worker for Ledger {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        let Payment { account, cents } = record.json()?;
        let before: i64 = context.state().get_json(&account)?.unwrap_or(0);
        let balance = before.checked_add(cents).ok_or_else(|| Failure::permanent("overflow"))?;
        context.state().put_json(&account, &balance)?;
        let receipt = serde_json::json!({ "account": account, "balance": balance });
        context.send(Record::to(&self.0).key(&account).json(&receipt)?);
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let [_, brokers, instance, input, output] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: ledger BROKERS INSTANCE INPUT OUTPUT".into());
    };
    let group = format!("{input}-ledger");
    let service = Client::connect(brokers).await?.service(&group, format!("{group}-{instance}"));
    let service = service.state(Store::in_memory("balances"));
    let service = service.dead_letter_topic(format!("{input}-failed")).subscribe([input]).await?;
    Ok(service.run_until(shutdown_signal(), Ledger(output.clone())).await?)
}
