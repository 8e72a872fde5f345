//! Single activations and deactivations, each with what it must report and write.

use serde_json::{Value, json};
use trimtab_api::standby::Claims;
use trimtab_decision::placement::Override;

use super::{
    cluster::{Cluster, controller, manifest},
    world::World,
};
use crate::{object::PVC_KIND, standby::transition::activate};

type Edit = fn(&mut Value);

/// A synced application with an object of each form, whose Database controls a claim.
fn shop() -> World {
    let kinds = ["Database", "Job", PVC_KIND, "Secret", "StatefulSet"];
    let mut world = World::with(&kinds.map(|kind| (kind, "a")));
    let owner = controller(world.source.get("Database", "a"));
    world.source.edit(PVC_KIND, "a", |claim| claim["metadata"]["ownerReferences"] = owner);
    world.sync_writes();
    world
}

fn line_about(lines: Vec<String>, kind: &str) -> String {
    lines.into_iter().find(|line| line.contains(&format!(" {kind} a"))).unwrap()
}

fn start_deleting(object: &mut Value) {
    object["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z".into();
}

#[test]
fn activation_marks_first_then_starts_operators_workloads_and_the_rest() {
    let mut world = shop();
    assert_eq!(
        world.activate().unwrap(),
        [
            "unchanged Secret a",
            "created Database a",
            "resumed StatefulSet a",
            "created Job a",
            "linked PersistentVolumeClaim a",
        ]
    );
    assert_eq!(
        world.destination.take_summaries(),
        [
            "save",
            "create Database a",
            "replace StatefulSet a",
            "create Job a",
            "patch PersistentVolumeClaim a",
            "save",
        ]
    );
    assert_eq!(
        world.destination.get(PVC_KIND, "a")["metadata"]["ownerReferences"],
        controller(world.destination.get("Database", "a"))
    );
}

#[test]
fn activation_takes_back_every_override_that_the_checks_accept() {
    for overrides in [
        vec![("/spec/paused", json!(true))],
        vec![("/spec/a~b", json!(1))],
        vec![("/spec/a~b~1c~01", json!(1))],
        vec![("/spec/args/0", json!("b"))],
        vec![("/spec/args", json!(["a", "b"])), ("/spec/args/1", json!("c"))],
    ] {
        let mut world = World::with(&[("Deployment", "a")]);
        world.source.edit("Deployment", "a", |object| object["spec"]["args"] = json!(["a"]));
        for (path, value) in &overrides {
            world.overrides.push(Override { path: (*path).into(), value: value.clone().into() });
        }
        world.sync_writes();
        assert_eq!(world.activate().unwrap(), ["resumed Deployment a"]);
        let spec = |cluster: &Cluster| cluster.get("Deployment", "a")["spec"].clone();
        assert_eq!(spec(&world.destination), spec(&world.source), "{overrides:?}");
    }
}

#[test]
fn a_cluster_with_no_inventory_is_refused() {
    let mut world = World::with(&[]);
    for result in [world.activate(), world.deactivate(true)] {
        assert_eq!(
            result.unwrap_err().to_string(),
            "this cluster holds no standby shop in the namespace trimtab-system; \
             is it the standby cluster?"
        );
    }
}

#[test]
fn nothing_starts_until_every_claim_is_really_there() {
    let cases: [(Edit, bool); 4] = [
        (|_| {}, true),
        (|claim| claim["metadata"]["name"] = "data-a-1".into(), false),
        (|claim| claim["metadata"]["labels"]["trimtab.dev/standby"] = "shop".into(), false),
        (start_deleting, false),
    ];
    for (edit, starts) in cases {
        let mut world = World::with(&[(PVC_KIND, "a"), ("StatefulSet", "a")]);
        world.standby.spec.claims = Claims::Wait;
        world.sync_writes();
        assert_eq!(
            world.activate().unwrap_err().to_string(),
            "nothing was started, because 2 claims are missing: shop/a, shop/data-a-0. \
             Restore them, and run this again"
        );
        world.destination.put(manifest(PVC_KIND, "a", 1));
        world.destination.put(manifest(PVC_KIND, "data-a-0", 1));
        world.destination.edit(PVC_KIND, "data-a-0", edit);
        assert_eq!(world.activate().is_ok(), starts);
        assert_eq!(world.destination.writes.is_empty(), !starts);
    }
}

#[test]
fn a_huge_replica_count_is_refused_in_a_short_message() {
    let mut world = World::with(&[("StatefulSet", "a")]);
    world.standby.spec.claims = Claims::Wait;
    world.source.edit("StatefulSet", "a", |set| set["spec"]["replicas"] = i32::MAX.into());
    world.sync_writes();
    let message = world.activate().unwrap_err().to_string();
    assert!(message.contains("10000 claims are missing"));
    assert_eq!(message.matches("shop/").count(), 50);
}

#[test]
fn a_stash_that_is_not_what_the_source_wrote_makes_no_object_and_links_no_claim() {
    let altered = "is refused: it is not what the source wrote";
    let cases: [(Edit, &str); 3] = [
        (
            |stash| stash["data"]["object.json"] = manifest("Database", "a", 9).to_string().into(),
            altered,
        ),
        (|stash| stash["data"] = Value::Null, altered),
        (|stash| stash["metadata"]["name"] = "moved".into(), "is missing"),
    ];
    for (edit, why) in cases {
        let mut world = shop();
        let name = world.destination.stash_name("stash-database");
        world.destination.edit("ConfigMap", &name, edit);
        assert_eq!(
            line_about(world.activate().unwrap(), "Database"),
            format!("conflict Database a: its stash {name} {why}")
        );
        assert!(world.destination.get("Database", "a").is_null());
        assert!(world.destination.get(PVC_KIND, "a")["metadata"]["ownerReferences"].is_null());
    }
}

#[test]
fn a_stash_is_known_by_its_name_in_the_inventory() {
    let world = shop();
    let stored = world.stored();
    let known = &activate::known_stashes(stored.inventory())["shop"];
    assert!(known.contains(&world.destination.stash_name("stash-database")));
    assert!(!known.contains("stash-forged"));
}

#[test]
fn an_object_that_is_foreign_dying_or_missing_is_left_alone() {
    let cases: [(Edit, &str); 3] = [
        (
            |set| *set = manifest("StatefulSet", "a", 3),
            "the standby has an object of this name that trimtab did not put there",
        ),
        (start_deleting, "it is still being deleted"),
        (|set| set["metadata"]["name"] = "b".into(), "it is missing from the standby"),
    ];
    for (edit, why) in cases {
        let mut world = shop();
        world.destination.edit("StatefulSet", "a", edit);
        let activated = line_about(world.activate().unwrap(), "StatefulSet");
        assert_eq!(activated, format!("conflict StatefulSet a: {why}"));
        let deactivated = line_about(world.deactivate(true).unwrap(), "StatefulSet");
        assert_eq!(deactivated, "unchanged StatefulSet a");
    }
}

#[test]
fn running_it_again_undoes_nothing_that_has_happened_since() {
    let mut world = shop();
    world.activate().unwrap();
    world.destination.edit("StatefulSet", "a", |set| set["spec"]["replicas"] = 7.into());
    world.destination.remove("Job", "a");
    world.destination.writes.clear();
    assert!(world.activate().unwrap().iter().all(|line| line.starts_with("unchanged")));
    assert!(world.destination.writes.is_empty());
}

#[test]
fn a_later_activation_updates_what_an_earlier_one_left_if_the_source_has_changed_it() {
    for (size, expected) in [(1, "unchanged Database a"), (2, "updated Database a")] {
        let mut world = shop();
        world.activate().unwrap();
        world.deactivate(false).unwrap();
        world.source.edit("Database", "a", |it| it["spec"]["size"] = size.into());
        world.sync_writes();
        assert_eq!(line_about(world.activate().unwrap(), "Database"), expected);
        assert_eq!(world.destination.get("Database", "a")["spec"], json!({"size": size}));
    }
}

#[test]
fn a_claim_loses_an_earlier_namesake_but_no_other_controller() {
    for (kind, expected) in [
        ("Database", "linked PersistentVolumeClaim a"),
        ("Backup", "conflict PersistentVolumeClaim a: it is controlled by the Backup a"),
    ] {
        let mut world = shop();
        let mut earlier = manifest(kind, "a", 1);
        earlier["metadata"]["uid"] = "earlier".into();
        let owners = controller(&earlier);
        world
            .destination
            .edit(PVC_KIND, "a", |claim| claim["metadata"]["ownerReferences"] = owners);
        assert_eq!(line_about(world.activate().unwrap(), PVC_KIND), expected);
        assert!(world.destination.get(PVC_KIND, "a")["metadata"]["ownerReferences"][1].is_null());
    }
}

#[test]
fn no_claim_is_linked_to_an_owner_that_is_being_deleted() {
    let mut world = shop();
    world.activate().unwrap();
    world.destination.edit("Database", "a", start_deleting);
    world.destination.edit(PVC_KIND, "a", |claim| claim["metadata"]["ownerReferences"] = json!([]));
    assert_eq!(
        line_about(world.activate().unwrap(), PVC_KIND),
        "unchanged PersistentVolumeClaim a"
    );
}

#[test]
fn deactivation_detaches_a_set_s_claims_first_and_removes_only_on_request() {
    let suspension = ["detach StatefulSet a", "replace StatefulSet a", "save"];
    for (remove, word, deletes) in
        [(false, "running", &[][..]), (true, "removed", &["delete Job a", "delete Database a"])]
    {
        let mut world = shop();
        world.activate().unwrap();
        world.destination.writes.clear();
        assert_eq!(
            world.deactivate(remove).unwrap(),
            [
                format!("{word} Job a"),
                format!("{word} Database a"),
                "suspended StatefulSet a".into()
            ]
        );
        let expected = [&["save"][..], deletes, &suspension[..]].concat();
        assert_eq!(world.destination.take_summaries(), expected);
    }
}
