//! Which objects use which CSI driver.

use std::time::Duration;

use futures::future;
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use serde_json::Value;
use trimtab_api::Reason;
use trimtab_plan::{Cause, json::items, metadata};
use trimtab_runtime::{discovery, watch::Watch};

const USERS: [(&str, &str); 4] = [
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

/// Leaves only the object's name, and as its data the drivers that it uses.
fn reduce(object: &mut DynamicObject) {
    let spec = &object.data["spec"];
    let of_volumes = items(&spec["volumes"]).chain([spec]).filter_map(driver_of);
    let named = [&spec["attacher"], &spec["driver"]].into_iter().filter_map(Value::as_str);
    let named = named.chain(of_volumes);
    // An in-tree volume that Kubernetes has handed to a CSI driver.
    let migrated = object
        .annotations()
        .get("pv.kubernetes.io/migrated-to")
        .filter(|_| object.metadata.namespace.is_none());
    object.data = named.chain(migrated.map(String::as_str)).collect();
    let ObjectMeta { name, namespace, uid, .. } = std::mem::take(&mut object.metadata);
    (object.types, object.metadata) =
        (None, ObjectMeta { name, namespace, uid, ..ObjectMeta::default() });
}

fn name_if_user(kind: &str, object: &DynamicObject, drivers: &[String]) -> Option<String> {
    items(&object.data)
        .any(|used| drivers.iter().any(|driver| used == driver))
        .then(|| format!("{kind} {}", metadata::path(&object.metadata)))
}

pub struct UsageWatch([Watch<DynamicObject>; 4]);

impl UsageWatch {
    pub fn start(client: &Client) -> Self {
        Self(
            USERS
                .map(|(api_version, kind)| Watch::of_kind(client, api_version, kind, None, reduce)),
        )
    }

    pub async fn on_changes(&self, changed: impl Fn() + Copy) {
        let drivers = |object: &DynamicObject| {
            object.data.as_array().filter(|drivers| !drivers.is_empty()).cloned()
        };
        future::join_all(self.0.iter().map(|watch| watch.on_changes_of(drivers, changed))).await;
    }

    /// Waits briefly for the first lists, so that a plugin is not told "in use" for want of them.
    pub async fn started(&self) {
        let answered = future::join_all(self.0.iter().map(Watch::listed));
        let _ = tokio::time::timeout(Duration::from_secs(10), answered).await;
    }

    /// None unless every watch can tell.
    pub fn users_of(&self, drivers: &[String]) -> Option<Vec<String>> {
        let mut users = Vec::new();
        for ((_, kind), watch) in USERS.iter().zip(&self.0) {
            let objects = watch.store().snapshot_if_served()?.ok()?;
            users.extend(objects.iter().filter_map(|object| name_if_user(kind, object, drivers)));
        }
        Some(users)
    }

    /// Empty only if the API server itself has just listed every kind and none uses the driver.
    pub async fn blockers(
        &self,
        client: &Client,
        drivers: &[String],
    ) -> Result<Vec<String>, Cause> {
        if let Some(users) = self.users_of(drivers).filter(|users| !users.is_empty()) {
            return Ok(users);
        }
        let mut users = Vec::new();
        for (api_version, kind) in USERS {
            let served = match discovery::require_kind(client, api_version, kind).await {
                Err(cause)
                    if cause.reason == Reason::NotServed && kind == "VolumeSnapshotContent" =>
                {
                    continue;
                }
                other => other?,
            };
            served
                .for_each_object(client, None, |mut object| {
                    reduce(&mut object);
                    users.extend(name_if_user(kind, &object, drivers));
                })
                .await?;
        }
        Ok(users)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn drivers_of(spec: Value) -> Value {
        let mut object = from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        reduce(&mut object);
        object.data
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
