//! Which revision of one policy is active: the spec's if it is admitted, or else the last good one.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;
use trimtab_api::{
    DecisionPolicy, Reason,
    policy::{LoadedRevision, Pin, PolicySpec, Rejection, RevisionSpec, Verify},
};
use trimtab_engine::PluginRef;
use trimtab_plan::{Cause, time};
use trimtab_runtime::{
    backoff::{
        Backoff, self,
    },
    clock,
    metrics::METRICS,
};

use crate::{
    PolicyContext,
    archive::{KeptCopy, Role},
    crash_guard::{
        CrashGuard, Slot, self,
    },
    gate::{
        Question, self,
    },
    keeper::Followed,
    origin::{
        Fetched, Origin, is_builtin, self,
    },
    probation,
    revision::Revision,
    signed::Signed,
};

const GATE_POLL: Duration = Duration::from_secs(2);

/// What has been made of the spec.
#[derive(Clone, Default)]
pub struct Standing {
    /// The generation that was last tried. None until one has been.
    pub tried: Option<i64>,
    pub revision: Option<Arc<Revision>>,
    /// With nothing loaded the record stays, since a later try may yet restore it.
    pub record: Option<LoadedRevision>,
    pub previous: Option<LoadedRevision>,
    pub pin: Option<Pin>,
    pub rejected: Option<Rejection>,
    /// Why the spec's revision is not the active one.
    pub refusal: Option<Cause>,
    /// Whether the active revision would survive a restart, and why.
    pub retained: Option<(bool, Cause)>,
    pub signed: Signed,
    /// The `verify` of the generation that was last tried.
    pub verify: Option<Verify>,
    /// From [`CrashGuard::end`].
    pub trials_ended: Option<u64>,
}

struct Active<'a> {
    followed: &'a Followed,
    context: Arc<PolicyContext>,
    now: Standing,
    /// The active plugin, while it may still have to be copied. None for a built-in.
    uncopied: Option<Fetched>,
    /// Its copy in the cluster, once there is one.
    copy: Option<KeptCopy>,
    /// The request that the gate last refused for.
    objection: Option<Question>,
    /// What it refused, kept so as not to compile it again.
    refused: Option<Arc<Revision>>,
    /// Whether something failed that may work unchanged a little later.
    retry: bool,
}

pub async fn run(followed: &Followed, first: &DecisionPolicy, standing: &watch::Sender<Standing>) {
    let (context, status) = (followed.context.clone(), first.status.clone().unwrap_or_default());
    let mut origin = Origin::new(&context, status.pin);
    let now = Standing {
        signed: Signed::recorded_in(&status.conditions),
        record: status.active,
        previous: status.previous,
        rejected: status.rejected,
        ..Standing::default()
    };
    let mut active = Active {
        context,
        followed,
        now,
        uncopied: None,
        copy: None,
        objection: None,
        refused: None,
        retry: false,
    };
    let mut guard = CrashGuard::new(Slot::Active, first);
    let mut backoff = Backoff::default();
    while let Some(policy) = followed.get() {
        let (spec, generation) = (&policy.spec, policy.metadata.generation);
        let round = async {
            let spec_hash = origin::spec_hash(spec);
            let (fetched, source_changed) =
                origin.read(spec, &spec.revision.plugin, &spec_hash).await;
            active.load(&policy, &spec_hash, fetched, &mut guard).await;
            active.now.trials_ended = guard.end();
            (active.now.tried, active.now.pin) = (generation, origin.pin.clone());
            active.now.verify = spec.verify.clone();
            // Decisions need not wait for the copy; the status does.
            if active.uncopied.is_some() && active.now.retained.is_none() {
                standing.send_replace(active.now.clone());
            }
            active.retain().await;
            standing.send_replace(active.now.clone());

            if !active.retry {
                backoff.reset();
            }
            let rollback = tokio::select! {
                () = source_changed => None,
                () = active.context.archive.lost(active.copy.as_ref()) => None,
                () = active.gate_may_open() => None,
                () = guard.pause(generation, active.now.refusal.as_ref()) => None,
                () = backoff::sleep(active.retry.then(|| backoff.next_delay())) => None,
                rollback = probation::failure(&active.context, &active.now, spec) => Some(rollback),
            };
            if let Some((previous, fetched, why)) = rollback {
                active.roll_back(spec, &spec_hash, previous, fetched, why);
                standing.send_replace(active.now.clone());
            }
        };
        // A slow registry or gate must not delay the edit that mends it.
        tokio::select! {
            () = round => {}
            () = followed.edited(&policy) => {}
        }
    }
}

