//! The status of a DecisionPolicy, from what its two slots have loaded.

use trimtab_api::{
    Reason, find_condition,
    policy::{CandidateStatus, PolicyStatus},
};
use trimtab_decision::Timestamp;

use super::{
    candidate::{CandidateLoad, CandidateSlot},
    outranked::{self, Ranking},
    signed,
    swap::{ActiveSlot, Retention},
    trial::{Slot, TrialsBegun},
};
use crate::{
    Cause,
    conditions::{Conditions, Health},
};

const CANDIDATE_READY: &str = "CandidateReady";

/// All that a status is made from.
#[derive(Clone, Debug)]
pub struct ObservedPolicy<'a> {
    /// The status as the API server has it.
    pub stored: &'a PolicyStatus,
    pub active: &'a ActiveSlot,
    /// Why one of the active revision's references cannot be read.
    pub unreadable_reference: Option<Cause>,
    pub candidate: &'a CandidateSlot,
    /// It is None unless both revisions are loaded.
    pub comparison: Option<Comparison>,
    pub trials_begun: TrialsBegun,
    pub ranking: Ranking,
}

/// How a loaded candidate is doing beside the active revision.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub counts: CandidateStatus,
    /// The percentage of subjects that follow it.
    pub share: i32,
}

/// The status that a policy should have.
#[derive(Clone, Debug, PartialEq)]
pub struct StatusPlan {
    pub status: PolicyStatus,
    /// The Event to record once the status is written.
    pub event: Option<(Health, Cause)>,
    /// A Warning to record as well, if the condition `Outranked` appears with this status.
    pub newly_outranked: Option<Cause>,
}

/// Whether the slot is ready to be reported. A status that names a plugin waits until the host has tried
/// to copy it, so that a restart right after the write finds the copy.
pub fn is_reportable(active: &ActiveSlot) -> bool {
    let has_outcome = active.tried.is_some() && !active.is_provisional;
    has_outcome && (active.serving().is_none() || active.retention.is_some())
}

/// The status that is true to what is loaded.
pub fn plan(observed: &ObservedPolicy, now: Timestamp) -> StatusPlan {
    let ObservedPolicy { stored, active, candidate, trials_begun, .. } = *observed;
    let mut list = stored.conditions.clone();
    let mut conditions = Conditions { list: &mut list, generation: active.tried, now };
    let (health, cause) = health(observed);
    conditions.set_health(health, &cause);
    set_retained(&mut conditions, active);
    set_verified(&mut conditions, active);
    set_outranked(&mut conditions, &observed.ranking);
    conditions.generation = candidate.tried;
    set_candidate_ready(&mut conditions, observed);
    trials_begun.clear_mark(Slot::Active, active.trials_ended, &mut list);
    trials_begun.clear_mark(Slot::Candidate, candidate.trials_ended, &mut list);

    let status = PolicyStatus {
        observed_generation: active.tried,
        active: active.record.clone(),
        previous: active.previous.clone(),
        pin: active.pin.clone(),
        rejected: active.rejected.clone(),
        candidate: candidate_status(observed),
        conditions: list,
    };
    with_event(stored, status, health, cause)
}

/// The status of a policy whose task has died. All but its health stays, for the next task to start from.
pub fn plan_stalled(
    stored: &PolicyStatus,
    generation: Option<i64>,
    cause: Cause,
    now: Timestamp,
) -> StatusPlan {
    let mut status = PolicyStatus { observed_generation: generation, ..stored.clone() };
    Conditions { list: &mut status.conditions, generation, now }
        .set_health(Health::Stalled, &cause);
    with_event(stored, status, Health::Stalled, cause)
}

/// What the subjects of a policy say while it has no revision to ask.
pub fn not_loaded(policy_name: &str, why: Option<&Cause>) -> Cause {
    let why = why.map_or("", |cause| &cause.message);
    Cause::new(
        Reason::PolicyNotLoaded,
        format!("the policy {policy_name} has no loaded plugin: {why}"),
    )
}

