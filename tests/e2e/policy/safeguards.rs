//! The gate and probation. `fixed-steps` with `strict` faults on a plan that has no batches.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::{
    MIGRATIONS, POLICIES, condition,
    faulty_link::{Fault, FaultyLink},
    kubelet::Kubelet,
    stateful_set::{ROLLOUTS, Set},
    until,
};

use crate::fixture::{Cluster, assert_mentions, message};

async fn start() -> Result<(Kubelet, Cluster)> {
    let cluster = Cluster::start().await?;
    cluster
        .create_policy("p", json!({"decision": "batch", "plugin": "builtin:fixed-steps"}))
        .await?;
    Ok((Kubelet::start(&cluster), cluster))
}

fn strict() -> Value {
    json!({"settings": {"strict": true}})
}

/// A rollout that has been decided on, and stays at its first batch.
async fn stuck<'a>(cluster: &'a Cluster, name: &'a str) -> Result<Set<'a>> {
    let set = Set { plane: cluster, name }.govern(2, json!({}), json!({})).await?;
    set.set_image("broken").await?;
    cluster.wait_for(ROLLOUTS, name, |rollout| rollout["status"]["released"] == 2).await?;
    Ok(set)
}

#[tokio::test]
async fn the_gate_refuses_a_revision_until_the_subject_it_faults_on_is_mended() -> Result<()> {
    let (_kubelet, cluster) = start().await?;
    let host = cluster.host().await?;
    stuck(&cluster, "deleted").await?;
    let loose = stuck(&cluster, "loose").await?;
    cluster.delete(ROLLOUTS, "deleted").await?;
    cluster.wait_until_gone(ROLLOUTS, "deleted").await?;

    cluster.edit(POLICIES, "p", strict()).await?;
    let refused = cluster.wait_for_reason(POLICIES, "p", "GateFailed").await?;
    assert_mentions(message(&refused), "faults on BatchRollout default/loose");
    assert_eq!(refused["status"]["active"]["settings"], Value::Null);

    drop(host);
    let host = cluster.host().await?;
    until("a decision after the restart", async || {
        ensure!(
            host.http_get("/metrics")?.contains(r#"trimtab_decisions_total{decision="batch"}"#)
        );
        Ok(())
    })
    .await?;
    assert!(!host.http_get("/metrics")?.contains("trimtab_faults_total{"));
    assert_eq!(cluster.get(POLICIES, "p").await?["status"]["active"], refused["status"]["active"]);

    loose.edit_plan(json!({"batches": [{"replicas": 1}, {}]})).await?;
    let admitted = cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    assert_eq!(admitted["status"]["active"]["settings"], strict()["settings"]);
    assert_eq!(admitted["status"]["rejected"], Value::Null);
    Ok(())
}

#[tokio::test]
async fn a_revision_that_the_host_died_trying_stays_out_until_it_passes_the_gate() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (widgets, host) = (cluster.widgets(1).await?, cluster.host().await?);
    cluster.unruly_policy("echo", json!({})).await?;
    widgets.migrate("m", json!({})).await?;
    cluster.wait_for_reason(MIGRATIONS, "m", "Echo").await?;
    let good =
        cluster.wait_for_reason(POLICIES, "unruly", "Active").await?["status"]["active"].take();

    // It spins in the gate, and there the host is killed, as it would be for its memory.
    let limits = json!({"timeout": "8s", "fuel": 1_u64 << 60});
    cluster
        .edit(POLICIES, "unruly", json!({"settings": {"mode": "spin"}, "limits": limits}))
        .await?;
    cluster.wait_for(POLICIES, "unruly", |policy| condition(policy, "OnTrial").is_object()).await?;
    drop(host);
    let _host = cluster.host().await?;
    let is_current = |policy: &Value| policy["status"]["observedGeneration"] == 2;
    let policy = cluster.wait_for(POLICIES, "unruly", is_current).await?;
    assert_eq!(policy["status"]["active"], good);
    assert_eq!(condition(&policy, "Ready")["reason"], "TrialInterrupted");
    widgets.migrate("later", json!({})).await?;
    cluster.wait_for_reason(MIGRATIONS, "later", "Echo").await?;

    let policy = cluster.wait_for_reason(POLICIES, "unruly", "GateFailed").await?;
    assert_eq!((&policy["status"]["active"], condition(&policy, "OnTrial")), (&good, &Value::Null));
    Ok(())
}

