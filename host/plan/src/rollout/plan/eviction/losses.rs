//! Pods that leave the count during a rollout.
//!
//! A bad agent can take its node down, and so hide the evidence. Nothing here lets that pass for
//! success, or carry the revision on to node after node.

use std::collections::BTreeSet;

use kube_core::ResourceExt;
use trimtab_api::{
    Reason,
    rollout::{BatchPod, HookPoint, SkipReason, WorkloadKind},
};

use super::{drawing, standing};
use crate::{
    Cause,
    rollout::{
        self, history,
        plan::{Planner, approval, deadline},
        pods::{Members, Pod, PodList},
    },
};

/// A revision fails when this many batches in a row have lost all their pods.
const MOST_LOST_BATCHES: i32 = 3;
/// How many pods `status.skippedPods` names.
const SKIPPED_NAMED: usize = 100;

fn skipped<'a>(members: &'a Members) -> impl Iterator<Item = (&'a Pod, SkipReason)> {
    members.roster.iter().flat_map(|roster| roster.skipped.iter().copied())
}

fn vacated<'a>(members: &'a Members) -> impl Iterator<Item = &'a String> {
    members.roster.iter().flat_map(|roster| &roster.vacated)
}

/// Some of the skipped pods, each with its node and its reason.
pub fn described(members: &Members, is_wanted: impl Fn(&Pod, SkipReason) -> bool) -> PodList {
    let wanted = skipped(members).filter(|(pod, reason)| is_wanted(pod, *reason));
    PodList::of(
        wanted.map(|(pod, why)| format!("{} on {} ({why:?})", pod.name_any(), pod.destination())),
    )
}

/// Takes pods that no longer count out of the batch and off the allowance.
pub fn follow(planner: &mut Planner) {
    let members = planner.members;
    let (kept, lost): (Vec<_>, Vec<_>) = std::mem::take(&mut planner.plan.status.batch)
        .into_iter()
        .partition(|pod| members.position_of(pod).is_some());
    let is_batch_lost = kept.is_empty() && !lost.is_empty();
    planner.plan.status.batch = kept;
    forget_departed_nodes(planner);

    // Pods that were released count towards the approval point even when they are gone. Only a batch
    // that lost all its nodes has proved nothing, and is drawn again.
    let is_scaled_down = members.set.kind() == WorkloadKind::StatefulSet
        && members.set.replicas() - members.replicas() < lost.len() as u32;
    let is_redrawn = is_batch_lost && !is_scaled_down;
    let mut removed = drawing::lower_allowance(planner);
    if is_redrawn {
        removed = removed.saturating_sub(lost.len() as u32);
    }
    let record = &mut planner.plan.status.record;
    record.removed = record.removed.saturating_add_unsigned(removed);
    if !is_redrawn {
        return;
    }

    deadline::restart(record);
    planner.forget_checks();
    planner.plan.status.hook.take_if(|hook| hook.name == HookPoint::AfterBatch);
    let still_down = skipped(members).filter(|(_, reason)| *reason == SkipReason::StillDown);
    let still_down: Vec<_> = still_down.map(|(pod, _)| pod).collect();
    let was_down = |old: &BatchPod| {
        still_down.iter().any(|pod| pod.name_any() == old.name || pod.destination() == old.node)
    };
    if lost.iter().all(was_down) {
        return;
    }
    let in_a_row = planner.status().record.lost_batches.unwrap_or(0).saturating_add(1);
    planner.plan.status.record.lost_batches = Some(in_a_row);
    if in_a_row >= MOST_LOST_BATCHES {
        let nodes = PodList::of(lost.into_iter().map(|pod| pod.node));
        let message =
            format!("{in_a_row} batches in a row lost their nodes, most recently {nodes}");
        planner.fail(&Cause::new(Reason::NodesLost, message));
    }
}

