//! What the host records of a rollout.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BatchPod, CheckStatus, HistoryEntry, HookStatus, SkippedPod};
use crate::{DecidedBy, GuardStatus, schema};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Idle,
    Progressing,
    Paused,
    Succeeded,
    Failed,
}

impl Phase {
    /// Whether a revision is on its way out.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Progressing | Self::Paused)
    }
}

/// How far the workload's latest revision has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The generation of the spec that this status describes.
    /// It is -1 until a host has seen the object.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::shared::if_observed"
    )]
    pub observed_generation: Option<i64>,
    /// The generation of the workload that this status describes. A pipeline should wait for it
    /// to reach the generation that it applied before reading the phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_workload_generation: Option<i64>,
    /// Idle until the first change of the template. Succeeded or Failed until the next.
    #[serde(default)]
    pub phase: Phase,
    /// The revision of the template, as the label `controller-revision-hash` of its pods has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Its images by container name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, String>,
    /// The revision that it replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_revision: Option<String>,
    /// Under Evict, the latest revision that went out in full. A return to it is a revert.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_revision: Option<String>,
    /// How many pods the workload should have, less those that are skipped.
    #[serde(default)]
    pub replicas: i32,
    /// Pods updated once each batch is done, from the plugin's latest answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<i32>,
    /// The position in `targets` of the batch released last, from 0.
    #[serde(default)]
    pub current_batch: i32,
    /// Pods allowed to update. It never falls within a revision.
    #[serde(default)]
    pub released: i32,
    /// Pods on this revision that are available.
    #[serde(default)]
    pub updated_available: i32,
    /// Pods that are available, on any revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub available_replicas: Option<i32>,
    /// How each check stands for the latest batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckStatus>,
    /// The latest run of a hook, until the next batch is released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<HookStatus>,
    /// The latest ten revisions, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryEntry>,
    /// The first 100 pods that got this revision without being released.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub escaped_pods: Vec<String>,
    /// Under Evict, the pods of the latest batch. They are recorded before any is evicted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub batch: Vec<BatchPod>,
    /// Under Evict, the first 100 pods that neither count nor are evicted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped_pods: Vec<SkippedPod>,
    /// When the host first saw this revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When the latest batch was released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Time>,
    /// The workload that the rollout has taken over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    /// What a restarted host needs to carry on.
    #[serde(default)]
    pub record: Record,
    /// What made the latest decision about this rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<DecidedBy>,
    /// Every guard that matched in that decision, in the order in which they were asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<GuardStatus>,
    #[serde(default)]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The workload's UID.
    pub uid: String,
    /// The partition to restore when the rollout is deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_partition: Option<i32>,
    /// Whether it was taken over under the method Evict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub evicts: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// Of the template behind `revision`, to notice a change before Kubernetes names it.
    pub template_hash: String,
    /// For each batch, the lower of the plan's target and that of the revision's first answer.
    /// They fix the approval point.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_targets: Vec<i32>,
    /// How many pods the latest batch added.
    pub batch_size: i32,
    /// Stands in for `released` while a retry or a scale-down works its way up to it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released_again: Option<i32>,
    /// Released pods that a scale-down removed. They still count towards the approval point.
    pub removed: i32,
    /// The set's `ordinals.start` when it was last seen. Lowering it removes the highest pods too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_ordinal: Option<i64>,
    /// The most pods seen available since the latest release. A new high restarts the deadline.
    pub most_available: i32,
    /// Time spent towards the deadline before `waitingSince`.
    pub waited_seconds: i64,
    /// Absent while the deadline's clock is stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Time>,
    /// The value of the abort annotation that was last dealt with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handled_abort: Option<String>,
    /// The same for the retry annotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handled_retry: Option<String>,
    /// Samples count for the checks only if they were taken after this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checking_since: Option<Time>,
    /// The ordinals of the latest batch's pods, until its afterBatch hook is done with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub batch_ordinals: Vec<i64>,
    /// The UIDs of the pods that the latest beforeBatch hook was told of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prepared_pods: Vec<String>,
    /// How many Jobs have been named for this rollout's hooks. It makes each name a new one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook_runs: Option<i64>,
    /// The latest successful revisions, newest first, each as `REVISION@TEMPLATE_HASH`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub succeeded: Vec<String>,
    /// Under Evict, a short hash of each node or StatefulSet pod that has been in a batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub released_places: Vec<String>,
    /// Those of them whose pods were down before, through no fault of an abandoned revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub were_down: Vec<String>,
    /// Under Evict, whether the latest batch has yet to pass its afterBatch hook.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owes_hook: bool,
    /// Under Evict, how many batches in a row have lost all their pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_batches: Option<i32>,
}

impl RolloutStatus {
    /// How many pods may be updated now.
    pub fn allowance(&self) -> u32 {
        self.record.released_again.unwrap_or(self.released).unsigned_abs()
    }
}
