//! A reconciler's hold on its own cluster-scoped object.

use std::sync::Arc;

use kube::{Api, Client, core::object::HasStatus};

use super::{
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
        Self { api: Api::all(client.clone()), watch: watch.clone(), latest: Latest::new(object) }
    }

    /// The object, and a copy of its status to edit.
    pub fn get(&mut self) -> (Arc<K>, K::Status) {
        let object = self.latest.get(&self.watch);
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
        let saved = write::replace_status(&self.api, &edited)
            .await
            .map_err(Setback::writing("write the status"))?;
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
