//! A reconciler's hold on its own object.

use std::sync::Arc;

use kube::{Api, Client, core::object::HasStatus};

use super::{
    failure, status_code,
    watch::Watch,
    write::{self, Object},
};
use crate::each::{Latest, Setback};

pub struct Own<K> {
    pub api: Api<K>,
    watch: Watch<K>,
    latest: Latest<K>,
}

impl<K> Own<K>
where
    K: Object<DynamicType = ()> + HasStatus<Status: Clone + Default + PartialEq>,
{
    pub fn new(client: &Client, watch: &Watch<K>, object: &Arc<K>) -> Self {
        Self::through(Api::all(client.clone()), watch, object)
    }

    /// For an object in a namespace.
    pub fn through(api: Api<K>, watch: &Watch<K>, object: &Arc<K>) -> Self {
        Self { api, watch: watch.clone(), latest: Latest::new(object) }
    }

    pub fn object(&mut self) -> Arc<K> {
        self.latest.get(&self.watch)
    }

    /// Takes note of the object as the API server has just returned it.
    pub fn saw(&mut self, object: K) -> Arc<K> {
        self.latest.set(object)
    }

    /// The object, and a copy of its status to edit.
    pub fn get(&mut self) -> (Arc<K>, K::Status) {
        let object = self.object();
        let status = object.status().cloned().unwrap_or_default();
        (object, status)
    }

    /// Writes `status` unless `read` has it already.
    pub async fn save(&mut self, read: &Arc<K>, status: K::Status) -> Result<Arc<K>, Setback> {
        if read.status().cloned().unwrap_or_default() == status {
            return Ok(read.clone());
        }
        let mut edited = K::clone(read);
        *edited.status_mut() = Some(status);
        let saved = write::replace_status(&self.api, &edited).await.map_err(|error| {
            match status_code(&error) {
                None | Some(429 | 500..) => Setback::Unsaved(failure("write the status", &error)),
                _ => Setback::writing("write the status")(error),
            }
        })?;
        Ok(self.latest.set(saved))
    }

    pub async fn set_finalizer(
        &mut self,
        read: &Arc<K>,
        name: &str,
        present: bool,
    ) -> Result<Arc<K>, Setback> {
        let written = write::set_finalizer(&self.api, read, name, present).await;
        Ok(self.latest.set(written.map_err(Setback::writing("write its finalizer"))?))
    }
}
