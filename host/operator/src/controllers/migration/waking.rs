//! Waking a reconciler whose pass reads migrations from the API server, and not from the watch.
//!
//! A watch shows only the latest state, so it may never show one that a pass read: a migration that was
//! created and soon deleted, or an edit that was undone. To wait for the watch alone would then be to
//! wait for ever.

use std::{collections::BTreeMap, time::Duration};

use kube::ResourceExt;
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::StorageMigration;
use trimtab_plan::migration::queue::Listing;
use trimtab_runtime::{
    controller::{Trigger, Wakeup},
    watch::{Watch, store::Store},
};

/// How soon a pass is repeated if it knew more than the watch, and the watch stays silent.
const RECHECK: Duration = Duration::from_secs(2);

/// The things that one pass waits for. Each wakes the reconciler at most once.
///
/// A pass that fails has no way to return a delay, so timers are among them too.
pub struct WakeTasks {
    wakeup: Wakeup,
    tasks: Vec<AbortOnDropHandle<()>>,
}

impl WakeTasks {
    pub fn new(wakeup: Wakeup) -> Self {
        Self { wakeup, tasks: Vec::new() }
    }

    /// Cancels what the last pass was waiting for.
    pub fn clear(&mut self) {
        self.tasks.clear();
    }

    /// Wakes the reconciler once `event` ends.
    pub fn when(&mut self, event: impl Future<Output = ()> + Send + 'static, trigger: Trigger) {
        let wakeup = self.wakeup.clone();
        self.tasks.push(AbortOnDropHandle::new(tokio::spawn(async move {
            event.await;
            wakeup.wake(trigger);
        })));
    }

    /// Wakes the reconciler after `delay`, if there is one.
    pub fn after(&mut self, delay: Option<Duration>) {
        if let Some(delay) = delay {
            self.when(tokio::time::sleep(delay), Trigger::Requeued);
        }
    }
}

/// For each migration's UID, whether it can be read, and the part of it that matters.
type Parts<P> = BTreeMap<String, (bool, P)>;

/// The part of each migration that matters to a pass, as the watch had it when the pass began.
pub struct WatchSnapshot<P> {
    part: fn(&StorageMigration) -> P,
    watched: Parts<P>,
    is_behind: bool,
}

impl<P: Clone + PartialEq + Send + Sync + 'static> WatchSnapshot<P> {
    /// Takes the snapshot, and has the reconciler woken once the watch differs from it.
    pub fn take(
        watch: &Watch<StorageMigration>,
        part: fn(&StorageMigration) -> P,
        wake_tasks: &mut WakeTasks,
    ) -> Self {
        let watched = parts(&watch.store(), part);
        let (watch, seen) = (watch.clone(), watched.clone());
        let changed = async move { watch.until(|store| parts(store, part) != seen).await };
        wake_tasks.when(changed, Trigger::related("StorageMigration"));
        Self { part, watched, is_behind: false }
    }

    /// Notes what the pass read from the API server.
    pub fn listed(&mut self, listing: &Listing) {
        let entry = |migration: &StorageMigration| {
            let is_readable = listing.is_readable(migration);
            (migration.uid().unwrap_or_default(), (is_readable, (self.part)(migration)))
        };
        let listed: Parts<P> = listing.all.iter().map(entry).collect();
        self.is_behind |= listed != self.watched;
    }

    /// Notes that the pass created a migration, or found one that it had not listed.
    pub fn created(&mut self) {
        self.is_behind = true;
    }

    /// How soon to repeat the pass even if the watch stays silent.
    pub fn recheck(&self) -> Option<Duration> {
        self.is_behind.then_some(RECHECK)
    }
}

fn parts<P>(store: &Store<StorageMigration>, part: fn(&StorageMigration) -> P) -> Parts<P> {
    let entry = |migration: &StorageMigration, is_readable| {
        (migration.uid().unwrap_or_default(), (is_readable, part(migration)))
    };
    let readable = store.all().map(|migration| entry(migration, true));
    readable.chain(store.remains().map(|migration| entry(migration, false))).collect()
}
