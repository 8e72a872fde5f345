//! How each state of a driver shows in its conditions.

use trimtab_api::{
    Reason, StorageDriver,
    driver::{DriverStatus, Phase},
};
use trimtab_decision::conditions::Status;
use trimtab_plan::{Cause, conditions::Conditions, health::HealthConditions};
use trimtab_runtime::clock;

pub enum State {
    /// Every manifest is applied, and the workloads tell the rest.
    Running,
    /// Nothing is wanted of the driver, so nothing is wrong with it.
    AtRest(Option<Phase>, Cause),
    /// Waiting for something that will come.
    Waiting(Option<Phase>, Cause),
    /// Needs a person.
    Troubled(Option<Phase>, Cause),
}

impl State {
    /// `workloads` is None if nothing is installed. A phase of None stays as it was.
    pub fn show(
        &self,
        driver: &StorageDriver,
        status: &mut DriverStatus,
        workloads: Option<HealthConditions>,
    ) {
        let is_installing = matches!(
            self,
            Self::Waiting(Some(Phase::Installing), _) | Self::Troubled(Some(Phase::Installing), _)
        );
        let workloads = |Cause { reason, message }: &Cause| {
            // Half an install is not available, however well its first parts do.
            workloads.clone().filter(|_| !is_installing).unwrap_or_else(|| {
                HealthConditions::healthy().with("Available", Status::False, reason.as_str(), message)
            })
        };
        let raise = |type_, cause: &Cause| {
            workloads(cause).with(type_, Status::True, cause.reason.as_str(), &cause.message)
        };
        let (phase, verdict) = match self {
            Self::Running => (
                Some(Phase::Running),
                workloads(&Cause::new(Reason::NoManifests, "the manifests hold no object")),
            ),
            Self::AtRest(phase, cause) => (
                *phase,
                HealthConditions::healthy().with(
                    "Available",
                    Status::True,
                    cause.reason.as_str(),
                    &cause.message,
                ),
            ),
            Self::Waiting(phase, cause) => (*phase, raise("Progressing", cause)),
            Self::Troubled(phase, cause) => (*phase, raise("Degraded", cause)),
        };
        (status.phase, status.observed_generation) =
            (phase.or(status.phase), driver.metadata.generation);
        let mut conditions = Conditions {
            list: &mut status.conditions,
            generation: driver.metadata.generation,
            now: clock::now(),
        };
        conditions.set_merged(&verdict.0);
        if let Self::Waiting(_, cause) = self {
            // What it waits for matters more than how its pods are.
            conditions.set_health(trimtab_plan::conditions::Health::Reconciling, cause);
        }
    }
}
