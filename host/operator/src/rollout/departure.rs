//! What a deleted rollout leaves behind.

use trimtab_api::BatchRollout;

use super::{plan, pods::Members};
use crate::report::{Cause, Health};

/// The partition to leave with the claim taken off, and what to say of it.
pub fn farewell(rollout: &BatchRollout, members: &Members) -> (Option<i32>, Health, Cause) {
    let set = members.set;
    let claim = rollout
        .status
        .as_ref()
        .and_then(|status| status.claim.as_ref())
        .filter(|_| plan::is_ours(rollout, set));
    if !set.is_rolling() {
        return (set.partition(), Health::Ready, Cause::new("Released", "the claim is removed"));
    }
    if set.revisions_agree() && members.outdated().next().is_none() {
        let found = claim.map_or(Some(0), |claim| claim.found_partition);
        let message =
            format!("the rollout is deleted, and the partition is back at {}", found.unwrap_or(0));
        return (found, Health::Ready, Cause::new("Released", message));
    }
    let message = format!(
        "the rollout was deleted before {} was out, so the partition stays at {} and no more pods update. \
         Create a new rollout, or lower spec.updateStrategy.rollingUpdate.partition yourself",
        set.update_revision(),
        set.partition().unwrap_or(0),
    );
    (set.partition(), Health::Stalled, Cause::new("PartitionLeft", message))
}
