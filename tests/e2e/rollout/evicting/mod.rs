//! The method Evict, with the real DaemonSet, StatefulSet and disruption controllers.

mod agents;
mod around;
mod ordering;
mod refusing;

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    condition,
    daemon_set::Agent,
    history::{History, Snapshot},
    stateful_set::Set,
};

use super::Site;

const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

impl Site {
    /// A site whose host may evict, with this many nodes.
    async fn with_nodes(count: usize) -> Result<Self> {
        let site = Self::start().await?;
        site.grant_evictions().await?;
        site.add_nodes(count).await?;
        Ok(site)
    }

    fn agent<'a>(&'a self, name: &'a str) -> Agent<'a> {
        Agent { plane: self, name }
    }

    /// A StatefulSet under OnDelete whose pods are all available, with its rollout.
    async fn evicted_set(&self, replicas: u32, mut plan: Value) -> Result<Set<'_>> {
        plan["method"] = "Evict".into();
        // A pod on no node would vanish at once, without the kubelet and too fast for a budget.
        self.add_node("db-node", json!({})).await?;
        let template = json!({"spec": {"nodeName": "db-node"}});
        let spec = json!({"updateStrategy": {"type": "OnDelete"}, "template": template});
        let set = self.set("db").govern(replicas, spec, plan).await?;
        self.agent("db").has_seen_it_work().await?;
        Ok(set)
    }

    async fn create_budget(&self, name: &str, app: &str, mut spec: Value) -> Result<()> {
        spec["selector"] = json!({"matchLabels": {"app": app}});
        let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec});
        self.create(BUDGETS, &budget).await.map(drop)
    }

    async fn order_by(&self, settings: Value) -> Result<()> {
        let policy =
            json!({"decision": "batch", "plugin": "builtin:ordered", "settings": settings});
        self.create_policy("ordered", policy).await
    }
}

fn serving<'a>(snapshot: &'a Snapshot, app: &'a str) -> impl Iterator<Item = &'a Value> {
    snapshot.of_kind("Pod").filter(move |pod| {
        pod["metadata"]["labels"]["app"] == app
            && pod["metadata"]["deletionTimestamp"].is_null()
            && condition(pod, "Ready")["status"] == "True"
    })
}

/// What the history shows of one workload's evictions.
#[derive(Default)]
pub struct Evictions {
    /// The pods that were evicted, in order, as they were then.
    pub pods: Vec<Value>,
    /// The nodes of each batch that the status held.
    pub batches: Vec<BTreeSet<String>>,
    pub fewest_serving: usize,
}

/// Each pod was in the stored batch of the rollout `name` by the time it was evicted.
pub async fn evictions(history: &History<'_>, name: &str) -> Result<Evictions> {
    let mut seen = Evictions { fewest_serving: usize::MAX, ..Evictions::default() };
    let replay = history.replay(|snapshot| {
        let batch = snapshot.named("BatchRollout", name)["status"]["batch"].as_array();
        let batch = batch.map_or(&[][..], Vec::as_slice);
        for pod in snapshot.of_kind("Pod").filter(|pod| pod["metadata"]["labels"]["app"] == name) {
            let uid = &pod["metadata"]["uid"];
            let is_evicted =
                condition(pod, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI";
            if is_evicted && seen.pods.iter().all(|other| other["metadata"]["uid"] != *uid) {
                assert!(
                    batch.iter().any(|listed| listed["uid"] == *uid),
                    "{uid} is not in {batch:?}"
                );
                seen.pods.push(pod.clone());
            }
        }
        let nodes = BTreeSet::from_iter(
            batch.iter().filter_map(|pod| Some(pod["node"].as_str()?.to_owned())),
        );
        if !nodes.is_empty() && seen.batches.last() != Some(&nodes) {
            seen.batches.push(nodes);
        }
        seen.fewest_serving = seen.fewest_serving.min(serving(snapshot, name).count());
    });
    replay.await?;
    Ok(seen)
}
