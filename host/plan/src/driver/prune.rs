//! Pruning what has left the manifests, unless a driver that is in use needs it.

use std::collections::BTreeSet;

use trimtab_api::{
    Reason, StorageDriver,
    driver::{DriverStatus, Installed, Phase},
};

use super::{
    DROP,
    deletion::DeletionPlan,
    entry::{self, LiveObject},
    manifests::Stage,
    permissions::{self, Permission},
    replacement::{self, Kept, VitalObject},
    status::DriverState,
    usage::{self, Blockers},
};
use crate::{Cause, accounts, inventory};

/// The inventory of a driver whose manifests are all applied, split into what stays and what leaves.
/// Its methods say what has to be read for [`DriverPruning::plan`].
#[derive(Clone, Debug)]
pub struct DriverPruning<'a> {
    driver: &'a StorageDriver,
    status: DriverStatus,
    staying: Vec<Installed>,
    leaving: Vec<Installed>,
}

/// What was read of a driver's use, before a pruning.
#[derive(Debug)]
pub enum DriverUse {
    /// Nothing was read, because the pruning does not [depend on it](DriverPruning::depends_on_usage).
    Irrelevant,
    Unused,
    /// The driver is in use, or may be.
    InUse {
        blockers: Blockers,
        objects: Result<PruningObjects, Cause>,
    },
}

/// The objects that a [`DriverPruning`] asks for, apart from those that are gone. They must come from the
/// API server, because a watch may show a replacement as it no longer is.
#[derive(Debug, Default)]
pub struct PruningObjects {
    /// The objects of [`DriverPruning::leaving_vital`].
    pub vital: Vec<VitalObject>,
    /// The kinds that [`DriverPruning::staying_custom_resources`] own. They matter only if one of `vital`
    /// owns something.
    pub kinds_owned_by_staying: BTreeSet<String>,
    /// The objects of [`DriverPruning::staying_workloads`].
    pub workloads: Vec<LiveObject>,
    /// The objects of [`DriverPruning::staying_bindings`].
    pub bindings: Vec<LiveObject>,
    /// The objects of [`DriverPruning::leaving_permissions`].
    pub permissions: Vec<Permission>,
}

impl<'a> DriverPruning<'a> {
    pub(super) fn new(
        driver: &'a StorageDriver,
        status: DriverStatus,
        staying: Vec<Installed>,
    ) -> Self {
        let leaving = inventory::leaving(&status.related_objects, &staying);
        Self { driver, status, staying, leaving }
    }

    /// Whether anything leaves that a driver in use might need. If not, nothing has to be read.
    pub fn depends_on_usage(&self) -> bool {
        self.leaving.iter().any(may_be_needed)
    }

    /// The names by which volumes may use the driver, those of the CSIDrivers that leave among them.
    pub fn registered_names(&self) -> Vec<String> {
        usage::registered_names(self.driver, &self.status)
    }

    /// The workloads, CSIDrivers and custom resources that leave.
    pub fn leaving_vital(&self) -> Vec<&Installed> {
        self.leaving.iter().filter(|entry| may_be_vital(entry)).collect()
    }

    /// The accounts, roles and bindings that leave without the administrator's consent.
    pub fn leaving_permissions(&self) -> Vec<&Installed> {
        let leaving = self.leaving.iter();
        leaving.filter(|entry| may_be_needed_permission(entry) && !self.is_dropped(entry)).collect()
    }

    pub fn staying_workloads(&self) -> Vec<&Installed> {
        self.staying.iter().filter(|entry| entry::is_workload(entry)).collect()
    }

    pub fn staying_custom_resources(&self) -> Vec<&Installed> {
        self.staying.iter().filter(|entry| entry::stage(entry) == Stage::CustomResources).collect()
    }

    pub fn staying_bindings(&self) -> Vec<&Installed> {
        self.staying.iter().filter(|entry| accounts::is_binding(&entry.object)).collect()
    }

    /// Whether the `bindings` and `permissions` of `objects` have to be read too. They do not if a
    /// vital object is kept, because that keeps the permissions with it.
    pub fn depends_on_permissions(&self, objects: &PruningObjects) -> bool {
        self.kept_vital(objects).is_empty()
    }

