//! The last passes over a rollout that is being deleted.

use std::{sync::Arc, time::Duration};

use trimtab_api::BatchRollout;
use trimtab_plan::rollout::{departure, pods::Members};
use trimtab_runtime::{
    clock, controller::ReconcileResult, events, executor::Executor, primary::Unchanged,
};

use super::RolloutReconciler;
use crate::controllers::rollout::{FINALIZER, observe};

/// How soon a deleted rollout looks again at a set that Kubernetes has yet to act on.
const DEPARTURE_POLL: Duration = Duration::from_secs(10);

impl RolloutReconciler {
    /// Takes the claim off the set of a rollout that is being deleted, and then lets the rollout go.
    pub(super) async fn depart(&mut self, rollout: Arc<BatchRollout>) -> ReconcileResult {
        self.decider.rest();
        self.checks.follow(&self.context.policies, &[]);
        let client = &self.context.client;
        let mut executor = Executor::new(Unchanged { primary: &mut self.primary, read: &rollout });
        executor.confirm().await?;
        // A DaemonSet is never claimed, so none is read.
        if self.daemon_set.is_some() {
            return self.primary.set_finalizer(&rollout, FINALIZER, false).await.map(|_| None);
        }
        let observed = observe::live(&self.context, rollout.clone(), None).await?;
        if let Some(cause) = observed.unreadable {
            return Err(cause.into());
        }
        if let Some(Members { set, now, .. }) = observed.members(clock::now())
            && set.claim() == rollout.metadata.uid.as_ref()
        {
            // The claim is a partition's, for which every pod counts, even if the method has changed.
            let members = Members::new(set, observed.pods.iter().map(Arc::as_ref), now);
            if !members.set.is_observed() {
                // A template that has just changed would look finished.
                return Ok(Some(DEPARTURE_POLL));
            }
            let departure = departure::depart(Some(&rollout), &members);
            executor.execute_or_stop(client, &departure.effect, "release the StatefulSet").await?;
            events::publish(client, &*rollout, departure.health, &departure.cause).await;
            events::publish(client, members.set, departure.health, &departure.cause).await;
        }
        self.primary.set_finalizer(&rollout, FINALIZER, false).await?;
        Ok(None)
    }
}
