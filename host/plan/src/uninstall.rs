//! What `trimtab uninstall` does about each of the host's own objects.

use kube_core::{ApiResource, DynamicObject, ResourceExt};
use trimtab_api::migration;

use crate::{
    Effect,
    effect::Target,
    json::{items, str_or_empty},
};

/// What is left of one object once no host runs. Objects are untyped here, so that one which cannot be
/// parsed is still freed.
pub struct Leftovers {
    /// What a person must know, if the object's work is not done.
    pub unfinished: Option<String>,
    /// The resource of a running migration, whose CRD still says that it is migrating.
    pub migrating: Option<migration::Target>,
    /// The write that removes the host's finalizer.
    pub finalizer_removal: Option<Effect>,
}

/// `are_sets_released` says whether every claim is off its StatefulSet. A rollout knows the partition to
/// restore, so it keeps its finalizer until then.
pub fn leftovers(
    resource: &ApiResource,
    object: &DynamicObject,
    are_sets_released: bool,
) -> Leftovers {
    let kind = resource.kind.as_str();
    let is_migrating = kind == "StorageMigration" && object.data["status"]["phase"] == "Running";
    let migrated = || serde_json::from_value(object.data["spec"]["resource"].clone());
    let may_go = are_sets_released || kind != "BatchRollout";
    Leftovers {
        unfinished: unfinished(kind, object),
        migrating: is_migrating.then(|| migrated().unwrap_or_default()),
        finalizer_removal: if may_go { finalizer_removal(resource, object) } else { None },
    }
}

fn finalizer_removal(resource: &ApiResource, object: &DynamicObject) -> Option<Effect> {
    let ours = object.finalizers().iter().find(|name| name.starts_with("trimtab.dev/"))?;
    let target = Target::new(resource, object.metadata.namespace.as_deref(), &object.name_any());
    Effect::set_finalizer(target, &object.metadata, ours, false)
}

fn unfinished(kind: &str, object: &DynamicObject) -> Option<String> {
    let status = &object.data["status"];
    match (kind, str_or_empty(&status["phase"])) {
        ("StorageMigration", "" | "Pending" | "Running") => {
            Some("it has not finished, so the old stored versions are still needed".into())
        }
        ("StorageDriver", phase @ ("Installing" | "Removing")) => {
            let ready = items(&status["conditions"]).find(|condition| condition["type"] == "Ready");
            let message = ready.map_or("", |ready| str_or_empty(&ready["message"]));
            Some(format!("it is {phase}, and its objects stay as they are: {message}"))
        }
        ("StorageDriver", "Running") if object.data["spec"]["whenDeleted"] == "Remove" => {
            Some("deleting it will no longer remove the driver".into())
        }
        ("BatchRollout", _) if status["claim"]["evicts"] == true => Some(
            "its workload has the update strategy OnDelete, so nothing will update its pods. \
             Give it RollingUpdate once its template is one that every pod may have"
                .into(),
        ),
        ("Standby", _) => {
            Some("its copy will go stale; `trimtab standby activate` still works".into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::effect::Change;

    fn of(kind: &str, phase: &str, are_sets_released: bool) -> Leftovers {
        let resource = trimtab_api::resources().into_iter().find(|one| one.kind == kind).unwrap();
        let object = json!({
            "metadata": {"name": "it", "finalizers": ["example.test/theirs", "trimtab.dev/ours"]},
            "spec": {"resource": {"resource": "secrets"}},
            "status": {"phase": phase},
        });
        leftovers(&resource, &from_value(object).unwrap(), are_sets_released)
    }

    #[test]
    fn a_rollout_alone_keeps_its_finalizer_until_every_set_is_released() {
        assert!(of("BatchRollout", "Idle", false).finalizer_removal.is_none());
        for (kind, are_sets_released) in [("BatchRollout", true), ("StorageDriver", false)] {
            let effect = of(kind, "", are_sets_released).finalizer_removal.unwrap();
            let Change::Patch { patch, .. } = effect.change else { panic!("not a patch") };
            assert_eq!(patch, json!({"metadata": {"finalizers": ["example.test/theirs"]}}));
        }
    }

    #[test]
    fn work_that_no_host_will_finish_is_named() {
        for (kind, phase, is_unfinished, migrating) in [
            ("StorageMigration", "", true, None),
            ("StorageMigration", "Running", true, Some("secrets")),
            ("StorageMigration", "Succeeded", false, None),
            ("StorageDriver", "Removing", true, None),
            ("StorageDriver", "Running", false, None),
            ("Standby", "", true, None),
        ] {
            let left = of(kind, phase, true);
            assert_eq!(left.unfinished.is_some(), is_unfinished, "{kind} {phase}");
            assert_eq!(left.migrating.map(|target| target.to_string()).as_deref(), migrating);
        }
    }
}
