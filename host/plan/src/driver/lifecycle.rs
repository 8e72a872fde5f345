//! Whether a driver is installed, removed or left alone. Its spec speaks first, and then its plugin.

use kube_core::{ObjectMeta, ResourceExt};
use trimtab_api::{
    Reason, StorageDriver,
    driver::{DriverStatus, Fate, ManagementState, Phase},
};
use trimtab_decision::{
    Checked,
    driver::{Cluster, Driver, DriverStart, Registration, Request, Verdict},
};

use super::{FINALIZER, entry, facts::ClusterFacts, registration, status::DriverState};
use crate::{Cause, metadata};

/// What one pass does with a driver's objects.
#[derive(Clone, Debug, PartialEq)]
pub enum DriverStep {
    /// Leave the objects as they are, and show this state.
    Report(DriverState),
    /// Apply the manifests, and prune what has left them.
    Install,
    /// Delete every object unless the driver is in use, and then show `afterwards`.
    Remove { afterwards: DriverState },
}

/// What the plugin is told of the cluster.
#[derive(Clone, Debug)]
pub struct ClusterObservation {
    pub facts: ClusterFacts,
    pub kubernetes_version: String,
    /// The CSIDriver that has the driver's name, if there is one.
    pub csi_driver: Option<ObjectMeta>,
    /// The objects that use the driver. None if the watches cannot tell.
    pub users: Option<Vec<String>>,
}

/// Whether the StorageDriver should carry [`FINALIZER`].
pub fn needs_finalizer(driver: &StorageDriver) -> bool {
    driver.spec.when_deleted == Fate::Remove
        && driver.spec.management_state != ManagementState::Unmanaged
}

/// Whether the StorageDriver is being deleted and leaves its objects behind. Kubernetes lets no
/// finalizer be added to it by then.
pub fn is_abandoned(driver: &StorageDriver) -> bool {
    let has_finalizer = driver.finalizers().iter().any(|name| name == FINALIZER);
    is_deleted(driver) && !(needs_finalizer(driver) && has_finalizer)
}

/// Whether the StorageDriver is being deleted, and its finalizer has nothing more to wait for.
pub fn is_finalized(driver: &StorageDriver, state: &DriverState) -> bool {
    is_deleted(driver) && state.is_at_rest()
}

fn is_deleted(driver: &StorageDriver) -> bool {
    driver.metadata.deletion_timestamp.is_some()
}

/// The step that the StorageDriver itself calls for. None leaves it to the plugin.
pub fn step_from_spec(driver: &StorageDriver) -> Option<DriverStep> {
    match driver.spec.management_state {
        ManagementState::Unmanaged => {
            let cause = Cause::new(Reason::Unmanaged, "the host leaves the driver alone");
            Some(DriverStep::Report(DriverState::AtRest(None, cause)))
        }
        ManagementState::Managed if !is_deleted(driver) => None,
        ManagementState::Managed | ManagementState::Removed => {
            let cause = Cause::new(Reason::Removed, "the driver is not installed");
            Some(DriverStep::Remove {
                afterwards: DriverState::AtRest(Some(Phase::Removed), cause),
            })
        }
    }
}

/// The question for the plugin.
pub fn request(
    driver: &StorageDriver,
    status: &DriverStatus,
    cluster: &ClusterObservation,
) -> Request {
    Request {
        context: Default::default(),
        driver: Driver {
            meta: metadata::meta(&driver.metadata),
            platforms: driver.spec.platforms.clone(),
            required_gate: driver.spec.required_gate.clone(),
            skip_when: driver.spec.skip_when.clone().into_iter().collect(),
        },
        cluster: Cluster {
            kubernetes_version: cluster.kubernetes_version.clone(),
            ..cluster.facts.cluster.clone()
        },
        registration: registration(driver, status, cluster),
        installed: !status.related_objects.is_empty(),
        in_use: cluster.users.as_ref().is_none_or(|users| !users.is_empty()),
    }
}

fn registration(
    driver: &StorageDriver,
    status: &DriverStatus,
    cluster: &ClusterObservation,
) -> Registration {
    let Some(csi_driver) = &cluster.csi_driver else { return Registration::Absent };
    let is_recorded =
        status.related_objects.iter().any(|entry| entry.uid == csi_driver.uid && !entry.foreign);
    if driver.spec.adopt
        || entry::has_our_mark(csi_driver)
        || is_recorded
        || registration::is_recorded(status, csi_driver)
    {
        Registration::Ours
    } else {
        Registration::Foreign
    }
}

/// The step that follows from the plugin's answer to [`request`], or from the lack of one.
pub fn step_from_answer(
    driver: &StorageDriver,
    status: &DriverStatus,
    cluster: &ClusterObservation,
    answer: &Result<Checked<DriverStart>, Cause>,
) -> DriverStep {
    let answer = match answer {
        Ok(answer) => answer,
        Err(cause) => {
            let is_conflict = cause.reason == Reason::AnswerRejected
                && registration(driver, status, cluster) == Registration::Foreign;
            let phase = if is_conflict { Some(Phase::Conflict) } else { None };
            return DriverStep::Report(DriverState::Degraded(phase, cause.clone()));
        }
    };
    let why = |otherwise| Cause::from_plugin(&answer.why, otherwise);
    match answer.verdict {
        Verdict::Run => DriverStep::Install,
        Verdict::Skip => step_for_skip(driver, status, &cluster.facts, why(Reason::Skip)),
        Verdict::Hold => DriverStep::Report(DriverState::Waiting(None, why(Reason::Hold))),
        Verdict::Conflict => {
            DriverStep::Report(DriverState::Degraded(Some(Phase::Conflict), why(Reason::Conflict)))
        }
    }
}

fn step_for_skip(
    driver: &StorageDriver,
    status: &DriverStatus,
    facts: &ClusterFacts,
    why: Cause,
) -> DriverStep {
    let skipped = |addition: &str| {
        let cause = Cause::new(why.reason.clone(), format!("{}{addition}", why.message));
        DriverState::AtRest(Some(Phase::Skipped), cause)
    };
    if status.related_objects.is_empty() {
        return DriverStep::Report(skipped(""));
    }
    if driver.spec.when_skipped == Fate::Retain {
        return DriverStep::Report(skipped("; what is installed is retained"));
    }
    match facts.doubt_for(driver.spec.required_gate.as_deref()) {
        Some(doubt) => DriverStep::Report(skipped(&format!("; nothing is removed while {doubt}"))),
        None => DriverStep::Remove { afterwards: skipped("") },
    }
}
