//! Following an object that the host is working on.

use std::time::{Duration, Instant};

use crate::failure::Failure;

pub const POLL: Duration = Duration::from_millis(250);
/// How long the API server may be away before a command gives up.
const OUTAGE: Duration = Duration::from_secs(60);

pub async fn within<T>(
    timeout: Option<Duration>,
    name: &str,
    following: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(timeout.unwrap_or(Duration::MAX), following).await.map_err(|_| {
        Failure::failed(format!("{name} has not finished in time; it goes on in the cluster"))
    })?
}

/// Reads after a pause, and rides out an outage.
pub async fn next<T>(read: impl AsyncFn() -> Result<T, Failure>) -> Result<T, Failure> {
    let started = Instant::now();
    loop {
        tokio::time::sleep(POLL).await;
        let outcome = read().await;
        if outcome.is_ok() || started.elapsed() > OUTAGE {
            return outcome;
        }
    }
}
