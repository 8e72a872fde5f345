//! The objects that a policy shows to its plugin.

use std::collections::BTreeMap;

use futures::future;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use trimtab_api::{Reason, policy::Reference};
use trimtab_decision::{Json, Pairs};
use trimtab_plan::Cause;
use trimtab_runtime::{
    client::Cluster,
    discovery,
    error::describe,
    sanitize,
    watch::{
        Watch,
        store::WatchState,
        self,
    },
};

#[derive(Default)]
pub struct References(Vec<Watched>);

struct Watched {
    alias: String,
    reference: Reference,
    watch: Watch<DynamicObject>,
}

/// The resourceVersion of each reference, None for an absent one.
pub type Versions = Vec<Option<String>>;

impl References {
    /// Returns once each has been read, or has failed to be.
    pub async fn watch(cluster: &Cluster, references: &BTreeMap<String, Reference>) -> Self {
        let start = |(alias, reference): (&String, &Reference)| {
            let (client, wanted) = (cluster.watch_client.clone(), reference.clone());
            let what = format!("{} {}", reference.kind, reference.name);
            let locate = move || locate(client.clone(), wanted.clone());
            Watched {
                alias: alias.clone(),
                reference: reference.clone(),
                watch: Watch::start_with(what, watch::by_name(&reference.name), |_| {}, locate),
            }
        };
        let all: Vec<_> = references.iter().map(start).collect();
        let answered = future::join_all(
            all.iter().map(|one| one.watch.until(|store| store.state != WatchState::Starting)),
        );
        // One that stays silent is reported as unreadable, like any other.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(10), answered).await;
        Self(all)
    }

    pub fn read(&self) -> Result<(Pairs<Json>, Versions), Cause> {
        let (mut found, mut versions) = (Vec::new(), Vec::new());
        for one in &self.0 {
            let object = one.watch.store().only().map_err(|cause| one.unreadable(&cause))?;
            versions.push(object.as_ref().and_then(|object| object.resource_version()));
            if let Some(object) = object {
                let mut json = serde_json::json!(*object);
                if sanitize::is_cut(&json) {
                    return Err(one.unreadable("it is nested too deeply"));
                }
                // Items of a list of a built-in kind come without these.
                json["apiVersion"] = one.reference.api_version.as_str().into();
                json["kind"] = one.reference.kind.as_str().into();
                found.push((one.alias.as_str(), Json::from(json)));
            }
        }
        Ok((found.into_iter().collect(), versions))
    }

    /// Asks the API server itself, as a watch may be behind.
    pub async fn live_versions(&self, client: &Client) -> Result<Versions, Cause> {
        let version = async |one: &Watched| {
            let api = locate(client.clone(), one.reference.clone())
                .await
                .map_err(|cause| cause.message)?;
            let field_selector = watch::by_name(&one.reference.name).field_selector;
            let list =
                api.list_metadata(&ListParams { field_selector, ..ListParams::default() }).await;
            let list = list.map_err(|error| describe(&error))?;
            Ok::<_, String>(list.items.first().and_then(ResourceExt::resource_version))
        };
        let mut versions = Vec::new();
        for one in &self.0 {
            versions.push(version(one).await.map_err(|cause| one.unreadable(&cause))?);
        }
        Ok(versions)
    }

    /// Calls `changed` at the start, and then whenever one of them changes or becomes readable or
    /// unreadable. Even a change that is undone at once counts, as a plugin may have been shown it.
    pub async fn for_each_change(&self, changed: &(impl Fn() + Sync)) {
        future::join_all(self.0.iter().map(|one| one.watch.for_each_change(|_| changed()))).await;
    }
}

impl Watched {
    fn unreadable(&self, cause: &str) -> Cause {
        let Reference { kind, name, .. } = &self.reference;
        let message =
            format!("cannot read the reference {:?} ({kind} {name}): {cause}", self.alias);
        Cause::new(Reason::ReferenceUnreadable, message)
    }
}

/// A kind that is not served is an error, not an absence: a typo must not lift a freeze.
async fn locate(client: Client, reference: Reference) -> Result<Api<DynamicObject>, Cause> {
    let Reference { api_version, kind, namespace, .. } = &reference;
    let served = discovery::require_kind(&client, api_version, kind).await?;
    let mistake = match (served.namespaced, namespace) {
        _ if served.resource.group.is_empty() && served.resource.plural == "secrets" => {
            "a plugin is never shown a Secret"
        }
        (true, None) => "it is namespaced, and the reference names no namespace",
        (false, Some(_)) => "it is cluster-scoped, and the reference names a namespace",
        _ => return Ok(served.api(client, namespace.as_deref())),
    };
    Err(Cause::new(Reason::InvalidReference, mistake))
}