fn with_event(
    stored: &PolicyStatus,
    status: PolicyStatus,
    health: Health,
    cause: Cause,
) -> StatusPlan {
    let said = find_condition(&stored.conditions, "Ready").map(Cause::of_condition);
    let is_news = said.as_ref() != Some(&cause) || status.active != stored.active;
    let event = if is_news && status != *stored { Some((health, cause)) } else { None };
    let newly_outranked = match find_condition(&stored.conditions, outranked::CONDITION) {
        None => find_condition(&status.conditions, outranked::CONDITION).map(Cause::of_condition),
        Some(_) => None,
    };
    StatusPlan { status, event, newly_outranked }
}

fn health(observed: &ObservedPolicy) -> (Health, Cause) {
    let refusal = observed.active.refusal.clone();
    let Some(serving) = observed.active.serving() else {
        let Cause { reason, message } =
            refusal.unwrap_or_else(|| Cause::new(Reason::NotLoaded, ""));
        let message = format!("{message}; its subjects hold until this is fixed");
        return (Health::Stalled, Cause::new(reason, message));
    };
    let plugin = format!("{} ({})", serving.spec.plugin, serving.digest);
    match (refusal, &observed.unreadable_reference) {
        (Some(Cause { reason, message }), _) => {
            (Health::Stalled, Cause::new(reason, format!("{message}; {plugin} stays active")))
        }
        (None, Some(unreadable)) => (Health::Stalled, unreadable.clone()),
        (None, None) => (Health::Ready, Cause::new(Reason::Active, format!("{plugin} is active"))),
    }
}

fn set_retained(conditions: &mut Conditions, active: &ActiveSlot) {
    let (is_retained, cause) = match &active.retention {
        None => (false, Cause::new(Reason::NotLoaded, "")),
        Some(Retention::BuiltIn) => (true, Cause::new(Reason::BuiltIn, "")),
        Some(Retention::CopyKept) => (true, Cause::new(Reason::CopyKept, "")),
        Some(Retention::TooLarge) => {
            let message = "the plugin is too large to be kept in ConfigMaps, so only the state folder has a copy";
            (false, Cause::new(Reason::TooLargeForConfigMap, message))
        }
        Some(Retention::CopyFailed(cause)) => (false, cause.clone()),
    };
    conditions.set("Retained", is_retained, &cause);
}

fn set_verified(conditions: &mut Conditions, active: &ActiveSlot) {
    match &active.verify {
        Some(verify) => {
            let (is_verified, cause) = active.signed.condition(active.serving(), verify);
            conditions.set(signed::CONDITION, is_verified, &cause);
        }
        None => conditions.list.retain(|condition| condition.type_ != signed::CONDITION),
    }
}

fn set_outranked(conditions: &mut Conditions, ranking: &Ranking) {
    match ranking {
        Ranking::Unknown => {}
        Ranking::NoCondition => {
            conditions.list.retain(|condition| condition.type_ != outranked::CONDITION);
        }
        Ranking::Outranked(cause) => conditions.set(outranked::CONDITION, true, cause),
    }
}

fn set_candidate_ready(conditions: &mut Conditions, observed: &ObservedPolicy) {
    let (is_ready, cause) = match (&observed.candidate.load, &observed.comparison) {
        (CandidateLoad::NoCandidate, _) => {
            conditions.list.retain(|condition| condition.type_ != CANDIDATE_READY);
            return;
        }
        (CandidateLoad::Refused(cause), _) => (false, cause.clone()),
        (CandidateLoad::Loaded, None) => {
            let message = "there is no active revision to compare it with";
            (false, Cause::new(Reason::PolicyNotLoaded, message))
        }
        (CandidateLoad::Loaded, Some(Comparison { share: 0, .. })) => {
            (true, Cause::new(Reason::Shadow, "it is asked, and no subject follows it"))
        }
        (CandidateLoad::Loaded, Some(Comparison { share, .. })) => {
            (true, Cause::new(Reason::Canary, format!("{share}% of subjects follow it")))
        }
    };
    conditions.set(CANDIDATE_READY, is_ready, &cause);
}

fn candidate_status(observed: &ObservedPolicy) -> Option<CandidateStatus> {
    let CandidateSlot { tried, pin, .. } = observed.candidate;
    if let Some(comparison) = &observed.comparison {
        return Some(CandidateStatus { pin: pin.clone(), ..comparison.counts.clone() });
    }
    // A pin outlasts a registry that cannot be reached.
    let stored = observed.stored.candidate.clone();
    stored.filter(|stored| tried.is_none() || (stored.pin.is_some() && stored.pin == *pin))
}
