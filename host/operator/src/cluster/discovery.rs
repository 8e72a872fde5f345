//! Asks the API server what it serves. Nothing is cached: a missing kind may come later.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use kube::{Client, core::ApiResource};

use super::status_code;

/// One resource in one served version.
#[derive(Clone, Debug)]
pub struct Served {
    pub resource: ApiResource,
    pub namespaced: bool,
    pub verbs: Vec<String>,
}

pub async fn find_kind(
    client: &Client,
    api_version: &str,
    kind: &str,
) -> kube::Result<Option<Served>> {
    find(client, api_version, |resource| resource.kind == kind).await
}

/// The most preferred version that has the resource.
pub async fn find_plural(
    client: &Client,
    group: &str,
    plural: &str,
) -> kube::Result<Option<Served>> {
    let versions = if group.is_empty() {
        vec!["v1".to_owned()]
    } else {
        let request = http::Request::get(format!("/apis/{group}")).body(Vec::new());
        let found = client.request::<APIGroup>(request.map_err(kube::Error::HttpError)?).await;
        let versions = unless_missing(found)?.into_iter().flat_map(|group| group.versions);
        versions.map(|version| version.group_version).collect()
    };
    for api_version in versions {
        if let Some(served) = find(client, &api_version, |resource| resource.name == plural).await?
        {
            return Ok(Some(served));
        }
    }
    Ok(None)
}

async fn find(
    client: &Client,
    api_version: &str,
    wanted: impl Fn(&APIResource) -> bool,
) -> kube::Result<Option<Served>> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let list = match group {
        "" => client.list_core_api_resources(version).await,
        _ => client.list_api_group_resources(api_version).await,
    };
    let mut resources = unless_missing(list)?.into_iter().flat_map(|list| list.resources);
    let found = resources.find(|resource| !resource.name.contains('/') && wanted(resource));
    Ok(found.map(|found| Served {
        resource: ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: api_version.into(),
            kind: found.kind,
            plural: found.name,
        },
        namespaced: found.namespaced,
        verbs: found.verbs,
    }))
}

fn unless_missing<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if status_code(&error) == Some(404) => Ok(None),
        other => other.map(Some),
    }
}
