//! A plugin's order.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    condition,
    daemon_set::{NODES, ZONE},
    kubelet::Conduct,
    stateful_set::{PODS, ROLLOUTS},
};

use super::{Site, evictions};
use crate::fixture::{assert_mentions, message};

async fn set_role(site: &Site, pod: &str, role: Value) -> Result<()> {
    site.patch(PODS, pod, json!({"metadata": {"labels": {"role": role}}})).await.map(drop)
}

#[tokio::test]
async fn five_pods_go_one_at_a_time_with_the_leader_last_while_it_moves() -> Result<()> {
    let site = Site::with_nodes(0).await?;
    site.order_by(json!({"last": {"role": "leader"}})).await?;
    let db = site.evicted_set(5, json!({})).await?;
    site.create_budget("db", "db", json!({"maxUnavailable": 1})).await?;
    set_role(&site, "db-4", "leader".into()).await?;
    site.kubelet.set("db-3", "v2", Conduct::Starting);
    let history = site.history().await?;

    db.set_image("v2").await?;
    db.runs("v1 v1 v1 v2 v1").await?;
    // The next pod of the batch that is under way takes over.
    set_role(&site, "db-2", "leader".into()).await?;
    set_role(&site, "db-4", Value::Null).await?;
    site.kubelet.set("db-3", "v2", Conduct::Ready);
    db.reaches("RolledOut").await?;

    let seen = evictions(&history, "db").await?;
    let names = Vec::from_iter(seen.pods.iter().map(|pod| &pod["metadata"]["name"]));
    assert_eq!((names.len(), names[0], names[4]), (5, &json!("db-3"), &json!("db-2")));
    assert_eq!(seen.fewest_serving, 4);
    assert_eq!(db.images().await?, "v2 v2 v2 v2 v2");
    Ok(())
}

#[tokio::test]
async fn canary_nodes_go_first_and_no_batch_spans_zones() -> Result<()> {
    let site = Site::with_nodes(12).await?;
    for node in ["node-04", "node-08"] {
        site.patch(NODES, node, json!({"metadata": {"labels": {"pool": "canary"}}})).await?;
    }
    site.order_by(json!({"firstNodes": {"pool": "canary"}, "zoneByZone": true})).await?;
    let agent = site.agent("agent").govern(json!({"numBatches": 3})).await?;
    let history = site.history().await?;
    agent.set_image("v2").await?;
    agent.reaches("RolledOut").await?;

    let (seen, mut zones) = (evictions(&history, "agent").await?, String::new());
    for batch in &seen.batches {
        let mut of_batch = BTreeSet::new();
        for node in batch {
            let node = site.get(NODES, node).await?;
            of_batch.extend(node["metadata"]["labels"][ZONE].as_str().map(String::from));
        }
        assert_eq!(of_batch.len(), 1, "{batch:?}");
        zones.extend(of_batch);
    }
    assert_eq!(Vec::from_iter(seen.batches[..2].iter().flatten()), ["node-04", "node-08"]);
    assert_eq!((zones.as_str(), seen.pods.len()), ("bcaabbc", 12));
    Ok(())
}

#[tokio::test]
async fn an_invalid_order_holds_the_rollout_and_names_the_rule() -> Result<()> {
    let site = Site::with_nodes(0).await?;
    site.reckless_policy(json!({"targets": [3], "gate": "proceed", "order": [0, 7]})).await?;
    let db = site.evicted_set(3, json!({})).await?;
    db.set_image("v2").await?;
    assert_mentions(message(&db.reaches("AnswerRejected").await?), "rule order-names-pods");
    assert_eq!(db.images().await?, "v1 v1 v1");
    Ok(())
}

#[tokio::test]
async fn a_partition_says_that_it_cannot_follow_an_order() -> Result<()> {
    let site = Site::start().await?;
    site.order_by(json!({"last": {"role": "leader"}})).await?;
    let db = site.set("db").govern(3, json!({}), json!({"numBatches": 3, "paused": true})).await?;
    set_role(&site, "db-2", "leader".into()).await?;
    db.set_image("v2").await?;
    let warns = |rollout: &Value| condition(rollout, "OrderIgnored")["status"] == "True";
    site.wait_for(ROLLOUTS, "db", warns).await.map(drop)
}
