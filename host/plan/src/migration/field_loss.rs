//! Finds the fields that a rewrite would erase, because nothing converts them and a schema lacks them.

use std::collections::BTreeSet;

use serde_json::Value;
use trimtab_api::Reason;

use super::definition::Definition;
use crate::{Cause, json::is_cut};

/// How many fields a message names before it counts the rest.
const FIELDS_NAMED: usize = 40;

/// Why the migration must not run without `allowFieldLoss`, if there is a reason.
pub fn refusal(definition: &Definition) -> Option<Cause> {
    if !definition.converts_by_pruning() {
        return None;
    }
    // An object passes through the version of the request as well as that of storage.
    let ways =
        BTreeSet::from_iter([Some(definition.storage_version()), definition.request_version()]);
    let mut losses = Vec::new();
    for from in definition.stored_versions() {
        for to in ways.iter().flatten().filter(|to| **to != from) {
            let lost = definition
                .schema(from)
                .zip(definition.schema(to))
                .map(|(old, new)| lost_fields(old, new));
            let mut lost = lost.unwrap_or_default();
            if lost.len() > FIELDS_NAMED {
                let more = lost.split_off(FIELDS_NAMED).len();
                lost.push(format!("and {more} more"));
            }
            if !lost.is_empty() {
                losses.push(format!("{to} lacks these fields of {from}: {}", lost.join(", ")));
            }
        }
    }
    if losses.is_empty() {
        return None;
    }
    let advice = "The CRD has no conversion webhook, so rewriting would erase them. Add them to the schema, or set spec.allowFieldLoss";
    Some(Cause::new(Reason::FieldLoss, format!("{}. {advice}", losses.join("; "))))
}

fn lost_fields(old: &Value, new: &Value) -> Vec<String> {
    let mut lost = Vec::new();
    compare("", Kept::of(old), Kept::of(new), &mut lost);
    if is_cut(old) {
        lost.push("perhaps some that are nested too deeply to compare".into());
    }
    lost
}

/// What the API server's pruning keeps of a value.
#[derive(Clone, Copy)]
enum Kept<'a> {
    /// All of it, however deep.
    Everything,
    /// What `schema` describes, and other keys too if `open`.
    Described { schema: &'a Value, open: bool },
}

impl<'a> Kept<'a> {
    fn of(schema: &'a Value) -> Self {
        Self::Described { schema, open: schema["x-kubernetes-preserve-unknown-fields"] == true }
    }

    fn schema(self) -> &'a Value {
        match self {
            Self::Everything => &Value::Null,
            Self::Described { schema, .. } => schema,
        }
    }

    fn is_open(self) -> bool {
        !matches!(self, Self::Described { open: false, .. })
    }

    fn field(self, name: &str) -> Option<Self> {
        self.schema()["properties"].get(name).map(Self::of).or_else(|| self.other_fields())
    }

    fn other_fields(self) -> Option<Self> {
        match self.schema().get("additionalProperties") {
            Some(Value::Bool(false)) | None => self.is_open().then_some(Self::Everything),
            Some(schema) => Some(Self::of(schema)),
        }
    }

    /// An open array leaves its items open too.
    fn items(self) -> Option<Self> {
        let schema = self.schema().get("items")?;
        Some(Self::Described { schema, open: self.is_open() || Self::of(schema).is_open() })
    }

    fn keeps_type_and_metadata(self) -> bool {
        self.schema()["x-kubernetes-embedded-resource"] == true
    }
}

/// Adds to `lost` the path of everything at or below `path` that `old` keeps and `new` does not.
fn compare(path: &str, old: Kept, new: Kept, lost: &mut Vec<String>) {
    const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];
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
