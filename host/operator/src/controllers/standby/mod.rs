//! Standby: an application kept dormant on a second cluster, and woken there.
//!
//! ```text
//! source ──collect──► portable ──plugin──► forms ──sync──► objects, stashes ─┐ on the
//!                                                    └───► inventory ────────┤ standby
//! trimtab standby activate, deactivate ──transition──────────────────────────┘
//! ```
//!
//! The inventory is in the host's namespace on the standby, which tenants cannot write. It is all
//! that activation trusts, and all it needs.

mod claims;
mod collect;
mod entries;
mod forms;
mod freshness;
mod inventory;
mod outcome;
mod placing;
mod portable;
mod reconciler;
mod sync;
pub mod transition;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use kube::{Api, runtime::watcher};
use trimtab_api::Standby;
use trimtab_policy::Policies;
use trimtab_runtime::{
    client::Cluster,
    controller::{Controller, Trigger},
    primary::Primary,
    watch::{Watch, set::WatchPool},
};

/// On everything that a standby put there: which standby.
const OWNER: &str = "trimtab.dev/standby";
/// On stashes and inventories, which are never collected: which of the two it is.
const PART: &str = "trimtab.dev/standby-part";
/// On a suspended object, until the write that wakes it.
const DORMANT: &str = "trimtab.dev/dormant";

struct StandbyContext {
    source: Cluster,
    namespace: String,
    policies: Policies,
    /// Rises whenever a policy changes.
    policy_epoch: AtomicU64,
    freshness: freshness::Board,
}

pub(crate) async fn run(
    cluster: Cluster,
    policies: Policies,
    watch_pool: Arc<WatchPool>,
    namespace: String,
) {
    let standbys = Watch::<Standby>::start(
        "Standbys",
        Api::all(cluster.watch_client.clone()),
        watcher::Config::default(),
    );
    let context = Arc::new(StandbyContext {
        source: cluster,
        namespace,
        policies,
        policy_epoch: AtomicU64::new(0),
        freshness: Arc::default(),
    });
    let tasks = Controller::default();
    tokio::join!(
        tasks.run(&standbys, |standby, wake| {
            let primary = Primary::new(&context.source.client, &standbys, standby);
            reconciler::StandbyReconciler::new(context.clone(), primary, watch_pool.watch_set(wake))
        }),
        context.policies.on_changes(|| {
            context.policy_epoch.fetch_add(1, Ordering::Relaxed);
            tasks.wake_all(Trigger::PolicyChanged);
        }),
    );
}
