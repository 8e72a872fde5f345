//! What counts as a working replacement for a workload.

use std::collections::BTreeSet;

use serde_json::{Value, from_value, json};
use trimtab_api::driver::Installed;

use crate::driver::{
    REPLACES,
    entry::LiveObject,
    replacement::{VitalObject, judge},
};

/// A rolled-out workload with a pod on each node. `failed` came as `old` left, and `new` after both.
fn live(kind: &str, name: &str, containers: &[&str], nodes: &[&str]) -> LiveObject {
    let entry = json!({"group": "apps", "resource": "r", "namespace": "n", "name": name, "apiVersion": "apps/v1", "kind": kind});
    let containers = containers
        .iter()
        .map(|name| json!({"name": name, "image": format!("r.test:5000/{name}:1")}));
    let pods = nodes.len();
    let replaces = match name {
        "new" => "DaemonSet/n/old,Deployment/n/old,Deployment/n/other,Deployment/n/failed",
        "failed" => "Deployment/n/old",
        _ => "",
    };
    let object = json!({
        "metadata": {"generation": 1, "annotations": {REPLACES: replaces}},
        "spec": {"replicas": pods, "template": {"spec": {"containers": Vec::from_iter(containers)}}},
        "status": {
            "observedGeneration": 1, "replicas": pods, "updatedReplicas": pods, "availableReplicas": pods,
            "desiredNumberScheduled": pods, "currentNumberScheduled": pods, "updatedNumberScheduled": pods, "numberAvailable": pods,
        },
    });
    let nodes = nodes.iter().map(|node| (*node).to_owned()).collect();
    LiveObject { entry: from_value(entry).unwrap(), object: from_value(object).unwrap(), nodes }
}

fn with(mut live: LiveObject, path: &str, value: Value) -> LiveObject {
    *path.split('/').fold(&mut live.object.data, |place, key| &mut place[key]) = value;
    live
}

fn verdicts(old: Vec<LiveObject>, new: LiveObject, is_dropped: bool) -> Vec<String> {
    let leaving: Vec<_> = old.into_iter().map(|old| VitalObject::Workload(old.into())).collect();
    let kept = judge(&leaving, &[new], &BTreeSet::new(), |_| is_dropped);
    kept.iter()
        .map(|kept| kept.as_ref().map_or("goes".into(), |kept| format!("{kept:?}")))
        .collect()
}

#[test]
fn a_replacement_is_new_alike_available_and_on_the_same_nodes() {
    const PARTS: [&str; 3] = ["plugin", "registrar", "probe"];
    let set = |name, nodes: &[&str]| live("DaemonSet", name, &PARTS, nodes);
    let deployment = |name, pods: &[&str]| live("Deployment", name, &PARTS, pods);
    let mut there_all_along = set("new", &["a"]);
    there_all_along.object.metadata.annotations = None;
    let renamed = json!([{"name": "x", "image": "mirror.test/plugin@sha256:0"}, {"name": "registrar", "image": "y"}]);
    let windows = json!({"kubernetes.io/os": "windows"});
    for (old, new, expected) in [
        (set("old", &["a"]), set("new", &["a", "b"]), "goes"),
        (set("old", &[]), set("new", &[]), "goes"),
        (
            set("old", &["a"]),
            with(set("new", &["a"]), "spec/template/spec/containers", renamed),
            "goes",
        ),
        (deployment("old", &["a"]), deployment("new", &["b"]), "goes"),
        (set("old", &["a"]), there_all_along, "nothing replaces it"),
        (
            set("old", &["a"]),
            live("DaemonSet", "new", &["logs", "probe"], &["a"]),
            "nothing replaces it",
        ),
        (
            live("DaemonSet", "old", &["ebs", "node-driver-registrar", "livenessprobe"], &["a"]),
            live("DaemonSet", "new", &["nfs", "node-driver-registrar", "livenessprobe"], &["a"]),
            "nothing replaces it",
        ),
        (set("old", &["a", "b"]), set("new", &["a", "c"]), "no pod on the node b"),
        (
            set("old", &[]),
            with(set("new", &[]), "spec/template/spec/nodeSelector", windows),
            "other nodes",
        ),
        (
            set("old", &["a"]),
            with(set("new", &["a"]), "status/numberAvailable", json!(0)),
            "Awaiting",
        ),
        (set("old", &[]), with(set("new", &[]), "status", json!({})), "Awaiting"),
        (deployment("old", &["a"]), deployment("new", &[]), "runs no pod"),
        (set("old", &["a"]), deployment("new", &["a"]), "no other DaemonSet"),
    ] {
        let found = verdicts(vec![old], new, false).concat();
        assert!(found.contains(expected), "{found} is not {expected}");
    }
}

#[test]
fn one_workload_replaces_only_one() {
    let deployment = |name| live("Deployment", name, &["plugin"], &["a"]);
    assert_eq!(
        verdicts(vec![deployment("old"), deployment("other")], deployment("new"), false),
        ["goes", r#"Unreplaced("nothing replaces it")"#]
    );
}

#[test]
fn a_failed_rename_can_be_undone_or_tried_again() {
    let deployment = |name| live("Deployment", name, &["plugin"], &["a"]);
    assert_eq!(verdicts(vec![deployment("failed")], deployment("old"), false), ["goes"]);
    let both = vec![deployment("failed"), deployment("old")];
    assert_eq!(verdicts(both, deployment("new"), false), ["goes", "goes"]);
}

#[test]
fn consent_drops_anything_but_the_last_daemon_set_and_a_csi_driver_that_volumes_name() {
    let old = || vec![live("DaemonSet", "old", &["plugin"], &["a"])];
    assert_eq!(verdicts(old(), live("DaemonSet", "new", &["logs"], &[]), true), ["goes"]);
    assert!(
        verdicts(old(), live("Deployment", "new", &["plugin"], &["a"]), true)[0]
            .starts_with("Essential")
    );
    for (is_named_by_volumes, is_dropped, goes) in
        [(true, true, false), (false, false, false), (false, true, true)]
    {
        let leaving = [VitalObject::CsiDriver { entry: Installed::default(), is_named_by_volumes }];
        assert_eq!(judge(&leaving, &[], &BTreeSet::new(), |_| is_dropped)[0].is_none(), goes);
    }
}
