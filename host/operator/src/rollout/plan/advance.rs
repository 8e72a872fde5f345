//! A rollout under way: what the plugin's answer may change, and what it may not.

use trimtab_api::{
    DecidedBy,
    rollout::{APPROVED_REVISION, Phase, RolloutStatus},
};
use trimtab_decision::{
    Checked,
    batch::{Batch, Gate},
};

use super::{Plan, Planner, deadline, floor, recovery};
use crate::{
    clock,
    report::{Cause, Health},
    rollout::request,
};

pub fn current_batch(status: &RolloutStatus) -> i32 {
    let below =
        status.targets.iter().filter(|target| target.unsigned_abs() < status.allowance()).count();
    below.min(status.targets.len().saturating_sub(1)) as i32
}

impl Planner<'_> {
    /// Whether every pod has the revision although not all were released: after a revert, after an
    /// escape, or with no replicas.
    pub(super) fn has_nothing_to_release(&self) -> bool {
        let set = self.members.set;
        self.members.is_uniform()
            && (self.status().allowance() < set.replicas() || set.replicas() == 0)
    }

    pub(super) fn conclude(&mut self) {
        match self.members.first_unavailable() {
            None => self.succeed(),
            Some(_) if self.rollout.spec.paused => self.pause(),
            Some(index) => self.wait_for_pods(Cause::new(
                "Updating",
                format!("waiting for {}", self.members.describe(index)),
            )),
        }
    }

    /// The plugin is heard in this order, and never before a pause or in place of the pods.
    pub fn advance(
        mut self,
        by: Option<DecidedBy>,
        answer: Result<&Checked<Batch>, &Cause>,
    ) -> Plan {
        let status = &mut self.plan.status;
        status.decided_by = by;
        if let Ok(answer) = answer {
            status.targets = answer.targets.iter().map(|target| target.cast_signed()).collect();
            if status.record.first_targets.is_empty() {
                status.record.first_targets = status.targets.clone();
            }
            self.plan.wake_by(answer.why.recheck_at);
        }
        match answer {
            _ if self.rollout.spec.paused => self.pause(),
            Err(hold) => self.stand_still(Phase::Progressing, Health::Stalled, hold),
            Ok(answer) => match answer.gate {
                Gate::Abort => {
                    self.plan.follows_plugin = true;
                    self.fail(&Cause::from_plugin(&answer.why, "AbortedByPlugin"));
                }
                Gate::Wait => self.stand_still(
                    Phase::Progressing,
                    Health::Reconciling,
                    &Cause::from_plugin(&answer.why, "PluginWaits"),
                ),
                Gate::Proceed => self.proceed(),
            },
        }
        self.finish()
    }

    fn pause(&mut self) {
        self.stand_still(
            Phase::Paused,
            Health::Reconciling,
            &Cause::new("Paused", "spec.paused is set"),
        );
    }

    fn stand_still(&mut self, phase: Phase, health: Health, cause: &Cause) {
        deadline::stop(&mut self.plan.status.record, self.members.now);
        self.show(phase, health, cause);
    }

    fn proceed(&mut self) {
        let (members, window, status) = (self.members, self.window(), self.status());
        let released = status.allowance();
        let next = status.targets.iter().copied().find(|target| target.unsigned_abs() > released);
        let batch = self.rollout.spec.batches.get(current_batch(status) as usize);
        let tolerance = batch
            .and_then(|batch| batch.max_unavailable.as_ref())
            .map_or(0, |most| request::size(most).of(members.set.replicas()));
        // Held before Kubernetes makes the revision current, a lost pod would return on the old one.
        let can_end = members.is_uniform() && !members.is_scaling();
        if !window.is_done(status.record.batch_size.unsigned_abs(), tolerance as usize)
            || (next.is_none() && !can_end)
        {
            let cause = self.awaiting_batch();
            return self.wait_for_pods(cause);
        }

        deadline::restart(&mut self.plan.status.record);
        let Some(next) = next else {
            self.plan.follows_plugin = true;
            return self.succeed();
        };
        if let Some(limit) = self.unapproved_limit().filter(|limit| next > *limit) {
            let message = format!(
                "{limit} may update unapproved and the next batch reaches {next}; run {}",
                self.command("approve")
            );
            return self.show(
                Phase::Paused,
                Health::Reconciling,
                &Cause::new("AwaitingApproval", message),
            );
        }
        let has_gap_below = (members.pods.range(..window.start).count() as u32) < window.start;
        if (members.has_surplus || has_gap_below) && !recovery::may_unblock(self.rollout, members) {
            let cause = self.blocked().unwrap_or_else(|| {
                Cause::new("Scaling", "waiting for the StatefulSet to have its replicas")
            });
            return self.working(&cause.reason, cause.message);
        }
        self.release(next, released);
    }

    /// None if nothing needs approval.
    fn unapproved_limit(&self) -> Option<i32> {
        let status = self.status();
        if self.rollout.annotation(APPROVED_REVISION) == status.revision.as_ref() {
            return None;
        }
        let (_, before_the_last) = status.record.first_targets.split_last()?;
        let limit =
            before_the_last.get(usize::try_from(self.rollout.spec.batch_partition?).ok()?)?;
        Some(limit.saturating_sub(status.record.removed).max(0))
    }

    fn release(&mut self, next: i32, before: u32) {
        let status = &mut self.plan.status;
        status.record.released_again = (next < status.released).then_some(next);
        status.released = status.released.max(next);
        status.released_at = Some(clock::time(self.members.now));
        status.record.batch_size = next - before.cast_signed();
        status.record.most_available = 0;
        self.plan.follows_plugin = true;
        let cause = self.awaiting_batch();
        self.working(&cause.reason, cause.message);
        // If escaped pods fill the batch, no write follows that would wake us.
        self.plan.wake_by(Some(self.members.now));
    }

    fn awaiting_batch(&self) -> Cause {
        let (status, window) = (self.status(), self.window());
        let awaited = match window.awaited().next() {
            Some(index)
                if self
                    .members
                    .pods
                    .get(&index)
                    .is_some_and(|pod| !self.members.is_updated(pod)) =>
            {
                format!("{} to be replaced", self.members.name_of(index))
            }
            Some(index) => self.members.describe(index),
            None => "Kubernetes to make the revision current".into(),
        };
        let place = format!("batch {} of {}", current_batch(status) + 1, status.targets.len());
        self.blocked()
            .unwrap_or_else(|| Cause::new("Updating", format!("{place}: waiting for {awaited}")))
    }

    /// Names a failing pod outside the batch, for which an ordered set does nothing else.
    fn blocked(&self) -> Option<Cause> {
        let index = recovery::outside_blocker(self.members, &self.window())?;
        self.members
            .pods
            .get(&index)
            .filter(|pod| pod.is_unready() && !recovery::may_unblock(self.rollout, self.members))?;
        let message = format!(
            "{} is outside the batch, and under OrderedReady nothing moves until it is ready. Mend it, or have it updated first with {}",
            self.members.describe(index),
            self.command("unblock"),
        );
        Some(Cause::new("BlockedByPod", message))
    }

    /// The only state in which the deadline runs.
    fn wait_for_pods(&mut self, cause: Cause) {
        self.plan.status.phase = Phase::Progressing;
        let (now, seconds) = (self.members.now, self.rollout.spec.progress_deadline_seconds);
        let working = self.window().working().count() as i32;
        let is_let_go =
            self.members.set.partition() == Some(floor(self.rollout, self.status(), self.members));
        let record = &mut self.plan.status.record;
        if working > record.most_available {
            record.most_available = working;
            deadline::restart(record);
        }
        // Pods are not late for a release that has not reached them, as when the host was killed.
        if is_let_go {
            // A pod that is ready in time must not fail for the wait that the set asks of it.
            let expires = deadline::run(record, now, seconds)
                .plus_seconds(self.members.set.min_ready_seconds());
            if expires <= now {
                let message = format!("no progress for {seconds} seconds; {}", cause.message);
                return self.fail(&Cause::new("ProgressDeadlineExceeded", message));
            }
            self.plan.wake_by(Some(expires));
        } else {
            deadline::stop(record, now);
        }
        self.working(&cause.reason, cause.message);
    }
}
