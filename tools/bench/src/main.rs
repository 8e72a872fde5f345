//! `make bench`: each row measures trimtab and its peer side by side. Arguments choose rows.

mod crowd;
mod decision;
mod eviction;
mod idle;
mod memory;
mod migration;
mod queue;
mod reaction;
mod realistic;
mod rollout;
mod rollups;
mod slow_link;
mod standby;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail, ensure};
use trimtab_harness::{ControlPlane, Host, Setup, condition, until_within};

const ROWS: [&str; 17] = [
    "decision",
    "guard",
    "migration",
    "distant-migration",
    "migration-queue",
    "batch",
    "large-rollout",
    "eviction",
    "swap",
    "pod-edits",
    "wide-rollup",
    "standby",
    "idle",
    "crowd",
    "rollout-memory",
    "migration-memory",
    "swap-memory",
];

/// The binary to measure: `TRIMTAB_BIN`, an absolute path, or else the one beside this program.
fn trimtab() -> Result<PathBuf> {
    if let Some(named) = std::env::var_os("TRIMTAB_BIN") {
        return Ok(named.into());
    }
    Ok(std::env::current_exe()?.with_file_name("trimtab"))
}

async fn cluster(setup: Setup<'_>) -> Result<ControlPlane> {
    let plane = ControlPlane::start(setup).await?;
    plane.install_crds(&trimtab()?).await?;
    plane.ensure_host_namespace().await?;
    plane.wait_for("/api/v1/namespaces/default/serviceaccounts", "default", |_| true).await?;
    Ok(plane)
}

/// Starts a host with its default flags, except for the wait before a migration.
async fn host(plane: &ControlPlane, flags: &[&str]) -> Result<Host> {
    let host = plane
        .start_host(
            &trimtab()?,
            &[&["--migration-settle", "0", "--lease-duration", "15s"], flags].concat(),
        )
        .await?;
    host.logs("running the standby controller").await?;
    Ok(host)
}

/// Waits until the host has done all that it had to, which shows in that it uses no CPU.
async fn rest(host: &Host) -> Result<()> {
    until_within(Duration::from_secs(600), "the host to rest", async || {
        let before = host.cpu_seconds()?;
        tokio::time::sleep(Duration::from_millis(500)).await;
        ensure!(host.cpu_seconds()? == before);
        Ok(())
    })
    .await
}

async fn all_ready(plane: &ControlPlane, collection: &str) -> Result<()> {
    until_within(Duration::from_secs(900), collection, async || {
        for object in plane.list(collection).await? {
            ensure!(condition(&object, "Ready")["status"] == "True", "{}", object["status"]);
        }
        Ok(())
    })
    .await
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
}

fn report(work: &str, measured: String, figure: f64, unit: &str, target: Target) {
    let (words, limit, is_met) = match target {
        Target::AtLeast(limit) => ("at least", limit, figure >= limit),
        Target::AtMost(limit) => ("at most", limit, figure <= limit),
    };
    println!(
        "| {work} | {measured} | {figure:.2}{unit} | {words} {limit}{unit} | {} |",
        if is_met { "met" } else { "MISSED" }
    );
}

#[tokio::main]
async fn main() -> Result<()> {
    ensure!(!cfg!(debug_assertions), "only a release build is worth measuring; run `make bench`");
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    println!("| Work | Measured | Result | Target | |\n|---|---|---|---|---|");
    for row in if chosen.is_empty() { ROWS.map(String::from).into() } else { chosen } {
        match row.as_str() {
            "decision" => decision::promotion()?,
            "guard" => decision::guards()?,
            "migration" => migration::nearby().await?,
            "distant-migration" => migration::distant().await?,
            "migration-queue" => queue::measure().await?,
            "batch" => reaction::to_a_batch().await?,
            "large-rollout" => rollout::measure().await?,
            "eviction" => eviction::measure().await?,
            "swap" => reaction::to_a_swap().await?,
            "pod-edits" => rollups::with_pod_edits().await?,
            "wide-rollup" => rollups::with_many_deployments().await?,
            "standby" => standby::measure().await?,
            "idle" => idle::measure().await?,
            "crowd" => crowd::measure().await?,
            "rollout-memory" => memory::with_rollouts().await?,
            "migration-memory" => memory::over_migrations().await?,
            "swap-memory" => memory::over_swaps().await?,
            _ => bail!("there is no row {row:?}; there are {}", ROWS.join(", ")),
        }
    }
    Ok(())
}
