//! Watches of any kind in any cluster: one for all who need it, stopped when none does.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, api::DynamicObject};
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::Reason;
use trimtab_plan::{Cause, fingerprint};

use crate::{
    client::{Cluster, Object},
    controller::{Trigger, Wakeup},
    remote,
    watch::{self, Watch, pool::Pool},
};

/// A cluster to work in.
#[derive(Clone)]
pub struct Connection {
    pub cluster: Cluster,
    /// The Secret's name and resourceVersion, so that rotating it replaces every watch. It is None for
    /// the host's own cluster.
    secret: Option<(String, String)>,
}

impl Connection {
    /// Whether both lead to one cluster with the same credentials.
    pub fn is_same(&self, other: &Self) -> bool {
        self.secret == other.secret
    }
}

/// What one shared watch covers.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Scope {
    secret: Option<(String, String)>,
    api_version: String,
    kind: String,
    namespace: Option<String>,
    /// Whether its objects are kept whole, and not trimmed.
    is_whole: bool,
}

/// The watches that all reconcilers share.
pub struct WatchPool {
    home: Connection,
    namespace: String,
    objects: Pool<Scope, Watch<DynamicObject>>,
    secrets: Pool<String, Watch<Secret>>,
}

impl WatchPool {
    pub fn new(cluster: Cluster, namespace: &str) -> Arc<Self> {
        let home = Connection { cluster, secret: None };
        Arc::new(Self {
            home,
            namespace: namespace.into(),
            objects: Pool::default(),
            secrets: Pool::default(),
        })
    }

    /// `wakeup` is woken by every change to what the set is asked to watch.
    pub fn watch_set(self: &Arc<Self>, wakeup: Wakeup) -> WatchSet {
        WatchSet {
            pool: self.clone(),
            wakeup,
            objects: HashMap::new(),
            secrets: HashMap::new(),
            connections: HashMap::new(),
        }
    }
}

/// Keeps a shared watch running, and wakes one reconciler on its changes.
struct Subscription<K> {
    watch: Arc<Watch<K>>,
    is_used: bool,
    _waker: AbortOnDropHandle<()>,
}

impl<K: Object> Subscription<K> {
    fn new(watch: Arc<Watch<K>>, wakeup: Wakeup, kind: &str) -> Self {
        let (followed, trigger) = (watch.clone(), Trigger::related(kind));
        let waker = tokio::spawn(async move {
            followed.for_each_change(|_| wakeup.wake(trigger.clone())).await
        });
        Self { watch, is_used: true, _waker: AbortOnDropHandle::new(waker) }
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
                self.wakeup.clone(),
                "Secret",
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
                .await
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
        self.watch_keeping(connection, api_version, kind, namespace, false)
    }

    /// As [`Self::watch`], but with `is_whole` the objects are not trimmed.
    pub fn watch_keeping(
        &mut self,
        connection: &Connection,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        is_whole: bool,
    ) -> Arc<Watch<DynamicObject>> {
        let scope = Scope {
            secret: connection.secret.clone(),
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            is_whole,
        };
        let trim: fn(&mut DynamicObject) = if is_whole { |_| {} } else { fingerprint::trim };
        let start =
            || Watch::of_kind(&connection.cluster.watch_client, api_version, kind, namespace, trim);
        let subscribe = || {
            Subscription::new(
                self.pool.objects.get(scope.clone(), start),
                self.wakeup.clone(),
                kind,
            )
        };
        self.objects.entry(scope.clone()).or_insert_with(subscribe).mark_used()
    }

    /// Lets go of whatever has not been asked for since the last call.
    pub fn drop_unused(&mut self) {
        self.objects.retain(|_, subscription| std::mem::take(&mut subscription.is_used));
        self.secrets.retain(|_, subscription| std::mem::take(&mut subscription.is_used));
        self.connections.retain(|name, _| self.secrets.contains_key(name));
    }
}
