//! The CRD of a resource that is being migrated: what it says, and the host's writes to its status.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_core::{ApiResource, DynamicObject, GroupVersionKind, ResourceExt};
use serde_json::{Value, json};
use trimtab_api::{Reason, migration::CrdGuard};
use trimtab_decision::Timestamp;

use crate::{
    Effect,
    effect::{Change, Target, Version},
    json::{items, str_or_empty},
    time,
};

const CONDITION: &str = "StorageMigrating";

/// A CRD. It is untyped, so that fields newer than our types survive when conditions are written back.
pub struct Definition(pub DynamicObject);

/// The kind of a [`Definition`].
pub fn resource() -> ApiResource {
    ApiResource::erase::<CustomResourceDefinition>(&())
}

impl Definition {
    fn versions(&self) -> impl Iterator<Item = &Value> {
        items(&self.0.data["spec"]["versions"])
    }

    pub fn storage_version(&self) -> &str {
        let storage = self.versions().find(|version| version["storage"] == true);
        storage.and_then(|version| version["name"].as_str()).unwrap_or_default()
    }

    /// The version to send requests in: the storage version if it is served, to avoid converting.
    pub fn request_version(&self) -> Option<&str> {
        let served = self.versions().filter(|version| version["served"] == true);
        served.min_by_key(|version| version["storage"] != true)?["name"].as_str()
    }

    pub fn stored_versions(&self) -> Vec<&str> {
        items(&self.0.data["status"]["storedVersions"]).filter_map(Value::as_str).collect()
    }

    /// Whether etcd may have objects in another version than the storage version.
    pub fn has_old_versions(&self) -> bool {
        self.stored_versions() != [self.storage_version()]
    }

    pub fn schema(&self, name: &str) -> Option<&Value> {
        Some(&self.versions().find(|version| version["name"] == name)?["schema"]["openAPIV3Schema"])
    }

    pub fn version_names(&self) -> impl Iterator<Item = &str> {
        self.versions().filter_map(|version| version["name"].as_str())
    }

    pub fn has_version(&self, name: &str) -> bool {
        self.version_names().any(|other| other == name)
    }

    pub fn serves(&self, name: &str) -> bool {
        self.versions().any(|version| version["name"] == name && version["served"] == true)
    }

    /// Its objects, in one of its versions.
    pub fn resource_in(&self, version: &str) -> ApiResource {
        let (spec, names) = (&self.0.data["spec"], &self.0.data["spec"]["names"]);
        let kind = GroupVersionKind::gvk(
            str_or_empty(&spec["group"]),
            version,
            str_or_empty(&names["kind"]),
        );
        ApiResource::from_gvk_with_plural(&kind, str_or_empty(&names["plural"]))
    }

    pub fn has_conversion_webhook(&self) -> bool {
        self.0.data["spec"]["conversion"]["strategy"] == "Webhook"
    }

    /// Whether going between two versions only changes `apiVersion` and drops unknown fields.
    pub fn prunes_between(&self, from: &str, to: &str) -> bool {
        (from == to || !self.has_conversion_webhook())
            && self.0.data["spec"]["preserveUnknownFields"] != true
    }

    /// What a run records of the CRD, to tell later whether its work still counts.
    pub fn guard(&self) -> CrdGuard {
        CrdGuard {
            uid: self.0.uid().unwrap_or_default(),
            storage_version: self.storage_version().into(),
            generation: self.0.metadata.generation.unwrap_or_default(),
        }
    }

    fn conditions(&self) -> impl Iterator<Item = &Value> {
        items(&self.0.data["status"]["conditions"])
    }

    /// Says that a migration is running. Like each write here, it is None if the CRD says so already.
    pub fn mark_migrating(&self, migration: &str, now: Timestamp) -> Option<Effect> {
        let message = format!("StorageMigration {migration} is running");
        self.set_condition(self.condition("True", Reason::MigrationRunning, &message, now))
    }

    /// The only write that ever shrinks `storedVersions`. It fails if the CRD changed since it was read.
    pub fn mark_migrated(&self, migration: &str, now: Timestamp) -> Option<Effect> {
        let message = format!("StorageMigration {migration} succeeded");
        let condition = self.condition("False", Reason::MigrationSucceeded, &message, now);
        if self.own_condition() == Some(&condition) && !self.has_old_versions() {
            return None;
        }
        Some(self.patch_status(json!({
            "conditions": self.conditions_with(Some(condition)),
            "storedVersions": [self.storage_version()],
        })))
    }

    /// Says that a migration has failed.
    pub fn mark_failed(&self, migration: &str, now: Timestamp) -> Option<Effect> {
        let message = format!("StorageMigration {migration} failed");
        self.set_condition(self.condition("False", Reason::MigrationFailed, &message, now))
    }

    /// Removes the condition if it says that a migration is running. How an earlier one ended stays.
    pub fn mark_cancelled(&self) -> Option<Effect> {
        if self.own_condition()?["status"] != "True" {
            return None;
        }
        Some(self.patch_status(json!({"conditions": self.conditions_with(None)})))
    }

    fn own_condition(&self) -> Option<&Value> {
        self.conditions().find(|condition| condition["type"] == CONDITION)
    }

    /// The host's condition. It has no `observedGeneration`, which servers before 1.35 reject.
    fn condition(&self, status: &str, reason: Reason, message: &str, now: Timestamp) -> Value {
        let since = match self.own_condition() {
            Some(old) if old["status"] == status => old["lastTransitionTime"].clone(),
            _ => json!(time::time(now)),
        };
        json!({
            "type": CONDITION,
            "status": status,
            "reason": reason.as_str(),
            "message": message,
            "lastTransitionTime": since,
        })
    }

    /// Every condition that is not the host's, and then `own`.
    fn conditions_with(&self, own: Option<Value>) -> Vec<Value> {
        let others = self.conditions().filter(|condition| condition["type"] != CONDITION);
        others.cloned().chain(own).collect()
    }

    fn set_condition(&self, condition: Value) -> Option<Effect> {
        if self.own_condition() == Some(&condition) {
            return None;
        }
        Some(self.patch_status(json!({"conditions": self.conditions_with(Some(condition))})))
    }

    /// A merge patch, because with server-side apply a later write that omits `storedVersions` erases it.
    fn patch_status(&self, status: Value) -> Effect {
        let target = Target::new(&resource(), None, &self.0.name_any());
        Effect::new(target, Change::PatchStatus { status, version: Version::of(&self.0.metadata) })
    }
}
