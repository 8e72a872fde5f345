//! Carries out the plan for a policy's active revision: the trial, the gate, the swap and the copy.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use trimtab_api::{
    DecisionPolicy,
    policy::{LoadedRevision, PolicySpec},
};
use trimtab_plan::{
    Cause,
    policy::{
        identity::is_builtin,
        swap::{self, Activation, ActiveSlot, ObservedRevision, Retention, Safeguards},
        trial::Slot,
    },
};
use trimtab_runtime::{clock, metrics::METRICS};

use super::{
    crash_guard::CrashGuard,
    followed::{FollowedPolicy, LoadedSlot},
    gate::{self, AwaitedSubject},
    probation::FailedProbation,
};
use crate::{
    archive::{CopyRole, KeptCopy},
    fetched::Fetched,
    question::Question,
    restore::restore,
    revision::Revision,
};

/// The active slot of one policy, with the plugins that are loaded for it.
pub struct Swapper {
    followed: Arc<FollowedPolicy>,
    pub slot: ActiveSlot,
    /// The revision of [`ActiveSlot::serving`].
    revision: Option<Arc<Revision>>,
    /// Its bytes, unless it is a built-in or too large to be copied into the cluster.
    to_copy: Option<Fetched>,
    /// The revision that the gate rejected. It is kept so as not to compile it again.
    rejected: Option<Arc<Revision>>,
    /// The request that the gate last tried for the subject that it objected for.
    tried_request: Option<Question>,
    guard: CrashGuard,
    /// When this host first had a revision for the policy, from which time subjects could ask.
    serving_since: Option<Instant>,
    has_failed_to_restore: bool,
    /// Whether something failed in this pass that may work unchanged a little later.
    pub should_retry: bool,
}

impl Swapper {
    /// Starts from what the status of `policy` has recorded.
    pub fn new(followed: Arc<FollowedPolicy>, policy: &DecisionPolicy) -> Self {
        Self {
            followed,
            slot: ActiveSlot::from_status(&policy.status.clone().unwrap_or_default()),
            revision: None,
            to_copy: None,
            rejected: None,
            tried_request: None,
            guard: CrashGuard::new(Slot::Active, policy),
            serving_since: None,
            has_failed_to_restore: false,
            should_retry: false,
        }
    }

    pub fn loaded(&self) -> LoadedSlot<ActiveSlot> {
        LoadedSlot { slot: self.slot.clone(), revision: self.revision.clone() }
    }

    /// The subject whose next request makes the gate try again.
    pub fn awaited_subject(&self) -> Option<AwaitedSubject> {
        let subject = self.slot.awaited_subject()?.into();
        Some(AwaitedSubject { subject, tried: self.tried_request.clone() })
    }

    /// Loads the last good revision if that must come before `wanted` is tried, and returns whether it did.
    pub async fn restore_first(&mut self, policy: &DecisionPolicy, wanted: &Fetched) -> bool {
        let spec = &policy.spec;
        if self.has_failed_to_restore
            || !self.slot.restores_first(&spec.revision, &wanted.digest.to_string())
        {
            return false;
        }
        if self.restore(spec).await.is_err() {
            // A revision that no longer loads must not delay each attempt to mend the policy.
            self.has_failed_to_restore = true;
            return false;
        }
        // If the spec is newer than this, no step that cannot be undone is taken on these answers.
        let answered = policy.status.as_ref().and_then(|status| status.observed_generation);
        self.slot.tried = Some(answered.unwrap_or(0));
        self.slot.is_provisional = true;
        true
    }

    /// Loads the last good revision, unless one is serving or there is none.
    async fn restore(&mut self, spec: &PolicySpec) -> Result<(), Cause> {
        let Some(record) = self.slot.to_restore() else { return Ok(()) };
        let (revision, fetched) =
            restore(&self.followed.context, spec, record, self.slot.signed()).await?;
        let activation = self.slot.restore(spec, &record_of(&revision, &fetched), clock::now());
        self.serve(revision, fetched, activation);
        Ok(())
    }

    /// Gathers what the plan needs besides the plugin, and asks it what to do with the spec's revision.
    pub fn plan(
        &mut self,
        spec: &PolicySpec,
        fetched: Result<Fetched, Cause>,
    ) -> Result<(Fetched, Safeguards), Cause> {
        let awaited = self.awaited_subject();
        let new_request = awaited.and_then(|awaited| awaited.new_request(&self.followed.context));
        let has_new_request = new_request.is_some();
        if has_new_request {
            self.tried_request = new_request;
        }
        let digest = fetched.as_ref().map(|fetched| fetched.digest.to_string());
        let digest = digest.as_deref().map_err(|cause| *cause);
        let is_suspect = digest.is_ok_and(|digest| self.guard.suspects(&spec.revision, digest));
        let safeguards =
            self.slot.plan(ObservedRevision { spec, digest, has_new_request, is_suspect })?;
        Ok((fetched?, safeguards))
    }

