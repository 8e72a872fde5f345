//! Keeps a [`Store`] up to date, and tells of its changes.

mod changes;
mod follower;
pub mod pool;
pub mod set;
mod shared;
pub mod store;
#[cfg(test)]
mod tests;
mod unreadable;

use std::sync::Arc;

use futures::future::BoxFuture;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::watcher,
};
use parking_lot::RwLockReadGuard;
use tokio::sync::broadcast;
use tokio_util::task::AbortOnDropHandle;
use trimtab_plan::Cause;

use self::{
    follower::Follower,
    shared::SharedStore,
    store::{Store, WatchState},
};
use crate::{backoff::Backoff, client::Object, discovery};

/// A watch of some objects, with their [`Store`]. Clones share one watch, which stops with the last of them.
#[derive(Clone)]
pub struct Watch<K> {
    store: SharedStore<K>,
    changes: Changes<K>,
    _tasks: Vec<Arc<AbortOnDropHandle<()>>>,
}

/// What a watch keeps of an object. With None it is as if the object did not exist.
pub type Keep<K> = fn(K) -> Option<K>;

/// What one event did to the store.
#[derive(Clone)]
pub struct Change<K> {
    pub before: Option<Arc<K>>,
    pub after: Option<Arc<K>>,
    /// Whether the object was or is unreadable. It is then given as its remains.
    is_of_unreadable: bool,
}

impl<K> Change<K> {
    /// The object as it is, or else as it last was.
    fn object(&self) -> Option<&K> {
        self.after.as_deref().or(self.before.as_deref())
    }

    /// Whether `holds` is true of the object before the change, or after it.
    pub fn is_of(&self, holds: impl Fn(&K) -> bool) -> bool {
        self.before.iter().chain(&self.after).any(|object| holds(object))
    }
}

/// None means that any object may have changed.
type Changes<K> = broadcast::Sender<Option<Change<K>>>;
/// A listener that falls further behind is told that anything may have changed.
const CHANGES_BUFFERED: usize = 256;

/// Selects one object, whatever characters its name holds.
pub fn by_name(name: &str) -> watcher::Config {
    let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    watcher::Config::default().fields(&format!("metadata.name={escaped}"))
}

impl<K: Object> Watch<K> {
    pub fn start(what: impl Into<String>, api: Api<K>, config: watcher::Config) -> Self
    where
        K: Object<DynamicType = ()>,
    {
        Self::start_keeping(what, api, config, Some)
    }

    /// As [`Self::start`], for a store that needs only some objects, or a part of each.
    pub fn start_keeping(
        what: impl Into<String>,
        api: Api<K>,
        config: watcher::Config,
        keep: Keep<K>,
    ) -> Self
    where
        K: Object<DynamicType = ()>,
    {
        let client = api.clone().into_client();
        let mut watch =
            Self::start_with(what, config, keep, move || std::future::ready(Ok(api.clone())));
        let reporter =
            unreadable::keep_reporting(watch.store.clone(), client, ApiResource::erase::<K>(&()));
        watch._tasks.push(Arc::new(AbortOnDropHandle::new(tokio::spawn(reporter))));
        watch
    }

    /// `locate` runs before each list, so the kind may come to be served later.
    pub fn start_with<F>(
        what: impl Into<String>,
        config: watcher::Config,
        keep: Keep<K>,
        locate: impl Fn() -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Api<K>, Cause>> + Send + 'static,
    {
        let changes = Changes::new(CHANGES_BUFFERED);
        let store = SharedStore::empty();
        let follower = Follower {
            what: what.into(),
            config,
            keep,
            store: store.clone(),
            changes: changes.clone(),
            backoff: Backoff::default(),
        };
        let task = tokio::spawn(follower.run(locate));
        Self { store, changes, _tasks: vec![Arc::new(AbortOnDropHandle::new(task))] }
    }

    /// Do not hold the store across an await.
    pub fn store(&self) -> RwLockReadGuard<'_, Store<K>> {
        self.store.read()
    }

