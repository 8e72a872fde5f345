//! The object that a reconciler looks after, which kube-runtime calls its primary resource.
//!
//! Its status and finalizer are written here, each guarded by the version that was read.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Api, Client, ResourceExt, core::object::HasStatus};
use trimtab_plan::conditions;

use crate::{
    client::Object,
    error::{ReconcileError, failure, is_transient},
    events,
    executor::{Preconditions, write},
    watch::Watch,
};

/// Reads one object from its watch, and never shows an older version than it last wrote.
pub struct Primary<K> {
    pub api: Api<K>,
    watch: Watch<K>,
    /// The object as the watch has it, or as we last wrote it if the watch has not caught up.
    latest: Arc<K>,
    /// The watch's count of lists when it was last consulted.
    listings: u64,
}

/// The precondition that the object is still as it was read, from a watch that may lag.
///
/// A write that follows one of the status does not need it, because that write's guard tells the same.
pub struct Unchanged<'a, K> {
    pub primary: &'a mut Primary<K>,
    pub read: &'a K,
}

impl<K> Preconditions for Unchanged<'_, K>
where
    K: Object<DynamicType = ()> + HasStatus<Status: Clone + Default + PartialEq>,
{
    async fn confirm(&mut self) -> Result<(), ReconcileError> {
        self.primary.confirm(self.read).await
    }
}

impl<K> Primary<K>
where
    K: Object<DynamicType = ()> + HasStatus<Status: Clone + Default + PartialEq>,
{
    /// For a cluster-scoped object.
    pub fn new(client: &Client, watch: &Watch<K>, object: &Arc<K>) -> Self {
        Self::through(Api::all(client.clone()), watch, object)
    }

    /// For an object in a namespace.
    pub fn through(api: Api<K>, watch: &Watch<K>, object: &Arc<K>) -> Self {
        Self { api, watch: watch.clone(), latest: object.clone(), listings: 0 }
    }

    /// The newest version of the object that is known.
    pub fn object(&mut self) -> Arc<K> {
        let store = self.watch.store();
        // After etcd is restored, the newest object has a lower version than the one we remember.
        let has_relisted = std::mem::replace(&mut self.listings, store.listings) != store.listings;
        if let Some(watched) = store.latest(&self.latest)
            && (has_relisted || is_no_older(&**watched, &self.latest))
        {
            self.latest = watched.clone();
        }
        self.latest.clone()
    }

    /// Takes note of the object as the API server has just returned it.
    pub fn saw(&mut self, object: K) -> Arc<K> {
        self.latest = Arc::new(object);
        self.latest.clone()
    }

    /// Fails as stale unless the API server still has the object as it was `read`.
    pub async fn confirm(&mut self, read: &K) -> Result<(), ReconcileError> {
        let live = self.api.get_opt(&read.name_any()).await;
        let live = live.map_err(|error| failure(&format!("read the {}", K::kind(&())), &error))?;
        let Some(live) = live.filter(|live| live.uid() == read.uid()) else {
            return Err(ReconcileError::Stale);
        };
        if self.saw(live).resource_version() != read.resource_version() {
            return Err(ReconcileError::Stale);
        }
        Ok(())
    }

    /// The object, and a copy of its status to edit.
    pub fn get(&mut self) -> (Arc<K>, K::Status) {
        let object = self.object();
        let status = object.status().cloned().unwrap_or_default();
        (object, status)
    }

    /// Writes `status` unless `read` has it already.
    pub async fn save(
        &mut self,
        read: &Arc<K>,
        status: K::Status,
    ) -> Result<Arc<K>, ReconcileError> {
        if read.status().cloned().unwrap_or_default() == status {
            return Ok(read.clone());
        }
        let mut edited = K::clone(read);
        *edited.status_mut() = Some(status);
        match write::replace_status(&self.api, &edited).await {
            Ok(saved) => Ok(self.saw(saved)),
            Err(error) if is_transient(&error) => {
                Err(ReconcileError::StatusNotSaved(failure("write the status", &error)))
            }
            Err(error) => Err(ReconcileError::writing("write the status")(error)),
        }
    }

    /// Saves `status`, and records an Event if the reason in its `conditions` is new.
    pub async fn publish(
        &mut self,
        read: &Arc<K>,
        status: K::Status,
        conditions: fn(&K::Status) -> &[Condition],
    ) -> Result<Arc<K>, ReconcileError> {
        let said = |object: &K| conditions::health(conditions(object.status()?));
        let saved = self.save(read, status).await?;
        let client = self.api.clone().into_client();
        events::publish_change(&client, &*saved, said(read), said(&saved)).await;
        Ok(saved)
    }

    /// Adds or removes a finalizer, unless `read` is as it should be.
    pub async fn set_finalizer(
        &mut self,
        read: &Arc<K>,
        name: &str,
        present: bool,
    ) -> Result<Arc<K>, ReconcileError> {
        let written = write::set_finalizer(&self.api, read, name, present).await;
        Ok(self.saw(written.map_err(ReconcileError::writing("write its finalizer"))?))
    }
}

/// Versions are opaque in theory, but Kubernetes promises that those of one resource compare as numbers.
pub fn is_no_older<K: Object>(one: &K, other: &K) -> bool {
    let version = |object: &K| object.resource_version().and_then(|text| text.parse::<u128>().ok());
    version(one) >= version(other)
}
