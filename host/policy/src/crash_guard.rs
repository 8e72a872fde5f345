//! Records a revision's trial before it starts, so that one which kills the host cannot do so in a loop.
//!
//! A trial is compiling a revision, having it check its settings, and the gate. Its record is a
//! condition of the policy, because older CRDs would prune a new field. The status that gives the
//! outcome also removes the record, so a host that starts and finds one knows that a trial was cut
//! short. It cannot know why, so it tries again, after a pause that grows each time.

use std::{sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Api;
use tokio::{sync::OwnedMutexGuard, time::Instant};
use trimtab_api::{DecisionPolicy, Reason, find_condition, policy::RevisionSpec};
use trimtab_engine::Digest;
use trimtab_plan::{Cause, conditions::Conditions};
use trimtab_runtime::{
    backoff::Backoff,
    clock,
    error::{failure, status_code},
    executor::write,
};

use crate::{keeper::Followed, origin};

/// Long enough for the controllers to ask about their subjects, so that the gate has requests to try.
const FIRST_PAUSE: Duration = Duration::from_secs(15);
const PAUSE_GROWTH: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);
const WRITE_TRIES: usize = 5;

/// Which of a policy's two revisions is on trial.
#[derive(Clone, Copy)]
pub enum Slot {
    Active,
    Candidate,
}

impl Slot {
    fn condition(self) -> &'static str {
        match self {
            Self::Active => "OnTrial",
            Self::Candidate => "CandidateOnTrial",
        }
    }
}

/// How many trials this process has begun for one policy, by [`Slot`].
#[derive(Default)]
pub struct Begun([u64; 2]);

impl Begun {
    /// Removes the record of the latest trial, if the status that is being written has its outcome.
    /// `ended` is what [`CrashGuard::end`] returned.
    pub fn clear_record(&self, slot: Slot, ended: Option<u64>, conditions: &mut Vec<Condition>) {
        if ended == Some(self.0[slot as usize]) {
            conditions.retain(|condition| condition.type_ != slot.condition());
        }
    }
}

/// One try of one revision, as its condition has it.
#[derive(Debug, PartialEq)]
struct Record {
    revision: String,
    tries: u32,
    generation: Option<i64>,
}

impl Record {
    fn message(&self) -> String {
        format!("try {} of the revision {}", self.tries, self.revision)
    }

    fn read(condition: &Condition) -> Option<Self> {
        let (tries, revision) =
            condition.message.strip_prefix("try ")?.split_once(" of the revision ")?;
        let generation = condition.observed_generation;
        Some(Self { revision: revision.into(), tries: tries.parse().ok()?, generation })
    }

    /// How long to wait before the next try. Editing the policy asks for it to be soon.
    fn pause(&self, generation: Option<i64>) -> Duration {
        if generation != self.generation {
            return FIRST_PAUSE;
        }
        let growth = PAUSE_GROWTH.saturating_pow(self.tries.saturating_sub(1));
        FIRST_PAUSE.saturating_mul(growth).min(LONGEST_PAUSE)
    }
}

pub struct CrashGuard {
    slot: Slot,
    /// The trial that an earlier host did not finish, until it is tried again or replaced.
    interrupted: Option<Record>,
    /// Since when the last good revision has been deciding in its place.
    paused_at: Option<Instant>,
    begun: u64,
}

/// Hold it until the trial is over.
pub struct Permit {
    _turn: Option<OwnedMutexGuard<()>>,
}

impl CrashGuard {
    pub fn new(slot: Slot, policy: &DecisionPolicy) -> Self {
        let status = policy.status.as_ref();
        let found = status.and_then(|status| find_condition(&status.conditions, slot.condition()));
        Self { slot, interrupted: found.and_then(Record::read), paused_at: None, begun: 0 }
    }

    /// Whether the trial of this revision was cut short. That of any other is forgotten.
    pub fn suspects(&mut self, spec: &RevisionSpec, digest: &Digest) -> bool {
        self.interrupted.take_if(|record| record.revision != identity(spec, digest));
        self.interrupted.is_some()
    }

    /// For when the spec no longer has a revision in this slot.
    pub fn forget(&mut self) {
        self.interrupted = None;
    }

