use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    daemon_set::{Agent, DAEMON_SETS},
    faulty_link::FaultyLink,
    history::History,
    kubelet::Kubelet,
    stateful_set::{PODS, ROLLOUTS},
    until,
};

use super::{
    Scenario, conditions, patiently, plays_on_the_oldest_kubernetes, remove, withstands_faults,
};
use crate::{fixture::Cluster, rollout::evicting::evictions};

/// One node, an approval, and then two more, one at a time.
struct Eviction {
    _kubelet: Kubelet,
}

impl Scenario for Eviction {
    const CONTROLLER: &str = "rollout";
    const ALWAYS_STRUCK: Option<&str> = Some("/eviction");

    async fn prepare(cluster: &Cluster, _: &FaultyLink) -> Result<Self> {
        cluster.grant_evictions().await?;
        cluster.add_nodes(3).await?;
        Ok(Self { _kubelet: Kubelet::start(cluster) })
    }

    async fn play(&self, cluster: &Cluster, name: &str) -> Result<Value> {
        let agent = Agent { plane: cluster, name };
        agent.create("OnDelete").await?;
        cluster.wait_for(DAEMON_SETS, name, |set| set["status"]["numberAvailable"] == 3).await?;
        let history = History::start(cluster, &[PODS, ROLLOUTS]).await?;
        let plan = json!({"batches": [{"replicas": 1}, {"replicas": 1}], "batchPartition": 0});
        patiently(async || agent.create_rollout(plan.clone()).await).await?;
        agent.has_seen_it_work().await?;
        patiently(async || agent.set_image("v2").await).await?;
        let revision = agent.reaches("AwaitingApproval").await?["status"]["revision"].take();
        let unapproved = until("the pods", async || agent.nodes_with("v2").await).await?;
        let approval =
            json!({"metadata": {"annotations": {"trimtab.dev/approved-revision": revision}}});
        patiently(async || cluster.patch(ROLLOUTS, name, approval.clone()).await).await?;
        let rollout = agent.reaches("RolledOut").await?;
        let updated = until("the pods", async || agent.nodes_with("v2").await).await?;

        let seen = evictions(&history, name).await?;
        assert_eq!((unapproved.len(), seen.pods.len(), seen.fewest_serving), (1, 3, 2));
        remove(cluster, ROLLOUTS, name).await?;
        remove(cluster, DAEMON_SETS, name).await?;
        Ok(json!([conditions(&rollout), rollout["status"]["targets"], seen.batches, updated]))
    }
}

#[tokio::test]
async fn a_rollout_by_eviction_withstands_faults() -> Result<()> {
    withstands_faults::<Eviction>().await
}

#[tokio::test]
async fn a_rollout_by_eviction_works_on_the_oldest_kubernetes() -> Result<()> {
    plays_on_the_oldest_kubernetes::<Eviction>().await
}
