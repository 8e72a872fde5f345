//! StorageDriver: installing the CSI drivers that belong on this cluster, and removing unused ones.
//!
//! ```text
//! facts, usage ──plugin──► run:  ConfigMaps ──manifests──► objects ──installer──► inventory
//!                          skip: retain, or ──removal──► (only while no volume uses it)
//! ```

mod facts;
mod installer;
mod manifests;
mod permissions;
mod reconciler;
mod removal;
mod replacement;
mod state;
mod tidy;
mod usage;

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, runtime::watcher};
use trimtab_api::StorageDriver;

use self::{facts::FactSources, reconciler::DriverReconciler, usage::UsageWatch};
use crate::{
    cluster::{Cluster, lookout::Lookouts, own::Own, watch::Watch},
    each::Tasks,
    policy::{COPY_LABEL, Policies},
};

/// Holds a StorageDriver with `whenDeleted: Remove` until its objects are gone.
const FINALIZER: &str = "trimtab.dev/driver";
/// On every object that the host created or adopted. It names no driver, as two may share one.
const INSTALLED: &str = "trimtab.dev/installed";

struct Shared {
    client: Client,
    namespace: String,
    policies: Policies,
    drivers: Watch<StorageDriver>,
    /// Those of the host's namespace.
    config_maps: Watch<ConfigMap>,
    facts: FactSources,
    usage: UsageWatch,
    /// Two drivers that leave together must not each keep a shared object for the other.
    deleting: tokio::sync::Mutex<()>,
}

pub(crate) async fn run(
    cluster: Cluster,
    policies: Policies,
    lookouts: Arc<Lookouts>,
    namespace: String,
) {
    let (all, client) = (watcher::Config::default, &cluster.watch_client);
    let drivers = Watch::start("StorageDrivers", Api::all(client.clone()), all());
    // A cluster that has no drivers does not pay for watching its nodes and volumes.
    drivers.until(|view| view.all().next().is_some()).await;
    let config_maps = Api::namespaced(client.clone(), &namespace);
    let shared = Arc::new(Shared {
        config_maps: Watch::start(
            format!("ConfigMaps in {namespace}"),
            config_maps,
            all().labels(&format!("!{COPY_LABEL}")),
        ),
        facts: FactSources::watch(client),
        usage: UsageWatch::start(client),
        client: cluster.client,
        deleting: Default::default(),
        namespace,
        policies,
        drivers,
    });

    let tasks = Tasks::default();
    let wake = || tasks.wake_all();
    tokio::join!(
        tasks.run(&shared.drivers, |driver, wake| {
            let own = Own::new(&shared.client, &shared.drivers, driver);
            DriverReconciler::new(shared.clone(), own, lookouts.lookout(wake))
        }),
        shared.config_maps.on_changes_of(ResourceExt::resource_version, wake),
        // One driver may be leaving an object to another.
        shared.drivers.on_changes_of(
            |driver| {
                let status = driver.status.as_ref()?;
                let objects = status.related_objects.iter().map(|entry| entry.object.clone());
                Some((status.phase, Vec::from_iter(objects)))
            },
            wake
        ),
        shared.facts.on_changes(wake),
        shared.usage.on_changes(wake),
        shared.policies.on_changes(wake),
    );
}
