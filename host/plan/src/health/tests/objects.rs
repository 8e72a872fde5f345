//! Objects that are no workloads, and a source's own rules.

use serde_json::{Value, from_value, json};
use trimtab_api::rollup::Source;

use super::reasons;
use crate::{
    fingerprint,
    health::{HealthConditions, HealthRules, of_object},
};

/// A status with conditions such as `Ready=False:Expired`. One with no reason has its type for that.
fn saying(conditions: &str) -> Value {
    let condition = |text: &str| {
        let (type_, rest) = text.split_once('=').unwrap();
        let (status, reason) = rest.split_once(':').unwrap_or((rest, type_));
        json!({"type": type_, "status": status, "reason": reason})
    };
    json!({"conditions": conditions.split_whitespace().map(condition).collect::<Vec<_>>()})
}

/// Judges an object of a kind such as `batch/v1 Job`, as a watch keeps it.
fn health(kind: &str, mut object: Value, rules: Value) -> HealthConditions {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let mut source = json!({"name": "s", "apiVersion": api_version, "kind": kind});
    json_patch::merge(&mut source, &rules);
    let source: Source = from_value(source).unwrap();
    object["metadata"]["generation"] = 2.into();
    object["metadata"]["namespace"] = "shop".into();
    let mut object = from_value(object).unwrap();
    if !HealthRules::of(&source).need_whole_objects() {
        object = fingerprint::trim(object);
    }
    of_object(api_version, kind, &object, HealthRules::of(&source))
}

#[track_caller]
fn assert_statuses(kind: &str, cases: &[(Value, &str)]) {
    for (status, expected) in cases {
        let judged = health(kind, json!({"status": status}), json!({}));
        assert_eq!(reasons(&judged), *expected, "{kind} {status}");
    }
}

#[test]
fn any_object_is_read_as_kstatus_reads_it() {
    assert_statuses(
        "example.test/v1 Thing",
        &[
            (saying("Ready=True Reconciling=True"), "- Reconciling -"),
            (saying("Ready=True Stalled=True"), "- - Stalled"),
            (saying("Ready=False Stalled=True"), "Ready - Stalled"),
            (saying("Ready=Unknown"), "Ready Ready -"),
            (saying("Available=True Ready=False"), "- Ready -"),
            (saying("Stalled=True"), "Stalled - Stalled"),
            (saying("Stalled=False Reconciling=False"), "- - -"),
            (saying("Failed=True"), "NoConditions - Failed"),
            (json!({"phase": "Failed"}), "NoConditions - -"),
        ],
    );
    let judge = |object| reasons(&health("example.test/v1 Thing", object, json!({})));
    let deleted = json!({"deletionTimestamp": "2020-01-01T00:00:00Z"});
    let mut status = saying("Ready=True");
    assert_eq!(judge(json!({"metadata": deleted, "status": status})), "Terminating Terminating -");
    for observed in [json!(1), json!(9), json!("1")] {
        status["observedGeneration"] = observed;
        let expected = "GenerationNotObserved GenerationNotObserved -";
        assert_eq!(judge(json!({"status": status})), expected);
    }
}

#[test]
fn copies_of_a_deployment_s_conditions_are_read_as_a_deployment_s() {
    for kind in ["argoproj.io/v1alpha1 Rollout", "example.test/v1 Fleet"] {
        assert_statuses(
            kind,
            &[
                (saying("Available=True Progressing=True:NewReplicaSetAvailable"), "- - -"),
                (saying("Available=True Progressing=True:Updated"), "- Updated -"),
                (
                    saying("Available=True Progressing=False:ProgressDeadlineExceeded"),
                    "- - ProgressDeadlineExceeded",
                ),
                (saying("Available=True Progressing=Unknown:Due"), "- Due -"),
                (saying("Available=True InvalidSpec=True"), "- - InvalidSpec"),
                (saying("Available=True ReplicaFailure=True"), "- - ReplicaFailure"),
            ],
        );
    }
    let mut paused = saying("Available=True Progressing=Unknown:RolloutPaused");
    paused["phase"] = "Paused".into();
    assert_statuses("argoproj.io/v1alpha1 Rollout", &[(paused, "- Paused -")]);

    let metadata = json!({"annotations": {"rollout.argoproj.io/workload-generation": "2"}});
    let mut rollout = json!({"metadata": metadata, "status": saying("Available=True")});
    for (observed, is_ready) in [("1", false), ("2", true)] {
        rollout["status"]["workloadObservedGeneration"] = observed.into();
        let judged = health("argoproj.io/v1alpha1 Rollout", rollout.clone(), json!({}));
        assert_eq!(reasons(&judged) == "- - -", is_ready);
    }
}

