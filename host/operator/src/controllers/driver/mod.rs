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
use trimtab_policy::{COPY_LABEL, Policies};
use trimtab_runtime::{
    client::Cluster,
    controller::{Controller, Trigger},
    primary::Primary,
    watch::{Watch, set::WatchPool},
};

use self::{facts::FactSources, reconciler::DriverReconciler, usage::UsageWatch};

/// Holds a StorageDriver with `whenDeleted: Remove` until its objects are gone.
const FINALIZER: &str = "trimtab.dev/driver";
/// On every object that the host created or adopted. It names no driver, as two may share one.
const INSTALLED: &str = "trimtab.dev/installed";

struct DriverContext {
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
    watch_pool: Arc<WatchPool>,
    namespace: String,
) {
    let (all, client) = (watcher::Config::default, &cluster.watch_client);
    let drivers = Watch::start("StorageDrivers", Api::all(client.clone()), all());
    // A cluster that has no drivers does not pay for watching its nodes and volumes.
    drivers.until(|store| store.all().next().is_some()).await;
    let config_maps = Api::namespaced(client.clone(), &namespace);
    let context = Arc::new(DriverContext {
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

    let tasks = Controller::default();
    let tasks = &tasks;
    let wake = |kind| move || tasks.wake_all(Trigger::related(kind));
    tokio::join!(
        tasks.run(&context.drivers, |driver, wake| {
            let primary = Primary::new(&context.client, &context.drivers, driver);
            DriverReconciler::new(context.clone(), primary, watch_pool.watch_set(wake))
        }),
        context.config_maps.on_changes_of(ResourceExt::resource_version, wake("ConfigMap")),
        // One driver may be leaving an object to another.
        context.drivers.on_changes_of(
            |driver| {
                let status = driver.status.as_ref()?;
                let objects = status.related_objects.iter().map(|entry| entry.object.clone());
                Some((status.phase, Vec::from_iter(objects)))
            },
            wake("StorageDriver")
        ),
        context.facts.on_changes(wake("Node")),
        context.usage.on_changes(wake("PersistentVolume")),
        context.policies.on_changes(|| tasks.wake_all(Trigger::PolicyChanged)),
    );
}
