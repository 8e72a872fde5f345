//! Shares the pool of instances, and the memory of small calls, so that slow calls cannot keep them.
//!
//! Calls start in the order in which they came. While the next one finds no room, the call that could
//! keep it waiting longest is ended, and starts again at the back of the queue. Calls are pure, so that
//! changes no answer. A second try is never ended in this way, so every call finishes, and only a few
//! run at once, so there is always room that can be freed.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use crate::{Cancellation, Limits, engine::EPOCH};

/// How many calls may run at once. The pool is sized to match, so it never runs dry.
pub(crate) const SLOTS: u32 = 16;
/// For each of the two kinds. At their largest, this many small calls take half of the memory that
/// small calls share.
const SECOND_TRIES_AT_ONCE: usize = 2;
/// No call is ended before it has run this long.
const GRACE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Try {
    First,
    /// The call has given way once, and its timeout is no longer than the default.
    ShortSecond,
    /// As that, with a longer timeout. These queue apart, since a short one would wait minutes for them.
    LongSecond,
}

impl Try {
    pub fn second(timeout: Duration) -> Self {
        if timeout <= Limits::default().timeout { Self::ShortSecond } else { Self::LongSecond }
    }
}

#[derive(Default)]
pub(crate) struct Slots {
    state: Mutex<SlotTable>,
    changed: Condvar,
}

#[derive(Default)]
struct SlotTable {
    next_id: u64,
    waiting: VecDeque<(u64, Try)>,
    running: Vec<Running>,
}

struct Running {
    id: u64,
    try_: Try,
    started: Instant,
    timeout: Duration,
    give_way: Cancellation,
}

/// The right to one instance. Dropping it frees that.
pub(crate) struct Slot<'a> {
    slots: &'a Slots,
    id: u64,
    /// The call looks at this as often as at its timeout.
    pub give_way: Cancellation,
}

impl Slots {
    /// Waits until it is this call's turn, an instance is free, and `draw_memory` succeeds. It returns
    /// None if the call is cancelled first.
    pub fn take(
        &self,
        try_: Try,
        timeout: Duration,
        cancellation: &Cancellation,
        mut draw_memory: impl FnMut() -> bool,
    ) -> Option<Slot<'_>> {
        let mut table = self.state.lock();
        let id = table.next_id;
        table.next_id += 1;
        table.waiting.push_back((id, try_));
        let mut asked_at: Option<Instant> = None;
        while !cancellation.is_cancelled() {
            if table.next_to_start() == Some(id) {
                if table.running.len() < SLOTS as usize && draw_memory() {
                    table.waiting.retain(|(other, _)| *other != id);
                    let (started, give_way) = (Instant::now(), Cancellation::default());
                    let slot = Slot { slots: self, id, give_way: give_way.clone() };
                    table.running.push(Running { id, try_, started, timeout, give_way });
                    self.changed.notify_all();
                    return Some(slot);
                }
                // The one that was asked has had time to notice. If it runs on, it is the large call.
                if asked_at.is_none_or(|time| time.elapsed() > 2 * EPOCH) {
                    table.ask_one_to_give_way();
                    asked_at = Some(Instant::now());
                }
            }
            self.changed.wait_for(&mut table, EPOCH);
        }
        table.waiting.retain(|(other, _)| *other != id);
        None
    }
}

impl SlotTable {
    fn next_to_start(&self) -> Option<u64> {
        let running = |try_| self.running.iter().filter(|call| call.try_ == try_).count();
        let may_start = |try_| try_ == Try::First || running(try_) < SECOND_TRIES_AT_ONCE;
        self.waiting.iter().find(|(_, try_)| may_start(*try_)).map(|(id, _)| *id)
    }

    /// Of the first tries with the longest timeout, it asks the oldest, once that has had its grace.
    fn ask_one_to_give_way(&self) {
        let can_be_asked =
            |call: &&Running| call.try_ == Try::First && !call.give_way.is_cancelled();
        let calls = self.running.iter().filter(can_be_asked);
        if let Some(call) = calls.max_by_key(|call| (call.timeout, call.started.elapsed()))
            && call.started.elapsed() > GRACE
        {
            call.give_way.cancel();
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots.state.lock().running.retain(|call| call.id != self.id);
        self.slots.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(60);
    const SHORT: Duration = Duration::from_secs(2);

    #[test]
    fn a_call_with_the_default_timeout_neither_gives_way_before_a_long_one_nor_waits_for_it() {
        let (slots, never) = (Slots::default(), Cancellation::default());
        let take = |try_, timeout| slots.take(try_, timeout, &never, || true).unwrap();
        let (older, long) = (take(Try::First, SHORT), take(Try::First, LONG));
        let _long_seconds = [(); 2].map(|()| take(Try::LongSecond, LONG));
        // This one finds no memory until a call has been asked to give way.
        let is_asked = || older.give_way.is_cancelled() || long.give_way.is_cancelled();
        assert!(slots.take(Try::second(SHORT), SHORT, &never, is_asked).is_some());
        assert!(long.give_way.is_cancelled() && !older.give_way.is_cancelled());
    }

    #[test]
    fn a_cancelled_call_leaves_the_queue() {
        let (slots, cancellation) = (Slots::default(), Cancellation::default());
        let gives_up = || {
            cancellation.cancel();
            false
        };
        assert!(slots.take(Try::First, LONG, &cancellation, gives_up).is_none());
        assert!(slots.state.lock().waiting.is_empty());
    }
}
