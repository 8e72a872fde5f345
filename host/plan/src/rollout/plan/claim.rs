//! Whether a rollout may govern its workload, and from when.

use kube_core::ResourceExt;
use trimtab_api::{
    BatchRollout, Reason,
    rollout::{Claim, HOLD, RolloutStatus, WorkloadKind},
};
use trimtab_decision::Timestamp;

use super::{Planner, RolloutPlan, partition::recovery, revision};
use crate::{
    Cause,
    conditions::Health,
    rollout::{
        history,
        observed::Readings,
        pods::{Members, Pod},
        workload::Workload,
    },
};

/// Whether the rollout has taken this very set over by its present method, even if the annotation was since wiped.
pub fn is_ours(rollout: &BatchRollout, set: &Workload) -> bool {
    let claim = rollout.status.as_ref().and_then(|status| status.claim.as_ref());
    claim.is_some_and(|claim| {
        set.metadata.uid.as_ref() == Some(&claim.uid) && claim.evicts == rollout.spec.evicts()
    })
}

/// The plan of a rollout whose workload does not exist.
pub fn missing(rollout: &BatchRollout, readings: &Readings, now: Timestamp) -> RolloutPlan {
    let (kind, name) = rollout.spec.workload();
    let reason = match kind {
        WorkloadKind::StatefulSet => Reason::WaitingForStatefulSet,
        WorkloadKind::DaemonSet => Reason::WaitingForDaemonSet,
    };
    let mut cause = Cause::new(reason, format!("the {kind} {name} does not exist"));
    if readings.is_deployment {
        cause.message += ". A Deployment has that name, but that kind is not supported";
    }
    let mut plan = RolloutPlan::unchanged(rollout, now);
    plan.forget();
    plan.unclaimed(rollout, Health::Reconciling, &cause);
    plan
}

/// The plan of a rollout that may not govern the set, or None if it may.
///
/// `siblings` are the rollouts that name the set. A claim by one that no longer exists is void.
pub fn refusal<'a>(
    rollout: &BatchRollout,
    set: &Workload,
    siblings: impl Iterator<Item = &'a BatchRollout>,
    now: Timestamp,
) -> Option<RolloutPlan> {
    let name = set.name_any();
    let rank = |other: &BatchRollout| {
        let is_named = set.claim() == other.metadata.uid.as_ref();
        (
            !is_named,
            !is_ours(other, set),
            other.metadata.creation_timestamp.clone(),
            other.name_any(),
        )
    };
    let ahead = siblings.filter(|other| {
        other.spec.workload() == rollout.spec.workload()
            && other.uid() != rollout.uid()
            && rank(other) < rank(rollout)
    });
    let evicts = rollout.spec.evicts();
    let rivalry = if evicts { "replace the pods" } else { "set the partition" };
    let cause = if let Some(owner) =
        set.owner_references().iter().find(|owner| owner.controller == Some(true))
    {
        Cause::new(
            Reason::ControlledByOwner,
            format!(
                "{name} is controlled by the {} {}, which may {rivalry} itself",
                owner.kind, owner.name
            ),
        )
    } else if let Some(other) = ahead.min_by_key(|other| rank(other)) {
        Cause::new(
            Reason::ClaimedByAnother,
            format!("{name} is governed by the BatchRollout {}", other.name_any()),
        )
    } else if evicts && set.is_rolling() {
        needs_on_delete(rollout, set)
    } else if !evicts && !set.is_rolling() {
        Cause::new(
            Reason::OnDeleteStrategy,
            format!(
                "{name} has the update strategy OnDelete, which has no partition; use RollingUpdate, or give the rollout `method: Evict`"
            ),
        )
    } else {
        return None;
    };
    let mut plan = RolloutPlan::unchanged(rollout, now);
    plan.status.observed_workload_generation = set.metadata.generation;
    super::deadline::restart(&mut plan.status.record);
    plan.unclaimed(rollout, Health::Stalled, &cause);
    Some(plan)
}

