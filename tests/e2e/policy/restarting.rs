//! What a host that has just started, with an empty state folder, does about a new revision.

use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_harness::{
    MIGRATIONS, POLICIES, condition,
    costly::{padded, slow_to_compile},
    kubelet::Kubelet,
    stateful_set::Set,
    until,
};

use super::bounds::{component, slow_compile};
use crate::fixture::{Cluster, assert_mentions, message};

#[tokio::test]
async fn the_gate_has_the_request_of_a_finished_rollout_after_a_restart() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (_kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    cluster
        .create_policy("p", json!({"decision": "batch", "plugin": "builtin:fixed-steps"}))
        .await?;
    let db = Set { plane: &cluster, name: "db" }.govern(2, json!({}), json!({})).await?;
    db.set_image("v2").await?;
    db.reaches("RolledOut").await?;

    // With `strict`, the plugin faults on a plan that has no batches.
    drop(host);
    let _host = cluster.host().await?;
    cluster.edit(POLICIES, "p", json!({"settings": {"strict": true}})).await?;
    let refused = cluster.wait_for_reason(POLICIES, "p", "GateFailed").await?;
    assert_mentions(message(&refused), "faults on BatchRollout default/db");
    Ok(())
}

#[tokio::test]
async fn a_change_made_while_no_host_runs_meets_the_gate() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (widgets, host) = (cluster.widgets(1).await?, cluster.host().await?);
    cluster.unruly_policy("echo", json!({})).await?;
    widgets.migrate("m", json!({})).await?;
    cluster.wait_for_reason(MIGRATIONS, "m", "Echo").await?;
    cluster.wait_for_reason(POLICIES, "unruly", "Active").await?;

    drop(host);
    cluster.edit(POLICIES, "unruly", json!({"settings": {"mode": "panic"}})).await?;
    let _host = cluster.host().await?;
    let policy =
        cluster.wait_for(POLICIES, "unruly", |p| p["status"]["observedGeneration"] == 2).await?;
    assert_mentions(message(&policy), "faults on every StorageMigration");
    assert_eq!(policy["status"]["active"]["settings"]["mode"], "echo");
    Ok(())
}

#[tokio::test]
async fn the_last_good_revision_decides_while_a_new_host_compiles_a_slow_one() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (_kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    let good = component("fixed-steps")?;
    cluster.write_plugin("p.wasm", &good)?;
    cluster.create_policy("p", json!({"decision": "batch", "plugin": "file:p.wasm"})).await?;
    let active = cluster.wait_for_reason(POLICIES, "p", "Active").await?["status"]["active"].take();
    let db = Set { plane: &cluster, name: "db" }.govern(2, json!({}), json!({})).await?;

    drop(host);
    cluster.write_plugin("p.wasm", &slow_to_compile(&good))?;
    let host = cluster.host().await?;
    db.set_image("v2").await?;
    assert_eq!(db.reaches("RolledOut").await?["status"]["decidedBy"]["digest"], active["digest"]);
    slow_compile(&host).await.map(drop)
}

#[tokio::test]
async fn a_freeze_made_while_no_host_runs_is_not_outrun_by_the_revision_before_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (_kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    cluster
        .create_policy("p", json!({"decision": "batch", "plugin": "builtin:fixed-steps"}))
        .await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    let db = Set { plane: &cluster, name: "db" }.govern(2, json!({}), json!({})).await?;

    drop(host);
    let rules = json!([{"when": "true", "then": "wait", "reason": "Frozen"}]);
    cluster
        .edit(POLICIES, "p", json!({"plugin": "builtin:cel", "settings": {"rules": rules}}))
        .await?;
    db.set_image("v2").await?;
    let _host = cluster.host().await?;
    assert_eq!(db.reaches("Frozen").await?["status"]["released"].as_u64().unwrap_or(0), 0);
    Ok(())
}

#[tokio::test]
async fn an_edit_while_the_last_good_revision_is_loading_does_not_skip_the_gate() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (_kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    // Of the built-ins, this takes longest to compile.
    cluster.create_policy("p", json!({"decision": "batch", "plugin": "builtin:cel"})).await?;
    let db = Set { plane: &cluster, name: "db" }.govern(2, json!({}), json!({})).await?;
    db.set_image("v2").await?;
    db.reaches("RolledOut").await?;

    drop(host);
    let faulty = json!({"plugin": "builtin:fixed-steps", "settings": {"strict": true}});
    cluster.edit(POLICIES, "p", faulty).await?;
    let host = cluster.host().await?;
    until("the compile", async || {
        ensure!(!host.children()?.is_empty());
        Ok(())
    })
    .await?;
    cluster.edit(POLICIES, "p", json!({"priority": 1})).await?;
    let policy =
        cluster.wait_for(POLICIES, "p", |p| p["status"]["observedGeneration"] == 3).await?;
    assert_eq!(policy["status"]["active"]["plugin"], "builtin:cel");
    Ok(())
}

#[tokio::test]
async fn a_slow_compile_delays_no_other_trial_that_a_restart_cut_short() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (host, good) = (cluster.host().await?, component("fixed-steps")?);
    for name in ["slow", "slower"] {
        cluster.write_plugin(name, &slow_to_compile(&padded(&good, 500_000 + name.len())))?;
        cluster
            .create_policy(name, json!({"decision": "batch", "plugin": format!("file:{name}")}))
            .await?;
        cluster.wait_for(POLICIES, name, |p| condition(p, "OnTrial").is_object()).await?;
    }
    drop(host);

    // Both are suspects now, and both must get to compile.
    let host = cluster.host().await?;
    for name in ["slow", "slower"] {
        cluster.wait_for_reason(POLICIES, name, "TrialInterrupted").await?;
    }
    until("two compiles", async || {
        ensure!(host.children()?.len() == 2);
        Ok(())
    })
    .await
}
