//! The little that a rollout needs of a pod, and lists of pods for messages.

use std::fmt;

use k8s_openapi::api::core::v1;
use kube_core::{ObjectMeta, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_decision::Timestamp;

pub use super::members::Members;
use crate::time;

/// The label that Kubernetes puts on every pod of a StatefulSet.
pub const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
/// The label by which a pod names its revision.
pub const REVISION_LABEL: &str = "controller-revision-hash";
/// How many pods a message names before it counts the rest.
pub(super) const NAMED: usize = 5;

/// A pod, cut down to what a rollout reads, since every pod of every StatefulSet is cached.
#[derive(Clone, Debug, Default, kube_derive::Resource, Serialize, Deserialize)]
#[resource(inherit = v1::Pod, crates(kube_core = "::kube_core"))]
#[serde(from = "WrittenPod")]
pub struct Pod {
    pub metadata: ObjectMeta,
    /// One of its labels, which a plan reads many times for each pod.
    #[serde(skip)]
    revision: String,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenPod {
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

impl From<WrittenPod> for Pod {
    fn from(WrittenPod { mut metadata, spec, status }: WrittenPod) -> Self {
        // They can be most of a pod's metadata, and no rule reads them.
        metadata.annotations = None;
        // A parsed list has room for four.
        metadata.owner_references.iter_mut().for_each(Vec::shrink_to_fit);
        let revision = metadata.labels.as_ref().and_then(|labels| labels.get(REVISION_LABEL));
        Self { revision: revision.cloned().unwrap_or_default(), metadata, spec, status }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "WrittenSpec")]
struct Spec {
    node_name: String,
    /// The node that a DaemonSet has made it for, while it is not scheduled.
    meant_for: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenSpec {
    node_name: String,
    affinity: Value,
}

impl From<WrittenSpec> for Spec {
    fn from(WrittenSpec { node_name, affinity }: WrittenSpec) -> Self {
        let required = &affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let name = required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str();
        let meant_for = if node_name.is_empty() { name.map(Into::into) } else { None };
        Self { node_name, meant_for }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "v1::PodStatus")]
struct Status {
    ready_since: Option<Timestamp>,
    restarts: u32,
    waiting_reason: Option<String>,
    is_finished: bool,
}

impl From<v1::PodStatus> for Status {
    fn from(status: v1::PodStatus) -> Self {
        let mut conditions = status.conditions.iter().flatten();
        let ready = conditions.clone().find(|c| c.type_ == "Ready" && c.status == "True");
        let unscheduled = conditions.find(|c| c.type_ == "PodScheduled" && c.status == "False");
        let containers =
            status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let waiting = containers
            .clone()
            .find_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.clone());
        Self {
            ready_since: ready.map(|ready| {
                ready.last_transition_time.as_ref().map(time::timestamp).unwrap_or_default()
            }),
            restarts: containers
                .map(|container| container.restart_count.unsigned_abs())
                .fold(0, u32::saturating_add),
            waiting_reason: waiting.or_else(|| unscheduled?.reason.clone()),
            is_finished: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
        }
    }
}

impl Pod {
    /// A pod of which only the metadata could be read. It does not serve.
    pub fn unknown(metadata: &ObjectMeta) -> Self {
        WrittenPod { metadata: metadata.clone(), ..WrittenPod::default() }.into()
    }

    /// Whether the two differ in nothing that a rollout reads.
    pub fn is_like(&self, other: &Self) -> bool {
        let unversioned =
            |pod: &Self| ObjectMeta { resource_version: None, ..pod.metadata.clone() };
        (&self.spec, &self.status) == (&other.spec, &other.status)
            && unversioned(self) == unversioned(other)
    }

    pub fn revision(&self) -> &str {
        &self.revision
    }

    pub fn node(&self) -> &str {
        &self.spec.node_name
    }

    /// Its node, or else the one that a DaemonSet has made it for.
    pub fn destination(&self) -> &str {
        self.spec.meant_for.as_deref().unwrap_or(self.node())
    }

    pub(super) fn ready_since(&self) -> Option<Timestamp> {
        self.status.ready_since
    }

    pub fn restarts(&self) -> u32 {
        self.status.restarts
    }

    pub fn waiting_reason(&self) -> Option<&String> {
        self.status.waiting_reason.as_ref()
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether it has completed or was evicted, so that it never runs again.
    pub(super) fn is_finished(&self) -> bool {
        self.status.is_finished
    }

    /// Whether it neither serves nor is on its way out.
    pub fn is_unready(&self) -> bool {
        self.status.ready_since.is_none() && !self.is_terminating()
    }

    /// Whether it is ready and staying, even if it is still within `minReadySeconds`.
    pub fn is_serving(&self) -> bool {
        self.status.ready_since.is_some() && !self.is_terminating()
    }

    /// Why it does not serve. None if it does.
    pub(super) fn trouble(&self) -> Option<&str> {
        if self.is_terminating() {
            return Some("terminating");
        }
        self.is_unready().then(|| self.waiting_reason().map_or("not ready", String::as_str))
    }

    /// The name and the state, such as `db-2 (CrashLoopBackOff)`.
    pub fn describe(&self) -> String {
        format!("{} ({})", self.name_any(), self.trouble().unwrap_or("ready"))
    }
}

/// A number of pods, with the names of the first few for a message.
pub struct PodList {
    pub count: u64,
    pub(super) names: Vec<String>,
}

impl PodList {
    /// The pods at these positions of a set.
    pub fn at(members: &Members, positions: &[u32]) -> Self {
        let names = positions.iter().take(NAMED).map(|index| members.name_of(*index));
        Self { count: positions.len() as u64, names: names.collect() }
    }

    /// As [`Self::at`], with the state of each.
    pub fn described(members: &Members, positions: &[u32]) -> Self {
        let names = positions.iter().take(NAMED).map(|index| members.describe(*index));
        Self { count: positions.len() as u64, names: names.collect() }
    }

    /// Pods by what is to be said of each.
    pub fn of(names: impl IntoIterator<Item = String>) -> Self {
        let mut names = Vec::from_iter(names);
        let count = names.len() as u64;
        names.truncate(NAMED);
        Self { count, names }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.count += other.count;
        self.names.extend(other.names);
        self.names.truncate(NAMED);
    }
}

impl fmt::Display for PodList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.names.join(", ");
        match self.count.saturating_sub(self.names.len() as u64) {
            0 => f.write_str(&names),
            1 if names.is_empty() => f.write_str("a missing pod"),
            more if names.is_empty() => write!(f, "{more} missing pods"),
            more => write!(f, "{names} and {more} more"),
        }
    }
}
