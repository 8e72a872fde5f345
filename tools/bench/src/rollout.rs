//! What a large StatefulSet's rollout costs, and what the journal has of it afterwards.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_engine::journal::{self, Damage};
use trimtab_harness::{
    ControlPlane, ROLLUPS,
    stateful_set::{ROLLOUTS, SETS, Set},
    until_within,
};

use crate::{Target, all_ready, cluster, host, realistic, report, rest, rollups};

const BATCHES: u32 = 10;
const PATIENCE: Duration = Duration::from_secs(1_800);

struct Run {
    cpu: f64,
    writes: f64,
    decisions: f64,
    seconds: f64,
}

pub async fn measure() -> Result<()> {
    let (few, many) = (roll(50).await?, roll(500).await?);
    let measured = format!(
        "{} decisions in {:.0} s; {:.1} CPU-seconds for 50 pods",
        many.decisions, many.seconds, few.cpu
    );
    report("a rollout of 500 pods", measured, many.cpu, " CPU-seconds", Target::AtMost(4.0));
    report(
        "its writes",
        format!("{} for 50 pods", few.writes),
        many.writes,
        "",
        Target::AtMost(300.0),
    );
    Ok(())
}

/// The host's writes of statuses, partitions and Events. Kubernetes' own controllers make none of these.
async fn writes(plane: &ControlPlane) -> Result<f64> {
    let mut total = 0.0;
    for labels in [
        [r#"resource="batchrollouts""#, r#"verb="PUT""#],
        [r#"resource="statefulsets""#, r#"verb="PATCH""#],
        [r#"group="events.k8s.io""#, r#"verb="POST""#],
    ] {
        total += plane.metric("apiserver_request_total", &labels).await?;
    }
    Ok(total)
}

async fn roll(replicas: u32) -> Result<Run> {
    let plane = cluster(realistic::FEW_CONTROLLERS).await?;
    let set = Set { plane: &plane, name: "db" };
    let _kubelet = realistic::kubelet(set, realistic::Duties::StartAndStop);
    realistic::create_set(set, replicas).await?;
    let status_has = async |collection, field: &str, wanted| {
        until_within(PATIENCE, field, async || {
            ensure!(plane.get(collection, set.name).await?["status"][field] == wanted);
            Ok(())
        })
        .await
    };
    status_has(SETS, "availableReplicas", json!(replicas)).await?;
    let host = host(&plane, &[]).await?;
    rollups::create(
        &plane,
        "quiet",
        &json!({"name": "Ns", "apiVersion": "v1", "kind": "Namespace", "objectName": "default"}),
    )
    .await?;
    all_ready(&plane, ROLLUPS).await?;
    set.create_rollout(json!({"numBatches": BATCHES})).await?;
    set.reaches("Holding").await?;
    rest(&host).await?;

    let (began, cpu, writes_before) = (Instant::now(), host.cpu_seconds()?, writes(&plane).await?);
    realistic::set_image(set, "v2").await?;
    status_has(ROLLOUTS, "phase", json!("Succeeded")).await?;
    let seconds = began.elapsed().as_secs_f64();
    rest(&host).await?;

    let (mut released, mut subjects) = (BTreeSet::new(), BTreeSet::new());
    journal::read_folder(host.state_dir(), &mut Damage::default(), |record| {
        released.extend(record.request["released"].as_u64());
        subjects.insert(record.subject.name);
    })?;
    ensure!(released.len() > BATCHES as usize, "the journal has only the releases {released:?}");
    ensure!(subjects.contains("quiet"), "the journal has lost the rollup");
    Ok(Run {
        cpu: host.cpu_seconds()? - cpu,
        writes: writes(&plane).await? - writes_before,
        decisions: host.decisions("batch")?,
        seconds,
    })
}
