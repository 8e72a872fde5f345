//! Shares the pod's spare memory among the compiles that run side by side.
//!
//! Nobody knows beforehand what a compile needs. So each starts, and when they outgrow the pod together,
//! the largest is ended and starts again once there is room for more than it had. A compile is refused
//! only if it would not fit alone.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::budget::SpareMemory;

/// A host that starts with many policies starts this many compiles at a time. One that has run for
/// [`START`] no longer counts, so it keeps no other from starting.
const STARTING_AT_ONCE: usize = 4;
const START: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Room(Mutex<BTreeMap<u64, Occupant>>);

struct Occupant {
    is_builtin: bool,
    since: Instant,
    used: u64,
    /// What it is likely to need, from an earlier try.
    expected: u64,
}

/// One compile's entry in the [`Room`]. Dropping it leaves.
pub struct Place<'a> {
    room: &'a Room,
    id: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    /// It does not fit beside the others, or beside the calls that are running.
    MustLeave,
    /// It would not fit even alone.
    TooLarge {
        spare: u64,
    },
}

impl Room {
    /// Returns None if the compile must wait. `used_before` is what it had when it last had to leave.
    pub fn enter(
        &self,
        is_builtin: bool,
        used_before: u64,
        spare: SpareMemory,
    ) -> Option<Place<'_>> {
        let mut occupants = self.0.lock();
        let expected = (used_before + used_before / 2).min(spare.without_calls);
        let starting = occupants.values().filter(|other| other.since.elapsed() < START).count();
        let taken: u64 = occupants.values().map(|other| other.used.max(other.expected)).sum();
        let has_room = if occupants.is_empty() {
            used_before.min(spare.without_calls) <= spare.now
        } else {
            expected == 0 || taken + expected <= spare.now
        };
        let must_wait = !has_room || starting >= STARTING_AT_ONCE;
        if must_wait && !is_builtin {
            return None;
        }
        let id = occupants.last_key_value().map_or(0, |(id, _)| id + 1);
        occupants.insert(id, Occupant { is_builtin, since: Instant::now(), used: 0, expected });
        Some(Place { room: self, id })
    }
}

impl Place<'_> {
    /// Takes note of what the compile uses now, and says whether it may go on.
    pub fn report(&self, used: u64, spare: SpareMemory) -> Verdict {
        let mut occupants = self.room.0.lock();
        occupants.entry(self.id).and_modify(|occupant| occupant.used = used);
        if used > spare.without_calls {
            return Verdict::TooLarge { spare: spare.without_calls };
        }
        let total: u64 = occupants.values().map(|occupant| occupant.used).sum();
        let others = occupants.iter().filter(|(_, occupant)| !occupant.is_builtin);
        let largest = others.max_by_key(|(_, occupant)| occupant.used).map(|(id, _)| *id);
        if total > spare.now && largest == Some(self.id) {
            Verdict::MustLeave
        } else {
            Verdict::Fits
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.room.0.lock().remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDLE: SpareMemory = SpareMemory { now: 1000, without_calls: 1000 };

    #[test]
    fn the_largest_leaves_and_comes_back_when_it_fits() {
        let room = Room::default();
        let [large, small] = [(); 2].map(|()| room.enter(false, 0, IDLE).unwrap());
        assert_eq!(large.report(600, IDLE), Verdict::Fits);
        assert_eq!(small.report(450, IDLE), Verdict::Fits);
        assert_eq!(large.report(600, IDLE), Verdict::MustLeave);
        drop(large);
        assert!(room.enter(false, 600, IDLE).is_none());
        assert!(room.enter(false, 0, IDLE).is_some());
        drop(small);
        let large = room.enter(false, 600, IDLE).unwrap();
        assert_eq!(large.report(1000, IDLE), Verdict::Fits);
        assert_eq!(large.report(1001, IDLE), Verdict::TooLarge { spare: 1000 });
    }

    #[test]
    fn a_call_that_needs_the_memory_ends_a_compile_without_having_it_refused() {
        let (room, busy) = (Room::default(), SpareMemory { now: 400, ..IDLE });
        assert_eq!(room.enter(false, 0, IDLE).unwrap().report(500, busy), Verdict::MustLeave);
        assert!(room.enter(false, 500, busy).is_none());
        assert!(room.enter(false, 500, IDLE).is_some());
        // The host itself has grown meanwhile. The compile must start, to learn that it is refused.
        assert!(room.enter(false, 500, SpareMemory { now: 400, without_calls: 400 }).is_some());
    }

    #[test]
    fn a_built_in_never_waits_or_leaves() {
        let room = Room::default();
        let others = [(); STARTING_AT_ONCE].map(|()| room.enter(false, 0, IDLE).unwrap());
        assert!(room.enter(false, 0, IDLE).is_none());
        let builtin = room.enter(true, 0, IDLE).unwrap();
        assert_eq!(builtin.report(900, IDLE), Verdict::Fits);
        assert_eq!(others[0].report(200, IDLE), Verdict::MustLeave);
    }
}
