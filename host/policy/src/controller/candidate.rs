//! The reconciler of a policy's candidate. The rules are in `trimtab_plan::policy::candidate`.

use std::{sync::Arc, time::Duration};

use trimtab_api::{
    DecisionPolicy,
    policy::{RevisionSpec, Verify},
};
use trimtab_plan::{
    Cause,
    policy::{
        candidate::{self, CandidateLoad, CandidateSlot, CandidateStep, ObservedCandidate},
        identity, swap,
        trial::Slot,
    },
};
use trimtab_runtime::{
    controller::{ReconcileResult, Reconciler, Trigger, Wakeup},
    error::ReconcileError,
};

use super::{
    crash_guard::CrashGuard,
    followed::{FollowedPolicy, LoadedSlot},
    listener::Listener,
};
use crate::{
    archive::{CopyRole, KeptCopy},
    evaluation::FAULT_RETRY,
    fetched::Fetched,
    origin::Origin,
    revision::Revision,
    source::{self, SourceChange},
};

/// Keeps `spec.candidate` loaded.
pub struct CandidateReconciler {
    followed: Arc<FollowedPolicy>,
    origin: Origin,
    guard: CrashGuard,
    /// The digest of a plugin that an earlier host had loaded as the candidate, which needs no trial.
    proven: Option<String>,
    /// The `verify` that the loaded candidate has met.
    verified_with: Option<Verify>,
    listener: Listener<()>,
}

impl Reconciler for CandidateReconciler {
    async fn reconcile(&mut self) -> ReconcileResult {
        self.listener.stop().await;
        let followed = self.followed.clone();
        let policy = followed.watched().ok_or(ReconcileError::Stale)?;
        let Some(wanted) = policy.spec.candidate_revision() else {
            self.unload(policy);
            return Ok(None);
        };
        // A slow registry or compile must not delay the edit that mends it.
        tokio::select! {
            requeue = self.keep_loaded(&policy, &wanted) => Ok(requeue),
            () = followed.edited(&policy) => {
                self.listener.wakeup.wake(Trigger::ObjectChanged);
                Ok(None)
            }
        }
    }

    /// A panic counts as a refusal of the candidate, so the active revision answers for all subjects.
    async fn report(&mut self, cause: Cause) {
        if let Some(policy) = self.followed.watched() {
            self.publish(&policy, CandidateLoad::Refused(cause), None);
        }
    }
}

impl CandidateReconciler {
    /// Starts from what the status of `policy` has recorded.
    pub fn new(followed: Arc<FollowedPolicy>, policy: &DecisionPolicy, wakeup: Wakeup) -> Self {
        let recorded = policy.status.as_ref().and_then(|status| status.candidate.as_ref());
        Self {
            origin: Origin::new(&followed.context, recorded.and_then(|status| status.pin.clone())),
            guard: CrashGuard::new(Slot::Candidate, policy),
            proven: recorded.map(|status| status.digest.clone()),
            verified_with: None,
            listener: Listener::new(wakeup),
            followed,
        }
    }

    fn unload(&mut self, policy: Arc<DecisionPolicy>) {
        self.origin = Origin::new(&self.followed.context, None);
        self.reserve_copy(None);
        self.guard.forget();
        self.publish(&policy, CandidateLoad::NoCandidate, None);
        self.listen(policy, source::never(), None);
    }