    /// Records that a trial starts, or says why it may not start yet.
    pub async fn begin(
        &mut self,
        followed: &Followed,
        generation: Option<i64>,
        spec: &RevisionSpec,
        digest: &Digest,
    ) -> Result<Permit, Cause> {
        let mut record = Record { revision: identity(spec, digest), tries: 1, generation };
        let mut turn = None;
        if self.suspects(spec, digest)
            && let Some(last) = &self.interrupted
        {
            let pause = last.pause(generation);
            if self.paused_at.is_none_or(|since| since.elapsed() < pause) {
                let message = format!(
                    "a host stopped during try {} of {}, which may be the cause; the next try comes after {pause:?}",
                    last.tries, spec.plugin
                );
                return Err(Cause::new(Reason::TrialInterrupted, message));
            }
            record.tries = last.tries.saturating_add(1);
            // Suspects go one at a time, so that a good revision is not blamed with a bad one again.
            turn = Some(Arc::clone(&followed.context.suspect_turn).lock_owned().await);
        }
        let mut begun = followed.trials_begun.lock().await;
        self.begun += 1;
        begun.0[self.slot as usize] = self.begun;
        self.save(followed, &record).await?;
        self.interrupted = None;
        Ok(Permit { _turn: turn })
    }

    /// Call it when no trial is under way, and publish the result with the outcome. None while the
    /// record must stay for the next host to find.
    pub fn end(&self) -> Option<u64> {
        self.interrupted.is_none().then_some(self.begun)
    }

    /// Ends when a revision that was refused as [`Reason::TrialInterrupted`] may be tried again.
    pub async fn pause(&mut self, generation: Option<i64>, refusal: Option<&Cause>) {
        match (&self.interrupted, refusal) {
            (Some(last), Some(refusal)) if refusal.reason == Reason::TrialInterrupted => {
                let since = *self.paused_at.get_or_insert_with(Instant::now);
                tokio::time::sleep_until(since + last.pause(generation)).await;
            }
            _ => std::future::pending().await,
        }
    }

    async fn save(&self, followed: &Followed, record: &Record) -> Result<(), Cause> {
        let api = Api::<DecisionPolicy>::all(followed.context.cluster.client.clone());
        let write = async || {
            let mut live = api.get(&followed.name).await?;
            if live.metadata.uid.as_ref() != Some(&followed.uid) {
                // The policy is gone, and this task is about to be stopped.
                return std::future::pending().await;
            }
            let list = &mut live.status.get_or_insert_default().conditions;
            let cause = Cause::new(Reason::Started, record.message());
            Conditions { list, generation: record.generation, now: clock::now() }.set(
                self.slot.condition(),
                true,
                &cause,
            );
            write::replace_status(&api, &live).await
        };
        let (mut backoff, mut tries) = (Backoff::default(), 1);
        loop {
            let Err(error) = write().await else { return Ok(()) };
            let message = failure("record the trial in the policy's status", &error).message;
            if status_code(&error) == Some(403) {
                tracing::warn!("{message}; it goes ahead unrecorded");
                return Ok(());
            }
            if tries == WRITE_TRIES {
                return Err(Cause::new(Reason::TrialNotRecorded, message));
            }
            tries += 1;
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }
}

fn identity(spec: &RevisionSpec, digest: &Digest) -> String {
    origin::hash(&(spec, digest.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(tries: u32) -> Record {
        Record { revision: "0123".into(), tries, generation: Some(1) }
    }

    #[test]
    fn the_pause_grows_to_a_day_and_an_edit_cuts_it_short() {
        for (tries, seconds) in
            [(0, 15), (1, 15), (2, 300), (3, 6000), (4, 86_400), (u32::MAX, 86_400)]
        {
            assert_eq!(record(tries).pause(Some(1)).as_secs(), seconds);
            assert_eq!(record(tries).pause(Some(2)).as_secs(), 15);
        }
    }

    #[test]
    fn a_record_is_read_back_and_only_its_own_outcome_clears_it() {
        let mut list = Vec::new();
        let cause = Cause::new(Reason::Started, record(2).message());
        Conditions { list: &mut list, generation: Some(1), now: clock::now() }
            .set("OnTrial", true, &cause);
        for (slot, ended) in
            [(Slot::Active, None), (Slot::Active, Some(6)), (Slot::Candidate, Some(7))]
        {
            Begun([7, 7]).clear_record(slot, ended, &mut list);
            assert_eq!(Record::read(&list[0]), Some(record(2)));
        }
        Begun([7, 7]).clear_record(Slot::Active, Some(7), &mut list);
        assert!(list.is_empty());
    }
}
