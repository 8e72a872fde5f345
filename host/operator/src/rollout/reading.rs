//! Where an [`Observed`] comes from: the watches, or the API server.

use std::sync::Arc;

use kube::{Api, ResourceExt, api::ListParams};
use trimtab_api::BatchRollout;

use super::{Shared, observed::Observed, pods::Pod, workload::Workload};
use crate::{cluster::failure, report::Cause};

impl Observed {
    pub(super) async fn watched(
        shared: &Shared,
        rollout: Arc<BatchRollout>,
    ) -> Result<Self, Cause> {
        shared.workloads.listed().await?;
        shared.pods.listed().await?;
        let (namespace, name) =
            (rollout.namespace().unwrap_or_default(), &rollout.spec.stateful_set);
        let set = shared.workloads.view().get(&namespace, name).cloned();
        let pods =
            shared.pods.view().in_namespace(&namespace, &format!("{name}-")).cloned().collect();
        Ok(Self { siblings: siblings_of(shared, &rollout), rollout, set, pods })
    }

    /// The set and its pods as they are now. `rollout` is not read again: a write to it is guarded.
    pub(super) async fn live(shared: &Shared, rollout: Arc<BatchRollout>) -> Result<Self, Cause> {
        let _turn = shared.writers.acquire().await;
        let (namespace, name) =
            (rollout.namespace().unwrap_or_default(), &rollout.spec.stateful_set);
        let sets = Api::<Workload>::namespaced(shared.client.clone(), &namespace);
        // A set's selector never changes, so the watched one lets both reads go together.
        let guess = shared.workloads.view().get(&namespace, name).map(|set| set.selecting_pods());
        let failed = |error| failure("read the StatefulSet and its pods", &error);
        let (set, mut pods) =
            tokio::try_join!(sets.get_opt(name), live_pods(shared, &namespace, guess.as_ref()))
                .map_err(failed)?;
        let selection = set.as_ref().map(Workload::selecting_pods);
        if selection != guess {
            pods = live_pods(shared, &namespace, selection.as_ref()).await.map_err(failed)?;
        }
        Ok(Self { siblings: siblings_of(shared, &rollout), rollout, set: set.map(Arc::new), pods })
    }
}

/// Their versions alone are much quicker to list, and mostly show that the watch has them all.
async fn live_pods(
    shared: &Shared,
    namespace: &str,
    selection: Option<&ListParams>,
) -> kube::Result<Vec<Arc<Pod>>> {
    let Some(selection) = selection else { return Ok(Vec::new()) };
    let api = Api::<Pod>::namespaced(shared.client.clone(), namespace);
    let watched = |live: kube::core::PartialObjectMeta<Pod>| {
        let pod = shared.pods.view().get(namespace, &live.name_any())?.clone();
        (pod.metadata.resource_version == live.metadata.resource_version).then_some(pod)
    };
    let known: Option<Vec<_>> =
        api.list_metadata(selection).await?.into_iter().map(watched).collect();
    match known {
        Some(pods) => Ok(pods),
        None => Ok(api.list(selection).await?.into_iter().map(Arc::new).collect()),
    }
}

/// The watch is enough: having shown this rollout, it has shown every older one, and any that the
/// host has acted for.
fn siblings_of(shared: &Shared, rollout: &BatchRollout) -> Vec<Arc<BatchRollout>> {
    let view = shared.rollouts.view();
    view.in_namespace(&rollout.namespace().unwrap_or_default(), "")
        .filter(|other| other.spec.stateful_set == rollout.spec.stateful_set)
        .cloned()
        .collect()
}
