//! A Standby over large Secrets: its memory, and what a quiet sync reads.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_harness::{STANDBYS, Setup, faulty_link::FaultyLink, until_within};

use crate::{Target, all_ready, cluster, host, idle, report};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const SECRET_BYTES: usize = 400_000;

struct Run {
    peak: f64,
    quiet_cpu: f64,
    quiet_bodies: usize,
}

pub async fn measure() -> Result<()> {
    let (few, many) = (sync(75).await?, sync(750).await?);
    let work = "peak memory of a Standby over 300 MB of Secrets";
    report(
        work,
        format!("{:.0} MiB for 30 MB", few.peak),
        many.peak,
        " MiB",
        Target::AtMost(128.0),
    );
    let measured = format!("{:.2} CPU-seconds; {:.2} for 30 MB", many.quiet_cpu, few.quiet_cpu);
    let work = "objects that its next sync reads whole, on either cluster";
    report(work, measured, many.quiet_bodies as f64, "", Target::AtMost(0.0));
    Ok(())
}

async fn sync(secrets: usize) -> Result<Run> {
    let (plane, standby) = tokio::try_join!(cluster(Setup::default()), cluster(Setup::default()))?;
    let link = FaultyLink::default();
    idle::link_both(&link, &plane, &standby).await?;
    let secret = |number: usize| {
        let value = format!("{number:08}").repeat(SECRET_BYTES / 8);
        json!({"metadata": {"name": format!("secret-{number}")}, "stringData": {"value": value}})
    };
    for number in 0..secrets {
        plane.create(SECRETS, &secret(number)).await?;
    }
    let host = host(&plane, &["--kubeconfig", "counted", "--leader-elect=false"]).await?;
    idle::create_standby(&plane).await?;
    all_ready(&plane, STANDBYS).await?;
    let last = format!("secret-{}", secrets - 1);
    ensure!(standby.get(SECRETS, &last).await?["data"] == plane.get(SECRETS, &last).await?["data"]);

    link.note_listed_objects();
    let cpu = host.cpu_seconds()?;
    // An edit starts a sync at once.
    plane.patch(STANDBYS, "it", json!({"spec": {"intervalSeconds": 3600}})).await?;
    until_within(Duration::from_secs(600), "another sync", async || {
        ensure!(plane.get(STANDBYS, "it").await?["status"]["observedGeneration"] == 2);
        Ok(())
    })
    .await?;
    Ok(Run {
        peak: host.mebibytes("VmHWM")?,
        quiet_cpu: host.cpu_seconds()? - cpu,
        quiet_bodies: link.listed_objects().len(),
    })
}
