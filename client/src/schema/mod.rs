//! Avro, Protobuf and JSON Schema, through a Schema Registry with Confluent's API and framing.
//!
//! Each format has a cargo feature: `avro`, `protobuf` and `json-schema`.
//!
//! ```no_run
//! use klamm::Record;
//! use klamm::schema::SchemaRegistry;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Order {
//!     item: String,
//! }
//!
//! # #[cfg(feature = "avro")]
//! # async fn example(producer: klamm::Producer, record: klamm::OwnedRecord) -> klamm::Result<()> {
//! let avro = SchemaRegistry::new("http://localhost:8081")?.avro();
//! producer.send(Record::to("orders").encode(&avro, &Order { item: "tea".into() }).await?).await?;
//! let order: Option<Order> = record.decode(&avro).await?;
//! # Ok(()) }
//! ```

#[cfg(feature = "avro")]
mod avro;
mod codec;
mod compiled;
mod definition;
mod formats;
mod frame;
#[cfg(feature = "json-schema")]
mod json;
#[cfg(feature = "protobuf")]
mod protobuf;
mod registry;
mod rest;

pub use codec::{SchemaCodec, SubjectStrategy};
pub use definition::{RegisteredSchema, Schema, SchemaFormat, SchemaReference};
pub use formats::AnyFormat;
#[cfg(feature = "avro")]
pub use formats::Avro;
#[cfg(feature = "json-schema")]
pub use formats::JsonSchema;
#[cfg(feature = "protobuf")]
pub use formats::Protobuf;
pub use frame::is_framed;
pub use registry::SchemaRegistry;

/// What is wrong with a schema or a payload, in words.
type Outcome<T = ()> = Result<T, crate::error::BoxError>;
