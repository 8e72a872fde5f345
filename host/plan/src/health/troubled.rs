//! The pods that can be blamed for a workload's health, and the little that is kept of each.
//!
//! A pod that is ready and has never crashed says nothing that its workload's counters do not. So the
//! watches keep none of those, however many the cluster has.

use std::{
    cell::OnceCell,
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use k8s_openapi::api::core::v1::Pod;
use kube_core::{DynamicObject, ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trimtab_api::Selector;
use trimtab_decision::Timestamp;

use super::pods;

/// A pod that is unready or has crashed, once it has passed [`Self::keep`].
#[derive(Clone, Debug, PartialEq, kube_derive::Resource, Serialize, Deserialize)]
#[resource(inherit = Pod, crates(kube_core = "::kube_core"))]
#[serde(from = "WrittenPod")]
pub struct TroubledPod {
    /// Only its name, its namespace and its version.
    pub metadata: ObjectMeta,
    /// Such as `app=web,tier=db`. A map would take more room than all the rest.
    labels: Box<str>,
    /// What is wrong with it, if it is unready.
    pub(super) unready: Option<Box<str>>,
    pub(super) is_crashing: bool,
    pub(super) recovers_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenPod {
    metadata: ObjectMeta,
    status: Value,
}

impl From<WrittenPod> for TroubledPod {
    fn from(WrittenPod { metadata, status }: WrittenPod) -> Self {
        let data = Map::from_iter([("status".into(), status)]).into();
        let pod = DynamicObject { types: None, metadata, data };
        let unready = if pods::is_unready(&pod) { Some(pods::describe(&pod).into()) } else { None };
        let (is_crashing, recovers_at) = (pods::is_crashing(&pod), pods::recovers_at(&pod));

        let ObjectMeta { name, namespace, resource_version, labels, .. } = pod.metadata;
        // No label has a `=` or a `,` in its key or its value.
        let labels = labels.iter().flatten().map(|(key, value)| format!("{key}={value}"));
        let labels: Vec<_> = labels.collect();
        Self {
            metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() },
            labels: labels.join(",").into(),
            unready,
            is_crashing,
            recovers_at,
        }
    }
}

impl TroubledPod {
    /// None for a pod that is not troubled. The version goes, so that an edit of anything else leaves it equal.
    pub fn keep(mut self) -> Option<Self> {
        if self.unready.is_none() && self.recovers_at.is_none() {
            return None;
        }
        self.metadata.resource_version = None;
        Some(self)
    }

    fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.split(',').filter_map(|term| term.split_once('='))
    }
}

/// The pods of one workload.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSelector {
    namespace: Option<String>,
    labels: Selector,
}

impl PodSelector {
    /// None if the workload's selector cannot be read, and then it has no pods.
    pub fn of(workload: &DynamicObject) -> Option<Self> {
        let labels = Selector::deserialize(&workload.data["spec"]["selector"]).ok()?;
        Some(Self { namespace: workload.metadata.namespace.clone(), labels })
    }

    pub fn selects(&self, pod: &TroubledPod) -> bool {
        let has = |(key, value): (&String, &String)| pod.labels().any(|it| it == (key, value));
        // Most pods fail one of these two, which copy nothing.
        if pod.metadata.namespace != self.namespace || !self.labels.match_labels.iter().all(has) {
            return false;
        }
        self.labels.matches(&pod.labels().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

/// Finds the troubled pods of many workloads, without trying each pod for each workload.
pub struct PodIndex<'a> {
    all: &'a [Arc<TroubledPod>],
    /// It is made when first needed, which is never while all workloads are at rest.
    by_label: OnceCell<HashMap<u64, Vec<&'a TroubledPod>>>,
}

impl<'a> PodIndex<'a> {
    pub fn new(all: &'a [Arc<TroubledPod>]) -> Self {
        Self { all, by_label: OnceCell::new() }
    }

    /// Those that `workload` selects, in their order.
    pub(super) fn of(&self, workload: &DynamicObject) -> Vec<&'a TroubledPod> {
        let Some(selector) = PodSelector::of(workload) else { return Vec::new() };
        let index = self.by_label.get_or_init(|| self.make_index());
        let labels = selector.labels.match_labels.iter().map(|(key, value)| (&**key, &**value));
        let lists = index_keys(&workload.metadata, labels)
            .map(|key| index.get(&key).map(Vec::as_slice).unwrap_or_default());
        let shortest = lists.min_by_key(|pods| pods.len()).unwrap_or_default();
        shortest.iter().copied().filter(|pod| selector.selects(pod)).collect()
    }

    fn make_index(&self) -> HashMap<u64, Vec<&'a TroubledPod>> {
        let mut index = HashMap::<_, Vec<_>>::new();
        for pod in self.all {
            for key in index_keys(&pod.metadata, pod.labels()) {
                index.entry(key).or_default().push(&**pod);
            }
        }
        index
    }
}

/// A hash for each label in the object's namespace, and one for the namespace alone.
fn index_keys<'a>(
    object: &ObjectMeta,
    labels: impl Iterator<Item = (&'a str, &'a str)>,
) -> impl Iterator<Item = u64> {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    labels.map(Some).chain([None]).map(move |label| hasher.hash_one((&object.namespace, label)))
}
