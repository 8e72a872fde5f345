//! A [`Store`] that one task writes, and that any number read or wait on.

use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::watch;

use super::store::Store;

/// Clones share one store.
///
/// It is not simply a `watch` channel, because a reader of one waits behind a writer that is waiting
/// itself. Code that read the store while its caller did would then deadlock with the next event.
#[derive(Clone)]
pub(super) struct SharedStore<K> {
    store: Arc<RwLock<Store<K>>>,
    changed: watch::Sender<()>,
}

impl<K> SharedStore<K> {
    pub fn empty() -> Self {
        Self { store: Arc::new(RwLock::new(Store::empty())), changed: watch::Sender::new(()) }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Store<K>> {
        self.store.read_recursive()
    }

    /// Edits the store, and has everyone who waits look at it again.
    pub fn write<T>(&self, edit: impl FnOnce(&mut Store<K>) -> T) -> T {
        let result = edit(&mut self.store.write());
        self.changed.send_replace(());
        result
    }

    /// Returns as soon as `is_met` is true of the store, which may be at once.
    pub async fn until(&self, mut is_met: impl FnMut(&Store<K>) -> bool) {
        // It subscribes before it looks, so it misses no change.
        let mut changed = self.changed.subscribe();
        while !is_met(&self.read()) {
            // This cannot fail, as `self` has a sender.
            let _ = changed.changed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread, time::Duration};

    use super::*;

    #[test]
    fn a_reader_can_read_again_while_a_writer_waits_for_it() {
        let (done, result) = mpsc::channel();
        thread::spawn(move || {
            let shared = SharedStore::<()>::empty();
            let outer = shared.read();
            let written = shared.clone();
            let writer = thread::spawn(move || written.write(|store| store.listed = true));
            while !shared.store.is_locked_exclusive() {
                thread::yield_now();
            }
            let before = shared.read().listed;
            drop(outer);
            writer.join().unwrap();
            done.send((before, shared.read().listed)).unwrap();
        });
        assert_eq!(result.recv_timeout(Duration::from_secs(30)), Ok((false, true)));
    }
}
