//! Requests that only read, where a filter that is left out matches everything.

use klamm::wire::{Api, Field, Value};

/// In an ACL filter, for a type or an operation. The protocol's default, 0, matches nothing.
const ANY: i8 = 1;
/// In a quota filter: any name, but not the default entity.
const ANY_NAME: i8 = 2;

pub(super) fn open_up(api: &Api, version: i16, body: &mut Value) {
    let name = api.name();
    let reads = name.contains("Describe") || name.starts_with("List");
    if !reads && !matches!(name, "Metadata" | "OffsetFetch") {
        return;
    }
    if name == "DescribeAcls" {
        for field in ["ResourceTypeFilter", "PatternTypeFilter", "Operation", "PermissionType"] {
            if body.get(field).is_none() {
                body.set(field, ANY);
            }
        }
    }
    if let ("DescribeClientQuotas", Some(Value::Array(all))) = (name, body.get_mut("Components")) {
        for component in
            all.iter_mut().filter(|it| it.get("Match").or(it.get("MatchType")).is_none())
        {
            component.set("MatchType", ANY_NAME);
        }
    }
    fill_with_null(api.request().fields(), version, body);
}

/// Null means "all", and the protocol's default is an empty name or list, which means "none".
fn fill_with_null(fields: &[Field], version: i16, value: &mut Value) {
    if let Value::Array(elements) = value {
        return elements.iter_mut().for_each(|element| fill_with_null(fields, version, element));
    }
    if !matches!(value, Value::Struct(_)) {
        return;
    }
    for field in fields.iter().filter(|field| field.versions().contains(&version)) {
        match value.get_mut(field.name()) {
            Some(given) => fill_with_null(field.fields(), version, given),
            None if field.is_nullable(version) && !field.default_value(version).is_null() => {
                value.set(field.name(), Value::Null);
            }
            None => {}
        }
    }
}
