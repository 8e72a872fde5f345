//! Each rule of pruning by itself, with the words that users read.

use serde_json::{from_value, json};
use trimtab_api::{Reason, StatusRollup};

use super::world::{Pod, Request, World, related};
use crate::{
    Cause,
    conditions::Health,
    effect::Done,
    rollup::prune::{self, upgrade},
};

/// Changes the world before the pass that is tested.
type Setup = fn(&mut World);

/// Empties the list, lets `setup` change the world, and returns the names that one pass deletes.
fn prune_all(listed: &[&str], setup: Setup) -> (World, Vec<String>) {
    let mut world = World::listing(listed);
    world.list(&[]);
    setup(&mut world);
    let before: Vec<_> = world.objects.keys().cloned().collect();
    world.pass();
    let deleted = before.into_iter().filter(|name| !world.objects.contains_key(name)).collect();
    (world, deleted)
}

#[test]
fn an_entry_whose_object_must_stay_is_forgotten() {
    let cases: [(&str, Setup); 16] = [
        ("namespace", |_| {}),
        ("claim", |_| {}),
        ("volume", |_| {}),
        ("crd", |_| {}),
        ("project", |_| {}),
        ("ours", |_| {}),
        ("settings@nameless", |_| {}),
        ("settings@unserved", |_| {}),
        ("settings@stray", |_| {}),
        ("settings", |world| world.create("settings")),
        ("settings", |world| world.ours.spec.prune = false),
        ("settings", |world| world.list(&["settings@secret"])),
        ("role", |world| world.list(&["role@stray"])),
        ("settings", |world| world.other_lists(&["settings"])),
        ("settings", |world| world.other_lists(&["settings@secret"])),
        ("settings", |world| {
            world.other_lists(&["settings"]);
            world.other.spec.related_objects = None;
        }),
    ];
    for (row, (name, setup)) in cases.into_iter().enumerate() {
        let (world, deleted) = prune_all(&[name], setup);
        assert!(deleted.is_empty(), "row {row}");
        let entries = &world.status().related_objects;
        assert!(entries.iter().all(|entry| entry.object != related(name)), "row {row}");
    }
}

#[test]
fn an_unset_list_deletes_nothing_and_a_later_one_prunes_what_was_recorded() {
    let (mut world, deleted) =
        prune_all(&["settings"], |world| world.ours.spec.related_objects = None);
    assert!(deleted.is_empty());
    assert_eq!(world.pruned(), "absent");
    world.list(&[]);
    assert_eq!(world.pass().events, [Reason::Pruned]);
    assert!(!world.objects.contains_key("settings"));
}

#[test]
fn an_object_that_comes_late_is_looked_for_until_it_is_recorded() {
    let mut world = World::listing(&[]);
    world.objects.remove("settings");
    world.list(&["settings", "settings@nameless"]);
    assert!(world.pass().asks_for_retry);
    assert_eq!(world.pruned(), "NothingToPrune: ");

    world.create("settings");
    world.refused = Some(Request::Uid);
    assert!(world.pass().asks_for_retry);
    assert_eq!(world.pruned(), "Forbidden: cannot read Uid");

    world.refused = None;
    assert!(!world.pass().asks_for_retry);
    assert_eq!(world.status().related_objects[0].uid, world.uid_under(&related("settings")));
    assert_eq!(world.pass().reads, []);
}

#[test]
fn permissions_wait_for_each_sign_that_the_upgrade_is_over() {
    // What the role waits for, and whether an account waits too.
    let cases: [(Setup, &str, bool); 9] = [
        (|world| world.merge(false, "1"), "the rollup is Ready", false),
        (|world| world.ours.metadata.generation = Some(2), "the rollup is Ready", false),
        (|world| world.merge(true, "0"), "the rollup has reached the version 1", false),
        (|world| world.policy_stands = false, "the rollup is Ready under its latest policy", false),
        (
            |world| world.web_version = "0",
            "Deployment shop/web is rolled out at the version 1",
            true,
        ),
        (
            |world| {
                world.ours.spec.version = None;
                world.web_has_old_pod = true;
            },
            "Deployment shop/web is rolled out",
            true,
        ),
        (
            |world| world.pod = Some(Pod { account: "account", is_stopping: false }),
            "the pod shop/old is gone",
            true,
        ),
        (
            |world| {
                world.list(&["account"]);
                world.pod = Some(Pod { account: "account", is_stopping: true });
            },
            "the pod shop/old is gone",
            true,
        ),
        (
            |world| world.pod = Some(Pod { account: "bound", is_stopping: true }),
            "the pod shop/old is gone",
            true,
        ),
    ];
    for (setup, awaited, account_waits) in cases {
        let (world, deleted) = prune_all(&["role", "binding", "account", "routes"], setup);
        let expected = format!("WaitingForAvailability: clusterroles role is kept until {awaited}");
        assert_eq!(world.pruned(), expected);
        let expected: &[&str] = if account_waits { &["routes"] } else { &["account", "routes"] };
        assert_eq!(deleted, expected, "{awaited}");
    }
}

#[test]
fn a_pod_that_runs_on_under_an_account_that_stays_keeps_no_permission() {
    let (_, deleted) = prune_all(&["binding", "account"], |world| {
        world.list(&["account"]);
        world.pod = Some(Pod { account: "bound", is_stopping: false });
    });
    assert_eq!(deleted, ["binding"]);
}

