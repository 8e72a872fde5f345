//! What the batch plugin is shown.

use std::collections::BTreeMap;

use kube_core::ResourceExt;
use trimtab_api::BatchRollout;
use trimtab_decision::batch;

use super::{
    batches,
    nodes::Nodes,
    plan::Planner,
    pods::{Members, Pod},
};
use crate::{metadata, policy::variables::Variables, time};

/// The label of a node that names its zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// The request for a rollout as far as `planner` has come. `zone_of` takes a node's name.
pub fn build(
    rollout: &BatchRollout,
    members: &Members,
    planner: &Planner,
    nodes: &Nodes,
    previous_images: BTreeMap<String, String>,
    zone_of: impl Fn(&str) -> Option<String>,
) -> batch::Request {
    let (status, updated) = (planner.status(), planner.updated());
    let started_at = status.started_at.as_ref().map_or(members.now, time::timestamp);
    // After a revert, a pod that never left the revision says nothing about this rollout.
    let is_bystander = |pod: &Pod| {
        members.set.revisions_agree()
            && pod.metadata.creation_timestamp < Some(time::time(started_at))
    };
    let pods = members.pods.iter().map(|(index, pod)| batch::Pod {
        index: *index,
        labels: pod.labels().clone().into_iter().collect(),
        node: pod.destination().into(),
        zone: zone_of(pod.destination()).unwrap_or_default(),
        updated: updated.contains(index) && !is_bystander(pod),
        available_since: members.available_since(pod),
        restarts: pod.restarts(),
        waiting_reason: pod.waiting_reason().cloned(),
    });
    let mut request = batch::Request {
        context: Default::default(),
        rollout: metadata::meta(&rollout.metadata),
        workload: metadata::meta(&members.set.metadata),
        images: members.set.template().images.clone().into_iter().collect(),
        previous_images: previous_images.into_iter().collect(),
        started_at,
        replicas: members.replicas(),
        batches: batches::sizes(&rollout.spec),
        num_batches: rollout.spec.num_batches.map(i32::unsigned_abs),
        released: status.released.unsigned_abs(),
        released_at: status.released_at.as_ref().map(time::timestamp),
        pods: pods.collect(),
    };
    if let Some(eviction) = planner.eviction() {
        request.set_eviction(&eviction, &node_labels(members, nodes));
    }
    request
}

fn node_labels(members: &Members, nodes: &Nodes) -> batch::NodeLabels {
    let mut labels = batch::NodeLabels::default();
    for (index, pod) in &members.pods {
        let Some(node) = nodes.get(pod.destination()) else { continue };
        for (key, value) in node.labels() {
            labels.insert(*index, key, value);
        }
    }
    labels
}

/// What the variables in references and queries stand for, as of `request`.
pub fn variables(request: &batch::Request, members: &Members) -> Variables {
    let names = |updated: bool| {
        let pods = request.pods.iter().filter(|pod| pod.updated == updated);
        pods.map(|pod| members.name_of(pod.index)).collect()
    };
    Variables {
        namespace: request.rollout.namespace.clone(),
        name: request.rollout.name.clone(),
        workload: request.workload.name.clone(),
        revision: members.set.update_revision().into(),
        updated_pods: names(true),
        old_pods: names(false),
    }
}
