//! A CSIDriver that the driver's own pods have created, which is no other installer's.

use kube_core::{ObjectMeta, ResourceExt};
use trimtab_api::{
    StorageDriver,
    driver::{DriverStatus, Installed},
};

use super::{
    entry,
    manifests::{Manifest, Stage},
};
use crate::health::WorkloadHealth;

/// Whether the driver's own pods have created the CSIDriver that has its name.
#[derive(Debug)]
pub enum SelfRegistration<'a> {
    No,
    Yes,
    /// They have if all of these exist and carry the host's mark. The StorageDriver was then deleted
    /// and made again, and its pods ran on.
    IfInstalled(Vec<&'a Manifest>),
}

/// `manifests` is empty if they cannot be read.
pub fn judge<'a>(
    driver: &StorageDriver,
    status: &DriverStatus,
    csi_driver: &ObjectMeta,
    manifests: &'a [Manifest],
) -> SelfRegistration<'a> {
    if is_recorded(status, csi_driver) {
        return SelfRegistration::Yes;
    }
    let here = manifests.iter().filter(|manifest| manifest.secret.is_none());
    let is_listed =
        here.clone().any(|it| it.stage() == Stage::Registration && it.name() == driver.name_any());
    if is_listed || manifests.is_empty() || entry::has_our_mark(csi_driver) {
        return SelfRegistration::No;
    }
    let makes_pods = |entry: &Installed| {
        entry::is_workload(entry)
            || entry.kind == "Job"
            || entry::stage(entry) == Stage::CustomResources
    };
    if status.related_objects.iter().any(|entry| makes_pods(entry) && !entry.foreign) {
        return SelfRegistration::Yes;
    }
    let workloads: Vec<_> =
        here.filter(|it| WorkloadHealth::is_kind(it.api_version(), it.kind())).collect();
    if workloads.is_empty() {
        SelfRegistration::No
    } else {
        SelfRegistration::IfInstalled(workloads)
    }
}

/// Whether `object` is the one that the status has found to be self-registered.
pub fn is_recorded(status: &DriverStatus, object: &ObjectMeta) -> bool {
    status.self_registered.is_some() && status.self_registered == object.uid
}
