//! Merging, from what the watches show to the status.

use std::sync::Arc;

use kube_core::DynamicObject;
use serde_json::{Value, from_value, json};
use trimtab_api::find_condition;
use trimtab_decision::conditions::Answer;

use super::{sources::Snapshot, *};
use crate::conditions::{Health, health};

/// A rollup over the object `main` of this kind. `source` has any further fields of the source.
fn rollup_of(kind: &str, mut source: Value) -> StatusRollup {
    source["name"] = "Main".into();
    source["apiVersion"] = "apps/v1".into();
    source["kind"] = kind.into();
    if source["selector"].is_null() {
        source["objectName"] = "main".into();
    }
    let metadata = json!({"name": "r", "uid": "rollup", "generation": 1});
    from_value(json!({"metadata": metadata, "spec": {"sources": [source]}})).unwrap()
}

fn gateway(name: &str, [status, reason, message]: [&str; 3]) -> DynamicObject {
    let ready = json!({"type": "Ready", "status": status, "reason": reason, "message": message});
    let metadata = json!({"name": name, "uid": name, "labels": {"kind": "gateway"}});
    from_value(json!({"metadata": metadata, "status": {"conditions": [ready]}})).unwrap()
}

const UP: [&str; 3] = ["True", "Up", ""];
const DOWN: [&str; 3] = ["False", "Down", "no route"];

/// A Deployment that wants two pods.
fn deployment(version: &str, updated: i64, available: i64) -> DynamicObject {
    let labels = json!({"app.kubernetes.io/version": version});
    let metadata = json!({"name": "main", "uid": "main", "generation": 1, "labels": labels});
    let status = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": updated, "availableReplicas": available});
    from_value(json!({"metadata": metadata, "spec": {"replicas": 2}, "status": status})).unwrap()
}

fn seen(objects: impl IntoIterator<Item = DynamicObject>) -> ObservedSource {
    ObservedSource {
        objects: Ok(objects.into_iter().map(Arc::new).collect()),
        pods: Ok(Vec::new()),
    }
}

fn forbidden<K>() -> Snapshot<K> {
    Err(Cause::new(Reason::Forbidden, "cannot list"))
}

/// Runs one pass with a plugin that repeats what the one source says, and returns when to wake.
fn pass(rollup: &mut StatusRollup, observed: ObservedSource, now: i64) -> Option<Timestamp> {
    let sources = judge(rollup, vec![observed], Timestamp(now));
    let request = request(rollup, &sources);
    let said = request.sources[0].conditions.iter();
    let conditions =
        said.map(|said| Merged::new(&said.type_, said.status, &said.reason, &said.message));
    let answer = Answer { conditions: conditions.collect(), ..Answer::default() };
    let answer = Checked::<Conditions>::new(&request, answer).unwrap();
    let plan = plan(rollup, sources, None, Ok(&answer), Timestamp(now));
    assert!(plan.effects.is_empty());
    rollup.status = Some(plan.status);
    plan.wake_at
}

/// A condition as `Status Reason: message`.
fn says(rollup: &StatusRollup, type_: &str) -> String {
    match find_condition(&status_of(rollup).conditions, type_) {
        Some(found) => format!("{} {}: {}", found.status, found.reason, found.message),
        None => "absent".into(),
    }
}

