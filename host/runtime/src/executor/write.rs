//! Single writes, for the runtime itself and for the commands. A controller uses effects instead.
//!
//! Each that is given the object as it was `read` fails with 409 if the object has changed since.

use k8s_openapi::{NamespaceResourceScope, api::core::v1::Namespace};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};

use crate::{client::Object, error::status_code};

pub const FIELD_MANAGER: &str = "trimtab";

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

/// Creates an object in the host's namespace, and that too if it is missing: a host run from a laptop
/// has no chart to make it.
pub async fn create_at_home<K>(client: &Client, namespace: &str, object: &K) -> kube::Result<K>
where
    K: Object<DynamicType = (), Scope = NamespaceResourceScope>,
{
    let (api, params) = (Api::namespaced(client.clone(), namespace), post_params());
    match api.create(&params, object).await {
        Err(error) if status_code(&error) == Some(404) => {
            let mut home = Namespace::default();
            home.metadata.name = Some(namespace.into());
            Api::all(client.clone()).create(&params, &home).await?;
            api.create(&params, object).await
        }
        created => created,
    }
}

pub async fn patch<K: Object>(api: &Api<K>, read: &K, patch: Value) -> kube::Result<K> {
    api.patch(&read.name_any(), &patch_params(), &guarded(read, patch)).await
}

pub async fn patch_status<K: Object>(api: &Api<K>, read: &K, status: Value) -> kube::Result<K> {
    let patch = guarded(read, json!({"status": status}));
    api.patch_status(&read.name_any(), &patch_params(), &patch).await
}

/// A server-side apply. Put the UID in `object` to be sure of not creating or hitting another.
pub async fn apply<K: Object>(
    api: &Api<K>,
    manager: &str,
    object: &Value,
    force: bool,
) -> kube::Result<K> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    api.patch(name, &PatchParams { force, ..PatchParams::apply(manager) }, &Patch::Apply(object))
        .await
}

/// Creates the object, or replaces it if it carries a resourceVersion. A field that the server does
/// not know is refused, not dropped.
pub async fn put_strictly(
    api: &Api<DynamicObject>,
    object: &Value,
    dry_run: bool,
) -> kube::Result<DynamicObject> {
    let (request, body) =
        (kube::core::Request::new(api.resource_url()), object.to_string().into_bytes());
    let params = PostParams { dry_run, ..post_params() };
    let request = match (
        object["metadata"]["name"].as_str(),
        object["metadata"]["resourceVersion"].is_string(),
    ) {
        (Some(name), true) => request.replace(name, &params, body),
        _ => request.create(&params, body),
    };
    let mut request = request.map_err(kube::Error::BuildRequest)?;
    let strict = format!("{}&fieldValidation=Strict", request.uri()).parse::<http::Uri>();
    *request.uri_mut() = strict.map_err(|error| kube::Error::HttpError(error.into()))?;
    api.clone().into_client().request(request).await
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
    delete_by_uid(api, &read.name_any(), read.uid()).await.map(drop)
}

/// Deletes the object with this UID, and returns false if it was gone already.
pub async fn delete_by_uid<K: Object>(
    api: &Api<K>,
    name: &str,
    uid: Option<String>,
) -> kube::Result<bool> {
    delete_with(api, name, uid, DeleteParams::background()).await
}

/// As [`delete_by_uid`], with the propagation policy of `params`.
pub(super) async fn delete_with<K: Object>(
    api: &Api<K>,
    name: &str,
    uid: Option<String>,
    params: DeleteParams,
) -> kube::Result<bool> {
    // An empty UID matches nothing, where an absent one would match anything.
    let uid = Some(uid.unwrap_or_default());
    let params = params.preconditions(Preconditions { uid: uid.clone(), resource_version: None });
    match api.delete_opt(name, &params).await {
        // Another object may have the name now. Only a read can tell: a webhook can answer 409 too.
        Err(error) if status_code(&error) == Some(409) => match api.get_metadata_opt(name).await? {
            Some(live) if live.metadata.uid == uid => Err(error),
            _ => Ok(false),
        },
        deleted => Ok(deleted?.is_some()),
    }
}
