//! One pass over one StorageDriver.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use trimtab_api::{StorageDriver, driver::DriverStatus};
use trimtab_decision::{Timestamp, driver::DriverStart};
use trimtab_plan::{
    Cause,
    driver::{
        FINALIZER,
        lifecycle::{self, DriverStep},
        status::{self, DriverState},
    },
    policy::guards,
    time,
};
use trimtab_policy::{Decider, Subject};
use trimtab_runtime::{
    backoff::Cooldown,
    clock,
    controller::{ReconcileResult, Reconciler, Wakeup},
    error::ReconcileError,
    primary::Primary,
    watch::set::WatchPool,
};

use super::{
    DriverContext,
    observe::{ClusterRead, DriverObserver},
    preconditions::AnswerPreconditions,
};

/// How soon to look again while something is wrong or awaited that no watch would tell of.
const RETRY: Duration = Duration::from_secs(10);

/// Looks after one StorageDriver. `install.rs` and `delete.rs` have the methods that write.
pub struct DriverReconciler {
    pub(super) context: Arc<DriverContext>,
    pub(super) primary: Primary<StorageDriver>,
    pub(super) observer: DriverObserver,
    pub(super) cooldown: Cooldown,
    decider: Decider<DriverStart>,
}

/// What one pass has so far.
pub struct DriverPass {
    /// The StorageDriver as it was last read or saved, which guards the next write of its status.
    pub driver: Arc<StorageDriver>,
    /// The status that it should have.
    pub status: DriverStatus,
    pub preconditions: AnswerPreconditions,
    /// When the plugin wants to be asked again.
    recheck_at: Option<Timestamp>,
}

impl Reconciler for DriverReconciler {
    async fn reconcile(&mut self) -> ReconcileResult {
        self.cooldown.wait().await;
        let (driver, mut status) = self.primary.get();
        if lifecycle::is_abandoned(&driver) {
            self.primary.set_finalizer(&driver, FINALIZER, false).await?;
            return Ok(None);
        }
        let needs_finalizer = lifecycle::needs_finalizer(&driver);
        let driver = self.primary.set_finalizer(&driver, FINALIZER, needs_finalizer).await?;
        status.blockers.clear();
        let preconditions = AnswerPreconditions::none();
        let mut pass = DriverPass { driver, status, preconditions, recheck_at: None };

        let Some(step) = self.decide(&mut pass).await? else { return Ok(Some(RETRY)) };
        let state = match step {
            DriverStep::Report(state) => state,
            DriverStep::Install => self.install(&mut pass).await?,
            DriverStep::Remove { afterwards } => self.remove(&mut pass, afterwards).await?,
        };
        self.report_state(pass, &state).await
    }

    async fn report(&mut self, cause: Cause) {
        let (driver, status) = self.primary.get();
        let status = status::after_failure(&driver, status, cause, clock::now());
        // If the status cannot be written either, the log has said what failed.
        let _ = self.primary.publish(&driver, status, |status| &status.conditions).await;
    }
}

impl DriverReconciler {
    pub(super) fn new(
        context: Arc<DriverContext>,
        driver: &Arc<StorageDriver>,
        watch_pool: &Arc<WatchPool>,
        wakeup: Wakeup,
    ) -> Self {
        Self {
            primary: Primary::new(&context.client, &context.drivers, driver),
            observer: DriverObserver::new(context.clone(), watch_pool.watch_set(wakeup.clone())),
            cooldown: Cooldown::default(),
            decider: context.policies.decider(wakeup),
            context,
        }
    }

    /// Asks the plugin, unless the spec settles the step. None until every watch has answered.
    async fn decide(
        &mut self,
        pass: &mut DriverPass,
    ) -> Result<Option<DriverStep>, ReconcileError> {
        if let Some(step) = lifecycle::step_from_spec(&pass.driver) {
            self.decider.rest();
            return Ok(Some(step));
        }
        let (cluster, config_maps) = match self.observer.cluster(&pass.driver, &pass.status).await?
        {
            ClusterRead::Known(cluster, config_maps) => (cluster, config_maps),
            ClusterRead::FactsUnreadable(cause) => {
                return Ok(Some(DriverStep::Report(DriverState::Degraded(None, cause))));
            }
            ClusterRead::NotYet => return Ok(None),
        };

        let csi_driver = cluster.csi_driver.as_ref();
        pass.status.self_registered =
            self.observer.self_registered(&pass.driver, &pass.status, csi_driver).await?;
        let request = lifecycle::request(&pass.driver, &pass.status, &cluster);
        let evaluation = self.decider.decide(Subject::of(&*pass.driver), request).await;
        let step =
            lifecycle::step_from_answer(&pass.driver, &pass.status, &cluster, &evaluation.answer);
        pass.status.decided_by = evaluation.by.clone();
        pass.status.guards = guards::statuses(&evaluation.guards, &pass.driver.name_any());
        pass.recheck_at = evaluation.answer.as_ref().ok().and_then(|answer| answer.why.recheck_at);
        pass.preconditions =
            AnswerPreconditions::new(self.context.clone(), evaluation, config_maps);
        Ok(Some(step))
    }

    /// Writes the status, and lets a deleted StorageDriver go once its objects have.
    async fn report_state(&mut self, pass: DriverPass, state: &DriverState) -> ReconcileResult {
        let entries = status::workloads_to_watch(&pass.status, state);
        let Some(workloads) = self.observer.watched_workloads(entries).await else {
            // What was done is recorded, and the conditions wait for the watches.
            self.primary.save(&pass.driver, pass.status).await?;
            return Ok(Some(RETRY));
        };
        self.observer.drop_unused_watches();

        let plan = status::plan(&pass.driver, pass.status, state, &workloads, clock::now());
        let saved =
            self.primary.publish(&pass.driver, plan.status, |status| &status.conditions).await?;
        if lifecycle::is_finalized(&pass.driver, state) {
            self.primary.set_finalizer(&saved, FINALIZER, false).await?;
        }

        let delay = time::earliest(pass.recheck_at, plan.wake_at).map(clock::until);
        if state.needs_retry() {
            return Ok(Some(delay.unwrap_or(RETRY).min(RETRY)));
        }
        Ok(delay)
    }
}
