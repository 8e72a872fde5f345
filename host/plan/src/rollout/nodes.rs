//! The little that a rollout by eviction needs of a node, and whether a DaemonSet belongs there.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{self, NodeSelectorRequirement, Taint, Toleration};
use kube_core::{ObjectMeta, ResourceExt};
use serde::{Deserialize, Serialize};
use trimtab_decision::Timestamp;

use crate::time;

/// Kubernetes adds a toleration of each of these to the pods of every DaemonSet.
const ALWAYS_TOLERATED: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoExecute"),
    ("node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    ("node.kubernetes.io/unschedulable", "NoSchedule"),
];
/// And this one, if they use the node's network.
const TOLERATED_ON_HOST_NETWORK: &str = "node.kubernetes.io/network-unavailable";

/// The cluster's nodes by name.
pub type Nodes = BTreeMap<String, Arc<Node>>;

/// A node, cut down to what a rollout reads.
#[derive(Clone, Debug, Default, kube_derive::Resource, Serialize, Deserialize)]
#[resource(inherit = v1::Node, crates(kube_core = "::kube_core"))]
#[serde(default)]
pub struct Node {
    pub metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "v1::NodeStatus")]
struct Status {
    is_ready: bool,
    reports_trouble_since: Option<Timestamp>,
}

impl From<v1::NodeStatus> for Status {
    fn from(status: v1::NodeStatus) -> Self {
        let ready = status.conditions.iter().flatten().find(|one| one.type_ == "Ready");
        let trouble = ready.filter(|ready| ready.status == "False");
        Self {
            is_ready: ready.is_some_and(|ready| ready.status == "True"),
            reports_trouble_since: trouble
                .and_then(|ready| ready.last_transition_time.as_ref())
                .map(time::timestamp),
        }
    }
}

/// The fields of a pod template that say which nodes it may run on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    node_name: String,
    node_selector: BTreeMap<String, String>,
    affinity: v1::Affinity,
    tolerations: Vec<Toleration>,
    host_network: bool,
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.status.is_ready
    }

    /// Since when its own kubelet has called it not ready. None if it is ready, or merely silent.
    pub fn reports_trouble_since(&self) -> Option<Timestamp> {
        self.status.reports_trouble_since
    }

    /// Whether a rollout would treat both alike, as it does before and after a heartbeat.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.labels(), &self.spec, &self.status) == (other.labels(), &other.spec, &other.status)
    }

    /// Whether the DaemonSet controller would create a pod here.
    pub fn suits(&self, placement: &Placement) -> bool {
        let labels = self.labels();
        let is_named = placement.node_name.is_empty() || placement.node_name == self.name_any();
        let is_selected =
            placement.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value));
        let mut barring = self.spec.taints.iter().filter(|it| it.effect != "PreferNoSchedule");
        is_named
            && is_selected
            && self.meets_affinity(placement)
            && barring.all(|taint| placement.tolerates(taint))
    }

    /// Whether a taint has Kubernetes remove the DaemonSet's pod from here.
    pub fn repels(&self, placement: &Placement) -> bool {
        self.spec.taints.iter().any(|it| it.effect == "NoExecute" && !placement.tolerates(it))
    }

    fn meets_affinity(&self, placement: &Placement) -> bool {
        let affinity = placement.affinity.node_affinity.as_ref();
        let required =
            affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        let Some(required) = required else { return true };
        required.node_selector_terms.iter().any(|term| {
            let of_labels = term.match_expressions.as_deref().unwrap_or_default();
            let of_name = term.match_fields.as_deref().unwrap_or_default();
            // An empty term matches no node.
            !(of_labels.is_empty() && of_name.is_empty())
                && of_labels.iter().all(|it| is_met(it, self.labels().get(&it.key)))
                && of_name.iter().all(|it| is_met(it, self.metadata.name.as_ref()))
        })
    }
}

fn is_met(requirement: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let is_listed = value.is_some_and(|value| values.contains(value));
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(value).zip(number(values.first()));
    match requirement.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

impl Placement {
    fn tolerates(&self, taint: &Taint) -> bool {
        let is_written = self.tolerations.iter().any(|toleration| {
            let covers = |written: &Option<String>, actual: &str| {
                written.as_deref().is_none_or(|written| written.is_empty() || written == actual)
            };
            let has_value = toleration.operator.as_deref() == Some("Exists")
                || toleration.value.as_deref().unwrap_or_default()
                    == taint.value.as_deref().unwrap_or_default();
            covers(&toleration.key, &taint.key)
                && covers(&toleration.effect, &taint.effect)
                && has_value
        });
        is_written
            || ALWAYS_TOLERATED.contains(&(&taint.key, &taint.effect))
            || (self.host_network && taint.key == TOLERATED_ON_HOST_NETWORK)
    }
}
