//! Carries out the plan of one sync. [`trimtab_plan::standby::sync`] describes its phases.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, api::ObjectMeta};
use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{Reason, Standby};
use trimtab_plan::{
    Cause,
    standby::{
        forms::Wanted,
        inventory::{Entry, Form},
        source::Collection,
        stored::StoredInventory,
        sync::{self, SyncPlan},
    },
};
use trimtab_policy::Policies;
use trimtab_runtime::{
    error::{ReconcileError, failure},
    executor::{self, Executor, Preconditions},
    primary::{Primary, Unchanged},
};

use super::{
    decide::Answers,
    log_warning,
    observe::{self, Listings, READ_INVENTORY},
};

/// How long a stash that passed its dry run is trusted. The standby's schemas and webhooks can change.
const DRY_RUN_TRUSTED_FOR: Duration = Duration::from_secs(600);

/// When each stash last passed a dry run, by its digest.
pub type PassedDryRuns = HashMap<String, Instant>;

/// Makes sure that the standby has the host's namespace and those of the collection. One of the
/// latter that it refuses is left out of the collection, and stops no other.
pub async fn ensure_namespaces(
    client: &Client,
    host_namespace: &str,
    collection: &mut Collection,
    listed_in: Unchanged<'_, Standby>,
) -> Result<(), ReconcileError> {
    let mut executor = Executor::new(listed_in);
    let home = ObjectMeta { name: Some(host_namespace.into()), ..ObjectMeta::default() };
    match ensure_namespace(&mut executor, client, &home).await {
        Ok(()) => {}
        Err(ObjectError::Problem(cause)) => return Err(cause.into()),
        Err(ObjectError::SyncEnded(error)) => return Err(error),
    }
    for namespace in collection.namespaces.clone() {
        match ensure_namespace(&mut executor, client, &namespace.metadata).await {
            Ok(()) => {}
            Err(ObjectError::Problem(cause)) => collection.leave_out(&namespace.name_any(), cause),
            Err(ObjectError::SyncEnded(error)) => return Err(error),
        }
    }
    Ok(())
}

async fn ensure_namespace(
    executor: &mut Executor<impl Preconditions>,
    client: &Client,
    source: &ObjectMeta,
) -> Result<(), ObjectError> {
    const DOING: &str = "create a namespace on the standby";
    let exists = observe::has_namespace(client, source.name.as_deref().unwrap_or_default()).await;
    if !exists.map_err(|error| failure(DOING, &error))? {
        let created = executor.execute(client, &sync::create_namespace(source)).await?;
        created.map_err(|error| error.cause(DOING))?;
    }
    Ok(())
}

/// What the decisions of a sync rest on at the source.
pub struct SyncBasis<'a> {
    pub primary: &'a mut Primary<Standby>,
    /// The Standby as the sync read it.
    pub standby: &'a Standby,
    pub policies: &'a Policies,
    pub answers: &'a Answers,
}

/// A sync may write while its [`SyncBasis`] stands and nobody else has written the inventory.
struct SyncPreconditions<'a, 'b> {
    basis: &'a mut SyncBasis<'b>,
    destination: &'a Destination<'a>,
}

impl Preconditions for SyncPreconditions<'_, '_> {
    async fn confirm(&mut self) -> Result<(), ReconcileError> {
        self.basis.primary.confirm(self.basis.standby).await?;
        self.basis.answers.confirm(self.basis.policies).await
    }

    async fn before_each_write(&mut self) -> Result<(), ReconcileError> {
        Ok(self.destination.check_inventory_unchanged().await?)
    }
}

/// The standby cluster, with its inventory as this sync last read or wrote it.
struct Destination<'a> {
    client: &'a Client,
    stored: Mutex<StoredInventory>,
}

impl Destination<'_> {
    /// The write has no other precondition than the inventory's own resourceVersion.
    async fn save_inventory(&self, plan: &SyncPlan) -> Result<(), ReconcileError> {
        let inventory = plan.inventory();
        let Some(effect) = self.stored.lock().plan_save(&inventory) else { return Ok(()) };
        let done = executor::execute_unconditionally(self.client, &effect)
            .await
            .map_err(|error| ReconcileError::of_write("write the standby's inventory", &error))?;
        self.stored.lock().record_save(inventory, done);
        Ok(())
    }

    async fn check_inventory_unchanged(&self) -> Result<(), Cause> {
        let ObjectMeta { namespace, name, .. } = self.stored.lock().metadata().clone();
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &namespace.unwrap_or_default());
        // An inventory that cannot be read may have been marked as active.
        let live = api.get_metadata_opt(&name.unwrap_or_default()).await.map_err(|error| {
            Cause::new(Reason::InventoryChanged, failure(READ_INVENTORY, &error).message)
        })?;
        let live_version = live.and_then(|live| live.metadata.resource_version);
        self.stored.lock().check_unchanged(live_version.as_deref())
    }
}

