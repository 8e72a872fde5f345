//! How a migration's cursor and counters move.
//!
//! ```text
//! Settling ──► Listing ──► Mending ──► Finishing
//!                 ▲│         ▲│
//!                 │▼         │▼
//!                 └── Retrying ──► Failed
//! ```

use std::time::Duration;

use trimtab_api::{
    Reason,
    migration::{CrdGuard, Cursor, Failure, MigrationStatus, Stage},
};
use trimtab_decision::Timestamp;

use crate::{Cause, time};

/// How many failures the status names.
const FAILURES_IN_STATUS: usize = 100;
/// More are remembered in memory, to retry them without listing everything again.
const FAILURES_IN_MEMORY: usize = 10_000;
/// A refusal rarely passes, so it gets few tries.
const FEWEST_ATTEMPTS: i32 = 3;

/// Whether everything rewritten under `then` is still in the storage version of `now`.
///
/// One generation later, the CRD was edited once, and we can see how. Two or more could hide a
/// switch of the storage version and back.
pub fn guard_stands(then: Option<&CrdGuard>, now: Option<&CrdGuard>) -> bool {
    match (then, now) {
        (Some(then), Some(now)) => {
            then.uid == now.uid
                && then.storage_version == now.storage_version
                && matches!(now.generation.checked_sub(then.generation), Some(0 | 1))
        }
        (then, now) => then.is_none() && now.is_none(),
    }
}

/// The wait after attempt number `attempt`.
pub fn retry_delay(attempt: i32) -> Duration {
    Duration::from_secs((1 << (attempt.clamp(1, 5) - 1)).min(10))
}

/// Whether objects have failed for long enough. A failure that may pass gets the whole `retry_window`.
pub fn should_give_up(cursor: &Cursor, retry_window: Duration, now: Timestamp) -> bool {
    let waited =
        cursor.failing_since.as_ref().map_or(0, |since| now.seconds_since(time::timestamp(since)));
    cursor.attempt >= FEWEST_ATTEMPTS
        && (!cursor.transient_failures || waited as f64 >= retry_window.as_secs_f64())
}

/// Such as `1 object` or `2 objects`.
pub fn objects(count: i64) -> String {
    format!("{count} object{}", if count == 1 { "" } else { "s" })
}

/// Counts the objects that failed, and names the first. `predicate` says what becomes of them.
pub fn refusals(status: &MigrationStatus, predicate: &str) -> Cause {
    let mut message = format!("{} in status.failures {predicate}", objects(status.failed));
    if let Some(first) = status.failures.first() {
        message += &format!("; {}: {}", first.name, first.message);
    }
    Cause::new(Reason::ObjectsRefused, message)
}

/// What came of rewriting one batch of objects.
#[derive(Debug, Default)]
pub struct Tally {
    /// The objects that were changed, unchanged or gone.
    pub done: i64,
    pub changed: i64,
    pub unchanged: i64,
    pub failures: Vec<Failure>,
    /// Whether any of the failures may pass by itself.
    pub transient: bool,
}

/// A running migration's status, with the failures that do not fit in it.
pub struct Progress<'a> {
    pub status: &'a mut MigrationStatus,
    pub backlog: &'a mut Vec<Failure>,
    pub now: Timestamp,
}

