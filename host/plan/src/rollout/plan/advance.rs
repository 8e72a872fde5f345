//! A rollout under way: what the plugin's answer may change, and what it may not.

use trimtab_api::{
    DecidedBy, Reason,
    rollout::{Phase, RolloutStatus},
};
use trimtab_decision::{
    Checked,
    batch::{Batch, Gate},
};

use super::{
    Planner, RolloutPlan, deadline, eviction, method::Clearance, verification::Verification,
};
use crate::{Cause, conditions::Health, rollout::batches, time};

/// How often a rollout that waits for a budget looks again.
const BUDGET_POLL_SECONDS: i64 = 15;
/// The obstacles that do not go away by themselves.
const NEEDS_MENDING: [Reason; 4] = [
    Reason::BudgetNeverAllows,
    Reason::EvictionRefused,
    Reason::MostPodsSkipped,
    Reason::NodesLost,
];

/// The position in `status.targets` of the batch that was released last.
pub fn current_batch(status: &RolloutStatus) -> i32 {
    batch_reaching(status, status.allowance())
}

/// The position in `status.targets` of the batch that brings the released pods to `pods`.
pub fn batch_reaching(status: &RolloutStatus, pods: u32) -> i32 {
    let below = status.targets.iter().filter(|target| target.unsigned_abs() < pods).count();
    below.min(status.targets.len().saturating_sub(1)) as i32
}

pub fn scaling() -> Cause {
    Cause::new(Reason::Scaling, "waiting for the StatefulSet to have its replicas")
}

