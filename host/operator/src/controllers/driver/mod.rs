//! The StorageDriver controller. Its rules are in [`trimtab_plan::driver`].
//!
//! | File | Job |
//! |---|---|
//! | `reconciler.rs` | one pass: observe, decide, plan, execute and report |
//! | `observe/` | the watches and the reads, which return plain data |
//! | `install.rs` | carries out an installation |
//! | `delete.rs` | carries out a removal or a pruning |
//! | `preconditions.rs` | what the executor confirms before either writes |

mod delete;
mod install;
mod observe;
mod preconditions;
mod reconciler;

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    core::{Expression, Selector},
    runtime::watcher,
};
use trimtab_api::{StorageDriver, driver::Phase, rollup::RelatedObject};
use trimtab_decision::driver::DriverStart;
use trimtab_policy::{COPY_LABEL, Policies};
use trimtab_runtime::{
    client::Cluster,
    controller::{Controller, Trigger},
    metrics::METRICS,
    watch::{Watch, set::WatchPool},
};

use self::{
    observe::{FactWatches, UsageWatches},
    reconciler::DriverReconciler,
};

/// What the reconcilers of all StorageDrivers share.
struct DriverContext {
    client: Client,
    /// The host's namespace.
    namespace: String,
    policies: Policies,
    drivers: Watch<StorageDriver>,
    /// The ConfigMaps of the host's namespace, without its copies of plugins.
    config_maps: Watch<ConfigMap>,
    facts: FactWatches,
    usage: UsageWatches,
    /// Drivers delete one at a time. Two that leave together must not each keep a shared object for
    /// the other.
    delete_lock: tokio::sync::Mutex<()>,
}

pub(crate) async fn run(
    cluster: Cluster,
    policies: Policies,
    watch_pool: Arc<WatchPool>,
    namespace: String,
) {
    let client = &cluster.watch_client;
    let drivers =
        Watch::start("StorageDrivers", Api::all(client.clone()), watcher::Config::default());
    let _exported = METRICS.objects.export(&drivers);
    policies.expect_subjects::<DriverStart, _>(&drivers);
    // A cluster that has no drivers does not pay for watching its nodes and volumes.
    drivers.until(|store| store.all().next().is_some()).await;
    let no_copies = Selector::from(Expression::DoesNotExist(COPY_LABEL.into()));
    let context = Arc::new(DriverContext {
        config_maps: Watch::start(
            format!("ConfigMaps in {namespace}"),
            Api::namespaced(client.clone(), &namespace),
            watcher::Config::default().labels_from(&no_copies),
        ),
        facts: FactWatches::start(client),
        usage: UsageWatches::start(client),
        client: cluster.client,
        delete_lock: Default::default(),
        namespace,
        policies,
        drivers,
    });

    let controller = Controller::default();
    let wake_all = |kind: &str| controller.wake_all(Trigger::related(kind));
    tokio::join!(
        controller.run(&context.drivers, |driver, wakeup| {
            DriverReconciler::new(context.clone(), driver, &watch_pool, wakeup)
        }),
        context.config_maps.on_changes_of(ResourceExt::resource_version, || wake_all("ConfigMap")),
        context.drivers.on_changes_of(listed_objects, || wake_all("StorageDriver")),
        context.facts.on_changes(&wake_all),
        context.usage.on_changes(&wake_all),
    );
}

/// The part of a driver that concerns the others, because it may be leaving an object to one of them.
fn listed_objects(driver: &StorageDriver) -> Option<(Option<Phase>, Vec<RelatedObject>)> {
    let status = driver.status.as_ref()?;
    let objects = status.related_objects.iter().map(|entry| entry.object.clone());
    Some((status.phase, objects.collect()))
}
