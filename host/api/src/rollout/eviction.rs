//! The two kinds of workload, the two ways to update one, and the pods that a status lists.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a rollout can govern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorkloadKind {
    #[default]
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    /// As kubectl takes it, such as `daemonset`.
    pub fn lowercase(self) -> String {
        self.to_string().to_lowercase()
    }
}

impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Method {
    Partition,
    Evict,
}

/// A pod as it was when its batch was drawn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BatchPod {
    /// The pod's name.
    pub name: String,
    /// Only the pod with this UID is evicted.
    pub uid: String,
    /// Its node, by which the successor of a DaemonSet's pod is found.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub node: String,
}

/// A pod that neither counts nor is evicted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SkippedPod {
    /// The pod's name.
    pub name: String,
    /// The name of its node.
    pub node: String,
    /// NodeUnsuitable means that the DaemonSet could not put a new pod there. StillDown means that the
    /// pod was down before it was replaced, and is no better since.
    pub reason: SkipReason,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SkipReason {
    #[default]
    NodeNotReady,
    NodeGone,
    NodeUnsuitable,
    StillDown,
}