impl Planner<'_> {
    /// Whether every pod has the revision although not all were released: after a revert, an escape or
    /// a scale-up, or with no replicas.
    fn has_nothing_to_release(&self) -> bool {
        let replicas = self.members.replicas();
        self.members.is_uniform() && (self.status().allowance() < replicas || replicas == 0)
    }

    /// Whether to [`Self::conclude`] with no answer. A batch that was released needs one before the
    /// revision ends, or a scale-up would cut the last soak short. Nor may a pause cut its checks short.
    pub(super) fn ends_unasked(&self) -> bool {
        let awaits_answer = self.status().allowance() > 0
            && self.members.replicas() > 0
            && self.members.first_unavailable().is_none()
            && (!self.rollout.spec.paused || self.verifies());
        self.has_nothing_to_release() && !awaits_answer
    }

    /// Ends a revision that has nothing to release, once every pod is available.
    pub(super) fn conclude(&mut self) {
        match self.members.first_unavailable() {
            None => self.end(),
            Some(_) if self.rollout.spec.paused => self.pause(),
            Some(index) => {
                let pods = self.broken_pods().map(|broken| broken.to_string());
                let pods = pods.unwrap_or_else(|| self.members.describe(index));
                let message = format!("waiting for {pods}");
                self.run_deadline(Health::Reconciling, &Cause::new(Reason::Updating, message));
            }
        }
    }

    fn end(&mut self) {
        match self.method.objection_to_end(self) {
            None => self.succeed(),
            Some(_) if self.rollout.spec.paused => self.pause(),
            Some(cause) => self.wait_for_obstacle(&cause),
        }
    }

    /// Completes the plan with the plugin's answer, or with the reason why there is none.
    ///
    /// A pause outranks any answer, and no answer stands in for the state of the pods.
    pub fn advance(
        mut self,
        by: Option<DecidedBy>,
        answer: Result<&Checked<Batch>, &Cause>,
    ) -> RolloutPlan {
        self.plan.status.decided_by = by;
        if let Ok(answer) = answer {
            let mut targets = self.with_written_stops(&answer.targets);
            if self.rollout.spec.evicts() {
                targets = eviction::with_past_targets(self.status(), &targets);
            }
            self.plan.status.targets = targets.into_iter().map(u32::cast_signed).collect();
            self.record_first_answer(&answer.targets);
            self.plan.wake_by(answer.why.recheck_at);
            self.method.follow_order(&mut self, answer.order().unwrap_or_default());
        }
        if self.rollout.spec.paused {
            self.pause();
            return self.finish();
        }
        if let Ok(answer) = answer
            && answer.gate == Gate::Abort
        {
            self.plan.follows_plugin = true;
            self.fail(&Cause::from_plugin(&answer.why, Reason::AbortedByPlugin));
            return self.finish();
        }
        match (self.verify(), answer) {
            (Verification::Failed(cause), _) => self.fail(&cause),
            (_, Err(cause)) => self.wait(Health::Stalled, cause),
            (Verification::Waiting(Health::Stalled, cause), _) => {
                self.wait(Health::Stalled, &cause)
            }
            (_, Ok(answer)) if answer.gate == Gate::Wait => {
                let cause = Cause::from_plugin(&answer.why, Reason::PluginWaits);
                self.wait(Health::Reconciling, &cause);
            }
            (Verification::Waiting(health, cause), _) => self.wait(health, &cause),
            (Verification::AwaitsPods, _) => self.await_batch(),
            (Verification::Passed, _) if self.has_nothing_to_release() => {
                self.plan.follows_plugin = true;
                self.conclude();
            }
            (Verification::Passed, _) => self.proceed(),
        }
        self.finish()
    }

    /// How many pods the user's current batch lets be unavailable.
    pub(super) fn tolerance(&self) -> u32 {
        let replicas = self.members.replicas();
        batches::tolerance(&self.rollout.spec, replicas, self.status().allowance())
    }

    /// Releases the next batch or ends the revision, unless one of the host's guards says to wait.
    fn proceed(&mut self) {
        let (members, status) = (self.members, self.status());
        let released = status.allowance();
        let mut targets = status.targets.iter().map(|target| target.unsigned_abs());
        let next = targets.find(|target| *target > released);
        // Held before Kubernetes makes the revision current, a lost pod would return on the old one.
        // Under OnDelete it never does, so there the pods themselves must show that it works.
        let is_proven = !self.rollout.spec.evicts() || members.first_unavailable().is_none();
        let can_end = members.is_uniform() && !members.is_scaling() && is_proven;
        if !self.method.is_batch_done(self) || (next.is_none() && !can_end) {
            return self.await_batch();
        }
        let Some(next) = next else {
            self.plan.follows_plugin = true;
            return self.end();
        };

        let point = self.approval_point().unwrap_or(next);
        if point <= released {
            let message = format!(
                "{point} may update unapproved and the next batch reaches {next}; run {}",
                self.command("approve")
            );
            return self.wait_for_obstacle(&Cause::new(Reason::AwaitingApproval, message));
        }
        let next = next.min(point);

        let (affordable, consent) = match self.method.clearance(self, next) {
            Clearance::UpTo(affordable) => (affordable, None),
            Clearance::Consented(cause) => (next, Some(cause)),
            Clearance::Blocked(cause) => return self.wait_for_obstacle(&cause),
            Clearance::AwaitsPods => return self.await_batch(),
        };
        match self.run_before_hook(affordable) {
            Ok(prepared) => self.release(prepared),
            Err((health, cause)) => return self.wait(health, &cause),
        }
        if let Some(cause) = consent {
            self.working(&cause);
        }
    }

    /// Stands still for something that is no fault of the revision.
    fn wait_for_obstacle(&mut self, cause: &Cause) {
        // A budget may cover pods that no watch shows.
        if !self.budgets.used_up.is_empty() || cause.reason == Reason::BudgetNeverAllows {
            self.plan.wake_by(Some(self.members.now.plus_seconds(BUDGET_POLL_SECONDS)));
        }
        let health = if NEEDS_MENDING.contains(&cause.reason) {
            Health::Stalled
        } else {
            Health::Reconciling
        };
        self.wait(health, cause);
        if cause.reason == Reason::AwaitingApproval && self.status().phase != Phase::Failed {
            self.plan.status.phase = Phase::Paused;
        }
    }

    fn await_batch(&mut self) {
        if self.method.is_obstructed(self) {
            return self.wait_for_obstacle(&self.awaiting_batch());
        }
        self.run_deadline(Health::Reconciling, &self.awaiting_batch());
    }

    /// Lets `next` pods update in all, and starts a new deadline for them.
    fn release(&mut self, next: u32) {
        self.method.record_batch(self, next);
        self.forget_checks();
        let status = &mut self.plan.status;
        status.hook = None;
        let (before, next) = (status.allowance().cast_signed(), next.cast_signed());
        status.record.released_again = (next < status.released).then_some(next);
        status.released = status.released.max(next);
        status.released_at = Some(time::time(self.members.now));
        status.record.batch_size = next - before;
        status.record.most_available = 0;
        deadline::restart(&mut status.record);
        self.plan.follows_plugin = true;
        self.working(&self.awaiting_batch());
        // If escaped pods fill the batch, no write follows that would wake us.
        self.plan.wake_by(Some(self.members.now));
    }

    /// What the status says while the latest batch is not done.
    fn awaiting_batch(&self) -> Cause {
        if let Some(blocked) = self.method.obstacle(self) {
            let Some(broken) = self.broken_pods() else { return blocked };
            return Cause::new(
                blocked.reason,
                format!("waiting for {broken}; {}", blocked.message),
            );
        }
        if self.members.has_surplus && self.method.is_obstructed(self) {
            return scaling();
        }
        let awaited =
            self.awaited_pod().unwrap_or_else(|| "Kubernetes to make the revision current".into());
        Cause::new(Reason::Updating, format!("{}: waiting for {awaited}", self.place()))
    }

    /// Such as `batch 1 of 3`.
    pub(super) fn place(&self) -> String {
        format!("batch {} of {}", current_batch(self.status()) + 1, self.status().targets.len())
    }
}
