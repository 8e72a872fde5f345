//! The reconciler that records the UID of each related object, and deletes those that leave the list.

mod observe;

use std::sync::Arc;

use kube::{Api, ResourceExt};
use trimtab_api::{StatusRollup, rollup::RelatedStatus};
use trimtab_plan::{
    Cause, Effect,
    rollup::prune::{self, PruningStep, Removal, RollupPruning},
};
use trimtab_runtime::{
    clock,
    controller::{ReconcileResult, Reconciler, Wakeup},
    error::{ReconcileError, failure},
    events,
    executor::{Executor, Preconditions},
    primary::Primary,
    watch::set::WatchSet,
};

use self::observe::{Observer, has_same_spec};
use super::RollupContext;

/// Prunes the related objects of one rollup.
pub struct Pruner {
    context: Arc<RollupContext>,
    primary: Primary<StatusRollup>,
    /// The watches of the kubeconfig Secrets that lead to other clusters.
    watches: WatchSet,
}

impl Reconciler for Pruner {
    async fn reconcile(&mut self) -> ReconcileResult {
        let rollup = self.primary.object();
        let mut pass = PruningPass {
            context: &self.context,
            rollup: &rollup,
            observer: Observer::new(&self.context, &rollup, &mut self.watches),
            pruning: RollupPruning::new(&rollup),
            executor: Executor::new(SpecUnchanged { api: &self.primary.api, read: &rollup }),
        };
        pass.record_uids().await;
        pass.remove_leaving().await?;
        let update = pass.pruning.finish(clock::now());

        self.watches.drop_unused();
        self.primary.save(&rollup, update.status).await?;
        Ok(update.retry_after)
    }

    async fn report(&mut self, cause: Cause) {
        let rollup = self.primary.object();
        // If the status cannot be written either, the log has said it.
        let _ = self.primary.save(&rollup, prune::failed(&rollup, &cause, clock::now())).await;
    }
}

impl Pruner {
    pub(super) fn new(
        context: &Arc<RollupContext>,
        rollup: &Arc<StatusRollup>,
        wakeup: Wakeup,
    ) -> Self {
        Self {
            context: context.clone(),
            primary: Primary::new(&context.client, &context.rollups, rollup),
            watches: context.watch_pool.watch_set(wakeup),
        }
    }
}

/// One pass: what observes, what plans and what executes.
struct PruningPass<'a> {
    context: &'a RollupContext,
    rollup: &'a StatusRollup,
    observer: Observer<'a>,
    pruning: RollupPruning<'a>,
    executor: Executor<SpecUnchanged<'a>>,
}

impl PruningPass<'_> {
    async fn record_uids(&mut self) {
        for (position, object) in self.pruning.without_uid() {
            let found = self.observer.uid_of(&object).await;
            self.pruning.record_uid(position, found);
        }
    }

    async fn remove_leaving(&mut self) -> Result<(), ReconcileError> {
        let leaving = self.pruning.leaving();
        if !leaving.is_empty() {
            self.observer.read_rollups().await?;
        }
        for entry in leaving {
            match self.observe_and_plan(&entry).await {
                Removal::Forget => {}
                Removal::Keep(cause) => self.pruning.keep(entry, cause),
                Removal::Delete(effect) => self.delete(entry, &effect).await?,
            }
        }
        Ok(())
    }

    /// Makes each read that the plan asks for, until it has an answer.
    async fn observe_and_plan(&mut self, entry: &RelatedStatus) -> Removal {
        loop {
            let read = match self.pruning.plan(entry, &self.observer.observed) {
                PruningStep::Settled(removal) => return removal,
                PruningStep::ReadFirst(read) => read,
            };
            if let Err(cause) = self.observer.read(read, entry).await {
                return Removal::Keep(cause);
            }
        }
    }

    /// Executes a delete, and tells the plan what came of it.
    async fn delete(
        &mut self,
        entry: RelatedStatus,
        effect: &Effect,
    ) -> Result<(), ReconcileError> {
        let done = match self.executor.execute(&mut self.observer, effect).await? {
            Ok(done) => done,
            Err(error) => {
                self.pruning.delete_failed(entry, effect, &error);
                return Ok(());
            }
        };
        for (health, cause) in prune::events_of_delete(&entry, &done) {
            events::publish(&self.context.client, self.rollup, health, &cause).await;
        }
        if prune::may_have_pods(&entry.object) {
            let found = self.observer.uid_of(&entry.object).await;
            self.pruning.workload_deleted(entry, found);
        }
        Ok(())
    }
}

/// What every delete rests on: the object is still missing from the rollup's list.
///
/// The policy is not confirmed here. Only roles and bindings rest on it, and the plan keeps those
/// with a message of its own while the other objects go.
struct SpecUnchanged<'a> {
    api: &'a Api<StatusRollup>,
    read: &'a StatusRollup,
}

impl Preconditions for SpecUnchanged<'_> {
    async fn confirm(&mut self) -> Result<(), ReconcileError> {
        let live = self.api.get_metadata_opt(&self.read.name_any()).await;
        match live.map_err(|error| failure("read the StatusRollup", &error))? {
            Some(live) if has_same_spec(&live.metadata, self.read) => Ok(()),
            _ => Err(ReconcileError::Stale),
        }
    }
}
