//! Typed keys and values: an [`Encoder`] turns a value into bytes, and a [`Decoder`] turns them back.
//!
//! Records have `decode` and `encode` methods that take one, and so has a service's state. `Json` and
//! the codecs of a Schema Registry come with cargo features. One of your own looks like this:
//!
//! ```
//! use klamm::codec::{Decoder, Encoder, Field, FieldWriter};
//! use klamm::{BoxError, Record};
//!
//! struct BigEndian;
//!
//! impl Encoder<i64> for BigEndian {
//!     async fn encode(&self, value: &i64, field: &mut FieldWriter<'_>) -> Result<(), BoxError> {
//!         field.bytes().extend(value.to_be_bytes());
//!         Ok(())
//!     }
//! }
//!
//! impl Decoder<i64> for BigEndian {
//!     async fn decode(&self, field: Field<'_>) -> Result<i64, BoxError> {
//!         Ok(i64::from_be_bytes(field.bytes().try_into()?))
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> klamm::Result<()> {
//! let record = Record::to("counts").encode(&BigEndian, &7).await?;
//! assert_eq!(record.get_value(), Some(&[0, 0, 0, 0, 0, 0, 0, 7][..]));
//! # Ok(()) }
//! ```

#[cfg(feature = "json")]
mod json;
pub(crate) mod outage;

#[cfg(feature = "json")]
pub use json::Json;

use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::record::{Headers, Record, TopicPartition};

/// Turns values of type `T` into a record's key or value.
#[doc(alias = "Serializer")]
pub trait Encoder<T: ?Sized>: Sync {
    /// It may wait, as for a Schema Registry.
    fn encode(
        &self,
        value: &T,
        field: &mut FieldWriter<'_>,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// Turns a record's key or value into a `T`. It is not called for one that is null.
#[doc(alias = "Deserializer")]
pub trait Decoder<T>: Sync {
    /// It may wait, as for a Schema Registry.
    fn decode(&self, field: Field<'_>) -> impl Future<Output = Result<T, BoxError>> + Send;
}

/// The key or the value of a record, for a [`Decoder`].
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    topic: &'a str,
    is_key: bool,
    bytes: &'a [u8],
    headers: Headers<'a>,
}

impl<'a> Field<'a> {
    /// The value of a record in this topic.
    #[inline]
    pub fn value(topic: &'a str, bytes: &'a [u8], headers: Headers<'a>) -> Self {
        Self { topic, is_key: false, bytes, headers }
    }

    /// The key of a record in this topic.
    #[inline]
    pub fn key(topic: &'a str, bytes: &'a [u8], headers: Headers<'a>) -> Self {
        Self { topic, is_key: true, bytes, headers }
    }

    /// The record's topic. For a value in a service's state, that is the changelog.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// Whether it is the key.
    #[inline]
    pub fn is_key(&self) -> bool {
        self.is_key
    }

    /// What is to be decoded.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The record's headers.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        self.headers
    }

    #[inline]
    pub(crate) async fn decode<T>(
        self,
        decoder: &impl Decoder<T>,
        place: (&TopicPartition, i64),
    ) -> Result<T> {
        decoder.decode(self).await.map_err(|cause| self.blame(place, cause))
    }

    #[cold]
    pub(crate) fn blame(self, (name, offset): (&TopicPartition, i64), cause: BoxError) -> Error {
        let noun = if self.is_key { "key" } else { "value" };
        let error =
            failure(ErrorKind::Undecodable, &format!("the {noun} cannot be decoded"), cause);
        name.blame(error).with_offset(offset).with_bytes(self.bytes)
    }
}

/// The key or the value of a record, as an [`Encoder`] writes it.
#[derive(Debug)]
pub struct FieldWriter<'a> {
    topic: &'a str,
    is_key: bool,
    pub(crate) bytes: Vec<u8>,
    pub(crate) headers: Vec<(&'static str, Option<Vec<u8>>)>,
}

impl<'a> FieldWriter<'a> {
    pub(crate) async fn encode<T: ?Sized>(
        (topic, is_key): (&'a str, bool),
        encoder: &impl Encoder<T>,
        value: &T,
    ) -> Result<Self> {
        let mut field = Self { topic, is_key, bytes: Vec::new(), headers: Vec::new() };
        encoder.encode(value, &mut field).await.map_err(|cause| unencodable(is_key, cause))?;
        Ok(field)
    }

    /// The record's topic. For a value in a service's state, that is the changelog.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// Whether it is the key.
    pub fn is_key(&self) -> bool {
        self.is_key
    }

    /// Where the bytes go. It starts empty.
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Replaces the record's headers of this name by one with this value, or by none.
    pub fn set_header(&mut self, name: &'static str, value: Option<Vec<u8>>) {
        self.headers.push((name, value));
    }
}

fn unencodable(is_key: bool, cause: BoxError) -> Error {
    let noun = if is_key { "key" } else { "value" };
    failure(ErrorKind::InvalidInput, &format!("the {noun} cannot be encoded"), cause)
}

/// A registry that fails is not the fault of the record, so its error keeps its kind.
pub(crate) fn failure(kind: ErrorKind, problem: &str, cause: BoxError) -> Error {
    match Error::find(&*cause, ErrorKind::SchemaRegistry) {
        Some(error) => error.clone(),
        None => Error::new(kind, format!("{problem}: {cause}")).with_source(cause),
    }
}

impl Record<'_> {
    /// Sets the value to this, encoded. Dropping the future has no effect.
    pub async fn encode<T: ?Sized>(self, encoder: &impl Encoder<T>, value: &T) -> Result<Self> {
        self.encode_field(false, encoder, value).await
    }

    /// Sets the key to this, encoded. Dropping the future has no effect.
    pub async fn encode_key<T: ?Sized>(self, encoder: &impl Encoder<T>, key: &T) -> Result<Self> {
        self.encode_field(true, encoder, key).await
    }

    async fn encode_field<T: ?Sized>(
        mut self,
        is_key: bool,
        encoder: &impl Encoder<T>,
        value: &T,
    ) -> Result<Self> {
        let FieldWriter { bytes, headers, .. } =
            FieldWriter::encode((self.get_topic(), is_key), encoder, value).await?;
        headers.into_iter().for_each(|(name, value)| self.headers.set(name, value));
        Ok(if is_key { self.key(bytes) } else { self.value(bytes) })
    }
}

/// The methods that decode and trace, for each form of a record that was read.
macro_rules! decoding_methods {
    () => {
        /// The value as a `T`, or `None` if it is null. An error of the kind
        /// [`Undecodable`](crate::ErrorKind::Undecodable) is about this record alone, and has its place
        /// and its bytes. Dropping the future has no effect.
        #[inline]
        pub async fn decode<T>(
            &self,
            decoder: &impl $crate::codec::Decoder<T>,
        ) -> $crate::Result<Option<T>> {
            let Some(bytes) = self.value() else { return Ok(None) };
            let field = $crate::codec::Field::value(self.topic(), bytes, self.headers());
            field.decode(decoder, (self.topic_partition(), self.offset())).await.map(Some)
        }

        /// As [`decode`](Self::decode), for the key.
        #[inline]
        pub async fn decode_key<T>(
            &self,
            decoder: &impl $crate::codec::Decoder<T>,
        ) -> $crate::Result<Option<T>> {
            let Some(bytes) = self.key() else { return Ok(None) };
            let field = $crate::codec::Field::key(self.topic(), bytes, self.headers());
            field.decode(decoder, (self.topic_partition(), self.offset())).await.map(Some)
        }

        /// As [`decode`](Self::decode) with [`Json`](crate::codec::Json), but it need not be awaited, and
        /// a `T` may borrow. A null value reads as `null`, so an `Option` can take a tombstone.
        #[cfg(feature = "json")]
        pub fn json<'de, T: serde_core::Deserialize<'de>>(&'de self) -> $crate::Result<T> {
            let bytes = self.value().unwrap_or(b"null");
            let field = $crate::codec::Field::value(self.topic(), bytes, self.headers());
            let place = (self.topic_partition(), self.offset());
            $crate::codec::Json::read(bytes).map_err(|cause| field.blame(place, cause))
        }

        /// As [`json`](Self::json), for the key.
        #[cfg(feature = "json")]
        pub fn json_key<'de, T: serde_core::Deserialize<'de>>(&'de self) -> $crate::Result<T> {
            let bytes = self.key().unwrap_or(b"null");
            let field = $crate::codec::Field::key(self.topic(), bytes, self.headers());
            let place = (self.topic_partition(), self.offset());
            $crate::codec::Json::read(bytes).map_err(|cause| field.blame(place, cause))
        }

        /// Runs `work` in a span whose parent is the trace context in the record's headers. A handler
        /// or a worker is in such a span already.
        #[cfg(feature = "opentelemetry")]
        pub async fn traced<T>(&self, work: impl Future<Output = T>) -> T {
            $crate::trace::in_span((self.topic_partition(), self.offset()), self.headers(), work)
                .await
        }
    };
}
pub(crate) use decoding_methods;
