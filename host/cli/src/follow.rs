//! Following an object that the host is working on.

use std::time::{Duration, Instant};

use trimtab_operator::cluster::is_transient;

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
pub async fn next<T>(name: &str, read: impl AsyncFn() -> kube::Result<T>) -> Result<T, Failure> {
    let started = Instant::now();
    loop {
        tokio::time::sleep(POLL).await;
        match read().await {
            Err(error) if is_transient(&error) && started.elapsed() < OUTAGE => {}
            outcome => return outcome.map_err(Failure::cannot(format!("read {name}"))),
        }
    }
}
