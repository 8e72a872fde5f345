//! A rollup is woken by what it governs, and by nothing else.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::{
    Host, ROLLUPS, Setup, condition,
    stateful_set::{PODS, Set},
    until,
};

use super::{DOWN, GATEWAYS, UP, gateway_source};
use crate::fixture::Cluster;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

/// A Deployment that has none of its pods, and one pod of it that is waiting for `reason`.
async fn struggling(cluster: &Cluster, name: &str, reason: &str) -> Result<()> {
    let mut manifest = Set { plane: cluster, name }.manifest(1, "v1", json!({}));
    manifest["kind"] = "Deployment".into();
    cluster.create(DEPLOYMENTS, &manifest).await?;
    let mut pod = manifest["spec"]["template"].take();
    pod["metadata"]["name"] = name.into();
    cluster.create(PODS, &pod).await?;
    set_waiting(cluster, name, reason).await
}

async fn set_waiting(cluster: &Cluster, pod: &str, reason: &str) -> Result<()> {
    let container = json!({"name": "main", "image": "v1", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"waiting": {"reason": reason}}});
    let status = json!({"status": {"containerStatuses": [container]}});
    cluster.patch(PODS, &format!("{pod}/status"), status).await.map(drop)
}

/// How many times the plugin has been asked, once the host has saved what it last said.
async fn decisions_after(cluster: &Cluster, host: &Host, reason: &str) -> Result<f64> {
    cluster.wait_for_reason(ROLLUPS, "r", reason).await?;
    host.decisions("conditions")
}

#[tokio::test]
async fn neither_an_edit_of_its_pod_nor_the_trouble_of_another_asks_the_plugin() -> Result<()> {
    let controller_manager = &["--controllers=serviceaccount"];
    let cluster = Cluster::start_with(Setup { controller_manager, ..Setup::default() }).await?;
    cluster.wait_for("/api/v1/namespaces/default/serviceaccounts", "default", |_| true).await?;
    struggling(&cluster, "web", "ContainerCreating").await?;
    struggling(&cluster, "other", "ContainerCreating").await?;
    let host = cluster.host().await?;
    let source =
        json!({"name": "Web", "apiVersion": "apps/v1", "kind": "Deployment", "objectName": "web"});
    cluster.create_rollup("r", json!({"sources": [source]})).await?;
    let before = decisions_after(&cluster, &host, "NoPodsAvailable").await?;

    for number in 0..60 {
        let edit = json!({"metadata": {"annotations": {"edit": number.to_string()}}});
        cluster.patch(PODS, "web", edit.clone()).await?;
        cluster.patch(DEPLOYMENTS, "other", edit).await?;
        set_waiting(&cluster, "other", &format!("Reason{number}")).await?;
    }
    // The same watch brings this, so the host has seen all the edits by then.
    set_waiting(&cluster, "web", "CrashLoopBackOff").await?;
    let after = decisions_after(&cluster, &host, "CrashLoopBackOff").await?;
    // One is for the crash, and each of the two statuses may have been followed by another.
    assert!(after - before <= 3.0, "{before}, then {after}");
    Ok(())
}

#[tokio::test]
async fn many_rollups_come_to_share_a_watch_and_each_still_follows_its_own_objects() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.define_kind("Gateway", false).await?;
    let _host = cluster.host().await?;
    let selecting = |labels: Value| {
        let mut source = gateway_source("all");
        (source["objectName"], source["selector"]) = (Value::Null, json!({"matchLabels": labels}));
        json!({"sources": [source]})
    };
    cluster.gateway("g0", UP).await?;
    cluster.create_rollup("early", selecting(json!({"kind": "gateway"}))).await?;
    // No label can be written this way, and the API server must not take it for two.
    cluster.create_rollup("odd", selecting(json!({"kind": "gateway,!other"}))).await?;
    cluster.rollup_says("early", "Available=True").await?;
    cluster.wait_for_reason(ROLLUPS, "odd", "NotFound").await?;
    cluster.delete(ROLLUPS, "odd").await?;

    let sources: Vec<_> = (0..120).map(|number| gateway_source(&format!("g{number}"))).collect();
    cluster.create_rollup("many", json!({"sources": sources})).await?;
    cluster.wait_for_reason(ROLLUPS, "many", "NotFound").await?;
    cluster.gateway("g119", UP).await?;
    cluster.patch(GATEWAYS, "g119", json!({"metadata": {"labels": {"tier": "edge"}}})).await?;
    cluster.create_rollup("late", selecting(json!({"tier": "edge"}))).await?;
    cluster.rollup_says("late", "Available=True").await?;
    until("the watches to be counted", async || {
        let labels = [r#"resource="gateways""#, r#"verb="WATCH""#];
        let watches = cluster.metric("apiserver_longrunning_requests", &labels).await?;
        // Kubernetes' garbage collector and its quota controller may have one too.
        ensure!((2.0..=103.0).contains(&watches), "there are {watches}");
        Ok(())
    })
    .await?;

    cluster.gateway("g119", DOWN).await?;
    cluster.rollup_says("late", "Available=False").await?;
    cluster.rollup_says("early", "Available=False").await?;
    // An object that leaves a selection is news to it, on a shared watch as on one of its own.
    let unlabelled = json!({"metadata": {"labels": {"tier": null, "kind": null}}});
    cluster.patch(GATEWAYS, "g119", unlabelled).await?;
    cluster.rollup_says("early", "Available=True").await?;
    cluster
        .wait_for(ROLLUPS, "late", |it| condition(it, "Available")["reason"] == "NotFound")
        .await?;
    Ok(())
}
