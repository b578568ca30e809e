//! A record on its way to a topic.

use std::borrow::Cow;
use std::sync::Arc;

use super::header::OutgoingHeaders;
use super::{Header, Headers, Payload};

/// A record to write. What it borrows is copied once, straight into its partition's batch.
///
/// ```
/// use klamm::Record;
///
/// let record = Record::to("orders").key("7").value(r#"{"total": 12}"#).header("source", "web");
/// assert_eq!((record.get_topic(), record.get_key()), ("orders", Some(&b"7"[..])));
/// ```
#[derive(Debug, Clone)]
#[must_use]
#[doc(alias("ProducerRecord", "FutureRecord", "BaseRecord"))]
pub struct Record<'a> {
    pub(crate) topic: Destination<'a>,
    pub(crate) partition: Option<i32>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) key: Payload<'a>,
    pub(crate) value: Payload<'a>,
    pub(crate) headers: OutgoingHeaders<'a>,
}

impl<'a> Record<'a> {
    /// A record with a null key and value, for a topic given by name or by its [`Topic`] handle.
    #[inline]
    pub fn to(topic: impl Into<Destination<'a>>) -> Self {
        Self {
            topic: topic.into(),
            partition: None,
            timestamp: None,
            key: Payload::NULL,
            value: Payload::NULL,
            headers: OutgoingHeaders::default(),
        }
    }

    /// Sets the key. Records with the same key go to the same partition, and so stay in order.
    #[inline]
    pub fn key(mut self, key: impl Into<Payload<'a>>) -> Self {
        self.key = key.into();
        self
    }

    /// Sets the value.
    #[inline]
    pub fn value(mut self, value: impl Into<Payload<'a>>) -> Self {
        self.value = value.into();
        self
    }

    /// Adds a header after those already there. A null name is written as an empty one.
    pub fn header(mut self, name: impl Into<Payload<'a>>, value: impl Into<Payload<'a>>) -> Self {
        self.headers.added.push((name.into(), value.into()));
        self
    }

    /// Adds a list of headers after those already there. The first list costs no allocation.
    #[inline]
    pub fn headers(mut self, headers: impl Into<Headers<'a>>) -> Self {
        self.headers.append(headers.into());
        self
    }

    /// Chooses the partition, in place of the partitioner.
    #[inline]
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Sets the time in milliseconds since the Unix epoch, or -1 for none. Default: now.
    ///
    /// In a burst, up to 32 records share one reading of the clock. So the default can be early, by at
    /// most the age of the record's batch.
    #[inline]
    pub fn timestamp(mut self, unix_millis: i64) -> Self {
        self.timestamp = Some(unix_millis);
        self
    }

    /// For a record that is enqueued in a span that has nothing to do with it.
    #[inline]
    #[cfg_attr(not(feature = "opentelemetry"), allow(unused_mut))]
    pub(crate) fn already_traced(mut self) -> Self {
        #[cfg(feature = "opentelemetry")]
        {
            self.headers.is_traced = true;
        }
        self
    }

    /// The name of its topic.
    pub fn get_topic(&self) -> &str {
        &self.topic.name
    }

    /// The key, unless it is null.
    pub fn get_key(&self) -> Option<&[u8]> {
        self.key.bytes()
    }

    /// The value, unless it is null.
    pub fn get_value(&self) -> Option<&[u8]> {
        self.value.bytes()
    }

    /// The headers in order.
    pub fn get_headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.headers.iter()
    }

    /// The partition, if one was chosen.
    pub fn get_partition(&self) -> Option<i32> {
        self.partition
    }

    /// The time, if one was set.
    pub fn get_timestamp(&self) -> Option<i64> {
        self.timestamp
    }
}

/// A topic that a producer has already looked up, so that its records need no look-up by name.
/// Other producers accept it too, and go by its name.
#[derive(Debug, Clone)]
pub struct Topic {
    pub(crate) name: Arc<str>,
    /// Where the producer that made this handle keeps the topic.
    pub(crate) index: usize,
}

impl Topic {
    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// The topic of a [`Record`]: a name, or a reference to a [`Topic`].
#[derive(Debug, Clone)]
pub struct Destination<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) index_hint: Option<usize>,
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Destination<'a> {
    #[inline]
    fn from(name: &'a T) -> Self {
        Self { name: name.as_ref().into(), index_hint: None }
    }
}

impl From<String> for Destination<'_> {
    fn from(name: String) -> Self {
        Self { name: name.into(), index_hint: None }
    }
}

impl<'a> From<&'a Topic> for Destination<'a> {
    #[inline]
    fn from(topic: &'a Topic) -> Self {
        Self { name: topic.name().into(), index_hint: Some(topic.index) }
    }
}
