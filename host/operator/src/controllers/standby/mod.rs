//! The Standby controller, and the `trimtab standby` commands.
//!
//! | File | Job |
//! |---|---|
//! | `reconciler.rs` | says when a Standby syncs, and takes a sync through its steps |
//! | `observe.rs`, `source.rs`, `listings.rs` | read the source and the standby |
//! | `list_cache.rs` | spares both the objects that have not changed |
//! | `decide.rs` | asks the plugin about each object |
//! | `execute.rs` | carries out the phases of a sync's plan |
//! | `namespaces.rs`, `writer.rs` | write the standby's namespaces, and the objects in them |
//! | `takeover.rs` | makes sure that a sync suspends no live site |
//! | `records.rs` | reads and writes the inventory and the heartbeat |
//! | `prerequisites.rs` | checks that the standby has what the application needs |
//! | `freshness.rs` | keeps the metric of the oldest sync |
//! | `transition/` | activates and deactivates, with no source and no host |
//!
//! The rules that all of these follow are in [`trimtab_plan::standby`].

mod decide;
mod execute;
mod freshness;
mod list_cache;
mod listings;
mod namespaces;
mod observe;
mod prerequisites;
mod reconciler;
mod records;
mod source;
mod takeover;
pub mod transition;
mod writer;

use std::sync::Arc;

use kube::{Api, runtime::watcher};
use trimtab_api::Standby;
use trimtab_decision::placement::StandbyPlacement;
use trimtab_plan::effect::Done;
use trimtab_policy::Policies;
use trimtab_runtime::{
    client::Cluster,
    controller::Controller,
    metrics::METRICS,
    primary::Primary,
    watch::{Watch, set::WatchPool},
};

use self::{freshness::SyncTimes, reconciler::StandbyReconciler};

/// What the reconcilers of all Standbys share.
struct StandbyContext {
    source: Cluster,
    /// The host's namespace. The one of the same name on a standby holds the inventory.
    namespace: String,
    policies: Policies,
    sync_times: SyncTimes,
}

pub(crate) async fn run(
    cluster: Cluster,
    policies: Policies,
    watch_pool: Arc<WatchPool>,
    namespace: String,
) {
    let api = Api::all(cluster.watch_client.clone());
    let standbys = Watch::<Standby>::start("Standbys", api, watcher::Config::default());
    let _exported = METRICS.objects.export(&standbys);
    policies.expect_subjects::<StandbyPlacement, _>(&standbys);
    let sync_times = SyncTimes::default();
    let context = Arc::new(StandbyContext { source: cluster, namespace, policies, sync_times });
    let controller = Controller::default();
    controller
        .run(&standbys, |standby, wakeup| {
            let primary = Primary::new(&context.source.client, &standbys, standby);
            let decider = context.policies.decider(wakeup.clone());
            StandbyReconciler::new(context.clone(), primary, decider, watch_pool.watch_set(wakeup))
        })
        .await;
}

/// Logs what the executor could not check about an object's dependents.
fn log_warning(done: &Done) {
    if let Some(unchecked) = &done.warning {
        tracing::warn!("{}", unchecked.message);
    }
}
