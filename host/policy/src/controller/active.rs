//! The reconciler of a policy's active revision. The rules are in `trimtab_plan::policy::swap`.

use std::{sync::Arc, time::Duration};

use trimtab_api::DecisionPolicy;
use trimtab_plan::{
    Cause,
    policy::{identity, status::is_reportable, swap::Retention},
};
use trimtab_runtime::{
    backoff::Backoff,
    controller::{ReconcileResult, Reconciler, Trigger, Wakeup},
    error::ReconcileError,
};

use super::{
    followed::FollowedPolicy,
    gate,
    listener::Listener,
    probation::{self, FailedProbation},
    swapper::Swapper,
};
use crate::{archive::KeptCopy, origin::Origin, source::SourceChange};

/// Keeps the spec's revision loaded if it is admitted, and otherwise the last good one.
pub struct ActiveReconciler {
    followed: Arc<FollowedPolicy>,
    origin: Origin,
    swapper: Swapper,
    listener: Listener<FailedProbation>,
    backoff: Backoff,
}

impl Reconciler for ActiveReconciler {
    async fn reconcile(&mut self) -> ReconcileResult {
        let failed_probation = self.listener.stop().await;
        let followed = self.followed.clone();
        let policy = followed.watched().ok_or(ReconcileError::Stale)?;
        // After an edit the probation is judged anew, because `verify` may no longer let the previous
        // revision come back.
        if let Some(failed) = failed_probation
            && policy.metadata.generation == self.swapper.slot.tried
        {
            self.swapper.roll_back(&policy.spec, failed);
            self.publish();
        }
        // A slow registry, compile or gate must not delay the edit that mends it.
        tokio::select! {
            requeue = self.swap(&policy) => Ok(requeue),
            () = followed.edited(&policy) => {
                self.listener.wakeup.wake(Trigger::ObjectChanged);
                Ok(None)
            }
        }
    }

    /// A panic counts as a refusal of the spec's revision. So the last good one serves, or else the
    /// subjects are told why none does.
    async fn report(&mut self, cause: Cause) {
        let Some(policy) = self.followed.watched() else { return };
        self.swapper.refuse(&policy.spec, cause.clone()).await;
        self.swapper.conclude(&policy);
        if !is_reportable(&self.swapper.slot) {
            self.swapper.slot.retention = Some(Retention::CopyFailed(cause));
        }
        self.publish();
    }
}

impl ActiveReconciler {
    /// Starts from what the status of `policy` has recorded.
    pub fn new(followed: Arc<FollowedPolicy>, policy: &DecisionPolicy, wakeup: Wakeup) -> Self {
        let pin = policy.status.as_ref().and_then(|status| status.pin.clone());
        let mut swapper = Swapper::new(followed.clone(), policy);
        swapper.slot.pin = pin.clone();
        Self {
            origin: Origin::new(&followed.context, pin),
            swapper,
            listener: Listener::new(wakeup),
            backoff: Backoff::default(),
            followed,
        }
    }

    /// Observes, plans and executes, and returns how soon to do so again if nothing changes.
    async fn swap(&mut self, policy: &Arc<DecisionPolicy>) -> Option<Duration> {
        let spec = &policy.spec;
        self.swapper.should_retry = false;
        let (fetched, mut source_changed) =
            self.origin.read(spec, &spec.revision.plugin, &identity::spec_hash(spec)).await;

        if let Ok(fetched) = &fetched
            && self.swapper.restore_first(policy, fetched).await
        {
            self.publish();
        }
        let admitted = match self.swapper.plan(spec, fetched) {
            Ok((fetched, safeguards)) => {
                let digest = fetched.digest.clone();
                tokio::select! {
                    admitted = self.swapper.admit(policy, fetched, safeguards) => admitted,
                    () = self.origin.replaced(&digest, &mut source_changed) => return Some(Duration::ZERO),
                }
            }
            Err(refusal) => Err(refusal),
        };
        if let Err(refusal) = admitted {
            self.swapper.refuse(spec, refusal).await;
        }
        self.swapper.conclude(policy);
        self.swapper.slot.pin = self.origin.pin.clone();

        // The status waits for the copy of a new plugin, but decisions need not.
        if !is_reportable(&self.swapper.slot) {
            self.publish();
        }
        let copy = self.swapper.keep_copy().await;
        self.publish();

        self.listen(policy.clone(), source_changed, copy);
        self.requeue()
    }

    fn publish(&self) {
        self.followed.active.send_replace(self.swapper.loaded());
    }

    fn listen(
        &mut self,
        policy: Arc<DecisionPolicy>,
        source_changed: SourceChange,
        copy: Option<KeptCopy>,
    ) {
        let followed = self.followed.clone();
        let (active, awaited) = (self.swapper.loaded(), self.swapper.awaited_subject());
        self.listener.start(async move {
            let context = &followed.context;
            tokio::select! {
                () = followed.edited(&policy) => (Trigger::ObjectChanged, None),
                () = source_changed => (Trigger::related("plugin"), None),
                () = context.archive.lost(copy) => (Trigger::related("ConfigMap"), None),
                () = gate::wait_for_new_request(context, awaited) => (Trigger::related("request"), None),
                failed = probation::wait_for_failure(context, &policy, &active) => {
                    (Trigger::related("probation"), Some(failed))
                }
            }
        });
    }

    fn requeue(&mut self) -> Option<Duration> {
        let retry = if self.swapper.should_retry {
            Some(self.backoff.next_delay())
        } else {
            self.backoff.reset();
            None
        };
        retry.into_iter().chain(self.swapper.pause_left()).min()
    }
}
