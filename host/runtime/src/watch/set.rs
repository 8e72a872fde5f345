//! Watches of any kind in any cluster: one for all who need it, stopped when none does.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, api::DynamicObject, runtime::watcher};
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::Reason;
use trimtab_plan::{
    Cause, fingerprint,
    health::troubled::{PodSelector, TroubledPod},
    selection::Selection,
};

use crate::{
    client::{Cluster, Object},
    controller::{Trigger, Wakeup},
    remote,
    watch::{self, Change, Keep, Watch, pool::Pool},
};

/// Each watch takes a connection. Past this many, a kind and namespace get one watch for all selections.
const MOST_NARROW_WATCHES: usize = 100;

/// A cluster to work in.
#[derive(Clone)]
pub struct Connection {
    pub cluster: Cluster,
    /// The Secret's name and resourceVersion, so that rotating it replaces every watch. It is None for
    /// the host's own cluster.
    secret: SecretVersion,
}

type SecretVersion = Option<(String, String)>;

impl Connection {
    /// Whether both lead to one cluster with the same credentials.
    pub fn is_same(&self, other: &Self) -> bool {
        self.secret == other.secret
    }
}

/// What one shared watch covers.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Scope {
    secret: SecretVersion,
    objects: Objects,
}

/// Some objects of one kind.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Objects {
    pub api_version: String,
    pub kind: String,
    /// None stands for every namespace.
    pub namespace: Option<String>,
    pub selection: Selection,
    /// Whether they are kept whole, and not as [`fingerprint::trim`] leaves them.
    pub is_whole: bool,
}

/// The cluster and the namespace, if any, of one shared watch of pods.
type PodScope = (SecretVersion, Option<String>);

/// The watches that all reconcilers share.
pub struct WatchPool {
    home: Connection,
    namespace: String,
    objects: Pool<Scope, Watch<DynamicObject>>,
    pods: Pool<PodScope, Watch<TroubledPod>>,
    secrets: Pool<String, Watch<Secret>>,
}

impl WatchPool {
    pub fn new(cluster: Cluster, namespace: &str) -> Arc<Self> {
        let home = Connection { cluster, secret: None };
        Arc::new(Self {
            home,
            namespace: namespace.into(),
            objects: Pool::default(),
            pods: Pool::default(),
            secrets: Pool::default(),
        })
    }

    /// `wakeup` is woken by every change to what the set is asked to watch.
    pub fn watch_set(self: &Arc<Self>, wakeup: Wakeup) -> WatchSet {
        WatchSet {
            pool: self.clone(),
            wakeup,
            objects: HashMap::new(),
            pods: HashMap::new(),
            secrets: HashMap::new(),
            connections: HashMap::new(),
        }
    }

    /// A watch that has at least the objects in `scope`.
    fn watch_covering(
        &self,
        connection: &Connection,
        mut scope: Scope,
    ) -> Arc<Watch<DynamicObject>> {
        let mut wide = scope.clone();
        wide.objects.selection = Selection::All;
        let is_full = !self.objects.has(&scope) && self.objects.count() >= MOST_NARROW_WATCHES;
        if is_full || self.objects.has(&wide) {
            scope = wide;
        }
        let Objects { api_version, kind, namespace, selection, is_whole } = scope.objects.clone();
        let config = match &selection {
            Selection::Name(name) => watch::by_name(name),
            _ => watcher::Config { label_selector: selection.label_query(), ..Default::default() },
        };
        let keep: Keep<_> = if is_whole { Some } else { |object| Some(fingerprint::trim(object)) };
        let client = &connection.cluster.watch_client;
        self.objects.get(scope, || {
            Watch::of_kind(client, &api_version, &kind, namespace.as_deref(), config, keep)
        })
    }
}

/// Keeps a shared watch running, and wakes one reconciler on the changes that matter to it.
struct Subscription<K> {
    watch: Arc<Watch<K>>,
    is_used: bool,
    _waker: AbortOnDropHandle<()>,
}

impl<K: Object> Subscription<K> {
    fn new(
        watch: Arc<Watch<K>>,
        wakeup: &Wakeup,
        kind: &str,
        matters: impl Fn(&Change<K>) -> bool + Send + 'static,
    ) -> Self {
        let (wakeup, trigger) = (wakeup.clone(), Trigger::related(kind));
        let _waker = watch.spawn_listener(matters, move || wakeup.wake(trigger.clone()));
        Self { watch, is_used: true, _waker }
    }

    fn mark_used(&mut self) -> Arc<Watch<K>> {
        self.is_used = true;
        self.watch.clone()
    }
}

/// One reconciler's share of the watches.
pub struct WatchSet {
    pool: Arc<WatchPool>,
    wakeup: Wakeup,
    objects: HashMap<Scope, Subscription<DynamicObject>>,
    pods: HashMap<(PodScope, Arc<[PodSelector]>), Subscription<TroubledPod>>,
    secrets: HashMap<String, Subscription<Secret>>,
    connections: HashMap<String, Connection>,
}

