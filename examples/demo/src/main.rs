//! A narrated tour of trimtab on a throwaway control plane. `make demo` runs it.

mod driver;
mod eviction;
mod guards;
mod migration;
mod playground;
mod policy;
mod rollout;
mod rollup;
mod stage;
mod standby;

use std::process::ExitCode;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use trimtab_harness::Setup;

use crate::stage::Stage;

async fn tour() -> Result<()> {
    let stage = Stage::set_up(Setup::default()).await?;
    migration::play(&stage).await?;
    rollout::play(&stage).await?;
    policy::play(&stage).await?;
    guards::play(&stage).await?;
    rollup::play(&stage).await?;
    driver::play(&stage).await?;
    eviction::play(&stage).await?;
    stage.confirm_no_restart()?;
    standby::play(stage).await
}

async fn play(args: &[String]) -> Result<()> {
    match args {
        [] => tour().await,
        [task, shell_file] if task == "playground" => {
            playground::keep_open(shell_file.into()).await
        }
        _ => anyhow::bail!("usage: trimtab-demo [playground SHELL_FILE]"),
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    // Whichever way this ends, the tour is dropped, and its processes and files with it.
    let status = tokio::select! {
        biased;
        _ = interrupt.recv() => 130,
        _ = terminate.recv() => 143,
        _ = hang_up.recv() => 129,
        ended = play(&args) => ended.map(|()| 0)?,
    };
    println!("\nEverything is stopped, and its files are removed.");
    // A signal is how a playground is meant to end.
    Ok(ExitCode::from(if args.is_empty() { status } else { 0 }))
}
