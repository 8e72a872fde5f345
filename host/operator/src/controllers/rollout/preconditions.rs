//! What a rollout's writes rest on, besides the objects that they change.

use trimtab_decision::batch::Batch;
use trimtab_policy::{Evaluation, Policies, PolicySnapshot};
use trimtab_runtime::{error::ReconcileError, executor::Preconditions};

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
