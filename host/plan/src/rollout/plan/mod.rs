//! From what was observed, and the plugin's answer, to the next status and writes.
//!
//! [`begin`] runs the steps in order. Each of the other files adds one group of rules to [`Planner`].
//! What differs between a partition and evictions is behind [`method::Method`].

mod advance;
mod approval;
mod checking;
mod claim;
mod deadline;
mod eviction;
mod failure;
mod finish;
mod hooking;
mod method;
mod partition;
mod revision;
mod verification;
mod waiting;

use std::collections::BTreeSet;

use kube_core::ResourceExt;
use trimtab_api::{
    BatchRollout, Reason,
    rollout::{Phase, RolloutStatus},
};
use trimtab_decision::{Timestamp, batch};

use self::method::Method;
pub use self::{
    claim::{is_ours, missing, refusal},
    partition::{floor, open_window},
};
use super::{
    budget::Budgets,
    checks::Tally,
    observed::Readings,
    pods::{Members, Pod},
};
use crate::{
    Cause, Effect,
    conditions::{Conditions, Health},
    time,
};

/// What one pass over a rollout should bring about. [`super::writes`] turns it into effects.
pub struct RolloutPlan {
    pub status: RolloutStatus,
    /// The partition that the set should have, along with the claim. None leaves the workload alone.
    pub partition: Option<i32>,
    /// The positions of the pods to delete.
    pub delete: Vec<u32>,
    /// Under Evict, the unready pods to delete. A skipped one has no position.
    pub abandoned: Vec<Pod>,
    /// The pods to evict, in order. Each is in `status.batch`.
    pub evict: Vec<Pod>,
    /// Creates a hook's Job. It comes first, since the status calls the Job running.
    pub job: Option<Effect>,
    /// The checks to sample from now on. One that is being sampled already keeps its own tally.
    pub tallies: Vec<Tally>,
    /// When to plan again even if nothing changes.
    pub wake_at: Option<Timestamp>,
    /// Whether the plugin's answer released a batch, began its hook, evicted a pod, or ended the rollout.
    pub follows_plugin: bool,
    pub(super) now: Timestamp,
}

impl RolloutPlan {
    fn unchanged(rollout: &BatchRollout, now: Timestamp) -> Self {
        let status = rollout.status.clone().unwrap_or_default();
        Self {
            status,
            partition: None,
            delete: Vec::new(),
            abandoned: Vec::new(),
            evict: Vec::new(),
            job: None,
            tallies: Vec::new(),
            wake_at: None,
            follows_plugin: false,
            now,
        }
    }

    /// A plan that changes the rollout's health and nothing else.
    pub fn report(rollout: &BatchRollout, health: Health, cause: &Cause, now: Timestamp) -> Self {
        let mut plan = Self::unchanged(rollout, now);
        plan.set_health(rollout, health, cause);
        plan
    }

    /// Whether both plans bring the same revision to the same phase and number of released pods, and
    /// agree on starting a hook and on the pods to evict.
    pub fn takes_same_step(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.status, &other.status);
        (&ours.revision, ours.phase, ours.released, self.job.is_some())
            == (&theirs.revision, theirs.phase, theirs.released, other.job.is_some())
            && self.evict.iter().map(Pod::uid).eq(other.evict.iter().map(Pod::uid))
    }

    fn conditions(&mut self, rollout: &BatchRollout) -> Conditions<'_> {
        Conditions {
            list: &mut self.status.conditions,
            generation: rollout.metadata.generation,
            now: self.now,
        }
    }

    fn set_health(&mut self, rollout: &BatchRollout, health: Health, cause: &Cause) {
        self.status.observed_generation = rollout.metadata.generation;
        self.conditions(rollout).set_health(health, cause);
    }

    fn wake_by(&mut self, time: Option<Timestamp>) {
        self.wake_at = time::earliest(self.wake_at, time);
    }
}

/// A plan that is being made.
pub struct Planner<'a> {
    rollout: &'a BatchRollout,
    members: &'a Members<'a>,
    budgets: &'a Budgets,
    readings: &'a Readings,
    method: &'static dyn Method,
    /// The order in which the plugin wants pods evicted. None if it has not answered.
    order: Option<Vec<u32>>,
    plan: RolloutPlan,
}

/// How far [`begin`] came.
pub enum PlanStep<'a> {
    /// The plan needs no answer.
    Planned(RolloutPlan),
    /// The plugin must be asked; give its answer to [`Planner::advance`].
    Ask(Planner<'a>),
}

