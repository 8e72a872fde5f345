//! Keeps a [`View`] up to date, and tells of its changes.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, future::BoxFuture};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};
use tokio::sync::{broadcast, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{
    describe,
    discovery::{self, NOT_SERVED},
    parsed::{self, Parsed},
    status_code, unreadable,
    view::{Feed, View, key},
    write::Object,
};
use crate::{backoff::Backoff, report::Cause, subject::LAST_APPLIED};

/// Clones share one watch, which stops with the last of them.
#[derive(Clone)]
pub struct Watch<K> {
    view: watch::Receiver<View<K>>,
    changes: Changes<K>,
    _tasks: Vec<Arc<AbortOnDropHandle<()>>>,
}

/// Each object that changed or went. None means that any may have.
type Changes<K> = broadcast::Sender<Option<Arc<K>>>;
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
        let client = api.clone().into_client();
        let mut watch =
            Self::start_with(what, config, |_| {}, move || std::future::ready(Ok(api.clone())));
        let reporter =
            unreadable::keep_reporting(watch.view.clone(), client, ApiResource::erase::<K>(&()));
        watch._tasks.push(Arc::new(AbortOnDropHandle::new(tokio::spawn(reporter))));
        watch
    }

    /// `locate` runs before each attempt, so the kind may come to be served later.
    pub fn start_with<F>(
        what: impl Into<String>,
        config: watcher::Config,
        trim: fn(&mut K),
        locate: impl Fn() -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Api<K>, Cause>> + Send,
    {
        let changes = Changes::new(CHANGES_BUFFERED);
        let (name, announcer) = (what.into(), changes.clone());
        let (sender, view) = watch::channel(View::empty());
        let task = tokio::spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                let Cause { reason, message } = match locate().await {
                    Ok(api) => {
                        follow(api, config.clone(), trim, &sender, &announcer, &mut backoff).await
                    }
                    Err(cause) => cause,
                };
                let is_ours =
                    reason == NOT_SERVED && std::any::type_name::<K>().contains("trimtab_api");
                let advice = if is_ours {
                    "; run `trimtab crds | kubectl apply --server-side -f -`"
                } else {
                    ""
                };
                let cause = Cause::new(reason, format!("cannot watch {name}: {message}{advice}"));
                let broken = Feed::Broken(cause.clone());
                if sender.send_if_modified(|view| {
                    if !matches!(&view.feed, Feed::Broken(old) if old.reason == cause.reason) {
                        view.broke_at = Some(Instant::now());
                    }
                    std::mem::replace(&mut view.feed, broken.clone()) != broken
                }) {
                    if cause.reason == NOT_SERVED && !is_ours {
                        tracing::info!("{}; will keep looking", cause.message);
                    } else {
                        tracing::warn!("{}; will keep trying", cause.message);
                    }
                    let _ = announcer.send(None);
                }
                tokio::time::sleep(backoff.next()).await;
            }
        });
        Self { view, changes, _tasks: vec![Arc::new(AbortOnDropHandle::new(task))] }
    }

    /// Do not hold the view across an await.
    pub fn view(&self) -> watch::Ref<'_, View<K>> {
        self.view.borrow()
    }

    /// Waits for the first list. An error if there has been none and the watch is failing.
    pub async fn listed(&self) -> Result<(), Cause> {
        self.until(|view| view.feed != Feed::Starting).await;
        match &*self.view() {
            View { listed: false, feed: Feed::Broken(cause), .. } => Err(cause.clone()),
            _ => Ok(()),
        }
    }

    /// Calls `changed` for ever, with each object that changes or goes, or with None when any may
    /// have, as at the start.
    pub async fn for_each_change(&self, mut changed: impl FnMut(Option<&K>)) {
        let mut changes = self.changes.subscribe();
        changed(None);
        loop {
            changed(changes.recv().await.ok().flatten().as_deref());
        }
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
    /// changes, or the feed breaks or recovers.
    pub fn next_change<P>(&self, part: fn(&K) -> P) -> BoxFuture<'static, ()>
    where
        P: PartialEq + Send + Sync + 'static,
    {
        let summary = move |view: &View<K>| {
            let parts: Vec<_> = view.all().map(|object| (object.uid(), part(object))).collect();
            let unreadable: Vec<_> = (view.unreadable())
                .map(|object| (object.metadata.uid.clone(), object.metadata.generation))
                .collect();
            (view.feed.clone(), parts, unreadable)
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

impl Watch<DynamicObject> {
    /// Every object of a kind, in one namespace or all, once the kind is served.
    pub fn of_kind(
        client: &Client,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        trim: fn(&mut DynamicObject),
    ) -> Self {
        let what = format!(
            "{kind} objects{}",
            namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default()
        );
        let wanted =
            (client.clone(), api_version.to_owned(), kind.to_owned(), namespace.map(str::to_owned));
        Self::start_with(what, watcher::Config::default(), trim, move || {
            let (client, api_version, kind, namespace) = wanted.clone();
            async move {
                Ok(discovery::require_kind(&client, &api_version, &kind)
                    .await?
                    .api(client, namespace.as_deref()))
            }
        })
    }
}

/// Lists, then watches, until something fails. Returns the cause.
///
/// kube's watcher would recover by itself, but silently; only a new list proves that it has.
async fn follow<K: Object>(
    api: Api<K>,
    config: watcher::Config,
    trim: fn(&mut K),
    sender: &watch::Sender<View<K>>,
    changes: &Changes<K>,
    backoff: &mut Backoff,
) -> Cause {
    // Returns what to announce of the object.
    let store = |view: &mut View<K>, parsed: Parsed<K>| {
        let key = key(&parsed);
        match parsed {
            Parsed::Readable(mut object) => {
                trim(&mut object);
                if let Some(annotations) = &mut object.meta_mut().annotations {
                    annotations.remove(LAST_APPLIED);
                }
                let object = Arc::new(object);
                view.unreadable.remove(&key);
                view.objects.insert(key, object.clone());
                Some(object)
            }
            Parsed::Unreadable(object) => {
                view.objects.remove(&key);
                view.unreadable.insert(key, object.clone());
                object.remains.clone()
            }
        }
    };
    let mut listing = View::empty();
    let started = Instant::now();
    let config = config.timeout(super::WATCH_SECONDS);
    let mut events = pin!(watcher::watcher(parsed::api(&api), config));
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listing = View::empty(),
            Ok(Event::InitApply(object)) => drop(store(&mut listing, object)),
            // A send fails only when nobody listens.
            Ok(Event::InitDone) => {
                let whole = std::mem::replace(&mut listing, View::empty());
                sender.send_modify(|view| {
                    *view = View {
                        feed: Feed::Live,
                        listed: true,
                        listings: view.listings + 1,
                        ..whole
                    };
                });
                let _ = changes.send(None);
            }
            Ok(Event::Apply(object)) => {
                let mut changed = None;
                sender.send_modify(|view| changed = store(view, object));
                let _ = changes.send(changed);
            }
            Ok(Event::Delete(object)) => {
                sender.send_modify(|view| {
                    view.objects.remove(&key(&object));
                    view.unreadable.remove(&key(&object));
                });
                let _ = changes.send(match object {
                    Parsed::Readable(object) => Some(Arc::new(object)),
                    Parsed::Unreadable(object) => object.remains.clone(),
                });
            }
            // An expired watch is routine, and the watcher lists again.
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                tokio::time::sleep(Duration::from_millis(100)).await;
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
    Cause::new("ApiError", "the watch ended")
}

fn explain(error: &watcher::Error) -> Cause {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => {
            match status_code(cause) {
                Some(404) => Cause::new(NOT_SERVED, "the API server does not serve them"),
                Some(403) => Cause::new("Forbidden", describe(cause)),
                _ => Cause::new("ApiError", describe(cause)),
            }
        }
        WatchError(status) => Cause::new("ApiError", &status.message),
        other => Cause::new("ApiError", other.to_string()),
    }
}
