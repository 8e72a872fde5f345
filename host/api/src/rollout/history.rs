//! The revisions that a rollout has seen.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many entries `status.history` keeps, and the most that `spec.undoWindow` can be.
pub const HISTORY_LIMIT: usize = 10;

/// One revision's way out. A revision that is returned to has an entry for each time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HistoryEntry {
    /// The workload's name for the revision.
    pub revision: String,
    /// Its images by container name.
    pub images: BTreeMap<String, String>,
    /// When the host first saw it. It is absent for the revision that the rollout found running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it got its outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// It is absent while the revision is on its way. Superseded means that the template changed
    /// first, and Untried that the revision became current while the set had no pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// Why it failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// When the host saw its approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    Succeeded,
    Failed,
    RolledBack,
    Superseded,
    Untried,
}
