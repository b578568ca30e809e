//! Schema resolution, as Avro's specification gives it: a datum is written anew under the reader's schema.

use std::borrow::Cow;

use serde_avro_fast::schema::{LogicalType, Record, RegularType as Type, SchemaKey, SchemaNode};
use serde_json::Value;

use super::AvroSchema;
use super::input::AvroInput;
use super::json::{describe, put_bytes};
use crate::primitive::put_varint;
use crate::schema::Outcome;

impl AvroSchema {
    #[inline]
    pub(in crate::schema) fn resolve<'a>(
        &self,
        writer: &Self,
        payload: &'a [u8],
    ) -> Outcome<Cow<'a, [u8]>> {
        if writer.fingerprint == self.fingerprint {
            return Ok(payload.into());
        }
        let (root, mut output) = (SchemaKey::root(), Vec::with_capacity(2 * payload.len()));
        Resolver { writer, reader: self }.copy(
            root,
            root,
            &mut AvroInput::new(payload),
            &mut output,
        )?;
        Ok(output.into())
    }
}

struct Resolver<'a> {
    writer: &'a AvroSchema,
    reader: &'a AvroSchema,
}

fn has_alias(definition: &Value, name: &str) -> bool {
    let mut aliases =
        definition["aliases"].as_array().into_iter().flatten().flat_map(Value::as_str);
    aliases.any(|alias| alias.rsplit('.').next() == Some(name))
}

/// The same number would mean another amount or time.
fn differ_in_unit(from: &SchemaNode, to: &SchemaNode) -> bool {
    match (&from.logical_type, &to.logical_type) {
        (Some(LogicalType::Decimal(from)), Some(LogicalType::Decimal(to))) => {
            from.scale != to.scale
        }
        (Some(from), Some(to)) => from.as_str() != to.as_str(),
        _ => false,
    }
}

impl Resolver<'_> {
    fn copy(
        &self,
        from: SchemaKey,
        to: SchemaKey,
        input: &mut AvroInput<'_>,
        output: &mut Vec<u8>,
    ) -> Outcome {
        let (old, new) = (&self.writer.nodes[from], &self.reader.nodes[to]);
        let mismatch = || format!("{} cannot be read as {}", describe(old), describe(new));
        match (&old.type_, &new.type_) {
            (Type::Union(union), _) => {
                let variant = *input.choice(&union.variants)?;
                input.nested(|input| self.copy(variant, to, input, output))?;
            }
            (old, Type::Union(union)) => {
                let variants = || union.variants.iter().map(|key| &self.reader.nodes[*key].type_);
                let same = variants().position(|new| self.is_same_type(old, new));
                let index = same.or_else(|| variants().position(|new| is_promoted(old, new)));
                let index = index.ok_or_else(mismatch)?;
                put_varint(output, index as i64);
                self.copy(from, union.variants[index], input, output)?;
            }
            _ if differ_in_unit(old, new) => return Err(mismatch().into()),
            (Type::Null, Type::Null) => {}
            (Type::Boolean, Type::Boolean) => output.extend(input.fixed(1)?),
            (Type::Int, Type::Int) | (Type::Int | Type::Long, Type::Long) => {
                put_varint(output, input.long()?);
            }
            (Type::Int | Type::Long, Type::Float) => {
                output.extend((input.long()? as f32).to_le_bytes())
            }
            (Type::Int | Type::Long, Type::Double) => {
                output.extend((input.long()? as f64).to_le_bytes())
            }
            (Type::Float, Type::Float) => output.extend(input.fixed(4)?),
            (Type::Float, Type::Double) => {
                output.extend(f64::from(f32::from_le_bytes(input.array()?)).to_le_bytes());
            }
            (Type::Double, Type::Double) => output.extend(input.fixed(8)?),
            (Type::Bytes | Type::String, Type::Bytes | Type::String) => {
                put_bytes(output, input.bytes()?)
            }
            (Type::Fixed(old), Type::Fixed(new)) if old.size == new.size => {
                output.extend(input.fixed(old.size)?);
            }
            (Type::Enum(old), Type::Enum(new)) => {
                let symbol = input.choice(&old.symbols)?;
                let find = |symbol: &str| new.symbols.iter().position(|it| it == symbol);
                let default = || find(self.reader.definition(&new.name)["default"].as_str()?);
                let unknown = || format!("the reader's schema lacks the symbol {symbol}");
                put_varint(output, find(symbol).or_else(default).ok_or_else(unknown)? as i64);
            }
            (Type::Array(old), Type::Array(new)) => {
                copy_blocks(input, output, |input, output| {
                    self.copy(old.items, new.items, input, output)
                })?;
            }
            (Type::Map(old), Type::Map(new)) => copy_blocks(input, output, |input, output| {
                put_bytes(output, input.bytes()?);
                self.copy(old.values, new.values, input, output)
            })?,
            (Type::Record(old), Type::Record(new)) => {
                input.nested(|input| self.copy_record(old, new, input, output))?;
            }
            _ => return Err(mismatch().into()),
        }
        Ok(())
    }

    fn is_same_type(&self, old: &Type, new: &Type) -> bool {
        let has_same_name = old.name().zip(new.name()).is_none_or(|(old, new)| {
            old.name() == new.name() || has_alias(self.reader.definition(new), old.name())
        });
        std::mem::discriminant(old) == std::mem::discriminant(new) && has_same_name
    }

    fn copy_record(
        &self,
        old: &Record,
        new: &Record,
        input: &mut AvroInput<'_>,
        output: &mut Vec<u8>,
    ) -> Outcome {
        let definitions = &self.reader.definition(&new.name)["fields"];
        // The reader may have its fields in another order.
        let (mut copies, mut places) = (Vec::new(), vec![None; new.fields.len()]);
        for (hint, field) in old.fields.iter().enumerate() {
            let mut indexes = (hint..new.fields.len()).chain(0..hint.min(new.fields.len()));
            let by_name = indexes.clone().find(|index| new.fields[*index].name == field.name);
            let index =
                by_name.or_else(|| indexes.find(|it| has_alias(&definitions[it], &field.name)));
            let start = copies.len();
            let copied = match index {
                Some(index) => self.copy(field.type_, new.fields[index].type_, input, &mut copies),
                None => {
                    let skipper = Resolver { writer: self.writer, reader: self.writer };
                    skipper.copy(field.type_, field.type_, input, &mut copies)
                }
            };
            copied.map_err(|cause| format!("{}: {cause}", field.name))?;
            index.into_iter().for_each(|index| places[index] = Some(start..copies.len()));
        }
        for (index, place) in places.into_iter().enumerate() {
            match place {
                Some(place) => output.extend(&copies[place]),
                None => self.reader.write_default(new, index, output)?,
            }
        }
        Ok(())
    }
}

fn is_promoted(old: &Type, new: &Type) -> bool {
    matches!(
        (old, new),
        (Type::Int, Type::Long)
            | (Type::Int | Type::Long, Type::Float)
            | (Type::Int | Type::Long | Type::Float, Type::Double)
            | (Type::Bytes | Type::String, Type::Bytes | Type::String)
    )
}

fn copy_blocks(
    input: &mut AvroInput<'_>,
    output: &mut Vec<u8>,
    copy: impl Fn(&mut AvroInput<'_>, &mut Vec<u8>) -> Outcome,
) -> Outcome {
    input.nested(|input| {
        loop {
            let count = input.block()?;
            put_varint(output, count as i64);
            if count == 0 {
                return Ok(());
            }
            (0..count).try_for_each(|_| copy(input, output))?;
        }
    })
}
