//! Checks one manifest, and makes it fit to apply.

use serde_json::Value;
use trimtab_plan::json::word;

pub fn tidy(object: &mut Value, default_namespace: &str) -> Result<(), String> {
    if !object.is_object() {
        return Err("it is not a Kubernetes object".into());
    }
    for path in ["/apiVersion", "/kind", "/metadata/name"] {
        object
            .pointer(path)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
            .ok_or(format!("it has no {}", path[1..].replace('/', ".")))?;
    }
    let has_no_namespace =
        |holder: &Value| holder["namespace"].is_null() || holder["namespace"] == "";
    if has_no_namespace(&object["metadata"]) {
        object["metadata"]["namespace"] = default_namespace.into();
    }
    // These two become part of a URL.
    for (path, also, most_parts) in [("/apiVersion", ".", 2), ("/metadata/namespace", "", 1)] {
        let is_legal = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| {
                    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || also.contains(c)
                })
        };
        let value = object.pointer(path).unwrap_or(&Value::Null);
        if word(value).split('/').count() > most_parts || !word(value).split('/').all(is_legal) {
            return Err(format!("{value} is not a legal {}", path[1..].replace('/', ".")));
        }
    }
    if word(&object["metadata"]["name"]).contains(['/', '%'])
        || word(&object["metadata"]["name"]).len() > 253
    {
        return Err(format!("{} is not a legal metadata.name", object["metadata"]["name"]));
    }
    if !(object["metadata"]["annotations"].is_null()
        || object["metadata"]["annotations"].is_object())
    {
        return Err("metadata.annotations is not a map".into());
    }

    // Kustomize fills these in, so manifests written for it leave them out.
    if word(&object["kind"]).ends_with("RoleBinding") {
        let subjects =
            object.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten();
        for subject in subjects
            .filter(|subject| subject["kind"] == "ServiceAccount" && has_no_namespace(subject))
        {
            subject["namespace"] = default_namespace.into();
        }
    }
    // What `kubectl get -o yaml` leaves in, and rules that a controller would fight us for.
    let aggregated = (!object["aggregationRule"].is_null()).then_some("/rules");
    let exported = [
        "/status",
        "/metadata/uid",
        "/metadata/resourceVersion",
        "/metadata/creationTimestamp",
        "/metadata/generation",
        "/metadata/managedFields",
    ];
    exported
        .into_iter()
        .chain(aggregated)
        .for_each(|path| drop(trimtab_plan::json::remove(object, path)));
    Ok(())
}
