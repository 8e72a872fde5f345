//! From the objects that a source matches to what the plugin is told of it. No I/O.

use std::sync::Arc;

use kube::{ResourceExt, api::DynamicObject};
use trimtab_api::{
    Reason, StatusRollup,
    rollup::{Source, SourceCondition, SourceStatus},
};
use trimtab_decision::{Timestamp, conditions};
use trimtab_plan::{
    Cause,
    health::{HealthConditions, ProgressTimers, WorkloadHealth},
    metadata, time,
};
use trimtab_runtime::clock;

const CHANGES_KEPT: usize = 10;

/// Every object of a watch, or why that is not known.
pub type Snapshot = Result<Vec<Arc<DynamicObject>>, Cause>;

pub struct Judged {
    pub for_plugin: conditions::Source,
    pub status: SourceStatus,
    pub wake_at: Option<Timestamp>,
    /// Why `spec.version` is not reached, as far as this source goes.
    pub version_awaits: Option<String>,
}

pub fn judge(
    rollup: &StatusRollup,
    level: u32,
    source: &Source,
    objects: Snapshot,
    pods: &Snapshot,
    now: Timestamp,
) -> Judged {
    let stored =
        rollup.status.iter().flat_map(|status| &status.sources).find(|old| old.name == source.name);
    let mut watch = ProgressTimers::new(
        stored.map_or(&[], |old| &old.timers),
        now,
        rollup.spec.hung_after_seconds,
    );
    let is_workload = WorkloadHealth::is_kind(&source.api_version, &source.kind);
    let objects = objects.and_then(|all| matching(rollup, source, all));
    let name_of =
        |object: &DynamicObject| format!("{} {}", source.kind, metadata::path(&object.metadata));

    let mut judge_one = |object: &DynamicObject| {
        if !is_workload {
            return HealthConditions::of_object(object);
        }
        let verdict = WorkloadHealth::new(&source.kind, object)
            .judge(pods.iter().flatten().map(Arc::as_ref), &mut watch);
        match pods {
            // Something is amiss, and a crash loop cannot be ruled out.
            Err(Cause { reason, message }) if verdict != HealthConditions::healthy() => {
                verdict.with("Degraded", true.into(), reason.as_str(), message)
            }
            _ => verdict,
        }
    };
    let verdict = match objects.as_deref() {
        Err(cause) => HealthConditions::unknown(cause),
        Ok([only]) if !is_workload && source.object_name.is_some() => judge_one(only),
        Ok(objects) => HealthConditions::worst_of(
            objects.iter().map(|object| (name_of(object), judge_one(object))).collect(),
        ),
    };
    let version_awaits = rollup.spec.version.as_ref().and_then(|version| match &objects {
        Err(cause) => Some(cause.message.clone()),
        Ok(objects) => {
            let behind = objects.iter().find(|object| {
                is_workload && !WorkloadHealth::new(&source.kind, object).has_reached(version)
            })?;
            Some(format!("{} does not carry it, or is not fully rolled out", name_of(behind)))
        }
    });

    let objects = objects.unwrap_or_default();
    let (timers, wake_at) = watch.stop();
    let mut status = SourceStatus {
        name: source.name.clone(),
        objects: objects.len() as i64,
        conditions: Vec::new(),
        changes: stored.map(|old| old.changes.clone()).unwrap_or_default(),
        timers,
    };
    let said =
        verdict.0.into_iter().filter(|condition| source.critical || condition.type_ != "Available");
    let conditions = date(said, stored, &mut status, now);
    let for_plugin = conditions::Source {
        name: source.name.clone(),
        level,
        critical: source.critical,
        objects: objects.iter().map(|object| metadata::meta(&object.metadata)).collect(),
        conditions,
        changes: status.changes.iter().map(time::timestamp).collect(),
    };
    Judged { for_plugin, status, wake_at, version_awaits }
}

/// Whether the source takes in an object of its kind and namespace.
pub fn selects(rollup: &StatusRollup, source: &Source, object: &DynamicObject) -> bool {
    object.metadata.uid != rollup.metadata.uid
        && source
            .object_name
            .as_ref()
            .is_none_or(|name| object.metadata.name.as_ref() == Some(name))
        && source.selector.as_ref().is_none_or(|selector| selector.matches(object.labels()))
}

fn matching(rollup: &StatusRollup, source: &Source, mut all: Vec<Arc<DynamicObject>>) -> Snapshot {
    all.retain(|object| selects(rollup, source, object));
    if !all.is_empty() {
        return Ok(all);
    }
    let which = source
        .object_name
        .as_ref()
        .map_or("that matches the selector".into(), |name| format!("named {name}"));
    let place =
        source.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    Err(Cause::new(Reason::NotFound, format!("there is no {} {which}{place}", source.kind)))
}

/// Dates each condition by when we first saw its status: others' times may be missing or ahead.
fn date(
    said: impl Iterator<Item = conditions::Merged>,
    stored: Option<&SourceStatus>,
    status: &mut SourceStatus,
    now: Timestamp,
) -> Vec<conditions::Condition> {
    let mut has_changed = false;
    let dated = said.map(|conditions::Merged { type_, status: value, reason, message }| {
        let word = format!("{value:?}");
        let old = stored.iter().flat_map(|old| &old.conditions).find(|old| old.type_ == type_);
        has_changed |= old.is_some_and(|old| old.status != word);
        let since =
            old.filter(|old| old.status == word).map_or(now, |old| time::timestamp(&old.since));
        status.conditions.push(SourceCondition {
            type_: type_.clone(),
            status: word,
            since: time::time(since),
        });
        conditions::Condition { type_, status: value, reason, message, since }
    });
    let dated = dated.collect();
    status.changes.extend(has_changed.then(|| time::time(now)));
    status.changes.drain(..status.changes.len().saturating_sub(CHANGES_KEPT));
    dated
}
