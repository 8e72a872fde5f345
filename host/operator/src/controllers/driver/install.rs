//! Carries out an [`Installation`], and then prunes what has left the manifests.

use kube::Client;
use trimtab_plan::driver::{
    apply::{ApplyInputs, ObjectProgress, WantedObject},
    install::{self, Installation, InstallationEnd},
    manifests::Manifest,
    status::DriverState,
};
use trimtab_runtime::{
    error::ReconcileError,
    executor::{self, Executor},
};

use super::{
    delete::Deletion,
    observe,
    preconditions::AnswerPreconditions,
    reconciler::{DriverPass, DriverReconciler},
};

impl DriverReconciler {
    pub(super) async fn install(
        &mut self,
        pass: &mut DriverPass,
    ) -> Result<DriverState, ReconcileError> {
        let driver = pass.driver.clone();
        let read = self.observer.manifests(&driver);
        let read = match read
            .and_then(|read| read.check_against(&pass.status.related_objects).map(|()| read))
        {
            Ok(read) => read,
            Err(cause) => return Ok(install::unreadable_manifests(&pass.status, cause)),
        };
        let manifests = &read.objects;
        pass.status.skipped = read.skipped.clone();
        let names = install::csi_drivers_to_check(&driver, &pass.status, manifests);
        if let Some(name) = self.observer.first_unmarked_csi_driver(names).await? {
            return Ok(install::conflict_with(&name));
        }
        let all_drivers = self.observer.all_drivers();
        let old = install::old_workloads(&pass.status, manifests);
        let old = self.observer.live_objects(old).await?;
        let inputs = install::apply_inputs(&driver, &all_drivers, &pass.status, manifests, &old);

        match self.apply_stages(pass, &inputs, manifests).await? {
            InstallationEnd::Incomplete(status, state) => {
                pass.status = status;
                Ok(state)
            }
            InstallationEnd::Complete(pruning) => {
                self.delete(pass, &Deletion::Pruning(&pruning)).await
            }
        }
    }

    async fn apply_stages<'a>(
        &mut self,
        pass: &mut DriverPass,
        inputs: &'a ApplyInputs<'a>,
        manifests: &'a [Manifest],
    ) -> Result<InstallationEnd<'a>, ReconcileError> {
        let mut installation = Installation::new(inputs, manifests, pass.status.clone());
        let mut executor = Executor::new(pass.preconditions.clone());
        let mut is_confirmed = false;
        while let Some(stage) = installation.next_stage() {
            let (client, kinds) = match self.observer.kinds_of(stage).await {
                Ok(observed) => observed,
                Err(cause) => {
                    installation.block(stage, cause);
                    continue;
                }
            };
            let mut plan = installation.begin_stage(stage, kinds);
            if !is_confirmed && plan.objects.iter().any(WantedObject::is_pending) {
                self.primary.confirm(&pass.driver).await?;
                executor.confirm().await?;
                is_confirmed = true;
            }
            if plan.must_save_first {
                pass.driver =
                    self.primary.save(&pass.driver, installation.status().clone()).await?;
            }
            for object in &mut plan.objects {
                if object.is_pending() {
                    self.apply(pass, &mut installation, &mut executor, &client, object).await?;
                }
            }
            installation.end_stage(plan);
        }
        Ok(installation.finish())
    }

    async fn apply(
        &mut self,
        pass: &mut DriverPass,
        installation: &mut Installation<'_>,
        executor: &mut Executor<AnswerPreconditions>,
        client: &Client,
        object: &mut WantedObject<'_>,
    ) -> Result<(), ReconcileError> {
        while object.is_pending() {
            let read = observe::wanted_object(client, object).await;
            let Some(step) = object.settle_or_plan(read) else { return Ok(()) };
            if step.must_save_first {
                installation.record(&object.entry);
                pass.driver =
                    self.primary.save(&pass.driver, installation.status().clone()).await?;
            }
            let result = if step.is_dry_run() {
                executor::dry_run(client, &step.effect).await
            } else {
                let result = executor.execute(client, &step.effect).await?;
                self.cooldown.start();
                result
            };
            object.record_result(step, result);
        }
        if matches!(object.progress, ObjectProgress::Failed(_)) {
            // The kind may be gone.
            self.observer.forget_kinds();
        }
        Ok(())
    }
}
