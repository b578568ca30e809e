//! Records as lines of text, for the commands that read and write them.

mod envelope;
mod fields;
mod lines;
mod schemas;
mod search;
mod target;

pub(crate) use envelope::{Envelope, write_envelope};
pub(crate) use fields::RecordFields;
pub(crate) use lines::Lines;
pub(crate) use schemas::{
    Decoded, Decoding, DecodingFlags, Encoding, EncodingFlags, RegistryFlag, SubjectVersion,
};
pub(crate) use search::Search;
pub(crate) use target::{KeyWatch, Target};
