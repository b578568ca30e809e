//! Any message as a tree, with Apache's field names.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Index, IndexMut};

/// A message, or a part of one. A [`Layout`](super::Layout) turns it into bytes and back.
///
/// A path names a part: field names joined by dots, with indexes in brackets.
///
/// ```
/// use klamm::wire::Value;
///
/// let topic = Value::empty().with("Name", "orders");
/// let mut request = Value::empty().with("Topics", vec![topic]);
/// assert_eq!(request["Topics[0].Name"], "orders");
/// request["Topics[0].Name"] = "invoices".into();
/// assert!(request.contains("Name", "invoices"));
/// ```
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// The null of a nullable field.
    #[default]
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer of any width.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// A uuid, such as a topic id.
    Uuid([u8; 16]),
    /// Text.
    String(String),
    /// Bytes or record batches.
    Bytes(Vec<u8>),
    /// An array.
    Array(Vec<Value>),
    /// Fields with their names.
    Struct(Vec<(Cow<'static, str>, Value)>),
}

impl Value {
    /// The field in which a struct keeps the tagged fields that its layout does not know: an array
    /// of structs with the number `Tag` and the bytes `Data`.
    pub const UNKNOWN_TAGS: &'static str = "UnknownTaggedFields";

    /// A struct with no fields yet. It encodes as all defaults.
    pub const fn empty() -> Self {
        Self::Struct(Vec::new())
    }

    /// [`set`](Self::set), for building a struct in one expression.
    #[must_use]
    pub fn with(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Self>) -> Self {
        self.set(name, value);
        self
    }

    /// Adds or replaces a field of this struct. Any other value becomes a struct first.
    pub fn set(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Self>) {
        self.insert(name.into(), value.into());
    }

    pub(super) fn insert(&mut self, name: Cow<'static, str>, value: Self) {
        let Self::Struct(fields) = self else { return *self = Self::Struct(vec![(name, value)]) };
        match fields.iter_mut().find(|field| field.0 == name) {
            Some(field) => field.1 = value,
            None => fields.push((name, value)),
        }
    }

    /// The part at a path such as `Topics[0].Name`. Indexing does the same, and panics where this
    /// gives `None`.
    pub fn get(&self, path: &str) -> Option<&Self> {
        steps(path).try_fold(self, |value, step| match value {
            Self::Array(elements) => elements.get(step.parse::<usize>().ok()?),
            Self::Struct(fields) => Some(&fields.iter().find(|field| field.0 == step)?.1),
            _ => None,
        })
    }

    /// The part at a path, to change it.
    pub fn get_mut(&mut self, path: &str) -> Option<&mut Self> {
        steps(path).try_fold(self, |value, step| match value {
            Self::Array(elements) => elements.get_mut(step.parse::<usize>().ok()?),
            Self::Struct(fields) => Some(&mut fields.iter_mut().find(|field| field.0 == step)?.1),
            _ => None,
        })
    }

    /// Every field of this name, at any depth, in order. It does not look inside those it finds.
    pub fn find_all(&self, name: &str) -> Vec<&Self> {
        match self {
            Self::Array(elements) => elements.iter().flat_map(|each| each.find_all(name)).collect(),
            Self::Struct(fields) => fields
                .iter()
                .flat_map(
                    |(own, value)| if own == name { vec![value] } else { value.find_all(name) },
                )
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Every field of this name, to change them.
    pub fn find_all_mut(&mut self, name: &str) -> Vec<&mut Self> {
        match self {
            Self::Array(all) => all.iter_mut().flat_map(|each| each.find_all_mut(name)).collect(),
            Self::Struct(fields) => fields
                .iter_mut()
                .flat_map(
                    |(own, value)| if own == name { vec![value] } else { value.find_all_mut(name) },
                )
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Whether some field of this name, at any depth, has this value.
    pub fn contains(&self, name: &str, value: impl Into<Self>) -> bool {
        self.find_all(name).contains(&&value.into())
    }

    /// Whether this is null.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    /// The integer, if this is one.
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The bytes, if this is bytes or a string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { self.as_str().map(str::as_bytes) }
    }

    /// The elements, if this is an array.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(elements) = self { Some(elements) } else { None }
    }
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.', '[', ']']).filter(|step| !step.is_empty())
}

impl Index<&str> for Value {
    type Output = Self;

    #[track_caller]
    fn index(&self, path: &str) -> &Self {
        let Some(part) = self.get(path) else { panic!("there is no {path} in {self:?}") };
        part
    }
}

impl IndexMut<&str> for Value {
    #[track_caller]
    fn index_mut(&mut self, path: &str) -> &mut Self {
        let Some(part) = self.get_mut(path) else { panic!("there is no {path} in the value") };
        part
    }
}

macro_rules! conversions {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }

        impl PartialEq<$source> for Value {
            fn eq(&self, other: &$source) -> bool {
                let other = Self::from(<$source>::clone(other));
                *self == other
            }
        }
    )*};
}

conversions!(
    bool => Bool, i8 => Int, i16 => Int, u16 => Int, i32 => Int, u32 => Int, i64 => Int,
    f64 => Float, &str => String, String => String, &[u8] => Bytes, Vec<u8> => Bytes,
    Vec<Value> => Array
);

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Collects into an array.
impl<T: Into<Self>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Self::Array(elements.into_iter().map(Into::into).collect())
    }
}

// Short enough to read in a failed assertion.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Uuid(id) => write!(f, "{:032x}", u128::from_be_bytes(*id)),
            Self::String(text) => text.fmt(f),
            Self::Bytes(bytes) if bytes.len() > 64 => write!(f, "<{} bytes>", bytes.len()),
            Self::Bytes(bytes) => write!(f, "b\"{}\"", bytes.escape_ascii()),
            Self::Array(elements) => elements.fmt(f),
            Self::Struct(fields) => {
                f.debug_map().entries(fields.iter().map(|field| (&field.0, &field.1))).finish()
            }
        }
    }
}
