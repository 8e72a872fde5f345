//! The objects that a watch has seen, and whether they can be trusted.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::ResourceExt;

use super::{discovery::NOT_SERVED, parsed::Unreadable};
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
    /// How many lists have completed. Versions compare only within one, as etcd may have been restored.
    pub(super) listings: u64,
    pub(super) objects: BTreeMap<Key, Arc<K>>,
    /// Objects that exist, and are not in `objects`.
    pub(super) unreadable: BTreeMap<Key, Arc<Unreadable<K>>>,
}

/// A namespace and a name.
type Key = (String, String);

impl<K> View<K> {
    pub(super) fn empty() -> Self {
        Self {
            feed: Feed::Starting,
            listed: false,
            broke_at: None,
            listings: 0,
            objects: BTreeMap::new(),
            unreadable: BTreeMap::new(),
        }
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &Arc<Unreadable<K>>> {
        self.unreadable.values()
    }

    /// Every object, for a caller that asks what others claim. An unreadable one is there as its
    /// [`Unreadable::remains`], if it has any.
    pub fn with_remains(&self) -> impl Iterator<Item = &Arc<K>> {
        self.all().chain(self.remains())
    }

    /// What can be read of each unreadable object.
    pub fn remains(&self) -> impl Iterator<Item = &Arc<K>> {
        self.unreadable().filter_map(|object| object.remains.as_ref())
    }

    /// The readable objects. To find that one is absent, look at [`Self::unreadable`] too.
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
        match self.current() {
            None => Err("the API server has not answered yet".into()),
            Some(Ok(objects)) => Ok(objects.into_iter().next()),
            Some(Err(cause)) => Err(cause.message),
        }
    }

    /// Every object, or why they cannot all be known. None until the API server has answered.
    pub fn current(&self) -> Option<Result<Vec<Arc<K>>, Cause>> {
        match (&self.feed, self.unreadable().next()) {
            (Feed::Starting, _) => None,
            (Feed::Live, None) => Some(Ok(self.all().cloned().collect())),
            (Feed::Live, Some(object)) => Some(Err(object.cause("object"))),
            (Feed::Broken(cause), _) => Some(Err(cause.clone())),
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

pub(super) fn key(object: &impl ResourceExt) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}
