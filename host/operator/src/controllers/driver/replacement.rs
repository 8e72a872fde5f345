//! What may leave the manifests of a driver that is in use. No I/O.

use std::collections::BTreeSet;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;
use trimtab_api::driver::Installed;
use trimtab_plan::{
    health::WorkloadHealth,
    json::{items, word},
};

use super::installer::in_words;

/// On a StorageDriver: objects that may go with no replacement, each as [`label`] writes it.
pub const DROP: &str = "trimtab.dev/drop";
/// On a workload: those that had left the manifests when it was first applied. It tells a
/// replacement from a workload that was there all along, and needs no field in the status.
pub const REPLACES: &str = "trimtab.dev/replaces";

/// Parts of the names of the containers that every CSI driver runs beside its own.
const SIDECARS: [&str; 8] = [
    "attacher",
    "health-monitor",
    "liveness",
    "provisioner",
    "rbac-proxy",
    "registrar",
    "resizer",
    "snapshotter",
];

/// Such as `DaemonSet/kube-system/node`.
pub fn label(entry: &Installed) -> String {
    format!("{}/{}", entry.kind, entry.object.path())
}

/// Whether the comma-separated annotation `key` has the entry's label.
pub fn names(object: &impl ResourceExt, key: &str, entry: &Installed) -> bool {
    let list = object.annotations().get(key).map_or("", String::as_str);
    list.split(',').any(|item| item.trim() == label(entry))
}

/// Whether it keeps pods running. A Job is meant to end.
pub fn is_workload(entry: &Installed) -> bool {
    matches!(
        (entry.object.group.as_str(), entry.kind.as_str()),
        ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet")
            | ("", "Pod" | "ReplicationController")
    )
}

/// An object of the inventory, as the API server has it.
pub struct Live {
    pub entry: Installed,
    pub object: DynamicObject,
    /// For a DaemonSet, the nodes that it has a pod on.
    pub nodes: BTreeSet<String>,
}

/// An object that the driver cannot simply do without.
pub enum Vital {
    Registration {
        entry: Installed,
        is_named_by_volumes: bool,
    },
    WorkloadHealth(Box<Live>),
    /// A custom resource whose deletion might take a workload or a CSIDriver with it.
    Owner {
        entry: Installed,
        why: String,
        /// Whether that is the last of its kind, or a CSIDriver that volumes name.
        is_essential: bool,
    },
}

impl Vital {
    pub fn entry(&self) -> &Installed {
        match self {
            Self::Registration { entry, .. } | Self::Owner { entry, .. } => entry,
            Self::WorkloadHealth(live) => &live.entry,
        }
    }
}

/// Why an object stays.
#[derive(Debug, PartialEq)]
pub enum Kept {
    /// Until the driver is unused, whatever the administrator says.
    Essential(String),
    /// Until it is replaced, or named in [`DROP`].
    Unreplaced(String),
    /// Until a workload is rolled out.
    Awaiting(String),
}

impl Kept {
    pub fn in_words(&self, entry: &Installed) -> String {
        let (Self::Essential(why) | Self::Unreplaced(why) | Self::Awaiting(why)) = self;
        format!("{} is kept: {why}", in_words(entry))
    }
}

/// Why each of `leaving` must stay, in order, or None if it may go. `staying` are the workloads in
/// the manifests, and `is_dropped` is the administrator's consent.
pub fn judge<'a>(
    leaving: &'a [Vital],
    staying: &[Live],
    is_dropped: impl Fn(&Installed) -> bool,
) -> Vec<Option<Kept>> {
    let mut replaced = Vec::new();
    let judge_one = |vital: &'a Vital| match vital {
        Vital::Registration { is_named_by_volumes: true, .. } => {
            Some(Kept::Essential("volumes name it".into()))
        }
        Vital::WorkloadHealth(old) if !staying.iter().any(|new| can_stand_for(new, old)) => {
            let what = if is_daemon_set(old) { "DaemonSet" } else { "workload" };
            Some(Kept::Essential(format!("the manifests hold no other {what}")))
        }
        Vital::Owner { why, is_essential: true, .. } => Some(Kept::Essential(why.clone())),
        _ if is_dropped(vital.entry()) => None,
        Vital::Registration { .. } => Some(Kept::Unreplaced("nothing replaces it".into())),
        Vital::Owner { why, .. } => Some(Kept::Unreplaced(why.clone())),
        Vital::WorkloadHealth(old) => take_replacement(old, staying, &mut replaced),
    };
    leaving.iter().map(judge_one).collect()
}

fn is_daemon_set(live: &Live) -> bool {
    live.entry.kind == "DaemonSet"
}

/// Only a DaemonSet can do a DaemonSet's work on every node.
fn can_stand_for(new: &Live, old: &Live) -> bool {
    is_daemon_set(new) || !is_daemon_set(old)
}