    /// Loads the spec's revision under `safeguards` and swaps it in, or says why it stays out.
    pub async fn admit(
        &mut self,
        policy: &DecisionPolicy,
        fetched: Fetched,
        safeguards: Safeguards,
    ) -> Result<(), Cause> {
        let (spec, digest) = (&policy.spec, fetched.digest.to_string());
        let FollowedPolicy { context, uid, .. } = &*self.followed;
        let _permit = if safeguards.marks_trial {
            let generation = policy.metadata.generation;
            Some(self.guard.begin(&self.followed, generation, &spec.revision, &fetched).await?)
        } else {
            None
        };
        let mut compiled = self.revision.iter().chain(&self.rejected);
        let revision = match compiled.find(|revision| revision.is(&spec.revision, &fetched)) {
            Some(revision) => revision.clone(),
            None => context.load(spec, &spec.revision, &fetched).await?,
        };

        if safeguards.runs_gate
            && let (Some(active), Some(since)) = (&self.revision, self.serving_since)
            && let Some((objection, request)) =
                gate::run(context, uid, &revision, active, since).await
        {
            self.slot.reject(spec, &digest, &objection);
            self.rejected = Some(revision);
            self.tried_request = Some(request);
            return Err(objection.cause);
        }
        self.rejected = None;
        self.tried_request = None;
        let activation = self.slot.admit(spec, &record_of(&revision, &fetched), clock::now());
        self.serve(revision, fetched, activation);
        Ok(())
    }

    /// Records why the spec's revision stays out, and loads the last good one if none is serving.
    pub async fn refuse(&mut self, spec: &PolicySpec, refusal: Cause) {
        let not_restored = self.restore(spec).await.err();
        self.should_retry |= swap::is_transient(&refusal) || not_restored.is_some();
        let is_news = self.slot.refuse(refusal, not_restored.as_ref());
        if is_news && let Ok(kind) = spec.decision.parse() {
            METRICS.count_swap(kind, "refused");
        }
    }

    /// Brings the previous revision back.
    pub fn roll_back(&mut self, spec: &PolicySpec, failed: FailedProbation) {
        let FailedProbation { previous, fetched, cause } = failed;
        METRICS.count_swap(previous.kind, "rolled_back");
        tracing::warn!("rolling back: {cause}");
        let loaded = record_of(&previous, &fetched);
        let activation = self.slot.roll_back(spec, &loaded, cause, clock::now());
        self.serve(previous, fetched, activation);
    }

    /// Takes note that the slot now has the outcome for this generation of the policy.
    pub fn conclude(&mut self, policy: &DecisionPolicy) {
        self.slot.tried = policy.metadata.generation;
        self.slot.is_provisional = false;
        self.slot.verify = policy.spec.verify.clone();
        self.slot.trials_ended = self.guard.trials_ended();
    }

    /// Makes sure that the serving plugin has a copy, and returns it if it is in the cluster.
    pub async fn keep_copy(&mut self) -> Option<KeptCopy> {
        let kept = self.followed.context.archive.keep(self.to_copy.as_ref()?).await;
        self.slot.retention = Some(match &kept {
            Ok(Some(_)) => Retention::CopyKept,
            Ok(None) => {
                self.to_copy = None;
                Retention::TooLarge
            }
            Err(cause) => {
                self.should_retry = true;
                Retention::CopyFailed(cause.clone())
            }
        });
        kept.ok().flatten()
    }

    /// How long it is until a revision whose trial was interrupted may be tried again.
    pub fn pause_left(&mut self) -> Option<Duration> {
        self.guard.pause_left(self.slot.tried, self.slot.refusal())
    }

    /// Keeps the revision that the slot has just activated, and spares the copies that it now names.
    fn serve(&mut self, revision: Arc<Revision>, fetched: Fetched, activation: Activation) {
        if activation == Activation::Swapped {
            METRICS.count_swap(revision.kind, "activated");
        }
        self.to_copy = if is_builtin(&revision.record.spec) { None } else { Some(fetched) };
        self.revision = Some(revision);
        self.serving_since.get_or_insert_with(Instant::now);

        let FollowedPolicy { context, uid, .. } = &*self.followed;
        for (role, record) in
            [(CopyRole::Previous, self.slot.previous()), (CopyRole::Active, self.slot.serving())]
        {
            context.archive.reserve(uid, role, record.map(|record| record.digest.as_str()));
        }
    }
}

/// The revision's record, with the manifest that its bytes came under this time.
fn record_of(revision: &Revision, fetched: &Fetched) -> LoadedRevision {
    LoadedRevision { manifest: fetched.manifest.clone(), ..revision.record.clone() }
}
