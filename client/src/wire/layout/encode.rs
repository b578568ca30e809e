//! A [`Value`] to bytes.

use super::place::Place;
use super::{Field, FieldType, Layout};
use crate::error::{Error, Result};
use crate::primitive::put_unsigned_varint;
use crate::wire::Value;

impl Layout {
    /// Writes a message of this version. A missing field takes its default, or is left out if it
    /// is tagged.
    ///
    /// Fails, naming the field, on a name that this version lacks, on a value of the wrong type,
    /// and on one that does not fit.
    pub fn encode(&self, value: &Value, version: i16) -> Result<Vec<u8>> {
        self.check_version(version).map_err(Error::invalid_input)?;
        let mut writer = Writer { out: Vec::new(), version, flexible: self.is_flexible(version) };
        writer.structure(self.fields(), value, &Place::Root).map_err(|problem| {
            Error::invalid_input(format!("cannot write {} v{version}: {problem}", self.name()))
        })?;
        Ok(writer.out)
    }
}

type Encoded<T = ()> = std::result::Result<T, String>;

struct Writer {
    out: Vec<u8>,
    version: i16,
    flexible: bool,
}

impl Writer {
    fn structure(&mut self, fields: &[Field], value: &Value, place: &Place) -> Encoded {
        let Value::Struct(given) = value else { return Err(mismatch(place, "a struct", value)) };
        let version = self.version;
        let fields = fields.iter().filter(|field| field.versions().contains(&version));
        for (name, _) in given {
            let known = fields.clone().any(|field| field.name == name);
            if !(known || self.flexible && name == Value::UNKNOWN_TAGS) {
                let names = fields.map(Field::name).collect::<Vec<_>>().join(", ");
                return Err(place.describe(format_args!("has no field {name:?}, only {names}")));
            }
        }

        let mut tagged = unknown_tags(value, place)?;
        for field in fields {
            let place = &Place::Field(place, field.name);
            match (field.tag, value.get(field.name)) {
                (None, Some(value)) => self.field(field, value, place)?,
                (None, None) => self.field(field, &field.default_value(version), place)?,
                (Some(tag), Some(value)) => {
                    let mut inner = Self { out: Vec::new(), ..*self };
                    inner.field(field, value, place)?;
                    tagged.push((tag, inner.out));
                }
                (Some(_), None) => {}
            }
        }
        if self.flexible {
            tagged.sort_by_key(|(tag, _)| *tag);
            put_unsigned_varint(&mut self.out, tagged.len() as u64);
            for (tag, data) in tagged {
                put_unsigned_varint(&mut self.out, tag.into());
                put_unsigned_varint(&mut self.out, data.len() as u64);
                self.out.extend(data);
            }
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, value: &Value, place: &Place) -> Encoded {
        let nullable = field.is_nullable(self.version);
        match value {
            _ if !field.array => self.one(field, value, nullable, place),
            Value::Null if nullable => self.length(None, self.flexible, 4, place),
            Value::Array(elements) => {
                self.length(Some(elements.len()), self.flexible, 4, place)?;
                elements.iter().enumerate().try_for_each(|(index, element)| {
                    self.one(field, element, false, &Place::Element(place, index))
                })
            }
            _ => Err(mismatch(place, "an array", value)),
        }
    }

    fn one(&mut self, field: &Field, value: &Value, nullable: bool, place: &Place) -> Encoded {
        use FieldType as Type;
        match (field.kind, value) {
            (Type::Bool, Value::Bool(flag)) => self.out.push(u8::from(*flag)),
            (Type::Int8, &Value::Int(n)) => self.out.extend(fit::<i8>(n, place)?.to_be_bytes()),
            (Type::Int16, &Value::Int(n)) => self.out.extend(fit::<i16>(n, place)?.to_be_bytes()),
            (Type::Uint16, &Value::Int(n)) => self.out.extend(fit::<u16>(n, place)?.to_be_bytes()),
            (Type::Int32, &Value::Int(n)) => self.out.extend(fit::<i32>(n, place)?.to_be_bytes()),
            (Type::Int64, &Value::Int(n)) => self.out.extend(n.to_be_bytes()),
            (Type::Float64, &Value::Int(n)) => self.out.extend((n as f64).to_be_bytes()),
            (Type::Float64, Value::Float(n)) => self.out.extend(n.to_be_bytes()),
            (Type::Uuid, Value::Uuid(id)) => self.out.extend(id),
            (Type::String | Type::Bytes | Type::Records, _)
                if value.as_bytes().is_some() || nullable && value.is_null() =>
            {
                let bytes = value.as_bytes();
                let compact = self.flexible && !field.never_compact;
                let width = if matches!(field.kind, Type::String) { 2 } else { 4 };
                self.length(bytes.map(<[u8]>::len), compact, width, place)?;
                self.out.extend(bytes.unwrap_or_default());
            }
            (Type::Struct(_), Value::Null) if nullable => self.out.push(field.null_marker()),
            (Type::Struct(fields), _) => {
                self.out.extend(nullable.then_some(1));
                self.structure(fields, value, place)?;
            }
            (kind, _) => return Err(mismatch(place, &format!("of type {kind}"), value)),
        }
        Ok(())
    }

    fn length(
        &mut self,
        length: Option<usize>,
        compact: bool,
        width: usize,
        place: &Place,
    ) -> Encoded {
        let length = length.map_or(-1, |length| length as i64);
        let most: i64 = if width == 2 { i16::MAX.into() } else { i32::MAX.into() };
        if length > most {
            return Err(place.describe(format_args!("is {length} long, and the most is {most}")));
        }
        if compact {
            put_unsigned_varint(&mut self.out, (length + 1) as u64);
        } else {
            self.out.extend(&length.to_be_bytes()[8 - width..]);
        }
        Ok(())
    }
}

fn unknown_tags(parent: &Value, place: &Place) -> Encoded<Vec<(u32, Vec<u8>)>> {
    let Some(entries) = parent.get(Value::UNKNOWN_TAGS) else { return Ok(Vec::new()) };
    let read = |entry: &Value| {
        let tag = entry.get("Tag")?.as_int()?.try_into().ok()?;
        Some((tag, entry.get("Data")?.as_bytes()?.to_vec()))
    };
    entries.as_array().and_then(|entries| entries.iter().map(read).collect()).ok_or_else(|| {
        Place::Field(place, Value::UNKNOWN_TAGS).describe("must be an array of Tag and Data")
    })
}

fn fit<T: TryFrom<i64>>(number: i64, place: &Place) -> Encoded<T> {
    let bits = size_of::<T>() * 8;
    let problem = |_| place.describe(format_args!("has {bits} bits and cannot hold {number}"));
    number.try_into().map_err(problem)
}

fn mismatch(place: &Place, wanted: &str, found: &Value) -> String {
    let found = match found {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Int(_) => "an integer",
        Value::Float(_) => "a float",
        Value::Uuid(_) => "a uuid",
        Value::String(_) => "a string",
        Value::Bytes(_) => "bytes",
        Value::Array(_) => "an array",
        Value::Struct(_) => "a struct",
    };
    place.describe(format_args!("must be {wanted}, not {found}"))
}
