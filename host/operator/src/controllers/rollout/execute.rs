//! Hands a plan's writes to the executor, in the order that [`trimtab_plan::rollout::writes`] explains.

use std::sync::Arc;

use trimtab_api::BatchRollout;
use trimtab_plan::{
    conditions::Health,
    rollout::{
        events::between,
        observed::ObservedRollout,
        plan::RolloutPlan,
        writes::{self, Announced, PartitionWrite, Writes},
    },
};
use trimtab_runtime::{
    error::ReconcileError,
    events,
    executor::{self, Executor, Preconditions},
    primary::{self, Primary, Unchanged},
};

use super::{FINALIZER, RolloutContext, preconditions::PolicyStands};

/// Makes the writes of `plan`, which was made from `observed`, and records their Events. It leaves the
/// evictions to the caller, and returns the rollout with the status that they rest on.
pub(super) async fn carry_out(
    context: &RolloutContext,
    primary: &mut Primary<BatchRollout>,
    observed: &ObservedRollout,
    plan: &RolloutPlan,
    policy: PolicyStands<'_>,
) -> Result<Arc<BatchRollout>, ReconcileError> {
    let Writes { hold, release, deletions } = Writes::of(observed, plan);
    let mut executor = Executor::new(policy);
    // A status that releases a batch cannot be taken back.
    executor.confirm().await?;
    let _permit = context.in_flight.acquire().await;

    let mut rollout = observed.rollout.clone();
    if plan.partition.is_some() {
        rollout = primary.set_finalizer(&rollout, FINALIZER, true).await?;
    }
    if let Some(effect) = writes::remove_spent_approvals(&rollout, &plan.status) {
        let removed = executor.execute_or_stop(&context.client, &effect, "remove a spent approval");
        rollout = primary.saw(removed.await?.parse()?);
    }

    if rollout.status.clone().unwrap_or_default() == plan.status {
        // No write of the status will tell whether the rollout has been paused or edited since.
        // The policy has been confirmed above.
        let mut if_unchanged = Executor::new(Unchanged { primary, read: &rollout });
        write_partition(context, &mut if_unchanged, hold.or(release)).await?;
        delete_pods(context, &mut if_unchanged, &rollout, &deletions).await?;
        return Ok(rollout);
    }
    write_partition(context, &mut executor, hold).await?;
    let saved = primary.save(&rollout, plan.status.clone()).await?;
    let released = write_partition(context, &mut executor, release).await;
    // The status is saved whatever came of the release, so its Events are due.
    announce(context, &rollout, &saved).await;
    released?;
    delete_pods(context, &mut executor, &saved, &deletions).await?;
    Ok(saved)
}

/// Makes the write of [`writes::urgent_hold`]. Holding is always safe, so it confirms nothing.
pub(super) async fn hold_at_once(
    context: &RolloutContext,
    rollout: &BatchRollout,
    hold: &Announced,
) -> Result<(), ReconcileError> {
    let held = executor::execute_unconditionally(&context.client, &hold.effect).await;
    held.map_err(|error| ReconcileError::of_write("hold the StatefulSet", &error))?;
    events::publish(&context.client, rollout, Health::Reconciling, &hold.event).await;
    Ok(())
}

/// Records the Events for a status that has been saved.
pub(super) async fn announce(
    context: &RolloutContext,
    before: &BatchRollout,
    after: &BatchRollout,
) {
    let old = before.status.clone().unwrap_or_default();
    let new = after.status.clone().unwrap_or_default();
    for (health, cause) in between(&old, &new) {
        events::publish(&context.client, after, health, &cause).await;
    }
}

async fn write_partition(
    context: &RolloutContext,
    executor: &mut Executor<impl Preconditions>,
    write: Option<PartitionWrite>,
) -> Result<(), ReconcileError> {
    let Some(write) = write else { return Ok(()) };
    // The confirmation takes a round trip, in which the watch may show a newer set.
    executor.confirm().await?;
    let watched = context.workloads.store().latest(&write.read).cloned();
    let newer = watched.as_deref().filter(|watched| primary::is_no_older(*watched, &write.read));
    executor.execute_or_stop(&context.client, &write.effect(newer), "write the partition").await?;
    Ok(())
}

async fn delete_pods(
    context: &RolloutContext,
    executor: &mut Executor<impl Preconditions>,
    rollout: &BatchRollout,
    deletions: &[Announced],
) -> Result<(), ReconcileError> {
    for Announced { effect, event } in deletions {
        let done = executor.execute_or_stop(&context.client, effect, "delete a pod").await?;
        if done.was_gone {
            // The plan counted on this pod, so its other deletions may be wrong.
            return Err(ReconcileError::Stale);
        }
        events::publish(&context.client, rollout, Health::Reconciling, event).await;
    }
    Ok(())
}
