//! A DaemonSet as it is read, before it becomes a [`Workload`](super::workload::Workload).

use k8s_openapi::{
    api::apps::v1::{self, ControllerRevision, DaemonSetStatus, StatefulSetUpdateStrategy},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube_core::{ObjectMeta, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{pods::REVISION_LABEL, workload::Workload};

/// A DaemonSet, cut down to what a rollout reads.
#[derive(Clone, Debug, Default, kube_derive::Resource, Serialize, Deserialize)]
#[resource(inherit = v1::DaemonSet, crates(kube_core = "::kube_core"))]
#[serde(default)]
pub struct DaemonSet {
    pub metadata: ObjectMeta,
    pub(super) spec: Spec,
    pub(super) status: DaemonSetStatus,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub selector: LabelSelector,
    pub min_ready_seconds: i64,
    /// Only its type is read, which both kinds write alike.
    pub update_strategy: StatefulSetUpdateStrategy,
    pub template: Value,
}

impl DaemonSet {
    /// Whether Kubernetes has acted on this spec, and so has made a revision of its template.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
    }
}

/// The label that a DaemonSet's new pods get, which its status does not tell. Kubernetes gives the
/// highest number to the revision of the latest template, even if that is a return to an old one.
pub fn update_revision(set: &Workload, revisions: &[ControllerRevision]) -> Option<String> {
    let own = revisions.iter().filter(|revision| set.owns(&revision.metadata));
    own.max_by_key(|revision| revision.revision)?.labels().get(REVISION_LABEL).cloned()
}
