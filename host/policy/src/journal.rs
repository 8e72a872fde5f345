//! Starts the journal, and makes each record that it loses visible.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use trimtab_engine::journal::Journal;
use trimtab_runtime::metrics::METRICS;

/// Records are lost in bursts, so the log tells of them no more often than this.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// None if the journal cannot be started. Decisions go on without it.
pub fn start(state_dir: PathBuf, max_bytes: u64) -> Option<Journal> {
    let last_warning: Mutex<Option<Instant>> = Mutex::default();
    let on_drop = move || {
        let total = METRICS.journal_dropped.inc() + 1;
        let mut last_warning = last_warning.lock();
        if last_warning.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) {
            *last_warning = Some(Instant::now());
            tracing::warn!(total, "the journal is dropping records; decisions go on without them");
        }
    };
    Journal::start_counting(state_dir, max_bytes, warn_of, on_drop).map_err(warn_of).ok()
}

fn warn_of(error: std::io::Error) {
    tracing::warn!(%error, "cannot write the journal; decisions go on without it");
}
