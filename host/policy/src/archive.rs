//! Copies of the plugins that policies have loaded, so that the last good one survives a restart.
//!
//! Each is an immutable ConfigMap named by its digest, with [parts](crate::parts) if it needs them. The
//! state folder also has those that are too large for that.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use futures::future;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, api::ListParams, core::PartialObjectMeta, runtime::watcher};
use parking_lot::Mutex;
use trimtab_api::DecisionPolicy;
use trimtab_engine::{Digest, files::ByteCache};
use trimtab_plan::{Cause, effect::EffectError, policy::copies};
use trimtab_runtime::{
    backoff::Backoff,
    client::Cluster,
    error::effect_error,
    executor, parsed,
    watch::{Watch, store::Store},
};

use crate::{
    blocking::blocking,
    config_map::PLUGIN_KEY,
    fetched::Fetched,
    parts::{self, ReadError},
};

/// The label of each copy.
pub const LABEL: &str = "trimtab.dev/plugin-copy";

/// The copies in the host's namespace and in its state folder.
pub struct Archive {
    client: Client,
    namespace: String,
    config_maps: Api<ConfigMap>,
    copies: Watch<PartialObjectMeta<ConfigMap>>,
    cache: Option<ByteCache>,
    /// The digests that each policy is about to name in its status, by UID.
    reserved: Mutex<BTreeMap<(String, CopyRole), Digest>>,
    /// A sweep must not delete a copy that a reconciler has just found to exist.
    turn: tokio::sync::Mutex<()>,
}

/// Which of a policy's revisions needs a copy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CopyRole {
    Active,
    Previous,
    Candidate,
}

/// A copy in the cluster, as it was when its bytes were known to be right.
#[derive(Clone)]
pub struct KeptCopy(Vec<KeptConfigMap>);

#[derive(Clone)]
struct KeptConfigMap {
    name: String,
    version: Option<String>,
}

/// The plugins that these policies' statuses name.
pub fn digests_named<'a>(policies: impl Iterator<Item = &'a DecisionPolicy>) -> BTreeSet<Digest> {
    policies.flat_map(digests_of).collect()
}

fn digests_of(policy: &DecisionPolicy) -> Vec<Digest> {
    let Some(status) = &policy.status else { return Vec::new() };
    let loaded = status.active.iter().chain(&status.previous).map(|record| &record.digest);
    let candidate = status.candidate.iter().map(|candidate| &candidate.digest);
    loaded.chain(candidate).filter_map(|digest| digest.parse().ok()).collect()
}

/// The ConfigMap that has the host's copy of a plugin, under the key `plugin.wasm`.
pub fn copy_name(digest: &Digest) -> String {
    format!("{}{}", copies::NAME_PREFIX, digest.hex())
}

/// The bytes of a plugin from the host's copy in the cluster, or None if that is missing or damaged.
pub async fn read_copy(api: &Api<ConfigMap>, digest: &Digest) -> kube::Result<Option<Vec<u8>>> {
    let Some(copy) = api.get_opt(&copy_name(digest)).await? else { return Ok(None) };
    match parts::read(api, &copy, PLUGIN_KEY).await {
        Ok(bytes) if Digest::of(&bytes) == *digest => Ok(Some(bytes)),
        Ok(_) | Err(ReadError::Damaged(_)) => Ok(None),
        Err(ReadError::Request(error)) => Err(error),
    }
}

impl Archive {
    /// Starts to watch the copies in `namespace`.
    pub fn new(cluster: &Cluster, namespace: &str, state_dir: Option<&Path>) -> Self {
        let watched = Api::namespaced(cluster.watch_client.clone(), namespace);
        let labelled = watcher::Config::default().labels(LABEL);
        Self {
            client: cluster.client.clone(),
            namespace: namespace.into(),
            config_maps: Api::namespaced(cluster.client.clone(), namespace),
            copies: Watch::start("copies of plugins", watched, labelled),
            cache: state_dir.map(ByteCache::new),
            reserved: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        }
    }

    /// Spares a copy from sweeps, in place of the one that had this role.
    pub fn reserve(&self, policy_uid: &str, role: CopyRole, digest: Option<&str>) {
        let (mut reserved, key) = (self.reserved.lock(), (policy_uid.into(), role));
        match digest.and_then(|digest| digest.parse().ok()) {
            Some(digest) => reserved.insert(key, digest),
            None => reserved.remove(&key),
        };
    }

    /// Frees what is reserved for the policies, by UID, that this host no longer follows.
    pub fn retain_reserved(&self, is_followed: impl Fn(&str) -> bool) {
        self.reserved.lock().retain(|(uid, _), _| is_followed(uid));
    }

