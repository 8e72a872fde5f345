//! The objects that a watch has seen, and whether they can be trusted.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::ResourceExt;
use tokio::time::Instant;
use trimtab_api::Reason;
use trimtab_plan::Cause;

use crate::parsed::Unreadable;

/// Whether a watch is keeping its store up to date.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WatchState {
    Starting,
    Live,
    Broken(Cause),
}

/// The objects of one watch, like the store of a kube-runtime reflector.
pub struct Store<K> {
    pub state: WatchState,
    /// Whether a list ever completed. Until then, no object is known to be absent.
    pub listed: bool,
    /// When the state last changed, other than in its wording.
    pub(super) state_since: Instant,
    /// How many lists have completed. Versions compare only within one, as etcd may have been restored.
    pub(crate) listings: u64,
    pub(super) objects: BTreeMap<Key, Arc<K>>,
    /// Objects that exist, and are not in `objects`.
    pub(super) unreadable: BTreeMap<Key, Arc<Unreadable<K>>>,
}

/// A namespace and a name.
type Key = (String, String);

impl<K> Store<K> {
    pub(super) fn empty() -> Self {
        Self {
            state: WatchState::Starting,
            listed: false,
            state_since: Instant::now(),
            listings: 0,
            objects: BTreeMap::new(),
            unreadable: BTreeMap::new(),
        }
    }

    /// Moves on to another state.
    pub(super) fn set_state(&mut self, state: WatchState) {
        let keeps_its_reason = matches!(
            (&self.state, &state),
            (WatchState::Broken(old), WatchState::Broken(new)) if old.reason == new.reason
        );
        if !keeps_its_reason {
            self.state_since = Instant::now();
        }
        self.state = state;
    }

    /// The objects that exist and cannot be parsed.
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
        match (&self.state, self.unreadable().next()) {
            (WatchState::Starting, _) => None,
            (WatchState::Live, None) => Some(Ok(self.all().cloned().collect())),
            (WatchState::Live, Some(object)) => Some(Err(object.cause("object"))),
            (WatchState::Broken(cause), _) => Some(Err(cause.clone())),
        }
    }

    /// As [`Self::snapshot`], for a kind that only some clusters have.
    pub fn snapshot_if_served(&self) -> Option<Result<Vec<Arc<K>>, Cause>> {
        Some(self.snapshot()?.or_else(|cause| {
            if cause.reason == Reason::NotServed { Ok(Vec::new()) } else { Err(cause) }
        }))
    }

    /// As [`Self::current`], but None also early in an outage: a restart of the API server says
    /// nothing about the objects.
    pub fn snapshot(&self) -> Option<Result<Vec<Arc<K>>, Cause>> {
        const GRACE: Duration = Duration::from_secs(30);
        if let WatchState::Broken(cause) = &self.state
            && cause.reason == Reason::ApiError
            && self.state_since.elapsed() < GRACE
        {
            return None;
        }
        self.current()
    }
}

pub(super) fn key(object: &impl ResourceExt) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}
