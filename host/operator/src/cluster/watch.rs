//! A live copy of some objects, which knows whether it can be trusted.

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use futures::{StreamExt, future::BoxFuture};
use kube::{
    Api, ResourceExt,
    runtime::watcher::{self, Event},
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{describe, status_code, write::Object};
use crate::{backoff::Backoff, subject::LAST_APPLIED};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Feed {
    Starting,
    Live,
    Broken(String),
}

pub struct View<K> {
    pub feed: Feed,
    /// Whether a list ever completed. Until then, no object is known to be absent.
    pub listed: bool,
    /// By namespace and name.
    objects: BTreeMap<(String, String), Arc<K>>,
}

impl<K> View<K> {
    pub fn all(&self) -> impl Iterator<Item = &Arc<K>> {
        self.objects.values()
    }

    /// A cluster-scoped object.
    pub fn named(&self, name: &str) -> Option<&Arc<K>> {
        self.objects.get(&(String::new(), name.into()))
    }

    /// For a watch of one name: the object, or None if it is sure not to exist.
    pub fn only(&self) -> Result<Option<Arc<K>>, String> {
        match &self.feed {
            Feed::Live => Ok(self.all().next().cloned()),
            Feed::Starting => Err("the API server has not answered yet".into()),
            Feed::Broken(cause) => Err(cause.clone()),
        }
    }
}

/// Clones share one watch, which stops with the last of them.
#[derive(Clone)]
pub struct Watch<K> {
    view: watch::Receiver<View<K>>,
    _task: Arc<AbortOnDropHandle<()>>,
}

/// Selects one object, whatever characters its name holds.
pub fn by_name(name: &str) -> watcher::Config {
    let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    watcher::Config::default().fields(&format!("metadata.name={escaped}"))
}

impl<K: Object> Watch<K> {
    pub fn start(what: impl Into<String>, api: Api<K>, config: watcher::Config) -> Self {
        Self::start_with(what, config, move || std::future::ready(Ok(api.clone())))
    }

    /// `locate` runs before each attempt, so the kind may come to be served later.
    pub fn start_with<F>(
        what: impl Into<String>,
        config: watcher::Config,
        locate: impl Fn() -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Api<K>, String>> + Send,
    {
        let what = what.into();
        let (sender, view) =
            watch::channel(View { feed: Feed::Starting, listed: false, objects: BTreeMap::new() });
        let task = tokio::spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                let cause = match locate().await {
                    Ok(api) => follow(api, config.clone(), &sender, &mut backoff).await,
                    Err(cause) => cause,
                };
                let broken = Feed::Broken(cause.clone());
                if sender.send_if_modified(|view| {
                    std::mem::replace(&mut view.feed, broken.clone()) != broken
                }) {
                    tracing::warn!(cause, "cannot watch {}; will keep trying", what.escape_debug());
                }
                tokio::time::sleep(backoff.next()).await;
            }
        });
        Self { view, _task: Arc::new(AbortOnDropHandle::new(task)) }
    }

    /// Do not hold the view across an await.
    pub fn view(&self) -> watch::Ref<'_, View<K>> {
        self.view.borrow()
    }

    /// Ends when, after this call, an object comes or goes, the `part` of one changes, or the
    /// feed breaks or recovers.
    pub fn next_change<P>(&self, part: fn(&K) -> P) -> BoxFuture<'static, ()>
    where
        P: PartialEq + Send + Sync + 'static,
    {
        let summary = move |view: &View<K>| {
            let parts: Vec<_> = view.all().map(|object| (object.uid(), part(object))).collect();
            (view.feed.clone(), parts)
        };
        let (watch, seen) = (self.clone(), summary(&self.view()));
        Box::pin(async move { watch.until(|view| summary(view) != seen).await })
    }

    /// Returns as soon as `holds` is true of the view, which may be at once.
    pub async fn until(&self, mut holds: impl FnMut(&View<K>) -> bool) {
        if self.view.clone().wait_for(|view| holds(view)).await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

/// Lists, then watches, until something fails. Returns the cause.
///
/// kube's watcher would recover by itself, but silently; only a new list proves that it has.
async fn follow<K: Object>(
    api: Api<K>,
    config: watcher::Config,
    sender: &watch::Sender<View<K>>,
    backoff: &mut Backoff,
) -> String {
    let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
    let entry = |mut object: K| {
        if let Some(annotations) = &mut object.meta_mut().annotations {
            annotations.remove(LAST_APPLIED);
        }
        (key(&object), Arc::new(object))
    };
    let mut listing = BTreeMap::new();
    let started = tokio::time::Instant::now();
    let mut events = pin!(watcher::watcher(api, config));
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listing.clear(),
            Ok(Event::InitApply(object)) => listing.extend([entry(object)]),
            Ok(Event::InitDone) => sender.send_modify(|view| {
                *view =
                    View { feed: Feed::Live, listed: true, objects: std::mem::take(&mut listing) };
            }),
            Ok(Event::Apply(object)) => {
                sender.send_modify(|view| view.objects.extend([entry(object)]))
            }
            Ok(Event::Delete(object)) => {
                sender.send_modify(|view| drop(view.objects.remove(&key(&object))))
            }
            // An expired watch is routine, and the watcher lists again.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
            Err(error) => {
                // Not after every list: one may be allowed to list and not to watch.
                if started.elapsed().as_secs() > 30 {
                    backoff.reset();
                }
                return explain(&error);
            }
        }
    }
    "the watch ended".into()
}

fn explain(error: &watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(cause) if status_code(cause) == Some(404) => {
            "the API server does not serve it; for trimtab's own kinds, run `trimtab crds | kubectl apply --server-side -f -`".into()
        }
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => describe(cause),
        WatchError(status) => status.message.clone(),
        other => other.to_string(),
    }
}
