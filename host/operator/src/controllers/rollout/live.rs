//! Reads a rollout's workload and pods from the API server.

use std::sync::Arc;

use kube::{Api, ResourceExt, api::ListParams, core::PartialObjectMeta};
use trimtab_plan::rollout::{pods::Pod, workload::Workload};
use trimtab_runtime::{
    error::{ReconcileError, failure},
    parsed::{self, Unreadable},
    watch::Watch,
};

use super::{RolloutContext, daemon_set::DaemonSetReader};

pub struct LiveSet {
    pub set: Option<Arc<Workload>>,
    pub pods: LivePods,
    /// The watch that has those pods too.
    pub watch: Watch<Pod>,
}

pub async fn live_stateful_set(
    context: &RolloutContext,
    namespace: &str,
    name: &str,
) -> Result<LiveSet, ReconcileError> {
    let (sets, watch) =
        (Api::<Workload>::namespaced(context.client.clone(), namespace), context.pods.clone());
    // A set's selector never changes, so the watched one lets both reads go together.
    let guess = context.workloads.store().get(namespace, name).map(|set| set.selecting_pods());
    let failed = |error| failure("read the StatefulSet and its pods", &error);
    let (set, pods) =
        tokio::join!(sets.get_opt(name), live_pods(context, &watch, namespace, guess.as_ref()));
    let (set, mut pods) = (set.map_err(failed)?, pods.map_err(failed)?);
    let selection = set.as_ref().map(Workload::selecting_pods);
    if selection != guess {
        pods = live_pods(context, &watch, namespace, selection.as_ref()).await.map_err(failed)?;
    }
    Ok(LiveSet { set: set.map(Arc::new), pods, watch })
}

pub async fn live_daemon_set(
    context: &RolloutContext,
    namespace: &str,
    reader: &mut DaemonSetReader,
) -> Result<LiveSet, ReconcileError> {
    let set = reader.live().await?;
    let watch = set.as_ref().map_or(context.pods.clone(), |set| reader.pods(set));
    let selection = set.as_deref().map(Workload::selecting_pods);
    let pods = live_pods(context, &watch, namespace, selection.as_ref()).await;
    let pods = pods.map_err(|error| failure("list the DaemonSet's pods", &error))?;
    Ok(LiveSet { set, pods, watch })
}

#[derive(Default)]
pub struct LivePods {
    pub readable: Vec<Arc<Pod>>,
    pub unreadable: Vec<Arc<Unreadable<Pod>>>,
}

/// The selected pods as the API server has them, or none if there is no selection.
///
/// Their versions alone are much quicker to list, and mostly show that the watch has them all.
pub async fn live_pods(
    context: &RolloutContext,
    watch: &Watch<Pod>,
    namespace: &str,
    selection: Option<&ListParams>,
) -> kube::Result<LivePods> {
    let Some(selection) = selection else { return Ok(LivePods::default()) };
    let watched = |live: PartialObjectMeta<Pod>| {
        let pod = watch.store().get(namespace, &live.name_any())?.clone();
        if pod.metadata.resource_version == live.metadata.resource_version {
            Some(pod)
        } else {
            None
        }
    };
    let versions = Api::namespaced(context.client.clone(), namespace);
    let versions = parsed::list_with_remains(&versions, selection).await?;
    if let Some(readable) = versions.into_iter().map(watched).collect() {
        return Ok(LivePods { readable, unreadable: Vec::new() });
    }
    let api = Api::<Pod>::namespaced(context.client.clone(), namespace);
    let listed = parsed::list(&api, selection).await?;
    let readable = listed.readable.into_iter().map(Arc::new).collect();
    Ok(LivePods { readable, unreadable: listed.unreadable })
}
