//! Carries out the plan of one sync. [`trimtab_plan::standby::sync`] describes its phases.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    Api, Client,
    api::{ListParams, ObjectMeta},
};
use parking_lot::Mutex;
use trimtab_api::{Reason, Standby};
use trimtab_plan::{
    Cause,
    standby::{
        forms::Wanted,
        stored::StoredInventory,
        sync::{Occupant, SyncPlan},
    },
};
use trimtab_policy::Policies;
use trimtab_runtime::{
    error::{ReconcileError, failure},
    executor::{self, Executor, Preconditions},
    primary::Primary,
};

use super::{
    decide::Answers,
    list_cache::ListCache,
    listings::Listings,
    namespaces,
    records::{self, READ_INVENTORY},
    source::Source,
    takeover,
    writer::{DRY_RUN_TRUSTED_FOR, ObjectWriter, PassedDryRuns},
};

/// What a sync is to put on the standby.
pub struct Work<'a> {
    /// The namespaces as they are at the source.
    pub namespaces: &'a [Namespace],
    pub wanted: &'a [Wanted],
    /// Where the values of abridged objects are read from.
    pub source: Source<'a>,
    pub occupants: &'a mut ListCache<Occupant>,
    pub passed_dry_runs: &'a mut PassedDryRuns,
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
pub struct Destination<'a> {
    pub client: &'a Client,
    stored: Mutex<StoredInventory>,
}

impl Destination<'_> {
    pub async fn save_inventory(&self, plan: &SyncPlan) -> Result<(), ReconcileError> {
        let inventory = plan.inventory();
        let Some(save) = self.stored.lock().plan_save(&inventory) else { return Ok(()) };
        let done = records::save_inventory(self.client, &save)
            .await
            .map_err(|error| ReconcileError::of_write("write the standby's inventory", &error))?;
        self.stored.lock().record_save(inventory, save, done);
        Ok(())
    }

    async fn check_inventory_unchanged(&self) -> Result<(), Cause> {
        let ObjectMeta { name, .. } = self.stored.lock().metadata().clone();
        // An inventory that cannot be read may have been marked as active.
        let live =
            self.home().get_metadata_opt(&name.unwrap_or_default()).await.map_err(|error| {
                Cause::new(Reason::InventoryChanged, failure(READ_INVENTORY, &error).message)
            })?;
        let live_version = live.and_then(|live| live.metadata.resource_version);
        self.stored.lock().check_unchanged(live_version.as_deref())
    }

    /// Deletes the parts of the inventory that are no longer in force.
    async fn discard_old_parts(&self) -> Result<(), Cause> {
        const DOING: &str = "delete its old parts";
        let params = ListParams::default().labels_from(&self.stored.lock().part_selector());
        let listed = self.home().list_metadata(&params).await;
        let listed = listed.map_err(|error| failure(DOING, &error))?;
        self.check_inventory_unchanged().await?;
        for part in listed {
            let Some(effect) = self.stored.lock().plan_discard(part.metadata) else { continue };
            let result = executor::execute_unconditionally(self.client, &effect).await;
            result.map_err(|error| error.cause(DOING))?;
        }
        Ok(())
    }

    /// The ConfigMaps in the host's namespace.
    fn home(&self) -> Api<ConfigMap> {
        let namespace = self.stored.lock().metadata().namespace.clone();
        Api::namespaced(self.client.clone(), &namespace.unwrap_or_default())
    }
}

/// Does the `work` in the cluster of `client`, prunes, and records the results in `plan`.
pub async fn run(
    client: &Client,
    stored: StoredInventory,
    mut basis: SyncBasis<'_>,
    plan: &mut SyncPlan,
    work: Work<'_>,
) -> Result<(), ReconcileError> {
    let (spec, is_first_sync, was_split) =
        (&basis.standby.spec, !stored.exists(), stored.is_split());
    let destination = &Destination { client, stored: Mutex::new(stored) };
    let listings = Listings::new(client, work.occupants);
    let mut writer = ObjectWriter::new(work.source, destination, listings, plan);
    takeover::check(client, &mut writer, spec, work.wanted, is_first_sync).await?;

    let mut executor = Executor::new(SyncPreconditions { basis: &mut basis, destination });
    executor.confirm().await?;
    destination.save_inventory(writer.plan).await?;
    for source in work.namespaces {
        namespaces::update(&mut executor, client, spec, source, &mut writer.plan.findings).await?;
    }
    work.passed_dry_runs.retain(|_, time| time.elapsed() < DRY_RUN_TRUSTED_FOR);
    for one in work.wanted.iter().filter(|one| one.has_stand_in()) {
        let result = writer.copy(&mut executor, one, work.passed_dry_runs).await;
        writer.go_on_after(&one.entry, result)?;
    }

    // The copying can take minutes even if it only reads, so the basis is confirmed again.
    let mut executor = Executor::new(SyncPreconditions { basis: &mut basis, destination });
    clear_away(&mut writer, &mut executor).await?;
    destination.save_inventory(writer.plan).await?;
    let is_split = destination.stored.lock().is_split();
    if (was_split || is_split)
        && let Err(cause) = destination.discard_old_parts().await
    {
        plan.findings.note(&"the inventory", &cause);
    }
    Ok(())
}

/// Prunes or forgets what has left the source.
async fn clear_away(
    writer: &mut ObjectWriter<'_>,
    executor: &mut Executor<impl Preconditions>,
) -> Result<(), ReconcileError> {
    for entry in writer.plan.may_have_run() {
        let slot = writer.listings.slot(&entry.address()).await;
        writer.plan.record_left_running(&entry, slot);
    }
    if writer.plan.has_pruning_to_do() {
        executor.confirm().await?;
        for entry in writer.plan.start_pruning() {
            let result = writer.prune(executor, &entry).await;
            writer.go_on_after(&entry, result)?;
        }
    }
    for stash in writer.plan.start_forgetting() {
        let result = writer.retire(executor, &stash).await;
        writer.go_on_after(&stash, result)?;
    }
    Ok(())
}
