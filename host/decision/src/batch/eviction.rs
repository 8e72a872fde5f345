//! What a rollout by eviction adds to the `batch` decision.
//!
//! The contract has no fields for it, so it travels as JSON in `context.extra` and `why.extra`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, Pod, Request};
use crate::{Violation, check::require, text};

/// The key in `context.extra` of the [`Eviction`].
const EVICTION: &str = "eviction";
/// The key in `context.extra` of the [`NodeLabels`].
const NODE_LABELS: &str = "nodeLabels";
/// The key in `why.extra` of the order.
pub(super) const ORDER: &str = "order";
/// How much of an order that cannot be read is quoted.
const QUOTED_BYTES: usize = 60;

/// How far a rollout by eviction has come. The indexes hold for one request only.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Eviction {
    /// How many pods count towards the targets already: those that are updated or on their way.
    pub replaced: u32,
    /// The indexes of the pods that have yet to be evicted.
    pub outdated: Vec<u32>,
    /// Those of them that are not ready, and so go first. A pod within `minReadySeconds` is ready.
    pub down: Vec<u32>,
    /// The indexes of the updated pods that have been in no batch, such as those on new nodes.
    pub escaped: Vec<u32>,
}

impl Eviction {
    /// What the host would say of these pods if none has escaped, for tests.
    pub fn of(pods: &[Pod]) -> Self {
        let outdated = pods.iter().filter(|pod| !pod.updated);
        let down = outdated.clone().filter(|pod| pod.available_since.is_none());
        Self {
            replaced: pods.iter().filter(|pod| pod.updated).count() as u32,
            outdated: outdated.map(|pod| pod.index).collect(),
            down: down.map(|pod| pod.index).collect(),
            escaped: Vec::new(),
        }
    }
}

/// The labels of the pods' nodes. Nodes share most labels, so each is listed once, with its pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeLabels(BTreeMap<String, BTreeMap<String, BTreeSet<u32>>>);

impl NodeLabels {
    /// Notes that the node of the pod at `index` has this label.
    pub fn insert(&mut self, index: u32, key: &str, value: &str) {
        self.0.entry(key.into()).or_default().entry(value.into()).or_default().insert(index);
    }

    /// Whether the node of the pod at `index` has this label.
    pub fn has(&self, index: u32, key: &str, value: &str) -> bool {
        let pods = self.0.get(key).and_then(|values| values.get(value));
        pods.is_some_and(|pods| pods.contains(&index))
    }

    /// Returns the value of a label on the node of the pod at `index`.
    pub fn get(&self, index: u32, key: &str) -> Option<&str> {
        let (value, _) = self.0.get(key)?.iter().find(|(_, pods)| pods.contains(&index))?;
        Some(value)
    }
}

impl Request {
    /// Returns how far the evictions have come, or None if the rollout goes by partition.
    pub fn eviction(&self) -> Option<Eviction> {
        serde_json::from_str(self.context.extra.get(EVICTION)?).ok()
    }

    /// Returns the labels of the pods' nodes. Only a rollout by eviction has any.
    ///
    /// Each call parses them anew, so keep the result.
    pub fn node_labels(&self) -> NodeLabels {
        let text = self.context.extra.get(NODE_LABELS);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Returns the updated pods that a soak should wait for. Those that escaped a rollout by eviction are
    /// left out, since a cluster that keeps adding nodes always has a new one.
    pub fn soaking_pods(&self) -> impl Iterator<Item = &Pod> {
        let escaped = BTreeSet::from_iter(self.eviction().unwrap_or_default().escaped);
        self.pods.iter().filter(move |pod| pod.updated && !escaped.contains(&pod.index))
    }

    /// Makes this the request of a rollout by eviction, as the host does.
    pub fn set_eviction(&mut self, eviction: &Eviction, node_labels: &NodeLabels) {
        self.context.extra.set(EVICTION, json!(eviction).to_string());
        self.context.extra.set(NODE_LABELS, json!(node_labels).to_string());
    }
}

impl Answer {
    /// Asks for the pods with these indexes to be evicted first, and in this order.
    #[must_use]
    pub fn with_order(mut self, indexes: impl IntoIterator<Item = u32>) -> Self {
        self.why.extra.set(ORDER, json!(Vec::from_iter(indexes)).to_string());
        self
    }

    /// Returns the order that the answer asks for, if it has one that can be read.
    pub fn order(&self) -> Option<Vec<u32>> {
        serde_json::from_str(self.why.extra.get(ORDER)?).ok()
    }
}

/// Sorts indexes as the host evicts them: pods that are down come first, then those of `order`, and
/// then the others from the highest index down.
pub fn sort_for_eviction(indexes: &mut [u32], order: &[u32], is_down: impl Fn(u32) -> bool) {
    let ranks: BTreeMap<u32, usize> = order.iter().copied().zip(0..).collect();
    indexes.sort_by_cached_key(|index| {
        let rank = ranks.get(index).copied().unwrap_or(usize::MAX);
        (!is_down(*index), rank, std::cmp::Reverse(*index))
    });
}

/// An order is checked only where it is followed. Any other request is answered as it always was.
pub(super) fn check_order(request: &Request, answer: &Answer) -> Result<(), Violation> {
    let Some(written) = answer.why.extra.get(ORDER) else { return Ok(()) };
    if !request.context.extra.contains(EVICTION) {
        return Ok(());
    }
    let order = answer.order();
    require!(
        order.is_some(),
        "order-is-a-list",
        "the order {:?} is not a JSON list of pod indexes, such as [2, 0, 1]",
        text::cut(written, QUOTED_BYTES)
    );
    let pods: BTreeSet<u32> = request.pods.iter().map(|pod| pod.index).collect();
    let mut seen = BTreeSet::new();
    for index in order.into_iter().flatten() {
        require!(pods.contains(&index), "order-names-pods", "no pod has the index {index}");
        require!(seen.insert(index), "order-has-no-repeats", "the index {index} comes twice");
    }
    Ok(())
}