    /// Waits for the first list. An error if there has been none and the watch is failing.
    pub async fn listed(&self) -> Result<(), Cause> {
        self.until(|store| store.state != WatchState::Starting).await;
        match &*self.store() {
            Store { listed: false, state: WatchState::Broken(cause), .. } => Err(cause.clone()),
            _ => Ok(()),
        }
    }

    /// Calls `changed` for ever, with each object that changes or goes, or with None when any may
    /// have, as at the start.
    pub async fn for_each_change(&self, changed: impl FnMut(Option<&K>)) {
        self.for_each_change_unless(|_, _| false, changed).await;
    }

    /// As [`Self::for_each_change`], but not for an object that `is_alike` before and after.
    pub async fn for_each_change_unless(
        &self,
        is_alike: fn(&K, &K) -> bool,
        mut changed: impl FnMut(Option<&K>),
    ) {
        let mut changes = self.changes.subscribe();
        changed(None);
        loop {
            let change = changes.recv().await.ok().flatten();
            if let Some(Change {
                before: Some(before),
                after: Some(after),
                is_of_unreadable: false,
            }) = &change
                && is_alike(before, after)
            {
                continue;
            }
            changed(change.as_ref().and_then(Change::object));
        }
    }

    /// A task that calls `changed` for each change from now on that `matters`, and for any that could
    /// make a snapshot fail or succeed. It listens as soon as this returns, so read the store afterwards.
    pub fn spawn_listener(
        &self,
        matters: impl Fn(&Change<K>) -> bool + Send + 'static,
        changed: impl Fn() + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let (mut changes, watch) = (self.changes.subscribe(), self.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            // While the watch lives, receiving fails only after falling behind.
            let _watch = watch;
            loop {
                let change = changes.recv().await.ok().flatten();
                if change.is_none_or(|change| change.is_of_unreadable || matters(&change)) {
                    changed();
                }
            }
        }))
    }

    /// Calls `changed` for ever, each time [`Self::next_change`] would end.
    pub async fn on_next_changes<P>(&self, part: fn(&K) -> P, changed: impl Fn())
    where
        P: PartialEq + Send + Sync + 'static,
    {
        loop {
            let next = self.next_change(part);
            changed();
            next.await;
        }
    }

    /// Ends when, after this call, an object comes, goes or turns unreadable, the `part` of one
    /// changes, or the state breaks or recovers.
    pub fn next_change<P>(&self, part: fn(&K) -> P) -> BoxFuture<'static, ()>
    where
        P: PartialEq + Send + Sync + 'static,
    {
        let summary = move |store: &Store<K>| {
            let parts: Vec<_> = store.all().map(|object| (object.uid(), part(object))).collect();
            let unreadable: Vec<_> = (store.unreadable())
                .map(|object| (object.metadata.uid.clone(), object.metadata.generation))
                .collect();
            (store.state.clone(), parts, unreadable)
        };
        let (watch, seen) = (self.clone(), summary(&self.store()));
        Box::pin(async move { watch.until(|store| summary(store) != seen).await })
    }

    /// Returns as soon as `is_met` is true of the store, which may be at once.
    pub async fn until(&self, is_met: impl FnMut(&Store<K>) -> bool) {
        self.store.until(is_met).await;
    }
}

impl Watch<DynamicObject> {
    /// The objects of a kind that `config` selects, in one namespace or all, once the kind is served.
    pub fn of_kind(
        client: &Client,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        config: watcher::Config,
        keep: Keep<DynamicObject>,
    ) -> Self {
        let what = format!(
            "{kind} objects{}",
            namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default()
        );
        let wanted =
            (client.clone(), api_version.to_owned(), kind.to_owned(), namespace.map(str::to_owned));
        Self::start_with(what, config, keep, move || {
            let (client, api_version, kind, namespace) = wanted.clone();
            async move {
                Ok(discovery::require_kind(&client, &api_version, &kind)
                    .await?
                    .api(client, namespace.as_deref()))
            }
        })
    }
}
