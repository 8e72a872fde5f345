//! The reads of a sync, at the source and on the standby.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt, api::ListParams};
use trimtab_api::Standby;
use trimtab_plan::{
    Cause,
    effect::Target,
    object,
    standby::source::{self, Collected, Collection, Gap},
};
use trimtab_runtime::{
    discovery::{self, Served},
    error::{failure, status_code},
};

use super::list_cache::{List, ListCache};

/// What tells one cluster from another. `which` names the cluster in an error.
pub async fn cluster_id(client: &Client, which: &str) -> Result<String, Cause> {
    let found = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await;
    let found = found.map_err(|error| failure(&format!("identify the {which}"), &error))?;
    Ok(found.uid().unwrap_or_default())
}

/// Lists everything in these namespaces, as `keep` leaves it. A list that fails becomes a gap.
pub async fn collect(
    client: &Client,
    namespaces: &[String],
    cache: &mut ListCache<Option<Collected>>,
    keep: impl Fn(Collected) -> Collected,
) -> Result<Collection, Cause> {
    let mut collection = Collection::default();
    let kinds = kinds(client, &mut collection.gaps).await?;
    for namespace in namespaces {
        for served in &kinds {
            let keep = |object| Collected::new(&served.resource, namespace, object).map(&keep);
            let add = |_: &str, kept: &Option<Collected>| collection.objects.extend(kept.clone());
            if let Err(cause) = cache.for_each(List { client, served, namespace }, keep, add).await
            {
                collection.gaps.push(Gap::of_kind(&served.resource, namespace, cause));
            }
        }
        // The namespace is read last, so that a deletion which began during the lists is seen.
        let found = Api::<Namespace>::all(client.clone()).get_opt(namespace).await;
        let found = found.map_err(|error| failure("read a namespace", &error))?;
        collection.add_namespace(namespace, found);
    }
    cache.drop_unused();
    Ok(collection)
}

/// Every namespaced kind that a sync lists, in its most preferred version.
async fn kinds(client: &Client, gaps: &mut Vec<Gap>) -> Result<Vec<Served>, Cause> {
    let served = client.list_api_groups().await;
    let served = served.map_err(|error| failure("ask the cluster what it serves", &error))?;
    let mut api_versions = vec!["v1".to_owned()];
    for group in served.groups {
        // Metrics are read-only, and their server is often down.
        if !group.name.ends_with("metrics.k8s.io") {
            api_versions.extend(group.versions.into_iter().map(|version| version.group_version));
        }
    }

    let mut kinds = Vec::new();
    for api_version in api_versions {
        match discovery::served_in(client, &api_version).await {
            Ok(served) => kinds.extend(served),
            Err(error) => {
                let cause = failure("look up its kinds", &error);
                gaps.push(Gap::of_group(object::group_of(&api_version), cause));
            }
        }
    }
    let mut seen = HashSet::new();
    kinds.retain(|Served { resource, namespaced, verbs, .. }| {
        *namespaced
            && source::is_collected(resource, verbs)
            && seen.insert((resource.group.clone(), resource.plural.clone()))
    });
    Ok(kinds)
}

/// The place of an object of a served kind. A cluster-scoped kind ignores the namespace.
pub fn target(served: &Served, namespace: &str, name: &str) -> Target {
    let namespace = if served.namespaced { Some(namespace) } else { None };
    Target::new(&served.resource, namespace, name)
}

/// The cluster's own Standbys. It has none if trimtab is not installed there.
pub async fn standbys(client: &Client) -> Result<Vec<Standby>, Cause> {
    match Api::<Standby>::all(client.clone()).list(&ListParams::default()).await {
        Ok(list) => Ok(list.items),
        Err(error) if status_code(&error) == Some(404) => Ok(Vec::new()),
        Err(error) => Err(failure("list the destination's own Standbys", &error)),
    }
}