#[tokio::test]
async fn a_good_revision_and_candidate_outlast_a_restart_during_their_trials() -> Result<()> {
    let (cluster, link) = (Cluster::start().await?, FaultyLink::default());
    cluster.write_kubeconfig_through(&link).await?;
    cluster.write_plugin("p.wasm", trimtab_engine::builtin::bytes("fixed-steps")?)?;
    cluster.create_policy("p", json!({"decision": "batch", "plugin": "file:p.wasm"})).await?;
    let candidate = json!({"candidate": {"plugin": "file:p.wasm"}});

    for (edit, type_, end) in
        [(json!({}), "Ready", "Active"), (candidate, "CandidateReady", "Shadow")]
    {
        cluster.edit(POLICIES, "p", edit).await?;
        // The host is killed right after its first write, which must be the record.
        link.arm(Some((1, Fault::Silence)));
        let host = cluster.host_with(&["--kubeconfig", "faulty"]).await?;
        link.strike().await;
        drop(host);

        let _host = cluster.host().await?;
        cluster
            .wait_for(POLICIES, "p", |p| condition(p, type_)["reason"] == "TrialInterrupted")
            .await?;
        let policy =
            cluster.wait_for(POLICIES, "p", |p| condition(p, type_)["reason"] == end).await?;
        assert!(!policy["status"].to_string().contains("OnTrial"), "{policy}");
    }
    Ok(())
}

#[tokio::test]
async fn a_revision_that_keeps_faulting_gives_way_and_stays_out() -> Result<()> {
    let (_kubelet, cluster) = start().await?;
    let host = cluster.host().await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    cluster.edit(POLICIES, "p", strict()).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    // Probation is in the status, so it outlasts the process.
    drop(host);
    let host = cluster.host().await?;

    let mut sets = Vec::new();
    for name in ["a", "b", "c"] {
        sets.push(Set { plane: &cluster, name }.govern(1, json!({}), json!({})).await?);
    }
    for set in &sets {
        set.set_image("v2").await?;
    }
    let rolled_back = cluster.wait_for_reason(POLICIES, "p", "RolledBack").await?;
    assert_eq!(condition(&rolled_back, "Ready")["status"], "False");
    assert_eq!(rolled_back["status"]["active"]["settings"], Value::Null);
    assert_mentions(message(&rolled_back), "PluginError");
    for set in &sets {
        set.runs("v2").await?;
    }
    until("the Event", async || {
        let events =
            cluster.list("/api/v1/events?fieldSelector=reason=RolledBack,type=Warning").await?;
        ensure!(events.iter().any(|event| event["involvedObject"]["name"] == "p"));
        Ok(())
    })
    .await?;

    drop(host);
    let host = cluster.host().await?;
    cluster
        .edit(POLICIES, "p", json!({"candidate": {"plugin": "builtin:cautious-canary"}}))
        .await?;
    cluster.wait_for_reason(POLICIES, "p", "RolledBack").await?;
    sets[0].set_image("v3").await?;
    sets[0].runs("v3").await?;
    assert!(!host.http_get("/metrics")?.contains("trimtab_faults_total{"));

    let ran = cluster.trimtab(&["policy", "rollback", "p"]).await?;
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    assert_eq!(
        cluster.wait_for_reason(POLICIES, "p", "Active").await?["spec"]["settings"],
        Value::Null
    );
    Ok(())
}

#[tokio::test]
async fn a_policy_that_fails_at_once_always_says_so() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    // The reconcilers of a policy start in a random order.
    for name in (0..20).map(|number| format!("p{number}")) {
        cluster
            .create_policy(&name, json!({"decision": "batch", "plugin": "builtin:typo"}))
            .await?;
        cluster.wait_for_reason(POLICIES, &name, "PluginUnavailable").await?;
    }
    Ok(())
}
