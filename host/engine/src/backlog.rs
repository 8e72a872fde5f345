//! A bound, in bytes, on work that waits in a queue.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

/// Counts the bytes that wait in one queue.
pub struct Backlog {
    capacity: usize,
    waiting: Arc<AtomicUsize>,
}

/// One item's room in a [`Backlog`]. Keep it with the item: dropping it frees the room.
pub struct Reservation {
    bytes: usize,
    waiting: Arc<AtomicUsize>,
}

impl Backlog {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, waiting: Arc::default() }
    }

    /// Reserves room for an item, or returns None if there is none.
    ///
    /// An item that is larger than the whole backlog is let in when that is empty, since it would
    /// otherwise never be.
    pub fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let add = |waiting: usize| {
            waiting.checked_add(bytes).filter(|total| waiting == 0 || *total <= self.capacity)
        };
        self.waiting.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).ok()?;
        Some(Reservation { bytes, waiting: self.waiting.clone() })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.waiting.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_gets_in_if_it_fits_or_is_alone() {
        let backlog = Backlog::new(10);
        let first = backlog.reserve(6).unwrap();
        assert!(backlog.reserve(5).is_none() && backlog.reserve(usize::MAX).is_none());
        assert!(backlog.reserve(4).is_some());
        drop(first);
        let _huge = backlog.reserve(1000).unwrap();
        assert!(backlog.reserve(1).is_none());
    }
}
