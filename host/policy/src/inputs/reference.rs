//! One reference of one subject: the objects that it means, out of a shared watch.

use std::sync::Arc;

use kube::api::{DynamicObject, ObjectMeta};
use serde_json::json;
use trimtab_api::{Reason, policy::Reference};
use trimtab_decision::Json;
use trimtab_plan::{
    Cause,
    policy::references::{self, Scope},
};
use trimtab_runtime::{error::describe, sanitize, watch::store::Store};

use super::scope::ScopeWatch;

/// The namespace, name and resourceVersion of each object that a reference means, in that order.
pub type Versions = Vec<[Option<String>; 3]>;

/// A reference with no variable left in it, and a watch that covers its objects.
#[derive(Clone)]
pub struct OpenReference {
    pub alias: String,
    pub resolved: Reference,
    pub watch: Arc<ScopeWatch>,
}

impl OpenReference {
    /// The objects that it means. It fails if one is not known either to exist or to be absent.
    pub fn objects(&self) -> Result<Vec<Arc<DynamicObject>>, Cause> {
        let found = self.watch.read(|store| self.pick(store));
        found.flatten().map_err(|why| self.unreadable(&why))
    }

    /// What the plugin is shown of `objects`. It is None for a named object that does not exist.
    pub fn show(&self, objects: &[Arc<DynamicObject>]) -> Result<Option<Json>, Cause> {
        let objects: Vec<_> = objects.iter().map(|object| json!(**object)).collect();
        if objects.iter().any(sanitize::is_cut) {
            return Err(self.unreadable("it is nested too deeply"));
        }
        Ok(references::show(&self.resolved, objects))
    }

    /// Returns as soon as the watch has other versions than those `seen`.
    pub async fn differs_from(&self, seen: &Result<Versions, Cause>) {
        self.watch.until(|| versions_of(&self.objects()) != *seen).await;
    }

    /// The versions that the API server has. The watch may be behind it.
    pub async fn live_versions(&self) -> Result<Versions, Cause> {
        // The watch's labels are used, because a subject's name need not be a legal label value.
        let part = Scope { labels: self.watch.scope.labels.clone(), ..Scope::of(&self.resolved) };
        let (api, params) = self.watch.live(&part).map_err(|why| self.unreadable(&why))?;
        let list = api.list_metadata(&params).await;
        let list = list.map_err(|error| self.unreadable(&describe(&error)))?;
        let all = list.items.iter().map(|object| &object.metadata);
        Ok(versions(all.filter(|metadata| references::means(&self.resolved, metadata))))
    }

    fn pick(&self, store: &Store<DynamicObject>) -> Result<Vec<Arc<DynamicObject>>, String> {
        let is_meant = |metadata: &ObjectMeta| references::means(&self.resolved, metadata);
        // Another team's broken object is in the same watch, and must not hold this subject.
        if let Some(object) = store.unreadable().find(|object| is_meant(&object.metadata)) {
            return Err(object.cause("object").message);
        }
        let mut nearby: Vec<_> = match &self.resolved.namespace {
            Some(namespace) => {
                store.in_namespace(namespace, &self.resolved.name).cloned().collect()
            }
            None => store.all().cloned().collect(),
        };
        nearby.retain(|object| is_meant(&object.metadata));
        Ok(nearby)
    }

    fn unreadable(&self, why: &str) -> Cause {
        unreadable(&self.alias, &self.resolved, why)
    }
}

/// What a subject or a policy says of a reference that cannot be read.
pub fn unreadable(alias: &str, reference: &Reference, why: &str) -> Cause {
    let Reference { kind, name, .. } = reference;
    let name = if name.is_empty() { "objects" } else { name };
    let message = format!("cannot read the reference {alias:?} ({kind} {name}): {why}");
    Cause::new(Reason::ReferenceUnreadable, message)
}

/// The versions of what [`OpenReference::objects`] gave.
pub fn versions_of(objects: &Result<Vec<Arc<DynamicObject>>, Cause>) -> Result<Versions, Cause> {
    let objects = objects.as_ref().map_err(Cause::clone)?;
    Ok(versions(objects.iter().map(|object| &object.metadata)))
}

fn versions<'a>(objects: impl Iterator<Item = &'a ObjectMeta>) -> Versions {
    let mut versions: Versions = objects
        .map(|object| {
            [object.namespace.clone(), object.name.clone(), object.resource_version.clone()]
        })
        .collect();
    versions.sort();
    versions
}
