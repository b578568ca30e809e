use std::time::Duration;

use klamm::admin::NewTopic;
use klamm::{BoxError, Client, Record};
use klamm_fixtures::Sandbox;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::timeout;

#[tokio::test]
async fn a_balance_survives_a_crash() -> Result<(), BoxError> {
    let kafka = Sandbox::builder().start()?;
    let settings = concat!(env!("CARGO_TARGET_TMPDIR"), "/bank.properties");
    std::fs::write(settings, format!("bootstrap.servers={}", kafka.bootstrap()))?;

    let client = Client::connect(kafka.bootstrap()).await?;
    for topic in ["payments", "receipts"] {
        client.admin().create_topic(NewTopic::new(topic).partitions(4)).await?;
    }
    let producer = client.producer().build()?;
    let mut receipts = client.consumer().subscribe(["receipts"]).await?.into_stream();

    for balance in [700, 1400] {
        let mut bank = Command::new(env!("CARGO_BIN_EXE_bank"));
        let mut bank = bank.args([settings, "bank-1", "127.0.0.1:0"]).kill_on_drop(true).spawn()?;

        producer.send(Record::to("payments").key("ann").json(&json!({ "cents": 700 }))?).await?;
        let receipt = timeout(Duration::from_secs(60), receipts.try_next()).await??;
        assert_eq!(receipt.unwrap().json::<Value>()?, json!({ "balance": balance }));

        bank.kill().await?; // The next process has only the changelog to go by.
    }
    Ok(())
}
