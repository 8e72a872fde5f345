//! The CRD of a resource being migrated: what it says, and our two writes to its status.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde_json::{Value, json};
use trimtab_api::{
    Reason,
    migration::{CrdGuard, Target},
};
use trimtab_plan::{Cause, json::items, time};
use trimtab_runtime::{clock, error::failure, executor::write};

const CONDITION: &str = "StorageMigrating";

/// Untyped, so that fields newer than our types survive when conditions are written back.
pub struct Definition(pub DynamicObject);

fn api(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::erase::<CustomResourceDefinition>(&()))
}

impl Definition {
    /// None for a resource that has no CRD.
    pub async fn read(client: &Client, target: &Target) -> Result<Option<Self>, Cause> {
        let found = api(client).get_opt(&target.to_string()).await;
        Ok(found.map_err(|error| failure(&format!("read the CRD {target}"), &error))?.map(Self))
    }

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

    pub fn has_old_versions(&self) -> bool {
        self.stored_versions() != [self.storage_version()]
    }

    pub fn schema(&self, name: &str) -> Option<&Value> {
        Some(&self.versions().find(|version| version["name"] == name)?["schema"]["openAPIV3Schema"])
    }

    /// Whether going between versions only changes `apiVersion` and drops unknown fields.
    pub fn converts_by_pruning(&self) -> bool {
        let spec = &self.0.data["spec"];
        spec["conversion"]["strategy"] != "Webhook" && spec["preserveUnknownFields"] != true
    }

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

    pub async fn mark_migrating(&self, client: &Client, migration: &str) -> kube::Result<()> {
        let cause = Cause::new(
            Reason::MigrationRunning,
            format!("StorageMigration {migration} is running"),
        );
        self.write_status(client, Some((true, &cause)), None).await
    }

    /// The only write that ever shrinks `storedVersions`. It fails if the CRD changed since it was read.
    pub async fn mark_migrated(&self, client: &Client, migration: &str) -> kube::Result<()> {
        let cause = Cause::new(
            Reason::MigrationSucceeded,
            format!("StorageMigration {migration} succeeded"),
        );
        self.write_status(client, Some((false, &cause)), Some(self.storage_version())).await
    }

    pub async fn mark_failed(&self, client: &Client, migration: &str) -> kube::Result<()> {
        let cause =
            Cause::new(Reason::MigrationFailed, format!("StorageMigration {migration} failed"));
        self.write_status(client, Some((false, &cause)), None).await
    }

    pub async fn mark_cancelled(&self, client: &Client) -> kube::Result<()> {
        if !self.conditions().any(|c| c["type"] == CONDITION && c["status"] == "True") {
            return Ok(());
        }
        self.write_status(client, None, None).await
    }

    /// A merge patch: with server-side apply, a later write that omits `storedVersions` erases it.
    /// The condition has no `observedGeneration`, which servers before 1.35 reject.
    async fn write_status(
        &self,
        client: &Client,
        condition: Option<(bool, &Cause)>,
        only_stored: Option<&str>,
    ) -> kube::Result<()> {
        let (old, mut conditions): (Vec<_>, Vec<_>) =
            self.conditions().cloned().partition(|c| c["type"] == CONDITION);
        let new = condition.map(|(holds, Cause { reason, message })| {
            let status = if holds { "True" } else { "False" };
            let unmoved = old.first().filter(|old| old["status"] == status);
            let since = unmoved.map_or_else(|| json!(time::time(clock::now())), |old| old["lastTransitionTime"].clone());
            json!({"type": CONDITION, "status": status, "reason": reason.as_str(), "message": message, "lastTransitionTime": since})
        });
        if new.as_ref() == old.first() && (only_stored.is_none() || !self.has_old_versions()) {
            return Ok(());
        }
        conditions.extend(new);
        let mut status = json!({"conditions": conditions});
        if let Some(version) = only_stored {
            status["storedVersions"] = json!([version]);
        }
        write::patch_status(&api(client), &self.0, status).await.map(drop)
    }
}
