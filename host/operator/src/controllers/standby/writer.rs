//! Takes one object at a time through observe, plan and execute.

use std::{collections::HashMap, time::Duration};

use kube::{Client, api::DynamicObject};
use tokio::time::Instant;
use trimtab_plan::{
    Cause,
    standby::{
        forms::Wanted,
        inventory::Entry,
        replacement,
        sync::{Recreation, Slot, SyncPlan},
    },
};
use trimtab_runtime::{
    error::ReconcileError,
    executor::{self, Executor, Preconditions},
};

use super::{execute::Destination, listings::Listings, log_warning, source::Source};

/// How long a stash that passed its dry run is trusted. The standby's schemas and webhooks can change.
pub const DRY_RUN_TRUSTED_FOR: Duration = Duration::from_secs(600);

/// When each stash last passed a dry run, by its digest.
pub type PassedDryRuns = HashMap<String, Instant>;

/// Why the work on one object stopped.
#[derive(Debug, thiserror::Error)]
pub enum ObjectError {
    /// This object has a problem, and the sync goes on with the next.
    #[error(transparent)]
    Problem(#[from] Cause),
    /// The preconditions do not hold, and the sync ends.
    #[error(transparent)]
    SyncEnded(#[from] ReconcileError),
}

/// The problem of one object, if it had one. This fails only if the whole sync must end.
pub fn problem_of(result: Result<(), ObjectError>) -> Result<Option<Cause>, ReconcileError> {
    match result {
        Ok(()) => Ok(None),
        Err(ObjectError::Problem(cause)) => Ok(Some(cause)),
        Err(ObjectError::SyncEnded(error)) => Err(error),
    }
}

pub struct ObjectWriter<'a> {
    client: &'a Client,
    destination: &'a Destination<'a>,
    source: Source<'a>,
    pub listings: Listings<'a>,
    pub plan: &'a mut SyncPlan,
}

impl<'a> ObjectWriter<'a> {
    pub fn new(
        source: Source<'a>,
        destination: &'a Destination<'a>,
        listings: Listings<'a>,
        plan: &'a mut SyncPlan,
    ) -> Self {
        Self { client: destination.client, source, destination, listings, plan }
    }

    /// Records the problem of one object, and fails only if the whole sync must end.
    pub fn go_on_after(
        &mut self,
        entry: &Entry,
        result: Result<(), ObjectError>,
    ) -> Result<(), ReconcileError> {
        if let Some(cause) = problem_of(result)? {
            self.plan.findings.note(&entry.identity, &cause);
        }
        Ok(())
    }

    pub async fn copy(
        &mut self,
        executor: &mut Executor<impl Preconditions>,
        wanted: &Wanted,
        passed: &mut PassedDryRuns,
    ) -> Result<(), ObjectError> {
        let result = self.write(executor, wanted).await;
        if let Err(ObjectError::Problem(cause)) = &result {
            self.plan.record_copy_failure(wanted, cause);
        }
        let record = result?;
        self.discard_replacement(executor, &wanted.entry, record).await?;
        self.try_stash(wanted, passed).await
    }

    /// Puts the stand-in in place. Returns the record of its replacement, if that took one.
    async fn write(
        &mut self,
        executor: &mut Executor<impl Preconditions>,
        wanted: &Wanted,
    ) -> Result<Option<DynamicObject>, ObjectError> {
        let address = wanted.entry.stand_in();
        let mut slot = self.listings.slot(&address).await?;
        let needs_copy = self.plan.needs_copy(wanted, &slot)?;
        if needs_copy && slot.is_abridged() {
            self.listings.restore(&address, &mut slot).await?;
        }
        let restored;
        let wanted = if needs_copy && wanted.is_abridged() {
            restored = self.source.restore(wanted).await?;
            &restored
        } else {
            wanted
        };
        let Some(effect) = self.plan.plan_copy(wanted, slot.clone())? else {
            self.plan.record_copy(wanted, None);
            return Ok(None);
        };
        if wanted.would_stay_headless(&slot) {
            return self.recreate(executor, wanted, slot).await;
        }
        match executor.execute(self.client, &effect).await? {
            Ok(done) => {
                self.record_copy(wanted, done.written);
                Ok(None)
            }
            Err(error) if wanted.is_blocked_by_immutability(&error) && slot.occupant.is_some() => {
                self.recreate(executor, wanted, slot).await
            }
            Err(error) => Err(self.plan.record_refusal(wanted, &error).into()),
        }
    }

    fn record_copy(&mut self, wanted: &Wanted, written: Option<DynamicObject>) {
        self.plan.record_copy(wanted, written.as_ref());
        self.listings.remember(&wanted.entry.stand_in(), written);
    }

    async fn recreate(
        &mut self,
        executor: &mut Executor<impl Preconditions>,
        wanted: &Wanted,
        slot: Slot,
    ) -> Result<Option<DynamicObject>, ObjectError> {
        let record_slot = self.listings.slot(&replacement::address(&wanted.entry)).await?;
        let steps = self.plan.plan_recreation(wanted, slot, record_slot)?;
        let trial = Recreation::check_trial(executor::dry_run(self.client, &steps.trial).await);
        trial.map_err(|error| self.plan.record_refusal(wanted, &error))?;

        let record = executor.execute(self.client, &steps.record).await?;
        let record = record.map_err(|error| self.plan.record_refusal(wanted, &error))?;
        self.plan.record_replacement(wanted, &steps);
        self.destination.save_inventory(self.plan).await?;

        let deleted = executor.execute(self.client, &steps.delete).await?;
        log_warning(&deleted.map_err(|error| error.cause("delete its copy to make it again"))?);
        let created = executor.execute(self.client, &steps.create).await?;
        let created = created.map_err(|error| wanted.copy_failure(&error))?;
        self.record_copy(wanted, created.written);
        Ok(record.written)
    }

    async fn discard_replacement(
        &mut self,
        executor: &mut Executor<impl Preconditions>,
        entry: &Entry,
        just_written: Option<DynamicObject>,
    ) -> Result<(), ObjectError> {
        if !self.plan.has_replacement(entry) {
            return Ok(());
        }
        let slot = self.listings.slot(&replacement::address(entry)).await?;
        if let Some(effect) = self.plan.plan_discard_replacement(slot, just_written) {
            let result = executor.execute(self.client, &effect).await?;
            result.map_err(|error| error.cause("delete the record of its replacement"))?;
        }
        self.plan.record_replacement_discarded(entry);
        Ok(())
    }

    /// Even a stash that passed lately is checked for a kind that is served and a name that is free.
    async fn try_stash(
        &mut self,
        wanted: &Wanted,
        passed: &mut PassedDryRuns,
    ) -> Result<(), ObjectError> {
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

    pub async fn prune(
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
        self.discard_replacement(executor, entry, None).await?;
        self.plan.forget(entry);
        Ok(())
    }

    pub async fn retire(
        &mut self,
        executor: &mut Executor<impl Preconditions>,
        stash: &Entry,
    ) -> Result<(), ObjectError> {
        let slot = self.listings.slot(&stash.stand_in()).await?;
        if let Some(effect) = self.plan.plan_retire(slot) {
            let result = executor.execute(self.client, &effect).await?;
            result.map_err(|error| error.cause("retire its stash"))?;
        }
        self.plan.forget(stash);
        Ok(())
    }
}
