//! The memory that all calls use together, drawn as their memories and tables grow.
//!
//! Small calls share an eighth of the process's limit. One that finds it used up gives back what it
//! holds, and starts again once its whole part can be set aside. A call that outgrows its part goes on
//! as the one *large* call, which may have up to half. If another call is the large one, it starts again
//! in its turn. Calls are pure, so starting again changes no answer.
//!
//! So no call waits while it holds memory, and a call is refused only for its own size, never for
//! what other calls have taken.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::process_memory::ProcessMemory;

/// How many small calls of the largest size fit in the shared part. A policy makes two calls at
/// once and its gate a third, so one policy cannot fill it.
const SMALL_CALLS_THAT_FIT: u64 = 4;

pub(crate) struct Budget {
    measure: Box<dyn Fn() -> ProcessMemory + Send + Sync>,
    shared_bytes: u64,
    state: Mutex<BudgetLedger>,
    large_call_ended: Condvar,
}

#[derive(Default)]
struct BudgetLedger {
    shared_used: u64,
    large_used: u64,
    /// Large calls take tickets, and are served in that order. None runs while these two are equal.
    next_ticket: u64,
    now_serving: u64,
}

/// Why a call cannot have more memory.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Shortage {
    #[error("another call is using the memory that this one needs")]
    MustWait,
    #[error("other calls are using all the memory that small calls share")]
    SharedPartFull,
    #[error(
        "the plugin asked for {wanted} bytes of memory, and the host can spare {spare} for one call, \
        whatever limits.memory allows"
    )]
    TooLarge { wanted: u64, spare: u64 },
}

/// What the process's limit leaves for child processes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpareMemory {
    pub now: u64,
    /// What it would leave if no call were running.
    pub without_calls: u64,
}

/// What one call has drawn. Dropping it gives that back.
pub(crate) struct Grant {
    budget: Arc<Budget>,
    used: u64,
    /// What it holds of the shared part. That is more than it uses if it had its part set aside.
    shared: u64,
    /// The most that it may use, once it is the large call.
    ceiling: Option<u64>,
}

impl Budget {
    pub fn new(measure: impl Fn() -> ProcessMemory + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            shared_bytes: measure().limit / 8,
            measure: Box::new(measure),
            state: Mutex::default(),
            large_call_ended: Condvar::new(),
        })
    }

    pub fn start_small(self: &Arc<Self>) -> Grant {
        Grant { budget: self.clone(), used: 0, shared: 0, ceiling: None }
    }

    /// Waits until the large calls ahead of this one have ended.
    pub fn start_large(self: &Arc<Self>) -> Grant {
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        self.large_call_ended.wait_while(&mut state, |state| state.now_serving != ticket);
        drop(state);
        Grant { budget: self.clone(), used: 0, shared: 0, ceiling: Some(self.ceiling()) }
    }

    /// Returns what compiles may use. They are measured at intervals, so an eighth of the limit is kept
    /// free for what they and the host take in between.
    pub fn spare_for_compiling(&self) -> SpareMemory {
        let ProcessMemory { limit, resident } = (self.measure)();
        let state = self.state.lock();
        let of_calls = state.shared_used + state.large_used;
        // Even a host that is short of memory must be able to load an ordinary plugin.
        let beside = |taken: u64| (limit - limit / 8).saturating_sub(taken).max(limit / 16);
        SpareMemory {
            now: beside(resident),
            without_calls: beside(resident.saturating_sub(of_calls)),
        }
    }

    /// Returns the most that a large call may use. It is measured each time, because the host's
    /// caches grow with the cluster and a pod can be resized.
    fn ceiling(&self) -> u64 {
        let ProcessMemory { limit, resident } = (self.measure)();
        let room_for_the_host_to_grow = limit / 8;
        let spare = limit
            .saturating_sub(resident)
            .saturating_sub(self.shared_bytes)
            .saturating_sub(room_for_the_host_to_grow);
        // Even a host that is short of memory must be able to ask an ordinary plugin.
        spare.clamp(limit / 8, limit / 2)
    }
}

impl Grant {
    pub fn is_large(&self) -> bool {
        self.ceiling.is_some()
    }

    /// Sets aside all that a small call may have, and returns whether that much was free.
    pub fn set_part_aside(&mut self) -> bool {
        let budget = self.budget.clone();
        self.hold_shared(&mut budget.state.lock(), budget.shared_bytes / SMALL_CALLS_THAT_FIT)
    }

    /// Makes sure that it holds `bytes` of the shared part, if there is room.
    fn hold_shared(&mut self, state: &mut BudgetLedger, bytes: u64) -> bool {
        let more = bytes.saturating_sub(self.shared);
        if state.shared_used + more > self.budget.shared_bytes {
            return false;
        }
        state.shared_used += more;
        self.shared += more;
        true
    }

