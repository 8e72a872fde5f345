//! The reads of a rollout's pass, from the watches or from the API server.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::{apps::v1::Deployment, policy::v1::PodDisruptionBudget};
use kube::{Api, ResourceExt, api::ListParams};
use trimtab_api::BatchRollout;
use trimtab_plan::{
    Cause,
    rollout::{
        budget::{self, Budgets, Counted},
        nodes::Nodes,
        observed::ObservedRollout,
        pods::Pod,
        request,
        workload::Workload,
    },
};
use trimtab_runtime::{
    error::{ReconcileError, failure, status_code},
    parsed::{self, Unreadable},
    watch::{Watch, by_name, store::WatchState},
};

use super::{
    RolloutContext,
    daemon_set::DaemonSetReader,
    live::{LiveSet, live_daemon_set, live_pods, live_stateful_set},
};

/// The set, its pods and their budgets as the watches have them, which may be out of date.
/// `daemon_set` is there if the rollout governs one.
pub(super) async fn watched(
    context: &RolloutContext,
    rollout: Arc<BatchRollout>,
    daemon_set: Option<&mut DaemonSetReader>,
) -> Result<ObservedRollout, ReconcileError> {
    context.workloads.listed().await?;
    let (namespace, name) = (rollout.namespace().unwrap_or_default(), &rollout.spec.stateful_set);
    let (set, watch, prefix) = match daemon_set {
        Some(reader) => {
            let set = reader.watched().await?;
            let watch = set.as_ref().map_or(context.pods.clone(), |set| reader.pods(set));
            (set, watch, String::new())
        }
        None => {
            let set = context.workloads.store().get(&namespace, name).cloned();
            (set, context.pods.clone(), format!("{name}-"))
        }
    };
    watch.listed().await?;
    let pods: Vec<_> = watch.store().in_namespace(&namespace, &prefix).cloned().collect();
    let budgets = watched_budgets(context, &watch, &namespace, &pods).await;
    let unreadable = match set.as_deref() {
        Some(set) => unreadable_pod(set, watch.store().unreadable()),
        None => (context.workloads.store().unreadable())
            .find(|set| set.is_named(&namespace, name))
            .map(|set| set.cause("StatefulSet")),
    };
    let (siblings, nodes) = (siblings_of(context, &rollout), nodes(context, &rollout).await?);
    Ok(ObservedRollout { siblings, rollout, set, pods, budgets, nodes, unreadable })
}

/// The set and its pods as they are now. `rollout` is not read again: a write to it is guarded.
pub(super) async fn live(
    context: &RolloutContext,
    rollout: Arc<BatchRollout>,
    daemon_set: Option<&mut DaemonSetReader>,
) -> Result<ObservedRollout, ReconcileError> {
    let _permit = context.in_flight.acquire().await;
    let namespace = rollout.namespace().unwrap_or_default();
    let read_set = async {
        match daemon_set {
            Some(reader) => live_daemon_set(context, &namespace, reader).await,
            None => live_stateful_set(context, &namespace, &rollout.spec.stateful_set).await,
        }
    };
    let all_budgets = Api::<PodDisruptionBudget>::namespaced(context.client.clone(), &namespace);
    let everything = ListParams::default();
    let (read, listed) =
        tokio::join!(read_set, parsed::list_with_remains(&all_budgets, &everything));
    let LiveSet { set, pods, watch } = read?;
    let unreadable = set.as_ref().and_then(|set| unreadable_pod(set, pods.unreadable.iter()));
    let pods = pods.readable;
    let budgets = match listed {
        Ok(listed) => live_budgets(context, &watch, &namespace, &listed, &pods).await?,
        Err(error) => {
            Budgets::unchecked_if_forbidden(failure("list PodDisruptionBudgets", &error))?
        }
    };
    let (siblings, nodes) = (siblings_of(context, &rollout), nodes(context, &rollout).await?);
    Ok(ObservedRollout { siblings, rollout, set, pods, budgets, nodes, unreadable })
}

async fn nodes(context: &RolloutContext, rollout: &BatchRollout) -> Result<Nodes, Cause> {
    if !rollout.spec.evicts() {
        return Ok(Nodes::new());
    }
    context.node_states.read(&context.watch_client).await
}

/// Whether a Deployment has the name of the rollout's workload. It is only a hint, so a failure is a no.
pub(super) async fn names_deployment(context: &RolloutContext, rollout: &BatchRollout) -> bool {
    let namespace = rollout.namespace().unwrap_or_default();
    let api = Api::<Deployment>::namespaced(context.client.clone(), &namespace);
    let field_selector = by_name(rollout.spec.workload().1).field_selector;
    let listed = api.list_metadata(&ListParams { field_selector, ..ListParams::default() }).await;
    listed.is_ok_and(|listed| !listed.items.is_empty())
}

