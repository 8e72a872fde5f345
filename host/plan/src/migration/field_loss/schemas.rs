//! The fields that one schema allows and another does not.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::kept::{Kept, RESOURCE_FIELDS};
use crate::json::is_cut;

/// Whether `new` only adds fields to `old`, so that no object needs to be looked at.
pub(super) fn only_adds(old: &Value, new: &Value) -> bool {
    const SHAPE: [&str; 5] = [
        "type",
        "nullable",
        "x-kubernetes-embedded-resource",
        "x-kubernetes-int-or-string",
        "x-kubernetes-preserve-unknown-fields",
    ];
    if !old.is_object() || !new.is_object() {
        return old == new;
    }
    let fields = |schema: &Value| schema["properties"].as_object().map_or(0, Map::len);
    // A field that is added to an open object may be there already, with another shape.
    let is_closed = !Kept::of(old).is_open() && old["additionalProperties"].is_null();
    let mut old_fields = old["properties"].as_object().into_iter().flatten();
    SHAPE.iter().all(|key| old[key] == new[key])
        && ["items", "additionalProperties"].iter().all(|key| only_adds(&old[key], &new[key]))
        && old_fields.all(|(name, field)| only_adds(field, &new["properties"][name]))
        && (is_closed || fields(old) == fields(new))
}

/// The fields that `new` lacks, for objects that cannot be looked at.
pub(super) fn lost_fields(old: &Value, new: &Value) -> Vec<String> {
    let mut lost = Vec::new();
    compare("", Kept::of(old), Kept::of(new), &mut lost);
    if is_cut(old) {
        lost.push("perhaps some that are nested too deeply to compare".into());
    }
    lost
}

/// Adds to `lost` the path of everything at or below `path` that `old` keeps and `new` does not.
fn compare(path: &str, old: Kept, new: Kept, lost: &mut Vec<String>) {
    if matches!(new, Kept::Everything) {
        return;
    }
    let (was, is) = (old.schema(), new.schema());
    // The server prunes a null that the schema does not allow.
    if was["nullable"] == true && is["nullable"] != true {
        lost.push(format!("{path} (when null)"));
    }
    // The value stays, but the object's managedFields are wiped and it can no longer be applied.
    if let Some((was, is)) = was["type"].as_str().zip(is["type"].as_str())
        && was != is
        && (was, is) != ("integer", "number")
    {
        return lost.push(format!("{path} ({was}, now {is})"));
    }
    let mut descend = |name: &str, old: Option<Kept>, new: Option<Kept>| {
        let path = if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        match (old, new) {
            (Some(old), Some(new)) => compare(&path, old, new, lost),
            (Some(_), None) => lost.push(path),
            (None, _) => {}
        }
    };

    let described =
        [old, new].into_iter().filter_map(|kept| kept.schema()["properties"].as_object());
    let mut names: BTreeSet<_> =
        described.flat_map(|fields| fields.keys().map(String::as_str)).collect();
    if old.keeps_type_and_metadata() {
        names.extend(RESOURCE_FIELDS);
    }
    for name in names {
        let is_resource_field = RESOURCE_FIELDS.contains(&name);
        if is_resource_field && (path.is_empty() || new.keeps_type_and_metadata()) {
            continue;
        }
        let kept_before = if !is_resource_field || !old.keeps_type_and_metadata() {
            old.field(name)
        } else if name == "metadata" {
            Some(Kept::Everything)
        } else {
            Some(Kept::of(&Value::Null))
        };
        descend(name, kept_before, new.field(name));
    }
    // A scalar has no keys to lose, and an array is compared by its items.
    let holds_keys =
        |kept: Kept| kept.schema()["type"].as_str().is_none_or(|type_| type_ == "object");
    let is_untyped = old.schema().get("type").is_none();
    if holds_keys(old) && (!is_untyped || holds_keys(new)) {
        descend("*", old.other_fields(), new.other_fields());
    }

    let old_items = old.items().or((is_untyped && old.is_open()).then_some(Kept::Everything));
    if let Some((old_items, new_items)) = old_items.zip(new.items()) {
        compare(&format!("{path}[]"), old_items, new_items, lost);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(fields: Value) -> Value {
        json!({"type": "object", "properties": fields})
    }

    fn open(mut schema: Value) -> Value {
        schema["x-kubernetes-preserve-unknown-fields"] = true.into();
        schema
    }

    fn lost_in_spec(old: Value, new: Value) -> Vec<String> {
        lost_fields(&object(json!({"spec": old})), &object(json!({"spec": new})))
    }

    #[test]
    fn names_each_lost_field_at_any_depth() {
        let text = json!({"type": "string"});
        let shape = |inner: Value| {
            object(json!({
                "list": {"type": "array", "items": object(inner.clone())},
                "map": {"type": "object", "additionalProperties": object(inner.clone())},
                "nested": object(inner),
            }))
        };
        let (both, one) = (shape(json!({"a": text, "b": text})), shape(json!({"a": text})));
        assert_eq!(
            lost_in_spec(both.clone(), one.clone()),
            ["spec.list[].b", "spec.map.*.b", "spec.nested.b"]
        );
        assert!(lost_in_spec(one, both).is_empty());
    }

    #[test]
    fn unknown_fields_are_lost_only_when_a_schema_closes() {
        let closed = object(json!({"a": {"type": "string"}}));
        let anything = open(json!({"type": "object"}));
        assert!(lost_in_spec(closed.clone(), anything.clone()).is_empty());
        assert!(lost_in_spec(anything.clone(), anything.clone()).is_empty());
        assert!(lost_in_spec(anything.clone(), open(closed.clone())).is_empty());
        assert_eq!(lost_in_spec(anything.clone(), closed.clone()), ["spec.*"]);
        // Pruning starts again below a field that an open schema describes.
        assert_eq!(
            lost_in_spec(anything, open(object(json!({"inner": closed})))),
            ["spec.inner.*"]
        );
    }

    #[test]
    fn a_map_keeps_named_fields_but_named_fields_do_not_keep_a_map() {
        let named = object(json!({"a": {"type": "string"}}));
        let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
        assert!(lost_in_spec(named.clone(), map.clone()).is_empty());
        assert_eq!(lost_in_spec(map, named), ["spec.*"]);
    }

    #[test]
    fn a_change_of_type_or_of_nullable_is_a_loss() {
        let of = |type_| json!({"type": type_});
        assert_eq!(
            lost_in_spec(object(json!({"a": of("string")})), of("string")),
            ["spec (object, now string)"]
        );
        assert_eq!(lost_in_spec(of("string"), of("integer")), ["spec (string, now integer)"]);
        assert!(lost_in_spec(of("integer"), of("number")).is_empty());
        assert_eq!(
            lost_in_spec(json!({"type": "string", "nullable": true}), of("string")),
            ["spec (when null)"]
        );
    }

    #[test]
    fn type_and_metadata_survive_only_in_a_resource() {
        let declared = object(json!({"kind": {"type": "string"}, "metadata": {"type": "object"}}));
        assert!(lost_fields(&declared, &object(json!({}))).is_empty());
        let embedded = json!({"type": "object", "x-kubernetes-embedded-resource": true});
        assert!(lost_in_spec(declared.clone(), embedded.clone()).is_empty());
        assert_eq!(lost_in_spec(embedded, declared), ["spec.apiVersion", "spec.metadata.*"]);
    }
}
