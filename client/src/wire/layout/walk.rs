//! The one reader of messages. It follows a layout through bytes, checks every length, and tells a
//! visitor what it meets.
//!
//! It allocates nothing, and recurses only as deep as the table nests.

use std::fmt::Display;
use std::ops::Range;

use super::place::Place;
use super::{Field, FieldType, Layout};
use crate::error::{Error, Result};
use crate::primitive;
use crate::wire::Limits;

/// Numbers are small once decoded, so this many in one array count as one element.
const NUMBERS_PER_ELEMENT: usize = 8;

/// What a walk meets. Every byte belongs to exactly one event.
#[derive(Clone, Copy)]
pub(super) enum WalkEvent<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    Uuid([u8; 16]),
    String(&'a [u8]),
    Bytes(&'a [u8]),
    Null,
    /// The length in front of a string or of bytes.
    Length {
        bytes: usize,
        compact: bool,
    },
    Array {
        elements: usize,
        compact: bool,
    },
    Struct,
    /// The end of an array or a struct.
    End,
    TagCount(usize),
    Tag(u32),
    TagSize(usize),
    UnknownTag(u32, &'a [u8]),
}

pub(super) trait Visitor {
    /// Whether arrays of fixed-width values may be jumped over.
    const SKIPS_NUMBERS: bool = false;

    fn visit(&mut self, place: &Place, range: Range<usize>, event: WalkEvent);
}

impl Layout {
    /// Walks a message that must fill `bytes`.
    pub(super) fn walk(
        &self,
        bytes: &[u8],
        version: i16,
        limits: &Limits,
        visitor: &mut impl Visitor,
    ) -> Result<()> {
        let end = self.walk_prefix(bytes, version, limits, visitor)?;
        if end == bytes.len() || self.allows_trailing_bytes() {
            return Ok(());
        }
        let problem = format!("{} bytes follow the last field", bytes.len() - end);
        Err(self.unreadable(version, end, &problem))
    }

    /// Walks a message at the start of `bytes`, and gives its length.
    pub(super) fn walk_prefix(
        &self,
        bytes: &[u8],
        version: i16,
        limits: &Limits,
        visitor: &mut impl Visitor,
    ) -> Result<usize> {
        self.check_version(version).map_err(Error::protocol)?;
        let flexible = self.is_flexible(version);
        let mut walk =
            Walk { bytes, at: 0, told: 0, version, flexible, elements: 0, limits, visitor };
        match walk.structure(self.fields(), &Place::Root) {
            Ok(()) => Ok(walk.at),
            Err(problem) => Err(self.unreadable(version, walk.told, &problem)),
        }
    }

    fn unreadable(&self, version: i16, at: usize, problem: &str) -> Error {
        Error::protocol(format!("cannot read {} v{version} at byte {at}: {problem}", self.name()))
    }
}

/// Boxed, so that the common result fits in registers.
type Walked<T = ()> = std::result::Result<T, Box<str>>;

#[cold]
fn fail<T>(place: &Place, problem: impl Display) -> Walked<T> {
    Err(place.describe(problem).into())
}

struct Walk<'a, V> {
    /// The message, cut off at the end of the tagged field being read.
    bytes: &'a [u8],
    at: usize,
    /// Where the last event ended.
    told: usize,
    version: i16,
    flexible: bool,
    elements: usize,
    limits: &'a Limits,
    visitor: &'a mut V,
}

impl<'a, V: Visitor> Walk<'a, V> {
    fn structure(&mut self, fields: &[Field], place: &Place) -> Walked {
        self.tell(place, WalkEvent::Struct);
        for field in fields {
            if field.tag.is_none() && field.versions().contains(&self.version) {
                self.field(field, &Place::Field(place, field.name))?;
            }
        }
        if self.flexible {
            let count = self.varint(place)? as usize;
            self.count(place, count, count, "tagged fields")?;
            self.tell(place, WalkEvent::TagCount(count));
            for _ in 0..count {
                self.tagged_field(fields, place)?;
            }
        }
        self.tell(place, WalkEvent::End);
        Ok(())
    }

    fn tagged_field(&mut self, fields: &[Field], parent: &Place) -> Walked {
        let tag = self.varint(parent)?;
        let known = fields
            .iter()
            .find(|field| field.tag == Some(tag) && field.versions().contains(&self.version));
        let place = &known.map_or(*parent, |field| Place::Field(parent, field.name));
        self.tell(place, WalkEvent::Tag(tag));
        let size = self.varint(place)? as usize;
        self.tell(place, WalkEvent::TagSize(size));
        let data = self.take(place, size)?;
        let Some(field) = known else {
            self.tell(place, WalkEvent::UnknownTag(tag, data));
            return Ok(());
        };

        // The typed decoder reads a known tag in place and ignores its stated size. Unless the two
        // agree, it would go on to read other bytes than those checked here.
        let (whole, end) = (self.bytes, self.at);
        (self.bytes, self.at) = (&whole[..end], end - size);
        self.field(field, place)?;
        self.bytes = whole;
        if self.at < end {
            return fail(place, format_args!("is shorter than its stated {size} bytes"));
        }
        Ok(())
    }

    #[inline]
    fn field(&mut self, field: &Field, place: &Place) -> Walked {
        let nullable = field.is_nullable(self.version);
        if field.array {
            self.array(field, nullable, place)
        } else {
            self.one(field, nullable, place)
        }
    }

    fn array(&mut self, field: &Field, nullable: bool, place: &Place) -> Walked {
        let Some(elements) = self.length(place, self.flexible, 4)? else {
            return self.null(place, nullable);
        };
        let width = field.kind.width();
        let weight = if width.is_some() { elements / NUMBERS_PER_ELEMENT } else { elements };
        self.count(place, elements, weight, "elements")?;
        self.tell(place, WalkEvent::Array { elements, compact: self.flexible });
        if let Some(width) = width.filter(|_| V::SKIPS_NUMBERS) {
            self.take(place, elements.saturating_mul(width))?;
        } else {
            for index in 0..elements {
                self.one(field, false, &Place::Element(place, index))?;
            }
        }
        self.tell(place, WalkEvent::End);
        Ok(())
    }

    #[inline]
    fn one(&mut self, field: &Field, nullable: bool, place: &Place) -> Walked {
        let event = match field.kind {
            FieldType::Bool => WalkEvent::Bool(self.fixed(place)? != [0]),
            FieldType::Int8 => WalkEvent::Int(i8::from_be_bytes(self.fixed(place)?).into()),
            FieldType::Int16 => WalkEvent::Int(i16::from_be_bytes(self.fixed(place)?).into()),
            FieldType::Uint16 => WalkEvent::Int(u16::from_be_bytes(self.fixed(place)?).into()),
            FieldType::Int32 => WalkEvent::Int(i32::from_be_bytes(self.fixed(place)?).into()),
            FieldType::Int64 => WalkEvent::Int(i64::from_be_bytes(self.fixed(place)?)),
            FieldType::Float64 => WalkEvent::Float(f64::from_be_bytes(self.fixed(place)?)),
            FieldType::Uuid => WalkEvent::Uuid(self.fixed(place)?),
            FieldType::String | FieldType::Bytes | FieldType::Records => {
                let text = matches!(field.kind, FieldType::String);
                let compact = self.flexible && !field.never_compact;
                let bytes = match self.length(place, compact, if text { 2 } else { 4 })? {
                    Some(bytes) => bytes,
                    // Azure Event Hubs writes null for bytes that it has nothing to put in.
                    None if !nullable && matches!(field.kind, FieldType::Bytes) => 0,
                    None => return self.null(place, nullable),
                };
                self.tell(place, WalkEvent::Length { bytes, compact });
                let data = self.take(place, bytes)?;
                if text { WalkEvent::String(data) } else { WalkEvent::Bytes(data) }
            }
            FieldType::Struct(fields) if !nullable => return self.structure(fields, place),
            FieldType::Struct(fields) => match self.fixed(place)? {
                [1] => return self.structure(fields, place),
                [marker] if marker == field.null_marker() => WalkEvent::Null,
                [marker] => return fail(place, format_args!("has the null marker {marker}")),
            },
        };
        self.tell(place, event);
        Ok(())
    }

    /// `None` is null.
    fn length(&mut self, place: &Place, compact: bool, width: usize) -> Walked<Option<usize>> {
        let length = match width {
            _ if compact => i64::from(self.varint(place)?) - 1,
            2 => i16::from_be_bytes(self.fixed(place)?).into(),
            _ => i32::from_be_bytes(self.fixed(place)?).into(),
        };
        match length {
            0.. => Ok(Some(length as usize)),
            -1 => Ok(None),
            _ => fail(place, format_args!("has the length {length}")),
        }
    }

    fn null(&mut self, place: &Place, nullable: bool) -> Walked {
        if !nullable {
            return fail(place, "must not be null");
        }
        self.tell(place, WalkEvent::Null);
        Ok(())
    }

    fn count(&mut self, place: &Place, count: usize, weight: usize, what: &str) -> Walked {
        let (left, limit) = (self.bytes.len() - self.at, self.limits.elements);
        if count > left {
            return fail(place, format_args!("claims {count} {what}, but {left} bytes are left"));
        }
        self.elements = self.elements.saturating_add(weight);
        if self.elements > limit {
            let limit = format!("the limit of {limit} in a message (Limits::max_elements)");
            return fail(place, format_args!("has {count} {what}, which passes {limit}"));
        }
        Ok(())
    }

    fn varint(&mut self, place: &Place) -> Walked<u32> {
        // The typed decoder stops after five bytes, whether or not the number ends there.
        let window = &self.bytes[self.at..self.bytes.len().min(self.at + 5)];
        let mut rest = window;
        match primitive::take_unsigned_varint(&mut rest).map(u32::try_from) {
            Some(Ok(number)) => {
                self.at += window.len() - rest.len();
                Ok(number)
            }
            _ if window.len() < 5 => fail(place, "is cut off at a varint"),
            _ => fail(place, "has a varint of more than 32 bits"),
        }
    }

    #[inline]
    fn fixed<const N: usize>(&mut self, place: &Place) -> Walked<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(place, N)?);
        Ok(array)
    }

    #[inline]
    fn take(&mut self, place: &Place, length: usize) -> Walked<&'a [u8]> {
        let rest = &self.bytes[self.at..];
        let Some(taken) = rest.get(..length) else {
            return fail(place, format_args!("needs {length} bytes, but {} are left", rest.len()));
        };
        self.at += length;
        Ok(taken)
    }

    #[inline]
    fn tell(&mut self, place: &Place, event: WalkEvent) {
        self.visitor.visit(place, self.told..self.at, event);
        self.told = self.at;
    }
}
