//! The approval point: how many pods may update before a person approves the revision.

use trimtab_api::rollout::{RolloutSpec, RolloutStatus};

use super::{batches, history};

/// The point that `batchPartition` gives in a list of targets. The last batch needs no approval.
fn point_in<T: Copy>(targets: &[T], batch_partition: usize) -> Option<T> {
    let (_, before_the_last) = targets.split_last()?;
    before_the_last.get(batch_partition).copied()
}

/// The point for every `batchPartition`, from a revision's first answer: for each batch, the lower of
/// the user's target and the plugin's. No later answer, plan or scale-up raises it.
pub fn first_targets(spec: &RolloutSpec, replicas: u32, answered: &[u32]) -> Vec<i32> {
    let written = batches::targets(spec, replicas);
    let lower = |batch| {
        let points = [point_in(&written, batch), point_in(answered, batch)];
        points.into_iter().flatten().min().unwrap_or(replicas).cast_signed()
    };
    (0..written.len().max(answered.len())).map(lower).collect()
}

/// The most pods that may be released without an approval. None if nothing needs one.
pub fn point(spec: &RolloutSpec, status: &RolloutStatus, replicas: u32) -> Option<u32> {
    if history::is_undo(spec, status) || history::is_revert(status) {
        return None;
    }
    let batch_partition = usize::try_from(spec.batch_partition?).ok()?;

    let less_removed = |pods: i32| pods.saturating_sub(status.record.removed).max(0).unsigned_abs();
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

/// Why an approval would let no further pod of an unfinished revision out. None if it would, or may.
pub fn why_needless(spec: &RolloutSpec, status: &RolloutStatus) -> Option<&'static str> {
    // Skipped pods get the revision when they return, so they need the approval too.
    let replicas = status.replicas.unsigned_abs() + status.skipped_pods.len() as u32;
    // Until its first answer, the plugin may yet set a point where the user's plan has none.
    let is_answered = !status.record.first_targets.is_empty();
    if spec.batch_partition.is_none() {
        Some("it has no batchPartition")
    } else if history::is_undo(spec, status) {
        Some("it is returning to a revision within its undoWindow")
    } else if history::is_revert(status) {
        Some("it is returning to the revision that last went out in full")
    } else if status.phase.is_active() && status.allowance() >= replicas {
        Some("every pod has been released")
    } else if is_answered && point(spec, status, replicas).is_none_or(|point| point >= replicas) {
        Some("its batchPartition lets every batch out")
    } else {
        None
    }
}