/// Writes what is `wanted` to the cluster of `client`, prunes, and records the results in `plan`.
pub async fn run(
    client: &Client,
    stored: StoredInventory,
    mut basis: SyncBasis<'_>,
    plan: &mut SyncPlan,
    wanted: Vec<Wanted>,
    passed: &mut PassedDryRuns,
) -> Result<(), ReconcileError> {
    let destination = &Destination { client, stored: Mutex::new(stored) };
    let mut writer = ObjectWriter { client, listings: Listings::new(client), plan };

    let mut executor = Executor::new(SyncPreconditions { basis: &mut basis, destination });
    executor.confirm().await?;
    destination.save_inventory(writer.plan).await?;
    passed.retain(|_, time| time.elapsed() < DRY_RUN_TRUSTED_FOR);
    for one in wanted {
        let result = writer.copy(&mut executor, &one, passed).await;
        writer.go_on_after(&one.entry, result)?;
    }

    if writer.plan.has_pruning_to_do() {
        // The copying can take minutes even if it only reads, so the basis is confirmed again.
        let mut executor = Executor::new(SyncPreconditions { basis: &mut basis, destination });
        executor.confirm().await?;
        for entry in writer.plan.start_pruning() {
            let result = writer.prune(&mut executor, &entry).await;
            writer.go_on_after(&entry, result)?;
        }
    }
    destination.save_inventory(writer.plan).await
}

/// Why the work on one object stopped.
#[derive(Debug, thiserror::Error)]
enum ObjectError {
    /// This object has a problem, and the sync goes on with the next.
    #[error(transparent)]
    Problem(#[from] Cause),
    /// The preconditions do not hold, and the sync ends.
    #[error(transparent)]
    SyncEnded(#[from] ReconcileError),
}

/// Takes one object at a time through observe, plan and execute.
struct ObjectWriter<'a> {
    client: &'a Client,
    listings: Listings<'a>,
    plan: &'a mut SyncPlan,
}

impl ObjectWriter<'_> {
    async fn copy(
        &mut self,
        executor: &mut Executor<impl Preconditions>,
        wanted: &Wanted,
        passed: &mut PassedDryRuns,
    ) -> Result<(), ObjectError> {
        let slot = self.listings.slot(&wanted.entry.stand_in()).await?;
        let mut written = None;
        if let Some(effect) = self.plan.plan_copy(wanted, slot)? {
            let result = executor.execute(self.client, &effect).await?;
            written = result.map_err(|error| wanted.copy_failure(&error))?.written;
        }
        self.plan.record_copy(wanted, written.as_ref());

        // Even a stash that passed lately is checked for a kind that is served and a name that is free.
        let Some(digest) = wanted.stash_digest() else { return Ok(()) };
        let slot = self.listings.slot(&wanted.entry.address()).await?;
        if let Some(effect) = self.plan.plan_dry_run(wanted, slot)?
            && !passed.contains_key(digest)
        {
            let result = executor::dry_run(self.client, &effect).await;
            result.map_err(|error| Wanted::dry_run_failure(&error))?;
        }
        passed.entry(digest.into()).or_insert_with(Instant::now);
        Ok(())
    }

    async fn prune(
        &mut self,
        executor: &mut Executor<impl Preconditions>,
        entry: &Entry,
    ) -> Result<(), ObjectError> {
        let slot = self.listings.slot(&entry.stand_in()).await;
        if let Some(effect) = self.plan.plan_prune(entry, slot)? {
            let result = executor.execute(self.client, &effect).await?;
            let done = result.map_err(|error| error.cause("prune it"))?;
            log_warning(&done);
        }
        let mut unstashed = None;
        if entry.form == Form::Stashed {
            unstashed = Some(self.listings.slot(&entry.address()).await);
        }
        self.plan.record_pruned(entry, unstashed);
        Ok(())
    }

    /// Records the problem of one object, and fails only if the whole sync must end.
    fn go_on_after(
        &mut self,
        entry: &Entry,
        result: Result<(), ObjectError>,
    ) -> Result<(), ReconcileError> {
        match result {
            Ok(()) => {}
            Err(ObjectError::Problem(cause)) => self.plan.record_problem(entry, &cause),
            Err(ObjectError::SyncEnded(error)) => return Err(error),
        }
        Ok(())
    }
}
