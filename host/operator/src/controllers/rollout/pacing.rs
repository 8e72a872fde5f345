//! Keeps the time for [`trimtab_plan::rollout::progress`].

use std::time::Duration;

use tokio::time::Instant;
use trimtab_plan::rollout::progress::LatestAnswer;

/// The interval that follows a pass which asked the plugin.
pub(super) struct Pace {
    pub latest: LatestAnswer,
    ends: Instant,
    /// The decider's count of changes before that pass.
    policy_changes: u64,
}

impl Pace {
    /// `next_pass` is when that pass wanted the next in any case.
    pub fn new(latest: LatestAnswer, policy_changes: u64, next_pass: Option<Duration>) -> Self {
        let interval = latest.interval().min(next_pass.unwrap_or(Duration::MAX));
        Self { latest, ends: Instant::now() + interval, policy_changes }
    }

    /// How long a pass that can wait keeps the next one off, which is 25 ms at most. The events of a pod
    /// come in a burst, and even such a pass looks at every pod.
    pub fn debounce(&self) -> Duration {
        self.latest.interval() / 200
    }

    /// What is left of the interval. None if it is over, or if a policy or an input has changed.
    pub fn time_left(&self, policy_changes: u64) -> Option<Duration> {
        if policy_changes != self.policy_changes {
            return None;
        }
        self.ends.checked_duration_since(Instant::now())
    }
}
