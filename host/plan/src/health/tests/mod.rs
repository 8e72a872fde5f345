//! The health of workloads, of other objects, and of many together.

mod objects;

use std::sync::Arc;

use kube_core::DynamicObject;
use serde_json::{from_value, json};
use trimtab_api::ProgressTimer;
use trimtab_decision::Timestamp;

use super::{
    troubled::{PodIndex, TroubledPod},
    *,
};

fn object(mut spec: Value, mut status: Value) -> DynamicObject {
    spec["selector"] = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    status["observedGeneration"] = 1.into();
    let metadata = json!({"name": "w", "uid": "u", "generation": 1});
    from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

/// The reasons of Available, Progressing and Degraded.
fn judge(
    kind: &str,
    object: &DynamicObject,
    pods: &[DynamicObject],
    timers: &mut Vec<ProgressTimer>,
    now: i64,
) -> String {
    let mut running = ProgressTimers::new(timers, Timestamp(now), 100);
    let (mut rolled_out, rules) = (RolledOut::new(&[]), HealthRules::default());
    let kept = pods.iter().filter_map(|pod| from_value::<TroubledPod>(json!(pod)).unwrap().keep());
    let kept: Vec<_> = kept.map(Arc::new).collect();
    let health = WorkloadHealth::new(kind, object).judge(
        &PodIndex::new(&kept),
        &mut running,
        &mut rolled_out,
        rules,
    );
    *timers = running.stop().0;
    reasons(&health)
}

/// The reasons of Available, Progressing and Degraded, with `-` for a healthy one.
fn reasons(health: &HealthConditions) -> String {
    health.0[..3]
        .iter()
        .zip(STANDARD_TYPES)
        .map(|(it, (_, healthy))| if it.status == healthy.into() { "-" } else { &it.reason })
        .collect::<Vec<_>>()
        .join(" ")
}

fn counters(existing: i64, updated: i64, available: i64) -> Value {
    json!({"replicas": existing, "updatedReplicas": updated, "availableReplicas": available})
}

#[test]
fn counters_tell_rest_from_progress() {
    let three = json!({"replicas": 3});
    let partition = |ordinal| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": ordinal}}});
    for (kind, spec, status, expected) in [
        ("Deployment", three.clone(), counters(3, 3, 3), "- - -"),
        ("Deployment", three.clone(), counters(4, 3, 3), "- Deploying -"),
        ("Deployment", three, counters(3, 3, 0), "NoPodsAvailable Deploying -"),
        ("Deployment", json!({"replicas": 3, "paused": true}), counters(4, 1, 3), "- - -"),
        ("StatefulSet", partition(2), counters(3, 1, 3), "- - -"),
        ("StatefulSet", partition(1), counters(3, 1, 3), "- Deploying -"),
        ("DaemonSet", json!({}), json!({"desiredNumberScheduled": 0}), "- - -"),
        (
            "DaemonSet",
            json!({}),
            json!({"desiredNumberScheduled": 2, "numberAvailable": 2, "updatedNumberScheduled": 1}),
            "- Deploying -",
        ),
    ] {
        assert_eq!(
            judge(kind, &object(spec, status.clone()), &[], &mut Vec::new(), 0),
            expected,
            "{kind} {status}"
        );
    }
}

#[test]
fn flapping_is_not_progress() {
    let mut timers = Vec::new();
    let mut at = |now, available| {
        judge(
            "Deployment",
            &object(json!({"replicas": 4}), counters(4, 4, available)),
            &[],
            &mut timers,
            now,
        )
    };
    for (now, available, hung) in
        [(0, 2, false), (50, 1, false), (90, 2, false), (101, 2, true), (102, 3, false)]
    {
        assert_eq!(at(now, available).ends_with("RolloutHung"), hung, "at {now}");
    }
}

#[test]
fn evictions_are_progress_however_long_they_take_and_a_reboot_between_them_is_not() {
    let (mut timers, mut record) = (Vec::new(), Vec::new());
    let mut at = |now, updated, available| {
        let spec = json!({"replicas": 4, "updateStrategy": {"type": "OnDelete"}});
        let (set, rules) = (object(spec, counters(4, updated, available)), HealthRules::default());
        let mut running = ProgressTimers::new(&timers, Timestamp(now), 100);
        let mut rolled_out = RolledOut::new(&record);
        let workload = WorkloadHealth::new("StatefulSet", &set);
        let health = workload.judge(&PodIndex::new(&[]), &mut running, &mut rolled_out, rules);
        (timers, record) = (running.stop().0, rolled_out.finish());
        reasons(&health)
    };
    assert_eq!([at(0, 0, 4), at(1, 0, 3), at(2, 0, 4)], ["- - -"; 3]);
    assert_eq!([at(10, 1, 3), at(100, 2, 3), at(190, 3, 3)], ["- Deploying -"; 3]);
    assert_eq!(at(300, 3, 3), "- Deploying RolloutHung");
}

#[test]
fn a_crash_loop_lasts_until_the_pod_is_ready() {
    let (workload, mut timers) = (object(json!({"replicas": 2}), counters(2, 2, 1)), Vec::new());
    let waiting =
        json!({"initContainerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let mut just_restarted = ready.clone();
    just_restarted["containerStatuses"] =
        json!([{"lastState": {"terminated": {"finishedAt": "1970-01-01T00:00:00Z"}}}]);
    for (status, crashing) in [
        (json!({}), false),
        (waiting, true),
        (json!({}), true),
        (just_restarted, true),
        (ready, false),
    ] {
        let pod = from_value(
            json!({"metadata": {"name": "p", "labels": {"app": "a"}}, "status": status}),
        )
        .unwrap();
        assert_eq!(
            judge("Deployment", &workload, &[pod], &mut timers, 0).ends_with("CrashLoopBackOff"),
            crashing
        );
    }
}

#[test]
fn an_object_is_judged_by_its_own_conditions_unless_they_are_stale() {
    use Status::{False, True, Unknown};
    let says = |type_: &str, status: &str| json!({"type": type_, "status": status});
    let stale = json!({"type": "Ready", "status": "True", "observedGeneration": 1});
    for (conditions, observed, expected) in [
        (json!([]), 2, [Unknown, False, False, True]),
        (json!("no list"), 2, [Unknown, False, False, True]),
        (json!([says("Ready", "True")]), 2, [True, False, False, True]),
        (json!([says("Ready", "perhaps")]), 2, [Unknown, False, False, True]),
        (
            json!([says("Ready", "True"), says("Available", "False")]),
            2,
            [False, False, False, True],
        ),
        (json!([says("Ready", "True"), says("Degraded", "True")]), 2, [True, False, True, True]),
        (json!([says("Ready", "True")]), 1, [Unknown, True, False, True]),
        (json!([says("Ready", "False")]), 1, [False, True, False, True]),
        (json!([stale]), 2, [Unknown, True, False, True]),
    ] {
        let status = json!({"conditions": conditions, "observedGeneration": observed});
        let object = from_value(json!({"metadata": {"generation": 2}, "status": status})).unwrap();
        let health = of_object("example.test/v1", "Thing", &object, HealthRules::default());
        assert_eq!(health.0.map(|condition| condition.status), expected, "{status}");
    }
}

#[test]
fn the_worst_of_many_is_a_known_failure_and_names_ten() {
    let long = "x".repeat(text::MESSAGE_BYTES);
    let unavailable = |status, reason, message| {
        HealthConditions::healthy().with("Available", status, reason, message)
    };
    let mut named = vec![
        ("a".to_owned(), unavailable(Status::Unknown, "Silent", "")),
        ("b".to_owned(), HealthConditions::healthy()),
    ];
    for number in (10..21).rev() {
        named.push((format!("c{number}"), unavailable(Status::False, "Down", &long)));
    }
    let [available, progressing, ..] = HealthConditions::worst_of(named).0;
    assert_eq!((available.status, available.reason.as_str()), (Status::False, "Down"));
    let lines: Vec<_> = available.message.lines().collect();
    assert!(lines[0].starts_with("c10: x") && lines[9].starts_with("c19: x"));
    assert_eq!(lines[10..], ["and 2 more"]);
    assert_eq!(progressing.status, Status::False);
}

#[test]
fn only_troubled_pods_are_kept_and_each_workload_finds_its_own() {
    let pod = |namespace: &str, name: &str, labels: Value, ready: &str| {
        let metadata = json!({"namespace": namespace, "name": name, "labels": labels, "annotations": {"a": name}});
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        from_value::<TroubledPod>(json!({"metadata": metadata, "status": status})).unwrap().keep()
    };
    let pods = [
        pod("a", "well", json!({"app": "web"}), "True"),
        pod("a", "bare", json!({}), "False"),
        pod("a", "canary", json!({"app": "web", "track": ""}), "False"),
        pod("a", "db", json!({"app": "db"}), "False"),
        pod("a", "web", json!({"app": "web"}), "False"),
        pod("b", "elsewhere", json!({"app": "web"}), "False"),
    ];
    let pods: Vec<_> = pods.into_iter().flatten().map(Arc::new).collect();
    let no_track = json!([{"key": "track", "operator": "DoesNotExist"}]);
    for (selector, expected) in [
        (json!({"matchLabels": {"app": "web"}}), "canary web"),
        (json!({"matchLabels": {"app": "web", "track": ""}}), "canary"),
        (json!({"matchLabels": {"app": "web"}, "matchExpressions": no_track}), "web"),
        (json!({"matchExpressions": no_track}), "bare db web"),
        (json!({"matchLabels": {"app": "cache"}}), ""),
        (json!(7), ""),
    ] {
        let workload = json!({"metadata": {"namespace": "a"}, "spec": {"selector": selector}});
        let found = PodIndex::new(&pods).of(&from_value(workload).unwrap());
        let names: Vec<_> = found.iter().filter_map(|pod| pod.metadata.name.as_deref()).collect();
        assert_eq!(names.join(" "), expected, "{selector}");
    }
}
