//! DaemonSets, while nodes come and go.

use anyhow::{Context, Result};
use serde_json::json;
use trimtab_harness::{
    condition,
    daemon_set::{NODES, node_of},
    kubelet::Conduct,
    stateful_set::{PODS, ROLLOUTS},
};

use super::{Site, evictions};
use crate::fixture::{assert_mentions, message};

#[tokio::test]
async fn a_broken_agent_reaches_one_node_of_twenty_and_the_printed_undo_takes_it_back() -> Result<()>
{
    let site = Site::with_nodes(20).await?;
    let plan = json!({"batches": [{"replicas": 1}, {"replicas": "25%"}, {}], "progressDeadlineSeconds": 4});
    let agent = site.agent("agent").govern(plan).await?;
    let history = site.history().await?;
    // After two bad templates, a plain undo would go to the first of them.
    for image in ["broken", "broken-too"] {
        agent.set_image(image).await?;
        agent.runs_on(image, 1).await?;
        agent.reaches("ProgressDeadlineExceeded").await?;
    }
    let watched = site.rollout("watch", "agent").await?;
    assert_eq!(watched.status, Some(1));
    assert_mentions(&watched.stderr, "on node-19 (CrashLoopBackOff)");

    site.edit(ROLLOUTS, "agent", json!({"progressDeadlineSeconds": 600})).await?;
    let undo = watched.stderr.split('`').find_map(|part| part.strip_prefix("kubectl "));
    site.kubectl(&Vec::from_iter(undo.context("no command")?.split(' ')))?;
    agent.reaches("RolledOut").await?;
    assert_eq!(agent.nodes_with("v1").await?.len(), 20);
    let seen = evictions(&history, "agent").await?;
    assert_eq!((seen.pods.len(), seen.fewest_serving), (1, 19));

    let history = site.history().await?;
    agent.set_image("v2").await?;
    site.succeeds("rollout watch agent").await?;
    assert_eq!(agent.nodes_with("v2").await?.len(), 20);
    let sizes =
        Vec::from_iter(evictions(&history, "agent").await?.batches.iter().map(|nodes| nodes.len()));
    assert_eq!(sizes, [1, 5, 14]);
    assert_mentions(&site.succeeds("rollout list").await?, "20/20");
    Ok(())
}

#[tokio::test]
async fn nodes_come_and_go_during_a_rollout() -> Result<()> {
    let site = Site::with_nodes(6).await?;
    let plan = json!({"batches": [{"replicas": 1}, {}], "batchPartition": 0});
    let agent = site.agent("agent").govern(plan).await?;
    site.kubelet.set("node-05", "v2", Conduct::Starting);
    site.kubelet.set("node-00", "v1", Conduct::Abandoned);
    site.set_node_ready("node-00", "Unknown").await?;
    site.kubectl(&["cordon", "node-01"])?;
    site.wait_for(ROLLOUTS, "agent", |rollout| rollout["status"]["replicas"] == 5).await?;

    agent.set_image("v2").await?;
    agent.runs_on("v2", 1).await?;
    site.delete(NODES, "node-05").await?;
    let rollout = agent.reaches("AwaitingApproval").await?;
    assert_eq!(rollout["status"]["batch"][0]["node"], "node-04");
    assert_eq!(rollout["status"]["skippedPods"][0]["node"], "node-00");
    assert_mentions(&site.succeeds("rollout status agent").await?, "on node-00 (NodeNotReady)");

    site.add_node("node-06", json!({})).await?;
    let has_escape = |rollout: &_| condition(rollout, "PodsEscaped")["status"] == "True";
    let escaped =
        site.wait_for(ROLLOUTS, "agent", has_escape).await?["status"]["escapedPods"].take();
    assert_eq!(escaped.as_array().map(Vec::len), Some(1));
    assert_eq!(node_of(&site.get(PODS, escaped[0].as_str().unwrap_or_default()).await?), "node-06");

    site.succeeds("rollout approve agent").await?;
    agent.reaches("RolledOut").await?;
    assert_eq!(Vec::from_iter(agent.nodes_with("v1").await?), ["node-00"]);
    site.set_node_ready("node-00", "True").await?;
    site.kubelet.set("node-00", "v1", Conduct::Ready);
    agent.runs_on("v1", 0).await?;
    Ok(())
}

#[tokio::test]
async fn a_changed_node_selector_moves_the_count() -> Result<()> {
    let site = Site::with_nodes(6).await?;
    let agent = site.agent("agent").govern(json!({"numBatches": 2})).await?;
    let history = site.history().await?;
    let selector = json!({"topology.kubernetes.io/zone": "a"});
    agent.edit(json!({"template": {"spec": {"nodeSelector": selector}}})).await?;
    assert_eq!(agent.reaches("RolledOut").await?["status"]["replicas"], 2);
    let evicted = evictions(&history, "agent").await?.pods;
    assert_eq!(Vec::from_iter(evicted.iter().map(node_of)), ["node-03", "node-00"]);
    Ok(())
}

#[tokio::test]
async fn a_budget_is_never_violated_and_is_named_when_it_blocks() -> Result<()> {
    let site = Site::with_nodes(9).await?;
    let agent = site.agent("agent").govern(json!({"numBatches": 2})).await?;
    site.create_budget("agents", "agent", json!({"maxUnavailable": 2})).await?;
    let history = site.history().await?;
    agent.set_image("v2").await?;
    let rollout = agent.reaches("BudgetNeverAllows").await?;
    assert_mentions(message(&rollout), "agents can never let");
    assert_eq!(condition(&rollout, "Stalled")["status"], "True");

    site.edit(super::BUDGETS, "agents", json!({"maxUnavailable": null, "minAvailable": 7})).await?;
    agent.reaches("RolledOut").await?;
    let seen = evictions(&history, "agent").await?;
    assert_eq!(seen.pods.len(), 9);
    assert!(seen.fewest_serving >= 7, "{}", seen.fewest_serving);

    for node in ["node-00", "node-01"] {
        site.set_node_ready(node, "Unknown").await?;
        site.kubelet.set(node, "v2", Conduct::Starting);
    }
    site.wait_for(super::BUDGETS, "agents", |budget| budget["status"]["currentHealthy"] == 7)
        .await?;
    agent.set_image("v3").await?;
    assert_mentions(
        message(&agent.reaches("BlockedByBudget").await?),
        "PodDisruptionBudget agents",
    );
    assert!(agent.nodes_with("v3").await?.is_empty());
    Ok(())
}
