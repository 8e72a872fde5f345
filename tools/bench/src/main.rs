//! `make bench`: each row measures trimtab and its peer side by side. Arguments choose rows.

mod decision;
mod eviction;
mod idle;
mod memory;
mod migration;
mod reaction;
mod slow_link;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use trimtab_harness::{ControlPlane, Host, Setup};

const ROWS: [&str; 10] = [
    "decision",
    "migration",
    "distant-migration",
    "batch",
    "eviction",
    "swap",
    "idle",
    "rollout-memory",
    "migration-memory",
    "swap-memory",
];

fn trimtab() -> Result<PathBuf> {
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
    host.logs("INFO leading").await?;
    Ok(host)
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
            "decision" => decision::measure()?,
            "migration" => migration::nearby().await?,
            "distant-migration" => migration::distant().await?,
            "batch" => reaction::to_a_batch().await?,
            "eviction" => eviction::measure().await?,
            "swap" => reaction::to_a_swap().await?,
            "idle" => idle::measure().await?,
            "rollout-memory" => memory::with_rollouts().await?,
            "migration-memory" => memory::over_migrations().await?,
            "swap-memory" => memory::over_swaps().await?,
            _ => bail!("there is no row {row:?}; there are {}", ROWS.join(", ")),
        }
    }
    Ok(())
}