impl WatchSet {
    /// The host's own cluster.
    pub fn home(&self) -> Connection {
        self.pool.home.clone()
    }

    /// The cluster that a kubeconfig Secret leads to, or our own for None.
    pub async fn connect(&mut self, secret: Option<&str>) -> Result<Connection, Cause> {
        let Some(name) = secret else { return Ok(self.home()) };
        let WatchPool { home, namespace, secrets, .. } = &*self.pool;
        let place = format!("the Secret {namespace}/{name}");
        let subscribe = || {
            let api = Api::namespaced(home.cluster.watch_client.clone(), namespace);
            Subscription::new(
                secrets.get(name.into(), || Watch::start(&place, api, watch::by_name(name))),
                &self.wakeup,
                "Secret",
                |_| true,
            )
        };
        let watch = self.secrets.entry(name.into()).or_insert_with(subscribe).mark_used();
        watch.listed().await?;

        let unusable = |why: &str| Cause::new(Reason::InvalidKubeconfig, format!("{place} {why}"));
        if let Some(secret) = watch.store().unreadable().next() {
            return Err(secret.cause("Secret"));
        }
        let secret =
            watch.store().all().next().cloned().ok_or_else(|| unusable("does not exist"))?;
        let identity = Some((name.to_owned(), secret.resource_version().unwrap_or_default()));
        if let Some(connection) = self.connections.get(name)
            && connection.secret == identity
        {
            return Ok(connection.clone());
        }
        let connection = Connection {
            cluster: remote::connect(&secret, self.pool.home.cluster.fence.clone())
                .map_err(|why| unusable(&why))?,
            secret: identity,
        };
        self.connections.insert(name.into(), connection.clone());
        Ok(connection)
    }

    /// Every object of a kind, in one namespace or all, as [`fingerprint::trim`] leaves it.
    pub fn watch(
        &mut self,
        connection: &Connection,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Arc<Watch<DynamicObject>> {
        let (api_version, kind) = (api_version.into(), kind.into());
        let namespace = namespace.map(Into::into);
        self.watch_some(connection, Objects { api_version, kind, namespace, ..Objects::default() })
    }

    /// A watch that has `objects`, and may have more. Only changes to `objects` wake the reconciler.
    pub fn watch_some(
        &mut self,
        connection: &Connection,
        objects: Objects,
    ) -> Arc<Watch<DynamicObject>> {
        let scope = Scope { secret: connection.secret.clone(), objects };
        let subscribe = |scope: &Scope| {
            let watch = self.pool.watch_covering(connection, scope.clone());
            let selection = scope.objects.selection.clone();
            let matters = move |change: &Change<DynamicObject>| {
                change.is_of(|object| selection.includes(&object.metadata))
            };
            Subscription::new(watch, &self.wakeup, &scope.objects.kind, matters)
        };
        self.objects.entry(scope).or_insert_with_key(subscribe).mark_used()
    }

    /// The troubled pods of one namespace or all. The reconciler is woken only when the trouble of one
    /// that `selectors` select comes, goes or changes.
    pub fn troubled_pods(
        &mut self,
        connection: &Connection,
        namespace: Option<&str>,
        selectors: Arc<[PodSelector]>,
    ) -> Arc<Watch<TroubledPod>> {
        let start = || {
            let client = connection.cluster.watch_client.clone();
            let (what, api) = match namespace {
                Some(name) => (format!("Pod objects in {name}"), Api::namespaced(client, name)),
                None => ("Pod objects".into(), Api::all(client)),
            };
            let locate = move || std::future::ready(Ok(api.clone()));
            Watch::start_with(what, watcher::Config::default(), TroubledPod::keep, locate)
        };
        let subscribe = |(scope, selectors): &(PodScope, Arc<[PodSelector]>)| {
            let selectors = selectors.clone();
            let matters = move |change: &Change<TroubledPod>| {
                change.before != change.after
                    && change.is_of(|pod| selectors.iter().any(|selector| selector.selects(pod)))
            };
            Subscription::new(
                self.pool.pods.get(scope.clone(), start),
                &self.wakeup,
                "Pod",
                matters,
            )
        };
        let scope = (connection.secret.clone(), namespace.map(Into::into));
        self.pods.entry((scope, selectors)).or_insert_with_key(subscribe).mark_used()
    }

    /// Lets go of whatever has not been asked for since the last call.
    pub fn drop_unused(&mut self) {
        self.objects.retain(|_, subscription| std::mem::take(&mut subscription.is_used));
        self.pods.retain(|_, subscription| std::mem::take(&mut subscription.is_used));
        self.secrets.retain(|_, subscription| std::mem::take(&mut subscription.is_used));
        self.connections.retain(|name, _| self.secrets.contains_key(name));
    }
}