    /// Observes, plans and executes, and returns how soon to do so again if nothing changes.
    async fn keep_loaded(
        &mut self,
        policy: &Arc<DecisionPolicy>,
        wanted: &RevisionSpec,
    ) -> Option<Duration> {
        let spec = &policy.spec;
        let spec_hash = identity::hash(&(wanted, &spec.verify));
        let (fetched, mut source_changed) =
            self.origin.read(spec, &wanted.plugin, &spec_hash).await;
        let loaded = self.followed.candidate.borrow().revision.clone();
        let digest = fetched.as_ref().map(|fetched| fetched.digest.to_string());

        let step = candidate::plan(ObservedCandidate {
            wanted,
            verify: spec.verify.as_ref(),
            digest: digest.as_deref().map_err(|cause| *cause),
            loaded: loaded.as_ref().map(|revision| &revision.record),
            verified_with: self.verified_with.as_ref(),
        });

        let (revision, refusal) = match (step, &fetched) {
            (CandidateStep::KeepLoaded, _) => (loaded, None),
            (CandidateStep::Refuse(cause), _) => (None, Some(cause)),
            (CandidateStep::Load, Err(cause)) => (None, Some(cause.clone())),
            (CandidateStep::Load, Ok(fetched)) => {
                let Self { followed, guard, proven, origin, .. } = self;
                let is_proven = *proven == Some(fetched.digest.to_string());
                let loaded = tokio::select! {
                    loaded = load(followed, guard, is_proven, policy, wanted, fetched) => loaded,
                    () = origin.replaced(&fetched.digest, &mut source_changed) => return Some(Duration::ZERO),
                };
                match loaded {
                    Ok(revision) => (Some(revision), None),
                    Err(cause) => (None, Some(cause)),
                }
            }
        };
        let copy = match &fetched {
            // With a copy, a restart does not need the registry.
            Ok(fetched) if revision.is_some() && self.origin.pin.is_some() => {
                self.keep_copy(fetched).await
            }
            _ => {
                self.reserve_copy(None);
                Ok(None)
            }
        };
        if fetched.is_ok() {
            self.verified_with = spec.verify.clone();
        }
        let load = refusal.clone().map_or(CandidateLoad::Loaded, CandidateLoad::Refused);
        self.publish(policy, load, revision);

        let should_retry = copy.is_err() || refusal.as_ref().is_some_and(swap::is_transient);
        self.listen(policy.clone(), source_changed, copy.ok().flatten());
        if should_retry {
            return Some(FAULT_RETRY);
        }
        self.guard.pause_left(policy.metadata.generation, refusal.as_ref())
    }

    async fn keep_copy(&self, fetched: &Fetched) -> Result<Option<KeptCopy>, Cause> {
        self.reserve_copy(Some(&fetched.digest.to_string()));
        let kept = self.followed.context.archive.keep(fetched).await;
        kept.inspect_err(|cause| tracing::warn!("{cause}"))
    }

    fn reserve_copy(&self, digest: Option<&str>) {
        self.followed.context.archive.reserve(&self.followed.uid, CopyRole::Candidate, digest);
    }

    fn publish(
        &self,
        policy: &DecisionPolicy,
        load: CandidateLoad,
        revision: Option<Arc<Revision>>,
    ) {
        let slot = CandidateSlot {
            tried: policy.metadata.generation,
            percent: policy.spec.candidate.as_ref().map_or(0, |candidate| candidate.percent),
            pin: self.origin.pin.clone(),
            load,
            trials_ended: self.guard.trials_ended(),
        };
        self.followed.candidate.send_replace(LoadedSlot { slot, revision });
    }

    fn listen(
        &mut self,
        policy: Arc<DecisionPolicy>,
        source_changed: SourceChange,
        copy: Option<KeptCopy>,
    ) {
        let followed = self.followed.clone();
        self.listener.start(async move {
            let trigger = tokio::select! {
                () = followed.edited(&policy) => Trigger::ObjectChanged,
                () = source_changed => Trigger::related("plugin"),
                () = followed.context.archive.lost(copy) => Trigger::related("ConfigMap"),
            };
            (trigger, None)
        });
    }
}

/// Loads the candidate, on trial unless an earlier host had loaded this very plugin.
async fn load(
    followed: &FollowedPolicy,
    guard: &mut CrashGuard,
    is_proven: bool,
    policy: &DecisionPolicy,
    wanted: &RevisionSpec,
    fetched: &Fetched,
) -> Result<Arc<Revision>, Cause> {
    let (digest, generation) = (fetched.digest.to_string(), policy.metadata.generation);
    let _permit = if guard.suspects(wanted, &digest) || !is_proven {
        Some(guard.begin(followed, generation, wanted, fetched).await?)
    } else {
        None
    };
    followed.context.load(&policy.spec, wanted, fetched).await
}
