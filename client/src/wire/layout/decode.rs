//! Bytes to a [`Value`].

use std::ops::Range;

use super::Layout;
use super::place::Place;
use super::walk::{Visitor, WalkEvent};
use crate::error::Result;
use crate::wire::{Limits, Value};

impl Layout {
    /// Reads a message of this version. The value has the fields that the bytes have: those of
    /// other versions and absent tagged fields are left out. A string that is not UTF-8 comes as
    /// [`Value::Bytes`].
    ///
    /// Fails, naming the field, if the bytes are malformed or pass the limit on elements. Bytes
    /// after the message are an error too, except in the consumer protocol, which allows them.
    pub fn decode(&self, bytes: &[u8], version: i16, limits: &Limits) -> Result<Value> {
        let mut tree = Tree::default();
        self.walk(bytes, version, limits, &mut tree)?;
        Ok(tree.root)
    }

    /// Reads one top-level field, and copies nothing else.
    pub(crate) fn decode_field(
        &self,
        bytes: &[u8],
        version: i16,
        limits: &Limits,
        name: &str,
    ) -> Result<Option<Value>> {
        let mut only = OneField { name, tree: Tree::default(), found: false };
        self.walk(bytes, version, limits, &mut only)?;
        Ok(only.found.then_some(only.tree.root))
    }

    /// Reads a message at the start of `bytes`, and gives its length too.
    pub(crate) fn decode_prefix(&self, bytes: &[u8], version: i16) -> Result<(Value, usize)> {
        let mut tree = Tree::default();
        let length = self.walk_prefix(bytes, version, &Limits::default(), &mut tree)?;
        Ok((tree.root, length))
    }
}

#[derive(Default)]
struct Tree {
    /// The arrays and structs that have begun and not ended, outermost first.
    open: Vec<Value>,
    root: Value,
}

impl Visitor for Tree {
    fn visit(&mut self, place: &Place, _: Range<usize>, event: WalkEvent) {
        let value = match event {
            WalkEvent::Bool(flag) => flag.into(),
            WalkEvent::Int(number) => number.into(),
            WalkEvent::Float(number) => number.into(),
            WalkEvent::Uuid(id) => Value::Uuid(id),
            WalkEvent::String(bytes) => {
                str::from_utf8(bytes).map_or_else(|_| bytes.into(), Value::from)
            }
            WalkEvent::Bytes(bytes) => bytes.into(),
            WalkEvent::Null => Value::Null,
            WalkEvent::Array { .. } => return self.open.push(Value::Array(Vec::new())),
            WalkEvent::Struct => return self.open.push(Value::empty()),
            WalkEvent::End => self.open.pop().unwrap_or_default(),
            WalkEvent::UnknownTag(tag, data) => return self.keep_unknown(tag, data),
            WalkEvent::Length { .. }
            | WalkEvent::TagCount(_)
            | WalkEvent::Tag(_)
            | WalkEvent::TagSize(_) => return,
        };
        match (self.open.last_mut(), place) {
            (Some(Value::Array(elements)), _) => elements.push(value),
            (Some(parent), Place::Field(_, name)) => parent.insert((*name).into(), value),
            _ => self.root = value,
        }
    }
}

impl Tree {
    fn keep_unknown(&mut self, tag: u32, data: &[u8]) {
        let Some(parent) = self.open.last_mut() else { return };
        let entry = Value::empty().with("Tag", tag).with("Data", data);
        match parent.get_mut(Value::UNKNOWN_TAGS) {
            Some(Value::Array(entries)) => entries.push(entry),
            _ => parent.insert(Value::UNKNOWN_TAGS.into(), Value::Array(vec![entry])),
        }
    }
}

struct OneField<'a> {
    name: &'a str,
    tree: Tree,
    found: bool,
}

impl Visitor for OneField<'_> {
    fn visit(&mut self, place: &Place, range: Range<usize>, event: WalkEvent) {
        let is_field = matches!(place, Place::Field(Place::Root, name) if *name == self.name);
        if is_field || !self.tree.open.is_empty() {
            self.found = true;
            self.tree.visit(place, range, event);
        }
    }
}
