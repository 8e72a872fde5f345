//! Large Secrets and ConfigMaps, whose values a sync does not keep.

use serde_json::{Value, from_value, json};

use super::{
    cluster::manifest,
    world::{Reply, World, collected},
};
use crate::{
    metadata::LAST_APPLIED,
    standby::{
        inventory::{Entry, Inventory},
        sync::SyncPlan,
    },
};

fn large(kind: &str, letter: &str) -> Value {
    let mut object = manifest(kind, "big", 1);
    object["data"]["blob"] = letter.repeat(8_000).into();
    object["metadata"]["annotations"] = json!({"team": "shop", "leak": "was value-1"});
    object
}

fn world_with(object: Value) -> World {
    let mut world = World::with(&[]);
    world.source.put(object);
    world
}

#[test]
fn an_abridged_object_is_asked_about_written_and_recorded_just_as_a_whole_one_is() {
    let patch = json!([
        {"op": "test", "path": "/data/key", "value": "value-1"},
        {"op": "copy", "from": "/data/blob", "path": "/data/again"},
    ]);
    for kind in ["Secret", "ConfigMap"] {
        for rewrite in [Value::Null, json!({"patches": [{"kind": kind, "patch": patch}]})] {
            let mut abridged = world_with(large(kind, "a"));
            abridged.standby.spec.rewrite = from_value(rewrite).unwrap();
            let listed = abridged.collect().objects.remove(0);
            assert!(listed.is_abridged() && !format!("{listed:?}").contains("aaaaaaaa"));
            let mut whole = abridged.clone();
            whole.kept_whole.insert(listed.identity);

            assert_eq!(abridged.sync_writes(), whole.sync_writes());
            assert_eq!(abridged.asked, whole.asked);
            // That includes the inventory, so a standby that an earlier release filled is not written again.
            assert_eq!(abridged.destination.objects, whole.destination.objects);
            assert_eq!(abridged.destination.get(kind, "big")["data"]["blob"], "a".repeat(8_000));
            assert_eq!(whole.sync_writes(), [""; 0]);

            abridged.source.edit(kind, "big", |it| it["data"]["blob"] = "b".repeat(8_000).into());
            assert!(abridged.sync_writes().contains(&format!("replace {kind} big")));
            assert_eq!(abridged.destination.get(kind, "big")["data"]["blob"], "b".repeat(8_000));
        }
    }
}

#[test]
fn one_that_is_stashed_or_suspended_keeps_its_values_also_while_the_plugin_faults() {
    for reply in [Reply::Stash, Reply::Suspend] {
        let mut world = world_with(large("ConfigMap", "a"));
        world.replies.insert("ConfigMap", reply);
        world.sync_writes();
        assert_eq!(world.status().failures, []);
        assert!(
            json!(Vec::from_iter(world.destination.objects.values()))
                .to_string()
                .contains(&"a".repeat(8_000))
        );

        // A new host has to find out again which objects it needs whole.
        world.kept_whole.clear();
        world.replies.insert("ConfigMap", Reply::Fault);
        world.sync_writes();
        assert_eq!(world.stored().inventory().entries[0].stale, None, "{reply:?}");
    }
}

#[test]
fn a_plugin_s_fault_makes_an_abridged_copy_stale_only_if_it_has_changed() {
    let mut world = world_with(large("Secret", "a"));
    world.sync_writes();
    world.replies.insert("Secret", Reply::Fault);
    world.sync_writes();
    assert_eq!(world.stored().inventory().entries[0].stale, None);
    world.source.edit("Secret", "big", |it| it["data"]["blob"] = "b".repeat(8_000).into());
    world.sync_writes();
    assert_eq!(world.stored().inventory().entries[0].stale.as_deref(), Some("it panicked"));
}

#[test]
fn a_copy_is_never_written_without_its_values_or_with_more_than_the_plugin_saw() {
    let mut world = world_with(large("Secret", "a"));
    let collection = world.collect();
    let placements = world.place(&collection);
    let (plan, wanted) =
        SyncPlan::new(&world.standby, "source", Inventory::default(), &collection, placements);
    assert!(plan.plan_copy(&wanted[0], world.slot(&wanted[0].entry.stand_in())).is_err());

    let restored_after = |edit: fn(&mut Value)| {
        let mut source = world.source.clone();
        source.edit("Secret", "big", edit);
        let restored = world.abridger().restore(&wanted[0], collected(&source, "Secret", "big"));
        restored.ok().and_then(|restored| restored.body)
    };
    let rotated = restored_after(|it| it["data"]["blob"] = "rotated".into());
    assert_eq!(rotated.unwrap()["data"]["blob"], "rotated");
    assert_eq!(restored_after(|it| it["metadata"]["labels"] = json!({"backup": "no"})), None);
    assert_eq!(restored_after(|it| it["data"]["added"] = "secret".into()), None);
    assert!(world.abridger().restore(&wanted[0], None).is_err());
}

#[test]
fn kubectl_s_copy_of_the_values_is_kept_from_neither_cluster() {
    let mut applied = large("Secret", "a");
    applied["metadata"]["annotations"][LAST_APPLIED] = applied.to_string().into();
    let mut world = world_with(applied.clone());
    world.destination.put(applied);
    let listed = world.collect().objects.remove(0);
    let entry =
        Entry { identity: listed.identity.clone(), api_version: "v1".into(), ..Entry::default() };
    assert!(!format!("{listed:?} {:?}", world.slot(&entry.address())).contains("aaaaaaaa"));
}
