//! From the objects that a source matches to what the plugin is told of it.

use std::sync::Arc;

use kube_core::DynamicObject;
use trimtab_api::{
    Reason, StatusRollup,
    rollup::{Source, SourceCondition, SourceStatus},
};
use trimtab_decision::{
    Timestamp,
    conditions::{self, Merged, Status},
};

use crate::{
    Cause,
    health::{
        self, HealthConditions, HealthRules, ProgressTimers, RolledOut, WorkloadHealth,
        troubled::{PodIndex, PodSelector, TroubledPod},
    },
    metadata,
    selection::Selection,
    time,
};

/// How many of a source's latest changes its status has room for.
const CHANGES_KEPT: usize = 10;

/// Every object of a watch, or why that is not known.
pub type Snapshot<K = DynamicObject> = Result<Vec<Arc<K>>, Cause>;

/// What the watches show for one source.
pub struct ObservedSource {
    /// The objects that the source selects, and perhaps others of their kind and namespace.
    pub objects: Snapshot,
    /// The troubled pods in its namespace. It is empty unless the source [`is_workload`].
    pub pods: Snapshot<TroubledPod>,
}

/// The health of one source, in the forms that the plugin and the status need.
pub struct JudgedSource {
    pub(super) for_plugin: conditions::Source,
    pub(super) status: SourceStatus,
    /// When its health may change although its objects do not.
    pub(super) wake_at: Option<Timestamp>,
    /// Why `spec.version` is not reached, as far as this source goes.
    pub(super) version_awaits: Option<String>,
}

/// Whether a source is judged by its counters and pods, and not by its own conditions.
pub fn is_workload(source: &Source) -> bool {
    WorkloadHealth::is_kind(&source.api_version, &source.kind)
}

/// Whether the source takes in an object of its kind and namespace. A rollup is never its own source.
pub fn selects(rollup: &StatusRollup, source: &Source, object: &DynamicObject) -> bool {
    object.metadata.uid != rollup.metadata.uid && selection(source).includes(&object.metadata)
}

/// Which objects of its kind and namespace the source means.
pub fn selection(source: &Source) -> Selection {
    match (&source.object_name, &source.selector) {
        (Some(name), _) => Selection::Name(name.clone()),
        (None, Some(selector)) => Selection::Labels(selector.clone()),
        (None, None) => Selection::All,
    }
}

/// The pods of each of the source's workloads among `objects`.
pub fn pod_selectors(source: &Source, objects: &Snapshot) -> Arc<[PodSelector]> {
    let selection = selection(source);
    let selected = objects.iter().flatten().filter(|object| selection.includes(&object.metadata));
    selected.filter_map(|workload| PodSelector::of(workload)).collect()
}

/// Names one of a source's objects, as in `Deployment shop/web`.
pub fn describe(source: &Source, object: &DynamicObject) -> String {
    format!("{} {}", source.kind, metadata::path(&object.metadata))
}

/// Judges the source at position `level` of the rollup's spec.
pub(super) fn judge(
    rollup: &StatusRollup,
    level: u32,
    source: &Source,
    observed: ObservedSource,
    now: Timestamp,
) -> JudgedSource {
    let mut all_stored = rollup.status.iter().flat_map(|status| &status.sources);
    let stored = all_stored.find(|old| old.name == source.name).cloned().unwrap_or_default();
    let selected = observed.objects.and_then(|all| select(rollup, source, all));

    let mut timers = ProgressTimers::new(&stored.timers, now, rollup.spec.hung_after_seconds);
    let mut rolled_out = RolledOut::new(&stored.rolled_out);
    let pods = observed.pods.as_deref().map(PodIndex::new);
    let health = match &selected {
        Ok(objects) => health_of_all(source, objects, |object| {
            health_of_one(source, object, &pods, &mut timers, &mut rolled_out)
        }),
        Err(cause) => HealthConditions::unknown(cause),
    };
    // A source that cannot be read for a while has had no new rollout for that.
    let rolled_out = if selected.is_ok() { rolled_out.finish() } else { stored.rolled_out.clone() };
    let (timers, wake_at) = timers.stop();
    let version = rollup.spec.version.as_deref();
    let version_awaits = version.and_then(|version| why_behind(source, &selected, version));

    let mut reported = Vec::from(health.0);
    if !source.critical {
        reported.retain(|condition| condition.type_ != "Available");
    }
    let objects = selected.unwrap_or_default();
    let mut status = SourceStatus { objects: objects.len() as i64, timers, rolled_out, ..stored };
    status.name.clone_from(&source.name);
    let conditions = record_conditions(&mut status, reported, now);
    let for_plugin = conditions::Source {
        name: source.name.clone(),
        level,
        critical: source.critical,
        objects: objects.iter().map(|object| metadata::meta(&object.metadata)).collect(),
        conditions,
        changes: status.changes.iter().map(time::timestamp).collect(),
    };
    JudgedSource { for_plugin, status, wake_at, version_awaits }
}

