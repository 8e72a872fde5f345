//! Lists everything in the source's namespaces, and knows what it could not.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt, api::DynamicObject};

use super::{PART, inventory::Identity};
use crate::{
    cluster::{
        discovery::{self, Served},
        failure,
    },
    report::Cause,
};

pub struct Collected {
    pub identity: Identity,
    /// With its `managedFields`.
    pub object: DynamicObject,
}

#[derive(Default)]
pub struct Collection {
    pub namespaces: Vec<Namespace>,
    pub objects: Vec<Collected>,
    /// What could not be listed. While there is any, an object that is not here may still exist.
    pub gaps: Vec<(String, Cause)>,
}

pub async fn collect(client: &Client, namespaces: &[String]) -> Result<Collection, Cause> {
    let mut collection = Collection::default();
    let kinds = kinds(client, &mut collection.gaps).await?;
    let api = Api::<Namespace>::all(client.clone());
    for namespace in namespaces {
        for served in &kinds {
            let listed = served.for_each_object(client, Some(namespace), |mut object| {
                if object.metadata.deletion_timestamp.is_some()
                    || object.labels().contains_key(PART)
                {
                    return;
                }
                let resource = &served.resource;
                object.types = Some(kube::api::TypeMeta {
                    api_version: resource.api_version.clone(),
                    kind: resource.kind.clone(),
                });
                let identity = Identity {
                    namespace: namespace.clone(),
                    group: resource.group.clone(),
                    kind: resource.kind.clone(),
                    name: object.name_any(),
                };
                collection.objects.push(Collected { identity, object });
            });
            if let Err(cause) = listed.await {
                collection.gaps.push((format!("{} in {namespace}", served.resource.plural), cause));
            }
        }
        // Checked last. A namespace that is deleted by accident is what the standby is for.
        match api.get_opt(namespace).await.map_err(|error| failure("read a namespace", &error))? {
            Some(found) if found.metadata.deletion_timestamp.is_none() => {
                collection.namespaces.push(found)
            }
            _ => {
                collection.objects.retain(|collected| collected.identity.namespace != *namespace);
                collection.gaps.push((
                    format!("Namespace {namespace}"),
                    Cause::new("NamespaceMissing", "it does not exist, or is being deleted"),
                ));
            }
        }
    }
    Ok(collection)
}

/// Every namespaced kind that can be listed and written, in its most preferred version.
async fn kinds(client: &Client, gaps: &mut Vec<(String, Cause)>) -> Result<Vec<Served>, Cause> {
    let groups = client
        .list_api_groups()
        .await
        .map_err(|error| failure("ask the source what it serves", &error))?
        .groups;
    // Metrics are read-only, and their server is often down.
    let groups = groups.into_iter().filter(|group| !group.name.ends_with("metrics.k8s.io"));
    let versions: Vec<_> =
        groups.flat_map(|group| group.versions).map(|version| version.group_version).collect();
    let mut kinds = Vec::new();
    for api_version in ["v1".to_owned()].into_iter().chain(versions) {
        match discovery::served_in(client, &api_version).await {
            Ok(served) => kinds.extend(served),
            Err(error) => gaps.push((api_version, failure("look up its kinds", &error))),
        }
    }
    let mut seen = HashSet::new();
    kinds.retain(|Served { resource, namespaced, verbs, .. }| {
        let is_event = resource.kind == "Event" && discovery::is_built_in(&resource.group);
        *namespaced
            && !is_event
            && ["list", "create", "patch"]
                .iter()
                .all(|verb| verbs.iter().any(|other| other == verb))
            && seen.insert((resource.group.clone(), resource.plural.clone()))
    });
    Ok(kinds)
}
