//! Carries out a [`DeletionPlan`]. No other code deletes a driver's objects.

use kube::ResourceExt;
use trimtab_api::StorageDriver;
use trimtab_plan::{
    Cause,
    conditions::Health,
    driver::{deletion::DeletionPlan, removal, status::DriverState, usage},
};
use trimtab_runtime::{error::ReconcileError, events, executor::Executor};

use super::{
    preconditions::AnswerPreconditions,
    reconciler::{DriverPass, DriverReconciler},
};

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
        let names = usage::registered_names(&pass.driver, &pass.status);
        let users = self.observer.users(&names).await;
        let plan = removal::plan(pass.status.clone(), users, afterwards);
        self.delete(pass, plan).await
    }

    pub(super) async fn delete(
        &mut self,
        pass: &mut DriverPass,
        mut plan: DeletionPlan,
    ) -> Result<DriverState, ReconcileError> {
        if plan.is_empty() {
            let (status, state) = plan.finish(None);
            pass.status = status;
            return Ok(state);
        }
        let context = self.context.clone();
        let _lock = context.delete_lock.lock().await;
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
