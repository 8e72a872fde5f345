//! Applies the rules of [`crate::rollout::approval`] to the plan that is being made.

use trimtab_api::{
    BatchRollout,
    rollout::{APPROVED_REVISION, UNBLOCKED_REVISION},
};

use super::Planner;
use crate::rollout::{approval, pods::Members};

/// Whether the user has consented to go on with this revision although pods are down.
pub fn may_unblock(rollout: &BatchRollout, members: &Members) -> bool {
    !rollout.spec.paused
        && rollout
            .annotation(UNBLOCKED_REVISION)
            .is_some_and(|revision| revision == members.set.update_revision())
}

impl Planner<'_> {
    /// Fixes the approval point at the revision's first answer.
    pub(super) fn record_first_answer(&mut self, answered: &[u32]) {
        if self.status().record.first_targets.is_empty() {
            self.plan.status.record.first_targets =
                approval::first_targets(&self.rollout.spec, self.members.replicas(), answered);
        }
    }

    pub(super) fn is_approved(&self) -> bool {
        self.rollout.annotation(APPROVED_REVISION) == self.status().revision.as_ref()
    }

    /// The most pods that may be released now. None if nothing needs approval.
    pub(super) fn approval_point(&self) -> Option<u32> {
        if self.is_approved() {
            return None;
        }
        approval::point(&self.rollout.spec, self.status(), self.members.replicas())
    }

    /// Whether pods are left, and none of them may be released without approval.
    pub(super) fn is_at_approval_point(&self) -> bool {
        let released = self.status().allowance();
        released < self.members.replicas()
            && self.approval_point().is_some_and(|point| point <= released)
    }
}
