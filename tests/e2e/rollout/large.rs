//! A large set costs decisions and journal by the batch and the second, and not by the pod.

use std::{collections::BTreeSet, time::Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::{
    ROLLUPS,
    kubelet::Kubelet,
    stateful_set::{ROLLOUTS, SETS, Set},
    until,
};

use crate::fixture::{Cluster, assert_mentions};

#[tokio::test]
async fn its_progress_is_asked_about_at_intervals_and_fills_no_small_journal() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _kubelet = Kubelet::start(&cluster);
    let host = cluster.host_with(&["--journal-size", "1Mi"]).await?;
    cluster.create_ours(ROLLUPS, "StatusRollup", "quiet", json!({})).await?;
    let db = Set { plane: &cluster, name: "db" };
    db.govern(80, json!({"podManagementPolicy": "Parallel"}), json!({"numBatches": 4})).await?;
    cluster.wait_for(SETS, "db", |set| set["status"]["availableReplicas"] == 80).await?;
    // Each request has this, so that a dozen of them fill the journal.
    let notes = json!({"metadata": {"annotations": {"notes": "x".repeat(100_000)}}});
    cluster.patch(ROLLOUTS, "db", notes).await?;

    let began = Instant::now();
    db.set_image("v2").await?;
    for updated in [20, 40, 60] {
        let has_come = |rollout: &Value| rollout["status"]["released"].as_u64() > Some(updated);
        cluster.wait_for(ROLLOUTS, "db", has_come).await?;
    }
    assert_eq!(db.reaches("RolledOut").await?["status"]["updatedAvailable"], 80);
    // The interval for 80 pods is 0.8 seconds. Each release, and the end, takes a few more.
    let (decisions, most) = (host.decisions("batch")?, began.elapsed().as_secs_f64() / 0.8 + 30.0);
    assert!(decisions <= most, "{decisions} decisions, and at most {most} are due");

    let state = host.state_dir().to_string_lossy();
    until("every release to be in the journal", async || {
        let journal =
            cluster.succeeds(&format!("journal --state-dir {state} --decision batch")).await?;
        let records = journal.lines().map(serde_json::from_str::<Value>);
        let released: Result<BTreeSet<_>, _> =
            records.map(|record| record.map(|it| it["request"]["released"].as_u64())).collect();
        ensure!(released? == [0, 20, 40, 60, 80].map(Some).into());
        Ok(())
    })
    .await?;
    assert!(host.state_dir().join("journal/0000000001.jsonl.gz").exists());
    let explained = cluster.succeeds(&format!("explain rollup/quiet --state-dir {state}")).await?;
    assert_mentions(&explained, "builtin:first-failing");
    Ok(())
}
