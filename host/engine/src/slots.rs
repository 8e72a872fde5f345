//! Shares the pool of instances, and the memory of small calls, so that slow calls cannot keep them.
//!
//! Calls start in the order in which they came. While the next one finds no room, the call that has run
//! longest is ended, and starts again at the back of the queue. Calls are pure, so that changes no
//! answer. A second try is never ended in this way, so every call finishes, and only a few run at once,
//! so there is always room that can be freed.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use crate::engine::EPOCH;

/// How many calls may run at once. The pool is sized to match, so it never runs dry.
pub(crate) const SLOTS: u32 = 16;
/// At their largest, this many small calls take half of the memory that small calls share.
const SECOND_TRIES_AT_ONCE: usize = 2;
/// No call is ended before it has run this long.
const GRACE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Try {
    First,
    /// The call has given way once.
    Second,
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
    /// The oldest comes first.
    running: Vec<Running>,
}

struct Running {
    id: u64,
    try_: Try,
    started: Instant,
    must_give_way: Arc<AtomicBool>,
}

/// The right to one instance. Dropping it frees that.
pub(crate) struct Slot<'a> {
    slots: &'a Slots,
    id: u64,
    /// The call looks at this as often as at its timeout.
    pub must_give_way: Arc<AtomicBool>,
}

impl Slots {
    /// Waits until it is this call's turn, an instance is free, and `draw_memory` succeeds.
    pub fn take(&self, try_: Try, mut draw_memory: impl FnMut() -> bool) -> Slot<'_> {
        let mut table = self.state.lock();
        let id = table.next_id;
        table.next_id += 1;
        table.waiting.push_back((id, try_));
        let mut asked_at: Option<Instant> = None;
        loop {
            if table.next_to_start() != Some(id) {
                self.changed.wait(&mut table);
                continue;
            }
            if table.running.len() < SLOTS as usize && draw_memory() {
                break;
            }
            // The one that was asked has had time to notice. If it runs on, it is the large call.
            if asked_at.is_none_or(|time| time.elapsed() > 2 * EPOCH) {
                table.ask_the_oldest_to_give_way();
                asked_at = Some(Instant::now());
            }
            self.changed.wait_for(&mut table, EPOCH);
        }
        table.waiting.retain(|(other, _)| *other != id);
        let must_give_way = Arc::new(AtomicBool::new(false));
        let started = Instant::now();
        table.running.push(Running { id, try_, started, must_give_way: must_give_way.clone() });
        self.changed.notify_all();
        Slot { slots: self, id, must_give_way }
    }
}

impl SlotTable {
    fn next_to_start(&self) -> Option<u64> {
        let second_tries = self.running.iter().filter(|call| call.try_ == Try::Second).count();
        let may_start = |try_| try_ == Try::First || second_tries < SECOND_TRIES_AT_ONCE;
        self.waiting.iter().find(|(_, try_)| may_start(*try_)).map(|(id, _)| *id)
    }

    fn ask_the_oldest_to_give_way(&self) {
        let can_be_asked = |call: &&Running| {
            call.try_ == Try::First
                && call.started.elapsed() > GRACE
                && !call.must_give_way.load(Ordering::Relaxed)
        };
        if let Some(oldest) = self.running.iter().find(can_be_asked) {
            oldest.must_give_way.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots.state.lock().running.retain(|call| call.id != self.id);
        self.slots.changed.notify_all();
    }
}
