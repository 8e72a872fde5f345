//! Carries out a [`DeletionPlan`]. No other code deletes a driver's objects.

use kube::ResourceExt;
use trimtab_api::StorageDriver;
use trimtab_plan::{
    Cause,
    conditions::Health,
    driver::{deletion::DeletionPlan, prune::DriverPruning, removal, status::DriverState, usage},
};
use trimtab_runtime::{error::ReconcileError, events, executor::Executor};

use super::{
    preconditions::AnswerPreconditions,
    reconciler::{DriverPass, DriverReconciler},
};

/// What a run of deletes is for.
pub(super) enum Deletion<'a> {
    /// The whole driver goes, and is in the state `afterwards` once it has.
    Removal { afterwards: DriverState },
    /// What has left the manifests goes.
    Pruning(&'a DriverPruning<'a>),
}

/// What a run of deletes has to report.
#[derive(Default)]
struct DeleteReport {
    /// What stopped them.
    failure: Option<Cause>,
    /// The first thing that could not be checked. The others mostly have the same cause.
    warning: Option<Cause>,
}

impl DriverReconciler {
    /// Removes the whole driver unless it is in use. It is in the state `afterwards` once it is gone.
    pub(super) async fn remove(
        &mut self,
        pass: &mut DriverPass,
        afterwards: DriverState,
    ) -> Result<DriverState, ReconcileError> {
        if pass.status.related_objects.is_empty() {
            return Ok(afterwards);
        }
        self.delete(pass, &Deletion::Removal { afterwards }).await
    }

    pub(super) async fn delete(
        &mut self,
        pass: &mut DriverPass,
        deletion: &Deletion<'_>,
    ) -> Result<DriverState, ReconcileError> {
        let mut plan = self.plan_deletes(pass, deletion).await;
        if plan.is_empty() {
            let (status, state) = plan.finish(None);
            pass.status = status;
            return Ok(state);
        }
        let context = self.context.clone();
        let _lock = match context.delete_lock.try_lock() {
            Ok(lock) => lock,
            Err(_) => {
                tracing::info!("waiting for another driver's deletes to end");
                let lock = context.delete_lock.lock().await;
                // That can take minutes, in which this driver may have come into use.
                plan = self.plan_deletes(pass, deletion).await;
                lock
            }
        };
        let all = self.observer.live_drivers().await?;
        let (ours, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|live| live.uid() == pass.driver.uid());
        if ours.first().map(ResourceExt::resource_version) != Some(pass.driver.resource_version()) {
            return Err(ReconcileError::Stale);
        }
        let mut executor = Executor::new(pass.preconditions.clone());
        // Forgetting an entry cannot be undone either, and that needs no effect.
        executor.confirm().await?;

        let report = self.delete_each(&mut executor, &mut plan, &others).await?;
        if let Some(warning) = &report.warning {
            events::publish(&context.client, &*pass.driver, Health::Stalled, warning).await;
        }
        let (status, state) = plan.finish(report.failure);
        // It is saved under the lock, so that the next driver sees which objects are left to it.
        pass.driver = self.primary.save(&pass.driver, status.clone()).await?;
        pass.status = status;
        Ok(state)
    }

    /// Reads what uses the driver, and plans the deletes that this allows.
    async fn plan_deletes(&mut self, pass: &DriverPass, deletion: &Deletion<'_>) -> DeletionPlan {
        match deletion {
            Deletion::Removal { afterwards } => {
                let names = usage::registered_names(&pass.driver, &pass.status);
                let users = self.observer.users(&names).await;
                removal::plan(pass.status.clone(), users, afterwards.clone())
            }
            Deletion::Pruning(pruning) => {
                let usage = self.observer.for_pruning(pruning).await;
                DriverPruning::clone(pruning).plan(usage)
            }
        }
    }

    async fn delete_each(
        &mut self,
        executor: &mut Executor<AnswerPreconditions>,
        plan: &mut DeletionPlan,
        others: &[StorageDriver],
    ) -> Result<DeleteReport, ReconcileError> {
        let mut report = DeleteReport::default();
        while let Some(entry) = plan.next_entry(others) {
            let found = match self.observer.find(&entry).await {
                Ok(found) => found,
                Err(cause) => return Ok(DeleteReport { failure: Some(cause), ..report }),
            };
            if let Some((client, found)) = found
                && let Some(effect) = plan.effect(&found, others)
            {
                match executor.execute(&client, &effect).await? {
                    Ok(done) => report.warning = report.warning.or(done.warning),
                    Err(error) => {
                        let cause = error.cause(&format!("delete {}", effect.target));
                        return Ok(DeleteReport { failure: Some(cause), ..report });
                    }
                }
            }
            plan.forget();
        }
        Ok(report)
    }
}
