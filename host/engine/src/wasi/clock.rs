//! The monotonic clock. It moves only while the plugin sleeps, so every run of a call reads the same.

/// One day. Go's runtime takes a reading of 0 for a broken clock, and an interpreter remembers readings
/// from while it was built, which must lie in the past.
const START_NANOS: u64 = 86_400 * 1_000_000_000;
/// Many runtimes keep a reading in a signed number.
const END_NANOS: u64 = i64::MAX as u64;

/// The handle of a pollable that is ready from the start, such as a stream's.
pub const ALWAYS_READY: u32 = 0;

/// The time of one call, in nanoseconds, and its timers.
pub struct MonotonicClock {
    now: u64,
    /// When each pollable is ready, by its handle.
    deadlines: Vec<u64>,
}

impl Default for MonotonicClock {
    fn default() -> Self {
        Self { now: START_NANOS, deadlines: vec![0] }
    }
}

impl MonotonicClock {
    pub fn now(&self) -> u64 {
        self.now
    }

    /// Returns the handle of a pollable that is ready at `deadline`.
    pub fn timer_at(&mut self, deadline: u64) -> u32 {
        self.deadlines.push(deadline.min(END_NANOS));
        (self.deadlines.len() - 1) as u32
    }

    pub fn timer_after(&mut self, duration: u64) -> u32 {
        self.timer_at(self.now.saturating_add(duration))
    }

    /// Moves on until one of the pollables is ready, and returns the positions of those that are.
    pub fn wait_for_any(&mut self, handles: &[u32]) -> Vec<u32> {
        let deadline = |handle: &u32| self.deadlines.get(*handle as usize).copied().unwrap_or(0);
        self.now = self.now.max(handles.iter().map(deadline).min().unwrap_or(0));
        let ready = (0..).zip(handles).filter(|(_, handle)| deadline(handle) <= self.now);
        ready.map(|(position, _)| position).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_fire_in_order_and_the_clock_never_runs_back() {
        let mut clock = MonotonicClock::default();
        let start = clock.now();
        let (late, early) = (clock.timer_after(50), clock.timer_at(start + 20));
        assert_eq!((clock.wait_for_any(&[late, ALWAYS_READY]), clock.now()), (vec![1], start));
        assert_eq!((clock.wait_for_any(&[late, early]), clock.now()), (vec![1], start + 20));
        assert_eq!((clock.wait_for_any(&[late]), clock.now()), (vec![0], start + 50));
        assert_eq!((clock.wait_for_any(&[late, early]), clock.now()), (vec![0, 1], start + 50));

        let never = clock.timer_after(u64::MAX);
        assert_eq!((clock.wait_for_any(&[never]), clock.now()), (vec![0], END_NANOS));
    }
}
