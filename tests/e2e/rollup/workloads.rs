//! The real workload controllers, with the harness as kubelet.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    ROLLUPS, condition,
    kubelet::{Conduct, Kubelet},
    stateful_set::Set,
};

use crate::fixture::{Cluster, assert_mentions, message};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

fn source(kind: &str, name: &str, critical: bool) -> Value {
    json!({"name": name, "apiVersion": "apps/v1", "kind": kind, "namespace": "default", "objectName": name, "critical": critical})
}

async fn deploy(cluster: &Cluster, name: &str, replicas: u32, image: &str) -> Result<()> {
    let mut manifest = Set { plane: cluster, name }.manifest(replicas, image, json!({}));
    manifest["kind"] = "Deployment".into();
    manifest["metadata"]["labels"] = json!({"app.kubernetes.io/version": image});
    cluster.apply(DEPLOYMENTS, "test", &manifest).await.map(drop)
}

#[tokio::test]
async fn finished_empty_and_held_workloads_are_healthy_and_an_outage_is_not() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (kubelet, _host) = (Kubelet::start(&cluster), cluster.host().await?);
    let db = Set { plane: &cluster, name: "db" };
    db.create(2, "v1", json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}})).await?;
    db.runs("v1 v1").await?;
    db.set_image("v2").await?;
    db.runs("v1 v2").await?;
    deploy(&cluster, "web", 2, "w1").await?;
    deploy(&cluster, "idle", 0, "i1").await?;
    let mut agents = Set { plane: &cluster, name: "agents" }.manifest(0, "a1", json!({}));
    agents["kind"] = "DaemonSet".into();
    agents["spec"].as_object_mut().map(|spec| spec.remove("replicas"));
    cluster.create("/apis/apps/v1/namespaces/default/daemonsets", &agents).await?;
    let sources = [
        source("Deployment", "web", true),
        source("Deployment", "idle", false),
        source("StatefulSet", "db", true),
        source("DaemonSet", "agents", true),
    ];
    cluster.create_rollup("r", json!({"sources": sources})).await?;
    cluster.rollup_says("r", "Available=True Progressing=False Degraded=False Ready=True").await?;

    deploy(&cluster, "idle", 1, "broken").await?;
    assert_mentions(
        message(&cluster.wait_for_reason(ROLLUPS, "r", "CrashLoopBackOff").await?),
        "pod idle-",
    );
    cluster.rollup_says("r", "Available=True Degraded=True").await?;

    kubelet.set("*", "w1", Conduct::Starting);
    let outage = cluster.rollup_says("r", "Available=False").await?;
    assert_mentions(
        &condition(&outage, "Available")["message"].to_string(),
        "Deployment default/web: 0 of 2",
    );
    Ok(())
}

#[tokio::test]
async fn a_hung_rollout_outlasts_a_restart_and_the_version_waits_for_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    deploy(&cluster, "web", 1, "1.0").await?;
    cluster.create_rollup("r", json!({"version": "1.0", "hungAfterSeconds": 3, "sources": [source("Deployment", "web", true)]})).await?;
    cluster.wait_for(ROLLUPS, "r", |rollup| rollup["status"]["version"] == "1.0").await?;

    cluster.edit(ROLLUPS, "r", json!({"version": "2.0"})).await?;
    cluster.rollup_says("r", "VersionReached=False Ready=True").await?;
    kubelet.set("*", "2.0", Conduct::Starting);
    deploy(&cluster, "web", 1, "2.0").await?;
    let hung = cluster.wait_for_reason(ROLLUPS, "r", "RolloutHung").await?;
    assert_mentions(message(&hung), "pod web-");
    assert_eq!(hung["status"]["version"], "1.0");

    drop(host);
    cluster.edit(ROLLUPS, "r", json!({"prune": false, "relatedObjects": []})).await?;
    let _host = cluster.host().await?;
    let again = cluster.rollup_says("r", "Available=True").await?;
    for type_ in ["Available", "Progressing", "Degraded", "Ready"] {
        let both = [&hung, &again].map(|rollup| {
            json!([
                condition(rollup, type_)["status"],
                condition(rollup, type_)["lastTransitionTime"]
            ])
        });
        assert_eq!(both[0], both[1], "{type_}");
    }

    kubelet.set("*", "2.0", Conduct::Ready);
    assert_eq!(
        cluster.rollup_says("r", "VersionReached=True Ready=True").await?["status"]["version"],
        "2.0"
    );
    Ok(())
}
