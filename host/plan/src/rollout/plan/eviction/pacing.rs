//! Which pods of the latest batch may be evicted just now.

use kube_core::ResourceExt;
use trimtab_api::{Reason, rollout::WorkloadKind};
use trimtab_decision::batch::Size;

use super::{drawing, losses, standing::Standing};
use crate::{
    Cause,
    rollout::{
        allowance, batches, history,
        observed::Refusal,
        plan::{Planner, approval},
        pods::{Pod, PodList},
    },
};

/// The pods to evict now, and why the next one cannot follow.
struct Turn<'a> {
    going: Vec<&'a Pod>,
    objection: Option<Cause>,
}

pub fn plan_evictions(planner: &mut Planner) {
    let going = turn(planner).going;
    let is_backing_off = refusal(planner, &going).is_some_and(|refusal| !refusal.may_retry);
    for pod in going {
        // A budget would protect a pod that has never worked, and so keep its fix out.
        if pod.is_unready() && history::is_abandoned(planner.status(), pod.revision()) {
            if planner.plan.abandoned.iter().all(|other| other.uid() != pod.uid()) {
                planner.plan.abandoned.push(pod.clone());
            }
        } else if !is_backing_off {
            planner.plan.evict.push(pod.clone());
            planner.plan.follows_plugin = true;
        }
    }
}

/// Why the batch stands still. None while any of its pods is on its way, or can go.
pub fn obstacle(planner: &Planner) -> Option<Cause> {
    if !Standing::of(planner).in_flight.is_empty() {
        return None;
    }
    let Turn { going, objection } = turn(planner);
    if going.is_empty() {
        return objection;
    }
    let refusal = refusal(planner, &going)?;
    refusal.is_lasting.then(|| refusal.cause.clone())
}

fn refusal<'a>(planner: &Planner<'a>, going: &[&Pod]) -> Option<&'a Refusal> {
    let refusal = planner.readings.refusal.as_ref()?;
    going.iter().any(|pod| pod.metadata.uid.as_ref() == Some(&refusal.uid)).then_some(refusal)
}

fn turn<'a>(planner: &Planner<'a>) -> Turn<'a> {
    let (members, mut standing) = (planner.members, Standing::of(planner));
    drawing::sort(planner, &mut standing.waiting);
    let (at_once, mut on_their_way) = (at_once(planner, &standing), standing.in_flight.len());
    let (mut going, mut healthy) = (Vec::new(), Vec::new());
    for index in &standing.waiting {
        let Some(pod) = members.pods.get(index).copied() else { continue };
        // A pod that is down costs nothing, so it need not wait for its turn.
        let objection = if pod.is_serving() {
            if on_their_way > 0 && !has_room(planner, on_their_way, healthy.len(), at_once) {
                break;
            }
            let own = on_their_way - healthy.len();
            losses::nodes_lost(planner).or_else(|| objection(planner, *index, &healthy, own))
        } else {
            lower_pod_down(planner, *index, &standing.batch)
        };
        if objection.is_some() {
            return Turn { going, objection };
        }
        healthy.extend(pod.is_serving().then_some(pod));
        going.push(pod);
        on_their_way += 1;
    }
    Turn { going, objection: None }
}

/// How many pods of the batch may be on their way at once.
fn at_once(planner: &Planner, standing: &Standing) -> usize {
    let (members, spec) = (planner.members, &planner.rollout.spec);
    let tolerance = planner.tolerance();
    if tolerance > 0 || members.set.kind() == WorkloadKind::StatefulSet {
        return tolerance.max(1) as usize;
    }
    match batches::size_reached(spec, members.replicas(), planner.status().allowance()) {
        // Nobody has said how many may go, so never more do than have been seen to work.
        None | Some(Size::Rest) => {
            standing.updated.iter().filter(|it| members.is_available_at(**it)).count().max(1)
        }
        Some(size) => size.of(members.replicas()).max(1) as usize,
    }
}

/// Whether another healthy pod may join those on their way. Under a `maxUnavailable`, pods that are
/// down for other reasons use it up too.
fn has_room(planner: &Planner, on_their_way: usize, healthy_going: usize, at_once: usize) -> bool {
    let (tolerance, down) = (planner.tolerance(), down(planner).count + healthy_going as u64);
    on_their_way < at_once && (tolerance == 0 || down < tolerance.into())
}

/// Why the healthy pod at `index` may not follow those that are `going`. `own` is how many of the
/// pods that are down belong to its batch.
pub fn objection(planner: &Planner, index: u32, going: &[&Pod], own: usize) -> Option<Cause> {
    let (members, name) = (planner.members, planner.members.name_of(index));
    if let Some(shortage) = shortage(planner, own)
        && !approval::may_unblock(planner.rollout, members)
    {
        let unblock = planner.command("unblock");
        let message = format!(
            "no healthy pod is evicted while {shortage}. Fix that, or take {name} down all the same with {unblock}"
        );
        return Some(Cause::new(Reason::BlockedByPod, message));
    }
    if let Some(cause) = lower_pod_down(planner, index, &Standing::of(planner).batch) {
        return Some(cause);
    }
    let pod = members.pods.get(&index)?;
    allowance::objection(&planner.budgets.allowances, members.set.kind(), pod, going)
}

/// How many of the first of these healthy pods the budgets let be down together.
pub fn within_budgets(planner: &Planner, positions: &[u32]) -> usize {
    let (members, mut going) = (planner.members, Vec::new());
    for pod in positions.iter().filter_map(|index| members.pods.get(index)) {
        if allowance::objection(&planner.budgets.allowances, members.set.kind(), pod, &going)
            .is_some()
        {
            break;
        }
        going.push(*pod);
    }
    going.len()
}

/// A clause that names the pods that are down, if there are more than `own` and the tolerance.
pub fn shortage(planner: &Planner, own: usize) -> Option<String> {
    let (down, tolerance) = (down(planner), planner.tolerance());
    if down.count <= u64::from(tolerance) + own as u64 {
        return None;
    }
    Some(format!("the set is short of {down}, and the batch tolerates {tolerance}"))
}

/// An agent on a dead node is not missed, but a replica of a database is.
fn down(planner: &Planner) -> PodList {
    let mut down = planner.members.unavailable();
    if planner.members.set.kind() == WorkloadKind::StatefulSet {
        down.add(losses::described(planner.members, |_, _| true));
    }
    down
}

/// An ordered set would not make the pod again while a lower one, outside the batch, is down.
fn lower_pod_down(planner: &Planner, index: u32, batch: &[u32]) -> Option<Cause> {
    let members = planner.members;
    if !members.set.is_ordered() {
        return None;
    }
    let name = members.name_of(index);
    // Names differ only in their ordinals, so the shorter is the lower.
    let skipped = losses::described(members, |pod, _| {
        let other = pod.name_any();
        (other.len(), &other) < (name.len(), &name)
    });
    let lower = (0..index).find(|lower| !members.is_available_at(*lower) && !batch.contains(lower));
    let lower = match lower {
        Some(lower) => members.describe(lower),
        None if skipped.count > 0 => skipped.to_string(),
        None => return None,
    };
    let message = format!(
        "{name} is not evicted, since under OrderedReady it would not return until {lower} is available"
    );
    Some(Cause::new(Reason::BlockedByPod, message))
}