#[test]
fn kubernetes_own_kinds_are_known() {
    let phase = |phase| json!({"phase": phase});
    let waiting =
        |reason| json!({"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
    let crashed = json!({"containerStatuses": [{"restartCount": 3, "state": {"terminated": {"exitCode": 1}}}]});
    let snapshot = "snapshot.storage.k8s.io/v1 VolumeSnapshot";
    for (kind, status, expected) in [
        ("batch/v1 Job", saying("Complete=True"), "- - -"),
        ("batch/v1 Job", saying("Failed=True"), "JobFailed - JobFailed"),
        ("batch/v1 Job", json!({"active": 1}), "JobNotComplete JobNotComplete -"),
        ("v1 PersistentVolumeClaim", phase("Bound"), "- - -"),
        ("v1 PersistentVolumeClaim", phase("Pending"), "Pending Pending -"),
        ("v1 PersistentVolumeClaim", phase("Lost"), "Lost - Lost"),
        ("v1 PersistentVolume", phase("Available"), "- - -"),
        ("v1 PersistentVolume", phase("Released"), "Released - -"),
        ("v1 PersistentVolume", phase("Failed"), "Failed - Failed"),
        ("v1 Node", saying("Ready=True DiskPressure=False"), "- - -"),
        ("v1 Node", saying("Ready=True DiskPressure=True"), "- - DiskPressure"),
        ("v1 Node", saying("Ready=Unknown:Silent"), "Silent - -"),
        ("v1 Pod", saying("Ready=True"), "- - -"),
        ("v1 Pod", phase("Succeeded"), "- - -"),
        ("v1 Pod", phase("Failed"), "Failed - Failed"),
        ("v1 Pod", waiting("ContainerCreating"), "NotReady NotReady -"),
        ("v1 Pod", waiting("CrashLoopBackOff"), "CrashLoopBackOff - CrashLoopBackOff"),
        ("v1 Pod", saying("PodScheduled=False:Unschedulable"), "Unschedulable - Unschedulable"),
        ("v1 Pod", crashed, "CrashLoopBackOff - CrashLoopBackOff"),
        (snapshot, json!({"readyToUse": true}), "- - -"),
        (snapshot, json!({"readyToUse": false}), "NotReady NotReady -"),
        (snapshot, json!({"readyToUse": false, "error": {}}), "Failed - Failed"),
        ("v1 ConfigMap", Value::Null, "- - -"),
        ("apps/v1 ReplicaSet", json!({"availableReplicas": 1}), "- - -"),
        ("apps/v1 ReplicaSet", json!({}), "NoPodsAvailable NoPodsAvailable -"),
        ("apiregistration.k8s.io/v1 APIService", saying("Available=True"), "- - -"),
        ("apiregistration.k8s.io/v1 APIService", saying("Available=False:Gone"), "Gone - -"),
    ] {
        assert_statuses(kind, &[(status, expected)]);
    }
    assert_statuses(
        "apiextensions.k8s.io/v1 CustomResourceDefinition",
        &[
            (saying("Established=True NamesAccepted=True"), "- - -"),
            (saying("Established=False"), "Installing Installing -"),
            (saying("Established=False NamesAccepted=False:Taken"), "Installing - Taken"),
        ],
    );
    let address = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
    for (type_, status, expected) in [
        ("ClusterIP", json!({}), "- - -"),
        ("LoadBalancer", json!({}), "NoAddress NoAddress -"),
        ("LoadBalancer", address, "- - -"),
    ] {
        let service = json!({"spec": {"type": type_}, "status": status});
        assert_eq!(reasons(&health("v1 Service", service, json!({}))), expected);
    }
}

#[test]
fn a_gateway_needs_its_listeners_and_a_route_each_of_its_parents() {
    let mut bad_listener = saying("Accepted=True Programmed=True");
    bad_listener["listeners"] = json!([saying("ResolvedRefs=False:NoCertificate")]);
    assert_statuses(
        "gateway.networking.k8s.io/v1 Gateway",
        &[
            (saying("Accepted=True Programmed=True"), "- - -"),
            (saying("Accepted=Unknown:Pending Programmed=Unknown"), "Pending Pending -"),
            (saying("Accepted=True Programmed=False:Invalid"), "Invalid - Invalid"),
            (bad_listener, "- - NoCertificate"),
        ],
    );

    let parent = |name: &str, conditions: &str| {
        let mut parent = saying(conditions);
        parent["parentRef"] = json!({"name": name, "namespace": "shop"});
        parent
    };
    let good = |name| parent(name, "Accepted=True ResolvedRefs=True");
    let mut stale = good("b");
    stale["conditions"][0]["observedGeneration"] = 1.into();
    let mut other_listener = parent("b", "Accepted=False");
    other_listener["parentRef"]["sectionName"] = "left".into();
    let mut service = good("b");
    service["parentRef"]["kind"] = "Service".into();
    for (parents, expected) in [
        (json!([good("a"), service]), "NotReady NotReady -"),
        (json!([good("a"), good("b"), other_listener]), "- - -"),
        (json!([good("a"), parent("b", "Accepted=True Programmed=Unknown:Due")]), "Due Due -"),
        (json!([good("a"), good("b"), parent("left", "Accepted=False")]), "- - -"),
        (json!([good("a")]), "NotReady NotReady -"),
        (json!([good("a"), parent("b", "Accepted=True ResolvedRefs=False:No")]), "No - No"),
        (json!([good("a"), stale]), "GenerationNotObserved GenerationNotObserved -"),
    ] {
        let spec = json!({"parentRefs": [{"name": "a"}, {"name": "b"}]});
        let route = json!({"spec": spec, "status": {"parents": parents}});
        let judged = health("gateway.networking.k8s.io/v1 HTTPRoute", route, json!({}));
        assert_eq!(reasons(&judged), expected, "{parents}");
    }
}

#[test]
fn a_source_s_rules_replace_the_host_s_judgement() {
    let rules = json!({
        "availableWhen": [{"condition": "Synced"}, {"field": "/status/phase", "equals": "Up"}],
        "progressingWhen": [{"field": "/spec/draining", "equals": "true"}],
        "degradedWhen": [
            {"condition": "Archiving", "status": "False"},
            {"condition": "Issuing", "status": "False", "reason": "Failed"},
        ],
    });
    for (conditions, phase, draining, expected) in [
        ("Synced=True Progressing=True Issuing=False", "Up", false, "- - -"),
        ("Synced=True", "Down", true, "FieldDiffers FieldMatches -"),
        ("Ready=True", "Up", false, "NoConditions - -"),
        ("Synced=False:Late Archiving=False:Full", "Up", false, "Late - Full"),
        ("Synced=True Issuing=False:Failed", "Up", false, "- - Failed"),
    ] {
        let mut object = json!({"spec": {"draining": draining}, "status": saying(conditions)});
        object["status"]["phase"] = phase.into();
        let judged = health("example.test/v1 Thing", object, rules.clone());
        assert_eq!(reasons(&judged), expected, "{conditions}");
    }
}

#[test]
fn a_rule_shows_no_value_from_outside_the_status() {
    let rules = json!({"availableWhen": [{"field": "/data/key", "equals": "x"}]});
    let [available, ..] = health("v1 Secret", json!({"data": {"key": "c2VjcmV0"}}), rules).0;
    assert_eq!(available.message, "/data/key is not x");
}
