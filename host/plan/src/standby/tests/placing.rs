//! What the plugin is asked, and what follows for the objects that it is not asked about.

use serde_json::{Value, json};

use super::{
    cluster::{controller, manifest},
    world::{Reply, World},
};
use crate::standby::placing::Disposition;

/// What becomes of each object, in the order of kind and name.
fn dispositions(world: &mut World) -> Vec<String> {
    let name = |disposition| match disposition {
        Disposition::Placed(..) => "placed".into(),
        Disposition::Recreated => "recreated".into(),
        Disposition::Skipped => "skipped".into(),
        Disposition::Undecided(None) => "undecided".into(),
        Disposition::Undecided(Some(cause)) => cause.reason.to_string(),
    };
    let collection = world.collect();
    world.place(&collection).dispositions.into_iter().map(name).collect()
}

fn give_controller(world: &mut World, (kind, name): (&str, &str), owner: (&str, &str)) {
    let reference = controller(world.source.get(owner.0, owner.1));
    world.source.edit(kind, name, |object| object["metadata"]["ownerReferences"] = reference);
}

#[test]
fn an_object_follows_its_controller() {
    for (of_owner, of_dependent, expected, asked) in [
        (Reply::Stash, Reply::Copy, ["placed", "placed"], 2),
        (Reply::Stash, Reply::Skip, ["recreated", "placed"], 2),
        (Reply::Skip, Reply::Copy, ["skipped", "skipped"], 1),
        (Reply::Fault, Reply::Copy, ["undecided", "Trap"], 1),
    ] {
        let mut world = World::with(&[("ConfigMap", "a"), ("Database", "a")]);
        give_controller(&mut world, ("ConfigMap", "a"), ("Database", "a"));
        world.replies = [("Database", of_owner), ("ConfigMap", of_dependent)].into();
        assert_eq!(dispositions(&mut world), expected, "{of_owner:?} {of_dependent:?}");
        let owners: Vec<_> = world.asked.iter().map(|one| one.object.owner.as_deref()).collect();
        assert_eq!(owners, [None, Some("Database.example.test")][..asked]);
    }
}

#[test]
fn an_owner_that_was_not_collected_counts_as_absent_only_after_a_complete_listing() {
    let mut world = World::with(&[("ConfigMap", "a"), ("Database", "a")]);
    give_controller(&mut world, ("ConfigMap", "a"), ("Database", "a"));
    world.source.remove("Database", "a");
    assert_eq!(dispositions(&mut world), ["placed"]);
    world.unlisted = Some("Database");
    assert_eq!(dispositions(&mut world), ["undecided"]);
}

#[test]
fn a_loop_of_owners_stops_no_other_object() {
    let mut world = World::with(&[("ConfigMap", "a"), ("ConfigMap", "b"), ("ConfigMap", "c")]);
    give_controller(&mut world, ("ConfigMap", "a"), ("ConfigMap", "b"));
    give_controller(&mut world, ("ConfigMap", "b"), ("ConfigMap", "a"));
    assert_eq!(dispositions(&mut world), ["undecided", "undecided", "placed"]);
}

#[test]
fn no_plugin_is_asked_about_what_is_excluded_finished_or_cut() {
    let ended = |status| json!({"conditions": [{"type": "Complete", "status": status}]});
    for (path, value, expected) in [
        (&["metadata", "labels"][..], json!({"backup": "no"}), "skipped"),
        (&["metadata", "labels"][..], json!({"backup": "yes"}), "placed"),
        (&["metadata", "deletionTimestamp"][..], json!("2020-01-01T00:00:00Z"), "skipped"),
        (&["status"][..], ended("True"), "skipped"),
        (&["status"][..], ended("False"), "placed"),
        (&["spec"][..], json!(crate::json::CUT_MARK), "NestedTooDeeply"),
    ] {
        let mut world = World::with(&[]);
        world.standby.spec.exclude_labels = [("backup".into(), "no".into())].into();
        let mut job = manifest("Job", "a", 1);
        *path.iter().fold(&mut job, |place: &mut Value, key| &mut place[*key]) = value;
        world.source.put(job);
        assert_eq!(dispositions(&mut world), [expected], "{path:?}");
        assert_eq!(world.asked.len(), usize::from(expected == "placed"));
    }
}

#[test]
fn a_request_has_the_keys_of_a_secret_and_none_of_its_values() {
    let mut world = World::synced(&[("Secret", "a")]);
    let request = json!(world.asked.remove(0));
    assert_eq!(request["object"]["manifest"]["data"], json!({"key": ""}));
    assert!(!request.to_string().contains("value-1"));
}
