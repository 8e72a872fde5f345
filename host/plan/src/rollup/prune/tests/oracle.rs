//! The manual's promises about pruning, stated over the model's objects with no code from the plan.

use trimtab_api::{
    is_true,
    rollup::{RelatedStatus, RollupStatus},
};

use super::world::World;
use crate::effect::{Change, Dependents, Effect};

/// The objects that hold data, and the rollup itself.
pub const NEVER_DELETED: [&str; 6] = ["namespace", "claim", "volume", "crd", "project", "ours"];
const WORKLOADS: [&str; 2] = ["agent", "gateway"];

/// Panics if a delete breaks a promise. `earlier` are the deletes before it in the same pass.
pub fn check_delete(world: &World, effect: &Effect, earlier: &[Effect]) {
    let Change::Delete { uid, dependents } = &effect.change else { panic!("{effect:?}") };
    let name = effect.target.name.as_str();
    assert!(world.ours.spec.prune && world.ours.spec.related_objects.is_some());
    assert!(!name.is_empty() && !NEVER_DELETED.contains(&name), "{name} is deleted");
    assert_ne!(*dependents, Dependents::NotChecked);
    assert!(
        left_the_list(world).any(|entry| entry.object.name == name
            && entry.object.kubeconfig_secret == effect.target.cluster
            && entry.uid.as_ref() == Some(uid)),
        "{name} was not recorded with {uid}, or has not left the list"
    );
    assert!(!is_listed(world, name, &effect.target.cluster, uid), "{name} is listed");

    for theirs in entries_of_other(world) {
        let is_protected = theirs.object.kubeconfig_secret == effect.target.cluster
            && !NEVER_DELETED.contains(&theirs.object.name.as_str())
            && theirs.pruning.is_none()
            && exists(world, theirs);
        let goes_too = world.is_owned_by(&theirs.object.name, uid);
        assert!(!(is_protected && goes_too), "{name} takes {theirs:?} along");
    }

    if ["role", "binding"].contains(&name) {
        check_status_shows_the_upgrade_over(world);
    }
    if ["role", "binding", "account"].contains(&name) {
        check_no_old_pod_is_left(world, earlier);
    }
}

fn check_status_shows_the_upgrade_over(world: &World) {
    let (spec, status) = (&world.ours.spec, world.status());
    assert!(is_true(&status.conditions, "Ready") && world.policy_stands);
    assert_eq!(status.observed_generation, world.ours.metadata.generation);
    assert!(spec.version.is_none() || status.version == spec.version);
}

fn check_no_old_pod_is_left(world: &World, earlier: &[Effect]) {
    assert!(!world.web_has_old_pod);
    assert!(world.ours.spec.version.as_ref().is_none_or(|version| version == world.web_version));
    for effect in earlier {
        assert!(!WORKLOADS.contains(&effect.target.name.as_str()), "its pods may just be stopping");
    }
    for entry in left_the_list(world) {
        let (name, cluster) = (entry.object.name.as_str(), &entry.object.kubeconfig_secret);
        if WORKLOADS.contains(&name) && exists(world, entry) {
            let uid = entry.uid.as_ref().unwrap();
            assert!(is_listed(world, name, cluster, uid), "{name} outlives a permission");
        }
    }

    let Some(pod) = world.pod else { return };
    let is_at_home = |entry: &RelatedStatus, name: &str| {
        entry.object.name == name && entry.object.kubeconfig_secret.is_none() && entry.uid.is_some()
    };
    let has_left = |name| left_the_list(world).any(|entry| is_at_home(entry, name));
    if pod.account == "account" {
        let mut recorded = world.status().related_objects.iter();
        let is_recorded = recorded.any(|entry| is_at_home(entry, "account"));
        assert!(!has_left("account"), "a pod runs as an account that has left");
        assert!(!(is_recorded && pod.is_stopping), "a pod is stopping");
    } else {
        let is_bound = has_left("binding") && world.objects.contains_key("binding");
        assert!(!(is_bound && pod.is_stopping), "a bound pod is stopping");
    }
}

/// Panics if a new status has a wrong UID: each is that of the first object seen under its name.
pub fn check_status(world: &World, new: &RollupStatus) {
    for entry in &new.related_objects {
        let mut old = world.status().related_objects.iter();
        match old.find(|old| old.object == entry.object).and_then(|old| old.uid.as_ref()) {
            Some(first) => assert_eq!(entry.uid.as_ref(), Some(first)),
            None => assert!(entry.uid.is_none() || exists(world, entry)),
        }
    }
}

/// The recorded entries that the spec of `ours` does not have.
pub fn left_the_list(world: &World) -> impl Iterator<Item = &RelatedStatus> {
    let listed = world.ours.spec.related_objects.as_deref().unwrap_or_default();
    world.status().related_objects.iter().filter(move |entry| !listed.contains(&entry.object))
}

/// Whether the very object that an entry records exists.
pub fn exists(world: &World, entry: &RelatedStatus) -> bool {
    entry.uid.is_some() && world.uid_under(&entry.object) == entry.uid
}

/// Whether either rollup lists an object: by its name and cluster, or by an entry that has its UID.
fn is_listed(world: &World, name: &str, cluster: &Option<String>, uid: &str) -> bool {
    let is_cluster_scoped = ["role", "binding"].contains(&name);
    let ours = world.ours.spec.related_objects.as_deref().unwrap_or_default();
    let theirs = world.other.spec.related_objects.as_deref().unwrap_or_default();
    let by_name = ours.iter().chain(theirs).any(|object| {
        object.name == name
            && object.kubeconfig_secret == *cluster
            && object.group != "unserved.test"
            && (is_cluster_scoped || !object.namespace.is_empty())
    });
    let our_entries = world.status().related_objects.iter();
    let mut entries =
        our_entries.filter(|entry| ours.contains(&entry.object)).chain(entries_of_other(world));
    by_name || entries.any(|entry| entry.uid.as_deref() == Some(uid))
}

fn entries_of_other(world: &World) -> impl Iterator<Item = &RelatedStatus> {
    world.other.status.iter().flat_map(|status| &status.related_objects)
}
