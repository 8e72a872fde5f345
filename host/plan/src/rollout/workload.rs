//! The little that a rollout needs of its workload. Every StatefulSet in the cluster is cached.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::apps::v1::{
        ControllerRevision, StatefulSet, StatefulSetOrdinals, StatefulSetStatus,
        StatefulSetUpdateStrategy,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube_core::{ObjectMeta, ResourceExt, Selector, params::ListParams};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_api::rollout::{CLAIM, WorkloadKind};
use trimtab_decision::batch::Size;

use super::{config_maps, daemon_set::DaemonSet, nodes::Placement};
use crate::{Effect, hash};

/// A StatefulSet, cut down to what a rollout reads, or a DaemonSet in the same form.
#[derive(Clone, Debug, Default, kube_derive::Resource, Serialize, Deserialize)]
#[resource(inherit = StatefulSet, crates(kube_core = "::kube_core"))]
#[serde(default)]
pub struct Workload {
    pub metadata: ObjectMeta,
    spec: Spec,
    status: StatefulSetStatus,
    /// Only a DaemonSet has one.
    #[serde(skip)]
    placement: Option<Box<Placement>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: u32,
    selector: LabelSelector,
    min_ready_seconds: i64,
    pod_management_policy: String,
    ordinals: StatefulSetOrdinals,
    update_strategy: StatefulSetUpdateStrategy,
    template: Template,
}

/// What is kept of a pod template.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Value")]
pub struct Template {
    pub hash: String,
    /// The images by container name, init containers included.
    pub images: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    /// The ConfigMaps without which its pods cannot start.
    pub config_maps: BTreeSet<String>,
}

impl From<Value> for Template {
    fn from(template: Value) -> Self {
        let lists = ["initContainers", "containers"].map(|key| template["spec"][key].as_array());
        let image = |container: &Value| {
            Some((container["name"].as_str()?.into(), container["image"].as_str()?.into()))
        };
        Self {
            hash: hash::short(&template.to_string(), 16),
            images: lists.into_iter().flatten().flatten().filter_map(image).collect(),
            labels: BTreeMap::deserialize(&template["metadata"]["labels"]).unwrap_or_default(),
            config_maps: config_maps::required_by(&template["spec"]),
        }
    }
}

impl Template {
    /// The template of one of a workload's revisions.
    pub fn of_revision(revision: &ControllerRevision) -> Self {
        match &revision.data {
            Some(data) => Self::from(data.0["spec"]["template"].clone()),
            None => Self::default(),
        }
    }
}

impl Workload {
    /// `update_revision` is None until it is known. The result is for reading: as a kube resource it
    /// still calls itself a StatefulSet.
    pub fn of_daemon_set(set: &DaemonSet, update_revision: Option<String>) -> Self {
        let placement = Placement::deserialize(&set.spec.template["spec"]).unwrap_or_default();
        Self {
            metadata: set.metadata.clone(),
            spec: Spec {
                replicas: set.status.desired_number_scheduled.unsigned_abs(),
                selector: set.spec.selector.clone(),
                min_ready_seconds: set.spec.min_ready_seconds,
                pod_management_policy: "Parallel".into(),
                ordinals: StatefulSetOrdinals::default(),
                update_strategy: set.spec.update_strategy.clone(),
                template: set.spec.template.clone().into(),
            },
            status: StatefulSetStatus {
                observed_generation: set.status.observed_generation,
                update_revision,
                ..StatefulSetStatus::default()
            },
            placement: Some(Box::new(placement)),
        }
    }

    pub fn kind(&self) -> WorkloadKind {
        if self.placement.is_some() { WorkloadKind::DaemonSet } else { WorkloadKind::StatefulSet }
    }

    /// Which nodes a DaemonSet's pods belong on. None for a StatefulSet.
    pub fn placement(&self) -> Option<&Placement> {
        self.placement.as_deref()
    }

    /// The name of the ControllerRevision behind a pod's revision label.
    pub fn name_of_revision(&self, revision: &str) -> String {
        match self.kind() {
            WorkloadKind::StatefulSet => revision.into(),
            WorkloadKind::DaemonSet => format!("{}-{revision}", self.name_any()),
        }
    }

