//! What is printed of a record, from whichever kind of consumer.

use klamm::share::ShareRecord;
use klamm::{ConsumedRecord, Headers, TopicPartition};

#[derive(Clone, Copy)]
pub(crate) struct RecordFields<'a> {
    pub(crate) name: &'a TopicPartition,
    pub(crate) offset: i64,
    pub(crate) timestamp: i64,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) headers: Headers<'a>,
    /// Only a share group counts them.
    pub(crate) deliveries: Option<u16>,
    /// Whether the key, and the value, are JSON that stands for what is stored.
    pub(crate) is_json: [bool; 2],
}

macro_rules! fields_of {
    ($record:ident, $deliveries:expr) => {
        Self {
            name: $record.topic_partition(),
            offset: $record.offset(),
            timestamp: $record.timestamp(),
            key: $record.key(),
            value: $record.value(),
            headers: $record.headers(),
            deliveries: $deliveries,
            is_json: [false; 2],
        }
    };
}

impl<'a> From<&ConsumedRecord<'a>> for RecordFields<'a> {
    #[inline]
    fn from(record: &ConsumedRecord<'a>) -> Self {
        fields_of!(record, None)
    }
}

impl<'a> From<&'a ShareRecord> for RecordFields<'a> {
    fn from(record: &'a ShareRecord) -> Self {
        fields_of!(record, Some(record.delivery_count()))
    }
}
