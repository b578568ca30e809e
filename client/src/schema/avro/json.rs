//! Avro as plain JSON, with no wrapper around a union's value.
//!
//! As in a schema's defaults, bytes are a string with one character for each. A decimal is a string of
//! digits, and so are the numbers that JSON lacks, such as `NaN`.

use serde_avro_fast::schema::{
    Decimal, LogicalType, Record, RegularType as Type, SchemaKey, SchemaNode,
};
use serde_json::{Map, Value};

use super::input::AvroInput;
use super::{AvroSchema, MOST_NESTING};
use crate::primitive::put_varint;
use crate::schema::Outcome;

/// Unions of records in one another can take exponential time to try.
const MOST_FAILED_VARIANTS: usize = 1_000_000;

pub(super) fn put_bytes(output: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(output, bytes.len() as i64);
    output.extend(bytes);
}

pub(super) fn describe(node: &SchemaNode) -> String {
    match (&node.logical_type, &node.type_) {
        (Some(LogicalType::Decimal(it)), _) => format!("decimal({}, {})", it.precision, it.scale),
        (Some(logical), _) => logical.as_str().into(),
        (None, Type::Enum(it)) => format!("{} ({})", it.name.name(), it.symbols.join(", ")),
        (None, Type::Record(it)) => it.name.name().into(),
        (None, Type::Fixed(it)) => format!("fixed({})", it.size),
        (None, other) => format!("{other:?}").to_lowercase().split('(').take(1).collect(),
    }
}

impl AvroSchema {
    pub(in crate::schema) fn read_json(&self, payload: &[u8]) -> Outcome<Value> {
        self.read(SchemaKey::root(), &mut AvroInput::new(payload))
    }

    fn read(&self, key: SchemaKey, input: &mut AvroInput<'_>) -> Outcome<Value> {
        let node = &self.nodes[key];
        let bytes = |bytes: &[u8]| match &node.logical_type {
            Some(LogicalType::Decimal(decimal)) => read_decimal(bytes, decimal),
            _ => Ok(String::from_iter(bytes.iter().map(|byte| char::from(*byte))).into()),
        };
        let float = |text: String| {
            text.parse::<f64>().ok().filter(|it| it.is_finite()).map_or(text.into(), Value::from)
        };
        input.nested(|input| {
            Ok(match &node.type_ {
                Type::Null => Value::Null,
                Type::Boolean => (input.array()? != [0]).into(),
                Type::Int | Type::Long => input.long()?.into(),
                // By way of text, 0.1 does not become 0.10000000149.
                Type::Float => float(f32::from_le_bytes(input.array()?).to_string()),
                Type::Double => float(f64::from_le_bytes(input.array()?).to_string()),
                Type::Bytes => bytes(input.bytes()?)?,
                Type::Fixed(fixed) => bytes(input.fixed(fixed.size)?)?,
                Type::String => str::from_utf8(input.bytes()?)?.into(),
                Type::Enum(it) => input.choice(&it.symbols)?.as_str().into(),
                Type::Union(union) => self.read(*input.choice(&union.variants)?, input)?,
                Type::Array(array) => {
                    read_blocks(input, |input| self.read(array.items, input))?.into()
                }
                Type::Map(map) => Value::from_iter(read_blocks(input, |input| {
                    Ok((str::from_utf8(input.bytes()?)?.to_owned(), self.read(map.values, input)?))
                })?),
                Type::Record(record) => {
                    let fields = record.fields.iter().map(|field| {
                        let value = self.read(field.type_, input);
                        Ok((
                            field.name.clone(),
                            value.map_err(|it| format!("{}: {it}", field.name))?,
                        ))
                    });
                    fields.collect::<Outcome<Map<_, _>>>()?.into()
                }
            })
        })
    }

    pub(in crate::schema) fn write_json(&self, value: &Value, output: &mut Vec<u8>) -> Outcome {
        JsonWriter::new(self, output).write(SchemaKey::root(), value)
    }

