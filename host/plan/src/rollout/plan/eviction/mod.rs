//! The method Evict: under OnDelete, the host evicts the pods of each batch, and Kubernetes makes them
//! again from the latest template. The workload itself is never written.

mod drawing;
mod losses;
mod pacing;
mod reverting;
mod standing;

use std::collections::BTreeSet;

use kube_core::ResourceExt;
use trimtab_api::{
    Reason,
    rollout::{HookPoint, Phase, RolloutStatus},
};
use trimtab_decision::batch;

use self::standing::Standing;
use super::{
    Planner,
    method::{Clearance, HookPods, Method},
};
use crate::{Cause, rollout::history};

/// What the plugin is told. Pods of the batch that are not evicted yet can still be put in order.
pub fn for_plugin(planner: &Planner) -> batch::Eviction {
    let (members, standing) = (planner.members, Standing::of(planner));
    let mut outdated = [&*standing.undrawn, &standing.waiting].concat();
    outdated.sort_unstable();
    batch::Eviction {
        replaced: standing.covered - standing.waiting.len() as u32,
        down: outdated.iter().copied().filter(|it| standing::is_down(members, *it)).collect(),
        escaped: standing.escaped(planner),
        outdated,
    }
}

/// The plugin's targets from here on, after those that have been passed. A plugin's groups shift as
/// pods are replaced, and a batch must keep its number from one hook to the next.
pub fn with_past_targets(status: &RolloutStatus, answered: &[u32]) -> Vec<u32> {
    let released = status.allowance();
    let stored = status.targets.iter().map(|target| target.unsigned_abs());
    let mut targets: Vec<_> = stored.filter(|target| (1..released).contains(target)).collect();
    targets.extend(answered.iter().filter(|target| **target > released));
    if released > 0 || targets.is_empty() {
        targets.push(released);
    }
    targets.sort_unstable();
    targets.dedup();
    targets
}

pub struct Eviction;

impl Method for Eviction {
    fn follow_pods(&self, planner: &mut Planner) {
        if planner.status().phase.is_active() {
            losses::follow(planner);
        }
    }

    fn prepare_retry(&self, planner: &mut Planner) {
        let members = planner.members;
        let is_old = |index| {
            members.pods.get(&index).is_some_and(|pod| standing::is_evictable(members, pod))
        };
        drawing::keep_in_batch(planner, |index| !is_old(index));
        planner.plan.status.record.lost_batches = None;
    }

    fn follow_order(&self, planner: &mut Planner, order: Vec<u32>) {
        planner.order = Some(order);
        drawing::drop_overtaken(planner);
    }

    fn updated(&self, planner: &Planner) -> BTreeSet<u32> {
        Standing::of(planner).updated
    }

    /// `maxUnavailable` excuses no pod of the batch itself. One that is merely slow would otherwise be
    /// down together with the leader, or with the next zone.
    fn is_batch_done(&self, planner: &Planner) -> bool {
        if planner.status().allowance() == 0 {
            return true;
        }
        let Standing { updated, waiting, in_flight, .. } = Standing::of(planner);
        let working = updated.iter().filter(|it| planner.members.is_available_at(**it)).count();
        let is_tolerated = updated.len() - working <= planner.tolerance() as usize;
        waiting.is_empty() && in_flight.is_empty() && working > 0 && is_tolerated
    }

    fn is_batch_replaced(&self, planner: &Planner) -> bool {
        let Standing { waiting, in_flight, .. } = Standing::of(planner);
        waiting.is_empty() && in_flight.is_empty()
    }

    fn next_awaited(&self, planner: &Planner) -> Option<String> {
        let (members, standing) = (planner.members, Standing::of(planner));
        if let Some(index) = standing.in_flight.first() {
            let pod = members.pods.get(index);
            if pod.is_some_and(|pod| !members.is_updated(pod) && !pod.is_terminating()) {
                return Some(format!(
                    "{}, which returned on another revision",
                    members.name_of(*index)
                ));
            }
            return Some(members.describe(*index));
        }
        if let Some(index) = standing.waiting.first() {
            return Some(format!("{} to be evicted", members.name_of(*index)));
        }
        // With no pod left to release, whatever is down stands between the revision and its end.
        if standing.undrawn.is_empty() {
            return members.first_unavailable().map(|index| members.describe(index));
        }
        None
    }

