//! A broken node agent reaches one node of twenty, and a good one goes out zone by zone.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{daemon_set::Agent, stateful_set::ROLLOUTS};

use crate::stage::{Stage, say, show};

pub async fn play(stage: &Stage) -> Result<()> {
    let agent = Agent { plane: &stage.plane, name: "agent" };
    say(
        "A DaemonSet under OnDelete runs on twenty played nodes in three zones. The host evicts its pods.",
    );
    stage.plane.grant_evictions().await?;
    stage.plane.add_nodes(20).await?;
    agent.create("OnDelete").await?;
    stage.apply(include_str!("../../agent-rollout.yaml"))?;
    agent.has_seen_it_work().await?;

    say("A broken agent reaches one node, and the rollout says how to go back:");
    stage.kubectl("set image daemonset/agent main=broken")?;
    let failed = agent.reaches("ProgressDeadlineExceeded").await?;
    show(trimtab_harness::condition(&failed, "Ready")["message"].as_str().unwrap_or_default());
    show(&format!("nodes with the broken agent: {:?}", agent.nodes_with("broken").await?));
    stage.plane.patch(ROLLOUTS, "agent", json!({"spec": {"progressDeadlineSeconds": 600}})).await?;
    stage.kubectl("rollout undo daemonset/agent --to-revision=1")?;
    agent.reaches("RolledOut").await?;

    say("The fix goes out in the written batches, which builtin:ordered cuts where a zone ends:");
    stage.kubectl("set image daemonset/agent main=v2")?;
    agent.reaches("RolledOut").await?;
    stage.kubectl("get events --field-selector reason=BatchReleased,involvedObject.name=agent --sort-by=.eventTime -o custom-columns=EVENT:.message")?;
    stage.trimtab("rollout list")?;
    Ok(())
}
