//! The wall clock. Plans never read it, and are given the time.

use std::time::Duration;

use trimtab_decision::Timestamp;

/// The time in whole seconds, as the API server stores it, so that a status compares equal once written.
pub fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_second())
}

/// How long to sleep before looking at the clock again for `time`.
pub fn until(time: Timestamp) -> Duration {
    // Timers do not follow the wall clock when it is set, or across a suspend.
    const LONGEST: Duration = Duration::from_secs(3600);
    let millis =
        time.0.saturating_mul(1000).saturating_sub(jiff::Timestamp::now().as_millisecond());
    Duration::from_millis(millis.try_into().unwrap_or(0)).min(LONGEST)
}
