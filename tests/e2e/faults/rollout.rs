use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    faulty_link::FaultyLink,
    history::History,
    kubelet::Kubelet,
    stateful_set::{PODS, ROLLOUTS, SETS, Set},
    until,
};

use super::{
    Scenario, conditions, patiently, plays_on_the_oldest_kubernetes, remove, withstands_faults,
};
use crate::{fixture::Cluster, rollout::releases};

/// A claim, one pod, an approval, the rest, and letting go.
struct Rollout {
    _kubelet: Kubelet,
}

impl Scenario for Rollout {
    const CONTROLLER: &str = "rollout";

    async fn prepare(cluster: &Cluster, _: &FaultyLink) -> Result<Self> {
        Ok(Self { _kubelet: Kubelet::start(cluster) })
    }

    async fn play(&self, cluster: &Cluster, name: &str) -> Result<Value> {
        let set = Set { plane: cluster, name };
        set.create(2, "v1", json!({})).await?;
        cluster.wait_for(SETS, name, |set| set["status"]["availableReplicas"] == 2).await?;
        let history = History::start(cluster, &[PODS, ROLLOUTS]).await?;
        patiently(async || set.create_rollout(json!({"numBatches": 2, "batchPartition": 0})).await)
            .await?;
        set.reaches("Holding").await?;
        patiently(async || set.set_image("v2").await).await?;
        let revision = set.reaches("AwaitingApproval").await?["status"]["revision"].take();
        let approval =
            json!({"metadata": {"annotations": {"trimtab.dev/approved-revision": revision}}});
        patiently(async || cluster.patch(ROLLOUTS, name, approval.clone()).await).await?;
        let rollout = set.reaches("RolledOut").await?;
        let held = until("the end state", async || {
            Ok(json!([set.partition().await?, set.images().await?]))
        })
        .await?;
        remove(cluster, ROLLOUTS, name).await?;
        cluster.wait_until_gone(ROLLOUTS, name).await?;
        let left = cluster.wait_for(SETS, name, |_| true).await?;

        let approved_first = history.replay(|snapshot| {
            let rollout = snapshot.named("BatchRollout", name);
            assert!(
                rollout["status"]["released"] != 2
                    || rollout["metadata"]["annotations"].is_object(),
                "it passed the approval point"
            );
        });
        let (released, ()) = tokio::try_join!(releases(&history, name, "v2"), approved_first)?;
        assert_eq!(released, [1, 2]);
        remove(cluster, SETS, name).await?;
        Ok(json!([
            conditions(&rollout),
            rollout["status"]["targets"],
            held,
            left["spec"]["updateStrategy"],
            left["metadata"]["annotations"]
        ]))
    }
}

#[tokio::test]
async fn a_rollout_withstands_faults() -> Result<()> {
    withstands_faults::<Rollout>().await
}

#[tokio::test]
async fn a_rollout_works_on_the_oldest_kubernetes() -> Result<()> {
    plays_on_the_oldest_kubernetes::<Rollout>().await
}
