//! The pace of one migration's rewrites.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Spaces out one migration's requests: by its rate cap, and when the API server asks for a rest.
pub struct Pacer(Mutex<Times>);

struct Times {
    next_write: Instant,
    quiet_until: Instant,
}

impl Pacer {
    pub fn new() -> Self {
        let now = Instant::now();
        Self(Mutex::new(Times { next_write: now, quiet_until: now }))
    }

    /// Waits for a turn to write. Unused time is not saved up, so there are no bursts.
    pub async fn turn(&self, per_second: Option<u32>) {
        // Timers tick in milliseconds, so a fast cap must be allowed to catch up a little.
        const SLACK: Duration = Duration::from_millis(5);
        let gap = per_second
            .and_then(|rate| Duration::from_secs(1).checked_div(rate))
            .unwrap_or_default();
        loop {
            let due = {
                let (mut times, now) = (self.0.lock(), Instant::now());
                let due = times.next_write.max(times.quiet_until);
                if due <= now {
                    times.next_write = due.max(now.checked_sub(SLACK).unwrap_or(now)) + gap;
                    return;
                }
                due
            };
            sleep_until(due).await;
        }
    }

    /// Gives out no turn for `duration`. It never shortens a rest that is under way.
    pub fn keep_quiet(&self, duration: Duration) {
        let mut times = self.0.lock();
        times.quiet_until = times.quiet_until.max(Instant::now() + duration);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn idle_time_buys_no_burst() {
        let pacer = Pacer::new();
        tokio::time::sleep(Duration::from_secs(60)).await;
        let started = Instant::now();
        futures::future::join_all((0..21).map(|_| pacer.turn(Some(10)))).await;
        assert_eq!(started.elapsed().as_millis(), 1995);
    }

    #[tokio::test(start_paused = true)]
    async fn a_rest_holds_back_everyone_and_is_never_shortened() {
        let (pacer, started) = (Pacer::new(), Instant::now());
        pacer.keep_quiet(Duration::from_secs(3));
        pacer.keep_quiet(Duration::from_secs(1));
        pacer.turn(None).await;
        assert_eq!(started.elapsed().as_secs(), 3);
    }
}
