//! The watch behind a reference. All policies and subjects that need the same objects share one.

use std::{future, sync::Arc, time::Duration};

use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
    runtime::watcher,
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::Reason;
use trimtab_plan::{Cause, policy::references::Scope};
use trimtab_runtime::{
    controller::Wakeup,
    discovery::{self, Served},
    watch::{
        self, Watch,
        set::{Connection, WatchPool},
        store::{Store, WatchState},
    },
};

/// A watch that stays silent for this long is reported as unreadable, like any other.
const FIRST_ANSWER_WAIT: Duration = Duration::from_secs(10);
const NO_ANSWER: &str = "the API server has not answered yet";

/// The objects of one [`Scope`], in whichever cluster its kubeconfig Secret leads to now.
pub struct ScopeWatch {
    pub scope: Scope,
    /// It is None until the Secret has been read.
    connected: tokio::sync::watch::Receiver<Option<Result<Connected, Cause>>>,
    started: Instant,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Connected {
    connection: Connection,
    /// The kind as the watch last found it, which spares a live read the discovery.
    served: Arc<Mutex<Option<Served>>>,
    watch: Watch<DynamicObject>,
}

impl ScopeWatch {
    pub fn start(scope: Scope, clusters: &Arc<WatchPool>) -> Self {
        let (publish, connected) = tokio::sync::watch::channel(None::<Result<Connected, Cause>>);
        let secret_changed = Wakeup::default();
        let (mut secrets, wanted) = (clusters.watch_set(secret_changed.clone()), scope.clone());
        let task = tokio::spawn(async move {
            loop {
                secret_changed.take();
                let connection = secrets.connect(wanted.kubeconfig_secret.as_deref()).await;
                let is_unchanged = match (&connection, &*publish.borrow()) {
                    (Ok(new), Some(Ok(old))) => new.is_same(&old.connection),
                    _ => false,
                };
                if !is_unchanged {
                    publish
                        .send_replace(Some(connection.map(|new| Connected::start(new, &wanted))));
                }
                secret_changed.woken().await;
            }
        });
        Self { scope, connected, started: Instant::now(), _task: AbortOnDropHandle::new(task) }
    }

    /// Waits until the objects have been listed, or that has failed. Only a new watch is waited for.
    pub async fn first_answer(&self) {
        let answered = self.until(|| self.has_answered());
        let _ = tokio::time::timeout_at(self.started + FIRST_ANSWER_WAIT, answered).await;
    }

    fn has_answered(&self) -> bool {
        match self.current() {
            None => false,
            Some(Ok(connected)) => connected.watch.store().state != WatchState::Starting,
            Some(Err(_)) => true,
        }
    }

    /// Looks at the objects. It fails unless the watch is keeping them up to date.
    pub fn read<T>(&self, look: impl FnOnce(&Store<DynamicObject>) -> T) -> Result<T, String> {
        let connected = self.connected()?;
        let store = connected.watch.store();
        match &store.state {
            WatchState::Live => Ok(look(&store)),
            WatchState::Starting => Err(NO_ANSWER.into()),
            WatchState::Broken(cause) => Err(cause.message.clone()),
        }
    }

    /// Returns as soon as `is_met` is true. That is tried now, and after each change of this watch.
    pub async fn until(&self, is_met: impl Fn() -> bool) {
        let mut connections = self.connected.clone();
        loop {
            let current = connections.borrow_and_update().clone();
            let met = async {
                match current {
                    Some(Ok(connected)) => connected.watch.until(|_| is_met()).await,
                    _ if is_met() => {}
                    _ => future::pending().await,
                }
            };
            tokio::select! {
                () = met => return,
                Ok(()) = connections.changed() => {}
            }
        }
    }

    /// The API to read past the watch with, and the selectors, for a part of its scope.
    pub fn live(&self, part: &Scope) -> Result<(Api<DynamicObject>, ListParams), String> {
        let Connected { connection, served, .. } = self.connected()?;
        let served = served.lock().clone().ok_or(NO_ANSWER)?;
        let api =
            api_for(connection.cluster.client, &served, part).map_err(|cause| cause.message)?;
        let watcher::Config { field_selector, label_selector, .. } = selecting(part);
        Ok((api, ListParams { field_selector, label_selector, ..ListParams::default() }))
    }

    fn current(&self) -> Option<Result<Connected, Cause>> {
        self.connected.borrow().clone()
    }

    fn connected(&self) -> Result<Connected, String> {
        self.current().ok_or(NO_ANSWER)?.map_err(|cause| cause.message)
    }
}

impl Connected {
    fn start(connection: Connection, scope: &Scope) -> Self {
        let (client, wanted) = (connection.cluster.watch_client.clone(), scope.clone());
        let what = format!("{} {}", scope.kind, scope.name.as_deref().unwrap_or("objects"));
        let served = Arc::<Mutex<Option<Served>>>::default();
        let found = served.clone();
        let locate = move || locate(client.clone(), wanted.clone(), found.clone());
        Self { connection, served, watch: Watch::start_with(what, selecting(scope), Some, locate) }
    }
}

fn selecting(scope: &Scope) -> watcher::Config {
    let mut config = scope.name.as_deref().map(watch::by_name).unwrap_or_default();
    config.label_selector.clone_from(&scope.labels);
    config
}

/// A kind that is not served is an error, not an absence: a typo must not lift a freeze.
async fn locate(
    client: Client,
    scope: Scope,
    found: Arc<Mutex<Option<Served>>>,
) -> Result<Api<DynamicObject>, Cause> {
    let served = discovery::require_kind(&client, &scope.api_version, &scope.kind).await?;
    api_for(client, found.lock().insert(served), &scope)
}

fn api_for(client: Client, served: &Served, scope: &Scope) -> Result<Api<DynamicObject>, Cause> {
    let mistake = match (served.namespaced, scope.expects_namespaced) {
        _ if served.resource.group.is_empty() && served.resource.plural == "secrets" => {
            "a plugin is never shown a Secret"
        }
        (true, Some(false)) => "it is namespaced, and the reference names no namespace",
        (false, Some(true)) => "it is cluster-scoped, and the reference names a namespace",
        _ => return Ok(served.api(client, scope.namespace.as_deref())),
    };
    Err(Cause::new(Reason::InvalidReference, mistake))
}
