//! Which objects use which CSI driver.

use std::time::Duration;

use futures::future;
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use serde_json::Value;

use crate::{
    cluster::{discovery, watch::Watch},
    json::items,
    report::Cause,
    subject,
};

const USERS: [(&str, &str); 4] = [
    ("v1", "PersistentVolume"),
    ("storage.k8s.io/v1", "VolumeAttachment"),
    ("v1", "Pod"),
    ("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent"),
];

/// Leaves only the object's name, and as its data the drivers that it uses.
fn reduce(object: &mut DynamicObject) {
    let spec = &object.data["spec"];
    let inline = items(&spec["volumes"]).map(|volume| &volume["csi"]["driver"]);
    let named = [&spec["csi"]["driver"], &spec["attacher"], &spec["driver"]]
        .into_iter()
        .chain(inline)
        .filter_map(Value::as_str);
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
        .then(|| format!("{kind} {}", subject::path(&object.metadata)))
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
        let uses_any = |object: &DynamicObject| items(&object.data).next().is_some();
        future::join_all(self.0.iter().map(|watch| {
            watch.for_each_change(move |object| {
                object.is_none_or(uses_any).then(changed).unwrap_or_default()
            })
        }))
        .await;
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
            let objects = watch.view().sighting_if_served()?.ok()?;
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
                    if cause.reason == discovery::NOT_SERVED && kind == "VolumeSnapshotContent" =>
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
