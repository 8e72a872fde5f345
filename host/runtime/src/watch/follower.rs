//! The task behind a [`super::Watch`]: it lists, watches, and recovers from errors.
//!
//! kube's watcher resumes silently, so nobody could tell when a broken watch works again. It would
//! also resume after etcd was restored, and wait for versions that are yet to come.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
    runtime::watcher,
};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use trimtab_api::Reason;
use trimtab_plan::{Cause, metadata::LAST_APPLIED};

use super::{
    Change, Changes, Keep,
    shared::SharedStore,
    store::{Store, WatchState, key},
};
use crate::{
    backoff::Backoff,
    client::Object,
    error::{describe, is_transient, status_code},
    listing,
    parsed::{self, Parsed},
};

/// The API server is asked to end each watch after this many seconds.
const WATCH_SECONDS: u32 = 50;
/// A longer silence than that is a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// A watch that has stayed open for this long has recovered, even if it had nothing to tell.
const STABLE_AFTER: Duration = Duration::from_secs(5);
/// For how long a watch tries to resume while the API server answers 429. A list would add to its load.
const RESUME_WHILE_BUSY: Duration = Duration::from_secs(30);
/// For how long it tries after any other passing error, which may come from a proxy while the API server
/// is away. That is too short for etcd to have been restored.
const RESUME_WHILE_AWAY: Duration = Duration::from_secs(2);
/// Keeps a server that ends every watch at once from causing a busy loop.
const PAUSE_BEFORE_REOPENING: Duration = Duration::from_millis(100);

/// Writes what the API server tells into one store.
pub(super) struct Follower<K> {
    /// What is watched, for messages.
    pub what: String,
    pub config: watcher::Config,
    pub keep: Keep<K>,
    pub store: SharedStore<K>,
    pub changes: Changes<K>,
    pub backoff: Backoff,
}

/// How one watch request ended.
enum WatchEnd {
    /// The API server ended it, as it was asked to.
    Closed,
    /// Its version has expired or its connection is dead. That is routine, and calls for a list.
    Lost,
    NotOpened(kube::Error),
    Failed(kube::Error),
}

/// A run of failed watch requests.
struct Outage {
    since: Instant,
    patience: Duration,
}

impl Outage {
    /// When it is too late to resume.
    fn deadline(&self) -> Instant {
        self.since + self.patience
    }
}

impl<K: Object> Follower<K> {
    /// Runs for ever. `locate` is called before each list, so the kind may come to be served later.
    pub async fn run<F>(mut self, locate: impl Fn() -> F)
    where
        F: Future<Output = Result<Api<K>, Cause>>,
    {
        loop {
            let result = match locate().await {
                Ok(api) => self.list_and_watch(&api).await,
                Err(cause) => Err(cause),
            };
            if let Err(cause) = result {
                self.report_and_back_off(cause).await;
            }
        }
    }

    /// Ends when only a new list can go on.
    async fn list_and_watch(&mut self, api: &Api<K>) -> Result<(), Cause> {
        let mut version = self.list(api).await?;
        let api = &parsed::api(api);
        let mut outage: Option<Outage> = None;
        loop {
            let (started, started_from) = (Instant::now(), version.clone());
            // An API server that is starting accepts a request long before it answers.
            let open_by = outage.as_ref().map_or(started + LONGEST_SILENCE, Outage::deadline);
            let end = self.watch(api, &mut version, open_by).await;
            // A list proves less: one may be allowed to list and not to watch.
            let was_open = !matches!(end, WatchEnd::NotOpened(_));
            if was_open && (version != started_from || started.elapsed() >= STABLE_AFTER) {
                outage = None;
                self.backoff.reset();
            }

            let error = match end {
                WatchEnd::Closed => {
                    tokio::time::sleep_until(started + PAUSE_BEFORE_REOPENING).await;
                    continue;
                }
                WatchEnd::Lost => {
                    sleep(PAUSE_BEFORE_REOPENING).await;
                    return Ok(());
                }
                WatchEnd::NotOpened(error) | WatchEnd::Failed(error) => error,
            };
            if !is_transient(&error) {
                return Err(explain(&error));
            }
            let outage = outage.get_or_insert_with(|| Outage {
                since: Instant::now(),
                patience: RESUME_WHILE_BUSY,
            });
            if status_code(&error) != Some(429) {
                outage.patience = RESUME_WHILE_AWAY;
            }
            self.report_and_back_off(explain(&error)).await;
            if Instant::now() > outage.deadline() {
                return Ok(());
            }
        }
    }

    /// Replaces the store's objects, and returns the version to watch from.
    async fn list(&self, api: &Api<K>) -> Result<String, Cause> {
        let params = ListParams {
            label_selector: self.config.label_selector.clone(),
            field_selector: self.config.field_selector.clone(),
            ..ListParams::default()
        };
        let mut listed = Store::empty();
        let version = listing::for_each(api, params, |object| drop(self.put(&mut listed, object)));
        let version = version.await.map_err(|error| explain(&error))?;
        if version.is_empty() {
            return Err(Cause::new(Reason::ApiError, "their list has no resourceVersion"));
        }
        self.store.write(|store| {
            let listings = store.listings + 1;
            *store = Store { state: WatchState::Live, listed: true, listings, ..listed };
        });
        self.announce(None);
        Ok(version)
    }