/// Plans as far as is possible without the plugin, for a rollout that has no [`refusal`].
pub fn begin<'a>(
    rollout: &'a BatchRollout,
    members: &'a Members<'a>,
    budgets: &'a Budgets,
    readings: &'a Readings,
) -> PlanStep<'a> {
    let mut planner = Planner::new(rollout, members, budgets, readings);
    if !members.set.is_observed() || !planner.claim() {
        return PlanStep::Planned(planner.plan);
    }
    planner.follow_revision();
    planner.method.follow_pods(&mut planner);
    planner.follow_commands();
    planner.follow_job();
    planner.verify_unproven_return();
    match planner.plan.status.phase {
        Phase::Idle | Phase::Succeeded => planner.rest(),
        Phase::Failed => planner.after_failure(),
        Phase::Progressing | Phase::Paused if planner.ends_unasked() => planner.conclude(),
        Phase::Progressing | Phase::Paused => return PlanStep::Ask(planner),
    }
    PlanStep::Planned(planner.finish())
}

impl<'a> Planner<'a> {
    /// A planner that has the rollout's status as it is stored.
    pub fn new(
        rollout: &'a BatchRollout,
        members: &'a Members<'a>,
        budgets: &'a Budgets,
        readings: &'a Readings,
    ) -> Self {
        let plan = RolloutPlan::unchanged(rollout, members.now);
        let method: &dyn Method =
            if rollout.spec.evicts() { &eviction::Eviction } else { &partition::Partition };
        Self { rollout, members, budgets, readings, method, order: None, plan }
    }

    /// The status so far, from which the plugin's request is made.
    pub fn status(&self) -> &RolloutStatus {
        &self.plan.status
    }

    /// The positions of the pods that have the revision because of this rollout.
    pub fn updated(&self) -> BTreeSet<u32> {
        self.method.updated(self)
    }

    /// Whether enough of the released pods work for the next batch to start.
    pub(super) fn is_batch_done(&self) -> bool {
        self.method.is_batch_done(self)
    }

    /// What the plugin is told of a rollout by eviction. None for one by partition.
    pub fn eviction(&self) -> Option<batch::Eviction> {
        self.rollout.spec.evicts().then(|| eviction::for_plugin(self))
    }

    fn show(&mut self, phase: Phase, health: Health, cause: &Cause) {
        self.plan.status.phase = phase;
        self.plan.set_health(self.rollout, health, cause);
    }

    fn working(&mut self, cause: &Cause) {
        self.show(Phase::Progressing, Health::Reconciling, cause);
    }

    /// Reports that no revision is under way.
    fn rest(&mut self) {
        // Now is a better time to learn of it than in the middle of the next revision.
        if let Some(cause) = self.invalid_check() {
            return self.plan.set_health(self.rollout, Health::Stalled, &cause);
        }
        let revision = self.members.set.update_revision();
        let cause = match self.plan.status.phase {
            Phase::Idle => Cause::new(
                Reason::Holding,
                format!("the next change of the template after {revision} goes out in batches"),
            ),
            _ if self.plan.status.allowance() == 0 && self.rollout.spec.evicts() => Cause::new(
                Reason::AppliedWithoutPods,
                format!("no pod has tried {revision}, as the set has none"),
            ),
            _ if self.plan.status.allowance() == 0 => Cause::new(
                Reason::AppliedWithoutPods,
                format!("{revision} became current untried, as the set had no replicas"),
            ),
            _ if self.members.roster.as_ref().is_some_and(|it| !it.skipped.is_empty()) => {
                Cause::new(Reason::RolledOut, format!("every pod that counts is on {revision}"))
            }
            _ => Cause::new(Reason::RolledOut, format!("every pod is on {revision}")),
        };
        self.plan.set_health(self.rollout, Health::Ready, &cause);
    }

    fn succeed(&mut self) {
        let status = &mut self.plan.status;
        status.phase = Phase::Succeeded;
        let replicas = self.members.replicas().cast_signed();
        status.released = status.released.max(replicas);
        // An allowance of none marks it as untried, whatever was released before the set was emptied.
        status.record.released_again = (replicas == 0 && status.released > 0).then_some(0);
        deadline::restart(&mut status.record);
        self.rest();
    }

    /// The command line that a message tells the user to run.
    fn command(&self, verb: &str) -> String {
        format!(
            "`trimtab rollout {verb} {} -n {}`",
            self.rollout.name_any(),
            self.rollout.namespace().unwrap_or_default()
        )
    }
}
