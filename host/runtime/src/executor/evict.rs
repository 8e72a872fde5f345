//! Evicts a pod. The request names the UID, so it cannot hit a later pod of the same name.

use kube::{
    Client, Resource,
    api::{DynamicObject, PostParams},
    core::Request,
};
use serde_json::json;
use trimtab_plan::effect::{Done, EffectError, EffectResult, Target};

use crate::error::{describe, effect_error, status_code};

pub async fn evict(client: &Client, pod: &Target, uid: &str) -> EffectResult {
    let Target { resource, namespace, name, .. } = pod;
    let eviction = json!({
        "apiVersion": "policy/v1", "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": uid}},
    });
    let url = Request::new(DynamicObject::url_path(resource, namespace.as_deref()));
    let request = url
        .create_subresource("eviction", name, &PostParams::default(), eviction.to_string().into())
        .map_err(|error| effect_error(&kube::Error::BuildRequest(error)))?;
    client.request_text(request).await.map_err(|error| refusal(&error))?;
    Ok(Done::default())
}

/// Only the details of a refusal name the budget.
fn refusal(error: &kube::Error) -> EffectError {
    let mut message = describe(error);
    if let kube::Error::Api(status) = error {
        for cause in status.details.iter().flat_map(|details| &details.causes) {
            message = format!("{message} {}", cause.message);
        }
    }
    EffectError::Api { code: status_code(error), message }
}
