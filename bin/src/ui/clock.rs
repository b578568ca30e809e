//! Lengths of time.

use std::time::Duration;

/// The time since a Kafka timestamp by this machine's clock, or zero for one in the future.
pub(crate) fn age(unix_millis: i64) -> Duration {
    let millis = jiff::Timestamp::now().as_millisecond().saturating_sub(unix_millis);
    Duration::from_millis(millis.try_into().unwrap_or(0))
}

/// `7s`, `1h 30m 5s`, or `250ms` below a second.
pub(crate) fn duration(length: Duration) -> String {
    let rounded = match length.as_secs() {
        0 => jiff::SignedDuration::from_millis(length.subsec_millis().into()),
        seconds => jiff::SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX)),
    };
    format!("{rounded:#}")
}
