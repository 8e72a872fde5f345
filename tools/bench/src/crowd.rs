//! A host that governs little, in a cluster that has a lot.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::{
    ControlPlane, DRIVERS, ROLLUPS,
    stateful_set::{PODS, ROLLOUTS, Set},
    until_within,
};

use crate::{Target, all_ready, cluster, host, idle, realistic, report, rest, rollups};

const NODES: &str = "/api/v1/nodes";

pub async fn measure() -> Result<()> {
    let plane = cluster(realistic::FEW_CONTROLLERS).await?;
    let set = Set { plane: &plane, name: "db" };
    let _kubelet = realistic::kubelet(set, realistic::Duties::StartAndStop);
    realistic::create_set(set, 3).await?;
    set.create_rollout(json!({})).await?;
    idle::create_driver(&plane).await?;
    rollups::create_deployment(&plane, "web").await?;
    let mut source = rollups::source_named("web");
    rollups::create(&plane, "here", &source).await?;
    source["namespace"].take();
    rollups::create(&plane, "anywhere", &source).await?;

    // The others are copies of this one, which has all that the API server adds.
    let is_ready = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
    let model = plane.wait_for(PODS, "db-0", is_ready).await?;
    let kilobytes = model.to_string().len() as f64 / 1e3;
    let mut peaks = Vec::new();
    for numbers in [0..3_000, 3_000..30_000] {
        let pods = numbers.map(|number| unrelated_pod(&model, number));
        store(&plane, "pods", PODS, pods).await?;
        peaks.push(peak(set, peaks.len()).await?);
    }
    let work = "peak memory with two rollups, a driver and a rollout, among 30,000 other pods";
    let measured = format!("{:.0} MiB among 3,000; each is {kilobytes:.1} kB", peaks[0].0);
    report(work, measured, peaks[1].0, " MiB", Target::AtMost(128.0));

    // With musl's own `memcpy`, it takes more than twice as long.
    let measured = format!("{:.1} CPU-seconds among 3,000", peaks[0].1);
    report("starting among them", measured, peaks[1].1, " CPU-seconds", Target::AtMost(9.0));

    store(&plane, "minions", NODES, (0..5_000).map(|number| Ok(node(number)))).await?;
    let (with_nodes, cpu) = peak(set, peaks.len()).await?;
    let measured = format!("starting took {cpu:.1} CPU-seconds");
    report("the same, with 5,000 nodes", measured, with_nodes, " MiB", Target::AtMost(128.0));
    Ok(())
}

/// The peak memory and the CPU time of a new host, once it has listed everything and rolled out the set.
async fn peak(set: Set<'_>, round: usize) -> Result<(f64, f64)> {
    let plane = set.plane;
    let host = host(plane, &["--leader-elect=false"]).await?;
    all_ready(plane, ROLLOUTS).await?;
    realistic::set_image(set, &format!("round-{round}")).await?;
    set.reaches("RolledOut").await?;
    all_ready(plane, ROLLUPS).await?;
    all_ready(plane, DRIVERS).await?;
    rest(&host).await?;
    ensure!(host.decisions("conditions")? >= 2.0, "a rollup is still waiting for its pods");
    Ok((host.mebibytes("VmHWM")?, host.cpu_seconds()?))
}

/// Stores objects in etcd, and waits until the API server's cache has the last.
async fn store(
    plane: &ControlPlane,
    resource: &str,
    collection: &str,
    mut objects: impl Iterator<Item = Result<Value>>,
) -> Result<()> {
    let mut last = String::new();
    loop {
        let some: Vec<_> = objects.by_ref().take(100).collect::<Result<_>>()?;
        let Some(name) = some.last().and_then(|it| it["metadata"]["name"].as_str()) else { break };
        last = format!("{name}?resourceVersion=0");
        plane.store_all(resource, &some).await?;
    }
    until_within(Duration::from_secs(600), "the cache", async || plane.get(collection, &last).await)
        .await
        .map(drop)
}

/// Ten pods make a workload. One workload in five is a StatefulSet, and one pod in twenty is crashing.
fn unrelated_pod(model: &Value, number: usize) -> Result<Value> {
    let (mut pod, app) = (model.clone(), format!("other-{}", number / 10));
    let name = format!("{app}-{}", number % 10);
    let metadata = &mut pod["metadata"];
    metadata["resourceVersion"].take();
    (metadata["name"], metadata["uid"]) = (json!(name), json!(format!("{number:036}")));
    let owner = &mut metadata["ownerReferences"][0];
    (owner["name"], owner["uid"]) = (json!(app), json!(format!("owner-{:030}", number / 10)));
    metadata["labels"]["app"] = app.into();
    metadata["labels"]["statefulset.kubernetes.io/pod-name"] = name.into();
    if !(number / 10).is_multiple_of(5)
        && let Some(labels) = metadata["labels"].as_object_mut()
    {
        labels.remove("statefulset.kubernetes.io/pod-name");
        metadata["ownerReferences"][0]["kind"] = "ReplicaSet".into();
    }
    if number.is_multiple_of(20) {
        pod["status"] = realistic::waiting("CrashLoopBackOff")?;
    }
    Ok(pod)
}

fn node(number: usize) -> Value {
    let name = format!("ip-10-0-{}-{}.eu-central-1.compute.internal", number / 250, number % 250);
    let mut labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux",
        "topology.kubernetes.io/zone": format!("eu-central-1{}", ["a", "b", "c"][number % 3])});
    for index in 0..12 {
        labels[format!("node.example.test/feature-{index}")] = "general-purpose".into();
    }
    let image = |index| json!({"names": [format!("registry.example.test/shop/image@sha256:{index:064}")], "sizeBytes": 1 << 26});
    let condition = |type_| json!({"type": type_, "status": "False", "reason": "KubeletIsWell", "lastHeartbeatTime": "2026-01-01T00:00:00Z"});
    let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure"].map(condition);
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "uid": format!("node-{number:031}"), "labels": labels},
        "spec": {"providerID": format!("aws:///eu-central-1a/i-{number:017}")},
        "status": {"conditions": conditions, "images": Vec::from_iter((0..50).map(image))},
    })
}
