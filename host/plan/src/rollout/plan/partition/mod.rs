//! The method Partition: the host lowers a StatefulSet's partition, and Kubernetes replaces the pods.

pub mod recovery;
mod shortage;

use std::collections::BTreeSet;

use kube_core::ResourceExt;
use trimtab_api::{
    BatchRollout, Reason,
    rollout::{HOLD, HookPoint, OnFailure, Phase, RolloutStatus},
};

use super::{
    Planner, advance, approval, is_ours,
    method::{Clearance, HookPods, Method},
};
use crate::{
    Cause,
    conditions::Health,
    rollout::{pods::Members, window::Window},
};

/// What the status has released of the StatefulSet's template as it is now, while any pod lacks it.
pub fn open_window<'a>(status: &RolloutStatus, members: &'a Members<'a>) -> Option<Window<'a>> {
    let is_open = status.phase.is_active()
        && status.record.template_hash == members.set.template().hash
        && status.revision.as_deref() == Some(members.set.update_revision())
        && !members.is_uniform();
    is_open.then(|| Window::new(members, status.allowance()))
}

/// The lowest partition that the stored status allows, whatever has happened to the StatefulSet.
pub fn floor(rollout: &BatchRollout, status: &RolloutStatus, members: &Members) -> i32 {
    let Some(window) = open_window(status, members) else { return HOLD };
    recovery::unblocking(rollout, members, &window)
        .and_then(|index| index.try_into().ok())
        .unwrap_or(window.partition())
}

impl<'a> Planner<'a> {
    /// The pods that the status so far has released.
    fn window(&self) -> Window<'a> {
        Window::new(self.members, self.plan.status.allowance())
    }
}

pub struct Partition;

impl Method for Partition {
    /// Kubernetes removes the highest pods, which are the released ones. Others take their place
    /// only through a new release, or scaling down would pass a pause and an approval.
    fn follow_pods(&self, planner: &mut Planner) {
        let (members, status) = (planner.members, &mut planner.plan.status);
        let first = members.set.first_ordinal();
        let shifted_down = status.record.first_ordinal.unwrap_or(0).saturating_sub(first).max(0);
        status.record.first_ordinal = (first != 0).then_some(first);
        let lost = i64::from(status.replicas) - i64::from(members.set.replicas());
        let shrunk_by = u32::try_from(lost.saturating_add(shifted_down)).unwrap_or(0);
        // Once the revision is current, a window no longer tells which pods it has changed.
        let updated = if members.is_uniform() {
            members.set.replicas()
        } else {
            Window::new(members, 0).updated_count()
        };
        let surviving = updated.min(status.allowance());
        let kept = status.allowance().saturating_sub(shrunk_by).max(surviving);
        if status.phase.is_active() && kept < status.allowance() {
            status.record.removed =
                status.record.removed.saturating_add((status.allowance() - kept).cast_signed());
            status.record.released_again = Some(kept.cast_signed());
        }
    }

    fn prepare_retry(&self, planner: &mut Planner) {
        // Pods that were rolled back go out in batches again, not all at once.
        let (members, kept) = (planner.members, planner.window().updated_count().cast_signed());
        let status = &mut planner.plan.status;
        status.record.released_again = (kept < status.released).then_some(kept);
        status.record.batch_size = kept;
        // The afterBatch hook is still owed to the others.
        status.record.batch_ordinals.retain(|ordinal| {
            members.at_ordinal(*ordinal).is_some_and(|(_, pod)| members.is_updated(pod))
        });
    }

    /// Someone who asked for the leader to go last must learn that it will not.
    fn follow_order(&self, planner: &mut Planner, order: Vec<u32>) {
        const IGNORED: &str = "OrderIgnored";
        if order.is_sorted_by(|earlier, later| earlier > later) {
            planner.plan.status.conditions.retain(|condition| condition.type_ != IGNORED);
            return;
        }
        let message = "the plugin asks for an order of pods, but a partition goes from the highest down; set spec.method to Evict";
        let cause = Cause::new(Reason::OrderIgnored, message);
        planner.plan.conditions(planner.rollout).set(IGNORED, true, &cause);
    }

    fn updated(&self, planner: &Planner) -> BTreeSet<u32> {
        planner.window().updated().map(|(index, _)| index).collect()
    }

    fn is_batch_done(&self, planner: &Planner) -> bool {
        let batch_size = planner.status().record.batch_size.unsigned_abs();
        planner.window().is_done(batch_size, planner.tolerance() as usize)
    }

    fn is_batch_replaced(&self, planner: &Planner) -> bool {
        let members = planner.members;
        members.pods.range(planner.window().start..).all(|(_, pod)| members.is_updated(pod))
    }

    fn next_awaited(&self, planner: &Planner) -> Option<String> {
        let (members, first) = (planner.members, planner.window().awaited().next()?);
        if !members.pods.contains_key(&first) {
            return Some(members.describe(first));
        }
        let (name, down) = (members.name_of(first), members.unavailable());
        if down.count == 0 || members.pods[&first].is_terminating() {
            return Some(format!("{name} to be replaced"));
        }
        Some(format!("{name} to be replaced, while the set is short of {down}"))
    }