#[test]
fn a_source_says_what_its_objects_do_and_is_never_healthy_unseen() {
    let named = || rollup_of("Gateway", json!({}));
    let selected = || {
        let selector = json!({"matchLabels": {"kind": "gateway"}});
        rollup_of("Gateway", json!({"selector": selector, "namespace": "shop"}))
    };
    let workload = || rollup_of("Deployment", json!({}));
    let no_pods = |object| ObservedSource { pods: forbidden(), ..seen([object]) };
    for (mut rollup, observed, type_, expected) in [
        (
            named(),
            seen([gateway("main", DOWN), gateway("x", UP)]),
            "Available",
            "False Down: no route",
        ),
        (
            named(),
            seen([gateway("x", UP)]),
            "Available",
            "Unknown NotFound: there is no Gateway named main",
        ),
        (
            named(),
            ObservedSource { objects: forbidden(), ..seen([]) },
            "Degraded",
            "True Forbidden: cannot list",
        ),
        (
            selected(),
            seen([gateway("a", UP), gateway("b", DOWN)]),
            "Available",
            "False Down: Gateway b: no route",
        ),
        // The one object has the rollup's own UID.
        (
            selected(),
            seen([gateway("rollup", UP)]),
            "Degraded",
            "True NotFound: there is no Gateway that matches the selector in shop",
        ),
        (
            rollup_of("Gateway", json!({"critical": false})),
            seen([gateway("main", DOWN)]),
            "Available",
            "absent",
        ),
        (workload(), no_pods(deployment("1", 2, 2)), "Degraded", "False AsExpected: "),
        (
            workload(),
            no_pods(deployment("1", 2, 1)),
            "Degraded",
            "True Forbidden: Deployment main: cannot list",
        ),
    ] {
        pass(&mut rollup, observed, 0);
        assert_eq!(says(&rollup, type_), expected);
    }
}

#[test]
fn a_source_s_last_ten_changes_are_kept_and_a_new_message_is_not_one() {
    let mut rollup = rollup_of("Gateway", json!({}));
    let changes = |rollup: &StatusRollup| status_of(rollup).sources[0].changes.clone();
    pass(&mut rollup, seen([gateway("main", DOWN)]), 0);
    pass(&mut rollup, seen([gateway("main", ["False", "Lost", "still no route"])]), 1);
    assert_eq!(says(&rollup, "Ready"), "False Lost: still no route");
    assert_eq!(changes(&rollup), []);
    assert_eq!(status_of(&rollup).sources[0].conditions[0].since, time::time(Timestamp(0)));

    for (count, state) in (1..=12).zip([UP, DOWN].into_iter().cycle()) {
        pass(&mut rollup, seen([gateway("main", state)]), 100 + count);
        assert!(says(&rollup, "Ready").starts_with(state[0]));
        assert_eq!(changes(&rollup).len() as i64, count.min(10));
    }
    assert_eq!(changes(&rollup)[0], time::time(Timestamp(103)));
}

#[test]
fn the_version_waits_for_every_workload_and_then_stays() {
    let mut rollup = rollup_of("Deployment", json!({}));
    rollup.spec.version = Some("1".into());
    pass(&mut rollup, seen([deployment("1", 2, 2)]), 0);
    rollup.spec.version = Some("2".into());
    let behind = "False VersionPending: waiting for 2: Deployment main does not carry it, or is not fully rolled out";
    let missing = "False VersionPending: waiting for 2: there is no Deployment named main";
    for (observed, version, expected) in [
        (seen([deployment("1", 2, 2)]), "1", behind),
        (seen([deployment("2", 1, 2)]), "1", behind),
        (seen([deployment("2", 2, 1)]), "1", behind),
        (seen([]), "1", missing),
        (seen([deployment("2", 2, 2)]), "2", "True VersionReached: "),
        (seen([deployment("2", 2, 0)]), "2", "True VersionReached: "),
    ] {
        pass(&mut rollup, observed, 0);
        assert_eq!(status_of(&rollup).version.as_deref(), Some(version));
        assert_eq!(says(&rollup, "VersionReached"), expected);
    }

    rollup.spec.version = None;
    pass(&mut rollup, seen([deployment("2", 2, 2)]), 0);
    assert_eq!(status_of(&rollup).version, None);
    assert_eq!(says(&rollup, "VersionReached"), "absent");
}

#[test]
fn the_version_waits_until_the_rollup_is_available() {
    let mut rollup = rollup_of("Gateway", json!({}));
    rollup.spec.version = Some("1".into());
    pass(&mut rollup, seen([gateway("main", DOWN)]), 0);
    let expected = "False VersionPending: waiting for 1: the rollup is not Available";
    assert_eq!(says(&rollup, "VersionReached"), expected);
}

