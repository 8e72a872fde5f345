//! The status that a mirror should have, given the one it has. No I/O.

use serde_json::{Value, json};
use trimtab_api::rollup::{Mirror, RollupStatus};
use trimtab_plan::json::{items, word};

use super::merger::merged_conditions;

pub fn conditions(mirror: &Mirror, status: &RollupStatus) -> Vec<Value> {
    let prefix = mirror.type_prefix.as_deref().unwrap_or_default();
    let mirrored = merged_conditions(status).map(|condition| {
        // The prefix belongs to the name, not to a type's `domain/`.
        let (domain, name) =
            condition.type_.split_at(condition.type_.find('/').map_or(0, |slash| slash + 1));
        json!({
            "type": format!("{domain}{prefix}{name}"),
            "status": condition.status,
            "reason": condition.reason,
            "message": condition.message,
            "lastTransitionTime": condition.since,
        })
    });
    mirrored.collect()
}

/// A merge patch for the mirror's status, or None if it is right. `written` are the types that we
/// put there before; every other writer's conditions are left as they are.
pub fn patch(
    mirror: &Mirror,
    status: &RollupStatus,
    theirs: &Value,
    written: &[String],
) -> Option<Value> {
    let ours = conditions(mirror, status);
    let is_dropped = |old: &&Value| {
        written.iter().any(|type_| old["type"] == *type_)
            && ours.iter().all(|new| new["type"] != old["type"])
    };
    let mut list: Vec<Value> =
        items(&theirs["conditions"]).filter(|old| !is_dropped(old)).cloned().collect();
    for new in &ours {
        match list.iter_mut().find(|old| old["type"] == new["type"]) {
            // Times are left out: the mirror's schema may not keep them.
            Some(old)
                if ["status", "reason", "message"]
                    .iter()
                    .all(|key| word(&old[key]) == word(&new[key])) => {}
            Some(old) => *old = new.clone(),
            None => list.push(new.clone()),
        }
    }

    let mut wanted = vec![("conditions", list)];
    if mirror.cluster_operator.is_some() {
        let mut versions: Vec<_> = items(&theirs["versions"]).cloned().collect();
        if let Some(version) = &status.version {
            let ours = json!({"name": "operator", "version": version});
            match versions.iter_mut().find(|old| old["name"] == "operator") {
                Some(old) => *old = ours,
                None => versions.push(ours),
            }
        }
        let beside = status.related_objects.iter().map(|entry| &entry.object);
        let related = beside
            .filter(|object| object.kubeconfig_secret == mirror.kubeconfig_secret)
            .map(|object| {
                json!(trimtab_api::rollup::RelatedObject {
                    kubeconfig_secret: None,
                    ..object.clone()
                })
            });
        wanted.extend([("versions", versions), ("relatedObjects", related.collect())]);
    }
    wanted.retain(|(key, list)| !items(&theirs[key]).eq(list));
    (!wanted.is_empty()).then(|| wanted.into_iter().collect())
}
