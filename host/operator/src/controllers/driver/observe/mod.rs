//! Everything that a driver's reconciler reads. It all comes back as plain data for the plan crate.
//!
//! This file has what the watches show. `objects.rs` and `pruning.rs` ask the API server.

mod facts;
mod objects;
mod pruning;
mod usage;

use std::{collections::HashMap, sync::Arc};

use kube::{Client, ResourceExt};
use trimtab_api::{
    Reason, StorageDriver,
    driver::{DriverStatus, Installed},
};
use trimtab_plan::{
    Cause,
    driver::{
        apply::ServedKind,
        facts::CONFIG_MAP,
        install::StageManifests,
        lifecycle::ClusterObservation,
        manifests::{self, ReadManifests},
        status::WatchedWorkload,
        usage::registered_names,
    },
    health::troubled::PodSelector,
};
use trimtab_runtime::{discovery::Kinds, error::failure, watch::set::WatchSet};

pub use self::{facts::FactWatches, objects::wanted_object, usage::UsageWatches};
use super::DriverContext;

/// The names of the ConfigMaps that a driver reads, each with its resourceVersion if it exists.
pub type ConfigMapVersions = Vec<(String, Option<String>)>;

/// Reads for one StorageDriver, and keeps its watches and caches between passes.
pub struct DriverObserver {
    context: Arc<DriverContext>,
    watches: WatchSet,
    /// The kinds that each cluster serves, by the Secret that leads to it.
    kinds: HashMap<Option<String>, Kinds>,
    parsed: Option<ParsedManifests>,
}

/// A driver's manifests, and what they were parsed from.
struct ParsedManifests {
    generation: Option<i64>,
    config_map_versions: Vec<Option<String>>,
    manifests: Result<Arc<ReadManifests>, Cause>,
}

/// What is known of the cluster, for a question to the plugin.
pub enum ClusterRead {
    Known(Box<ClusterObservation>, ConfigMapVersions),
    FactsUnreadable(Cause),
    /// A watch has not answered yet.
    NotYet,
}

impl DriverObserver {
    pub(super) fn new(context: Arc<DriverContext>, watches: WatchSet) -> Self {
        Self { context, watches, kinds: HashMap::new(), parsed: None }
    }

    pub async fn cluster(
        &mut self,
        driver: &StorageDriver,
        status: &DriverStatus,
    ) -> Result<ClusterRead, Cause> {
        let context = self.context.clone();
        context.usage.started().await;
        // These are taken before the ConfigMaps are read, so that a change in between is noticed.
        let versions = self.config_map_versions(driver);
        let home = self.watches.home();
        let csi_drivers = self.watches.watch(&home, "storage.k8s.io/v1", "CSIDriver", None);
        let csi_drivers = csi_drivers.store().snapshot();
        let config_maps = context.config_maps.store().snapshot();
        let (Some(csi_drivers), Some(config_maps)) = (csi_drivers, config_maps) else {
            return Ok(ClusterRead::NotYet);
        };

        let overrides = config_maps?.into_iter().find(|found| found.name_any() == CONFIG_MAP);
        let facts = match context.facts.read(overrides.as_deref()) {
            Some(Ok(facts)) => facts,
            Some(Err(cause)) => return Ok(ClusterRead::FactsUnreadable(cause)),
            None => return Ok(ClusterRead::NotYet),
        };
        let csi_driver = csi_drivers?.into_iter().find(|one| one.name_any() == driver.name_any());
        let version = context.client.apiserver_version().await;
        let version = version.map_err(|error| failure("read the Kubernetes version", &error))?;
        let cluster = ClusterObservation {
            facts,
            kubernetes_version: version.git_version,
            csi_driver: csi_driver.map(|found| found.metadata.clone()),
            users: context.usage.watched_users(&registered_names(driver, status)),
        };
        Ok(ClusterRead::Known(Box::new(cluster), versions))
    }

    fn config_map_versions(&self, driver: &StorageDriver) -> ConfigMapVersions {
        let store = self.context.config_maps.store();
        let version = |name| store.get(&self.context.namespace, name)?.resource_version();
        let names = manifests::config_map_names(&driver.spec).chain([CONFIG_MAP]);
        names.map(|name| (name.to_owned(), version(name))).collect()
    }

