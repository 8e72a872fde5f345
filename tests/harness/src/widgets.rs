//! A custom resource with several versions, to have something to migrate.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{CRDS, ControlPlane, MIGRATIONS, until};

pub const GROUP: &str = "example.test";

#[derive(Clone, Copy)]
pub struct Widgets<'a> {
    pub plane: &'a ControlPlane,
    pub plural: &'a str,
}

/// A served version whose spec has these string fields.
pub fn version(name: &str, storage: bool, fields: &[&str]) -> Value {
    let fields: BTreeMap<_, _> =
        fields.iter().map(|field| (field, json!({"type": "string"}))).collect();
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
}

pub fn name(index: usize) -> String {
    format!("w-{index:05}")
}

impl<'a> Widgets<'a> {
    /// `count` objects in etcd as v1, and a CRD whose storage version is now v2.
    pub async fn outdated(plane: &'a ControlPlane, plural: &'a str, count: usize) -> Result<Self> {
        let widgets = Self { plane, plural };
        let names = json!({"plural": plural, "kind": widgets.kind()});
        let spec = json!({"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version("v1", true, &["colour"])]});
        plane
            .create(CRDS, &json!({"metadata": {"name": widgets.crd_name()}, "spec": spec}))
            .await?;
        let collection = widgets.collection("v1");
        until("the CRD to be served", async || plane.list(&collection).await).await?;

        let objects: Vec<_> = (0..count).map(|index| widgets.object("v1", index, "red")).collect();
        let applies =
            stream::iter(&objects).map(|object| plane.apply(&collection, "painter", object));
        applies.buffer_unordered(32).try_for_each(async |_| Ok(())).await?;
        widgets.set_versions(&["v1", "v2"], "v2").await?;
        Ok(widgets)
    }

    pub fn crd_name(&self) -> String {
        format!("{}.{GROUP}", self.plural)
    }

    pub fn kind(&self) -> String {
        self.plural[..1].to_uppercase() + self.plural[1..].trim_end_matches('s')
    }

    pub fn collection(&self, version: &str) -> String {
        format!("/apis/{GROUP}/{version}/namespaces/default/{}", self.plural)
    }

    pub fn object(&self, version: &str, index: usize, colour: &str) -> Value {
        let api_version = format!("{GROUP}/{version}");
        json!({"apiVersion": api_version, "kind": self.kind(), "metadata": {"name": name(index)}, "spec": {"colour": colour}})
    }

    pub async fn set_versions(&self, names: &[&str], storage: &str) -> Result<()> {
        let versions: Vec<_> =
            names.iter().map(|name| version(name, *name == storage, &["colour"])).collect();
        self.patch_crd(json!({"spec": {"versions": versions}})).await
    }

    pub async fn patch_crd(&self, patch: Value) -> Result<()> {
        self.plane.patch(CRDS, &self.crd_name(), patch).await.map(drop)
    }

    pub async fn crd(&self) -> Result<Value> {
        self.plane.get(CRDS, &self.crd_name()).await
    }

    pub async fn stored_versions(&self) -> Result<Vec<String>> {
        Ok(serde_json::from_value(self.crd().await?["status"]["storedVersions"].take())?)
    }

    /// How many objects etcd holds in each version, such as `v1: 3, v2: 7`.
    pub fn in_etcd(&self) -> Result<String> {
        let mut counts = BTreeMap::<String, usize>::new();
        for bytes in self.plane.stored(&format!("{GROUP}/{}/", self.plural))?.values() {
            let object: Value = serde_json::from_slice(bytes)?;
            let version = object["apiVersion"].as_str().and_then(|text| text.rsplit('/').next());
            *counts.entry(version.unwrap_or_default().into()).or_default() += 1;
        }
        Ok(counts
            .iter()
            .map(|(version, count)| format!("{version}: {count}"))
            .collect::<Vec<_>>()
            .join(", "))
    }

    /// Creates a StorageMigration, with `spec` besides the resource.
    pub async fn migrate(&self, name: &str, mut spec: Value) -> Result<()> {
        spec["resource"] = json!({"group": GROUP, "resource": self.plural});
        self.plane.create_ours(MIGRATIONS, "StorageMigration", name, spec).await
    }
}
