//! The layout of every Kafka message, as a table, and what one walk over that table can do.

mod decode;
mod encode;
mod guard;
mod label;
mod lookup;
mod place;
mod schema;
#[rustfmt::skip]
mod table;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use guard::{api_name, check_data, check_response};
pub use label::Label;
pub(super) use label::counted;
pub use schema::{Api, Field, FieldType, Layout};
