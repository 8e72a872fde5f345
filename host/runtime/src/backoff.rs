//! Waiting before something is done again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

const FIRST: Duration = Duration::from_millis(200);
/// Short, because someone who has just mended the cause is watching.
const LONGEST: Duration = Duration::from_secs(10);

/// Doubling delays between tries of something that keeps failing. Each is jittered, so that objects
/// which failed together are not all tried again at the same moment.
#[derive(Debug)]
pub struct Backoff {
    delays: ExponentialBackoff,
    longest: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(LONGEST)
    }
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        // backon's jitter adds up to as much again, so the bounds are halved.
        let delays = ExponentialBuilder::new()
            .with_min_delay(FIRST / 2)
            .with_max_delay(longest / 2)
            .with_jitter()
            .without_max_times()
            .build();
        Self { delays, longest }
    }

    pub fn next_delay(&mut self) -> Duration {
        self.delays.next().unwrap_or(self.longest)
    }

    pub fn reset(&mut self) {
        *self = Self::up_to(self.longest);
    }
}

/// A pause after a write, so that a fight with another writer costs two writes a second, not thousands.
#[derive(Default)]
pub struct Cooldown(Option<Instant>);

impl Cooldown {
    pub fn start(&mut self) {
        self.0 = Some(Instant::now() + Duration::from_millis(500));
    }

    pub async fn wait(&self) {
        if let Some(end) = self.0 {
            tokio::time::sleep_until(end).await;
        }
    }
}

/// Sleeps for `delay`, or for ever.
pub async fn sleep(delay: Option<Duration>) {
    match delay {
        Some(delay) => tokio::time::sleep(delay).await,
        None => std::future::pending().await,
    }
}
