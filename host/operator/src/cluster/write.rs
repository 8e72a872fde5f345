//! Writes that fail with 409 unless the object is still as it was read.

use std::fmt::Debug;

use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub const FIELD_MANAGER: &str = "trimtab";

pub trait Object:
    Resource + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}
impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static> Object
    for K
{
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

fn guarded(read: &impl Resource, mut patch: Value) -> Patch<Value> {
    patch["metadata"]["resourceVersion"] = json!(read.resource_version());
    Patch::Merge(patch)
}

pub async fn patch<K: Object>(api: &Api<K>, read: &K, patch: Value) -> kube::Result<K> {
    api.patch(&read.name_any(), &patch_params(), &guarded(read, patch)).await
}

pub async fn patch_status<K: Object>(api: &Api<K>, read: &K, status: Value) -> kube::Result<K> {
    let patch = guarded(read, json!({"status": status}));
    api.patch_status(&read.name_any(), &patch_params(), &patch).await
}

/// `edited` is an object as it was read, with a new status.
pub async fn replace_status<K: Object>(api: &Api<K>, edited: &K) -> kube::Result<K> {
    api.replace_subresource("status", &edited.name_any(), &post_params(), edited).await
}

pub async fn set_finalizer<K: Object>(
    api: &Api<K>,
    read: &K,
    name: &str,
    present: bool,
) -> kube::Result<K> {
    if read.finalizers().iter().any(|other| other == name) == present {
        return Ok(read.clone());
    }
    let others = read.finalizers().iter().map(String::as_str).filter(|other| *other != name);
    let finalizers: Vec<_> = others.chain(present.then_some(name)).collect();
    patch(api, read, json!({"metadata": {"finalizers": finalizers}})).await
}

/// Deletes this very object, never a later one of the same name. Already gone is success.
pub async fn delete<K: Object>(api: &Api<K>, read: &impl Resource) -> kube::Result<()> {
    let preconditions = Preconditions { uid: read.uid(), resource_version: None };
    let params = DeleteParams::background().preconditions(preconditions);
    api.delete_opt(&read.name_any(), &params).await.map(drop)
}
