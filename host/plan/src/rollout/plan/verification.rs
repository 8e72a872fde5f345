//! What the team's own hooks and checks demand of a batch, whichever plugin decides.
//!
//! ```text
//! beforeBatch ─► release ─► pods available ─► afterBatch ─► checks ─► the next batch, or the end
//! ```

use trimtab_api::rollout::HookPoint;

use super::Planner;
use crate::{
    Cause,
    conditions::Health,
    rollout::{batches, history},
};

/// How the latest batch stands with its hook and its checks.
pub enum Verification {
    Passed,
    /// Nothing can begin until its pods are there.
    AwaitsPods,
    Waiting(Health, Cause),
    Failed(Cause),
}

impl Planner<'_> {
    /// Whether the spec has checks or hooks.
    pub(super) fn verifies(&self) -> bool {
        !self.rollout.spec.checks.is_empty() || !self.rollout.spec.hooks.is_empty()
    }

    /// The plugin's targets, with a stop at each of the user's that it left out. One large batch
    /// would otherwise reach every pod before any check or hook could object.
    pub(super) fn with_written_stops(&self, answered: &[u32]) -> Vec<u32> {
        let mut targets = answered.to_vec();
        if !self.verifies() {
            return targets;
        }
        let (spec, replicas) = (&self.rollout.spec, self.members.replicas());
        let is_a_stop = |target: &u32| (1..replicas).contains(target);
        let mut stops = batches::targets(spec, replicas);
        if stops.is_empty() && !spec.checks.is_empty() && !answered.iter().any(is_a_stop) {
            stops.push(1);
        }
        stops.dedup();
        targets.extend(stops.iter().filter(|stop| is_a_stop(stop) && !answered.contains(stop)));
        targets.sort_unstable();
        targets
    }

    /// Makes all pods the last batch of a revision that they have, and that never passed. Otherwise a
    /// template that is changed and changed back would turn a failed revision into a success.
    pub(super) fn verify_unproven_return(&mut self) {
        let (members, status) = (self.members, self.status());
        let is_unproven = history::last_at_rest(status)
            .is_some_and(|revision| revision != members.set.update_revision());
        let is_unreleased = status.phase.is_active() && status.allowance() == 0;
        if !(self.verifies() && is_unproven && is_unreleased && members.is_uniform()) {
            return;
        }
        let status = &mut self.plan.status;
        status.released = status.released.max(members.replicas().cast_signed());
        status.record.released_again = None;
        self.method.record_all_as_batch(self);
    }

    /// Takes the latest batch's hook and checks a step further. It needs no answer, so a bad batch
    /// fails during a freeze too.
    pub(super) fn verify(&mut self) -> Verification {
        if let Some(cause) = self.hook_failure() {
            return Verification::Failed(cause);
        }
        if self.applies_checks()
            && let Some(cause) = self.invalid_check()
        {
            return Verification::Waiting(Health::Stalled, cause);
        }
        // A hook that drains the next pods may rightly upset the checks, which had passed.
        if self.status().allowance() == 0 || self.has_before_hook_begun() {
            return Verification::Passed;
        }
        if !self.runs_hook(HookPoint::AfterBatch) {
            self.forget_after_hook();
        }
        if !self.applies_checks() && self.method.owed_to_hook(self).is_empty() {
            return Verification::Passed;
        }
        if !self.has_batch_arrived() {
            return Verification::AwaitsPods;
        }
        if let Some((health, cause)) = self.run_after_hook() {
            return Verification::Waiting(health, cause);
        }
        if self.applies_checks() { self.run_checks() } else { Verification::Passed }
    }

    /// Whether the batch is done and wholly replaced. `maxUnavailable` excuses a new pod that is
    /// down, but not an old one that has yet to go, and nothing in the last batch.
    fn has_batch_arrived(&self) -> bool {
        let members = self.members;
        if self.status().allowance() >= members.replicas() {
            return members.first_unavailable().is_none() && members.outdated().next().is_none();
        }
        self.method.is_batch_done(self) && self.method.is_batch_replaced(self)
    }

    /// What a message adds while a failure would come too late for a rollback.
    pub(super) fn irreversibility(&self) -> &'static str {
        let members = self.members;
        if self.rollout.spec.evicts()
            || members.outdated().next().is_some()
            || members.replicas() == 0
        {
            return "";
        }
        ". Every pod has this revision, so only a revert of the template can undo it"
    }
}
