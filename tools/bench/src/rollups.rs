//! What one change costs among many rollups, and under a wide one.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trimtab_harness::{ControlPlane, ROLLUPS, condition, stateful_set::PODS};

use crate::{Target, all_ready, cluster, host, realistic, report, rest};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const CHANGES: u32 = 40;

/// A Deployment with its two pods available. No controller acts on it.
pub async fn create_deployment(plane: &ControlPlane, name: &str) -> Result<()> {
    let template = realistic::template(name)?;
    let metadata = json!({"name": name, "labels": template["metadata"]["labels"]});
    let spec =
        json!({"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template});
    plane.create(DEPLOYMENTS, &json!({"metadata": metadata, "spec": spec})).await?;
    set_available(plane, name, 2).await
}

async fn set_available(plane: &ControlPlane, name: &str, pods: u32) -> Result<()> {
    let status = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2,
        "readyReplicas": pods, "availableReplicas": pods});
    plane.patch(DEPLOYMENTS, &format!("{name}/status"), json!({"status": status})).await.map(drop)
}

async fn create_deployments(plane: &ControlPlane, count: usize) -> Result<Vec<String>> {
    let names: Vec<_> = (0..count).map(|number| format!("app-{number}")).collect();
    let created = stream::iter(&names).map(|name| create_deployment(plane, name));
    created.buffer_unordered(8).try_collect::<()>().await?;
    Ok(names)
}

pub fn source_named(name: &str) -> Value {
    json!({"name": "App", "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "objectName": name})
}

pub async fn create(plane: &ControlPlane, name: &str, source: &Value) -> Result<()> {
    plane.create_ours(ROLLUPS, "StatusRollup", name, json!({"sources": [source]})).await
}

pub async fn with_pod_edits() -> Result<()> {
    let plane = cluster(realistic::FEW_CONTROLLERS).await?;
    for name in create_deployments(&plane, 300).await? {
        create(&plane, &name, &source_named(&name)).await?;
    }
    // The host has most reason to follow a pod that is crashing, and belongs to a source.
    let mut pod = realistic::template("app-0")?;
    pod["metadata"]["name"] = "edited".into();
    plane.create(PODS, &pod).await?;
    let crashing = json!({"status": realistic::waiting("CrashLoopBackOff")?});
    plane.patch(PODS, "edited/status", crashing).await?;
    let host = host(&plane, &[]).await?;
    all_ready(&plane, ROLLUPS).await?;
    rest(&host).await?;

    let (decisions, cpu) = (host.decisions("conditions")?, host.cpu_seconds()?);
    for number in 0..100 {
        let edit = json!({"metadata": {"annotations": {"edit": number.to_string()}}});
        plane.patch(PODS, "edited", edit).await?;
    }
    rest(&host).await?;
    report(
        "decisions after 100 edits to one pod's annotation, with 300 rollups",
        format!(
            "{:.2} CPU-seconds; {:.0} MiB",
            host.cpu_seconds()? - cpu,
            host.mebibytes("VmHWM")?
        ),
        host.decisions("conditions")? - decisions,
        "",
        Target::AtMost(0.0),
    );
    Ok(())
}

pub async fn with_many_deployments() -> Result<()> {
    let ((few, few_memory), (many, many_memory)) =
        (one_change(300).await?, one_change(3_000).await?);
    let work = "CPU time of one change under a rollup over 300 Deployments";
    report(work, format!("{few_memory:.0} MiB"), few, " ms", Target::AtMost(20.0));
    let measured = format!("{many:.0} ms; {many_memory:.0} MiB");
    report("over 3,000", measured, many / few, "×", Target::AtMost(12.0));
    Ok(())
}

/// The mean CPU milliseconds of a Deployment going down or coming back, and the host's peak memory.
async fn one_change(deployments: usize) -> Result<(f64, f64)> {
    let plane = cluster(realistic::FEW_CONTROLLERS).await?;
    create_deployments(&plane, deployments).await?;
    let selector = json!({"matchLabels": {"app.kubernetes.io/part-of": "shop"}});
    let source = json!({"name": "Apps", "apiVersion": "apps/v1", "kind": "Deployment", "selector": selector});
    create(&plane, "all", &source).await?;
    let host = host(&plane, &[]).await?;
    all_ready(&plane, ROLLUPS).await?;
    rest(&host).await?;

    let cpu = host.cpu_seconds()?;
    for (pods, available) in [(0, "False"), (2, "True")].into_iter().cycle().take(CHANGES as usize)
    {
        set_available(&plane, "app-7", pods).await?;
        plane
            .wait_for(ROLLUPS, "all", |it| condition(it, "Available")["status"] == available)
            .await?;
        // Otherwise the pass that the new status causes would serve the next change too.
        rest(&host).await?;
    }
    Ok(((host.cpu_seconds()? - cpu) * 1e3 / f64::from(CHANGES), host.mebibytes("VmHWM")?))
}
