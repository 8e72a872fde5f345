//! Watches of any kind in any cluster: one for all who need it, stopped when none does.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, api::DynamicObject};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Cluster, remote, slim,
    watch::{self, Watch},
    write::Object,
};
use crate::report::Cause;

/// A cluster to work in.
#[derive(Clone)]
pub struct Site {
    pub cluster: Cluster,
    /// The Secret's name and resourceVersion, so that rotating it replaces every watch. None at home.
    secret: Option<(String, String)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Scope {
    secret: Option<(String, String)>,
    api_version: String,
    kind: String,
    namespace: Option<String>,
}

/// Values that live as long as someone uses them.
struct Pool<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Eq + Hash, V> Pool<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut pool = self.0.lock();
        if let Some(value) = pool.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        pool.retain(|_, value| value.strong_count() > 0);
        let value = Arc::new(make());
        pool.insert(key, Arc::downgrade(&value));
        value
    }
}

pub struct Lookouts {
    home: Site,
    namespace: String,
    objects: Pool<Scope, Watch<DynamicObject>>,
    secrets: Pool<String, Watch<Secret>>,
}

impl Lookouts {
    pub fn new(cluster: Cluster, namespace: &str) -> Arc<Self> {
        let home = Site { cluster, secret: None };
        Arc::new(Self {
            home,
            namespace: namespace.into(),
            objects: Pool::new(),
            secrets: Pool::new(),
        })
    }

    /// `wake` is notified of every change to what the lookout is asked for.
    pub fn lookout(self: &Arc<Self>, wake: Arc<Notify>) -> Lookout {
        Lookout {
            all: self.clone(),
            wake,
            objects: HashMap::new(),
            secrets: HashMap::new(),
            sites: HashMap::new(),
        }
    }
}

struct Subscription<K> {
    watch: Arc<Watch<K>>,
    is_used: bool,
    _waker: AbortOnDropHandle<()>,
}

impl<K: Object> Subscription<K> {
    fn new(watch: Arc<Watch<K>>, wake: Arc<Notify>) -> Self {
        let followed = watch.clone();
        let waker =
            tokio::spawn(async move { followed.for_each_change(|_| wake.notify_one()).await });
        Self { watch, is_used: true, _waker: AbortOnDropHandle::new(waker) }
    }

    fn take(&mut self) -> Arc<Watch<K>> {
        self.is_used = true;
        self.watch.clone()
    }
}

/// One reconciler's share of the watches.
pub struct Lookout {
    all: Arc<Lookouts>,
    wake: Arc<Notify>,
    objects: HashMap<Scope, Subscription<DynamicObject>>,
    secrets: HashMap<String, Subscription<Secret>>,
    sites: HashMap<String, Site>,
}

impl Lookout {
    pub fn home(&self) -> Site {
        self.all.home.clone()
    }

    /// The cluster that a kubeconfig Secret leads to, or our own for None.
    pub async fn site(&mut self, secret: Option<&str>) -> Result<Site, Cause> {
        let Some(name) = secret else { return Ok(self.home()) };
        let Lookouts { home, namespace, secrets, .. } = &*self.all;
        let place = format!("the Secret {namespace}/{name}");
        let subscribe = || {
            let api = Api::namespaced(home.cluster.watch_client.clone(), namespace);
            Subscription::new(
                secrets.get(name.into(), || Watch::start(&place, api, watch::by_name(name))),
                self.wake.clone(),
            )
        };
        let watch = self.secrets.entry(name.into()).or_insert_with(subscribe).take();
        watch.listed().await?;

        let unusable = |why: &str| Cause::new("InvalidKubeconfig", format!("{place} {why}"));
        if let Some(secret) = watch.view().unreadable().next() {
            return Err(secret.cause("Secret"));
        }
        let secret =
            watch.view().all().next().cloned().ok_or_else(|| unusable("does not exist"))?;
        let identity = Some((name.to_owned(), secret.resource_version().unwrap_or_default()));
        if let Some(site) = self.sites.get(name).filter(|site| site.secret == identity) {
            return Ok(site.clone());
        }
        let site = Site {
            cluster: remote::connect(&secret, self.all.home.cluster.fence.clone())
                .await
                .map_err(|why| unusable(&why))?,
            secret: identity,
        };
        self.sites.insert(name.into(), site.clone());
        Ok(site)
    }

    /// Every object of a kind, in one namespace or all, as [`slim::trim`] leaves it.
    pub fn watch(
        &mut self,
        site: &Site,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Arc<Watch<DynamicObject>> {
        let scope = Scope {
            secret: site.secret.clone(),
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
        };
        let start =
            || Watch::of_kind(&site.cluster.watch_client, api_version, kind, namespace, slim::trim);
        let subscribe =
            || Subscription::new(self.all.objects.get(scope.clone(), start), self.wake.clone());
        self.objects.entry(scope.clone()).or_insert_with(subscribe).take()
    }

    /// Lets go of whatever has not been asked for since the last call.
    pub fn drop_unused(&mut self) {
        self.objects.retain(|_, subscription| std::mem::take(&mut subscription.is_used));
        self.secrets.retain(|_, subscription| std::mem::take(&mut subscription.is_used));
        self.sites.retain(|name, _| self.secrets.contains_key(name));
    }
}