/// The objects that the source selects. It is an error if there is none.
fn select(rollup: &StatusRollup, source: &Source, mut all: Vec<Arc<DynamicObject>>) -> Snapshot {
    all.retain(|object| selects(rollup, source, object));
    if !all.is_empty() {
        return Ok(all);
    }
    let mut message = match &source.object_name {
        Some(name) => format!("there is no {} named {name}", source.kind),
        None => format!("there is no {} that matches the selector", source.kind),
    };
    if let Some(namespace) = &source.namespace {
        message += &format!(" in {namespace}");
    }
    Err(Cause::new(Reason::NotFound, message))
}

fn health_of_all(
    source: &Source,
    objects: &[Arc<DynamicObject>],
    mut health_of: impl FnMut(&DynamicObject) -> HealthConditions,
) -> HealthConditions {
    let mut health_of = |object: &DynamicObject| {
        let health = health_of(object);
        if source.critical { health } else { health.degraded_if_down() }
    };
    // The messages of an object that the source names are passed on as they are.
    if let [only] = objects
        && source.object_name.is_some()
        && !is_workload(source)
    {
        return health_of(only);
    }
    let named = objects.iter().map(|object| (describe(source, object), health_of(object)));
    HealthConditions::worst_of(named.collect())
}

/// The health of an object of a source that is no workload.
pub fn health_of_object(source: &Source, object: &DynamicObject) -> HealthConditions {
    health::of_object(&source.api_version, &source.kind, object, HealthRules::of(source))
}

fn health_of_one(
    source: &Source,
    object: &DynamicObject,
    pods: &Result<PodIndex, &Cause>,
    timers: &mut ProgressTimers,
    rolled_out: &mut RolledOut,
) -> HealthConditions {
    if !is_workload(source) {
        return health_of_object(source, object);
    }
    let workload = WorkloadHealth::new(&source.kind, object);
    let no_pods = PodIndex::new(&[]);
    let known_pods = pods.as_ref().unwrap_or(&no_pods);
    let health = workload.judge(known_pods, timers, rolled_out, HealthRules::of(source));
    match pods {
        // Something is amiss, and without the pods a crash loop cannot be ruled out.
        Err(cause) if !workload.is_at_rest() => {
            health.with_reason("Degraded", Status::True, &cause.reason, &cause.message)
        }
        _ => health,
    }
}

/// Why the source keeps the rollup from reaching `version`, if it does. Only workloads carry a
/// version, but any source must exist.
fn why_behind(source: &Source, selected: &Snapshot, version: &str) -> Option<String> {
    match selected {
        Err(cause) => Some(cause.message.clone()),
        Ok(objects) if is_workload(source) => {
            let behind = objects
                .iter()
                .find(|object| !WorkloadHealth::new(&source.kind, object).has_reached(version))?;
            let name = describe(source, behind);
            Some(format!("{name} does not carry it, or is not fully rolled out"))
        }
        Ok(_) => None,
    }
}

/// Replaces the conditions in `status`, and returns them as the plugin sees them. Each is dated by
/// when the host first saw its status, because other controllers' times may be missing or ahead.
fn record_conditions(
    status: &mut SourceStatus,
    reported: Vec<Merged>,
    now: Timestamp,
) -> Vec<conditions::Condition> {
    let stored = std::mem::take(&mut status.conditions);
    let mut has_changed = false;
    let mut dated = Vec::new();
    for Merged { type_, status: value, reason, message } in reported {
        let text = format!("{value:?}");
        let since = match stored.iter().find(|old| old.type_ == type_) {
            Some(old) if old.status == text => time::timestamp(&old.since),
            Some(_) => {
                has_changed = true;
                now
            }
            None => now,
        };
        status.conditions.push(SourceCondition {
            type_: type_.clone(),
            status: text,
            since: time::time(since),
        });
        dated.push(conditions::Condition { type_, status: value, reason, message, since });
    }
    if has_changed {
        status.changes.push(time::time(now));
    }
    let surplus = status.changes.len().saturating_sub(CHANGES_KEPT);
    status.changes.drain(..surplus);
    dated
}
