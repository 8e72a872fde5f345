//! The writes that the promoter, the workers and `trimtab uninstall` have in common.

use kube::Client;
use trimtab_api::{StorageMigration, migration::Target};
use trimtab_plan::{
    Cause,
    effect::{EffectError, EffectResult},
    migration::state,
};
use trimtab_runtime::{events, executor};

use super::observe;

/// Writes the status of `edited` unless `read` has it already, and returns the migration as it is then.
pub async fn save_status(
    client: &Client,
    read: &StorageMigration,
    edited: &StorageMigration,
) -> Result<StorageMigration, EffectError> {
    let Some(effect) = state::status_write(read, edited) else { return Ok(read.clone()) };
    let saved = written(executor::execute_unconditionally(client, &effect).await)?;
    announce(client, read, &saved).await;
    Ok(saved)
}

/// The migration as the API server returned it from a write.
pub fn written(result: EffectResult) -> Result<StorageMigration, EffectError> {
    let unreadable = |cause: Cause| EffectError::Api { code: None, message: cause.message };
    result?.parse().map_err(unreadable)
}

/// Records an Event if the status that was saved has a new reason.
pub async fn announce(client: &Client, before: &StorageMigration, saved: &StorageMigration) {
    events::publish_change(client, saved, state::health(before), state::health(saved)).await;
}

/// Takes `StorageMigrating` off the CRD of a resource whose running migration will never finish.
pub async fn clear_crd_condition(client: &Client, target: &Target) -> Result<(), Cause> {
    if let Some(definition) = observe::definition(client, target).await?
        && let Some(effect) = definition.mark_cancelled()
    {
        let cleared = executor::execute_unconditionally(client, &effect).await;
        cleared.map_err(|error| error.cause("clear the CRD's condition"))?;
    }
    Ok(())
}
