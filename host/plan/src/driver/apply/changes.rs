//! How two versions of an object differ, field by field.

use std::collections::BTreeSet;

use kube_core::DynamicObject;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{json, metadata::LAST_APPLIED};

/// What stands in place of each value of a Secret. Its annotations may hold copies of its data.
const HIDDEN: &str = "(hidden)";

/// One field that differs. A value is null where the field is missing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    /// Such as `spec.template.spec.containers[driver].image`.
    pub field: String,
    pub old: Value,
    pub new: Value,
}

/// The changes in all that a manifest can set. They hold no value of a Secret.
pub fn between(old: &DynamicObject, new: &DynamicObject) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare("", &content(old), &content(new), &mut changes);
    if old.types.as_ref().is_none_or(|types| types.kind == "Secret") {
        let values = changes.iter_mut().flat_map(|change| [&mut change.old, &mut change.new]);
        values.filter(|value| !value.is_null()).for_each(|value| *value = HIDDEN.into());
    }
    changes
}

fn content(object: &DynamicObject) -> Value {
    let mut object = object.clone();
    let metadata = &mut object.metadata;
    (metadata.managed_fields, metadata.resource_version, metadata.generation) = (None, None, None);
    // A DaemonSet counts its templates in the second.
    for derived in [LAST_APPLIED, "deprecated.daemonset.template.generation"] {
        metadata.annotations.get_or_insert_default().remove(derived);
    }
    json::remove(&mut object.data, "/status");
    json!(object)
}

fn compare(path: &str, old: &Value, new: &Value, changes: &mut Vec<FieldChange>) {
    if old == new {
        return;
    }
    let found = changes.len();
    // An item that comes or goes reads better whole.
    let is_whole_item = path.ends_with(']') && (old.is_null() || new.is_null());
    if let (Some(old_keys), Some(new_keys), false) = (keys(old), keys(new), is_whole_item) {
        for name in old_keys.union(&new_keys) {
            let path = if path.is_empty() { (*name).to_owned() } else { format!("{path}.{name}") };
            compare(&path, &old[name], &new[name], changes);
        }
    } else if let (Some(old_names), Some(new_names)) = (names(old), names(new)) {
        for name in old_names.union(&new_names) {
            compare(&format!("{path}[{name}]"), named(old, name), named(new, name), changes);
        }
    }
    // Its parts may differ only in their order.
    if changes.len() == found {
        changes.push(FieldChange { field: path.into(), old: old.clone(), new: new.clone() });
    }
}

/// The keys of a map. A missing one has none.
fn keys(value: &Value) -> Option<BTreeSet<&str>> {
    match value {
        Value::Null => Some(BTreeSet::new()),
        Value::Object(fields) => Some(fields.keys().map(String::as_str).collect()),
        _ => None,
    }
}

/// The names of a list's items, if each has one of its own. A missing list has none.
fn names(list: &Value) -> Option<BTreeSet<&str>> {
    let names: BTreeSet<_> = json::items(list).filter_map(|item| item["name"].as_str()).collect();
    let has_all = list.is_null() || list.as_array().is_some_and(|items| items.len() == names.len());
    if has_all { Some(names) } else { None }
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    json::items(list).find(|item| item["name"] == name).unwrap_or(&Value::Null)
}
