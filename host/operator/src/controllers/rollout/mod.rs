//! BatchRollout: letting a template out batch by batch, by a partition or by evictions.
//!
//! This file starts the watches, and wakes the rollouts that each change concerns. One pass is in
//! `reconciler/`, and its rules are in [`trimtab_plan::rollout`].

mod checks;
mod daemon_set;
mod evictions;
mod execute;
mod hooks;
mod live;
mod nodes;
mod observe;
mod pacing;
mod preconditions;
mod previous;
mod reconciler;

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{Namespace, Node},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, ResourceExt,
    core::{ObjectMeta, PartialObjectMeta},
    runtime::watcher,
};
use tokio::sync::Semaphore;
use trimtab_api::{BatchRollout, Reason};
use trimtab_decision::batch::Batch;
use trimtab_plan::{
    conditions,
    rollout::{
        pods::{self, Pod},
        request::ZONE_LABEL,
        workload::Workload,
    },
};
use trimtab_policy::Policies;
use trimtab_runtime::{
    client::Cluster,
    controller::{Controller, Trigger},
    metrics::METRICS,
    watch::Watch,
};

use self::{nodes::NodeWatch, reconciler::RolloutReconciler};

/// Keeps a rollout until its claim is off the StatefulSet.
const FINALIZER: &str = "trimtab.dev/rollout";
/// How many rollouts may have requests in flight at once.
const MOST_IN_FLIGHT: usize = 32;

/// What the reconcilers of all rollouts share.
struct RolloutContext {
    client: Client,
    watch_client: Client,
    policies: Policies,
    rollouts: Watch<BatchRollout>,
    workloads: Watch<Workload>,
    pods: Watch<Pod>,
    budgets: Watch<PodDisruptionBudget>,
    namespaces: Watch<PartialObjectMeta<Namespace>>,
    nodes: Watch<PartialObjectMeta<Node>>,
    /// The nodes with their taints and readiness, which only evictions need.
    node_states: NodeWatch,
    /// A rollout takes a permit for its live reads, and another for its writes.
    in_flight: Semaphore,
}

pub(crate) async fn run(cluster: Cluster, policies: Policies) {
    let (all, client) = (watcher::Config::default, &cluster.watch_client);
    let rollouts = Watch::start("BatchRollouts", Api::all(client.clone()), all());
    let _exported = METRICS.objects.export(&rollouts);
    policies.expect_subjects::<Batch, _>(&rollouts);
    // A cluster that has no rollouts does not pay for watching its pods.
    rollouts.until(|store| store.all().next().is_some()).await;
    let context = Arc::new(RolloutContext {
        rollouts,
        workloads: Watch::start("StatefulSets", Api::all(client.clone()), all()),
        pods: Watch::start("pods", Api::all(client.clone()), all().labels(pods::NAME_LABEL)),
        budgets: Watch::start("PodDisruptionBudgets", Api::all(client.clone()), all()),
        namespaces: Watch::start("namespaces", Api::all(client.clone()), all()),
        nodes: Watch::start_keeping("nodes", Api::all(client.clone()), all(), only_zone),
        node_states: NodeWatch::default(),
        in_flight: Semaphore::new(MOST_IN_FLIGHT),
        watch_client: client.clone(),
        client: cluster.client,
        policies,
    });

    let controller = Controller::default();
    tokio::join!(
        controller.run(&context.rollouts, |rollout, wakeup| {
            RolloutReconciler::new(context.clone(), rollout, wakeup)
        }),
        wake_on_related_changes(&context, &controller),
    );
}

/// Runs for ever. A watch reports None when it has listed anew, so that anything may have changed.
async fn wake_on_related_changes(context: &RolloutContext, controller: &Controller) {
    let wake_all = |kind: &str| controller.wake_all(Trigger::related(kind));
    let wake = |kind: &str, namespace: Option<String>, concerns: &dyn Fn(&BatchRollout) -> bool| {
        let (store, namespace) = (context.rollouts.store(), namespace.unwrap_or_default());
        for rollout in store.in_namespace(&namespace, "") {
            if concerns(rollout) {
                controller.wake(&**rollout, Trigger::related(kind));
            }
        }
    };
    let wake_for_set = |kind: &str, namespace: Option<String>, set: &str| {
        wake(kind, namespace, &|rollout| rollout.spec.stateful_set == set);
    };
    tokio::join!(
        context.rollouts.for_each_change(|changed| {
            // A rollout that was refused may take over from one that goes.
            if let Some(changed) = changed {
                wake("BatchRollout", changed.namespace(), &|other| {
                    other.spec.workload() == changed.spec.workload()
                        && other.metadata.uid != changed.metadata.uid
                });
            }
        }),
        context.workloads.for_each_change_unless(
            Workload::differs_only_in_counts,
            |set| match set {
                Some(set) => wake_for_set("StatefulSet", set.namespace(), &set.name_any()),
                None => wake_all("StatefulSet"),
            }
        ),
        context.pods.for_each_change_unless(Pod::is_like, |pod| {
            let Some(pod) = pod else { return wake_all("Pod") };
            match pod.name_any().rsplit_once('-') {
                Some((set, _ordinal)) => wake_for_set("Pod", pod.namespace(), set),
                None => wake("Pod", pod.namespace(), &|_| true),
            }
        }),
        context.budgets.for_each_change(|budget| match budget {
            // Its status changes with every pod, and only a blocked rollout waits for that.
            Some(budget) => wake("PodDisruptionBudget", budget.namespace(), &is_blocked),
            None => wake_all("PodDisruptionBudget"),
        }),
        context.namespaces.for_each_change(|namespace| match namespace {
            Some(namespace) => wake("Namespace", Some(namespace.name_any()), &|_| true),
            None => wake_all("Namespace"),
        }),
        context
            .nodes
            .on_changes_of(|node| node.labels().get(ZONE_LABEL).cloned(), || wake_all("Node")),
        context.node_states.for_each_change(|| {
            for rollout in context.rollouts.store().all().filter(|rollout| rollout.spec.evicts()) {
                controller.wake(&**rollout, Trigger::related("Node"));
            }
        }),
    );
}

/// A node's name and its zone, if it has one.
fn only_zone(mut node: PartialObjectMeta<Node>) -> Option<PartialObjectMeta<Node>> {
    let ObjectMeta { name, uid, labels, .. } = node.metadata;
    let labels = Some([labels?.remove_entry(ZONE_LABEL)?].into());
    node.metadata = ObjectMeta { name, uid, labels, ..ObjectMeta::default() };
    Some(node)
}

fn is_blocked(rollout: &BatchRollout) -> bool {
    let health = rollout.status.as_ref().and_then(|status| conditions::health(&status.conditions));
    let blocked = [Reason::BlockedByPod, Reason::BlockedByBudget, Reason::BudgetNeverAllows];
    health.is_some_and(|(_, cause)| blocked.contains(&cause.reason))
}
