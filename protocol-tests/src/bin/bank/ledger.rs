//! What the service does with one payment.

use klamm::Record;
use klamm::service::{Context, Failure, Input, ServiceBuilder, Store, Worker};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Payment {
    cents: i64,
}

#[derive(Serialize)]
struct Receipt {
    balance: i64,
}

pub(crate) struct Ledger;

impl Worker for Ledger {
    async fn handle(&self, record: &Input, context: &mut Context) -> Result<(), Failure> {
        let account = record.key().ok_or_else(|| Failure::permanent("a payment needs a key"))?;
        let payment: Payment = record.json()?;

        let before: i64 = context.state().get_json(account)?.unwrap_or(0);
        let Some(balance) = before.checked_add(payment.cents) else {
            return Err(Failure::permanent("the balance would overflow"));
        };
        context.state().put_json(account, &balance)?;
        context.send(Record::to("receipts").key(account).json(&Receipt { balance })?);
        Ok(())
    }
}

/// The program and its unit test share these settings.
pub(crate) fn configure(service: ServiceBuilder) -> ServiceBuilder {
    service.state(Store::in_memory("balances")).dead_letter_topic("payments-failed")
}
