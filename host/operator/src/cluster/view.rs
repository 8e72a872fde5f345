//! The objects that a watch has seen, and whether they can be trusted.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::ResourceExt;

use super::discovery::NOT_SERVED;
use crate::report::Cause;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Feed {
    Starting,
    Live,
    Broken(Cause),
}

pub struct View<K> {
    pub feed: Feed,
    /// Whether a list ever completed. Until then, no object is known to be absent.
    pub listed: bool,
    /// When the feed broke for its present reason.
    pub(super) broke_at: Option<Instant>,
    /// By namespace and name.
    pub(super) objects: BTreeMap<(String, String), Arc<K>>,
}

impl<K> View<K> {
    pub fn all(&self) -> impl Iterator<Item = &Arc<K>> {
        self.objects.values()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<K>> {
        self.objects.get(&(namespace.into(), name.into()))
    }

    /// A cluster-scoped object.
    pub fn named(&self, name: &str) -> Option<&Arc<K>> {
        self.get("", name)
    }

    /// This very object, as the watch has it now.
    pub fn latest(&self, object: &K) -> Option<&Arc<K>>
    where
        K: ResourceExt,
    {
        let found = self.objects.get(&key(object));
        found.filter(|found| found.meta().uid == object.meta().uid)
    }

    /// Those whose names begin with `prefix`.
    pub fn in_namespace<'a>(
        &'a self,
        namespace: &'a str,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a Arc<K>> {
        let from = self.objects.range((namespace.to_owned(), prefix.to_owned())..);
        from.take_while(move |((other, name), _)| other == namespace && name.starts_with(prefix))
            .map(|(_, object)| object)
    }

    /// For a watch of one name: the object, or None if it is sure not to exist.
    pub fn only(&self) -> Result<Option<Arc<K>>, String> {
        match &self.feed {
            Feed::Live => Ok(self.all().next().cloned()),
            Feed::Starting => Err("the API server has not answered yet".into()),
            Feed::Broken(cause) => Err(cause.message.clone()),
        }
    }

    /// Every object, or why they cannot be known. None until the API server has answered.
    pub fn current(&self) -> Option<Result<Vec<Arc<K>>, Cause>> {
        match &self.feed {
            Feed::Starting => None,
            Feed::Live => Some(Ok(self.all().cloned().collect())),
            Feed::Broken(cause) => Some(Err(cause.clone())),
        }
    }

    /// As [`Self::sighting`], for a kind that only some clusters have.
    pub fn sighting_if_served(&self) -> Option<Result<Vec<Arc<K>>, Cause>> {
        Some(
            self.sighting()?.or_else(|cause| {
                if cause.reason == NOT_SERVED { Ok(Vec::new()) } else { Err(cause) }
            }),
        )
    }

    /// As [`Self::current`], but None also early in an outage: a restart of the API server is no
    /// news about the objects.
    pub fn sighting(&self) -> Option<Result<Vec<Arc<K>>, Cause>> {
        const GRACE: Duration = Duration::from_secs(30);
        let is_recent = self.broke_at.is_some_and(|time| time.elapsed() < GRACE);
        self.current().filter(|seen| {
            !(is_recent && seen.as_ref().is_err_and(|cause| cause.reason == "ApiError"))
        })
    }
}

pub(super) fn key(object: &impl ResourceExt) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}
