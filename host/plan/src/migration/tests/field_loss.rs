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

#[test]
fn a_schema_that_is_tightened_in_any_way_has_its_objects_looked_at() {
    let any = json!({"x-kubernetes-preserve-unknown-fields": true});
    let either = json!({"x-kubernetes-int-or-string": true});
    let text = json!({"type": "string"});
    let open = |more: Value| {
        let mut schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json_patch::merge(&mut schema, &more);
        schema
    };
    let map = |values: &Value| json!({"type": "object", "additionalProperties": values});
    let embedded = open(json!({"x-kubernetes-embedded-resource": true}));
    for (old, new, kept, lost) in [
        (either.clone(), json!({"type": "integer"}), json!(80), json!("http")),
        (any.clone(), text.clone(), json!("5"), json!(5)),
        (any, either, json!(5), json!([{"a": 1}])),
        (open(json!({})), map(&text), json!({"a": "1"}), json!({"a": 1})),
        (open(json!({})), map(&json!(true)), json!({"c": [1, null]}), json!({"c": [{"d": 1}]})),
        (
            open(json!({})),
            open(json!({"properties": {"a": text}})),
            json!({"b": null}),
            json!({"a": null}),
        ),
        (
            open(json!({})),
            embedded,
            json!({"metadata": {"name": "a"}}),
            json!({"metadata": {"x": 1}}),
        ),
    ] {
        let crd = crd_with(json!({"f": old}), json!({"f": new}));
        assert_eq!(at_risk(&crd, &[json!({"f": kept})]), [""; 0]);
        assert_eq!(at_risk(&crd, &[json!({"f": lost})]).len(), 1, "{lost}");
    }

    let wider = parse(&crd_with(json!({"a": text}), json!({"a": text, "b": text})));
    assert!(LossCheck::new(&wider).versions_to_read().is_empty());
}
