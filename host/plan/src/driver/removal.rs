//! Removing a whole driver, which happens only while it is known that nothing uses it.

use trimtab_api::driver::{DriverStatus, Phase};

use super::{deletion::DeletionPlan, status::DriverState, usage::Blockers};
use crate::Cause;

/// Plans to delete everything in the inventory and then to show `afterwards`, or to delete nothing.
/// `users` are the objects that use the driver, or why they could not all be listed.
pub fn plan(
    mut status: DriverStatus,
    users: Result<Vec<String>, Cause>,
    afterwards: DriverState,
) -> DeletionPlan {
    let Some(Blockers { names, cause }) = Blockers::among(users) else {
        status.timers.clear();
        status.rolled_out.clear();
        status.skipped.clear();
        let leaving = std::mem::take(&mut status.related_objects);
        return DeletionPlan::new(status, leaving, afterwards, Phase::Removing);
    };
    // Users go away by themselves, and a list that fails needs a person.
    let state = if names.is_empty() {
        DriverState::Degraded(Some(Phase::Removing), cause)
    } else {
        DriverState::Waiting(Some(Phase::Removing), cause)
    };
    status.blockers = names;
    DeletionPlan::nothing(status, state)
}
