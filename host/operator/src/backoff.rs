use std::time::Duration;

const FIRST: Duration = Duration::from_millis(200);
/// Short, because someone who has just mended the cause is watching.
const LONGEST: Duration = Duration::from_secs(10);

/// Doubling delays between tries of something that keeps failing.
#[derive(Debug, Default)]
pub struct Backoff(Duration);

impl Backoff {
    pub fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST, LONGEST);
        self.0
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

/// Sleeps for `delay`, or for ever.
pub async fn sleep(delay: Option<Duration>) {
    match delay {
        Some(delay) => tokio::time::sleep(delay).await,
        None => std::future::pending().await,
    }
}
