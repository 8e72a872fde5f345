use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// Only a broken run waits this long; it says nothing of how fast things should be.
const DEADLINE: Duration = Duration::from_secs(100);
const POLL: Duration = Duration::from_millis(50);

/// Polls `probe` until it is Ok. Its last error is the diagnosis if it never is.
pub async fn until<T>(what: &str, probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    until_within(DEADLINE, what, probe).await
}

/// Polls as [`until`] does, with a longer deadline for what takes minutes on a small machine.
pub async fn until_within<T>(
    deadline: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > deadline => {
                bail!("gave up waiting for {what}: {error:#}")
            }
            Err(_) => tokio::time::sleep(POLL).await,
        }
    }
}
