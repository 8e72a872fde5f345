//! Merging a rollup's sources into its conditions and its version.
//!
//! ```text
//! ObservedSource ──judge──► JudgedSource ──request──► a plugin ──plan──► the status
//! ```

pub mod sources;
#[cfg(test)]
mod tests;

use trimtab_api::{DecidedBy, Reason, StatusRollup, is_true, rollup::RollupStatus};
use trimtab_decision::{
    Checked, Timestamp,
    conditions::{Condition, Conditions, HOST_TYPES, Merged, Request, STANDARD_TYPES, Status},
};

use self::sources::{JudgedSource, ObservedSource};
use super::{conditions_of, remove_condition, status_of};
use crate::{Cause, Plan, metadata, time};

/// Judges each source. `observed` is in the order of `spec.sources`.
pub fn judge(
    rollup: &StatusRollup,
    observed: Vec<ObservedSource>,
    now: Timestamp,
) -> Vec<JudgedSource> {
    let mut judged = Vec::new();
    for (level, (source, observed)) in (0..).zip(rollup.spec.sources.iter().zip(observed)) {
        judged.push(sources::judge(rollup, level, source, observed, now));
    }
    judged
}

/// What the plugin is asked. The decider fills in its context.
pub fn request(rollup: &StatusRollup, sources: &[JudgedSource]) -> Request {
    Request {
        context: Default::default(),
        rollup: metadata::meta(&rollup.metadata),
        sources: sources.iter().map(|source| source.for_plugin.clone()).collect(),
        previous: rollup.status.iter().flat_map(merged_conditions).collect(),
    }
}

/// The status that follows from the plugin's answer, or from the cause of there being none. Merging
/// writes nothing else, so the plan has no effects.
pub fn plan(
    rollup: &StatusRollup,
    sources: Vec<JudgedSource>,
    decided_by: Option<DecidedBy>,
    answer: Result<&Checked<Conditions>, &Cause>,
    now: Timestamp,
) -> Plan<RollupStatus> {
    let mut plan = Plan::new(RollupStatus { decided_by, sources: Vec::new(), ..status_of(rollup) });
    let mut version_awaits = None;
    for source in sources {
        plan.wake_by(source.wake_at);
        plan.status.sources.push(source.status);
        version_awaits = version_awaits.or(source.version_awaits);
    }
    match answer {
        Ok(answer) => {
            plan.wake_by(answer.why.recheck_at);
            set_merged(rollup, &mut plan.status, &answer.conditions, now);
        }
        Err(cause) => set_degraded(rollup, &mut plan.status, cause, now),
    }
    set_version(rollup, &mut plan.status, version_awaits, now);
    plan
}

/// The status after a pass that failed.
pub fn failed(rollup: &StatusRollup, cause: &Cause, now: Timestamp) -> RollupStatus {
    let mut status = status_of(rollup);
    set_degraded(rollup, &mut status, cause, now);
    status
}

/// The conditions in a status that came from a plugin, and not from the host.
pub(super) fn merged_conditions(status: &RollupStatus) -> impl Iterator<Item = Condition> {
    let merged = status.conditions.iter().filter(|condition| !is_host_type(&condition.type_));
    merged.map(|condition| Condition {
        type_: condition.type_.clone(),
        status: serde_json::from_value(condition.status.as_str().into()).unwrap_or_default(),
        reason: condition.reason.clone(),
        message: condition.message.clone(),
        since: time::timestamp(&condition.last_transition_time),
    })
}

fn is_host_type(type_: &str) -> bool {
    HOST_TYPES.contains(&type_)
}

/// Replaces the merged conditions. A type that the plugin no longer gives is removed.
fn set_merged(rollup: &StatusRollup, status: &mut RollupStatus, merged: &[Merged], now: Timestamp) {
    status.observed_generation = rollup.metadata.generation;
    status
        .conditions
        .retain(|old| is_host_type(&old.type_) || merged.iter().any(|new| new.type_ == old.type_));
    conditions_of(rollup, status, now).set_merged(merged);
}

/// Makes Degraded say why there is no answer. The other conditions stay as they were, or are Unknown
/// if there never was one.
fn set_degraded(rollup: &StatusRollup, status: &mut RollupStatus, cause: &Cause, now: Timestamp) {
    let reason = cause.reason.as_str();
    let mut merged: Vec<_> = merged_conditions(status)
        .map(|old| Merged::new(&old.type_, old.status, &old.reason, &old.message))
        .collect();
    if merged.is_empty() {
        for (type_, _) in STANDARD_TYPES {
            merged.push(Merged::new(type_, Status::Unknown, reason, ""));
        }
    }
    merged.retain(|condition| condition.type_ != "Degraded");
    merged.push(Merged::new("Degraded", Status::True, reason, &cause.message));
    set_merged(rollup, status, &merged, now);
}

/// Publishes `spec.version` once no source is behind it and the rollup is Available. A version that
/// was reached stays reached, whatever happens to the sources afterwards.
fn set_version(
    rollup: &StatusRollup,
    status: &mut RollupStatus,
    mut awaits: Option<String>,
    now: Timestamp,
) {
    let Some(version) = &rollup.spec.version else {
        status.version = None;
        remove_condition(status, "VersionReached");
        return;
    };
    if awaits.is_none() && !is_true(&status.conditions, "Available") {
        awaits = Some("the rollup is not Available".into());
    }
    match awaits {
        Some(awaits) if status.version.as_ref() != Some(version) => {
            let message = format!("waiting for {version}: {awaits}");
            let pending = Cause::new(Reason::VersionPending, message);
            conditions_of(rollup, status, now).set("VersionReached", false, &pending);
        }
        _ => {
            status.version = Some(version.clone());
            let reached = Cause::new(Reason::VersionReached, "");
            conditions_of(rollup, status, now).set("VersionReached", true, &reached);
        }
    }
}