#[test]
fn a_second_pass_writes_nothing_until_a_timer_runs_out() {
    let mut rollup = rollup_of("Deployment", json!({}));
    let stuck = || seen([deployment("1", 2, 1)]);
    assert_eq!(pass(&mut rollup, stuck(), 0), Some(Timestamp(601)));
    let first = rollup.status.clone();
    assert_eq!(pass(&mut rollup, stuck(), 600), Some(Timestamp(601)));
    assert_eq!(rollup.status, first);
    assert_eq!(pass(&mut rollup, stuck(), 601), None);
    assert!(says(&rollup, "Degraded").starts_with("True RolloutHung"));
}

#[test]
fn a_type_that_the_plugin_drops_is_removed_and_the_host_s_own_stay() {
    let mut rollup = rollup_of("Gateway", json!({}));
    let mut status = RollupStatus::default();
    for type_ in ["Dropped", "Pruned"] {
        let cause = Cause::new(Reason::AsExpected, "");
        conditions_of(&rollup, &mut status, Timestamp(0)).set(type_, true, &cause);
    }
    rollup.status = Some(status);
    let previous = request(&rollup, &[]).previous;
    assert_eq!(previous.iter().map(|old| old.type_.as_str()).collect::<Vec<_>>(), ["Dropped"]);

    pass(&mut rollup, seen([gateway("main", UP)]), 0);
    assert_eq!(says(&rollup, "Dropped"), "absent");
    assert_eq!(says(&rollup, "Pruned"), "True AsExpected: ");
}

#[test]
fn a_fault_before_any_answer_leaves_the_rest_unknown() {
    let mut rollup = rollup_of("Gateway", json!({}));
    let sources = judge(&rollup, vec![seen([gateway("main", UP)])], Timestamp(0));
    let fault = Cause::new(Reason::OutOfFuel, "too slow");
    rollup.status = Some(plan(&rollup, sources, None, Err(&fault), Timestamp(0)).status);
    assert_eq!(says(&rollup, "Available"), "Unknown OutOfFuel: ");
    assert_eq!(says(&rollup, "Degraded"), "True OutOfFuel: too slow");
}

#[test]
fn a_panic_shows_as_degraded_and_leaves_the_rest() {
    let mut rollup = rollup_of("Gateway", json!({}));
    pass(&mut rollup, seen([gateway("main", UP)]), 0);
    assert!(is_true(&status_of(&rollup).conditions, "Ready"));

    let panic = Cause::new(Reason::Panic, "oops");
    let status = failed(&rollup, &panic, Timestamp(1));
    assert_eq!(health(&status.conditions), Some((Health::Stalled, panic)));
    assert!(is_true(&status.conditions, "Available") && is_true(&status.conditions, "Degraded"));
}

#[test]
fn a_source_that_is_not_critical_is_degraded_when_it_is_down_and_not_while_it_starts() {
    let mut rollup = rollup_of("Certificate", json!({"critical": false}));
    pass(&mut rollup, seen([gateway("main", ["False", "Expired", "last week"])]), 0);
    assert_eq!(says(&rollup, "Degraded"), "True Expired: last week");

    let mut rollup = rollup_of("Deployment", json!({"critical": false}));
    pass(&mut rollup, seen([deployment("1", 2, 0)]), 0);
    assert!(says(&rollup, "Degraded").starts_with("False"));
}

#[test]
fn a_pod_that_is_lost_after_a_rollout_is_no_progress_and_the_last_of_a_rollout_is() {
    let mut rollup = rollup_of("Deployment", json!({}));
    for (generation, available, now, progressing, degraded) in [
        (1, 1, 0, "True", "False"),
        (1, 2, 1, "False", "False"),
        (1, 1, 2, "False", "False"),
        (1, 1, 700, "False", "True"),
        (2, 1, 701, "True", "False"),
    ] {
        let mut workload = deployment("1", 2, available);
        workload.metadata.generation = Some(generation);
        workload.data["status"]["observedGeneration"] = generation.into();
        pass(&mut rollup, seen([workload]), now);
        assert!(says(&rollup, "Progressing").starts_with(progressing), "at {now}");
        assert!(says(&rollup, "Degraded").starts_with(degraded), "at {now}");
    }
}
