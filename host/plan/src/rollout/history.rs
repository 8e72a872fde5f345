//! `status.history`, and the successful revisions that `spec.undoWindow` lets a rollout return to.

use std::collections::BTreeMap;

use trimtab_api::{
    Reason, find_condition,
    rollout::{HISTORY_LIMIT, HistoryEntry, Outcome, Phase, RolloutSpec, RolloutStatus},
};
use trimtab_decision::{Timestamp, text};

use super::pods::Members;
use crate::time;

/// The status has eleven lists of images, and must fit in etcd however large the template is.
const MOST_IMAGES: usize = 32;
const IMAGE_BYTES: usize = 512;

/// The images to show in a status.
pub fn shown_images(images: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let shown = |image: &str| text::cut(&text::printable(image), IMAGE_BYTES).into_owned();
    images.iter().take(MOST_IMAGES).map(|(name, image)| (name.clone(), shown(image))).collect()
}

/// Whether the revision is one of the latest `undoWindow` that succeeded.
pub fn is_undo(spec: &RolloutSpec, status: &RolloutStatus) -> bool {
    let window = spec.undo_window.unwrap_or(0).unsigned_abs() as usize;
    place_among_successes(status).is_some_and(|place| place < window)
}

/// Whether a rollout by eviction is returning to the revision that last went out in full.
pub fn is_revert(status: &RolloutStatus) -> bool {
    status.current_revision.is_some() && status.current_revision == status.revision
}

/// Whether the template left `revision` before that had gone out in full.
pub fn is_abandoned(status: &RolloutStatus, revision: &str) -> bool {
    let is_wanted = [&status.revision, &status.current_revision]
        .iter()
        .any(|wanted| wanted.as_deref() == Some(revision));
    let entry = status.history.iter().find(|entry| entry.revision == revision);
    !is_wanted && entry.is_none_or(|entry| entry.outcome != Some(Outcome::Succeeded))
}

/// The reason for which `revision` failed, if that is the latest that the history tells.
pub fn latest_failure_of(status: &RolloutStatus, revision: &str) -> Option<Reason> {
    let entry = status.history.first().filter(|entry| entry.revision == revision)?;
    let has_failed = matches!(entry.outcome, Some(Outcome::Failed | Outcome::RolledBack));
    has_failed.then(|| entry.reason.as_str().into())
}

/// The revision that the set had when it was last at rest, if the history goes back that far.
pub fn last_at_rest(status: &RolloutStatus) -> Option<&str> {
    let mut entries = status.history.iter();
    let entry =
        entries.find(|entry| matches!(entry.outcome, Some(Outcome::Succeeded | Outcome::Untried)));
    entry.map(|entry| entry.revision.as_str())
}

/// How many revisions have succeeded since this one did.
pub fn place_among_successes(status: &RolloutStatus) -> Option<usize> {
    let key = success_key(status);
    status.record.succeeded.iter().position(|succeeded| *succeeded == key)
}

/// A revision's name holds only 32 bits of hash, so another template could be given the same one.
fn success_key(status: &RolloutStatus) -> String {
    format!("{}@{}", status.revision.as_deref().unwrap_or_default(), status.record.template_hash)
}

/// Ends the entry of a revision that a new template replaces. If that revision had failed, it no
/// longer counts as successful, however it fared before.
pub fn supersede(status: &mut RolloutStatus, now: Timestamp) {
    if let Some(entry) = status.history.first_mut()
        && entry.outcome.is_none()
    {
        entry.outcome = Some(Outcome::Superseded);
        entry.finished_at = Some(time::time(now));
    }
    if status.phase == Phase::Failed {
        let key = success_key(status);
        status.record.succeeded.retain(|succeeded| *succeeded != key);
    }
}

/// Makes the newest entry agree with the rest of the status, and adds it if it is not there.
pub fn update(status: &mut RolloutStatus, members: &Members, is_approved: bool) {
    let revision = status.revision.clone().unwrap_or_default();
    let is_listed = status.history.first().is_some_and(|entry| {
        let is_same_start = match status.phase {
            // A set that was created again around its pods runs what it ran before.
            Phase::Idle => entry.outcome == Some(Outcome::Succeeded),
            _ => entry.started_at == status.started_at,
        };
        entry.revision == revision && is_same_start
    });
    if !is_listed {
        let works = members.replicas() > 0 && members.first_unavailable().is_none();
        if status.phase == Phase::Idle && !works {
            return;
        }
        let (images, started_at) = (status.images.clone(), status.started_at.clone());
        status
            .history
            .insert(0, HistoryEntry { revision, images, started_at, ..Default::default() });
        status.history.truncate(HISTORY_LIMIT);
    }

    let (outcome, reason) = outcome(status);
    if outcome == Some(Outcome::Succeeded) {
        let key = success_key(status);
        status.record.succeeded.retain(|succeeded| *succeeded != key);
        status.record.succeeded.insert(0, key);
        status.record.succeeded.truncate(HISTORY_LIMIT);
    }
    let Some(entry) = status.history.first_mut() else { return };
    let now = time::time(members.now);
    if is_approved && (status.phase.is_active() || status.phase == Phase::Failed) {
        entry.approved_at.get_or_insert_with(|| now.clone());
    }
    // A revision that had ended before the history began did so at a time that nobody knows.
    let is_witnessed = is_listed || entry.started_at.as_ref() == Some(&now);
    if outcome.is_none() {
        entry.finished_at = None;
    } else if is_witnessed && entry.outcome.is_none() {
        entry.finished_at = Some(now);
    }
    (entry.outcome, entry.reason) = (outcome, reason);
}

/// How the revision has ended, and the reason if it failed.
fn outcome(status: &RolloutStatus) -> (Option<Outcome>, String) {
    let reason_of = |type_| {
        let condition = find_condition(&status.conditions, type_);
        condition.map(|condition| condition.reason.clone()).unwrap_or_default()
    };
    let is_rolled_back = Reason::from(reason_of("Ready").as_str()) == Reason::RolledBack;
    match status.phase {
        Phase::Progressing | Phase::Paused => (None, String::new()),
        Phase::Succeeded if status.allowance() == 0 => (Some(Outcome::Untried), String::new()),
        Phase::Idle | Phase::Succeeded => (Some(Outcome::Succeeded), String::new()),
        Phase::Failed if is_rolled_back => (Some(Outcome::RolledBack), reason_of("Failed")),
        Phase::Failed => (Some(Outcome::Failed), reason_of("Failed")),
    }
}
