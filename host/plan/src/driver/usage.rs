//! Which objects use which CSI driver.

use kube_core::{DynamicObject, ObjectMeta, ResourceExt};
use serde_json::Value;
use trimtab_api::{Reason, StorageDriver, driver::DriverStatus};

use crate::{Cause, json::items, metadata};

/// The most users that a status names.
const BLOCKERS_NAMED: usize = 20;

/// The `apiVersion` and kind of everything that can use a driver.
pub const USER_KINDS: [(&str, &str); 4] = [
    ("v1", "PersistentVolume"),
    ("storage.k8s.io/v1", "VolumeAttachment"),
    ("v1", "Pod"),
    ("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent"),
];

/// Each in-tree volume source that Kubernetes serves through a CSI driver, as listed in
/// kubernetes/csi-translation-lib. Only some of their PersistentVolumes are annotated to say so.
const MIGRATED: [(&str, &str); 7] = [
    ("awsElasticBlockStore", "ebs.csi.aws.com"),
    ("azureDisk", "disk.csi.azure.com"),
    ("azureFile", "file.csi.azure.com"),
    ("cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "pd.csi.storage.gke.io"),
    ("portworxVolume", "pxd.portworx.com"),
    ("vsphereVolume", "csi.vsphere.vmware.com"),
];

/// The driver behind a PersistentVolume's spec, or behind one of a pod's volumes.
fn driver_of(volume: &Value) -> Option<&str> {
    let migrated = MIGRATED.iter().find(|(source, _)| volume[source].is_object());
    volume["csi"]["driver"].as_str().or(migrated.map(|(_, driver)| *driver))
}

/// Leaves only the object's name, and as its data the list of the drivers that it uses. None if it uses
/// none, as most pods do.
pub fn reduce(mut object: DynamicObject) -> Option<DynamicObject> {
    let spec = &object.data["spec"];
    let of_volumes = items(&spec["volumes"]).chain([spec]).filter_map(driver_of);
    let named = [&spec["attacher"], &spec["driver"]].into_iter().filter_map(Value::as_str);
    let named = named.chain(of_volumes);
    // This marks an in-tree PersistentVolume that Kubernetes has handed to a CSI driver.
    let migrated = match object.metadata.namespace {
        None => object.annotations().get("pv.kubernetes.io/migrated-to"),
        Some(_) => None,
    };
    object.data = named.chain(migrated.map(String::as_str)).collect();
    items(&object.data).next()?;
    let ObjectMeta { name, namespace, uid, .. } = object.metadata;
    let metadata = ObjectMeta { name, namespace, uid, ..ObjectMeta::default() };
    Some(DynamicObject { types: None, metadata, data: object.data })
}

/// The names by which volumes may use the driver. Its manifests can register others than its own.
pub fn registered_names(driver: &StorageDriver, status: &DriverStatus) -> Vec<String> {
    let registered = status.related_objects.iter().filter(|entry| entry.kind == "CSIDriver");
    registered.map(|entry| entry.object.name.clone()).chain([driver.name_any()]).collect()
}

/// The object as a status names it, if it uses any of `drivers`. It must have been [`reduce`]d.
pub fn name_if_user(kind: &str, object: &DynamicObject, drivers: &[String]) -> Option<String> {
    if !items(&object.data).any(|used| drivers.iter().any(|driver| used == driver)) {
        return None;
    }
    Some(format!("{kind} {}", metadata::path(&object.metadata)))
}

/// Why a driver has to be treated as in use.
#[derive(Clone, Debug, PartialEq)]
pub struct Blockers {
    /// The first few of its users. It is empty if they could not be listed.
    pub names: Vec<String>,
    pub cause: Cause,
}

impl Blockers {
    /// None only if every user was listed, and there is none.
    pub fn among(users: Result<Vec<String>, Cause>) -> Option<Self> {
        let mut names = match users {
            Ok(users) if users.is_empty() => return None,
            Ok(users) => users,
            Err(Cause { reason, message }) => {
                let message =
                    format!("it is not removed until it is known to be unused: {message}");
                return Some(Self { names: Vec::new(), cause: Cause::new(reason, message) });
            }
        };
        let unnamed = names.len().saturating_sub(BLOCKERS_NAMED);
        names.truncate(BLOCKERS_NAMED);
        let mut message = format!("it is not removed while it is used by {}", names.join(", "));
        if unnamed > 0 {
            message += &format!(" and {unnamed} more");
        }
        Some(Self { names, cause: Cause::new(Reason::InUse, message) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn drivers_of(spec: Value) -> Value {
        let object = from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        reduce(object).map_or(json!([]), |user| user.data)
    }

    #[test]
    fn each_migrated_source_uses_its_driver_in_a_volume_and_in_a_pod() {
        for (source, expected) in [
            ("awsElasticBlockStore", json!(["ebs.csi.aws.com"])),
            ("azureDisk", json!(["disk.csi.azure.com"])),
            ("azureFile", json!(["file.csi.azure.com"])),
            ("cinder", json!(["cinder.csi.openstack.org"])),
            ("gcePersistentDisk", json!(["pd.csi.storage.gke.io"])),
            ("portworxVolume", json!(["pxd.portworx.com"])),
            ("vsphereVolume", json!(["csi.vsphere.vmware.com"])),
            // The kubelet mounts these itself.
            ("nfs", json!([])),
            ("iscsi", json!([])),
        ] {
            assert_eq!(drivers_of(json!({source: {}})), expected);
            assert_eq!(drivers_of(json!({"volumes": [{"emptyDir": {}}, {source: {}}]})), expected);
        }
    }
}
