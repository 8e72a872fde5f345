//! What a rollout's writes rest on, besides the objects that they change.

use trimtab_api::BatchRollout;
use trimtab_decision::batch::Batch;
use trimtab_policy::{Evaluation, Policies, PolicySnapshot};
use trimtab_runtime::{error::ReconcileError, executor::Preconditions, primary::Primary};

/// The policy and references behind the answer that a plan follows are still in force.
pub struct PolicyStands<'a> {
    pub policies: &'a Policies,
    /// None if the plan follows no answer, and then there is nothing to confirm.
    pub followed: Option<&'a Evaluation<Batch>>,
    /// A reading from earlier in this pass, which saves the first confirmation a round trip.
    pub snapshot: Option<PolicySnapshot>,
}

impl Preconditions for PolicyStands<'_> {
    async fn confirm(&mut self) -> Result<(), ReconcileError> {
        let Some(evaluation) = self.followed else { return Ok(()) };
        let is_supported = self.snapshot.take().is_some_and(|read| read.supports(evaluation));
        if is_supported || self.policies.still_stands(evaluation).await? {
            Ok(())
        } else {
            Err(ReconcileError::Stale)
        }
    }
}

/// The rollout is still as it was read, although that may have been from a watch that lags.
///
/// A pass that writes the status does not need this, because the guard of that write tells the same.
pub struct RolloutUnchanged<'a> {
    pub primary: &'a mut Primary<BatchRollout>,
    pub read: &'a BatchRollout,
}

impl Preconditions for RolloutUnchanged<'_> {
    async fn confirm(&mut self) -> Result<(), ReconcileError> {
        self.primary.confirm(self.read).await
    }
}