/// Whether one of them came when the other had left. The other may have come back since.
fn are_linked(a: &Live, b: &Live) -> bool {
    names(&a.object, REPLACES, &b.entry) || names(&b.object, REPLACES, &a.entry)
}

/// Notes in `replaced` which of `staying` is a working replacement, or says why the nearest falls
/// short. Each replaces only one workload, along with the failed tries at replacing it.
fn take_replacement<'a>(
    old: &'a Live,
    staying: &[Live],
    replaced: &mut Vec<(usize, &'a Live)>,
) -> Option<Kept> {
    let mut kept = Kept::Unreplaced("nothing replaces it".into());
    for (index, new) in staying.iter().enumerate() {
        let is_taken = replaced.iter().any(|(by, other)| *by == index && !are_linked(old, other));
        if is_taken || !(can_stand_for(new, old) && are_linked(new, old) && is_alike(new, old)) {
            continue;
        }
        match shortcoming(new, old) {
            None => {
                replaced.push((index, old));
                return None;
            }
            Some(why) if !matches!(kept, Kept::Awaiting(_)) => kept = why,
            Some(_) => {}
        }
    }
    Some(kept)
}

pub fn pod_spec(live: &Live) -> &Value {
    let spec = &live.object.data["spec"];
    if live.entry.kind == "Pod" { spec } else { &spec["template"]["spec"] }
}

/// Whether `new` runs most of the containers of `old`, by their names or their images' names, and
/// the driver's own among them. One is not enough, because a driver's parts share its image.
fn is_alike(new: &Live, old: &Live) -> bool {
    fn image_name(container: &Value) -> &str {
        let tagged = word(&container["image"]).rsplit('/').next().unwrap_or_default();
        tagged.split([':', '@']).next().unwrap_or_default()
    }
    let is_run = |old: &&Value| {
        items(&pod_spec(new)["containers"])
            .any(|new| new["name"] == old["name"] || image_name(new) == image_name(old))
    };
    let containers = items(&pod_spec(old)["containers"]);
    let is_sidecar = |container: &Value| {
        let names = [word(&container["name"]), image_name(container)];
        SIDECARS.iter().any(|sidecar| names.iter().any(|name| name.contains(sidecar)))
    };
    let own: Vec<_> = containers.clone().filter(|container| !is_sidecar(container)).collect();
    (own.is_empty() || own.iter().any(is_run))
        && 2 * containers.clone().filter(is_run).count() > containers.count()
}

fn shortcoming(new: &Live, old: &Live) -> Option<Kept> {
    let (name, workload) =
        (in_words(&new.entry), WorkloadHealth::new(&new.entry.kind, &new.object));
    if !workload.is_rolled_out() {
        return Some(Kept::Awaiting(format!("its replacement {name} is not fully available")));
    }
    let why = if !is_daemon_set(old) {
        (!workload.has_pods()).then(|| "runs no pod".to_owned())
    } else if old.nodes.is_empty() {
        // With no pods to compare, it must at least be meant for the same nodes.
        let differs = pod_spec(new)["nodeSelector"] != pod_spec(old)["nodeSelector"];
        differs.then(|| "selects other nodes".to_owned())
    } else {
        old.nodes.difference(&new.nodes).next().map(|node| format!("has no pod on the node {node}"))
    };
    why.map(|why| Kept::Unreplaced(format!("{name} {why}")))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// A rolled-out workload with a pod on each node. `failed` came as `old` left, and `new` after both.
    fn live(kind: &str, name: &str, containers: &[&str], nodes: &[&str]) -> Live {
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
        Live { entry: from_value(entry).unwrap(), object: from_value(object).unwrap(), nodes }
    }

    fn with(mut live: Live, path: &str, value: Value) -> Live {
        *path.split('/').fold(&mut live.object.data, |place, key| &mut place[key]) = value;
        live
    }

    fn verdicts(old: Vec<Live>, new: Live, is_dropped: bool) -> Vec<String> {
        let leaving: Vec<_> =
            old.into_iter().map(|old| Vital::WorkloadHealth(old.into())).collect();
        let kept = judge(&leaving, &[new], |_| is_dropped);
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
                live(
                    "DaemonSet",
                    "old",
                    &["ebs", "node-driver-registrar", "livenessprobe"],
                    &["a"],
                ),
                live(
                    "DaemonSet",
                    "new",
                    &["nfs", "node-driver-registrar", "livenessprobe"],
                    &["a"],
                ),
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
            let leaving =
                [Vital::Registration { entry: Installed::default(), is_named_by_volumes }];
            assert_eq!(judge(&leaving, &[], |_| is_dropped)[0].is_none(), goes);
        }
    }
}