/// The labels of a namespace. The pass is stale if the watch has not shown it yet.
pub(super) async fn namespace_labels(
    context: &RolloutContext,
    name: &str,
) -> Result<BTreeMap<String, String>, ReconcileError> {
    context.namespaces.listed().await?;
    let store = context.namespaces.store();
    Ok(store.named(name).ok_or(ReconcileError::Stale)?.labels().clone())
}

/// A function from the name of a node to its zone.
pub(super) async fn zones(
    context: &RolloutContext,
) -> Result<impl Fn(&str) -> Option<String>, Cause> {
    context.nodes.listed().await?;
    Ok(move |node: &str| {
        context.nodes.store().named(node)?.labels().get(request::ZONE_LABEL).cloned()
    })
}

/// Ends once the watch shows a later generation of `set`.
pub(super) async fn newer_spec(context: &RolloutContext, set: &Workload) {
    let is_newer = |watched: &Arc<Workload>| watched.metadata.generation > set.metadata.generation;
    context.workloads.until(|store| store.latest(set).is_some_and(is_newer)).await;
}

fn unreadable_pod<'a>(
    set: &Workload,
    mut unreadable: impl Iterator<Item = &'a Arc<Unreadable<Pod>>>,
) -> Option<Cause> {
    unreadable.find(|pod| set.owns(&pod.metadata)).map(|pod| pod.cause("pod"))
}

/// Counts the budgets over `own_pods` against the pods that the watch has.
async fn watched_budgets(
    context: &RolloutContext,
    watch: &Watch<Pod>,
    namespace: &str,
    own_pods: &[Arc<Pod>],
) -> Budgets {
    context.budgets.until(|store| store.state != WatchState::Starting).await;
    let mut budgets = Budgets::default();
    let listed: Vec<_> = {
        let store = context.budgets.store();
        // Any other failure shows in the live read, which comes before every release.
        if let WatchState::Broken(cause) = &store.state {
            return Budgets::unchecked_if_forbidden(cause.clone()).unwrap_or_default();
        }
        store.in_namespace(namespace, "").cloned().collect()
    };
    for budget in listed {
        let Some(selector) = budget::selector_over(&budget, own_pods) else { continue };
        let pods: Vec<_> = watch.store().in_namespace(namespace, "").cloned().collect();
        let sets = sets_in(context, namespace);
        budgets.add(&budget, selector, Counted::Watched(&pods), &sets);
    }
    budgets
}

/// Counts the budgets over `own_pods` against every pod that they select, of whatever workload.
async fn live_budgets(
    context: &RolloutContext,
    watch: &Watch<Pod>,
    namespace: &str,
    listed: &[PodDisruptionBudget],
    own_pods: &[Arc<Pod>],
) -> Result<Budgets, Cause> {
    let mut budgets = Budgets::default();
    for budget in listed {
        let Some(selector) = budget::selector_over(budget, own_pods) else { continue };
        let selection = ListParams::default().labels_from(&selector);
        let pods = live_pods(context, watch, namespace, Some(&selection)).await;
        let pods = pods.map_err(|error| failure("list the pods of a budget", &error))?;
        // One that cannot be read counts as down.
        let unreadable = pods.unreadable.iter().map(|pod| Arc::new(Pod::unknown(&pod.metadata)));
        let pods: Vec<_> = unreadable.chain(pods.readable).collect();
        let sets = sets_in(context, namespace);
        let api = Api::namespaced(context.client.clone(), namespace);
        let deployments = match parsed::list_with_remains(&api, &ListParams::default()).await {
            Ok(deployments) => deployments,
            Err(error) if status_code(&error) == Some(403) => {
                budgets.unchecked = Some(failure("list the Deployments of a budget", &error));
                Vec::new()
            }
            Err(error) => return Err(failure("list Deployments", &error)),
        };
        let counted = Counted::All { pods: &pods, deployments: &deployments };
        budgets.add(budget, selector, counted, &sets);
    }
    Ok(budgets)
}

fn sets_in(context: &RolloutContext, namespace: &str) -> Vec<Arc<Workload>> {
    context.workloads.store().in_namespace(namespace, "").cloned().collect()
}

/// The rollouts that name the same set.
///
/// The watch is enough: having shown this rollout, it has shown every older one, and any that the
/// host has acted for. One that cannot be read keeps its claim.
fn siblings_of(context: &RolloutContext, rollout: &BatchRollout) -> Vec<Arc<BatchRollout>> {
    let namespace = rollout.namespace().unwrap_or_default();
    let store = context.rollouts.store();
    let unreadable =
        store.remains().filter(|other| other.metadata.namespace == rollout.metadata.namespace);
    store
        .in_namespace(&namespace, "")
        .chain(unreadable)
        .filter(|other| other.spec.workload() == rollout.spec.workload())
        .cloned()
        .collect()
}
