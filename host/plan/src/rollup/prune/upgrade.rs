//! Keeps permissions until an upgrade is over, so that no old pod loses one that it still needs.

use std::fmt;

use kube_core::DynamicObject;
use trimtab_api::{
    StatusRollup, is_true,
    rollup::{RelatedObject, Source},
};
use trimtab_decision::conditions::Status;

use super::{PruningReads, Read, SourceProgress, describe, entry::recorded};
use crate::{
    accounts::{self, Account},
    health::WorkloadHealth,
    rollup::merge::sources,
};

/// What must happen before a permission is deleted. It prints as the end of "it is kept until …".
#[derive(Clone, Debug, PartialEq)]
pub enum Awaited {
    Ready,
    Version(String),
    LatestPolicy,
    /// A workload or a custom resource that has left the list must be gone.
    Deletion(String),
    /// An object of a source that is no workload must come to rest.
    Settled(String),
    RolledOut(String),
    RolledOutAt {
        workload: String,
        version: String,
    },
    PodGone(String),
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => write!(f, "the rollup is Ready"),
            Self::Version(version) => write!(f, "the rollup has reached the version {version}"),
            Self::LatestPolicy => write!(f, "the rollup is Ready under its latest policy"),
            Self::Deletion(object) => write!(f, "{object} is deleted"),
            Self::Settled(object) => write!(f, "{object} is available and not progressing"),
            Self::RolledOut(workload) => write!(f, "{workload} is rolled out"),
            Self::RolledOutAt { workload, version } => {
                write!(f, "{workload} is rolled out at the version {version}")
            }
            Self::PodGone(pod) => write!(f, "the pod {pod} is gone"),
        }
    }
}

/// What must happen before `object` is deleted, if anything. `departing_workload` is an object that
/// has left the list and may still have pods.
pub(super) fn awaited(
    rollup: &StatusRollup,
    object: &RelatedObject,
    departing_workload: Option<&RelatedObject>,
    observed: &PruningReads,
) -> Result<Option<Awaited>, Read> {
    if !accounts::is_permission(object) {
        return Ok(None);
    }
    // An account does not wait for the status, or a rollup with no sources could never prune one.
    if accounts::is_rbac(object)
        && let Some(awaited) = awaited_of_status(rollup, observed)?
    {
        return Ok(Some(awaited));
    }
    if let Some(workload) = departing_workload {
        return Ok(Some(Awaited::Deletion(describe(workload))));
    }
    // Ready is only a plugin's word, about what the watches had shown.
    match observed.sources.as_ref().ok_or(Read::Sources)? {
        SourceProgress::Unfinished(awaited) => Ok(Some(awaited.clone())),
        SourceProgress::Finished => awaited_of_pods(rollup, observed),
    }
}

/// What the rollup's status has yet to show, if anything.
fn awaited_of_status(
    rollup: &StatusRollup,
    observed: &PruningReads,
) -> Result<Option<Awaited>, Read> {
    let Some(status) = &rollup.status else {
        return Ok(Some(Awaited::Ready));
    };
    let is_current = status.observed_generation == rollup.metadata.generation;
    if !is_current || !is_true(&status.conditions, "Ready") {
        return Ok(Some(Awaited::Ready));
    }
    if let Some(version) = &rollup.spec.version
        && status.version.as_ref() != Some(version)
    {
        return Ok(Some(Awaited::Version(version.clone())));
    }
    let policy_stands = observed.policy_stands.ok_or(Read::Policy)?;
    Ok(if policy_stands { None } else { Some(Awaited::LatestPolicy) })
}

/// What an object of a source's kind and namespace has yet to do, if anything. It takes one object at
/// a time so that a long list need not be kept in memory.
pub fn awaited_of_source(
    rollup: &StatusRollup,
    source: &Source,
    object: &DynamicObject,
) -> Option<Awaited> {
    if !sources::selects(rollup, source, object) {
        return None;
    }
    let name = sources::describe(source, object);
    if !sources::is_workload(source) {
        let [available, progressing, ..] = sources::health_of_object(source, object).0;
        let is_down = source.critical && available.status == Status::False;
        let is_progressing = progressing.status == Status::True;
        return if is_down || is_progressing { Some(Awaited::Settled(name)) } else { None };
    }
    let workload = WorkloadHealth::new(&source.kind, object);
    if let Some(version) = &rollup.spec.version
        && !workload.has_reached(version)
    {
        return Some(Awaited::RolledOutAt { workload: name, version: version.clone() });
    }
    if workload.is_rolled_out() { None } else { Some(Awaited::RolledOut(name)) }
}

/// A pod that would lose permissions, and that no workload's counters show: one that is shutting
/// down, or one of a workload that is no source.
fn awaited_of_pods(
    rollup: &StatusRollup,
    observed: &PruningReads,
) -> Result<Option<Awaited>, Read> {
    let listed = rollup.spec.related_objects.as_deref().unwrap_or_default();
    let mut recorded_accounts = Vec::new();
    let mut leaving_accounts = Vec::new();
    let mut leaving_bindings = Vec::new();
    // The rollup's workloads are in the host's own cluster.
    for entry in recorded(rollup).iter().filter(|entry| entry.object.kubeconfig_secret.is_none()) {
        let object = &entry.object;
        let is_leaving = || entry.uid.is_some() && !listed.contains(object);
        if accounts::is_account(object) {
            recorded_accounts.push(Account::listed_as(object));
            if is_leaving() {
                leaving_accounts.push(Account::listed_as(object));
            }
        } else if accounts::is_binding(object) && is_leaving() {
            leaving_bindings.push(object.clone());
        }
    }

    let Some(bound_accounts) = &observed.bound_accounts else {
        return Err(Read::Bindings(leaving_bindings));
    };
    let Some(holders) = &observed.holders else {
        recorded_accounts.extend_from_slice(bound_accounts);
        return Err(Read::Holders(recorded_accounts));
    };
    let old_pod = holders
        .iter()
        .find(|holder| holder.is_stopping || leaving_accounts.contains(&holder.account));
    Ok(old_pod.map(|holder| Awaited::PodGone(holder.pod.clone())))
}
