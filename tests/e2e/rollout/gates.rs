//! Pauses, approvals, freezes and faults, against plugins that would rather skip them.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{
    POLICIES,
    kubelet::Conduct,
    stateful_set::{ROLLOUTS, SETS},
};

use super::{Site, parallel, releases};
use crate::fixture::{assert_mentions, message};

#[tokio::test]
async fn a_hostile_plugin_skips_no_pause_no_readiness_check_and_no_approval() -> Result<()> {
    let site = Site::start().await?;
    site.reckless_policy(json!({"targets": [1, 2, 4], "gate": "proceed"})).await?;
    let db = site
        .set("db")
        .govern(
            4,
            parallel(),
            json!({"paused": true, "batchPartition": 1, "onFailure": "Rollback"}),
        )
        .await?;
    let history = site.history().await?;
    let says = async |targets: &[u32], gate: &str, reason: &str, released: u32| {
        site.edit(POLICIES, "p", json!({"settings": {"targets": targets, "gate": gate}})).await?;
        site.wait_for(ROLLOUTS, "db", |r| r["status"]["targets"] == json!(targets)).await?;
        assert_eq!(db.reaches(reason).await?["status"]["released"], released);
        anyhow::Ok(())
    };

    site.kubelet.set("*", "v2", Conduct::Starting);
    db.set_image("v2").await?;
    says(&[1, 2, 4], "proceed", "Paused", 0).await?;
    says(&[4], "abort", "Paused", 0).await?;
    says(&[1, 2, 4], "proceed", "Paused", 0).await?;

    db.edit_plan(json!({"paused": false})).await?;
    db.runs("v1 v1 v1 v2").await?;
    says(&[0, 2, 4], "proceed", "Updating", 1).await?;
    site.kubelet.set("*", "v2", Conduct::Ready);
    says(&[0, 2, 4], "proceed", "AwaitingApproval", 2).await?;
    says(&[2, 3, 3, 4], "proceed", "AwaitingApproval", 2).await?;
    says(&[4], "proceed", "AwaitingApproval", 2).await?;

    let stale = site.trimtab(&["rollout", "approve", "db", "--revision", "db-other"]).await?;
    assert_eq!(stale.status, Some(1));
    site.rollout("approve", "db").await?;
    db.reaches("RolledOut").await?;
    assert_eq!(releases(&history, "db", "v2").await?, [1, 2, 4]);

    // The approval was for that revision alone.
    site.edit(POLICIES, "p", json!({"settings": {"targets": [1, 2, 4]}})).await?;
    db.set_image("v3").await?;
    assert!(db.reaches("AwaitingApproval").await?["metadata"]["annotations"].is_null());
    Ok(())
}

#[tokio::test]
async fn a_plugin_with_fewer_batches_stops_at_the_approval_point_of_the_plan() -> Result<()> {
    let site = Site::start().await?;
    let doubling = json!({"decision": "batch", "plugin": "builtin:cautious-canary", "settings": {"soakSeconds": 0}});
    site.create_policy("doubling", doubling).await?;
    for (name, replicas, batches, targets, images) in [
        ("planned", 4, json!(4), json!([1, 2, 4]), "v1 v2 v2 v2"),
        ("unplanned", 4, json!(null), json!([1, 2, 4]), "v1 v2 v2 v2"),
        // The plugin's own point would be 4 pods, and the last pod is further still.
        ("finer", 6, json!(6), json!([1, 2, 4, 6]), "v1 v1 v1 v2 v2 v2"),
    ] {
        let plan = json!({"numBatches": batches, "batchPartition": 2});
        let db = site.set(name).govern(replicas, json!({}), plan).await?;
        db.set_image("v2").await?;
        assert_eq!(db.reaches("AwaitingApproval").await?["status"]["targets"], targets);
        assert_eq!(db.images().await?, images);
        site.rollout("approve", name).await?;
        db.reaches("RolledOut").await?;
    }
    Ok(())
}

/// A policy under which the ConfigMap `freeze` makes every rollout wait.
async fn freezable(site: &Site) -> Result<()> {
    site.grant("list watch", "configmaps").await?;
    let freeze =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "freeze"});
    let canary = json!({"decision": "batch", "plugin": "builtin:cautious-canary", "settings": {"soakSeconds": 1}, "references": {"freeze": freeze}});
    site.create_policy("canary", canary).await
}

/// A policy that outranks the other, and faults for a rollout with no plan.
async fn faulty(site: &Site) -> Result<()> {
    let strict = json!({"decision": "batch", "plugin": "builtin:fixed-steps", "settings": {"strict": true}, "priority": 1});
    site.create_policy("strict", strict).await
}

