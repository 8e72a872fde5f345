//! Asks the API server what it serves. A miss is never kept: the kind may come later.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ListParams},
    core::DynamicResourceScope,
};
use trimtab_api::Reason;
use trimtab_plan::Cause;

use crate::{
    client::Object,
    error::{failure, status_code},
    listing,
    parsed::Parsed,
};

/// One resource in one served version.
#[derive(Clone, Debug)]
pub struct Served {
    pub resource: ApiResource,
    pub namespaced: bool,
    pub verbs: Vec<String>,
    /// Whether its status is written through a subresource.
    pub has_status: bool,
}

impl Served {
    /// An API for one namespace or all. A cluster-scoped kind ignores the namespace.
    pub fn api(&self, client: Client, namespace: Option<&str>) -> Api<DynamicObject> {
        self.api_of(client, namespace)
    }

    fn api_of<K>(&self, client: Client, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        if self.namespaced
            && let Some(namespace) = namespace
        {
            return Api::namespaced_with(client, namespace, &self.resource);
        }
        Api::all_with(client, &self.resource)
    }

    /// Lists one object at a time. An error means that some objects were not visited.
    pub async fn for_each_object(
        &self,
        client: &Client,
        namespace: Option<&str>,
        visit: impl FnMut(DynamicObject),
    ) -> Result<(), Cause> {
        self.for_each_selected(client, namespace, ListParams::default(), visit).await
    }

    /// As [`Self::for_each_object`], for those that `params` selects, each read as a `K`.
    pub async fn for_each_selected<K>(
        &self,
        client: &Client,
        namespace: Option<&str>,
        params: ListParams,
        mut visit: impl FnMut(K),
    ) -> Result<(), Cause>
    where
        K: Object<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let mut first_unreadable = None;
        let visit = |parsed| match parsed {
            Parsed::Readable(object) => visit(object),
            Parsed::Unreadable(object) => {
                first_unreadable.get_or_insert_with(|| object.cause(&self.resource.kind));
            }
        };
        let listed =
            listing::for_each(&self.api_of(client.clone(), namespace), params, visit).await;
        listed.map_err(|error| failure(&format!("list {}", self.resource.plural), &error))?;
        first_unreadable.map_or(Ok(()), Err)
    }
}

/// Finds a kind, or fails with the reason `NotServed`.
pub async fn require_kind(client: &Client, api_version: &str, kind: &str) -> Result<Served, Cause> {
    let found = served_in(client, api_version)
        .await
        .map_err(|error| failure(&format!("look up {kind}"), &error))?;
    let found = found.into_iter().find(|served| served.resource.kind == kind);
    found.ok_or_else(|| {
        Cause::new(
            Reason::NotServed,
            format!("the API server does not serve {kind} in {api_version}"),
        )
    })
}

/// The kinds of one cluster that have been found.
#[derive(Default)]
pub struct Kinds(HashMap<(String, String), Served>);

impl Kinds {
    pub async fn require(
        &mut self,
        client: &Client,
        api_version: &str,
        kind: &str,
    ) -> Result<Served, Cause> {
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(known) = self.0.get(&key) {
            return Ok(known.clone());
        }
        let found = require_kind(client, api_version, kind).await?;
        Ok(self.0.entry(key).or_insert(found).clone())
    }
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
        let mut served = served_in(client, &api_version).await?.into_iter();
        if let Some(found) = served.find(|served| served.resource.plural == plural) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// The resources of one API version. The list is empty if the version is not served.
pub async fn served_in(client: &Client, api_version: &str) -> kube::Result<Vec<Served>> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let list = match group {
        "" => client.list_core_api_resources(version).await,
        _ => client.list_api_group_resources(api_version).await,
    };
    let all = unless_missing(list)?.map(|list| list.resources).unwrap_or_default();
    let served = all.iter().filter(|found| !found.name.contains('/')).map(|found| Served {
        resource: ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: api_version.into(),
            kind: found.kind.clone(),
            plural: found.name.clone(),
        },
        namespaced: found.namespaced,
        verbs: found.verbs.clone(),
        has_status: all.iter().any(|other| other.name.strip_suffix("/status") == Some(&found.name)),
    });
    Ok(served.collect())
}

fn unless_missing<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if status_code(&error) == Some(404) => Ok(None),
        other => other.map(Some),
    }
}
