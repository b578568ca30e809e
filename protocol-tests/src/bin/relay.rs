//! A processor that copies one topic to another, for tests that kill and freeze it.
//!
//! It prints a line for each step that ends, and stops gracefully when its standard input closes.

use std::io::Read;
use std::time::Duration;

use klamm::{BoxError, Client, GroupProtocol};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let [_, bootstrap, from, to, id, protocol] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: relay BOOTSTRAP FROM TO ID Classic|Consumer".into());
    };
    let protocol =
        if protocol == "Classic" { GroupProtocol::Classic } else { GroupProtocol::Consumer };
    let (session, heartbeat) = (Duration::from_secs(5), Duration::from_millis(200));
    let processor =
        Client::connect(bootstrap).await?.processor(from, id).records_per_transaction(500);
    let processor = processor.consumer(|consumer| {
        consumer.group_protocol(protocol).session_timeout(session).heartbeat_interval(heartbeat)
    });
    let mut processor = processor.subscribe([from]).await?;

    let stopper = processor.stopper();
    std::thread::spawn(move || {
        let _ = std::io::stdin().read_to_end(&mut Vec::new());
        stopper.stop();
    });
    while let Some(step) = processor.next().await? {
        for record in step.records() {
            step.enqueue(record.forward(to).header("by", id)).await?;
        }
        step.flush().await?;
        println!("Open");
        // Most of the time is spent here, so that a signal finds a transaction open.
        tokio::time::sleep(Duration::from_millis(40)).await;
        println!("{:?}", step.commit().await?);
    }
    Ok(processor.close().await?)
}