impl Active<'_> {
    /// Tries the spec's revision and, failing that and lacking another, the last good one.
    async fn load(
        &mut self,
        policy: &DecisionPolicy,
        spec_hash: &str,
        fetched: Result<Fetched, Cause>,
        guard: &mut CrashGuard,
    ) {
        let spec = &policy.spec;
        self.retry = false;
        self.now.rejected.take_if(|rejected| rejected.spec_hash != spec_hash);
        let news = self.news_for_gate();
        let has_news = news.is_some();
        self.objection = news.or(self.objection.take());
        let mut refusal = match fetched {
            Ok(fetched) => self.admit(policy, spec_hash, fetched, has_news, guard).await.err(),
            Err(cause) => Some(cause),
        };
        if let (None, Some(refusal), Some(record)) =
            (&self.now.revision, &mut refusal, self.now.record.clone())
        {
            match Revision::restore(&self.context, spec, &record, &self.now.signed).await {
                Ok((revision, fetched)) => self.swap_in(spec, revision, fetched),
                Err(cause) => {
                    let message = format!(
                        "{}; the last good revision cannot be restored: {}",
                        refusal.message, cause.message
                    );
                    *refusal = Cause::new(refusal.reason.clone(), message);
                    self.retry = true;
                }
            }
        }
        if let (true, Ok(kind)) =
            (refusal.is_some() && refusal != self.now.refusal, spec.decision.parse())
        {
            METRICS.count_swap(kind, "refused");
        }
        self.now.refusal = refusal;
    }

    async fn admit(
        &mut self,
        policy: &DecisionPolicy,
        spec_hash: &str,
        fetched: Fetched,
        has_news: bool,
        guard: &mut CrashGuard,
    ) -> Result<(), Cause> {
        let (spec, digest) = (&policy.spec, fetched.digest.to_string());
        let is_suspect = guard.suspects(&spec.revision, &fetched.digest);
        self.now.rejected.take_if(|rejected| rejected.digest != digest);
        if let Some(rejected) = self.now.rejected.as_ref().filter(|_| !has_news && !is_suspect) {
            return Err(Cause::new(rejected.reason.as_str().into(), &rejected.message));
        }
        let mut _permit = None;
        if is_suspect || self.needs_trial(&spec.revision, &digest) {
            let generation = policy.metadata.generation;
            let begun =
                guard.begin(self.followed, generation, &spec.revision, &fetched.digest).await;
            _permit = Some(
                begun
                    .inspect_err(|cause| self.retry |= cause.reason == Reason::TrialNotRecorded)?,
            );
        }
        let loaded = self
            .now
            .revision
            .iter()
            .chain(&self.refused)
            .find(|revision| revision.is(&spec.revision, &fetched));
        let revision = match loaded {
            Some(loaded) => loaded.clone(),
            // A busy machine is no reason to give up on a revision.
            None => Arc::new(
                Revision::load(&self.context, &spec.decision, &spec.revision, &fetched)
                    .await
                    .inspect_err(|cause| self.retry |= cause.reason == Reason::Timeout)?,
            ),
        };

        if let Some(active) = self
            .now
            .revision
            .as_ref()
            .filter(|active| !spec.skip_gate && !Arc::ptr_eq(active, &revision))
            && let Some((question, fault)) =
                gate::objection(&self.context, &self.followed.uid, &revision, active).await
        {
            let about = &question.subject.about;
            let cause = Cause::new(
                Reason::GateFailed,
                format!(
                    "{} faults on {about}, where the active revision does not: {fault}",
                    spec.revision.plugin
                ),
            );
            let Cause { reason, message } = cause.clone();
            self.now.rejected = Some(Rejection {
                digest,
                spec_hash: spec_hash.into(),
                reason: reason.to_string(),
                message,
                subject: Some(about.to_string()),
            });
            (self.objection, self.refused) = (Some(question), Some(revision));
            return Err(cause);
        }
        (self.now.rejected, self.objection, self.refused) = (None, None, None);
        self.swap_in(spec, revision, fetched);
        Ok(())
    }

    /// False for the revision that is active already, and for a built-in that replaces nothing.
    fn needs_trial(&self, spec: &RevisionSpec, digest: &str) -> bool {
        let is_builtin = matches!(spec.plugin.parse(), Ok(PluginRef::Builtin(_)));
        match &self.now.record {
            // A built-in is whatever this release ships under its name.
            Some(record) => record.spec != *spec || (record.digest != digest && !is_builtin),
            None => !is_builtin,
        }
    }

    /// A new request of the subject that the gate refused for.
    fn news_for_gate(&self) -> Option<Question> {
        self.now.revision.as_ref()?;
        let latest =
            self.context.questions.latest_about(self.now.rejected.as_ref()?.subject.as_ref()?)?;
        self.objection.as_ref().is_none_or(|tried| latest.differs_from(tried)).then_some(latest)
    }

    async fn gate_may_open(&self) {
        loop {
            backoff::sleep(
                self.now
                    .rejected
                    .as_ref()
                    .and_then(|rejected| rejected.subject.as_ref())
                    .map(|_| GATE_POLL),
            )
            .await;
            if self.news_for_gate().is_some() {
                return;
            }
        }
    }

    /// `fetched` has met the `verify` of `spec`.
    fn swap_in(&mut self, spec: &PolicySpec, revision: Arc<Revision>, fetched: Fetched) {
        let now = &mut self.now;
        match &mut now.record {
            Some(record) if record.is_same(&revision.record) => {
                record.manifest = fetched.manifest.clone()
            }
            record => {
                METRICS.count_swap(revision.kind, "activated");
                now.previous = record.replace(LoadedRevision {
                    since: time::time(clock::now()),
                    ..revision.record.clone()
                });
            }
        }
        if now.revision.as_ref().is_none_or(|old| old.record.digest != revision.record.digest) {
            now.retained =
                is_builtin(&revision.record).then(|| (true, Cause::new(Reason::BuiltIn, "")));
        }
        now.signed.note(&revision.record, now.previous.as_ref(), spec.verify.as_ref());
        self.uncopied = (!is_builtin(&revision.record)).then_some(fetched);
        now.revision = Some(revision);
        self.claim_copies();
    }

    fn claim_copies(&self) {
        for (role, record) in
            [(Role::Previous, &self.now.previous), (Role::Active, &self.now.record)]
        {
            self.context.archive.claim(
                &self.followed.uid,
                role,
                record.as_ref().map(|record| record.digest.as_str()),
            );
        }
    }

    async fn retain(&mut self) {
        self.copy = None;
        let Some(Fetched { digest, bytes, .. }) = &self.uncopied else { return };
        self.now.retained = Some(match self.context.archive.keep(digest, bytes.clone()).await {
            Ok(Some(copy)) => {
                self.copy = Some(copy);
                (true, Cause::new(Reason::CopyKept, ""))
            }
            Ok(None) => {
                self.uncopied = None;
                let message =
                    "the plugin does not fit in a ConfigMap, so only the state folder has a copy";
                (false, Cause::new(Reason::TooLargeForConfigMap, message))
            }
            Err(cause) => {
                self.retry = true;
                (false, cause)
            }
        });
    }

    fn roll_back(
        &mut self,
        spec: &PolicySpec,
        spec_hash: &str,
        previous: Arc<Revision>,
        fetched: Fetched,
        why: String,
    ) {
        METRICS.count_swap(previous.kind, "rolled_back");
        let cause = Cause::new(Reason::RolledBack, why);
        let Cause { reason, message } = cause.clone();
        tracing::warn!("rolling back: {message}");
        // The spec may have moved on to something that does not load, and that stays the news.
        if let Some(LoadedRevision { digest, .. }) =
            self.now.record.take().filter(|failed| failed.spec == spec.revision)
        {
            self.now.rejected = Some(Rejection {
                digest,
                spec_hash: spec_hash.into(),
                reason: reason.to_string(),
                message,
                subject: None,
            });
            self.now.refusal = Some(cause);
        }
        // The one that failed does not become the previous one, or it could be rolled back to.
        self.now.record = self
            .now
            .previous
            .take()
            .map(|record| LoadedRevision { since: time::time(clock::now()), ..record });
        self.swap_in(spec, previous, fetched);
    }
}
