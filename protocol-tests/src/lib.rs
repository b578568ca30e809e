//! What the suites share: the brokers, and short ways to write and read.
//!
//! Each suite starts a broker when its first test needs one. `KLAMM_LOG=debug` shows the client's
//! events with a failing test's output.

mod acls;
mod hanging;
mod kafka;
#[cfg(doctest)]
mod manual;
mod records;
mod waiting;

pub use kafka::{GROUP_PROTOCOLS, Kafka, unique};
pub use records::{texts, value_text};
pub use waiting::{PATIENCE, eventually, within};

/// Runs each `async fn name(kafka: &Kafka)` as two tests, `name::protocol_1` and `name::protocol_2`.
/// Attributes go to the first, as the only one that runs on Kafka 2 and 3.
#[macro_export]
macro_rules! under_both_transaction_protocols {
    ($($(#[$attribute:meta])* $name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            $(#[$attribute])*
            async fn protocol_1() {
                $crate::within(super::$name($crate::Kafka::with_transaction_protocol(1))).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
            async fn protocol_2() {
                $crate::within(super::$name($crate::Kafka::with_transaction_protocol(2))).await;
            }
        }
    )+};
}

/// Runs each `async fn name(kafka: &Kafka, protocol: GroupProtocol)` as two tests, `name::classic`
/// and `name::kip_848`.
#[macro_export]
macro_rules! under_both_group_protocols {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn classic() {
                $crate::within(super::$name($crate::Kafka::shared(), klamm::GroupProtocol::Classic)).await;
            }

            #[tokio::test]
            #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]
            async fn kip_848() {
                $crate::within(super::$name($crate::Kafka::shared(), klamm::GroupProtocol::Consumer)).await;
            }
        }
    )+};
}

/// Runs each `async fn name(kafka: &Kafka)` as a test on the shared broker.
#[macro_export]
macro_rules! on_kafka {
    ($($(#[$attribute:meta])* $name:ident),+ $(,)?) => {
        mod on_kafka {$(
            #[tokio::test]
            $(#[$attribute])*
            async fn $name() {
                $crate::within(super::$name($crate::Kafka::shared())).await;
            }
        )+}
    };
}
