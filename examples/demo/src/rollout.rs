//! A broken image stops at the first batch and is rolled back; a good one goes out in four.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::stateful_set::Set;

use crate::stage::{Stage, say, show};

pub async fn play(stage: &Stage) -> Result<()> {
    let db = Set { plane: &stage.plane, name: "db" };
    say("Next, a StatefulSet of ten pods gets a BatchRollout. This demo plays the kubelet.");
    db.create(10, "v1", json!({})).await?;
    stage.apply(include_str!("../../db-rollout.yaml"))?;
    db.reaches("Holding").await?;

    say("An image that never becomes ready reaches one pod, and is rolled back:");
    stage.kubectl("set image statefulset/db main=broken")?;
    db.runs("v1 v1 v1 v1 v1 v1 v1 v1 v1 broken").await?;
    show(&format!("pods: {}", db.images().await?));
    db.reaches("RolledBack").await?;
    stage.kubectl("get batchrollouts")?;
    show(&format!("pods: {}", db.images().await?));

    say("The fix goes out as 1, 3, 8, 10, each batch after the last one is available:");
    db.edit_plan(json!({"progressDeadlineSeconds": 600})).await?;
    stage.kubectl("set image statefulset/db main=v2")?;
    stage.trimtab("rollout watch db --timeout 2m")?;
    stage.kubectl("get events --field-selector reason=BatchReleased --sort-by=.eventTime -o custom-columns=EVENT:.message")?;
    show(&format!("pods: {}", db.images().await?));
    Ok(())
}