/// The host never writes the strategy: the next `helm upgrade` would change it back, along with the
/// template, and every pod would update.
fn needs_on_delete(rollout: &BatchRollout, set: &Workload) -> Cause {
    let name = set.name_any();
    let state = if is_ours(rollout, set) {
        format!(
            "{name} was changed back to RollingUpdate, so Kubernetes updates its pods unchecked"
        )
    } else {
        format!(
            "{name} has the update strategy RollingUpdate, so Kubernetes updates its pods itself"
        )
    };
    // A StatefulSet may not have both, and one that exists mostly has a rollingUpdate by default.
    let line = match set.kind() {
        WorkloadKind::StatefulSet => "updateStrategy: {type: OnDelete, rollingUpdate: null}",
        WorkloadKind::DaemonSet => "updateStrategy: {type: OnDelete}",
    };
    Cause::new(Reason::NeedsOnDelete, format!("{state}. Add `{line}` to the spec in its manifest"))
}

impl RolloutPlan {
    /// Drops all that the status knew of an earlier set, but not its history or which commands were
    /// handled.
    fn forget(&mut self) {
        history::supersede(&mut self.status, self.now);
        let RolloutStatus { mut conditions, history, record, .. } =
            std::mem::take(&mut self.status);
        let of_the_set = [
            "Failed",
            "PodsEscaped",
            "ConfigMapsMissing",
            "ConfigMapsChecked",
            "OrderIgnored",
            "PodsSkipped",
        ];
        conditions.retain(|condition| !of_the_set.contains(&condition.type_.as_str()));
        let record = revision::lasting(record);
        self.status = RolloutStatus { conditions, history, record, ..RolloutStatus::default() };
    }

    fn unclaimed(&mut self, rollout: &BatchRollout, health: Health, cause: &Cause) {
        self.set_health(rollout, health, cause);
        self.conditions(rollout).set("Claimed", false, cause);
    }
}

impl Planner<'_> {
    /// Records the claim in the status, and returns false if it is too early for that.
    ///
    /// A set that was held before it ever worked could not be given a better image. The admission
    /// policy holds whatever is claimed, so the claim waits too. OnDelete holds a set already.
    pub(super) fn claim(&mut self) -> bool {
        let (set, evicts) = (self.members.set, self.rollout.spec.evicts());
        if !is_ours(self.rollout, set) {
            self.plan.forget();
            if !evicts && let Some(awaited) = awaited_before_claim(self.members) {
                self.wait_to_claim(&awaited);
                return false;
            }
            // Restoring a hold that an earlier rollout left would freeze the set with nobody to say so.
            let found_partition =
                set.partition().map(|found| if found >= HOLD { 0 } else { found });
            self.plan.status.claim =
                Some(Claim { uid: set.uid().unwrap_or_default(), found_partition, evicts });
        }
        self.plan.conditions(self.rollout).set("Claimed", true, &Cause::new(Reason::Claimed, ""));
        true
    }

    /// Leaves the set unclaimed. If none of its pods works, one that blocks a better image is deleted.
    fn wait_to_claim(&mut self, awaited: &str) {
        let (members, set) = (self.members, self.members.set);
        let message = format!(
            "{} is not held until it has been available once; waiting for {awaited}",
            set.name_any()
        );
        let cause = Cause::new(Reason::WaitingForAvailability, message);
        self.plan.unclaimed(self.rollout, Health::Reconciling, &cause);
        self.plan.status.observed_workload_generation = set.metadata.generation;
        self.plan.wake_by(members.next_to_be_available());
        if !self.rollout.spec.paused && members.pods.values().all(|pod| pod.is_unready()) {
            let partition = set.partition().unwrap_or(0);
            self.plan.delete.extend(recovery::released_blocker(members, partition));
        }
    }
}

/// What must happen before the set is claimed, in words that follow "waiting for".
fn awaited_before_claim(members: &Members) -> Option<String> {
    let set = members.set;
    // A set that is recreated around its pods has worked before, and is updating them now.
    let is_inherited =
        |pod: &Pod| pod.metadata.creation_timestamp < set.metadata.creation_timestamp;
    let mut working = members.pods.values().filter(|pod| members.is_available(pod));
    let is_held_already =
        set.claim().is_some() || working.any(|pod| set.partition() > Some(0) || is_inherited(pod));
    if is_held_already {
        None
    } else if let Some(index) = members.first_unavailable() {
        Some(members.describe(index))
    } else if set.replicas() == 0 {
        Some("it to have a replica".into())
    } else if !set.revisions_agree() && members.outdated().next().is_none() {
        // Until then its pods would look as if they had escaped a rollout.
        Some("Kubernetes to make its revision current".into())
    } else if members.has_surplus {
        Some("it to finish scaling down".into())
    } else {
        None
    }
}
