//! A DaemonSet and its BatchRollout, of the same name, and the played nodes that it runs on.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    ControlPlane,
    stateful_set::{PODS, ROLLOUTS, image_of, reaches},
    until,
};

pub const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets";
pub const NODES: &str = "/api/v1/nodes";
pub const ZONE: &str = "topology.kubernetes.io/zone";

impl ControlPlane {
    /// Adds a node that is ready and has no taints.
    pub async fn add_node(&self, name: &str, labels: Value) -> Result<()> {
        let metadata = json!({"name": name, "labels": labels});
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": readiness("True")});
        self.create(NODES, &node).await?;
        self.patch(NODES, name, json!({"spec": {"taints": null}})).await.map(drop)
    }

    /// Adds `node-00` and so on, in the zones `a`, `b` and `c` by turns.
    pub async fn add_nodes(&self, count: usize) -> Result<()> {
        for (number, zone) in (0..count).zip(["a", "b", "c"].into_iter().cycle()) {
            self.add_node(&format!("node-{number:02}"), json!({ZONE: zone})).await?;
        }
        Ok(())
    }

    /// Gives the node's `Ready` condition this status.
    pub async fn set_node_ready(&self, name: &str, status: &str) -> Result<()> {
        let patch = json!({"status": readiness(status)});
        self.patch(NODES, &format!("{name}/status"), patch).await.map(drop)
    }

    /// Gives the host what the chart's `rbac.evictions` does.
    pub async fn grant_evictions(&self) -> Result<()> {
        self.grant("create", "pods/eviction").await
    }
}

fn readiness(status: &str) -> Value {
    let now = Timestamp::now().to_string();
    json!({"conditions": [{"type": "Ready", "status": status, "lastHeartbeatTime": now, "lastTransitionTime": now}]})
}

/// The node that a pod is on, or that a DaemonSet has made it for.
pub fn node_of(pod: &Value) -> &str {
    let affinity = &pod["spec"]["affinity"]["nodeAffinity"];
    let terms = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let meant_for = terms[0]["matchFields"][0]["values"][0].as_str();
    pod["spec"]["nodeName"].as_str().or(meant_for).unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Agent<'a> {
    pub plane: &'a ControlPlane,
    pub name: &'a str,
}

impl Agent<'_> {
    /// Creates it with the image `v1` and this update strategy.
    pub async fn create(&self, strategy: &str) -> Result<()> {
        let accounts = "/api/v1/namespaces/default/serviceaccounts";
        self.plane.wait_for(accounts, "default", |_| true).await?;
        let labels = json!({"app": self.name});
        let pod = json!({"containers": [{"name": "main", "image": "v1"}]});
        let spec = json!({
            "selector": {"matchLabels": labels}, "updateStrategy": {"type": strategy},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": self.name}, "spec": spec});
        self.plane.create(DAEMON_SETS, &set).await.map(drop)
    }

    pub async fn create_rollout(&self, mut plan: Value) -> Result<()> {
        plan["daemonSet"] = self.name.into();
        self.plane.create_ours(ROLLOUTS, "BatchRollout", self.name, plan).await
    }

    /// Creates both, and waits until the rollout has seen every pod available.
    pub async fn govern(self, plan: Value) -> Result<Self> {
        self.create("OnDelete").await?;
        self.create_rollout(plan).await?;
        self.has_seen_it_work().await?;
        Ok(self)
    }

    /// Waits until the rollout of this name has seen every pod available.
    pub async fn has_seen_it_work(&self) -> Result<()> {
        let has_worked =
            |rollout: &Value| rollout["status"]["history"][0]["outcome"] == "Succeeded";
        self.plane.wait_for(ROLLOUTS, self.name, has_worked).await.map(drop)
    }

    pub async fn edit(&self, spec: Value) -> Result<Value> {
        self.plane.patch(DAEMON_SETS, self.name, json!({"spec": spec})).await
    }

    pub async fn set_image(&self, image: &str) -> Result<Value> {
        let containers = json!([{"name": "main", "image": image}]);
        self.edit(json!({"template": {"spec": {"containers": containers}}})).await
    }

    /// The rollout, once it has this reason for the latest spec of both objects.
    #[track_caller]
    pub fn reaches(&self, reason: &str) -> impl Future<Output = Result<Value>> {
        reaches(self.plane, DAEMON_SETS, self.name, reason)
    }

    pub async fn pods(&self) -> Result<Vec<Value>> {
        self.plane.list(&format!("{PODS}?labelSelector=app={}", self.name)).await
    }

    /// The nodes whose pods have this image.
    pub async fn nodes_with(&self, image: &str) -> Result<BTreeSet<String>> {
        let pods = self.pods().await?;
        Ok(pods
            .iter()
            .filter(|pod| image_of(pod) == image)
            .map(|pod| node_of(pod).into())
            .collect())
    }

    /// The same, once there are exactly `count`.
    pub async fn runs_on(&self, image: &str, count: usize) -> Result<BTreeSet<String>> {
        until(&format!("{image} to be on {count} nodes"), async || {
            let nodes = self.nodes_with(image).await?;
            ensure!(nodes.len() == count, "it is on {nodes:?}");
            Ok(nodes)
        })
        .await
    }
}
