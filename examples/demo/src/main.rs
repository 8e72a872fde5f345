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

use crate::stage::Stage;

async fn tour() -> Result<()> {
    let stage = Stage::set_up().await?;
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

async fn play() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => tour().await,
        [task, shell_file] if task == "playground" => {
            playground::keep_open(shell_file.into()).await
        }
        _ => anyhow::bail!("usage: trimtab-demo [playground SHELL_FILE]"),
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    // Whichever way this ends, the tour is dropped, and its processes and files with it.
    let status = tokio::select! {
        biased;
        _ = interrupt.recv() => 130,
        _ = terminate.recv() => 143,
        _ = hang_up.recv() => 129,
        ended = play() => ended.map(|()| 0)?,
    };
    println!("\nEverything is stopped, and its files are removed.");
    Ok(ExitCode::from(status))
}
