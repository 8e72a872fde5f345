//! Which workloads, CSIDrivers and custom resources may leave the manifests of a driver in use.

use std::collections::BTreeSet;

use kube_core::{DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_api::driver::Installed;

use super::{
    REPLACES,
    entry::{self, LiveObject},
    hooks::HOOK,
};
use crate::{
    Cause,
    health::WorkloadHealth,
    json::{items, str_or_empty},
    object::ObjectId,
};

/// What an operator makes of a custom resource, and a driver cannot do without.
pub const VITAL_KINDS: [(&str, &str); 4] = [
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("storage.k8s.io/v1", "CSIDriver"),
];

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

/// An object that has left the manifests, and that the driver may not be able to do without.
#[derive(Debug)]
pub enum VitalObject {
    CsiDriver {
        entry: Installed,
        /// It is true as well if the volumes could not be listed.
        is_named_by_volumes: bool,
    },
    Workload(Box<LiveObject>),
    CustomResource {
        entry: Installed,
        /// The objects of [`VITAL_KINDS`] that Kubernetes would delete along with it.
        owned: Vec<OwnedObject>,
        /// A read that the host may not make, so that `owned` may lack some.
        forbidden: Option<Cause>,
    },
}

/// A workload or a CSIDriver that a custom resource owns.
#[derive(Debug)]
pub struct OwnedObject {
    pub id: ObjectId,
    /// Whether it is a CSIDriver that volumes name, or may name.
    pub is_named_by_volumes: bool,
}

impl VitalObject {
    pub fn entry(&self) -> &Installed {
        match self {
            Self::CsiDriver { entry, .. } | Self::CustomResource { entry, .. } => entry,
            Self::Workload(live) => &live.entry,
        }
    }

    /// Such as the pod of a chart's test, which an earlier release has applied.
    fn is_hook_pod(&self) -> bool {
        let is_hook = |live: &LiveObject| live.object.annotations().contains_key(HOOK);
        matches!(self, Self::Workload(live) if live.entry.kind == "Pod" && is_hook(live))
    }

    pub fn owns_anything(&self) -> bool {
        matches!(self, Self::CustomResource { owned, .. } if !owned.is_empty())
    }
}

/// Why an object stays although it has left the manifests.
#[derive(Debug, PartialEq)]
pub(super) enum Kept {
    /// It stays until the driver is unused, whatever the administrator says.
    Essential(String),
    /// It stays until it is replaced, or named in [`super::DROP`].
    Unreplaced(String),
    /// It stays until a workload is rolled out.
    Awaiting(String),
}

impl Kept {
    pub(super) fn describe(&self, entry: &Installed) -> String {
        let (Self::Essential(why) | Self::Unreplaced(why) | Self::Awaiting(why)) = self;
        format!("{} is kept: {why}", entry::describe(entry))
    }
}

/// Why each of `leaving` must stay, in order, or None if it may go.
///
/// `staying` are the workloads in the manifests. `kinds_left` are their kinds, and those of the
/// workloads that custom resources in the manifests own. `is_dropped` is the administrator's consent.
pub(super) fn judge(
    leaving: &[VitalObject],
    staying: &[LiveObject],
    kinds_left: &BTreeSet<String>,
    is_dropped: impl Fn(&Installed) -> bool,
) -> Vec<Option<Kept>> {
    let mut replacements = Replacements { staying, taken: Vec::new() };
    let mut whys = Vec::new();
    for vital in leaving {
        let why = if vital.is_hook_pod() {
            None
        } else if let Some(why) = why_essential(vital, staying, kinds_left) {
            Some(Kept::Essential(why))
        } else if is_dropped(vital.entry()) {
            None
        } else {
            match vital {
                VitalObject::CsiDriver { .. } => Some(nothing_replaces_it()),
                VitalObject::Workload(old) => replacements.take_one_for(old).err(),
                VitalObject::CustomResource { owned, forbidden, .. } => {
                    what_it_may_own(owned, forbidden.as_ref()).map(Kept::Unreplaced)
                }
            }
        };
        whys.push(why);
    }
    whys
}

/// No consent drops a CSIDriver that volumes name, the last DaemonSet, the last workload, or the
/// owner of one of these.
fn why_essential(
    vital: &VitalObject,
    staying: &[LiveObject],
    kinds_left: &BTreeSet<String>,
) -> Option<String> {
    match vital {
        VitalObject::CsiDriver { is_named_by_volumes: true, .. } => Some("volumes name it".into()),
        VitalObject::Workload(old) if !staying.iter().any(|new| can_stand_for(new, old)) => {
            let what = if old.is_daemon_set() { "DaemonSet" } else { "workload" };
            Some(format!("the manifests hold no other {what}"))
        }
        VitalObject::CustomResource { owned, .. } => {
            let essential = owned.iter().find(|owned| match owned.id.kind.as_str() {
                "CSIDriver" => owned.is_named_by_volumes,
                "DaemonSet" => !kinds_left.contains("DaemonSet"),
                _ => kinds_left.is_empty(),
            })?;
            Some(format!("it owns the {}, which the driver cannot do without", essential.id))
        }
        VitalObject::CsiDriver { .. } | VitalObject::Workload(_) => None,
    }
}

fn what_it_may_own(owned: &[OwnedObject], forbidden: Option<&Cause>) -> Option<String> {
    match owned.first() {
        Some(first) => Some(format!("it owns the {}", first.id)),
        None => forbidden.map(|cause| format!("it may own a workload, and the host {cause}")),
    }
}

fn nothing_replaces_it() -> Kept {
    Kept::Unreplaced("nothing replaces it".into())
}

/// Matches old workloads to new ones. Each new one replaces only one old one, along with the failed
/// tries at replacing that.
struct Replacements<'a> {
    staying: &'a [LiveObject],
    /// Each index into `staying` that has replaced a workload, with that workload.
    taken: Vec<(usize, &'a LiveObject)>,
}

impl<'a> Replacements<'a> {
    /// Takes a working replacement for `old`, or says why the nearest falls short.
    fn take_one_for(&mut self, old: &'a LiveObject) -> Result<(), Kept> {
        let mut kept = nothing_replaces_it();
        for (index, new) in self.staying.iter().enumerate() {
            let is_taken =
                self.taken.iter().any(|(by, other)| *by == index && !are_linked(old, other));
            let is_candidate =
                can_stand_for(new, old) && are_linked(new, old) && is_alike(new, old);
            if is_taken || !is_candidate {
                continue;
            }
            let Some(why) = shortcoming(new, old) else {
                self.taken.push((index, old));
                return Ok(());
            };
            if !matches!(kept, Kept::Awaiting(_)) {
                kept = why;
            }
        }
        Err(kept)
    }
}

/// Only a DaemonSet can do a DaemonSet's work on every node.
fn can_stand_for(new: &LiveObject, old: &LiveObject) -> bool {
    new.is_daemon_set() || !old.is_daemon_set()
}

/// Whether one of them came when the other had left. The other may have come back since.
fn are_linked(a: &LiveObject, b: &LiveObject) -> bool {
    entry::is_listed(&b.entry, &a.object, REPLACES)
        || entry::is_listed(&a.entry, &b.object, REPLACES)
}

/// Whether `new` runs most of the containers of `old`, by their names or their images' names, and
/// the driver's own among them. One is not enough, because a driver's parts share its image.
fn is_alike(new: &LiveObject, old: &LiveObject) -> bool {
    let is_run = |wanted: &Value| {
        items(&new.pod_spec()["containers"]).any(|running| {
            running["name"] == wanted["name"] || image_name(running) == image_name(wanted)
        })
    };
    let containers = items(&old.pod_spec()["containers"]);
    let own: Vec<_> = containers.clone().filter(|container| !is_sidecar(container)).collect();
    let runs_the_driver = own.is_empty() || own.into_iter().any(is_run);
    let in_common = containers.clone().filter(|container| is_run(container)).count();
    runs_the_driver && 2 * in_common > containers.count()
}

/// The image without its registry, path, tag and digest.
fn image_name(container: &Value) -> &str {
    let tagged = str_or_empty(&container["image"]).rsplit('/').next().unwrap_or_default();
    tagged.split([':', '@']).next().unwrap_or_default()
}

fn is_sidecar(container: &Value) -> bool {
    let names = [str_or_empty(&container["name"]), image_name(container)];
    SIDECARS.iter().any(|sidecar| names.iter().any(|name| name.contains(sidecar)))
}

/// Why `new` does not do the work of `old`, or None if it does.
fn shortcoming(new: &LiveObject, old: &LiveObject) -> Option<Kept> {
    let name = entry::describe(&new.entry);
    let health = WorkloadHealth::new(&new.entry.kind, &new.object);
    if !health.is_rolled_out() {
        return Some(Kept::Awaiting(format!("its replacement {name} is not fully available")));
    }
    if !old.is_daemon_set() {
        if health.has_pods() {
            return None;
        }
        return Some(Kept::Unreplaced(format!("{name} runs no pod")));
    }
    // With no pods to compare, it must at least be meant for the same nodes.
    if old.nodes.is_empty() && new.pod_spec()["nodeSelector"] != old.pod_spec()["nodeSelector"] {
        return Some(Kept::Unreplaced(format!("{name} selects other nodes")));
    }
    let node = old.nodes.difference(&new.nodes).next()?;
    Some(Kept::Unreplaced(format!("{name} has no pod on the node {node}")))
}

/// The node of a DaemonSet's pod. Until the pod is scheduled, only its affinity names the node.
pub fn node_of(pod: &DynamicObject) -> &str {
    let spec = &pod.data["spec"];
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let meant = &required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0];
    spec["nodeName"].as_str().unwrap_or(str_or_empty(meant))
}
