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
use trimtab_policy::Policies;
use trimtab_runtime::{
    client::Cluster,
    controller::{Controller, Trigger},
    primary::Primary,
    watch::{Watch, set::WatchPool},
};

struct RollupContext {
    client: Client,
    policies: Policies,
    rollups: Watch<StatusRollup>,
    ready_evaluations: upgrade::ReadyEvaluations,
}

pub(crate) async fn run(cluster: Cluster, policies: Policies, watch_pool: Arc<WatchPool>) {
    let rollups =
        Watch::start("StatusRollups", Api::all(cluster.watch_client), watcher::Config::default());
    let context = Arc::new(RollupContext {
        client: cluster.client,
        policies,
        rollups,
        ready_evaluations: Default::default(),
    });
    let primary =
        |rollup: &Arc<StatusRollup>| Primary::new(&context.client, &context.rollups, rollup);
    let [merging, pruning, mirroring] = std::array::from_fn(|_| Controller::default());
    tokio::join!(
        merging.run(&context.rollups, |rollup, wake| merger::Merger::new(
            context.clone(),
            primary(rollup),
            watch_pool.watch_set(wake)
        )),
        pruning.run(&context.rollups, |rollup, wake| pruner::Pruner::new(
            context.clone(),
            primary(rollup),
            watch_pool.watch_set(wake)
        )),
        mirroring.run(&context.rollups, |rollup, wake| mirrors::Mirrors::new(
            context.clone(),
            primary(rollup),
            watch_pool.watch_set(wake)
        )),
        context.policies.on_changes(|| merging.wake_all(Trigger::PolicyChanged)),
        // A mirror that one rollup gives up may be another's to take.
        context.rollups.on_changes_of(
            |rollup| rollup.metadata.generation,
            || mirroring.wake_all(Trigger::related("StatusRollup"))
        ),
    );
}