    fn obstacle(&self, planner: &Planner) -> Option<Cause> {
        planner.blocked()
    }

    /// Whether every released pod is available, on either revision, and Kubernetes goes no further
    /// because of pods that were not released.
    fn is_obstructed(&self, planner: &Planner) -> bool {
        let (members, set) = (planner.members, planner.members.set);
        let is_available = |index| members.is_available_at(index);
        if !(planner.window().start..set.replicas()).all(is_available)
            || planner.broken_pods().is_some()
        {
            return false;
        }
        let most_down = if set.is_ordered() { Some(1) } else { set.max_unavailable() };
        members.has_surplus || most_down.is_some_and(|most| members.unavailable().count >= most)
    }

    fn is_let_go(&self, planner: &Planner) -> bool {
        let Planner { rollout, members, .. } = planner;
        members.set.partition() == Some(floor(rollout, planner.status(), members))
    }

    fn clearance(&self, planner: &Planner, next: u32) -> Clearance {
        let (members, start) = (planner.members, planner.window().start);
        let has_gap_below = (members.pods.range(..start).count() as u32) < start;
        if (members.has_surplus || has_gap_below)
            && !approval::may_unblock(planner.rollout, members)
        {
            return Clearance::Blocked(planner.blocked().unwrap_or_else(advance::scaling));
        }
        planner.clearance(next)
    }

    fn pods_to_release(&self, planner: &Planner, next: u32) -> HookPods {
        let (members, start) = (planner.members, Window::new(planner.members, next).start);
        let held = members.pods.range(..planner.window().start).rev();
        let replaced = held.filter(|(index, pod)| **index >= start && !members.is_updated(pod));
        let ordinals = replaced.map(|(index, _)| members.set.first_ordinal() + i64::from(*index));
        HookPods { ordinals: ordinals.collect(), ..HookPods::default() }
    }

    fn record_batch(&self, planner: &mut Planner, next: u32) {
        if !planner.runs_hook(HookPoint::AfterBatch) {
            return;
        }
        let mut ordinals = self.pods_to_release(planner, next).ordinals;
        // If escaped pods fill the first batch, the second must not be the first to be tested.
        if ordinals.is_empty() && planner.status().allowance() == 0 {
            let first = planner.members.set.first_ordinal();
            ordinals = planner.updated().iter().rev().map(|it| first + i64::from(*it)).collect();
        }
        planner.plan.status.record.batch_ordinals = ordinals;
    }

    fn record_all_as_batch(&self, planner: &mut Planner) {
        let members = planner.members;
        let ordinal = |index: &u32| members.set.first_ordinal() + i64::from(*index);
        planner.plan.status.record.batch_ordinals =
            members.pods.keys().rev().map(ordinal).collect();
    }

    fn owed_to_hook(&self, planner: &Planner) -> HookPods {
        HookPods { ordinals: planner.status().record.batch_ordinals.clone(), ..HookPods::default() }
    }

    fn objection_to_end(&self, _: &Planner) -> Option<Cause> {
        None
    }

    fn after_failure(&self, planner: &mut Planner) -> (Reason, String) {
        let reason = planner.failure().reason;
        match planner.rollout.spec.on_failure {
            OnFailure::Hold if planner.members.set.revisions_agree() => {
                (reason, format!("The set is held{}", planner.irreversibility()))
            }
            OnFailure::Hold => (reason, "The set is held".into()),
            OnFailure::Rollback => planner.roll_back(),
        }
    }

    fn escaped(&self, planner: &Planner) -> Vec<String> {
        planner.window().escaped().map(|index| planner.members.name_of(index)).collect()
    }

    fn plan_writes(&self, planner: &mut Planner) {
        let (rollout, members, plan) = (planner.rollout, planner.members, &mut planner.plan);
        let (partition, phase) = (floor(rollout, &plan.status, members), plan.status.phase);
        plan.partition = Some(partition);
        // The claim is recorded before the hold, but Ready tells a pipeline that it is in place.
        if phase == Phase::Idle && !is_ours(rollout, members.set) {
            let cause =
                Cause::new(Reason::TakingHold, format!("holding {}", members.set.name_any()));
            plan.set_health(rollout, Health::Reconciling, &cause);
        }
        if phase.is_active() {
            plan.delete = recovery::stuck_pods(members, partition);
            plan.delete.extend(recovery::left_behind(rollout, members, partition));
        } else if phase == Phase::Failed && plan.delete.is_empty() {
            plan.delete = recovery::abandoned_pods(members);
        }
        // A deleted pod comes back by the partition that Kubernetes has seen, not the one we want.
        if rollout.spec.paused || members.set.partition() != Some(partition) {
            plan.delete.clear();
        }
    }
}
