//! How the state of a driver, and the health of its workloads, show in its status.

use std::sync::Arc;

use kube_core::DynamicObject;
use trimtab_api::{
    Reason, StorageDriver,
    driver::{DriverStatus, Installed, Phase},
};
use trimtab_decision::{Timestamp, conditions::Status};

use super::{
    apply::run_once,
    entry,
    stamp::{Extras, Stamp},
};
use crate::{
    Cause, Plan,
    conditions::{Conditions, Health},
    health::{
        HealthConditions, HealthRules, ProgressTimers, RolledOut, WorkloadHealth,
        troubled::{PodIndex, TroubledPod},
    },
};

/// A workload that makes no progress for this long makes its driver Degraded.
const HUNG_AFTER_SECONDS: i32 = 600;
/// The condition that is there while hand edits are tolerated.
const HAND_EDITED: &str = "HandEdited";

/// Where a pass leaves a driver. With a phase of None, the phase stays as it was.
#[derive(Clone, Debug, PartialEq)]
pub enum DriverState {
    /// Every manifest is applied, and the workloads tell the rest.
    Running,
    /// Nothing is wanted of the driver, so nothing is wrong with it.
    AtRest(Option<Phase>, Cause),
    /// The driver waits for something that will come.
    Waiting(Option<Phase>, Cause),
    /// The driver needs a person.
    Degraded(Option<Phase>, Cause),
}

impl DriverState {
    pub fn is_at_rest(&self) -> bool {
        matches!(self, Self::AtRest(..))
    }

    /// Whether something is wrong or awaited, which no watch may tell the end of.
    pub fn needs_retry(&self) -> bool {
        matches!(self, Self::Waiting(..) | Self::Degraded(..))
    }

    fn phase(&self) -> Option<Phase> {
        match self {
            Self::Running => Some(Phase::Running),
            Self::AtRest(phase, _) | Self::Waiting(phase, _) | Self::Degraded(phase, _) => *phase,
        }
    }
}

/// One of a driver's workloads, as the watches have it.
#[derive(Clone, Debug)]
pub struct WatchedWorkload {
    pub entry: Installed,
    /// It is `Ok(None)` if the workload does not exist.
    pub object: Result<Option<Arc<DynamicObject>>, Cause>,
    /// The troubled pods in the workload's namespace.
    pub pods: Vec<Arc<TroubledPod>>,
}

/// The entries whose health [`plan`] needs to know. A driver at rest has none.
pub fn workloads_to_watch<'a>(status: &'a DriverStatus, state: &DriverState) -> Vec<&'a Installed> {
    if state.is_at_rest() {
        return Vec::new();
    }
    let entries = status.related_objects.iter();
    entries.filter(|entry| WorkloadHealth::is_kind(&entry.api_version, &entry.kind)).collect()
}

/// The status at the end of a pass. The plan has no effects, because those have been carried out.
pub fn plan(
    driver: &StorageDriver,
    status: DriverStatus,
    state: &DriverState,
    workloads: &[WatchedWorkload],
    now: Timestamp,
) -> Plan<DriverStatus> {
    let mut plan = Plan::new(status);
    let mut health = None;
    if !state.is_at_rest() {
        let mut timers = ProgressTimers::new(&plan.status.timers, now, HUNG_AFTER_SECONDS);
        let mut rolled_out = RolledOut::new(&plan.status.rolled_out);
        let mut each = Vec::new();
        for workload in workloads {
            let health = health_of(workload, &mut timers, &mut rolled_out);
            each.push((entry::describe(&workload.entry), health));
        }
        for job in &plan.status.related_objects {
            if let Some(cause) = run_once::failure(job) {
                each.push((
                    entry::describe(job),
                    with_true(HealthConditions::healthy(), "Degraded", &cause),
                ));
            }
        }
        plan.status.rolled_out = rolled_out.finish();
        (plan.status.timers, plan.wake_at) = timers.stop();
        if !plan.status.related_objects.is_empty() {
            health = Some(HealthConditions::worst_of(each));
        }
    }
    set_conditions(driver, &mut plan.status, state, health, now);
    plan
}

