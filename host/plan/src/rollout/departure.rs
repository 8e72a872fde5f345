//! What a deleted rollout, or an uninstalled host, leaves behind.

use trimtab_api::{BatchRollout, Reason, rollout::HOLD};

use super::{plan, pods::Members};
use crate::{Cause, conditions::Health};

/// The partition to leave with the claim taken off, and what to say of it.
pub fn release(rollout: &BatchRollout, members: &Members) -> (Option<i32>, Health, Cause) {
    let set = members.set;
    let claim = rollout
        .status
        .as_ref()
        .and_then(|status| status.claim.as_ref())
        .filter(|_| plan::is_ours(rollout, set));
    if !set.is_rolling() {
        return (
            set.partition(),
            Health::Ready,
            Cause::new(Reason::Released, "the claim is removed"),
        );
    }
    if members.is_uniform() {
        let found = claim.map_or(Some(0), |claim| claim.found_partition);
        let message =
            format!("the rollout has let go, and the partition is back at {}", found.unwrap_or(0));
        return (found, Health::Ready, Cause::new(Reason::Released, message));
    }
    // It may be lower than was released, as during an unblock or after a change that we missed.
    let window = rollout.status.as_ref().and_then(|status| plan::open_window(status, members));
    let partition =
        set.partition().unwrap_or(0).max(window.map_or(HOLD, |window| window.partition()));
    let message = format!(
        "the rollout let go before {} was out, so the partition is left at {partition} and no further batch is released. \
         Create a new rollout, or lower spec.updateStrategy.rollingUpdate.partition yourself",
        set.update_revision(),
    );
    (Some(partition), Health::Stalled, Cause::new(Reason::PartitionLeft, message))
}
