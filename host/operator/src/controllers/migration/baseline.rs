//! Waiting for the next change, after a pass that read migrations from the API server.
//!
//! A watch shows only the latest state, so it may never show one that a pass read: a migration that
//! was created and soon deleted, or an edit that was undone. To wait for the watch alone would then
//! be to wait for ever.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use kube::ResourceExt;
use trimtab_api::StorageMigration;
use trimtab_runtime::{
    backoff,
    watch::{Watch, store::Store},
};

/// How soon a pass is repeated if it knew more than the watch, and the watch stays silent.
const RECHECK: Duration = Duration::from_secs(2);

/// By UID: whether the migration can be read, and the part of it that matters.
type Parts<P> = BTreeMap<String, (bool, P)>;

/// The part of each migration that matters to a pass, as the watch had it when the pass began.
pub struct Baseline<P> {
    part: fn(&StorageMigration) -> P,
    watched: Parts<P>,
    is_behind: bool,
}

impl<P: PartialEq> Baseline<P> {
    pub fn take(watch: &Watch<StorageMigration>, part: fn(&StorageMigration) -> P) -> Self {
        let watched = parts(&watch.store(), part);
        Self { part, watched, is_behind: false }
    }

    /// Notes what the pass read from the API server.
    pub fn listed(&mut self, live: &[StorageMigration], unreadable: &HashSet<String>) {
        let entry = |migration: &StorageMigration| {
            let uid = migration.uid().unwrap_or_default();
            let is_readable = !unreadable.contains(&uid);
            (uid, (is_readable, (self.part)(migration)))
        };
        let listed: Parts<P> = live.iter().map(entry).collect();
        self.is_behind |= listed != self.watched;
    }

    /// Notes that the pass created a migration, or found one that it had not listed.
    pub fn created(&mut self) {
        self.is_behind = true;
    }

    /// Ends when another pass is due.
    pub async fn outdated(&self, watch: &Watch<StorageMigration>) {
        let has_changed = |store: &Store<StorageMigration>| parts(store, self.part) != self.watched;
        tokio::select! {
            () = watch.until(has_changed) => {}
            () = backoff::sleep(self.is_behind.then_some(RECHECK)) => {}
        }
    }
}

fn parts<P>(store: &Store<StorageMigration>, part: fn(&StorageMigration) -> P) -> Parts<P> {
    let entry = |migration: &StorageMigration, is_readable| {
        (migration.uid().unwrap_or_default(), (is_readable, part(migration)))
    };
    let readable = store.all().map(|migration| entry(migration, true));
    readable.chain(store.remains().map(|migration| entry(migration, false))).collect()
}
