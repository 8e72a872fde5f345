//! The reads of a sync, at the source and on the standby.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Api, Client, ResourceExt, api::DynamicObject};
use trimtab_plan::{
    Cause,
    effect::Target,
    object,
    standby::{
        inventory::Address,
        source::{self, Collection, Gap},
        stored::StoredInventory,
        sync::{Occupant, Slot},
    },
};
use trimtab_runtime::{
    discovery::{self, Kinds, Served},
    error::failure,
};

/// Completes the sentence "cannot …" when the inventory cannot be read.
pub const READ_INVENTORY: &str = "read the standby's inventory";

/// What tells one cluster from another. `which` names the cluster in an error.
pub async fn cluster_id(client: &Client, which: &str) -> Result<String, Cause> {
    let found = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await;
    let found = found.map_err(|error| failure(&format!("identify the {which}"), &error))?;
    Ok(found.uid().unwrap_or_default())
}

/// The inventory of the Standby named `standby`, from the host's `namespace` on the standby.
pub async fn inventory(
    client: &Client,
    namespace: &str,
    standby: &str,
) -> Result<StoredInventory, Cause> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let found = api.get_opt(&StoredInventory::name_for(standby)).await;
    let found = found.map_err(|error| failure(READ_INVENTORY, &error))?;
    StoredInventory::parse(namespace, standby, found)
}

pub async fn has_namespace(client: &Client, name: &str) -> kube::Result<bool> {
    Ok(Api::<Namespace>::all(client.clone()).get_metadata_opt(name).await?.is_some())
}

/// Lists everything in these namespaces of the source. A list that fails becomes a gap.
pub async fn collect(client: &Client, namespaces: &[String]) -> Result<Collection, Cause> {
    let mut collection = Collection::default();
    let kinds = kinds(client, &mut collection.gaps).await?;
    for namespace in namespaces {
        for served in &kinds {
            let add = |object| collection.add(&served.resource, namespace, object);
            if let Err(cause) = served.for_each_object(client, Some(namespace), add).await {
                collection.gaps.push(Gap::of_kind(&served.resource, namespace, cause));
            }
        }
        // The namespace is read last, so that a deletion which began during the lists is seen.
        let found = Api::<Namespace>::all(client.clone()).get_opt(namespace).await;
        let found = found.map_err(|error| failure("read a namespace", &error))?;
        collection.add_namespace(namespace, found);
    }
    Ok(collection)
}

/// Every namespaced kind that a sync lists, in its most preferred version.
async fn kinds(client: &Client, gaps: &mut Vec<Gap>) -> Result<Vec<Served>, Cause> {
    let served = client.list_api_groups().await;
    let served = served.map_err(|error| failure("ask the source what it serves", &error))?;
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

/// The standby's objects as one sync sees them. Each kind is listed once in each namespace, when it
/// is first needed.
pub struct Listings<'a> {
    client: &'a Client,
    kinds: Kinds,
    /// The key is the API version, the kind and the namespace.
    listed: HashMap<(String, String, String), Result<Listing, Cause>>,
}

struct Listing {
    served: Served,
    by_name: HashMap<String, Occupant>,
}

impl<'a> Listings<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, kinds: Kinds::default(), listed: HashMap::new() }
    }

    pub async fn slot(&mut self, address: &Address) -> Result<Slot, Cause> {
        let Address { api_version, kind, namespace, name } = address;
        let key = (api_version.clone(), kind.clone(), namespace.clone());
        if !self.listed.contains_key(&key) {
            let listing = self.list(address).await;
            self.listed.insert(key.clone(), listing);
        }
        let Listing { served, by_name } = self.listed[&key].as_ref().map_err(Cause::clone)?;
        Ok(Slot { target: target(served, namespace, name), occupant: by_name.get(name).cloned() })
    }

    async fn list(&mut self, address: &Address) -> Result<Listing, Cause> {
        let served = self.kinds.require(self.client, &address.api_version, &address.kind).await;
        let served = served.map_err(|cause| {
            Cause::new(cause.reason, format!("on the standby, {}", cause.message))
        })?;
        let mut by_name = HashMap::new();
        let keep = |object: DynamicObject| {
            by_name.insert(object.name_any(), Occupant::from(object));
        };
        served.for_each_object(self.client, Some(&address.namespace), keep).await?;
        Ok(Listing { served, by_name })
    }
}
