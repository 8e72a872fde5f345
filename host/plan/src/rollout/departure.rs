//! What a deleted rollout, or an uninstalled host, leaves behind on a StatefulSet.

use trimtab_api::{BatchRollout, Reason, rollout::HOLD};

use super::{plan, pods::Members};
use crate::{Cause, Effect, conditions::Health};

/// The write that takes the claim off a set, and what to say of it.
pub struct Departure {
    pub effect: Effect,
    /// Stalled if a revision is not out yet, so that a person must take over.
    pub health: Health,
    pub cause: Cause,
}

/// Lets go of a set. `rollout` is the one that claimed it, or None if that is gone.
///
/// The partition that the rollout found is restored only if no pod would update because of that. The
/// caller must first wait for [`super::workload::Workload::is_observed`], as a template that has just
/// changed would look finished.
pub fn depart(rollout: Option<&BatchRollout>, members: &Members) -> Departure {
    let set = members.set;
    let leave = |partition, health, cause| Departure {
        effect: set.set_claim_and_partition(None, partition),
        health,
        cause,
    };
    if !set.is_rolling() {
        let cause = Cause::new(Reason::Released, "the claim is removed");
        return leave(set.partition(), Health::Ready, cause);
    }
    let status = rollout.and_then(|rollout| rollout.status.as_ref());
    if members.is_uniform() {
        let is_ours = rollout.is_some_and(|rollout| plan::is_ours(rollout, set));
        let found = match status.and_then(|status| status.claim.as_ref()) {
            Some(claim) if is_ours => claim.found_partition,
            _ => Some(0),
        };
        let message =
            format!("the rollout has let go, and the partition is back at {}", found.unwrap_or(0));
        return leave(found, Health::Ready, Cause::new(Reason::Released, message));
    }

    // The set's partition may let more out than was released, as during an unblock or after a change
    // that the host missed.
    let window = status.and_then(|status| plan::open_window(status, members));
    let lowest = window.map_or(HOLD, |window| window.partition());
    let partition = set.partition().unwrap_or(0).max(lowest);
    let message = format!(
        "the rollout let go before {} was out, so the partition is left at {partition} and no further batch is released. \
         Create a new rollout, or lower spec.updateStrategy.rollingUpdate.partition yourself",
        set.update_revision(),
    );
    leave(Some(partition), Health::Stalled, Cause::new(Reason::PartitionLeft, message))
}
