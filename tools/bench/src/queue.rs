//! Many migrations that wait for one resource.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_harness::{MIGRATIONS, Setup, until_within, widgets::Widgets};

use crate::{Target, cluster, host, report};

pub async fn measure() -> Result<()> {
    let ((few, few_cpu), (many, many_cpu)) = (drain(50).await?, drain(500).await?);
    report(
        "status writes for 50 migrations that are queued on one resource, and 500",
        format!("{few}, {many}; {few_cpu:.1} and {many_cpu:.0} CPU-seconds"),
        many / few,
        "×",
        Target::AtMost(11.0),
    );
    Ok(())
}

/// The status writes and the CPU time that it takes to run them all.
async fn drain(count: usize) -> Result<(f64, f64)> {
    let plane = cluster(Setup::default()).await?;
    let widgets = Widgets::outdated(&plane, "widgets", 1).await?;
    let names: Vec<_> = (0..count).map(|number| format!("m-{number:03}")).collect();
    for name in &names {
        widgets.migrate(name, json!({})).await?;
    }
    let host = host(&plane, &[]).await?;
    for name in &names {
        until_within(Duration::from_secs(300), name, async || {
            ensure!(plane.get(MIGRATIONS, name).await?["status"]["phase"] == "Succeeded");
            Ok(())
        })
        .await?;
    }
    let labels = [r#"resource="storagemigrations""#, r#"subresource="status""#];
    Ok((plane.metric("apiserver_request_total", &labels).await?, host.cpu_seconds()?))
}