    /// They are parsed again only when the spec or one of its ConfigMaps has changed.
    pub fn manifests(&mut self, driver: &StorageDriver) -> Result<Arc<ReadManifests>, Cause> {
        let context = &self.context;
        let config_maps: Vec<_> = manifests::config_map_names(&driver.spec)
            .filter_map(|name| context.config_maps.store().get(&context.namespace, name).cloned())
            .collect();
        let generation = driver.metadata.generation;
        let config_map_versions: Vec<_> =
            config_maps.iter().map(|config_map| config_map.resource_version()).collect();
        if let Some(parsed) = &self.parsed
            && parsed.generation == generation
            && parsed.config_map_versions == config_map_versions
        {
            return parsed.manifests.clone();
        }
        let find = |name: &str| {
            config_maps.iter().find(|config_map| config_map.name_any() == name).map(Arc::as_ref)
        };
        let manifests = manifests::read(&driver.spec, find).map(Arc::new);
        self.parsed =
            Some(ParsedManifests { generation, config_map_versions, manifests: manifests.clone() });
        manifests
    }

    /// Every StorageDriver, with what can be read of those that are unreadable.
    pub fn all_drivers(&self) -> Vec<Arc<StorageDriver>> {
        self.context.drivers.store().with_remains().cloned().collect()
    }

    /// The client for the stage's cluster, which keeps `managedFields`, and each manifest's kind. The list
    /// ends at the first lookup that fails for another reason than `NotServed`.
    pub async fn kinds_of(
        &mut self,
        stage: StageManifests<'_>,
    ) -> Result<(Client, Vec<Result<ServedKind, Cause>>), Cause> {
        let connection = self.watches.connect(stage.cluster).await?;
        let client = connection.cluster.managed_fields_client.clone();
        let known = self.kinds.entry(stage.cluster.map(str::to_owned)).or_default();
        let mut kinds = Vec::new();
        for manifest in stage.manifests {
            let (api_version, kind) = (manifest.api_version(), manifest.kind());
            let served = match known.require(&client, api_version, kind).await {
                Ok(served) => served,
                Err(cause) if cause.reason == Reason::NotServed => {
                    // This watch keeps looking, and wakes the reconciler when the kind is served.
                    self.watches.watch(&connection, api_version, kind, Some(manifest.namespace()));
                    kinds.push(Err(cause));
                    continue;
                }
                Err(cause) => {
                    kinds.push(Err(cause));
                    break;
                }
            };
            let namespace = if served.namespaced { Some(manifest.namespace()) } else { None };
            let watch = self.watches.watch(&connection, api_version, kind, namespace);
            let watched =
                watch.store().get(namespace.unwrap_or_default(), manifest.name()).cloned();
            let (resource, is_namespaced) = (served.resource, served.namespaced);
            kinds.push(Ok(ServedKind { resource, is_namespaced, watched }));
        }
        Ok((client, kinds))
    }

    /// Makes the next [`Self::kinds_of`] ask the API server again.
    pub fn forget_kinds(&mut self) {
        self.kinds.clear();
    }

    /// None until the watches of all of them have answered.
    pub async fn watched_workloads(
        &mut self,
        entries: Vec<&Installed>,
    ) -> Option<Vec<WatchedWorkload>> {
        // Every watch is started, even if an earlier one has not answered.
        let mut workloads = Vec::new();
        for entry in entries {
            workloads.push(self.watched_workload(entry.clone()).await);
        }
        workloads.into_iter().collect()
    }

    async fn watched_workload(&mut self, entry: Installed) -> Option<WatchedWorkload> {
        let connection = match self.watches.connect(entry.object.kubeconfig_secret.as_deref()).await
        {
            Ok(connection) => connection,
            Err(cause) => {
                return Some(WatchedWorkload { entry, object: Err(cause), pods: Vec::new() });
            }
        };
        let namespace = Some(entry.object.namespace.as_str());
        let objects = self.watches.watch(&connection, &entry.api_version, &entry.kind, namespace);
        let watched = objects.store().get(&entry.object.namespace, &entry.object.name).cloned();
        let selectors = watched.iter().filter_map(|workload| PodSelector::of(workload)).collect();
        let pods = self.watches.troubled_pods(&connection, namespace, selectors);
        let objects = objects.store().current()?;
        let pods = pods.store().current()?.unwrap_or_default();
        let object = objects
            .map(|all| all.into_iter().find(|object| object.name_any() == entry.object.name));
        Some(WatchedWorkload { entry, object, pods })
    }

    /// Lets go of the watches that this pass did not ask for.
    pub fn drop_unused_watches(&mut self) {
        self.watches.drop_unused();
    }
}
