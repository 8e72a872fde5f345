//! The approval point: how many pods may update before a person approves the revision.

use trimtab_api::rollout::APPROVED_REVISION;

use super::Planner;
use crate::rollout::batches;

/// The point that `batchPartition` gives in a list of targets. The last batch needs no approval.
fn point_in<T: Copy>(targets: &[T], batch_partition: usize) -> Option<T> {
    let (_, before_the_last) = targets.split_last()?;
    before_the_last.get(batch_partition).copied()
}

impl Planner<'_> {
    /// Fixes the point for every `batchPartition` at the revision's first answer: for each batch,
    /// the lower of the user's target and the plugin's. No later answer, plan or scale-up raises it.
    pub(super) fn record_first_answer(&mut self, answered: &[u32]) {
        if !self.status().record.first_targets.is_empty() {
            return;
        }
        let replicas = self.members.set.replicas();
        let written = batches::targets(&self.rollout.spec, replicas);
        let lower = |batch| {
            let points = [point_in(&written, batch), point_in(answered, batch)];
            points.into_iter().flatten().min().unwrap_or(replicas).cast_signed()
        };
        self.plan.status.record.first_targets =
            (0..written.len().max(answered.len())).map(lower).collect();
    }

    /// The most pods that may be released now. None if nothing needs approval.
    pub(super) fn approval_point(&self) -> Option<u32> {
        let (spec, status) = (&self.rollout.spec, self.status());
        if self.rollout.annotation(APPROVED_REVISION) == status.revision.as_ref() {
            return None;
        }
        let batch_partition = usize::try_from(spec.batch_partition?).ok()?;
        let replicas = self.members.set.replicas();

        let less_removed =
            |pods: i32| pods.saturating_sub(status.record.removed).max(0).unsigned_abs();
        // The plan is read again, as it may have been tightened or the set made smaller.
        let written = batches::targets(spec, replicas);
        let of_plan = if written.is_empty() {
            // The last target is the size of the set at the first answer.
            let at_first = status.record.first_targets.last().copied().map(less_removed);
            Some(at_first.unwrap_or(replicas).min(replicas).saturating_sub(1))
        } else {
            point_in(&written, batch_partition)
        };
        let recorded = point_in(&status.record.first_targets, batch_partition).map(less_removed);
        of_plan.into_iter().chain(recorded).min()
    }

    /// Whether pods are left, and none of them may be released without approval.
    pub(super) fn is_at_approval_point(&self) -> bool {
        let released = self.status().allowance();
        released < self.members.set.replicas()
            && self.approval_point().is_some_and(|point| point <= released)
    }
}