#[tokio::test]
async fn a_broken_canary_is_named_and_rolled_back_under_a_freeze_and_under_a_fault() -> Result<()> {
    let site = Site::start().await?;
    freezable(&site).await?;
    let mut sets = Vec::new();
    for name in ["frozen", "faulted"] {
        let db = site.set(name).govern(3, json!({}), json!({"onFailure": "Rollback"})).await?;
        db.set_image("broken").await?;
        db.runs("v1 v1 broken").await?;
        sets.push(db);
    }

    site.kubectl(&["create", "configmap", "freeze"])?;
    for (db, reason) in sets.iter().zip(["Frozen", "PluginError"]) {
        let pod = format!("{}-2 (CrashLoopBackOff)", db.name);
        db.reaches(reason).await?;
        site.wait_for(ROLLOUTS, db.name, |rollout| message(rollout).contains(&pod)).await?;
        db.edit_plan(json!({"progressDeadlineSeconds": 1})).await?;
        assert_mentions(message(&db.reaches("RolledBack").await?), &pod);
        assert_eq!(db.images().await?, "v1 v1 v1");
        if reason == "Frozen" {
            faulty(&site).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_pause_stops_the_deadline_and_so_does_a_wait_over_healthy_pods() -> Result<()> {
    let site = Site::start().await?;
    freezable(&site).await?;
    let db = site.set("db").govern(3, json!({}), json!({"onFailure": "Rollback"})).await?;
    site.kubelet.set("*", "v2", Conduct::Starting);
    db.set_image("v2").await?;
    db.runs("v1 v1 v2").await?;
    site.wait_for(ROLLOUTS, "db", |r| r["status"]["record"]["waitingSince"].is_string()).await?;
    // From here on the deadline would be past, were its clock running.
    let outlasts = async |reason: &str| {
        db.reaches(reason).await?;
        db.edit_plan(json!({"progressDeadlineSeconds": 1})).await?;
        site.let_the_host_work(&reason.to_lowercase()).await?;
        assert!(db.reaches(reason).await?["status"]["record"]["waitingSince"].is_null());
        db.edit_plan(json!({"progressDeadlineSeconds": 600})).await
    };

    db.edit_plan(json!({"paused": true})).await?;
    outlasts("Paused").await?;
    site.kubectl(&["create", "configmap", "freeze"])?;
    site.kubelet.set("*", "v2", Conduct::Ready);
    site.wait_for(ROLLOUTS, "db", |r| r["status"]["updatedAvailable"] == 1).await?;
    db.edit_plan(json!({"paused": false})).await?;
    outlasts("Frozen").await?;
    faulty(&site).await?;
    outlasts("PluginError").await?;

    site.delete(POLICIES, "strict").await?;
    site.kubectl(&["delete", "configmap", "freeze"])?;
    assert_eq!(db.reaches("RolledOut").await?["status"]["targets"], json!([1, 2, 3]));
    Ok(())
}

#[tokio::test]
async fn selectors_choose_the_policy_and_the_plugin_sees_images_and_zones() -> Result<()> {
    let site = Site::start().await?;
    let node =
        json!({"metadata": {"name": "n", "labels": {"topology.kubernetes.io/zone": "north"}}});
    site.create("/api/v1/nodes", &node).await?;
    site.reckless_policy(json!({"targets": [1], "gate": "wait"})).await?;
    let hotfix = json!({"decision": "batch", "plugin": "builtin:fixed-steps", "priority": 9,
        "selector": {"matchLabels": {"tier": "db"}}, "namespaceSelector": {"matchLabels": {"hotfix": "yes"}}});
    site.create_policy("hotfix", hotfix).await?;
    let db = site
        .set("db")
        .govern(1, json!({"template": {"spec": {"nodeName": "n"}}}), json!({}))
        .await?;

    db.set_image("v2").await?;
    site.kubectl(&["label", "batchrollout", "db", "tier=db", "hotfix=yes"])?;
    let waiting = db.reaches("Reckless").await?;
    assert_mentions(message(&waiting), r#"[{"main":"v1"},{"main":"v2"},"#);
    assert_mentions(message(&waiting), r#""zone":"north""#);

    site.kubectl(&["label", "namespace", "default", "hotfix=yes"])?;
    assert_eq!(db.reaches("RolledOut").await?["status"]["decidedBy"]["policy"], "hotfix");
    Ok(())
}

#[tokio::test]
async fn max_unavailable_tolerates_a_straggler() -> Result<()> {
    let site = Site::start().await?;
    let db =
        site.set("db").govern(4, parallel(), json!({"batches": [{"replicas": 2}, {}]})).await?;
    site.kubelet.set("db-2", "v2", Conduct::Starting);
    db.set_image("v2").await?;
    db.runs("v1 v1 v2 v2").await?;
    assert_eq!(db.reaches("Updating").await?["status"]["released"], 2);

    db.edit_plan(json!({"batches": [{"replicas": 2, "maxUnavailable": "1%"}, {}]})).await?;
    site.wait_for(SETS, "db", |set| {
        set["spec"]["updateStrategy"]["rollingUpdate"]["partition"] == 0
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_policy_that_never_answers_delays_no_other_policy_s_subjects() -> Result<()> {
    let (site, host) = Site::with_own_host().await?;
    site.reckless_policy(json!({"targets": [1], "gate": "proceed", "spin": true})).await?;
    site.edit(
        trimtab_harness::POLICIES,
        "p",
        json!({"limits": {"timeout": "1m", "fuel": 1_u64 << 60}}),
    )
    .await?;
    let other = json!({"decision": "batch", "plugin": "builtin:fixed-steps", "priority": 1, "selector": {"matchLabels": {"other": "yes"}}});
    site.create_policy("other", other).await?;
    // More than the engine has instances for.
    let names: Vec<_> = (0..21).map(|number| format!("s{number}")).collect();
    let sets = futures::future::try_join_all(
        names.iter().map(|name| site.set(name).govern(1, json!({}), json!({}))),
    )
    .await?;
    site.patch(ROLLOUTS, "s20", json!({"metadata": {"labels": {"other": "yes"}}})).await?;
    for set in &sets {
        set.set_image("v2").await?;
        site.wait_for(trimtab_harness::stateful_set::SETS, set.name, |set| {
            set["status"]["observedGeneration"] == set["metadata"]["generation"]
        })
        .await?;
    }

    sets[20].reaches("RolledOut").await?;
    assert!(
        !host.http_get("/metrics")?.contains("trimtab_faults_total{"),
        "it waited for the other plugin to time out"
    );
    assert_eq!(sets[0].images().await?, "v1");
    Ok(())
}
