//! Writes the mark of a trial before the trial starts. The rules are in `trimtab_plan::policy::trial`.

use std::{sync::Arc, time::Duration};

use tokio::{sync::OwnedMutexGuard, time::Instant};
use trimtab_api::{DecisionPolicy, Reason, policy::RevisionSpec};
use trimtab_engine::Plugin;
use trimtab_plan::{
    Cause,
    effect::EffectError,
    policy::trial::{Slot, TrialMark},
};
use trimtab_runtime::{backoff::Backoff, clock, error::effect_error, executor};

use super::followed::FollowedPolicy;
use crate::fetched::Fetched;

const WRITE_TRIES: usize = 5;

/// Keeps a revision that may have killed an earlier host from being tried again at once.
pub struct CrashGuard {
    slot: Slot,
    /// The trial that an earlier host did not finish, until it is tried again or replaced.
    interrupted: Option<TrialMark>,
    /// Since when the last good revision has been deciding in its place.
    paused_at: Option<Instant>,
    /// The number of the latest trial that this process began.
    begun: u64,
}

/// The caller keeps this until its trial is over.
pub struct TrialPermit {
    _suspect_turn: Option<OwnedMutexGuard<()>>,
    /// Keeps a suspect's compiled code until the trial has loaded it.
    _compiled: Option<Arc<Plugin>>,
}

impl CrashGuard {
    pub fn new(slot: Slot, policy: &DecisionPolicy) -> Self {
        let status = policy.status.as_ref();
        let interrupted = status.and_then(|status| TrialMark::find(slot, &status.conditions));
        Self { slot, interrupted, paused_at: None, begun: 0 }
    }

    /// Whether the trial of this revision was cut short. That of any other is forgotten.
    pub fn suspects(&mut self, spec: &RevisionSpec, digest: &str) -> bool {
        self.interrupted.take_if(|mark| !mark.is_of(spec, digest));
        self.interrupted.is_some()
    }

    /// Forgets an interrupted trial, because the spec no longer has a revision in this slot.
    pub fn forget(&mut self) {
        self.interrupted = None;
    }

    /// Marks that a trial starts, or says why it may not start yet.
    pub async fn begin(
        &mut self,
        followed: &FollowedPolicy,
        generation: Option<i64>,
        spec: &RevisionSpec,
        fetched: &Fetched,
    ) -> Result<TrialPermit, Cause> {
        let digest = &fetched.digest.to_string();
        let mut mark = TrialMark::first(spec, digest, generation);
        let (mut suspect_turn, mut compiled) = (None, None);
        if self.suspects(spec, digest)
            && let Some(interrupted) = &self.interrupted
        {
            let paused_for = self.paused_at.map_or(Duration::ZERO, |since| since.elapsed());
            mark = interrupted.next_try(&spec.plugin, generation, paused_for)?;
            // A slow compile must not keep the other suspects waiting, so it comes before the turn.
            compiled = followed.context.compile_apart(fetched).await;
            // Suspects go one at a time, so that a good revision is not blamed with a bad one again.
            suspect_turn = Some(followed.context.suspect_turn.clone().lock_owned().await);
        }
        let mut trials_begun = followed.trials_begun.lock().await;
        self.begun = trials_begun.count(self.slot);
        self.save(followed, &mark).await?;
        self.interrupted = None;
        Ok(TrialPermit { _suspect_turn: suspect_turn, _compiled: compiled })
    }

    /// The number of the latest trial, to publish with its outcome. It is None while the mark must stay
    /// for the next host to find. Call it when no trial is under way.
    pub fn trials_ended(&self) -> Option<u64> {
        if self.interrupted.is_some() { None } else { Some(self.begun) }
    }

    /// How long it is until a revision that was refused as [`Reason::TrialInterrupted`] may be tried again.
    /// The pause starts with the first call, so call it once the last good revision is serving.
    pub fn pause_left(
        &mut self,
        generation: Option<i64>,
        refusal: Option<&Cause>,
    ) -> Option<Duration> {
        let interrupted = self.interrupted.as_ref()?;
        if refusal?.reason != Reason::TrialInterrupted {
            return None;
        }
        let since = self.paused_at.get_or_insert_with(Instant::now);
        Some(interrupted.pause(generation).saturating_sub(since.elapsed()))
    }

    async fn save(&self, followed: &FollowedPolicy, mark: &TrialMark) -> Result<(), Cause> {
        let (mut backoff, mut tries) = (Backoff::default(), 1);
        loop {
            let Err(error) = self.write(followed, mark).await else { return Ok(()) };
            let cause = error.cause("record the trial in the policy's status");
            if cause.reason == Reason::Forbidden {
                tracing::warn!("{cause}; it goes ahead unrecorded");
                return Ok(());
            }
            if tries == WRITE_TRIES {
                return Err(Cause::new(Reason::TrialNotRecorded, cause.message));
            }
            tries += 1;
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }

    async fn write(&self, followed: &FollowedPolicy, mark: &TrialMark) -> Result<(), EffectError> {
        let Some(live) = followed.read_live().await.map_err(|error| effect_error(&error))? else {
            // The policy is gone, and this task is about to be stopped.
            return std::future::pending().await;
        };
        let effect = mark.effect(self.slot, live, clock::now());
        executor::execute_unconditionally(&followed.context.cluster.client, &effect).await?;
        Ok(())
    }
}
