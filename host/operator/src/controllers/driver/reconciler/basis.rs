//! What a pass acts on, and the check that the API server still has all of it.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use trimtab_api::StorageDriver;
use trimtab_decision::driver::DriverStart;
use trimtab_policy::{COPY_LABEL, Evaluation};
use trimtab_runtime::error::{ReconcileError, failure};

use crate::controllers::driver::{DriverContext, facts};

/// The names of the ConfigMaps that a driver reads, and their resourceVersions if they exist.
pub type Versions = Vec<(String, Option<String>)>;

/// Take them before the ConfigMaps are read, so that a change in between is found to be one.
pub fn watched_versions(context: &DriverContext, driver: &StorageDriver) -> Versions {
    let (spec, store) = (&driver.spec, context.config_maps.store());
    let hosted = spec.control_plane.iter().flat_map(|hosted| &hosted.manifests);
    let names = spec.manifests.iter().chain(hosted).map(|source| source.config_map.as_str());
    let version = |name| store.get(&context.namespace, name)?.resource_version();
    names.chain([facts::CONFIG_MAP]).map(|name| (name.to_owned(), version(name))).collect()
}

/// A plugin's answer, and the ConfigMaps that it is carried out with.
pub struct Basis {
    pub evaluation: Evaluation<DriverStart>,
    pub config_maps: Versions,
}

impl Basis {
    /// Stale if a watch is behind. Ask before changing or deleting a driver's objects.
    pub async fn confirm(&self, context: &DriverContext) -> Result<(), ReconcileError> {
        if !context.policies.still_stands(&self.evaluation).await? {
            return Err(ReconcileError::Stale);
        }
        let api = Api::<ConfigMap>::namespaced(context.client.clone(), &context.namespace);
        for (name, version) in &self.config_maps {
            let live = api.get_metadata_opt(name).await;
            let live =
                live.map_err(|error| failure(&format!("read the ConfigMap {name}"), &error))?;
            // The watch leaves out copies of plugins.
            let live = live.filter(|live| !live.labels().contains_key(COPY_LABEL));
            if live.and_then(|live| live.resource_version()) != *version {
                return Err(ReconcileError::Stale);
            }
        }
        Ok(())
    }
}
