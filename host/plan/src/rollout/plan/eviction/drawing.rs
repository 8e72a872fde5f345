//! Chooses the pods of a batch.

use kube_core::ResourceExt;
use trimtab_api::{Reason, rollout::HookPoint};
use trimtab_decision::batch::sort_for_eviction;

use super::{
    losses, pacing,
    standing::{self, Standing},
};
use crate::{
    Cause,
    rollout::{
        history,
        plan::{Planner, advance, approval, method::Clearance},
        pods::{Members, Pod, PodList},
    },
};

/// The room for a batch in the status. A larger one goes out in parts, each a batch of its own.
const BATCH_BYTES: usize = 24_000;
/// What JSON adds to a pod's name, UID and node.
const ENTRY_BYTES: usize = 32;

/// The pods that a release up to `next` adds, in their order.
pub fn draw(planner: &Planner, next: u32) -> Vec<u32> {
    let Standing { mut undrawn, mut covered, .. } = Standing::of(planner);
    // A hook has prepared these very pods. They go even if it has changed the order by moving the
    // leader, or if pods have escaped meanwhile.
    let told = planner.hook(HookPoint::BeforeBatch).map(|hook| planner.told(hook));
    if let Some(told) = told
        && undrawn.iter().any(|index| told.contains(index))
    {
        undrawn.retain(|index| told.contains(index));
        covered = planner.status().allowance();
    }
    sort(planner, &mut undrawn);
    undrawn.truncate(next.saturating_sub(covered) as usize);
    fitting(planner.members, &undrawn).to_vec()
}

pub fn sort(planner: &Planner, positions: &mut [u32]) {
    let members = planner.members;
    let order = planner.order.as_deref().unwrap_or_default();
    sort_for_eviction(positions, order, |index| standing::is_down(members, index));
    // An ordered set makes no pod again while a lower one is down.
    if members.set.is_ordered() {
        let down = positions.partition_point(|index| standing::is_down(members, *index));
        positions[..down].sort_unstable();
    }
}

/// As many of the first positions as fit in the status.
pub fn fitting<'a>(members: &Members, positions: &'a [u32]) -> &'a [u32] {
    let mut bytes = 0;
    let fit = members.recorded(positions).into_iter().take_while(|pod| {
        bytes += pod.name.len() + pod.uid.len() + pod.node.len() + ENTRY_BYTES;
        bytes <= BATCH_BYTES
    });
    &positions[..fit.count()]
}

pub fn clearance(planner: &Planner, next: u32) -> Clearance {
    let (members, covered) = (planner.members, Standing::of(planner).covered);
    let is_unblocked = approval::may_unblock(planner.rollout, members);
    if members.has_surplus && !is_unblocked {
        return Clearance::Blocked(advance::scaling());
    }
    if let Some(cause) = losses::nodes_lost(planner) {
        return Clearance::Blocked(cause);
    }
    let drawn = draw(planner, next);
    if drawn.is_empty() && covered >= next {
        return Clearance::UpTo(next);
    }
    let whole = next.min(covered + drawn.len() as u32);
    let (down, healthy) =
        drawn.split_at(drawn.partition_point(|index| standing::is_down(members, *index)));
    let Some(first) = healthy.first() else {
        return if down.is_empty() { Clearance::AwaitsPods } else { Clearance::UpTo(whole) };
    };
    // What a hook has taken down for this very batch is the batch's own loss.
    let drained = planner.drained();
    if down.iter().any(|index| drained.contains(index)) {
        return Clearance::UpTo(whole);
    }
    let up_to = |pods: usize| Clearance::UpTo(whole.min(covered + pods as u32));
    let within_budgets = pacing::within_budgets(planner, healthy);
    match pacing::objection(planner, *first, &[], 0) {
        Some(cause) if down.is_empty() => Clearance::Blocked(cause),
        // Pods that are down already cost nothing to update.
        Some(_) => up_to(down.len()),
        // A hook may drain every pod that it is told of, and then the budget would refuse them all.
        None if planner.runs_hook(HookPoint::BeforeBatch) && within_budgets < healthy.len() => {
            up_to(down.len() + within_budgets)
        }
        None => match pacing::shortage(planner, 0) {
            Some(shortage) if whole == next => {
                let healthy = PodList::at(members, healthy);
                let message = format!("unblocked: {healthy} will go down although {shortage}");
                Clearance::Consented(Cause::new(Reason::Unblocked, message))
            }
            _ => Clearance::UpTo(whole),
        },
    }
}

/// Makes the pods at these positions the latest batch.
pub fn record(planner: &mut Planner, positions: &[u32]) {
    let (members, status) = (planner.members, &mut planner.plan.status);
    if !status.batch.is_empty() {
        status.record.lost_batches = None;
    }
    status.batch = members.recorded(positions);
    let places = &mut status.record.released_places;
    places.extend(positions.iter().map(|index| standing::key(&members.place_of(*index))));
    places.sort_unstable();
    places.dedup();

    let is_down = |pod: &&Pod| pod.is_unready() && !history::is_abandoned(status, pod.revision());
    let down =
        positions.iter().filter_map(|index| members.pods.get(index).copied()).filter(is_down);
    let is_drained =
        |pod: &&Pod| pod.uid().is_some_and(|uid| status.record.prepared_pods.contains(&uid));
    let were_down: Vec<_> =
        down.filter(|pod| !is_drained(pod)).map(|pod| standing::key_of(members, pod)).collect();
    status.record.were_down.extend(were_down);
}

/// Takes a waiting pod out of the batch if the latest order puts it later, as when it has become the
/// leader. No pod takes its place before the next release.
pub fn drop_overtaken(planner: &mut Planner) {
    let Standing { waiting, mut undrawn, .. } = Standing::of(planner);
    // A pod that a hook has drained must not be left so.
    if waiting.is_empty() || planner.runs_hook(HookPoint::BeforeBatch) {
        return;
    }
    undrawn.extend(&waiting);
    sort(planner, &mut undrawn);
    let later = &undrawn[waiting.len()..];
    let overtaken: Vec<_> = waiting.into_iter().filter(|index| later.contains(index)).collect();
    if !overtaken.is_empty() {
        keep_in_batch(planner, |index| !overtaken.contains(&index));
    }
}

/// Takes the other pods out of the batch and off the allowance, so that they are drawn again.
pub fn keep_in_batch(planner: &mut Planner, is_kept: impl Fn(u32) -> bool) {
    let (members, waiting) = (planner.members, Standing::of(planner).waiting);
    let untouched = waiting.into_iter().filter(|index| !is_kept(*index));
    let untouched: Vec<_> = untouched.map(|it| standing::key(&members.place_of(it))).collect();
    let status = &mut planner.plan.status;
    status.record.released_places.retain(|place| !untouched.contains(place));
    status.batch.retain(|pod| members.position_of(pod).is_some_and(&is_kept));
    lower_allowance(planner);
}

/// Brings the allowance down to the pods that it still stands for. Returns by how many it fell.
pub fn lower_allowance(planner: &mut Planner) -> u32 {
    let covered = Standing::of(planner).covered;
    let status = &mut planner.plan.status;
    let excess = status.allowance().saturating_sub(covered);
    if excess > 0 {
        status.record.released_again = Some(covered.cast_signed());
    }
    excess
}
