//! Where each pod stands in a rollout by eviction.

use std::collections::BTreeSet;

use kube_core::ResourceExt;
use trimtab_api::rollout::{RolloutStatus, WorkloadKind};

pub use crate::rollout::roster::key;
use crate::rollout::{
    history,
    plan::Planner,
    pods::{Members, Pod},
};

/// The pods by position, as the status so far has them.
pub struct Standing {
    /// Those that have the revision because of this rollout. After a revert, most never left it.
    pub updated: BTreeSet<u32>,
    /// The latest batch, in its order.
    pub batch: Vec<u32>,
    /// Those of the batch that have yet to be evicted.
    pub waiting: Vec<u32>,
    /// Those of the batch that have gone, and have no available successor on the revision.
    pub in_flight: BTreeSet<u32>,
    /// The outdated pods from which the next batch can be drawn.
    pub undrawn: Vec<u32>,
    /// How many count towards the targets: those that are updated, on their way, or waiting.
    pub covered: u32,
}

impl Standing {
    pub fn of(planner: &Planner) -> Self {
        let (members, status) = (planner.members, planner.status());
        let (mut batch, mut waiting, mut in_flight) = (Vec::new(), Vec::new(), BTreeSet::new());
        for recorded in &status.batch {
            let Some(index) = members.position_of(recorded) else { continue };
            batch.push(index);
            match members.pods.get(&index) {
                Some(pod) if members.is_updated(pod) && members.is_available(pod) => {}
                // Evicting a successor that is outdated too could go on for ever.
                Some(pod)
                    if is_evictable(members, pod) && pod.uid().as_ref() == Some(&recorded.uid) =>
                {
                    waiting.push(index);
                }
                _ => {
                    in_flight.insert(index);
                }
            }
        }

        let (in_batch, released) = (BTreeSet::from_iter(batch.clone()), released_places(status));
        let is_released = |index| released.contains(&key(&members.place_of(index)));
        let (mut updated, mut undrawn, mut covered) =
            (BTreeSet::new(), Vec::new(), in_batch.clone());
        for (index, pod) in &members.pods {
            if members.is_updated(pod) {
                if !history::is_revert(status) || is_released(*index) {
                    updated.insert(*index);
                }
            } else if pod.is_terminating() {
                covered.extend(is_released(*index).then_some(*index));
            } else if !in_batch.contains(index) {
                undrawn.push(*index);
            }
        }
        covered.extend(&updated);
        // A released pod may be missing for a moment. The bound spares a set of billions.
        let missing = (0..members.replicas()).filter(|index| !members.pods.contains_key(index));
        covered.extend(missing.take(released.len()).filter(|index| is_released(*index)));
        Self { updated, batch, waiting, in_flight, undrawn, covered: covered.len() as u32 }
    }

    /// The updated pods that were not released, and do not stand in for the latest batch.
    pub fn escaped(&self, planner: &Planner) -> Vec<u32> {
        let released = released_places(planner.status());
        let is_released = |index: &u32| released.contains(&key(&planner.members.place_of(*index)));
        self.updated
            .iter()
            .copied()
            .filter(|it| !is_released(it) && !self.batch.contains(it))
            .collect()
    }
}

/// Whether nothing is lost with the pod. One that is within `minReadySeconds` serves already.
pub fn is_down(members: &Members, index: u32) -> bool {
    !members.pods.get(&index).is_some_and(|pod| pod.is_serving())
}

pub fn is_evictable(members: &Members, pod: &Pod) -> bool {
    !members.is_updated(pod) && !pod.is_terminating()
}

pub fn released_places(status: &RolloutStatus) -> BTreeSet<&String> {
    status.record.released_places.iter().collect()
}

/// The [`key`] of the place of a pod, which need not count.
pub fn key_of(members: &Members, pod: &Pod) -> String {
    match members.set.kind() {
        WorkloadKind::StatefulSet => key(&pod.name_any()),
        WorkloadKind::DaemonSet => key(pod.destination()),
    }
}
