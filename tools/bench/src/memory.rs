//! The host's resident memory.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use trimtab_harness::{
    ControlPlane, Setup, condition,
    stateful_set::{PODS, ROLLOUTS, Set},
    until_within,
    widgets::Widgets,
};

use crate::{Target, cluster, host, migration, reaction::Swapper, report};

/// The most growth that still counts as flat.
const FLAT: Target = Target::AtMost(1.1);

async fn make_ready(plane: &ControlPlane, pod: &str) -> Result<()> {
    let ready =
        json!({"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = json!({"status": {"phase": "Running", "conditions": [ready]}});
    plane.patch(PODS, &format!("{pod}/status"), status).await.map(drop)
}

pub async fn with_rollouts() -> Result<()> {
    let plane =
        cluster(Setup { controller_manager: &["--kube-api-qps=1000"], ..Setup::default() }).await?;
    let host = host(&plane, &[]).await?;
    let names: Vec<_> = (0..1_000).map(|number| format!("set{number}")).collect();
    let govern = async |name| {
        let set = Set { plane: &plane, name };
        set.create(10, "v1", json!({"podManagementPolicy": "Parallel"})).await?;
        for pod in (0..10).map(|index| format!("{name}-{index}")) {
            plane.wait_for(PODS, &pod, |_| true).await?;
            make_ready(&plane, &pod).await?;
        }
        set.create_rollout(json!({"numBatches": 10, "progressDeadlineSeconds": 86_400})).await?;
        set.reaches("Holding").await?;
        // Each is then in its first batch, so that its plugin has been asked.
        set.set_image("v2").await.map(drop)
    };
    stream::iter(&names).map(|name| govern(name)).buffer_unordered(8).try_collect::<()>().await?;
    until_within(Duration::from_secs(900), "every rollout to be under way", async || {
        ensure!(
            plane
                .list(ROLLOUTS)
                .await?
                .iter()
                .all(|rollout| condition(rollout, "Ready")["reason"] == "Updating")
        );
        Ok(())
    })
    .await?;
    let now = host.mebibytes("VmRSS")?;
    report(
        "peak memory with 1,000 rollouts under way and 10,000 pods",
        format!("{now:.0} MiB at the end"),
        host.mebibytes("VmHWM")?,
        " MiB",
        Target::AtMost(200.0),
    );
    Ok(())
}

pub async fn over_migrations() -> Result<()> {
    let plane = cluster(Setup::default()).await?;
    let host = host(&plane, &[]).await?;
    let mut sizes = Vec::new();
    for (plural, count) in [("fews", 5_000), ("manys", 50_000)] {
        migration::by_trimtab(Widgets::outdated(&plane, plural, count).await?).await?;
        sizes.push(host.mebibytes("VmHWM")?);
    }
    report(
        "peak memory after migrating 5,000 objects, and 50,000",
        format!("{:.0} MiB, {:.0} MiB", sizes[0], sizes[1]),
        sizes[1] / sizes[0],
        "×",
        FLAT,
    );
    Ok(())
}

pub async fn over_swaps() -> Result<()> {
    let plane = cluster(Setup::default()).await?;
    let host = host(&plane, &[]).await?;
    let (mut swapper, mut sizes) = (Swapper::new(&plane).await?, Vec::new());
    for number in 1..=1_100 {
        swapper.swap(&Swapper::variant(number)?).await?;
        if number == 100 || number == 1_100 {
            sizes.push(host.mebibytes("VmRSS")?);
        }
    }
    report(
        "memory after 100 swaps, and 1,000 more",
        format!("{:.0} MiB, {:.0} MiB", sizes[0], sizes[1]),
        sizes[1] / sizes[0],
        "×",
        FLAT,
    );
    Ok(())
}