    pub fn grow(&mut self, bytes: u64) -> Result<(), Shortage> {
        let (budget, wanted) = (self.budget.clone(), self.used.saturating_add(bytes));
        if self.ceiling.is_none() {
            let mut state = budget.state.lock();
            let is_small = wanted <= budget.shared_bytes / SMALL_CALLS_THAT_FIT;
            if is_small && self.hold_shared(&mut state, wanted) {
                self.used = wanted;
                return Ok(());
            }
            if is_small {
                return Err(Shortage::SharedPartFull);
            }
            if state.next_ticket != state.now_serving {
                return Err(Shortage::MustWait);
            }
            state.next_ticket += 1;
            state.shared_used -= std::mem::take(&mut self.shared);
        }
        let spare = *self.ceiling.get_or_insert_with(|| budget.ceiling());
        if wanted > spare {
            return Err(Shortage::TooLarge { wanted, spare });
        }
        self.used = wanted;
        budget.state.lock().large_used = wanted;
        Ok(())
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        let mut state = self.budget.state.lock();
        state.shared_used -= self.shared;
        if self.is_large() {
            state.large_used = 0;
            state.now_serving += 1;
            self.budget.large_call_ended.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn budget(resident: u64) -> Arc<Budget> {
        Budget::new(move || ProcessMemory { limit: 1024, resident })
    }

    #[test]
    fn a_large_call_gets_what_the_host_itself_leaves() {
        for (resident, spare) in [(0, 512), (256, 512), (500, 268), (u64::MAX, 128)] {
            let mut grant = budget(resident).start_small();
            assert_eq!(grant.grow(spare), Ok(()));
            assert_eq!(grant.grow(1), Err(Shortage::TooLarge { wanted: spare + 1, spare }));
        }
    }

    #[test]
    fn small_calls_go_on_beside_a_large_one_and_a_second_large_one_waits() {
        let budget = budget(0);
        let (mut large, mut other) = (budget.start_small(), budget.start_small());
        assert_eq!(large.grow(512), Ok(()));
        assert_eq!(other.grow(32), Ok(()));
        assert_eq!(other.grow(1), Err(Shortage::MustWait));
        drop((large, other));
        assert_eq!(budget.start_large().grow(512), Ok(()));
    }

    #[test]
    fn a_small_call_that_found_no_room_cannot_run_short_once_its_part_is_set_aside() {
        let budget = budget(0);
        let mut others = [budget.start_small(), budget.start_small(), budget.start_small()];
        let (mut fourth, mut late) = (budget.start_small(), budget.start_small());
        assert!(others.iter_mut().all(|other| other.grow(32).is_ok()) && fourth.grow(1).is_ok());
        assert_eq!(late.grow(32), Err(Shortage::SharedPartFull));
        assert!(!late.set_part_aside());
        drop(fourth);
        assert!(late.set_part_aside());
        assert_eq!(budget.start_small().grow(1), Err(Shortage::SharedPartFull));
        assert_eq!(late.grow(32), Ok(()));
    }

    #[test]
    fn compiles_get_what_the_host_leaves_and_know_how_much_of_that_is_calls() {
        let budget = budget(600);
        let mut call = budget.start_small();
        assert_eq!(call.grow(150), Ok(()));
        let spare = budget.spare_for_compiling();
        assert_eq!((spare.now, spare.without_calls), (296, 446));
        assert_eq!(self::budget(u64::MAX).spare_for_compiling().now, 64);
    }

    proptest! {
        /// Each step grows one of 16 calls or, with no size, ends it.
        #[test]
        fn calls_together_stay_within_the_budget_and_none_is_refused_for_the_others(
            steps in prop::collection::vec(
                (0..16_usize, prop::option::weighted(0.9, prop_oneof![9 => 0..20_u64, 1 => 0..600_u64])),
                0..300,
            ),
        ) {
            let budget = budget(0);
            let mut calls: Vec<_> = (0..16).map(|_| (budget.start_small(), 0)).collect();
            for (index, bytes) in steps {
                let (grant, held) = &mut calls[index];
                *held += bytes.unwrap_or(0);
                match bytes.map(|bytes| grant.grow(bytes)) {
                    Some(Ok(())) => {}
                    ended => {
                        let is_refused = matches!(ended, Some(Err(Shortage::TooLarge { .. })));
                        prop_assert!(!is_refused || *held > 512);
                        calls[index] = (budget.start_small(), 0);
                    }
                }
                prop_assert!(calls.iter().map(|(_, held)| held).sum::<u64>() <= 512 + 128);
            }
            drop(calls);
            let state = budget.state.lock();
            prop_assert_eq!((state.shared_used, state.next_ticket), (0, state.now_serving));
        }
    }
}
