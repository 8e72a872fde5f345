//! The Events that a change of status is worth: one for each step.

use trimtab_api::{Reason, find_condition, rollout::RolloutStatus};

use crate::{
    Cause,
    conditions::{self, Health},
};

/// These reasons come and go with every pod, and their steps have Events of their own.
const ROUTINE: [Reason; 2] = [Reason::Updating, Reason::TakingHold];

/// The Events to record, in order, once `new` has replaced `old`.
pub fn between(old: &RolloutStatus, new: &RolloutStatus) -> Vec<(Health, Cause)> {
    let mut events = Vec::new();
    let revision = new.revision.as_deref().unwrap_or_default();
    let is_new_revision = old.revision != new.revision;
    if is_new_revision && new.started_at.is_some() {
        let cause = Cause::new(Reason::RevisionStarted, format!("rolling out {revision}"));
        events.push((Health::Reconciling, cause));
    }

    let allowed_before = if is_new_revision { 0 } else { old.allowance() };
    if new.phase.is_active() && new.allowance() > allowed_before {
        let (batch, batches) = (new.current_batch + 1, new.targets.len());
        let message = format!(
            "batch {batch} of {batches}: {} of {} pods may update to {revision}",
            new.allowance(),
            new.replicas
        );
        events.push((Health::Reconciling, Cause::new(Reason::BatchReleased, message)));
    }

    if let Some(entry) = new.history.first()
        && entry.approved_at.is_some()
        && old.history.first().is_none_or(|before| before.approved_at != entry.approved_at)
    {
        let message = format!("{} is approved", entry.revision);
        events.insert(0, (Health::Reconciling, Cause::new(Reason::Approved, message)));
    }

    for type_ in ["PodsEscaped", "ConfigMapsMissing", "OrderIgnored", "Failed"] {
        if let Some(cause) = warning(new, type_)
            && warning(old, type_).as_ref() != Some(&cause)
        {
            events.push((Health::Stalled, cause));
        }
    }

    // The list changes with every node, so only its beginning during a rollout is worth an Event.
    if let Some(cause) = warning(new, "PodsSkipped")
        && new.phase.is_active()
        && (is_new_revision || warning(old, "PodsSkipped").is_none())
    {
        events.push((Health::Stalled, cause));
    }

    let old_reason = conditions::health(&old.conditions).map(|(_, cause)| cause.reason);
    if let Some((health, cause)) = conditions::health(&new.conditions)
        && (is_new_revision || old_reason.as_ref() != Some(&cause.reason))
        && !ROUTINE.contains(&cause.reason)
        && events.iter().all(|(_, other)| other.reason != cause.reason)
    {
        events.push((health, cause));
    }
    events
}

/// What the condition of this type says, if it is True.
fn warning(status: &RolloutStatus, type_: &str) -> Option<Cause> {
    let condition = find_condition(&status.conditions, type_);
    condition.filter(|condition| condition.status == "True").map(Cause::of_condition)
}
