//! The entries of a driver's inventory, which is `status.relatedObjects`.

use std::collections::BTreeSet;

use kube_core::{DynamicObject, ObjectMeta, ResourceExt};
use serde_json::Value;
use trimtab_api::driver::Installed;

use super::{INSTALLED, manifests::Stage, stamp::Stamp};
use crate::{
    accounts::Account,
    inventory::{self, Lookup},
};

impl inventory::Entry for Installed {
    type Key = (Option<String>, [String; 4]);

    fn key(&self) -> Self::Key {
        let place = &self.object;
        let name = [&place.group, &place.resource, &place.namespace, &place.name];
        (place.kubeconfig_secret.clone(), name.map(String::clone))
    }

    fn uid(&self) -> Option<&str> {
        self.uid.as_deref()
    }

    fn inherit(&mut self, recorded: &Self) {
        self.uid = recorded.uid.clone();
        self.foreign = recorded.foreign;
        self.applied = recorded.applied.clone();
        self.hand_edits = recorded.hand_edits.clone();
    }

    fn is_never_deleted(&self) -> bool {
        self.foreign
    }
}

/// An entry and its own object, as the API server has it.
#[derive(Clone, Debug)]
pub struct LiveObject {
    pub entry: Installed,
    pub object: DynamicObject,
    /// The nodes that a DaemonSet has a pod on. It is empty for any other kind.
    pub nodes: BTreeSet<String>,
}

impl LiveObject {
    /// The spec of a workload's pods.
    pub fn pod_spec(&self) -> &Value {
        let spec = &self.object.data["spec"];
        if self.entry.kind == "Pod" { spec } else { &spec["template"]["spec"] }
    }

    /// The account that a workload's pods run as.
    pub fn account(&self) -> Account {
        Account::of_pods(&self.entry.object.namespace, self.pod_spec())
    }

    pub fn is_daemon_set(&self) -> bool {
        self.entry.kind == "DaemonSet"
    }
}

/// The entry as a message names it, such as `DaemonSet kube-system/node`.
pub fn describe(entry: &Installed) -> String {
    format!("{} {}", entry.kind, entry.object.path())
}

/// The entry as an annotation lists it, such as `DaemonSet/kube-system/node`.
pub fn label(entry: &Installed) -> String {
    format!("{}/{}", entry.kind, entry.object.path())
}

/// Whether the comma-separated `annotation` of `object` has the entry's [`label`].
pub fn is_listed(entry: &Installed, object: &impl ResourceExt, annotation: &str) -> bool {
    let list = object.annotations().get(annotation).map_or("", String::as_str);
    list.split(',').any(|item| item.trim() == label(entry))
}

pub fn stage(entry: &Installed) -> Stage {
    Stage::of(&entry.object.group, &entry.kind)
}

/// Whether the object keeps pods running. A Job or a hook's pod does not count, because it is meant to end.
pub fn is_workload(entry: &Installed) -> bool {
    !matches!(Stamp::of(entry), Some(Stamp::Run { .. }))
        && matches!(
            (entry.object.group.as_str(), entry.kind.as_str()),
            ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet")
                | ("", "Pod" | "ReplicationController")
        )
}

/// Whether the host created or adopted the object, for any driver.
pub fn has_our_mark(object: &ObjectMeta) -> bool {
    object.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(INSTALLED))
}

/// Whether `object`, which has the entry's name, is the one that the entry records.
pub fn is_own_object(entry: &Installed, object: &ObjectMeta) -> bool {
    inventory::our_uid(entry, &lookup(object)).is_some()
}

pub(super) fn lookup(object: &ObjectMeta) -> Lookup {
    let uid = object.uid.clone().unwrap_or_default();
    Lookup::Found { uid, has_our_mark: has_our_mark(object) }
}
