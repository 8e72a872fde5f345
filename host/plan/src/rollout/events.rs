//! The Events that a change of status is worth: one for each step.

use trimtab_api::{Reason, find_condition, rollout::RolloutStatus};

use crate::{
    Cause,
    conditions::{
        Health, {self},
    },
};

/// These come and go with every pod, and have an Event of their own.
const ROUTINE: [&str; 2] = ["Updating", "TakingHold"];

pub fn between(old: &RolloutStatus, new: &RolloutStatus) -> Vec<(Health, Cause)> {
    let mut news = Vec::new();
    let (revision, is_new) =
        (new.revision.as_deref().unwrap_or_default(), old.revision != new.revision);
    if is_new && new.started_at.is_some() {
        news.push((
            Health::Reconciling,
            Cause::new(Reason::RevisionStarted, format!("rolling out {revision}")),
        ));
    }
    if new.phase.is_active() && new.allowance() > if is_new { 0 } else { old.allowance() } {
        let (batch, batches) = (new.current_batch + 1, new.targets.len());
        let message = format!(
            "batch {batch} of {batches}: {} of {} pods may update to {revision}",
            new.allowance(),
            new.replicas
        );
        news.push((Health::Reconciling, Cause::new(Reason::BatchReleased, message)));
    }

    let warning = |status: &RolloutStatus, type_| {
        let condition = find_condition(&status.conditions, type_)
            .filter(|condition| condition.status == "True");
        condition.map(Cause::of_condition)
    };
    for type_ in ["PodsEscaped", "Failed"] {
        news.extend(
            warning(new, type_)
                .filter(|cause| warning(old, type_).as_ref() != Some(cause))
                .map(|cause| (Health::Stalled, cause)),
        );
    }

    let said = conditions::health(&old.conditions).map(|(_, cause)| cause.reason);
    let state = conditions::health(&new.conditions).filter(|(_, Cause { reason, .. })| {
        (is_new || said.as_ref() != Some(reason))
            && !ROUTINE.contains(&reason.as_str())
            && news.iter().all(|(_, other)| other.reason != *reason)
    });
    news.extend(state);
    news
}
