//! The values that the API server derived from an earlier manifest, and that do not fit a new one.

use serde_json::{Value, json};

use crate::json::{items, str_or_empty};

/// The way to one field, as in a [set of fields](crate::field_set).
type Steps = Vec<String>;

/// Each such value in `live`, given the new manifest `body`.
pub fn stale(live: &Value, body: &Value) -> Vec<Steps> {
    let mut stale = Vec::new();
    for name in ["strategy", "updateStrategy"] {
        let is_rolling = body["spec"][name]["type"].as_str().is_none_or(|it| it == "RollingUpdate");
        if !is_rolling && live["spec"][name]["rollingUpdate"].is_object() {
            stale.push(steps(&format!("/spec/{name}/rollingUpdate")));
        }
    }
    // This is no default, but `kubectl scale` to 0 leaves the field without an owner too.
    if live["spec"]["replicas"] == 0
        && body["spec"]["replicas"].is_null()
        && body["apiVersion"] == "apps/v1"
    {
        stale.push(steps("/spec/replicas"));
    }
    for path in ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
        if let (Some(old), Some(new)) = (live.pointer(path), body.pointer(path)) {
            stale.extend(
                stale_in_pod(old, new).into_iter().map(|rest| [steps(path), rest].concat()),
            );
        }
    }
    stale
}

fn stale_in_pod(old: &Value, new: &Value) -> Vec<Steps> {
    let mut stale = Vec::new();
    // Each of these two names for one field is filled in from the other.
    let names = ["serviceAccountName", "serviceAccount"];
    let wanted = names.iter().map(|name| str_or_empty(&new[name])).find(|it| !it.is_empty());
    if old["serviceAccount"].as_str().is_some_and(|account| Some(account) != wanted) {
        stale.extend(names.map(|name| vec![format!("f:{name}")]));
    }
    for list in ["initContainers", "containers", "volumes"] {
        for item in items(&new[list]) {
            let Some(before) = items(&old[list]).find(|it| it["name"] == item["name"]) else {
                continue;
            };
            let has_source = item.as_object().is_some_and(|fields| fields.len() > 1);
            let (field, has_changed) = match list {
                "volumes" => ("emptyDir", has_source),
                _ => ("imagePullPolicy", is_latest(before) != is_latest(item)),
            };
            if has_changed && item[field].is_null() && !before[field].is_null() {
                let key = format!("k:{}", json!({"name": item["name"]}));
                stale.push(vec![format!("f:{list}"), key, format!("f:{field}")]);
            }
        }
    }
    stale
}

/// Such an image is pulled every time, unless its container says otherwise.
fn is_latest(container: &Value) -> bool {
    let name = str_or_empty(&container["image"]).rsplit('/').next().unwrap_or_default();
    !name.contains(':') || name.split('@').next().is_some_and(|name| name.ends_with(":latest"))
}

fn steps(path: &str) -> Steps {
    path.split('/').skip(1).map(|name| format!("f:{name}")).collect()
}
