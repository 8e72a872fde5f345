//! The writes that carry a plan out, and their order around the write of its status.
//!
//! ```text
//! hooks' Jobs ─► finalizer ─► spent approvals ─► hold ─► status ─► release ─► pods to delete ─► evictions
//! ```
//!
//! Pods are held before the status says so, and are let go only after it does. The partition follows
//! from the status, and so do the pods to evict. So a host that is killed between two writes finishes the step when it returns.

use kube_core::ResourceExt;
use serde_json::{Map, Value, json};
use trimtab_api::{
    BatchRollout, Reason,
    rollout::{APPROVED_REVISION, RolloutStatus, SKIP_HOOKS, UNBLOCKED_REVISION},
};
use trimtab_decision::Timestamp;

use super::{
    observed::ObservedRollout,
    plan::{self, RolloutPlan},
    pods::{Members, Pod, PodList},
    workload::Workload,
};
use crate::{
    Cause, Effect,
    effect::{Dependents, EffectError},
};

/// What a plan writes to the workload and its pods. It has a hold or a release, never both.
#[derive(Default)]
pub struct Writes {
    /// A higher partition on a set that is claimed already. It comes before the status.
    pub hold: Option<PartitionWrite>,
    /// Any other change of the partition or the claim. It comes after the status.
    pub release: Option<PartitionWrite>,
    pub deletions: Vec<Announced>,
}

/// A write, and the Event to record once it has gone through.
pub struct Announced {
    pub effect: Effect,
    pub event: Cause,
}

impl Announced {
    /// Deletes a pod that its set makes again. `described` is its name and state.
    pub(super) fn deletion(pod: &Pod, described: &str) -> Self {
        let message = format!("deleted {described}, which was on {}", pod.revision());
        Self {
            effect: Effect::delete(pod, Dependents::NotChecked),
            event: Cause::new(Reason::PodDeleted, message),
        }
    }
}

/// A write of the claim and the partition. Its guard is chosen at the last moment.
pub struct PartitionWrite {
    /// The set that the plan was made from.
    pub read: Workload,
    claim: Option<String>,
    partition: Option<i32>,
}

impl PartitionWrite {
    /// The effect, guarded by `newer` if that differs from what was read only in its counts of pods.
    ///
    /// Kubernetes counts a ready pod in the set's status just as the host releases the next. That must
    /// not cost a conflict and a second reading of everything.
    pub fn effect(&self, newer: Option<&Workload>) -> Effect {
        let set = newer.filter(|newer| newer.differs_only_in_counts(&self.read));
        set.unwrap_or(&self.read).set_claim_and_partition(self.claim.as_deref(), self.partition)
    }
}

impl Writes {
    pub fn of(observed: &ObservedRollout, plan: &RolloutPlan) -> Self {
        let mut writes = Self::default();
        let (rollout, Some(members)) = (&observed.rollout, observed.members(plan.now)) else {
            return writes;
        };
        let set = members.set;
        if needs_write(rollout, set, plan) {
            let write = PartitionWrite {
                read: set.clone(),
                claim: rollout.uid(),
                partition: plan.partition,
            };
            if plan::is_ours(rollout, set) && plan.partition > set.partition() {
                writes.hold = Some(write);
            } else {
                writes.release = Some(write);
            }
        }
        writes.deletions = deletions(&members, &plan.delete);
        let abandoned = plan.abandoned.iter().map(|pod| Announced::deletion(pod, &pod.describe()));
        writes.deletions.extend(abandoned);
        writes
    }
}

fn needs_write(rollout: &BatchRollout, set: &Workload, plan: &RolloutPlan) -> bool {
    plan.partition.is_some()
        && (plan.partition != set.partition() || set.claim() != rollout.metadata.uid.as_ref())
}

/// Deletes the pods at `positions`, lowest first. The set makes each again, and keeps its claims.
fn deletions(members: &Members, positions: &[u32]) -> Vec<Announced> {
    let doomed = members.pods.iter().filter(|(index, _)| positions.contains(index));
    doomed.map(|(index, pod)| Announced::deletion(pod, &members.describe(*index))).collect()
}

/// The Event for the pods that one pass has evicted.
pub fn evicted(pods: &[Pod]) -> Cause {
    let pods = PodList::of(pods.iter().map(Pod::name_any));
    Cause::new(Reason::PodEvicted, format!("evicted {pods}"))
}

/// What a status says while the API server will not evict a pod.
pub fn refused(pod: &Pod, error: &EffectError) -> Cause {
    let mut message = format!("cannot evict {}: {error}", pod.name_any());
    let is_budget = error.code() == Some(429) && message.contains("disruption budget");
    if is_budget && pod.is_unready() {
        message += ". The pod is not ready, so `unhealthyPodEvictionPolicy: AlwaysAllow` in the budget would let it go";
    }
    if message.contains("the RBAC rule to add") {
        message += ". The chart's value rbac.evictions grants it";
    }
    Cause::new(if is_budget { Reason::BlockedByBudget } else { Reason::EvictionRefused }, message)
}

/// Whether the plan does more than report. Such a plan must not rest on watches, which lag.
pub fn is_consequential(observed: &ObservedRollout, plan: &RolloutPlan) -> bool {
    let course = |status: &RolloutStatus| {
        (
            status.phase,
            status.revision.clone(),
            status.claim.clone(),
            status.record.first_targets.len(),
            status.escaped_pods.len(),
            status.record.hook_runs,
            status.batch.clone(),
            status.allowance(),
        )
    };
    let rollout = &observed.rollout;
    plan.follows_plugin
        || !plan.delete.is_empty()
        || !plan.abandoned.is_empty()
        || plan.job.is_some()
        || observed.set.as_ref().is_some_and(|set| needs_write(rollout, set, plan))
        || course(&plan.status) != course(&rollout.status.clone().unwrap_or_default())
}

/// Raises a partition that is lower than the stored status allows.
///
/// Kubernetes is acting on that partition already, so this waits for no plugin and no live read.
pub fn urgent_hold(observed: &ObservedRollout, now: Timestamp) -> Option<Announced> {
    if observed.rollout.spec.evicts() {
        return None;
    }
    let (rollout, members) = (&observed.rollout, observed.members(now)?);
    let (set, floor) = (members.set, plan::floor(rollout, rollout.status.as_ref()?, &members));
    if !plan::is_ours(rollout, set)
        || set.partition() >= Some(floor)
        || observed.refusal(&members).is_some()
    {
        return None;
    }
    let found = set.partition().unwrap_or(0);
    let message = format!("the partition was {found}, and is raised to {floor}");
    Some(Announced {
        effect: set.set_claim_and_partition(rollout.metadata.uid.as_deref(), Some(floor)),
        event: Cause::new(Reason::Held, message),
    })
}

/// Removes the approval, and the consent to unblock or skip hooks, of a revision that `status` replaces.
///
/// A revert brings a revision's name back, and must not bring those with it.
pub fn remove_spent_approvals(rollout: &BatchRollout, status: &RolloutStatus) -> Option<Effect> {
    let replaced = rollout.status.as_ref()?.revision.as_ref()?;
    if status.revision.as_ref() == Some(replaced) {
        return None;
    }
    let spent: Map<_, _> = [APPROVED_REVISION, UNBLOCKED_REVISION, SKIP_HOOKS]
        .into_iter()
        .filter(|key| rollout.annotation(key) == Some(replaced))
        .map(|key| (key.to_owned(), Value::Null))
        .collect();
    if spent.is_empty() {
        return None;
    }
    Some(Effect::patch(rollout, json!({"metadata": {"annotations": spent}})))
}