    pub fn replicas(&self) -> u32 {
        self.spec.replicas
    }

    /// Selects its own pods, and perhaps a few others. A namespace may hold thousands of others.
    pub fn selecting_pods(&self) -> ListParams {
        match Selector::try_from(self.spec.selector.clone()) {
            Ok(selector) => ListParams::default().labels_from(&selector),
            Err(_) => ListParams::default().labels(super::pods::NAME_LABEL),
        }
    }

    pub fn owns(&self, pod: &ObjectMeta) -> bool {
        let mut owners = pod.owner_references.iter().flatten();
        owners.any(|owner| Some(&owner.uid) == self.metadata.uid.as_ref())
    }

    pub fn first_ordinal(&self) -> i64 {
        self.spec.ordinals.start.unwrap_or(0).into()
    }

    pub fn min_ready_seconds(&self) -> i64 {
        self.spec.min_ready_seconds
    }

    /// Whether Kubernetes does nothing to any pod while a lower one is unavailable.
    pub fn is_ordered(&self) -> bool {
        self.spec.pod_management_policy != "Parallel"
    }

    pub fn is_rolling(&self) -> bool {
        self.spec.update_strategy.type_.as_deref().is_none_or(|type_| type_ == "RollingUpdate")
    }

    /// How many pods, from the first ordinal, stay on the current revision.
    pub fn partition(&self) -> Option<i32> {
        self.spec.update_strategy.rolling_update.as_ref()?.partition
    }

    /// How many pods may be down before Kubernetes stops replacing any. The API server keeps the
    /// field only with the `MaxUnavailableStatefulSet` feature on.
    pub fn max_unavailable(&self) -> Option<u64> {
        let written =
            self.spec.update_strategy.rolling_update.as_ref()?.max_unavailable.as_ref()?;
        let pods = match super::batches::size(written) {
            // Unlike a batch's, this percentage rounds down.
            Size::Percent(percent) => u64::from(percent) * u64::from(self.replicas()) / 100,
            size => size.of(self.replicas()),
        };
        Some(pods.max(1))
    }

    pub fn template(&self) -> &Template {
        &self.spec.template
    }

    /// The UID of the rollout that the set is annotated with.
    pub fn claim(&self) -> Option<&String> {
        self.annotations().get(CLAIM)
    }

    /// Whether Kubernetes has acted on this spec. Until then the revisions may be an older template's.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
            && self.status.update_revision.is_some()
    }

    pub fn update_revision(&self) -> &str {
        self.status.update_revision.as_deref().unwrap_or_default()
    }

    /// What a pod below the partition is created with.
    pub fn current_revision(&self) -> &str {
        self.status.current_revision.as_deref().unwrap_or_default()
    }

    /// Whether the update revision is the current one. That is so when the set is idle, but also after
    /// a revert, while pods may still differ.
    pub fn revisions_agree(&self) -> bool {
        self.current_revision() == self.update_revision()
    }

    /// Whether both have the same metadata, spec and revisions. The generation stands for the spec.
    pub fn differs_only_in_counts(&self, other: &Self) -> bool {
        let unversioned =
            |set: &Self| ObjectMeta { resource_version: None, ..set.metadata.clone() };
        unversioned(self) == unversioned(other)
            && (self.is_observed(), self.current_revision(), self.update_revision())
                == (other.is_observed(), other.current_revision(), other.update_revision())
    }

    /// The host's only write to a StatefulSet. It fails if the set changed since it was read: a late
    /// write would release a template that nobody has decided on.
    pub fn set_claim_and_partition(&self, claim: Option<&str>, partition: Option<i32>) -> Effect {
        let mut patch = json!({"metadata": {"annotations": {CLAIM: claim}}});
        if partition != self.partition() {
            patch["spec"] = json!({"updateStrategy": {"rollingUpdate": {"partition": partition}}});
        }
        Effect::patch(self, patch)
    }
}
