//! Whether the hold policy, which closes most leaks from a held StatefulSet, is in force.

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use trimtab_operator::cluster;

const GROUP: &str = "admissionregistration.k8s.io";
const KINDS: [&str; 2] = ["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"];
const NAME: &str = "trimtab-hold";

/// What `trimtab status` says of it, which is nothing if it is in force.
pub async fn note(client: &Client) -> Option<String> {
    match why_not_in_force(client).await {
        Ok(None) => None,
        Ok(Some(why)) => Some(format!(
            "the hold policy is not in force, because {why}. It keeps other tools' writes to a StatefulSet from updating pods early; see \"Leaks\" in docs/rollouts.md"
        )),
        Err(error) if crate::failure::is_forbidden(&error) => Some(
            "the hold policy is unchecked, because you may not read it or its feature gate".into(),
        ),
        Err(error) => Some(format!("the hold policy is unchecked: {}", cluster::describe(&error))),
    }
}

async fn why_not_in_force(client: &Client) -> kube::Result<Option<String>> {
    let Some(version) = served_version(client).await? else {
        return Ok(Some(format!("this cluster does not serve {}", KINDS[0])));
    };
    for kind in KINDS {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, version, kind));
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        if api.get_opt(NAME).await?.is_none() {
            return Ok(Some(format!("there is no {kind} {NAME}")));
        }
    }
    if version == "v1beta1" && is_gate_off(client).await? {
        return Ok(Some(format!("the feature gate {} is off", KINDS[0])));
    }
    Ok(None)
}

/// With the beta API on and the feature gate off, the API server stores policies and ignores them.
/// Only its metrics tell.
async fn is_gate_off(client: &Client) -> kube::Result<bool> {
    let request =
        http::Request::get("/metrics").body(Vec::new()).map_err(kube::Error::HttpError)?;
    let series = format!("kubernetes_feature_enabled{{name=\"{}\"", KINDS[0]);
    let metrics = client.request_text(request).await?;
    Ok(metrics.lines().any(|line| line.starts_with(&series) && line.ends_with(" 0")))
}

/// Anyone may read discovery, even those who may not read the policy.
async fn served_version(client: &Client) -> kube::Result<Option<&'static str>> {
    for version in ["v1", "v1beta1"] {
        match client.list_api_group_resources(&format!("{GROUP}/{version}")).await {
            Ok(list) if list.resources.iter().any(|resource| resource.kind == KINDS[0]) => {
                return Ok(Some(version));
            }
            Err(error) if cluster::status_code(&error) != Some(404) => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}
