mod checks;
mod eviction;
mod history;
mod hooks;
mod status;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube_core::ResourceExt;
use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    checks::{Check, CheckStatus, OPEN_TO_ROLLOUTS},
    eviction::{BatchPod, Method, SkipReason, SkippedPod, WorkloadKind},
    history::{HISTORY_LIMIT, HistoryEntry, Outcome},
    hooks::{HOOK_FOR, Hook, HookPoint, HookState, HookStatus, Hooks, SKIP_HOOKS},
    status::{Claim, Phase, Record, RolloutStatus},
};
use crate::schema;

/// On a StatefulSet: the UID of the rollout that governs it.
pub const CLAIM: &str = "trimtab.dev/rollout";
/// On a rollout: the revision that may go past `batchPartition`.
pub const APPROVED_REVISION: &str = "trimtab.dev/approved-revision";
/// On a rollout: the revision that goes on although pods are down.
pub const UNBLOCKED_REVISION: &str = "trimtab.dev/unblocked-revision";
/// On a rollout: `REVISION@ANYTHING`. Each new value is acted on once, if the revision is current.
pub const ABORT: &str = "trimtab.dev/abort";
/// As [`ABORT`].
pub const RETRY: &str = "trimtab.dev/retry";

/// A partition far above any replica count, so that not even a scale-up gets past it.
pub const HOLD: i32 = 1_000_000;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "trimtab.dev",
    version = "v1alpha1",
    kind = "BatchRollout",
    namespaced,
    category = "trimtab",
    status = "RolloutStatus",
    doc = "Stays beside a StatefulSet or a DaemonSet, and lets each change of its template out in batches.",
    printcolumn(name = "StatefulSet", type_ = "string", json_path = ".spec.statefulSet"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Released", type_ = "integer", json_path = ".status.released"),
    printcolumn(name = "Updated", type_ = "integer", json_path = ".status.updatedAvailable"),
    printcolumn(name = "Available", type_ = "integer", json_path = ".status.availableReplicas"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message",
        priority = 1
    ),
    printcolumn(name = "DaemonSet", type_ = "string", json_path = ".spec.daemonSet", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(
    description = "The workload, and the plan that each of its revisions follows.",
    extend("x-kubernetes-validations" = [{
        "rule": "!has(self.numBatches) || !has(self.batches) || size(self.batches) == 0",
        "message": "give batches or numBatches, not both",
        "fieldPath": ".numBatches",
    }, {
        "rule": "!has(self.batches) || size(self.batches) == 0 || size(self.batches.filter(b, !has(b.replicas))) <= (has(self.batches[size(self.batches) - 1].replicas) ? 0 : 1)",
        "message": "only the last batch may leave out replicas, since it then takes every pod that is left",
        "fieldPath": ".batches",
    }, {
        "rule": "!has(self.deployment)",
        "message": "the kind Deployment is not supported; a rollout governs a statefulSet or a daemonSet",
        "fieldPath": ".deployment",
    }, {
        "rule": "has(self.deployment) || has(self.statefulSet) != has(self.daemonSet)",
        "message": "give exactly one of statefulSet and daemonSet",
    }, {
        "rule": "has(self.daemonSet) == has(oldSelf.daemonSet)",
        "message": "the workload cannot be changed; create another rollout",
    }, {
        "rule": "!has(self.daemonSet) || !has(self.method) || self.method == 'Evict'",
        "message": "a DaemonSet has no partition, so its method is always Evict",
        "fieldPath": ".method",
    }, {
        "rule": "!has(self.onFailure) || self.onFailure != 'Rollback' || !(has(self.daemonSet) || (has(self.method) && self.method == 'Evict'))",
        "message": "an evicted pod always returns on the latest template, so only a revert of the template can undo the method Evict; use Hold",
        "fieldPath": ".onFailure",
    }])
)]
pub struct RolloutSpec {
    /// A StatefulSet in the same namespace. It cannot be changed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 253), pattern(schema::DNS_SUBDOMAIN), extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "it cannot be changed; create another rollout"},
    ]))]
    pub stateful_set: String,
    /// A DaemonSet in the same namespace, in place of a StatefulSet. It cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), pattern(schema::DNS_SUBDOMAIN), extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "it cannot be changed; create another rollout"},
    ]))]
    pub daemon_set: Option<String>,
    /// Deployments are not supported. The field exists so that a rollout which names one is told so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<String>,
    /// Partition has Kubernetes update a StatefulSet from its highest pod down, and is its default.
    /// Evict has the host evict pods in any order, and needs the update strategy OnDelete. A
    /// DaemonSet is always Evict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    /// How many more pods each batch updates. The last takes whatever is left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub batches: Vec<BatchSpec>,
    /// Split the pods evenly into this many batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub num_batches: Option<i32>,
    /// The last batch, counting from 0, that runs without approval. Default: all do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub batch_partition: Option<i32>,
    /// Release no further batch, and delete no pod. Under Partition, released pods go on updating.
    #[serde(default)]
    pub paused: bool,
    /// Fail after waiting this long for one more released pod to become ready. The clock
    /// runs whatever the plugin says, and stops while `paused` is set.
    #[serde(default = "crate::shared::ten_minutes")]
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: i32,
    /// Hold leaves the updated pods as they are. Rollback returns them to the current revision.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// Up to 16 queries that must hold after each batch, the last too, whatever the plugin says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub checks: Vec<Check>,
    /// Jobs that must succeed before and after each batch, whatever the plugin says.
    #[serde(default, skip_serializing_if = "Hooks::is_empty")]
    pub hooks: Hooks,
    /// A return to one of this many latest successful revisions needs no approval and no checks.
    /// The one that is running counts, so 2 allows one step back from a success. Default 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = HISTORY_LIMIT))]
    pub undo_window: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchSpec {
    /// A number of pods, or a percentage of all replicas, rounded up. Default: the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = PERCENTAGE, "minimum" = 0))]
    pub replicas: Option<IntOrString>,
    /// How many pods of the set may be unavailable when the next batch starts: a number, or a
    /// percentage of all replicas, rounded up. One pod of the batch must always work. Default 0.
    /// Under Evict it is also how many pods are evicted at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = PERCENTAGE, "minimum" = 0))]
    pub max_unavailable: Option<IntOrString>,
}

const PERCENTAGE: &str = "^(100|[1-9]?[0-9])%$";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Hold,
    Rollback,
}

impl RolloutSpec {
    /// The kind and the name of what the rollout governs.
    pub fn workload(&self) -> (WorkloadKind, &str) {
        match &self.daemon_set {
            Some(name) => (WorkloadKind::DaemonSet, name),
            None => (WorkloadKind::StatefulSet, &self.stateful_set),
        }
    }

    /// Whether the method is Evict.
    pub fn evicts(&self) -> bool {
        self.daemon_set.is_some() || self.method == Some(Method::Evict)
    }
}

impl BatchRollout {
    pub fn annotation(&self, key: &str) -> Option<&String> {
        self.annotations().get(key)
    }
}