/// The status after a pass that failed, which knows nothing of the workloads.
pub fn after_failure(
    driver: &StorageDriver,
    mut status: DriverStatus,
    cause: Cause,
    now: Timestamp,
) -> DriverStatus {
    let is_installed = !status.related_objects.is_empty();
    let health = if is_installed { Some(HealthConditions::unknown(&cause)) } else { None };
    set_conditions(driver, &mut status, &DriverState::Degraded(None, cause), health, now);
    status
}

fn health_of(
    workload: &WatchedWorkload,
    timers: &mut ProgressTimers,
    rolled_out: &mut RolledOut,
) -> HealthConditions {
    match &workload.object {
        Ok(Some(object)) => WorkloadHealth::new(&workload.entry.kind, object).judge(
            &PodIndex::new(&workload.pods),
            timers,
            rolled_out,
            HealthRules::default(),
        ),
        Ok(None) => unavailable(&Cause::new(Reason::NotFound, "it does not exist yet")),
        Err(cause) => HealthConditions::unknown(cause),
    }
}

/// `workloads` is None if nothing is installed.
fn set_conditions(
    driver: &StorageDriver,
    status: &mut DriverStatus,
    state: &DriverState,
    mut workloads: Option<HealthConditions>,
    now: Timestamp,
) {
    if state.phase() == Some(Phase::Installing) {
        // Half an install is not available, however well its first parts do.
        workloads = None;
    }
    let health = match state {
        DriverState::Running => workloads.unwrap_or_else(|| {
            unavailable(&Cause::new(Reason::NoManifests, "the manifests hold no object"))
        }),
        DriverState::AtRest(_, cause) => with_true(HealthConditions::healthy(), "Available", cause),
        DriverState::Waiting(_, cause) => {
            with_true(workloads.unwrap_or_else(|| unavailable(cause)), "Progressing", cause)
        }
        DriverState::Degraded(_, cause) => {
            with_true(workloads.unwrap_or_else(|| unavailable(cause)), "Degraded", cause)
        }
    };

    let generation = driver.metadata.generation;
    status.phase = state.phase().or(status.phase);
    status.observed_generation = generation;
    let hand_edits = hand_edits(status);
    if hand_edits.is_none() {
        status.conditions.retain(|condition| condition.type_ != HAND_EDITED);
    }
    let mut conditions = Conditions { list: &mut status.conditions, generation, now };
    conditions.set_merged(&health.0);
    if let Some(cause) = &hand_edits {
        conditions.set(HAND_EDITED, true, cause);
    }
    if let DriverState::Waiting(_, cause) = state {
        // What the driver waits for matters more than how its pods are.
        conditions.set_health(Health::Reconciling, cause);
    }
}

/// Names the objects whose hand edits stay for now, if there are any.
fn hand_edits(status: &DriverStatus) -> Option<Cause> {
    let mut edited = Vec::new();
    for entry in &status.related_objects {
        if let Some(Stamp::Applied { extras: Extras::Tolerated(_), .. }) = Stamp::of(entry) {
            let fields = entry.hand_edits.join(", ");
            edited.push(format!("{} {fields}", entry::describe(entry)).trim_end().to_owned());
        }
    }
    if edited.is_empty() {
        return None;
    }
    let message =
        format!("these edits go at the next change of the manifests: {}", edited.join("; "));
    Some(Cause::new(Reason::HandEdited, message))
}

fn unavailable(Cause { reason, message }: &Cause) -> HealthConditions {
    HealthConditions::healthy().with("Available", Status::False, reason.as_str(), message)
}

fn with_true(health: HealthConditions, type_: &str, cause: &Cause) -> HealthConditions {
    health.with(type_, Status::True, cause.reason.as_str(), &cause.message)
}