#[test]
fn permissions_go_in_the_pass_after_their_workload_is_gone() {
    let mut world = World::listing(&["role", "agent"]);
    world.set_finalizer("agent", true);
    world.list(&[]);
    assert_eq!(world.pass().events, [Reason::Pruned]);
    assert_eq!(world.pruned(), "Terminating: deployments shop/agent waits for its finalizers");
    assert_eq!(world.pass().events, []);

    world.objects.remove("agent");
    assert!(world.pass().asks_for_retry);
    let kept = "clusterroles role is kept until deployments shop/agent is deleted";
    assert_eq!(world.status().related_objects[0].pruning.as_deref(), Some(kept));
    assert_eq!(world.pass().events, [Reason::Pruned]);
    assert!(!world.objects.contains_key("role"));
}

#[test]
fn an_owner_is_kept_for_what_another_rollup_lists_unless_that_is_data_or_leaving() {
    let (world, deleted) = prune_all(&["settings"], |world| world.other_lists(&["routes"]));
    assert!(deleted.is_empty());
    assert_eq!(
        world.pruned(),
        "OwnsListedObject: configmaps shop/settings is kept: it owns the configmaps shop/routes, \
         which the StatusRollup other lists"
    );

    let (_, deleted) = prune_all(&["settings"], |world| world.other_lists(&["claim"]));
    assert_eq!(deleted, ["settings"]);

    let (_, deleted) = prune_all(&["settings"], |world| {
        world.other_lists(&["routes"]);
        world.other.spec.related_objects = Some(Vec::new());
        world.other.status.as_mut().unwrap().related_objects[0].pruning = Some("refused".into());
    });
    assert_eq!(deleted, ["settings"]);
}

#[test]
fn a_request_that_is_refused_keeps_the_entry_until_it_works() {
    for (request, expected) in [
        (Request::Discovery, "cannot read Discovery"),
        (Request::Policy, "cannot read Policy"),
        (Request::Sources, "cannot read Sources"),
        (Request::Bindings, "cannot read Bindings"),
        (Request::Pods, "cannot read Pods"),
        (Request::Owners, "cannot read Owners"),
        (Request::Delete, "cannot delete clusterroles role: refused"),
    ] {
        let mut world = World::listing(&["role"]);
        world.list(&[]);
        world.refused = Some(request);
        assert!(world.pass().asks_for_retry);
        assert_eq!(world.pruned(), format!("Forbidden: {expected}"));
        assert_eq!(world.status().related_objects[0].pruning.as_deref(), Some(expected));

        world.refused = None;
        world.pass();
        assert!(!world.objects.contains_key("role"));
    }
}

#[test]
fn only_what_an_entry_calls_for_is_read_and_an_upgrade_only_once() {
    use Request::{Bindings, Discovery, Owners, Pods, Policy, Sources};
    let cases: [(&[&str], &[Request]); 4] = [
        (&["claim"], &[]),
        (&["settings", "routes"], &[Discovery, Owners, Owners]),
        (&["account"], &[Discovery, Sources, Bindings, Pods, Owners]),
        (
            &["role", "binding"],
            &[Discovery, Policy, Sources, Bindings, Pods, Owners, Discovery, Owners],
        ),
    ];
    for (listed, expected) in cases {
        let mut world = World::listing(listed);
        world.list(&[]);
        assert_eq!(world.pass().reads, expected, "{listed:?}");
    }
}

#[test]
fn a_delete_is_announced_with_its_warning_unless_the_object_was_gone() {
    let world = World::listing(&["settings"]);
    let entry = &world.status().related_objects[0];
    let warning = Cause::new(Reason::ClaimsUnchecked, "unchecked");
    let done = Done { warning: Some(warning.clone()), ..Done::default() };
    let pruned = Cause::new(Reason::Pruned, "deleted configmaps shop/settings");
    assert_eq!(
        prune::events_of_delete(entry, &done),
        [(Health::Ready, pruned), (Health::Stalled, warning)]
    );
    assert_eq!(prune::events_of_delete(entry, &Done { was_gone: true, ..done }), []);
}

#[test]
fn an_upgrade_lasts_while_any_old_pod_serves() {
    let counters = |existing, updated| json!({"observedGeneration": 2, "replicas": existing, "updatedReplicas": updated, "availableReplicas": 3});
    let ready = |status, seen| json!({"observedGeneration": seen, "conditions": [{"type": "Ready", "status": status}]});
    let plain = json!({"replicas": 3});
    let partition = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
    let paused = json!({"replicas": 3, "paused": true});
    for (kind, spec, status, version, is_over) in [
        ("Deployment", &plain, counters(3, 3), None, true),
        ("Deployment", &plain, counters(3, 3), Some("1"), true),
        ("Deployment", &plain, counters(3, 3), Some("2"), false),
        ("Deployment", &plain, counters(4, 3), None, false),
        ("Deployment", &paused, counters(4, 3), Some("1"), false),
        // The rollup is Ready with these old pods, which are meant to stay for now.
        ("StatefulSet", &partition, counters(3, 1), None, false),
        ("Gateway", &plain, ready("True", 2), Some("2"), true),
        ("Gateway", &plain, ready("True", 1), None, false),
        ("Gateway", &plain, ready("False", 2), None, false),
    ] {
        let mut rollup = StatusRollup::new("r", Default::default());
        rollup.spec.version = version.map(Into::into);
        let source =
            from_value(json!({"name": "S", "apiVersion": "apps/v1", "kind": kind})).unwrap();
        let metadata = json!({"uid": "u", "generation": 2, "labels": {"trimtab.dev/version": "1"}});
        let object =
            from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap();
        let awaited = upgrade::awaited_of_source(&rollup, &source, &object);
        assert_eq!(awaited.is_none(), is_over, "{kind} {spec} {status}");
    }
}