impl Progress<'_> {
    pub fn cursor(&mut self) -> &mut Cursor {
        self.status.cursor.get_or_insert_default()
    }

    /// Starts from nothing, for the CRD as `crd` describes it.
    pub fn begin_run(&mut self, crd: Option<CrdGuard>) {
        let run = self.cursor().run.saturating_add(1);
        *self.cursor() =
            Cursor { stage: Stage::Settling, run, attempt: 1, crd, ..Cursor::default() };
        self.status.total = None;
        self.forget_counts();
    }

    /// Starts the listing again within the same run.
    pub fn list_from_the_start(&mut self) {
        (self.cursor().stage, self.cursor().continue_token) = (Stage::Listing, None);
        self.forget_counts();
    }

    /// Counts a page of the listing. `next` and `remaining` are the API server's word on what follows it.
    pub fn finish_page(&mut self, tally: Tally, next: Option<String>, remaining: Option<i64>) {
        self.count(tally);
        let seen = self.status.rewritten.saturating_add(self.status.failed);
        self.status.total = match (&next, remaining) {
            (None, _) => Some(seen),
            (_, Some(remaining)) => Some(seen.saturating_add(remaining)),
            (_, None) => self.status.total.map(|total| total.max(seen)),
        };
        if next.is_none() {
            self.end_attempt();
        }
        self.cursor().continue_token = next;
    }

    /// Counts a page of the second listing, which mends `managedFields`. Its objects were counted in the
    /// first, so only a failure changes the counts.
    pub fn finish_mending_page(&mut self, tally: Tally, next: Option<String>) {
        let done = -(tally.failures.len() as i64).min(self.status.rewritten);
        // Such an object is counted again when it is retried.
        let changed = done.max(-self.status.changed);
        let unchanged = (done - changed).max(-self.status.unchanged);
        self.count(Tally { done, changed, unchanged, ..tally });
        if next.is_none() {
            self.end_attempt();
        }
        self.cursor().continue_token = next;
    }

    /// Every object that failed, unless some are forgotten.
    pub fn all_failures(&self) -> Option<&[Failure]> {
        let known = [&self.status.failures, &*self.backlog];
        let whole =
            known.into_iter().find(|list| i64::try_from(list.len()) == Ok(self.status.failed));
        whole.map(Vec::as_slice)
    }

    pub fn next_attempt(&mut self) {
        self.cursor().attempt = self.cursor().attempt.saturating_add(1);
    }

    /// Counts what came of trying [`Self::all_failures`] again.
    pub fn finish_retry(&mut self, tally: Tally) {
        self.next_attempt();
        self.forget_failures();
        self.count(tally);
        self.end_attempt();
    }

    fn count(&mut self, mut tally: Tally) {
        tally.failures.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        self.cursor().transient_failures |= tally.transient;
        self.status.rewritten = self.status.rewritten.saturating_add(tally.done);
        self.status.changed = self.status.changed.saturating_add(tally.changed);
        self.status.unchanged = self.status.unchanged.saturating_add(tally.unchanged);
        self.status.failed = self.status.failed.saturating_add(tally.failures.len() as i64);
        self.status.failures.extend_from_slice(&tally.failures);
        self.status.failures.truncate(FAILURES_IN_STATUS);
        self.backlog.extend(tally.failures);
        self.backlog.truncate(FAILURES_IN_MEMORY);
    }

    /// Moves on to the stage that follows, once every object has been tried.
    fn end_attempt(&mut self) {
        let (has_failures, now) = (self.status.failed > 0, self.now);
        let cursor = self.cursor();
        cursor.stage = if has_failures {
            cursor.failing_since.get_or_insert(time::time(now));
            Stage::Retrying
        } else if cursor.crd.is_some() && cursor.stage != Stage::Mending {
            Stage::Mending
        } else {
            Stage::Finishing
        };
    }

    fn forget_counts(&mut self) {
        (self.status.rewritten, self.status.changed, self.status.unchanged) = (0, 0, 0);
        self.forget_failures();
    }

    fn forget_failures(&mut self) {
        self.cursor().transient_failures = false;
        self.status.failed = 0;
        self.status.failures.clear();
        self.backlog.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_stands_through_one_visible_edit_only() {
        let guard = |uid: &str, version: &str, generation| CrdGuard {
            uid: uid.into(),
            storage_version: version.into(),
            generation,
        };
        let then = guard("a", "v2", 5);
        for (now, stands) in [
            (Some(guard("a", "v2", 5)), true),
            (Some(guard("a", "v2", 6)), true),
            (Some(guard("a", "v2", 7)), false),
            (Some(guard("a", "v3", 6)), false),
            (Some(guard("b", "v2", 5)), false),
            (None, false),
        ] {
            assert_eq!(guard_stands(Some(&then), now.as_ref()), stands, "{now:?}");
        }
        assert!(guard_stands(None, None) && !guard_stands(None, Some(&then)));
    }

    #[test]
    fn an_outage_is_retried_for_longer_than_a_refusal() {
        let gives_up = |attempt, transient_failures, seconds| {
            let failing_since = Some(time::time(Timestamp(0)));
            let cursor = Cursor { attempt, transient_failures, failing_since, ..Cursor::default() };
            should_give_up(&cursor, Duration::from_secs(95), Timestamp(seconds))
        };
        assert!(!gives_up(2, false, 1000) && gives_up(3, false, 3));
        assert!(!gives_up(12, true, 94) && gives_up(3, true, 95));
    }

    #[test]
    fn failures_beyond_the_status_are_never_taken_for_done() {
        let (mut status, mut backlog) = Default::default();
        let mut progress =
            Progress { status: &mut status, backlog: &mut backlog, now: Timestamp(0) };
        let failures = vec![Failure::default(); 150];
        progress.finish_page(Tally { done: 50, failures, ..Tally::default() }, None, None);
        assert_eq!(progress.cursor().stage, Stage::Retrying);
        assert_eq!((progress.status.failures.len(), progress.status.total), (100, Some(200)));
        assert_eq!(progress.all_failures().map(<[_]>::len), Some(150));

        // As after a restart.
        progress.backlog.clear();
        assert_eq!(progress.all_failures(), None);
    }
}
