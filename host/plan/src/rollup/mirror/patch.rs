//! The status that a mirror should have, given the one that it has.

use serde_json::{Map, Value, json};
use trimtab_api::rollup::{Mirror, RelatedObject, RollupStatus};

use crate::{
    json::{items, str_or_empty},
    rollup::merge::merged_conditions,
};

/// A merge patch for the mirror's status `theirs`, or None if that is right already. `written_types`
/// are the condition types that the host put there before.
pub fn status_patch(
    mirror: &Mirror,
    status: &RollupStatus,
    theirs: &Value,
    written_types: &[String],
) -> Option<Value> {
    let mut lists = vec![("conditions", conditions(mirror, status, theirs, written_types))];
    if mirror.cluster_operator.is_some() {
        lists.push(("versions", versions(status, theirs)));
        lists.push(("relatedObjects", related_objects(mirror, status)));
    }
    let mut patch = Map::new();
    for (field, list) in lists {
        if !items(&theirs[field]).eq(&list) {
            patch.insert(field.into(), list.into());
        }
    }
    if patch.is_empty() { None } else { Some(patch.into()) }
}

/// The types of the conditions that the mirror gets.
pub fn mirrored_types(mirror: &Mirror, status: &RollupStatus) -> Vec<String> {
    merged_conditions(status).map(|condition| mirrored_type(mirror, &condition.type_)).collect()
}

/// A type with the mirror's prefix, which goes before the name and after any `domain/`.
fn mirrored_type(mirror: &Mirror, type_: &str) -> String {
    let prefix = mirror.type_prefix.as_deref().unwrap_or_default();
    match type_.split_once('/') {
        Some((domain, name)) => format!("{domain}/{prefix}{name}"),
        None => format!("{prefix}{type_}"),
    }
}

/// The mirror's conditions with ours put in. Those of other writers are left as they are.
fn conditions(
    mirror: &Mirror,
    status: &RollupStatus,
    theirs: &Value,
    written_types: &[String],
) -> Vec<Value> {
    let wanted_types = mirrored_types(mirror, status);
    let mut list: Vec<_> = items(&theirs["conditions"]).cloned().collect();
    for dropped in written_types.iter().filter(|type_| !wanted_types.contains(type_)) {
        list.retain(|old| old["type"] != *dropped);
    }
    for (condition, type_) in merged_conditions(status).zip(wanted_types) {
        let new = json!({
            "type": type_,
            "status": condition.status,
            "reason": condition.reason,
            "message": condition.message,
            "lastTransitionTime": condition.since,
        });
        match list.iter_mut().find(|old| old["type"] == new["type"]) {
            Some(old) if says_the_same(old, &new) => {}
            Some(old) => *old = new,
            None => list.push(new),
        }
    }
    list
}

/// Whether two conditions agree. Times are left out, because the mirror's schema may not keep them.
fn says_the_same(a: &Value, b: &Value) -> bool {
    ["status", "reason", "message"]
        .into_iter()
        .all(|field| str_or_empty(&a[field]) == str_or_empty(&b[field]))
}

/// A ClusterOperator's versions, with the rollup's under the name `operator`.
fn versions(status: &RollupStatus, theirs: &Value) -> Vec<Value> {
    let mut versions: Vec<_> = items(&theirs["versions"]).cloned().collect();
    if let Some(version) = &status.version {
        let ours = json!({"name": "operator", "version": version});
        match versions.iter_mut().find(|old| old["name"] == "operator") {
            Some(old) => *old = ours,
            None => versions.push(ours),
        }
    }
    versions
}

/// The related objects that are in the same cluster as the mirror.
fn related_objects(mirror: &Mirror, status: &RollupStatus) -> Vec<Value> {
    let objects = status.related_objects.iter().map(|entry| &entry.object);
    objects
        .filter(|object| object.kubeconfig_secret == mirror.kubeconfig_secret)
        .map(|object| json!(RelatedObject { kubeconfig_secret: None, ..object.clone() }))
        .collect()
}
