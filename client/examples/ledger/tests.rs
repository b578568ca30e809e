use klamm::Record;
use klamm::service::{Store, TestDriver};

use super::Ledger;

#[tokio::test]
async fn payments_add_up_and_nonsense_is_set_aside() -> klamm::Result<()> {
    let mut driver = TestDriver::new(
        |service| service.state(Store::in_memory("balances")).dead_letter_topic("failed"),
        Ledger("receipts".into()),
    )?;
    for payment in [r#"{"account":"a","cents":7}"#, "nonsense", r#"{"account":"a","cents":5}"#] {
        driver.send(Record::to("payments").key("a").value(payment)).await?;
    }
    let last = driver.output("receipts").last().and_then(|receipt| receipt.value());
    assert_eq!(last, Some(&br#"{"account":"a","balance":12}"#[..]));
    assert_eq!(driver.output("failed")[0].value(), Some(&b"nonsense"[..]));
    assert_eq!(driver.state(0, "a").unwrap(), "12");
    Ok(())
}
