//! Marks a revision's trial before it starts, so that one which kills the host cannot do so in a loop.
//!
//! A trial is compiling a revision, having it check its settings, and the gate. Its mark is a
//! condition of the policy, because older CRDs would prune a new field. The status that gives the
//! outcome also removes the mark, so a host that starts and finds one knows that a trial was cut
//! short. It cannot know why, so it tries again, after a pause that grows each time.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use trimtab_api::{DecisionPolicy, Reason, find_condition, policy::RevisionSpec};
use trimtab_decision::Timestamp;

use super::identity;
use crate::{Cause, Effect, conditions::Conditions};

/// This is long enough for the controllers to ask about their subjects, so that the gate has requests.
const FIRST_PAUSE: Duration = Duration::from_secs(15);
const PAUSE_GROWTH: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);

/// Which of a policy's two revisions is on trial.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    Active,
    Candidate,
}

impl Slot {
    /// The type of the condition that marks its trial.
    pub fn condition(self) -> &'static str {
        match self {
            Self::Active => "OnTrial",
            Self::Candidate => "CandidateOnTrial",
        }
    }
}

/// One try of one revision, as its condition has it.
#[derive(Clone, Debug, PartialEq)]
pub struct TrialMark {
    revision: String,
    tries: u32,
    generation: Option<i64>,
}

impl TrialMark {
    /// The mark of a revision's first try.
    pub fn first(spec: &RevisionSpec, digest: &str, generation: Option<i64>) -> Self {
        Self { revision: identity::hash(&(spec, digest)), tries: 1, generation }
    }

    /// The mark that an earlier host left in `conditions`.
    pub fn find(slot: Slot, conditions: &[Condition]) -> Option<Self> {
        let condition = find_condition(conditions, slot.condition())?;
        let (tries, revision) =
            condition.message.strip_prefix("try ")?.split_once(" of the revision ")?;
        let generation = condition.observed_generation;
        Some(Self { revision: revision.into(), tries: tries.parse().ok()?, generation })
    }

    /// Whether this marks the revision that `spec` and the bytes with this digest make.
    pub fn is_of(&self, spec: &RevisionSpec, digest: &str) -> bool {
        self.revision == identity::hash(&(spec, digest))
    }

    /// How long to wait after this try was cut short. Editing the policy asks for the next to be soon.
    pub fn pause(&self, generation: Option<i64>) -> Duration {
        if generation != self.generation {
            return FIRST_PAUSE;
        }
        let growth = PAUSE_GROWTH.saturating_pow(self.tries.saturating_sub(1));
        FIRST_PAUSE.saturating_mul(growth).min(LONGEST_PAUSE)
    }

    /// The mark of the try after this one, or why it may not start yet. `paused_for` is how long the last
    /// good revision has been deciding in its place.
    pub fn next_try(
        &self,
        plugin: &str,
        generation: Option<i64>,
        paused_for: Duration,
    ) -> Result<Self, Cause> {
        let (tries, pause) = (self.tries, self.pause(generation));
        if paused_for < pause {
            let message = format!(
                "a host stopped during try {tries} of {plugin}, which may be the cause; the next try comes after {pause:?}"
            );
            return Err(Cause::new(Reason::TrialInterrupted, message));
        }
        Ok(Self { revision: self.revision.clone(), tries: tries.saturating_add(1), generation })
    }

    /// The write that puts this mark on the policy, which was just read from the API server.
    pub fn effect(&self, slot: Slot, mut policy: DecisionPolicy, now: Timestamp) -> Effect {
        self.put(slot, &mut policy.status.get_or_insert_default().conditions, now);
        Effect::replace_status(&policy)
    }

    fn put(&self, slot: Slot, list: &mut Vec<Condition>, now: Timestamp) {
        let message = format!("try {} of the revision {}", self.tries, self.revision);
        let mut conditions = Conditions { list, generation: self.generation, now };
        conditions.set(slot.condition(), true, &Cause::new(Reason::Started, message));
    }
}

/// How many trials this process has begun for one policy, by [`Slot`].
#[derive(Clone, Copy, Debug, Default)]
pub struct TrialsBegun([u64; 2]);

impl TrialsBegun {
    /// Counts one more trial, and returns its number.
    pub fn count(&mut self, slot: Slot) -> u64 {
        self.0[slot as usize] += 1;
        self.0[slot as usize]
    }

    /// Removes the mark of the latest trial, if the status that is being written has its outcome. `ended`
    /// is the number of the trial whose outcome it has, and None while a mark must stay for the next host.
    pub(super) fn clear_mark(&self, slot: Slot, ended: Option<u64>, list: &mut Vec<Condition>) {
        if ended == Some(self.0[slot as usize]) {
            list.retain(|condition| condition.type_ != slot.condition());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(tries: u32) -> TrialMark {
        TrialMark { revision: "0123".into(), tries, generation: Some(1) }
    }

    #[test]
    fn the_pause_grows_to_a_day_and_an_edit_cuts_it_short() {
        for (tries, seconds) in
            [(0, 15), (1, 15), (2, 300), (3, 6000), (4, 86_400), (u32::MAX, 86_400)]
        {
            assert_eq!(mark(tries).pause(Some(1)).as_secs(), seconds);
            assert_eq!(mark(tries).pause(Some(2)).as_secs(), 15);
        }
    }

    #[test]
    fn the_next_try_starts_only_once_the_pause_is_over() {
        let after =
            |seconds| mark(2).next_try("file:p.wasm", Some(1), Duration::from_secs(seconds));
        assert_eq!(after(299).unwrap_err().reason, Reason::TrialInterrupted);
        assert_eq!(after(300), Ok(mark(3)));
    }

    #[test]
    fn a_mark_is_read_back_and_only_its_own_outcome_clears_it() {
        let mut list = Vec::new();
        mark(2).put(Slot::Active, &mut list, Timestamp(0));
        assert_eq!((&*list[0].type_, &*list[0].message), ("OnTrial", "try 2 of the revision 0123"));
        for (slot, ended) in
            [(Slot::Active, None), (Slot::Active, Some(6)), (Slot::Candidate, Some(7))]
        {
            TrialsBegun([7, 7]).clear_mark(slot, ended, &mut list);
            assert_eq!(TrialMark::find(Slot::Active, &list), Some(mark(2)));
        }
        TrialsBegun([7, 7]).clear_mark(Slot::Active, Some(7), &mut list);
        assert!(list.is_empty());
    }
}
