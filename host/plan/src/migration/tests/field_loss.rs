//! Which objects a rewrite would take values from.

use serde_json::{Value, json};

use super::{crd, parse};
use crate::migration::field_loss::LossCheck;

fn crd_with(old_fields: Value, new_fields: Value) -> Value {
    let mut crd = crd(&["v1", "v2"]);
    for (position, fields) in [old_fields, new_fields].into_iter().enumerate() {
        let spec = json!({"type": "object", "properties": fields});
        let version = &mut crd["spec"]["versions"][position];
        version["served"] = true.into();
        version["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "properties": {"spec": spec}});
    }
    crd
}

/// What is at risk among objects with these specs, which are named by their positions.
fn at_risk(crd: &Value, specs: &[Value]) -> Vec<String> {
    let crd = parse(crd);
    let check = LossCheck::new(&crd);
    let mut found = check.unseen();
    for version in check.versions_to_read() {
        for (name, spec) in specs.iter().enumerate() {
            let object = json!({"kind": "Widget", "metadata": {"name": "w"}, "spec": spec});
            check.inspect(version, &object, &name.to_string(), &mut found);
        }
    }
    found.into_list().iter().map(ToString::to_string).collect()
}

#[test]
fn only_values_that_objects_hold_are_at_risk() {
    let text = json!({"type": "string"});
    let list = |fields| json!({"type": "array", "items": {"type": "object", "properties": fields}});
    let crd = crd_with(
        json!({
            "kept": text, "unused": text, "size": text, "list": list(json!({"a": text, "b": text})),
            "flag": {"type": "boolean"},
            "mode": {"type": "string", "default": "fast"},
            "maybe": {"type": "string", "nullable": true},
            "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        }),
        json!({
            "kept": text, "size": {"type": "integer"}, "list": list(json!({"a": text})), "maybe": text,
            "free": {"type": "object", "properties": {"a": text}},
        }),
    );
    let safe =
        json!({"kept": "x", "size": 1, "list": [{"a": "x"}], "maybe": "x", "free": {"a": "x"}});
    assert!(at_risk(&crd, &[safe]).is_empty());
    for (spec, expected) in [
        (json!({"flag": false}), "spec.flag (in 0)"),
        (json!({"list": [{"a": "x"}, {"b": ""}, {"b": "y"}]}), "spec.list[].b (in 0)"),
        (json!({"size": "big"}), "spec.size (string, now integer) (in 0)"),
        (json!({"maybe": null}), "spec.maybe (when null) (in 0)"),
        (json!({"free": {"z": {}}}), "spec.free.z (in 0)"),
        (json!({"mode": "fast"}), "spec.mode (at its default) (in 0)"),
    ] {
        assert_eq!(at_risk(&crd, &[spec]), [expected]);
    }
    assert_eq!(
        at_risk(&crd, &vec![json!({"flag": true}); 5]),
        ["spec.flag (in 0, 1, 2 and 2 more)"]
    );
}

#[test]
fn a_version_that_is_not_served_is_judged_by_its_schema_and_a_webhook_s_by_nothing() {
    let mut crd = crd_with(json!({"old": {"type": "string"}}), json!({}));
    crd["spec"]["versions"][0]["served"] = false.into();
    assert_eq!(at_risk(&crd, &[]), ["spec.old (objects cannot be read as v1)"]);
    crd["spec"]["conversion"] = json!({"strategy": "Webhook"});
    assert!(at_risk(&crd, &[]).is_empty());
}
