//! A related object as an entry of the shared inventory, and what its name alone says about it.

use trimtab_api::{
    StatusRollup,
    rollup::{RelatedObject, RelatedStatus},
};

use crate::{
    inventory::Entry,
    object::{ObjectId, is_built_in},
    rollup::ServedResource,
};

/// One resource in one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceKey {
    /// The kubeconfig Secret that leads to the cluster. None is the host's own cluster.
    pub secret: Option<String>,
    pub group: String,
    pub plural: String,
}

impl ResourceKey {
    pub fn of(object: &RelatedObject) -> Self {
        Self {
            secret: object.kubeconfig_secret.clone(),
            group: object.group.clone(),
            plural: object.resource.clone(),
        }
    }
}

impl Entry for RelatedStatus {
    /// The resource, the namespace and the name.
    type Key = (ResourceKey, String, String);

    fn key(&self) -> Self::Key {
        (ResourceKey::of(&self.object), self.object.namespace.clone(), self.object.name.clone())
    }

    fn uid(&self) -> Option<&str> {
        self.uid.as_deref()
    }

    fn inherit(&mut self, recorded: &Self) {
        self.uid.clone_from(&recorded.uid);
    }

    /// An entry with no name stands for a whole resource, and is there only to be shown.
    fn is_never_deleted(&self) -> bool {
        self.object.name.is_empty()
    }
}

/// The inventory, as the rollup's status has it.
pub(super) fn recorded(rollup: &StatusRollup) -> &[RelatedStatus] {
    match &rollup.status {
        Some(status) => &status.related_objects,
        None => &[],
    }
}

/// Names a related object, as in `configmaps shop/settings`.
pub fn describe(object: &RelatedObject) -> String {
    format!("{} {}", object.resource, object.path())
}

/// The very object that an entry records.
pub fn object_id(entry: &RelatedStatus, served: &ServedResource) -> ObjectId {
    ObjectId {
        api_version: served.resource.api_version.clone(),
        kind: served.resource.kind.clone(),
        namespace: if served.is_namespaced { Some(entry.object.namespace.clone()) } else { None },
        name: entry.object.name.clone(),
        uid: entry.uid.clone().unwrap_or_default(),
    }
}

/// Whether pods may run on an object's behalf. That is so for any custom resource, as it may own
/// workloads.
pub fn may_have_pods(object: &RelatedObject) -> bool {
    let is_workload = matches!(
        (object.group.as_str(), object.resource.as_str()),
        ("apps" | "batch", _) | ("", "pods" | "replicationcontrollers")
    );
    is_workload || !is_built_in(&object.group)
}
