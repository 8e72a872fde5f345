//! BatchRollout: holding a StatefulSet by its partition, and lowering that batch by batch.
//!
//! ```text
//! BatchRollout, StatefulSet, pods ──plan──► status, partition, pods to delete ──reconciler──► writes
//!                                 (pure; asks the plugin through a request)
//! ```
//!
//! The partition follows from the status, so a host killed between the two writes finishes the
//! step when it returns.

mod departure;
mod observed;
mod reading;
mod reconciler;

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{Namespace, Node},
    policy::v1::PodDisruptionBudget,
};
use kube::{Api, Client, ResourceExt, core::PartialObjectMeta, runtime::watcher};
use tokio::sync::Semaphore;
use trimtab_api::{BatchRollout, Reason, find_condition};
use trimtab_plan::rollout::{pods, pods::Pod, request, workload::Workload};
use trimtab_policy::Policies;
use trimtab_runtime::{
    client::Cluster,
    controller::{Controller, Trigger},
    primary,
    watch::Watch,
};

pub(crate) use self::departure::release_all;
use self::reconciler::RolloutReconciler;

/// Holds a rollout until its claim is off the StatefulSet.
const FINALIZER: &str = "trimtab.dev/rollout";
/// Rollouts that may have requests in flight at once.
const WRITERS: usize = 32;

struct RolloutContext {
    client: Client,
    policies: Policies,
    rollouts: Watch<BatchRollout>,
    workloads: Watch<Workload>,
    pods: Watch<Pod>,
    budgets: Watch<PodDisruptionBudget>,
    namespaces: Watch<PartialObjectMeta<Namespace>>,
    nodes: Watch<PartialObjectMeta<Node>>,
    writers: Semaphore,
}

impl RolloutContext {
    /// Kubernetes counts a ready pod in the set's status just as we release the next. That must not
    /// cost a conflict and a second reading of everything.
    fn freshest(&self, read: &Workload) -> Workload {
        let store = self.workloads.store();
        let watched = store.latest(read).filter(|watched| {
            watched.differs_only_in_counts(read) && primary::is_no_older(&***watched, read)
        });
        watched.map_or(read, Arc::as_ref).clone()
    }
}

fn is_blocked(rollout: &BatchRollout) -> bool {
    let ready =
        rollout.status.as_ref().and_then(|status| find_condition(&status.conditions, "Ready"));
    ready.is_some_and(|ready| ready.reason == Reason::BlockedByPod.as_str())
}

pub(crate) async fn run(cluster: Cluster, policies: Policies) {
    let (all, client) = (watcher::Config::default, &cluster.watch_client);
    let rollouts = Watch::start("BatchRollouts", Api::all(client.clone()), all());
    // A cluster that has no rollouts does not pay for watching its pods.
    rollouts.until(|store| store.all().next().is_some()).await;
    let context = Arc::new(RolloutContext {
        rollouts,
        workloads: Watch::start("StatefulSets", Api::all(client.clone()), all()),
        pods: Watch::start("pods", Api::all(client.clone()), all().labels(pods::NAME_LABEL)),
        budgets: Watch::start("PodDisruptionBudgets", Api::all(client.clone()), all()),
        namespaces: Watch::start("namespaces", Api::all(client.clone()), all()),
        nodes: Watch::start("nodes", Api::all(client.clone()), all()),
        writers: Semaphore::new(WRITERS),
        client: cluster.client,
        policies,
    });

    let tasks = Controller::default();
    // Wakes the rollouts in a namespace that name a StatefulSet, or all of them there.
    let wake = |namespace: Option<String>, set: Option<&str>| {
        let store = context.rollouts.store();
        let beside = store.in_namespace(namespace.as_deref().unwrap_or_default(), "");
        beside
            .filter(|rollout| set.is_none_or(|set| rollout.spec.stateful_set == set))
            .for_each(|rollout| tasks.wake(&**rollout, Trigger::related("object")));
    };
    tokio::join!(
        tasks.run(&context.rollouts, |rollout, _| RolloutReconciler::new(context.clone(), rollout)),
        context.rollouts.for_each_change(|rollout| {
            // One that was refused may take over from one that goes.
            rollout.inspect(|rollout| wake(rollout.namespace(), Some(&rollout.spec.stateful_set)));
        }),
        context.workloads.for_each_change(|set| match set {
            Some(set) => wake(set.namespace(), Some(&set.name_any())),
            None => tasks.wake_all(Trigger::related("object")),
        }),
        context.pods.for_each_change(|pod| match pod {
            Some(pod) => wake(pod.namespace(), pod.name_any().rsplit_once('-').map(|(set, _)| set)),
            None => tasks.wake_all(Trigger::related("object")),
        }),
        context.budgets.for_each_change(|budget| {
            let Some(budget) = budget else { return tasks.wake_all(Trigger::related("object")) };
            // Its status changes with every pod, and only a blocked rollout waits for that.
            let (store, namespace) =
                (context.rollouts.store(), budget.namespace().unwrap_or_default());
            let blocked = store.in_namespace(&namespace, "").filter(|rollout| is_blocked(rollout));
            blocked.for_each(|rollout| tasks.wake(&**rollout, Trigger::related("object")));
        }),
        context.namespaces.for_each_change(|namespace| match namespace {
            Some(namespace) => wake(Some(namespace.name_any()), None),
            None => tasks.wake_all(Trigger::related("object")),
        }),
        context.nodes.on_next_changes(
            |node| node.labels().get(request::ZONE_LABEL).cloned(),
            || tasks.wake_all(Trigger::related("object"))
        ),
        context.policies.on_changes(|| tasks.wake_all(Trigger::PolicyChanged)),
    );
}
