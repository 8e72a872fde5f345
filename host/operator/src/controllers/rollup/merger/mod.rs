//! The reconciler that asks the plugin about a rollup's sources, and publishes the conditions.

mod observe;

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use trimtab_api::{StatusRollup, is_true, rollup::RollupStatus};
use trimtab_decision::conditions::Conditions;
use trimtab_plan::{Cause, rollup::merge};
use trimtab_policy::{Decider, Evaluation, FAULT_RETRY, Subject};
use trimtab_runtime::{
    clock,
    controller::{ReconcileResult, Reconciler, Wakeup},
    error::ReconcileError,
    primary::Primary,
    watch::set::WatchSet,
};

use super::RollupContext;

/// How long to wait before looking again at a watch that cannot tell yet. Its outage comes to count
/// after a while, and no change marks that moment.
const WATCH_RETRY: Duration = Duration::from_secs(5);

/// Merges the sources of one rollup.
pub struct Merger {
    context: Arc<RollupContext>,
    primary: Primary<StatusRollup>,
    watches: WatchSet,
    decider: Decider<Conditions>,
    uid: String,
}

impl Reconciler for Merger {
    async fn reconcile(&mut self) -> ReconcileResult {
        let rollup = self.primary.object();
        // Not yet listed is not absent. Until every watch can tell, the old status stands.
        let Some(observed) = observe::sources(&mut self.watches, &rollup) else {
            return Ok(Some(WATCH_RETRY));
        };

        let sources = merge::judge(&rollup, observed, clock::now());
        let request = merge::request(&rollup, &sources);
        let evaluation = self.decider.decide(Subject::of(&*rollup), request).await;

        let answer = evaluation.answer.as_ref();
        let plan = merge::plan(&rollup, sources, evaluation.by.clone(), answer, clock::now());
        let retry = if answer.is_err() { Some(FAULT_RETRY) } else { None };

        self.share_with_pruner(&plan.status, evaluation);
        self.publish(&rollup, plan.status).await?;
        Ok(plan.wake_at.map(clock::until).into_iter().chain(retry).min())
    }

    async fn report(&mut self, cause: Cause) {
        let rollup = self.primary.object();
        // If the status cannot be written either, the log has said it.
        let _ = self.publish(&rollup, merge::failed(&rollup, &cause, clock::now())).await;
    }
}

impl Merger {
    pub(super) fn new(
        context: &Arc<RollupContext>,
        rollup: &Arc<StatusRollup>,
        wakeup: Wakeup,
    ) -> Self {
        Self {
            context: context.clone(),
            primary: Primary::new(&context.client, &context.rollups, rollup),
            watches: context.watch_pool.watch_set(wakeup.clone()),
            decider: context.policies.decider(wakeup),
            uid: rollup.uid().unwrap_or_default(),
        }
    }

    /// Records what a Ready status rests on. That comes before the status is written, because the
    /// write wakes the pruner.
    fn share_with_pruner(&self, status: &RollupStatus, evaluation: Evaluation<Conditions>) {
        let mut ready_evaluations = self.context.ready_evaluations.lock();
        if is_true(&status.conditions, "Ready") {
            ready_evaluations.insert(self.uid.clone(), Arc::new(evaluation));
        } else {
            ready_evaluations.remove(&self.uid);
        }
    }

    async fn publish(
        &mut self,
        read: &Arc<StatusRollup>,
        status: RollupStatus,
    ) -> Result<(), ReconcileError> {
        self.primary.publish(read, status, |status| &status.conditions).await?;
        Ok(())
    }
}

impl Drop for Merger {
    fn drop(&mut self) {
        self.context.ready_evaluations.lock().remove(&self.uid);
    }
}