    fn obstacle(&self, planner: &Planner) -> Option<Cause> {
        pacing::obstacle(planner)
    }

    fn is_obstructed(&self, planner: &Planner) -> bool {
        let is_waiting = pacing::obstacle(planner).is_some()
            || (planner.members.has_surplus && Standing::of(planner).in_flight.is_empty());
        is_waiting && planner.broken_pods().is_none()
    }

    fn is_let_go(&self, planner: &Planner) -> bool {
        let Standing { waiting, in_flight, .. } = Standing::of(planner);
        waiting.is_empty() || !in_flight.is_empty() || planner.broken_pods().is_some()
    }

    fn clearance(&self, planner: &Planner, next: u32) -> Clearance {
        drawing::clearance(planner, next)
    }

    fn pods_to_release(&self, planner: &Planner, next: u32) -> HookPods {
        let pods = planner.members.recorded(&drawing::draw(planner, next));
        HookPods { pods, ..HookPods::default() }
    }

    fn record_batch(&self, planner: &mut Planner, next: u32) {
        let drawn = drawing::draw(planner, next);
        let (members, escaped) = (planner.members, Standing::of(planner).escaped(planner));
        drawing::record(planner, &drawn);
        // If escaped pods have filled the batch, they must pass what its own would have had to.
        if drawn.is_empty() {
            planner.plan.status.batch = members.recorded(drawing::fitting(members, &escaped));
        }
        planner.plan.status.record.owes_hook = planner.runs_hook(HookPoint::AfterBatch);
    }

    fn record_all_as_batch(&self, planner: &mut Planner) {
        let members = planner.members;
        let all: Vec<u32> = members.pods.keys().copied().collect();
        drawing::record(planner, drawing::fitting(members, &all));
        let record = &mut planner.plan.status.record;
        record.released_places =
            all.iter().map(|it| standing::key(&members.place_of(*it))).collect();
        record.owes_hook = true;
    }

    fn owed_to_hook(&self, planner: &Planner) -> HookPods {
        if !planner.status().record.owes_hook {
            return HookPods::default();
        }
        let pods = planner.members.recorded(&Standing::of(planner).batch);
        HookPods { pods, ..HookPods::default() }
    }

    fn objection_to_end(&self, planner: &Planner) -> Option<Cause> {
        losses::objection_to_end(planner)
    }

    fn after_failure(&self, planner: &mut Planner) -> (Reason, String) {
        (planner.failure().reason, reverting::way_back(planner))
    }

    fn escaped(&self, planner: &Planner) -> Vec<String> {
        let (members, status) = (planner.members, planner.status());
        // A pod that is made from the template that last went out has escaped nothing.
        if status.phase == Phase::Idle || history::is_revert(status) {
            return Vec::new();
        }
        let mut pods: Vec<_> = members.pods.values().copied().collect();
        pods.extend(members.roster.iter().flat_map(|roster| &roster.joining));
        let released = standing::released_places(status);
        pods.retain(|pod| {
            members.is_updated(pod) && !released.contains(&standing::key_of(members, pod))
        });
        // If the template has been here before, that rollout released the pods which it left.
        if status.history.iter().any(|entry| {
            Some(&entry.revision) == status.revision.as_ref()
                && entry.started_at != status.started_at
        }) {
            pods.retain(|pod| pod.metadata.creation_timestamp >= status.started_at);
        }
        pods.iter().map(|pod| pod.name_any()).collect()
    }

    fn plan_writes(&self, planner: &mut Planner) {
        losses::report_skipped(planner);
        let (members, status) = (planner.members, &mut planner.plan.status);
        if matches!(status.phase, Phase::Idle | Phase::Succeeded) {
            // A revision that no pod has worked on is nothing to go back to.
            if members.pods.values().any(|pod| members.is_available(pod)) {
                status.current_revision = status.revision.clone();
            }
            status.batch.clear();
            status.record.released_places.clear();
        }
        if planner.rollout.spec.paused {
            return;
        }
        planner.plan.abandoned = reverting::pods_to_delete(planner);
        // With no answer, nothing says whether the next pod has become the leader.
        if planner.status().phase.is_active() && planner.order.is_some() {
            pacing::plan_evictions(planner);
        }
    }
}
