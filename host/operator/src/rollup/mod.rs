//! StatusRollup: many sources merged into one status, with pruning and mirrors.
//!
//! ```text
//! sources ──merger──► status.conditions ──mirrors──► other objects, here or in another cluster
//! spec.relatedObjects ──pruner──► status.relatedObjects, deletions
//! ```
//!
//! The three run apart and each writes its own part of the status, so that a cluster which does not
//! answer a mirror or a deletion never delays the conditions.

mod merger;
mod mirror_patch;
mod mirrors;
mod old_pods;
mod pruner;
mod sources;
mod upgrade;

use std::sync::Arc;

use kube::{Api, Client, runtime::watcher};
use trimtab_api::StatusRollup;

use crate::{
    cluster::{Cluster, lookout::Lookouts, own::Own, watch::Watch},
    each::Tasks,
    policy::Policies,
};

struct Shared {
    client: Client,
    policies: Policies,
    rollups: Watch<StatusRollup>,
    ready_rulings: upgrade::ReadyRulings,
}

pub(crate) async fn run(cluster: Cluster, policies: Policies, lookouts: Arc<Lookouts>) {
    let rollups =
        Watch::start("StatusRollups", Api::all(cluster.watch_client), watcher::Config::default());
    let shared = Arc::new(Shared {
        client: cluster.client,
        policies,
        rollups,
        ready_rulings: Default::default(),
    });
    let own = |rollup: &Arc<StatusRollup>| Own::new(&shared.client, &shared.rollups, rollup);
    let [merging, pruning, mirroring] = std::array::from_fn(|_| Tasks::default());
    tokio::join!(
        merging.run(&shared.rollups, |rollup, wake| merger::Merger::new(
            shared.clone(),
            own(rollup),
            lookouts.lookout(wake)
        )),
        pruning.run(&shared.rollups, |rollup, wake| pruner::Pruner::new(
            shared.clone(),
            own(rollup),
            lookouts.lookout(wake)
        )),
        mirroring.run(&shared.rollups, |rollup, wake| mirrors::Mirrors::new(
            shared.clone(),
            own(rollup),
            lookouts.lookout(wake)
        )),
        shared.policies.on_changes(|| merging.wake_all()),
        // A mirror that one rollup gives up may be another's to take.
        shared.rollups.on_changes_of(|rollup| rollup.metadata.generation, || mirroring.wake_all()),
    );
}