    /// Makes sure that there is a copy of a plugin, which the caller has reserved. It returns None if the
    /// plugin is too large to be kept in the cluster.
    pub async fn keep(&self, plugin: &Fetched) -> Result<Option<KeptCopy>, Cause> {
        let _turn = self.turn.lock().await;
        if let Some(cache) = self.cache.clone() {
            let plugin = plugin.clone();
            if let Err(error) = blocking(move || cache.put(&plugin.digest, &plugin.bytes)).await {
                tracing::warn!(%error, "cannot write to the state folder");
            }
        }
        if plugin.bytes.len() > parts::MOST_PLUGIN_BYTES {
            return Ok(None);
        }
        let doing = format!("keep a copy of the plugin in the namespace {}", self.namespace);
        let mut kept = Vec::new();
        for wanted in parts::split(&copy_name(&plugin.digest), LABEL, &plugin.bytes) {
            kept.push(self.store(wanted).await.map_err(|error| error.cause(&doing))?);
        }
        Ok(Some(KeptCopy(kept)))
    }

    async fn store(&self, mut wanted: ConfigMap) -> Result<KeptConfigMap, EffectError> {
        let name = wanted.name_any();
        let existing =
            self.config_maps.get_opt(&name).await.map_err(|error| effect_error(&error))?;
        wanted.metadata.namespace = Some(self.namespace.clone());

        let mut version = existing.as_ref().and_then(ResourceExt::resource_version);
        for effect in copies::plan_copy(&wanted, existing.as_ref()) {
            let done = match executor::execute_unconditionally(&self.client, &effect).await {
                // Only a create can fail in this way, and it means that the namespace is missing.
                Err(error) if error.code() == Some(404) => {
                    let namespace = copies::create_namespace(&self.namespace);
                    executor::execute_unconditionally(&self.client, &namespace).await?;
                    executor::execute_unconditionally(&self.client, &effect).await?
                }
                result => result?,
            };
            version = done.written.and_then(|written| written.resource_version());
        }
        Ok(KeptConfigMap { name, version })
    }

    /// Ends when someone has deleted, replaced or edited the copy. With no copy it never ends.
    pub async fn lost(&self, kept: Option<KeptCopy>) {
        let Some(KeptCopy(config_maps)) = kept else { return std::future::pending().await };
        future::select_all(config_maps.into_iter().map(|one| Box::pin(self.lost_one(one)))).await;
    }

    async fn lost_one(&self, KeptConfigMap { name, version }: KeptConfigMap) {
        let is_watched = |store: &Store<PartialObjectMeta<ConfigMap>>| {
            store.get(&self.namespace, &name).is_some_and(|copy| copy.resource_version() == version)
        };
        let mut backoff = Backoff::default();
        loop {
            self.copies.until(|store| !is_watched(store)).await;
            // The watch may be behind, and may never show a copy that soon went. So ask the server.
            match self.config_maps.get_metadata_opt(&name).await {
                Ok(None) => return,
                Ok(Some(live)) if live.resource_version() != version => return,
                Ok(Some(_)) | Err(_) => tokio::time::sleep(backoff.next_delay()).await,
            }
        }
    }

    /// The bytes of a plugin, or None if no undamaged copy exists.
    pub async fn fetch(&self, digest: &Digest) -> kube::Result<Option<Vec<u8>>> {
        let (cache, wanted) = (self.cache.clone(), digest.clone());
        if let Some(bytes) = blocking(move || cache?.get(&wanted)).await {
            return Ok(Some(bytes));
        }
        read_copy(&self.config_maps, digest).await
    }

    /// Removes the copies that no policy names in its status, or is about to. It returns the plugins
    /// that are in use.
    pub async fn sweep(&self) -> Result<BTreeSet<Digest>, EffectError> {
        let _turn = self.turn.lock().await;
        // The copies are listed first, so that none is newer than the statuses that it is judged by.
        let listed = self.config_maps.list_metadata(&ListParams::default().labels(LABEL)).await;
        let listed = listed.map_err(|error| effect_error(&error))?;
        let used = self.read_used().await.map_err(|error| effect_error(&error))?;

        let names = used.iter().map(copy_name).collect();
        for effect in copies::plan_sweep(&listed.items, &names) {
            executor::execute_unconditionally(&self.client, &effect).await?;
        }
        let wanted = used.clone();
        if let Some(cache) = self.cache.clone()
            && let Err(error) =
                blocking(move || cache.retain(|digest| wanted.contains(digest))).await
        {
            tracing::warn!(%error, "cannot tidy the state folder");
        }
        Ok(used)
    }

    /// The plugins that policies name or have reserved. A policy that is gone reserves nothing.
    async fn read_used(&self) -> kube::Result<BTreeSet<Digest>> {
        let api = Api::<DecisionPolicy>::all(self.client.clone());
        let policies = parsed::list_with_remains(&api, &ListParams::default()).await?;
        let uids: BTreeSet<_> = policies.iter().filter_map(ResourceExt::uid).collect();
        self.retain_reserved(|uid| uids.contains(uid));
        let mut used = digests_named(policies.iter());
        used.extend(self.reserved.lock().values().cloned());
        Ok(used)
    }

    /// Ends when there is a copy of a plugin that is not among `used`.
    pub async fn has_copy_besides(&self, used: &BTreeSet<Digest>) {
        let names = used.iter().map(copy_name).collect();
        self.copies
            .until(|store| store.all().any(|copy| copies::is_unused(&copy.name_any(), &names)))
            .await;
    }
}
