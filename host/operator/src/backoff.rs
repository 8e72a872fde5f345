//! Waiting before something is done again.

use std::time::Duration;

use tokio::time::Instant;

const FIRST: Duration = Duration::from_millis(200);
/// Short, because someone who has just mended the cause is watching.
const LONGEST: Duration = Duration::from_secs(10);

/// Doubling delays between tries of something that keeps failing.
#[derive(Debug)]
pub struct Backoff {
    last: Duration,
    longest: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(LONGEST)
    }
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { last: Duration::ZERO, longest }
    }

    pub fn next(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST, self.longest);
        self.last
    }

    pub fn reset(&mut self) {
        self.last = Duration::ZERO;
    }
}

/// So that a fight with another writer costs two writes a second, not thousands.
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