    /// Everything that leaves is deleted, except what a driver in use still needs.
    pub fn plan(mut self, usage: DriverUse) -> DeletionPlan {
        let DriverUse::InUse { blockers, objects } = usage else {
            return self.delete_leaving(DriverState::Running);
        };
        let objects = match objects {
            Ok(objects) => objects,
            Err(cause) => {
                self.status.blockers = blockers.names;
                let state = DriverState::Degraded(Some(Phase::Running), cause);
                return DeletionPlan::nothing(self.status, state);
            }
        };
        let mut kept = self.kept_vital(&objects);
        if kept.is_empty() {
            kept = kept_permissions(&objects);
        }
        if kept.is_empty() {
            return self.delete_leaving(DriverState::Running);
        }

        // A workload that is kept may need the rest, such as its account and its roles. Permissions
        // keep only each other, because they may be waiting for an old workload to go.
        let keeps_everything = kept.iter().any(|(entry, _)| may_be_vital(entry));
        for entry in std::mem::take(&mut self.leaving) {
            let is_kept = kept.iter().any(|(other, _)| *other == entry);
            let is_kept_along = keeps_everything || may_be_needed_permission(&entry);
            if is_kept || (is_kept_along && !self.is_dropped(&entry)) {
                self.staying.push(entry);
            } else {
                self.leaving.push(entry);
            }
        }
        self.status.blockers = blockers.names;
        self.delete_leaving(state_while_kept(&kept, blockers.cause))
    }

    fn delete_leaving(mut self, state: DriverState) -> DeletionPlan {
        self.status.related_objects = self.staying;
        DeletionPlan::new(self.status, self.leaving, state, Phase::Running)
    }

    fn is_dropped(&self, entry: &Installed) -> bool {
        entry::is_listed(entry, self.driver, DROP)
    }

    fn kept_vital(&self, objects: &PruningObjects) -> Vec<(Installed, Kept)> {
        let mut kinds_left = objects.kinds_owned_by_staying.clone();
        kinds_left.remove("CSIDriver");
        kinds_left.extend(self.staying_workloads().iter().map(|entry| entry.kind.clone()));

        let is_dropped = |entry: &Installed| self.is_dropped(entry);
        let whys = replacement::judge(&objects.vital, &objects.workloads, &kinds_left, is_dropped);
        let judged = objects.vital.iter().zip(whys);
        judged.filter_map(|(vital, why)| Some((vital.entry().clone(), why?))).collect()
    }
}

fn kept_permissions(objects: &PruningObjects) -> Vec<(Installed, Kept)> {
    let judge = |permission: &Permission| {
        let why = permissions::judge(permission, &objects.workloads, &objects.bindings)?;
        Some((permission.live.entry.clone(), why))
    };
    objects.permissions.iter().filter_map(judge).collect()
}

/// Whether a driver that is in use might keep the object of an entry that leaves.
pub fn may_be_needed(entry: &Installed) -> bool {
    may_be_vital(entry) || may_be_needed_permission(entry)
}

/// A foreign account counts too. It is never deleted, but it stays among the subjects of its bindings
/// only while it is on record.
fn may_be_needed_permission(entry: &Installed) -> bool {
    accounts::is_account(&entry.object) || (accounts::is_rbac(&entry.object) && !entry.foreign)
}

/// A foreign object does not count, because it is never deleted.
fn may_be_vital(entry: &Installed) -> bool {
    let is_vital_kind = entry::is_workload(entry)
        || matches!(entry::stage(entry), Stage::Registration | Stage::CustomResources);
    is_vital_kind && !entry.foreign
}

/// `in_use` says what uses the driver, or why that is not known.
fn state_while_kept(kept: &[(Installed, Kept)], in_use: Cause) -> DriverState {
    let mut parts: Vec<_> = kept.iter().map(|(entry, why)| why.describe(entry)).collect();
    let droppable = kept.iter().filter(|(_, why)| !matches!(why, Kept::Essential(_)));
    let droppable: Vec<_> = droppable.map(|(entry, _)| entry::label(entry)).collect();
    if !droppable.is_empty() {
        let list = droppable.join(",");
        parts.push(format!("to drop what is not needed, annotate the driver with {DROP}={list}"));
    }
    parts.push(in_use.message);

    let (phase, message) = (Some(Phase::Running), parts.join("; "));
    if kept.iter().all(|(_, why)| matches!(why, Kept::Awaiting(_))) {
        DriverState::Waiting(phase, Cause::new(Reason::ReplacementNotReady, message))
    } else {
        DriverState::Degraded(phase, Cause::new(in_use.reason, message))
    }
}
