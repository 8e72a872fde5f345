//! Lists everything in the source's namespaces, and knows what it could not.

use std::{collections::HashSet, fmt};

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt, api::DynamicObject};
use trimtab_api::Reason;
use trimtab_plan::Cause;
use trimtab_runtime::{
    discovery::{
        Served, self,
    },
    error::failure,
};

use super::{PART, inventory::Identity};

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
    pub gaps: Vec<Gap>,
}

impl Collection {
    pub fn leave_out(&mut self, namespace: &str, cause: Cause) {
        self.objects.retain(|collected| collected.identity.namespace != namespace);
        self.gaps.push(Gap { namespace: Some(namespace.into()), group: None, kind: None, cause });
    }
}

/// A part of the source. None stands for every one.
pub struct Gap {
    namespace: Option<String>,
    group: Option<String>,
    kind: Option<String>,
    pub cause: Cause,
}

impl Gap {
    pub fn covers(&self, identity: &Identity) -> bool {
        let parts = [
            (&self.namespace, &identity.namespace),
            (&self.group, &identity.group),
            (&self.kind, &identity.kind),
        ];
        parts.into_iter().all(|(part, theirs)| part.as_ref().is_none_or(|part| part == theirs))
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = self.kind.as_deref().or(self.group.as_deref()).unwrap_or("everything");
        write!(f, "{what} in {}", self.namespace.as_deref().unwrap_or("every namespace"))
    }
}

pub async fn collect(client: &Client, namespaces: &[String]) -> Result<Collection, Cause> {
    let mut collection = Collection::default();
    let kinds = kinds(client, &mut collection.gaps).await?;
    let api = Api::<Namespace>::all(client.clone());
    for namespace in namespaces {
        for served in &kinds {
            let listed = served.for_each_object(client, Some(namespace), |mut object| {
                if object.labels().contains_key(PART) {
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
                let (group, kind) =
                    (Some(served.resource.group.clone()), Some(served.resource.kind.clone()));
                collection.gaps.push(Gap {
                    namespace: Some(namespace.clone()),
                    group,
                    kind,
                    cause,
                });
            }
        }
        // Checked last. A namespace that is deleted by accident is what the standby is for.
        match api.get_opt(namespace).await.map_err(|error| failure("read a namespace", &error))? {
            Some(found) if found.metadata.deletion_timestamp.is_none() => {
                collection.namespaces.push(found)
            }
            _ => collection.leave_out(
                namespace,
                Cause::new(
                    Reason::NamespaceMissing,
                    "the namespace does not exist, or is being deleted",
                ),
            ),
        }
    }
    Ok(collection)
}

/// Every namespaced kind that can be listed and written, in its most preferred version.
async fn kinds(client: &Client, gaps: &mut Vec<Gap>) -> Result<Vec<Served>, Cause> {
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
            Err(error) => {
                let group = trimtab_plan::object::group_of(&api_version).to_owned();
                gaps.push(Gap {
                    namespace: None,
                    group: Some(group),
                    kind: None,
                    cause: failure("look up its kinds", &error),
                });
            }
        }
    }
    let mut seen = HashSet::new();
    kinds.retain(|Served { resource, namespaced, verbs, .. }| {
        let is_event =
            resource.kind == "Event" && trimtab_plan::object::is_built_in(&resource.group);
        *namespaced
            && !is_event
            && ["list", "create", "patch"]
                .iter()
                .all(|verb| verbs.iter().any(|other| other == verb))
            && seen.insert((resource.group.clone(), resource.plural.clone()))
    });
    Ok(kinds)
}
