//! The rows of the layout table.

use std::fmt;
use std::ops::RangeInclusive;

use crate::wire::Value;

/// The end of a range of versions that has none.
pub(super) const MAX: i16 = i16::MAX;

/// One of Kafka's APIs: a request and its response.
pub struct Api {
    key: i16,
    name: &'static str,
    request: Layout,
    response: Layout,
}

/// The fields of one message or stored record, in all its versions.
pub struct Layout {
    name: &'static str,
    versions: (i16, i16),
    first_flexible: i16,
    fields: &'static [Field],
}

/// One field of a [`Layout`].
#[derive(Debug)]
pub struct Field {
    pub(super) name: &'static str,
    pub(super) kind: FieldType,
    pub(super) array: bool,
    pub(super) tag: Option<u32>,
    /// The client id keeps its old encoding, so that any broker can read any header.
    pub(super) never_compact: bool,
    versions: (i16, i16),
    nullable: (i16, i16),
    /// `None` is null. Strings and arrays, whose other default is empty, have zero here.
    default: Option<i64>,
}

/// The type of a field, or of its elements if it is an array. It prints as Apache spells it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum FieldType {
    /// One byte; zero is false.
    Bool,
    /// A signed byte.
    Int8,
    /// A signed 16-bit number.
    Int16,
    /// An unsigned 16-bit number.
    Uint16,
    /// A signed 32-bit number.
    Int32,
    /// A signed 64-bit number.
    Int64,
    /// An IEEE 754 double.
    Float64,
    /// Sixteen bytes.
    Uuid,
    /// A length, then UTF-8.
    String,
    /// A length, then any bytes.
    Bytes,
    /// A length, then record batches.
    Records,
    /// These fields, one after the other.
    Struct(&'static [Field]),
}

impl Api {
    pub(crate) const API_VERSIONS: i16 = 18;

    /// Apache's name for it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its number on the wire.
    pub fn key(&self) -> i16 {
        self.key
    }

    /// The versions in the table. A broker may offer others.
    pub fn versions(&self) -> RangeInclusive<i16> {
        self.request.versions()
    }

    /// The layout of the request's body.
    pub fn request(&self) -> &Layout {
        &self.request
    }

    /// The layout of the response's body.
    pub fn response(&self) -> &Layout {
        &self.response
    }

    /// The version of the header in front of a request of this version.
    pub(crate) fn request_header_version(&self, version: i16) -> i16 {
        1 + i16::from(self.request.is_flexible(version))
    }

    /// The version of the header in front of a response of this version. ApiVersions always has
    /// version 0, as its response must be readable before any version is agreed.
    pub(crate) fn response_header_version(&self, version: i16) -> i16 {
        i16::from(self.key != Self::API_VERSIONS && self.response.is_flexible(version))
    }
}

impl Layout {
    /// Apache's name for it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The versions in the table.
    pub fn versions(&self) -> RangeInclusive<i16> {
        self.versions.0..=self.versions.1
    }

    /// Whether this version has compact lengths and tagged fields.
    pub fn is_flexible(&self, version: i16) -> bool {
        version >= self.first_flexible
    }

    /// The top-level fields of all versions, in their order on the wire, tagged ones aside.
    pub fn fields(&self) -> &'static [Field] {
        self.fields
    }

    /// Members of a group may append what they like to the data that they exchange.
    pub(super) fn allows_trailing_bytes(&self) -> bool {
        self.name.starts_with("ConsumerProtocol")
    }

    pub(super) fn check_version(&self, version: i16) -> Result<(), String> {
        let (name, (first, last)) = (self.name, self.versions);
        if self.versions().contains(&version) {
            return Ok(());
        }
        Err(format!("{name} has no known version {version}, only {first} to {last}"))
    }
}

impl Field {
    /// Apache's name for it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its type, or that of its elements.
    pub fn field_type(&self) -> FieldType {
        self.kind
    }

    /// Whether it is an array.
    pub fn is_array(&self) -> bool {
        self.array
    }

    /// The fields inside a struct, or inside each element of an array of structs. Otherwise none.
    pub fn fields(&self) -> &'static [Field] {
        match self.kind {
            FieldType::Struct(fields) => fields,
            _ => &[],
        }
    }

    /// The versions that have it. An open range ends at `i16::MAX`.
    #[inline]
    pub fn versions(&self) -> RangeInclusive<i16> {
        self.versions.0..=self.versions.1
    }

    /// Whether it may be null in this version.
    #[inline]
    pub fn is_nullable(&self, version: i16) -> bool {
        (self.nullable.0..=self.nullable.1).contains(&version)
    }

    /// Its number, if it is a tagged field: one that a message may leave out.
    pub fn tag(&self) -> Option<u32> {
        self.tag
    }

    /// The value that it takes in this version when none is given.
    pub fn default_value(&self, version: i16) -> Value {
        let number = self.default.unwrap_or(0);
        match self.kind {
            _ if self.default.is_none() && self.is_nullable(version) => Value::Null,
            _ if self.array => Value::Array(Vec::new()),
            FieldType::Bool => Value::Bool(number != 0),
            FieldType::Float64 => Value::Float(number as f64),
            FieldType::Uuid => Value::Uuid([0; 16]),
            FieldType::String => Value::String(String::new()),
            FieldType::Bytes | FieldType::Records => Value::Bytes(Vec::new()),
            FieldType::Struct(_) => Value::empty(),
            _ => Value::Int(number),
        }
    }
}

impl FieldType {
    /// The bytes that a value takes, where all take the same.
    #[inline]
    pub(super) fn width(self) -> Option<usize> {
        match self {
            Self::Bool | Self::Int8 => Some(1),
            Self::Int16 | Self::Uint16 => Some(2),
            Self::Int32 => Some(4),
            Self::Int64 | Self::Float64 => Some(8),
            Self::Uuid => Some(16),
            Self::String | Self::Bytes | Self::Records | Self::Struct(_) => None,
        }
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Struct(_) => f.write_str("struct"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

impl PartialEq for Api {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Api {}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

// The words that the generated table is written in.

pub(super) const fn api(key: i16, name: &'static str, request: Layout, response: Layout) -> Api {
    Api { key, name, request, response }
}

pub(super) const fn layout(
    name: &'static str,
    first: i16,
    last: i16,
    first_flexible: i16,
    fields: &'static [Field],
) -> Layout {
    Layout { name, versions: (first, last), first_flexible, fields }
}

pub(super) const fn field(name: &'static str, first: i16, last: i16, kind: FieldType) -> Field {
    let (versions, nullable, default) = ((first, last), (MAX, 0), Some(0));
    Field { name, kind, array: false, tag: None, never_compact: false, versions, nullable, default }
}

impl Field {
    pub(super) const fn array(self) -> Self {
        Self { array: true, ..self }
    }

    pub(super) const fn nullable(self, first: i16, last: i16) -> Self {
        Self { nullable: (first, last), ..self }
    }

    pub(super) const fn tagged(self, tag: u32) -> Self {
        Self { tag: Some(tag), ..self }
    }

    pub(super) const fn never_compact(self) -> Self {
        Self { never_compact: true, ..self }
    }

    pub(super) const fn or(self, default: i64) -> Self {
        Self { default: Some(default), ..self }
    }

    pub(super) const fn or_null(self) -> Self {
        Self { default: None, ..self }
    }

    /// The byte that stands for a null struct. One that is there starts with 1.
    pub(super) fn null_marker(&self) -> u8 {
        if self.tag.is_some() { 0 } else { 0xff }
    }
}
