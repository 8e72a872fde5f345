//! The sets of fields in `metadata.managedFields`, which Kubernetes calls FieldsV1.
//!
//! A set is a tree of JSON objects. Each key is a step into the object: `f:NAME` to a field, `k:KEYS`
//! to the item of a list with those keys, and `v:VALUE` to the item with that value. A node with no
//! children is in the set itself, and so is one that has the child `.`.

use serde_json::{Map, Value, json};

use crate::json::items;

/// The child that puts its parent in the set.
pub const ITSELF: &str = ".";

/// Each step from a node, with the node that it leads to.
pub fn children(set: &Value) -> impl Iterator<Item = (&String, &Value)> {
    set.as_object().into_iter().flatten().filter(|(step, _)| *step != ITSELF)
}

pub fn is_leaf(set: &Value) -> bool {
    children(set).next().is_none()
}

/// The set that has only `node`, at the end of these steps.
pub fn at(steps: &[&str], node: Value) -> Value {
    steps.iter().rev().fold(node, |below, step| json!({*step: below}))
}

/// Adds `other` to `into`. Null is the set that has nothing.
pub fn unite(into: &mut Value, other: &Value) {
    let (Some(ours), Some(theirs)) = (into.as_object_mut(), other.as_object()) else {
        if into.is_null() {
            *into = other.clone();
        }
        return;
    };
    if ours.is_empty() != theirs.is_empty() {
        ours.insert(ITSELF.into(), json!({}));
    }
    for (key, below) in theirs {
        unite(ours.entry(key).or_insert(Value::Null), below);
    }
}

/// Where one step leads from `value`: the field's name or the item's index, and what is there.
pub fn follow<'a>(step: &str, value: &'a Value) -> Option<(String, &'a Value)> {
    if let Some(name) = step.strip_prefix("f:") {
        return Some((name.into(), value.get(name)?));
    }
    let (index, item) = items(value).enumerate().find(|(_, item)| leads_to(step, item))?;
    Some((index.to_string(), item))
}

/// Whether a step into a list leads to this item.
pub fn leads_to(step: &str, item: &Value) -> bool {
    if let Some(text) = step.strip_prefix("v:") {
        return serde_json::from_str::<Value>(text).is_ok_and(|value| value == *item);
    }
    let keys = step.strip_prefix("k:").and_then(|text| serde_json::from_str(text).ok());
    // A manifest may leave out a port's protocol, which is one of its keys.
    let is_default = |name: &str, key: &Value| name == "protocol" && key == "TCP";
    keys.is_some_and(|keys: Map<String, Value>| {
        keys.iter().all(|(name, key)| item.get(name).map_or(is_default(name, key), |it| it == key))
    })
}

/// The fields of the set that both objects have, with the same values. Null if there is none.
pub fn same_in_both(set: &Value, one: &Value, other: &Value) -> Value {
    let mut same = Value::Null;
    for (step, below) in children(set) {
        let (Some((_, one)), Some((_, other))) = (follow(step, one), follow(step, other)) else {
            continue;
        };
        let is_same_leaf = is_leaf(below) && one == other;
        let below = if is_same_leaf { below.clone() } else { same_in_both(below, one, other) };
        if !below.is_null() {
            same[step] = below;
        }
    }
    if !same.is_null()
        && let Some(itself) = set.get(ITSELF)
    {
        same[ITSELF] = itself.clone();
    }
    same
}
