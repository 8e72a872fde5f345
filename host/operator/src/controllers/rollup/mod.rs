//! StatusRollup: many sources merged into one status, with pruning and mirrors.
//!
//! ```text
//! sources ──merger──► status.conditions ──mirrors──► other objects, here or in another cluster
//! spec.relatedObjects ──pruner──► status.relatedObjects, deletions
//! ```
//!
//! The three reconcilers run apart and each writes its own part of the status, so that a cluster which
//! does not answer a mirror or a deletion never delays the conditions. Their rules are in
//! [`trimtab_plan::rollup`].

mod merger;
mod mirrors;
mod pruner;

use std::{collections::HashMap, sync::Arc};

use kube::{Api, Client, runtime::watcher};
use parking_lot::Mutex;
use trimtab_api::StatusRollup;
use trimtab_decision::conditions::Conditions;
use trimtab_plan::rollup::ServedResource;
use trimtab_policy::{Evaluation, Policies};
use trimtab_runtime::{
    client::Cluster,
    controller::{Controller, Trigger},
    discovery::Served,
    metrics::METRICS,
    watch::{Watch, set::WatchPool},
};

use self::{merger::Merger, mirrors::MirrorWriter, pruner::Pruner};

/// What the reconcilers of all rollups share.
struct RollupContext {
    client: Client,
    policies: Policies,
    rollups: Watch<StatusRollup>,
    watch_pool: Arc<WatchPool>,
    /// The evaluation behind each rollup that is Ready, by the rollup's UID. The merger keeps it up to
    /// date, and the pruner confirms it before it deletes a role or a binding.
    ready_evaluations: Mutex<HashMap<String, Arc<Evaluation<Conditions>>>>,
}

/// Runs the controller until the future is dropped.
pub(crate) async fn run(cluster: Cluster, policies: Policies, watch_pool: Arc<WatchPool>) {
    let api = Api::all(cluster.watch_client);
    let context = Arc::new(RollupContext {
        client: cluster.client,
        policies,
        rollups: Watch::start("StatusRollups", api, watcher::Config::default()),
        watch_pool,
        ready_evaluations: Mutex::default(),
    });
    let rollups = &context.rollups;
    let _exported = METRICS.objects.export(rollups);
    context.policies.expect_subjects::<Conditions, _>(rollups);
    let merging = Controller::default();
    let pruning = Controller::default();
    let mirroring = Controller::default();
    tokio::join!(
        merging.run(rollups, |rollup, wakeup| Merger::new(&context, rollup, wakeup)),
        pruning.run(rollups, |rollup, wakeup| Pruner::new(&context, rollup, wakeup)),
        mirroring.run(rollups, |rollup, wakeup| MirrorWriter::new(&context, rollup, wakeup)),
        // A mirror that one rollup gives up may be another's to take.
        rollups.on_changes_of(
            |rollup| rollup.metadata.generation,
            || mirroring.wake_all(Trigger::related("StatusRollup"))
        ),
    );
}

/// What discovery found, in the form that plans take.
fn served_resource(served: Served) -> ServedResource {
    ServedResource {
        resource: served.resource,
        is_namespaced: served.namespaced,
        has_status_subresource: served.has_status,
    }
}