    /// Follows one watch request to its end, and moves `version` along.
    async fn watch(
        &self,
        api: &Api<Parsed<K>>,
        version: &mut String,
        open_by: Instant,
    ) -> WatchEnd {
        let params = WatchParams {
            label_selector: self.config.label_selector.clone(),
            field_selector: self.config.field_selector.clone(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let from = version.clone();
        let Ok(opened) = timeout_at(open_by, api.watch(&params, &from)).await else {
            return WatchEnd::Lost;
        };
        let mut events = pin!(match opened {
            Ok(events) => events,
            Err(error) if status_code(&error) == Some(410) => return WatchEnd::Lost,
            Err(error) => return WatchEnd::NotOpened(error),
        });
        self.set_state(WatchState::Live);

        loop {
            let Ok(next) = timeout(LONGEST_SILENCE, events.next()).await else {
                return WatchEnd::Lost;
            };
            let event = match next {
                Some(Ok(event)) => event,
                Some(Err(error)) => return WatchEnd::Failed(error),
                None => return WatchEnd::Closed,
            };
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    *version = object.resource_version().unwrap_or_default();
                    let change = self.store.write(|store| self.put(store, object));
                    self.announce_change(change);
                }
                WatchEvent::Deleted(object) => {
                    *version = object.resource_version().unwrap_or_default();
                    let change = self.store.write(|store| remove(store, &object));
                    self.announce_change(change);
                }
                WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) if status.code == 410 => return WatchEnd::Lost,
                WatchEvent::Error(status) => {
                    return WatchEnd::Failed(kube::Error::Api(status.boxed()));
                }
            }
            if version.is_empty() {
                return WatchEnd::Lost;
            }
        }
    }

    /// Puts into `store` what is to be kept of an object.
    fn put(&self, store: &mut Store<K>, parsed: Parsed<K>) -> Change<K> {
        let (key, mut change) = (key(&parsed), remove(store, &parsed));
        match parsed {
            Parsed::Readable(object) => {
                let Some(mut object) = (self.keep)(object) else { return change };
                if let Some(annotations) = &mut object.meta_mut().annotations {
                    annotations.remove(LAST_APPLIED);
                }
                let object = Arc::new(object);
                store.objects.insert(key, object.clone());
                change.after = Some(object);
            }
            Parsed::Unreadable(object) => {
                change.after = object.remains.clone();
                change.is_of_unreadable = true;
                store.unreadable.insert(key, object);
            }
        }
        change
    }

    /// Nobody hears of an object that the store neither had nor has.
    fn announce_change(&self, change: Change<K>) {
        if change.object().is_some() {
            self.announce(Some(change));
        } else if change.is_of_unreadable {
            self.announce(None);
        }
    }

    fn announce(&self, change: Option<Change<K>>) {
        // A send fails only when nobody listens.
        let _ = self.changes.send(change);
    }

    /// Returns whether the state was another before.
    fn set_state(&self, state: WatchState) -> bool {
        // Every write makes each waiter look at the store, and a quiet watch comes here at each reopening.
        if self.store.read().state == state {
            return false;
        }
        self.store.write(|store| store.set_state(state));
        self.announce(None);
        true
    }

    async fn report_and_back_off(&mut self, Cause { reason, message }: Cause) {
        let is_not_served = reason == Reason::NotServed;
        let lacks_our_crd = is_not_served && std::any::type_name::<K>().contains("trimtab_api");
        let mut message = format!("cannot watch {}: {message}", self.what);
        if lacks_our_crd {
            message += "; run `trimtab crds | kubectl apply --server-side -f -`";
        }
        let cause = Cause::new(reason, message);
        if self.set_state(WatchState::Broken(cause.clone())) {
            if is_not_served && !lacks_our_crd {
                tracing::info!("{cause}; will keep looking");
            } else {
                tracing::warn!("{cause}; will keep trying");
            }
        }
        sleep(self.backoff.next_delay()).await;
    }
}

/// Takes whatever has the name of `object` out of `store`.
fn remove<K: Object>(store: &mut Store<K>, object: &Parsed<K>) -> Change<K> {
    let key = key(object);
    let unreadable = store.unreadable.remove(&key);
    let is_of_unreadable = unreadable.is_some();
    let before = store.objects.remove(&key).or_else(|| unreadable?.remains.clone());
    Change { before, after: None, is_of_unreadable }
}

fn explain(error: &kube::Error) -> Cause {
    match status_code(error) {
        Some(404) => Cause::new(Reason::NotServed, "the API server does not serve them"),
        Some(403) => Cause::new(Reason::Forbidden, describe(error)),
        _ => Cause::new(Reason::ApiError, describe(error)),
    }
}
