//! Follows the rollout's own batches, and chooses the order in which pods are evicted.
//!
//! The pods fall into groups, such as the followers of one zone. A batch never spans two groups.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    batch::{Answer, Eviction, Gate, NodeLabels, Pod, Request},
};

type Labels = BTreeMap<String, String>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Pods with all of these labels go first.
    first: Option<Labels>,
    /// Pods on nodes with all of these labels go first.
    first_nodes: Option<Labels>,
    /// Pods with all of these labels go last, even if they would also go first.
    last: Option<Labels>,
    /// Finish each zone before the next, in the order of their names.
    zone_by_zone: bool,
}

impl trimtab_sdk::Settings for Settings {
    fn validate(&self) -> Result<(), String> {
        let all = [("first", &self.first), ("firstNodes", &self.first_nodes), ("last", &self.last)];
        match all.iter().find(|(_, labels)| labels.as_ref().is_some_and(Labels::is_empty)) {
            Some((name, _)) => Err(format!("{name} has no labels, so it would match every pod")),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    First,
    Middle,
    Last,
}

/// Groups go in the order of these fields. The host takes pods that are down before any others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    is_up: bool,
    turn: Turn,
    zone: &'a str,
}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let (node_labels, eviction) = (request.node_labels(), request.eviction());
    let Eviction { replaced, outdated, down, .. } =
        eviction.clone().unwrap_or_else(|| Eviction::of(&request.pods));
    let (outdated, down) = (BTreeSet::from_iter(outdated), BTreeSet::from_iter(down));
    let mut pods = Vec::new();
    for pod in &request.pods {
        let zone = if settings.zone_by_zone { &pod.zone } else { "" };
        let is_up = !down.contains(&pod.index);
        pods.push((Group { is_up, turn: turn(pod, &node_labels, settings), zone }, pod));
    }
    pods.sort_by_key(|(group, pod)| (*group, Reverse(pod.index)));
    let order: Vec<_> = pods.iter().filter(|(_, pod)| outdated.contains(&pod.index)).collect();

    let mut targets = trimtab_sdk::batch_plan(request)?;
    if eviction.is_some() {
        let mut done = replaced;
        for group in order.chunk_by(|one, next| one.0 == next.0) {
            done = done.saturating_add(group.len() as u32);
            targets.push(done.min(request.replicas));
        }
        targets.sort_unstable();
        targets.dedup();
    }

    let has_last = pods.iter().any(|(group, _)| group.turn == Turn::Last);
    let why = if settings.last.is_some() && !has_last {
        Explanation::new("NoneGoesLast", "no pod has the labels of `last`")
    } else {
        Explanation::new("InOrder", "following the rollout's own batches, group by group")
    };
    let answer = Answer { targets, gate: Gate::Proceed, why };
    Ok(answer.with_order(order.iter().map(|(_, pod)| pod.index)))
}

fn turn(pod: &Pod, node_labels: &NodeLabels, settings: &Settings) -> Turn {
    let on_pod = |labels: &Labels| labels.iter().all(|(k, v)| pod.labels.get(k) == Some(v));
    let on_node = |labels: &Labels| labels.iter().all(|(k, v)| node_labels.has(pod.index, k, v));
    if settings.last.iter().any(on_pod) {
        Turn::Last
    } else if settings.first.iter().any(on_pod) || settings.first_nodes.iter().any(on_node) {
        Turn::First
    } else {
        Turn::Middle
    }
}

trimtab_sdk::export!(batch, decide);

#[test]
fn cases() {
    trimtab_sdk::testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
}

#[test]
fn a_test_can_build_its_request() {
    let request = trimtab_sdk::testing::batch(4).updated(1, 60).evicting(&[(0, "pool", "canary")]);
    let answer = request.settings("firstNodes: {pool: canary}").decide::<Exported>().unwrap();
    assert_eq!((answer.order(), &*answer.targets), (Some(vec![0, 2, 1]), &[2, 4][..]));
}
