//! Copies of the plugins that policies have loaded, so that the last good one survives a restart.
//!
//! Each is an immutable ConfigMap named by its digest. The state folder holds those too large for one.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, api::ListParams, core::PartialObjectMeta, runtime::watcher};
use parking_lot::Mutex;
use trimtab_api::DecisionPolicy;
use trimtab_engine::{Digest, files::ByteCache};
use trimtab_plan::Cause;
use trimtab_runtime::{
    backoff::Backoff,
    client::Cluster,
    error::failure,
    executor::write,
    parsed,
    watch::{Watch, store::Store},
};

use crate::{
    config_map::{
        PLUGIN_KEY, self,
    },
    revision::blocking,
    source::Bytes,
};

pub const LABEL: &str = "trimtab.dev/plugin-copy";
const PREFIX: &str = "trimtab-plugin-";

pub struct Archive {
    client: Client,
    namespace: String,
    config_maps: Api<ConfigMap>,
    copies: Watch<PartialObjectMeta<ConfigMap>>,
    cache: Option<ByteCache>,
    /// The digests that each policy is about to name in its status, by UID.
    claims: Mutex<BTreeMap<(String, Role), Digest>>,
    /// A sweep must not delete a copy that a keeper has just found to exist.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Active,
    Previous,
    Candidate,
}

/// A copy in the cluster, as it was when its bytes were known to be right.
pub struct KeptCopy {
    name: String,
    version: Option<String>,
}

type Copies = Store<PartialObjectMeta<ConfigMap>>;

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

/// The ConfigMap that holds the host's copy of a plugin, under the key `plugin.wasm`.
pub fn copy_name(digest: &Digest) -> String {
    format!("{PREFIX}{}", digest.hex())
}

impl Archive {
    pub fn new(cluster: &Cluster, namespace: &str, state_dir: Option<&Path>) -> Self {
        let (client, watched) =
            (cluster.client.clone(), Api::namespaced(cluster.watch_client.clone(), namespace));
        Self {
            copies: Watch::start(
                "copies of plugins",
                watched,
                watcher::Config::default().labels(LABEL),
            ),
            config_maps: Api::namespaced(client.clone(), namespace),
            client,
            namespace: namespace.into(),
            cache: state_dir.map(ByteCache::new),
            claims: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        }
    }

    /// Spares a copy from sweeps, in place of the one that had this role.
    pub fn claim(&self, policy_uid: &str, role: Role, digest: Option<&str>) {
        let (mut claims, key) = (self.claims.lock(), (policy_uid.into(), role));
        match digest.and_then(|digest| digest.parse().ok()) {
            Some(digest) => claims.insert(key, digest),
            None => claims.remove(&key),
        };
    }

    /// Drops the claims of the policies, by UID, that this host no longer follows.
    pub fn release_claims(&self, is_gone: impl Fn(&String) -> bool) {
        self.claims.lock().retain(|(uid, _), _| !is_gone(uid));
    }

    /// Claim it first. Ok(None) if the plugin is too large to be kept in the cluster.
    pub async fn keep(
        &self,
        digest: &Digest,
        bytes: Arc<Bytes>,
    ) -> Result<Option<KeptCopy>, Cause> {
        let _turn = self.turn.lock().await;
        if let Some(cache) = self.cache.clone() {
            let (digest, bytes) = (digest.clone(), bytes.clone());
            if let Err(error) = blocking(move || cache.put(&digest, &bytes)).await {
                tracing::warn!(%error, "cannot write to the state folder");
            }
        }
        if bytes.len() > config_map::MOST_BYTES {
            return Ok(None);
        }
        let doing = format!("keep a copy of the plugin in the namespace {}", self.namespace);
        let stored = self.store(digest, &bytes).await.map_err(|error| failure(&doing, &error))?;
        Ok(Some(KeptCopy { name: stored.name_any(), version: stored.resource_version() }))
    }

    async fn store(&self, digest: &Digest, bytes: &[u8]) -> kube::Result<ConfigMap> {
        let name = copy_name(digest);
        if let Some(existing) = self.config_maps.get_opt(&name).await? {
            if config_map::bytes_in(&existing, PLUGIN_KEY).is_ok_and(|stored| stored == bytes) {
                return Ok(existing);
            }
            write::delete(&self.config_maps, &existing).await?;
        }
        let copy = config_map::carrying(&name, LABEL, bytes.into());
        write::create_at_home(&self.client, &self.namespace, &copy).await
    }

    /// Ends when someone has deleted, replaced or edited the copy.
    pub async fn lost(&self, kept: Option<&KeptCopy>) {
        let Some(KeptCopy { name, version }) = kept else { return std::future::pending().await };
        let is_watched = |store: &Copies| {
            store.get(&self.namespace, name).is_some_and(|copy| copy.resource_version() == *version)
        };
        let mut backoff = Backoff::default();
        loop {
            self.copies.until(|store| !is_watched(store)).await;
            // The watch may be behind, and may never show a copy that soon went. So ask the server.
            match self.config_maps.get_metadata_opt(name).await {
                Ok(None) => return,
                Ok(Some(live)) if live.resource_version() != *version => return,
                Ok(Some(_)) | Err(_) => tokio::time::sleep(backoff.next_delay()).await,
            }
        }
    }

    /// None if no undamaged copy exists.
    pub async fn fetch(&self, digest: &Digest) -> kube::Result<Option<Vec<u8>>> {
        let (cache, wanted) = (self.cache.clone(), digest.clone());
        if let Some(bytes) = blocking(move || cache?.get(&wanted)).await {
            return Ok(Some(bytes));
        }
        let copy = self.config_maps.get_opt(&copy_name(digest)).await?;
        Ok(copy.and_then(|copy| config_map::plugin_in(&copy, digest)))
    }

    /// Removes the copies that no policy names in its status, or is about to. Returns the plugins
    /// that are in use.
    pub async fn sweep(&self) -> kube::Result<BTreeSet<Digest>> {
        let _turn = self.turn.lock().await;
        let copies = self.config_maps.list_metadata(&ListParams::default().labels(LABEL)).await?;
        let policies = Api::<DecisionPolicy>::all(self.client.clone());
        let policies = parsed::list_with_remains(&policies, &ListParams::default()).await?;

        let mut used = digests_named(policies.iter());
        self.claims.lock().retain(|(uid, _), digest| {
            let exists = policies.iter().any(|policy| policy.metadata.uid.as_ref() == Some(uid));
            used.extend(exists.then(|| digest.clone()));
            exists
        });

        let names: BTreeSet<_> = used.iter().map(copy_name).collect();
        for copy in copies {
            if copy.name_any().starts_with(PREFIX) && !names.contains(&copy.name_any()) {
                write::delete(&self.config_maps, &copy).await?;
            }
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

    /// Ends when there is a copy of a plugin that is not among `used`.
    pub async fn has_copy_besides(&self, used: &BTreeSet<Digest>) {
        let names: BTreeSet<_> = used.iter().map(copy_name).collect();
        let is_unused = |name: String| name.starts_with(PREFIX) && !names.contains(&name);
        self.copies.until(|store| store.all().any(|copy| is_unused(copy.name_any()))).await;
    }
}