    pub(super) fn write_default(
        &self,
        record: &Record,
        index: usize,
        output: &mut Vec<u8>,
    ) -> Outcome {
        JsonWriter::new(self, output).write_default(record, index)
    }
}

fn read_blocks<T>(
    input: &mut AvroInput<'_>,
    read: impl Fn(&mut AvroInput<'_>) -> Outcome<T>,
) -> Outcome<Vec<T>> {
    let mut items = Vec::new();
    while let count @ 1.. = input.block()? {
        (0..count).try_for_each(|_| read(input).map(|item| items.push(item)))?;
    }
    Ok(items)
}

fn read_decimal(bytes: &[u8], decimal: &Decimal) -> Outcome<Value> {
    let sign = i128::from(bytes.first().map_or(0, |first| *first as i8) >> 7);
    let unscaled =
        bytes.iter().try_fold(sign, |all, byte| all.checked_mul(256)?.checked_add((*byte).into()));
    let unscaled =
        unscaled.filter(|_| decimal.scale <= 38).ok_or("a decimal has over 38 digits")?;
    let scale = decimal.scale as usize;
    let digits = format!("{:01$}", unscaled.unsigned_abs(), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, point) = (if unscaled < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Ok(format!("{sign}{whole}{point}{fraction}").into())
}

/// In as few bytes as hold it, or in `size`. `None` if digits would be lost.
fn write_decimal(value: &Value, decimal: &Decimal, size: Option<usize>) -> Option<Vec<u8>> {
    let text = value.as_str().map(str::to_owned).or(value.as_number().map(|it| it.to_string()))?;
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let (fraction, scale) = (fraction.trim_end_matches('0'), decimal.scale.min(64) as usize);
    let is_sound = fraction.len() <= scale && whole.ends_with(|it: char| it.is_ascii_digit());
    let unscaled: i128 = format!("{whole}{fraction:0<scale$}").parse().ok().filter(|_| is_sound)?;
    let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
    let needed = (128 - sign_bits as usize) / 8 + 1;
    let fits = unscaled.unsigned_abs().to_string().len() <= decimal.precision;
    let size =
        Some(size.unwrap_or(needed)).filter(|size| fits && (needed..=1024).contains(size))?;
    let byte = |index: usize| (unscaled >> (8 * index).min(127)) as u8;
    Some((0..size).rev().map(byte).collect())
}

struct JsonWriter<'a> {
    schema: &'a AvroSchema,
    output: &'a mut Vec<u8>,
    /// A default gives a decimal as its bytes.
    is_in_default: bool,
    depth: usize,
    failed_variants: usize,
}

impl<'a> JsonWriter<'a> {
    fn new(schema: &'a AvroSchema, output: &'a mut Vec<u8>) -> Self {
        Self { schema, output, is_in_default: false, depth: 0, failed_variants: 0 }
    }

    fn write(&mut self, key: SchemaKey, value: &Value) -> Outcome {
        if self.depth > MOST_NESTING || self.failed_variants > MOST_FAILED_VARIANTS {
            return Err("it is nested too deeply".into());
        }
        self.depth += 1;
        let node = &self.schema.nodes[key];
        let written = match (&node.type_, value) {
            (Type::Union(union), _) => self.write_union(&union.variants, value),
            (Type::Record(record), Value::Object(fields)) => self.write_record(record, fields),
            (Type::Array(array), Value::Array(items)) => {
                self.write_block(items.iter(), |this, item| this.write(array.items, item))
            }
            (Type::Map(map), Value::Object(entries)) => {
                self.write_block(entries.iter(), |this, (name, value)| {
                    put_bytes(this.output, name.as_bytes());
                    this.write(map.values, value)
                })
            }
            _ => self.write_scalar(node, value).ok_or_else(|| {
                format!("{:.100} does not fit the type {}", value.to_string(), describe(node))
                    .into()
            }),
        };
        self.depth -= 1;
        written
    }

    fn write_scalar(&mut self, node: &SchemaNode, value: &Value) -> Option<()> {
        let bytes = |size: Option<usize>| match &node.logical_type {
            Some(LogicalType::Decimal(it)) if !self.is_in_default => write_decimal(value, it, size),
            _ => value.as_str()?.chars().map(|it| u8::try_from(it).ok()).collect(),
        };
        let not_finite = || value.as_str()?.parse::<f64>().ok().filter(|it| !it.is_finite());
        let float = || value.as_f64().or_else(not_finite);
        match &node.type_ {
            Type::Null => value.as_null()?,
            Type::Boolean => self.output.push(value.as_bool()?.into()),
            Type::Int => put_varint(self.output, i32::try_from(value.as_i64()?).ok()?.into()),
            Type::Long => put_varint(self.output, value.as_i64()?),
            Type::Float => self.output.extend((float()? as f32).to_le_bytes()),
            Type::Double => self.output.extend(float()?.to_le_bytes()),
            Type::String => put_bytes(self.output, value.as_str()?.as_bytes()),
            Type::Bytes => {
                let bytes = bytes(None)?;
                put_bytes(self.output, &bytes);
            }
            Type::Fixed(fixed) => {
                let bytes = bytes(Some(fixed.size)).filter(|it| it.len() == fixed.size)?;
                self.output.extend(bytes);
            }
            Type::Enum(it) => {
                put_varint(self.output, it.symbols.iter().position(|it| value == it)? as i64)
            }
            Type::Union(_) | Type::Record(_) | Type::Array(_) | Type::Map(_) => return None,
        }
        Some(())
    }

    /// Takes the first variant that fits.
    fn write_union(&mut self, variants: &[SchemaKey], value: &Value) -> Outcome {
        let (start, mut problems) = (self.output.len(), Vec::new());
        for (index, variant) in (0..).zip(variants) {
            if matches!(self.schema.nodes[*variant].type_, Type::Null) && !value.is_null() {
                continue;
            }
            put_varint(self.output, index);
            let Err(problem) = self.write(*variant, value) else { return Ok(()) };
            self.output.truncate(start);
            self.failed_variants += usize::from(value.is_object() || value.is_array());
            problems.push(format!("{:.300}", problem.to_string()));
        }
        Err(if problems.is_empty() {
            "it must be null".into()
        } else {
            problems.join(", and ").into()
        })
    }

    fn write_record(&mut self, record: &Record, given: &Map<String, Value>) -> Outcome {
        if let Some(name) =
            given.keys().find(|name| record.fields.iter().all(|it| it.name != **name))
        {
            return Err(format!("{} has no field {name:?}", record.name.name()).into());
        }
        record.fields.iter().enumerate().try_for_each(|(index, field)| {
            match given.get(&field.name) {
                Some(value) => self
                    .write(field.type_, value)
                    .map_err(|it| format!("{}: {it}", field.name).into()),
                None => self.write_default(record, index),
            }
        })
    }

    fn write_default(&mut self, record: &Record, index: usize) -> Outcome {
        let field = &record.fields[index];
        let default = self.schema.definition(&record.name)["fields"][index].get("default");
        let default =
            default.ok_or_else(|| format!("{} is missing, and has no default", field.name))?;
        let was_in_default = std::mem::replace(&mut self.is_in_default, true);
        let written = self.write(field.type_, default);
        self.is_in_default = was_in_default;
        written.map_err(|cause| format!("the default of {}: {cause}", field.name).into())
    }

    fn write_block<T>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Outcome,
    ) -> Outcome {
        if items.len() > 0 {
            put_varint(self.output, items.len() as i64);
        }
        items.try_for_each(|item| write(self, item))?;
        self.output.push(0);
        Ok(())
    }
}
