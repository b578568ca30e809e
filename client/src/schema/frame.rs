//! How a record names its schema.
//!
//! The name is a byte 0 and an id of four bytes, or a byte 1 and a GUID of sixteen. It stands in front
//! of the payload, or in a header. For Protobuf the indexes of the message follow it.

use std::fmt;

use uuid::Uuid;

use super::Outcome;
use crate::codec::{Field, FieldWriter};
use crate::primitive::take_array;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

fn header_name(is_key: bool) -> &'static str {
    if is_key { "__key_schema_id" } else { "__value_schema_id" }
}

pub(super) struct Frame<'a> {
    pub(super) id: SchemaId,
    /// What follows the id, if that is in a header.
    #[cfg_attr(not(feature = "protobuf"), allow(dead_code))]
    pub(super) rest_of_header: Option<&'a [u8]>,
    pub(super) payload: &'a [u8],
}

impl<'a> Frame<'a> {
    #[inline]
    pub(super) fn read(field: Field<'a>) -> Outcome<Self> {
        let (mut rest_of_header, mut payload) =
            (field.headers().get(header_name(field.is_key())), field.bytes());
        let is_in_header = rest_of_header.is_some();
        let input = rest_of_header.as_mut().unwrap_or(&mut payload);
        let id = match take_array(input) {
            Some([0]) => take_array(input).map(|id| SchemaId::Number(u32::from_be_bytes(id))),
            Some([1]) if is_in_header => {
                take_array(input).map(|guid| SchemaId::Guid(Uuid::from_bytes(guid)))
            }
            _ => return Err("it names no schema, in its first byte or in a header".into()),
        };
        Ok(Self { id: id.ok_or("it ends within its schema id")?, rest_of_header, payload })
    }
}

/// Whether a key or a value names a schema, in front of its payload or in a header. No registry gives out
/// the id 0, so a small big-endian number does not.
pub fn is_framed(field: Field<'_>) -> bool {
    Frame::read(field).is_ok_and(|frame| frame.id != SchemaId::Number(0))
}

pub(super) fn write(field: &mut FieldWriter<'_>, id: SchemaId, indexes: &[u8], in_header: bool) {
    let name = match id {
        SchemaId::Number(id) => [&[0], &id.to_be_bytes()[..], indexes].concat(),
        SchemaId::Guid(guid) => [&[1], &guid.as_bytes()[..], indexes].concat(),
    };
    if !in_header {
        field.bytes().reserve(128);
        field.bytes().extend(&name);
    }
    // A forwarded record may have the header of its former schema, which readers would go by.
    field.set_header(header_name(field.is_key()), in_header.then_some(name));
}
