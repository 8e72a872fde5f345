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

use crate::{
    cluster::{Cluster, lookout::Lookouts, own::Own, watch::Watch},
    each::Tasks,
    policy::Policies,
};

/// On everything that a standby put there: which standby.
const OWNER: &str = "trimtab.dev/standby";
/// On stashes and inventories, which are never collected: which of the two it is.
const PART: &str = "trimtab.dev/standby-part";
/// On a suspended object, until the write that wakes it.
const DORMANT: &str = "trimtab.dev/dormant";

struct Shared {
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
    lookouts: Arc<Lookouts>,
    namespace: String,
) {
    let standbys = Watch::<Standby>::start(
        "Standbys",
        Api::all(cluster.watch_client.clone()),
        watcher::Config::default(),
    );
    let shared = Arc::new(Shared {
        source: cluster,
        namespace,
        policies,
        policy_epoch: AtomicU64::new(0),
        freshness: Arc::default(),
    });
    let tasks = Tasks::default();
    tokio::join!(
        tasks.run(&standbys, |standby, wake| {
            let own = Own::new(&shared.source.client, &standbys, standby);
            reconciler::StandbyReconciler::new(shared.clone(), own, lookouts.lookout(wake))
        }),
        shared.policies.on_changes(|| {
            shared.policy_epoch.fetch_add(1, Ordering::Relaxed);
            tasks.wake_all();
        }),
    );
}