/// An autoscaler never uses a name twice, so the record would only grow.
fn forget_departed_nodes(planner: &mut Planner) {
    let members = planner.members;
    if members.set.kind() != WorkloadKind::DaemonSet {
        return;
    }
    let counted = (0..members.replicas()).map(|index| standing::key(&members.place_of(index)));
    let joining = members.roster.iter().flat_map(|roster| roster.joining.iter().copied());
    let others = skipped(members).map(|(pod, _)| pod).chain(joining);
    let counted = counted.chain(vacated(members).map(|node| standing::key(node)));
    let places: BTreeSet<_> =
        counted.chain(others.map(|it| standing::key_of(members, it))).collect();
    planner.plan.status.record.released_places.retain(|place| places.contains(place));
}

/// Holds the rollout while more of the nodes that it reached are down than it first put at risk.
pub fn nodes_lost(planner: &Planner) -> Option<Cause> {
    let (members, status) = (planner.members, planner.status());
    if history::is_revert(status) || approval::may_unblock(planner.rollout, members) {
        return None;
    }
    let released = standing::released_places(status);
    // Something may answer a bad agent with a taint. A node that is gone is mostly an autoscaler's doing.
    let mut lost = described(members, |pod, reason| {
        matches!(reason, SkipReason::NodeNotReady | SkipReason::NodeUnsuitable)
            && released.contains(&standing::key_of(members, pod))
    });
    let driven_off = vacated(members).filter(|node| released.contains(&standing::key(node)));
    lost.add(PodList::of(driven_off.cloned()));
    let first_batch =
        status.targets.iter().find(|target| **target > 0).map_or(1, |it| it.unsigned_abs());
    let first_batch = if first_batch < members.replicas() { first_batch } else { 1 };
    if lost.count <= u64::from(first_batch) + u64::from(planner.tolerance()) {
        return None;
    }
    let message = format!(
        "nodes that this revision reached are down or tainted, so it may be the cause: {lost}. Fix or delete them, revert the template, or go on with {}",
        planner.command("unblock")
    );
    Some(Cause::new(Reason::NodesLost, message))
}

/// Once a revision has succeeded, a skipped pod that returns gets it with no approval.
pub fn objection_to_end(planner: &Planner) -> Option<Cause> {
    let (members, rollout) = (planner.members, planner.rollout);
    if let Some(cause) = nodes_lost(planner) {
        return Some(cause);
    }
    if history::is_revert(planner.status()) {
        return None;
    }
    let unproven = described(members, |_, reason| reason != SkipReason::NodeGone);
    if unproven.count > 0 && members.replicas() == 0 {
        let message =
            format!("every pod is skipped, so none shows that the revision works: {unproven}");
        return Some(Cause::new(Reason::MostPodsSkipped, message));
    }
    if unproven.count > members.replicas().into() && !approval::may_unblock(rollout, members) {
        let message = format!(
            "most pods are skipped: {unproven}. Fix their nodes, or end without them with {}",
            planner.command("unblock")
        );
        return Some(Cause::new(Reason::MostPodsSkipped, message));
    }

    let left = described(members, |pod, reason| {
        !members.is_updated(pod) && reason != SkipReason::NodeGone
    });
    if left.count == 0 {
        return None;
    }
    let all = members.replicas().saturating_add(left.count as u32);
    let point = rollout::approval::point(&rollout.spec, planner.status(), all)?;
    if point >= all || planner.is_approved() {
        return None;
    }
    let message = format!(
        "{point} may update unapproved, and only skipped pods are left: {left}; run {}",
        planner.command("approve")
    );
    Some(Cause::new(Reason::AwaitingApproval, message))
}

/// Lists the skipped pods. The condition is there only while there are any, and does not change `Ready`.
pub fn report_skipped(planner: &mut Planner) {
    const SKIPPED: &str = "PodsSkipped";
    let (members, plan) = (planner.members, &mut planner.plan);
    let Some(roster) = &members.roster else { return };
    plan.wake_by(roster.changes_at);
    plan.status.skipped_pods = roster.listed().take(SKIPPED_NAMED).collect();
    if roster.skipped.is_empty() {
        return plan.status.conditions.retain(|condition| condition.type_ != SKIPPED);
    }
    let message = format!("not counted, and not evicted: {}", described(members, |_, _| true));
    plan.conditions(planner.rollout).set(SKIPPED, true, &Cause::new(Reason::PodsSkipped, message));
}
