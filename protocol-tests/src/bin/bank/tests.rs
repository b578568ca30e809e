use klamm::Record;
use klamm::service::TestDriver;
use serde_json::{Value, json};

use crate::ledger::{Ledger, configure};

#[tokio::test]
async fn payments_add_up_and_a_bad_one_is_set_aside() -> klamm::Result<()> {
    let mut driver = TestDriver::new(configure, Ledger)?;
    for payment in [r#"{"cents":700}"#, "nonsense", r#"{"cents":-200}"#] {
        driver.send(Record::to("payments").key("ann").value(payment)).await?;
    }

    assert_eq!(driver.output("receipts")[1].json::<Value>()?, json!({ "balance": 500 }));
    assert_eq!(driver.output("payments-failed")[0].value(), Some(&b"nonsense"[..]));
    assert_eq!(driver.state(0, "ann").unwrap(), "500");
    Ok(())
}
