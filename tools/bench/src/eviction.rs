//! A DaemonSet that is rolled over many played nodes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{Api, api::WatchParams, core::WatchEvent};
use serde_json::json;
use trimtab_api::BatchRollout;
use trimtab_harness::{
    ControlPlane, POLICIES, Setup,
    daemon_set::{Agent, DAEMON_SETS, ZONE},
    kubelet::Kubelet,
    stateful_set::ROLLOUTS,
    until_within,
};

use crate::{Target, cluster, host, report};

const PATIENCE: Duration = Duration::from_secs(900);

struct Run {
    decisions: f64,
    largest_status: usize,
    seconds: f64,
}

pub async fn measure() -> Result<()> {
    let (few, many) = (roll(250).await?, roll(1_000).await?);
    report(
        "largest status of a DaemonSet's rollout over 1,000 nodes",
        format!("the rollout took {:.0} s", many.seconds),
        many.largest_status as f64 / 1_000.0,
        " kB",
        Target::AtMost(100.0),
    );
    report(
        "its decisions over 250 nodes, and over 1,000",
        format!("{}, {}", few.decisions, many.decisions),
        many.decisions / few.decisions,
        "×",
        Target::AtMost(4.4),
    );
    Ok(())
}

async fn roll(nodes: usize) -> Result<Run> {
    let plane = cluster(Setup::default()).await?;
    plane.grant_evictions().await?;
    let add_node = async |number: usize| {
        let name =
            format!("ip-10-0-{}-{}.eu-central-1.compute.internal", number / 250, number % 250);
        let labels = json!({ZONE: format!("eu-central-1{}", ["a", "b", "c"][number % 3]),
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
        plane.add_node(&name, labels).await
    };
    stream::iter(0..nodes).map(add_node).buffer_unordered(8).try_collect::<()>().await?;
    let (_kubelet, agent) =
        (Kubelet::start(&plane), Agent { plane: &plane, name: "node-exporter" });
    agent.create("OnDelete").await?;
    until_within(PATIENCE, "every pod to be available", async || {
        ensure!(plane.get(DAEMON_SETS, agent.name).await?["status"]["numberAvailable"] == nodes);
        Ok(())
    })
    .await?;

    let host = host(&plane, &[]).await?;
    let policy =
        json!({"decision": "batch", "plugin": "builtin:ordered", "settings": {"zoneByZone": true}});
    plane.create_ours(POLICIES, "DecisionPolicy", "zones", policy).await?;
    // The same number go at once in both runs, so that there are four times as many steps.
    let batches =
        json!([{"replicas": 1}, {"replicas": "10%", "maxUnavailable": 10}, {"maxUnavailable": 10}]);
    agent.create_rollout(json!({"batches": batches})).await?;
    agent.has_seen_it_work().await?;

    let (began, idle) = (Instant::now(), plane.get(ROLLOUTS, agent.name).await?);
    agent.set_image("v2").await?;
    let since = idle["metadata"]["resourceVersion"].as_str().context("no version")?;
    let largest_status =
        tokio::time::timeout(PATIENCE, largest_status(&plane, since.into())).await??;
    let seconds = began.elapsed().as_secs_f64();
    ensure!(agent.nodes_with("v2").await?.len() == nodes, "some node was left out");
    let decisions = host.decisions("batch")?;
    Ok(Run { decisions, largest_status, seconds })
}

/// The size in JSON of the largest status from `version` until the rollout succeeds.
async fn largest_status(plane: &ControlPlane, mut version: String) -> Result<usize> {
    let (api, mut largest) = (Api::<BatchRollout>::default_namespaced(plane.client.clone()), 0);
    loop {
        let mut events = api.watch(&WatchParams::default(), &version).await?.boxed();
        while let Some(event) = events.try_next().await? {
            let WatchEvent::Modified(rollout) = event else { continue };
            version = rollout.metadata.resource_version.context("no version")?;
            let status = json!(rollout.status);
            largest = largest.max(status.to_string().len());
            ensure!(status["phase"] != "Failed", "it failed: {}", status["conditions"]);
            if status["phase"] == "Succeeded" {
                return Ok(largest);
            }
        }
    }
}
