//! The values in one object that a schema would not keep.

use std::collections::BTreeSet;

use kube_core::ObjectMeta;
use serde_json::{Value, json};

use super::kept::{Kept, RESOURCE_FIELDS};
use crate::json::{CUT_MARK, items};

/// The fields of `object`, which was read by the schema `old`, that `new` loses.
pub(super) fn lost_values(object: &Value, old: &Value, new: &Value) -> BTreeSet<String> {
    let mut lost = BTreeSet::new();
    check("", object, Some(Kept::of(old)), Kept::of(new), &mut lost);
    lost
}

fn check(path: &str, value: &Value, old: Option<Kept>, new: Kept, lost: &mut BTreeSet<String>) {
    if matches!(new, Kept::Everything) {
        return;
    }
    let (was, is) = (old.map_or(&Value::Null, Kept::schema), new.schema());
    if value == CUT_MARK {
        lost.insert(format!("{path} (nested too deeply to compare)"));
    } else if value.is_null() {
        if is.is_object() && is["nullable"] != true {
            lost.insert(format!("{path} (when null)"));
        }
    } else if type_of(was) != type_of(is) && !has_type(value, type_of(is)) {
        lost.insert(format!("{path} ({}, now {})", type_of(was), type_of(is)));
    } else if value.is_array() {
        // With no schema for them, the items of an open list keep all their fields, and others none.
        let undescribed = if new.is_open() { Kept::Everything } else { Kept::of(&Value::Null) };
        let new_items = new.items().unwrap_or(undescribed);
        for item in items(value) {
            check(&format!("{path}[]"), item, old.and_then(Kept::items), new_items, lost);
        }
    } else {
        check_fields(path, value, old, new, lost);
    }
}

fn check_fields(
    path: &str,
    value: &Value,
    old: Option<Kept>,
    new: Kept,
    lost: &mut BTreeSet<String>,
) {
    let is_resource = path.is_empty() || new.keeps_type_and_metadata();
    for (name, value) in value.as_object().into_iter().flatten() {
        if is_resource && RESOURCE_FIELDS.contains(&name.as_str()) {
            let was_resource = path.is_empty() || old.is_some_and(Kept::keeps_type_and_metadata);
            if name == "metadata" && !was_resource && !is_object_meta(value) {
                lost.insert(format!("{path}.metadata (what a resource's metadata cannot hold)"));
            }
            continue;
        }
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        let old = old.and_then(|old| old.field(name));
        match new.field(name) {
            Some(new) => check(&path, value, old, new, lost),
            // It is stored like any other value, but its owner may never have chosen it.
            None if old.is_some_and(|old| old.schema().get("default") == Some(value)) => {
                lost.insert(format!("{path} (at its default)"));
            }
            None => {
                lost.insert(path);
            }
        }
    }
}

fn is_object_meta(value: &Value) -> bool {
    serde_json::from_value::<ObjectMeta>(value.clone()).is_ok_and(|kept| json!(kept) == *value)
}

fn type_of(schema: &Value) -> &str {
    let otherwise =
        if schema["x-kubernetes-int-or-string"] == true { "int-or-string" } else { "any" };
    schema["type"].as_str().unwrap_or(otherwise)
}

fn has_type(value: &Value, type_: &str) -> bool {
    match type_ {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64(),
        "number" => value.is_number(),
        "int-or-string" => value.is_i64() || value.is_string(),
        _ => true,
    }
}
