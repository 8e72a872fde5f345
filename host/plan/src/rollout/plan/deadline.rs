//! The progress deadline: a stopwatch kept in the status.

use trimtab_api::rollout::Record;
use trimtab_decision::Timestamp;

use crate::time;

/// Stops the clock, and forgets the time spent.
pub fn restart(record: &mut Record) {
    (record.waited_seconds, record.waiting_since) = (0, None);
}

/// Stops the clock, and keeps the time spent.
pub fn stop(record: &mut Record, now: Timestamp) {
    if let Some(since) = record.waiting_since.take() {
        let waited = now.seconds_since(time::timestamp(&since)).max(0);
        record.waited_seconds = record.waited_seconds.saturating_add(waited);
    }
}

/// Stops the clock while every released pod is available, the last of them since `calm_since`.
///
/// A crash-looping pod is ready now and then, so the time spent is forgotten only once the calm has
/// lasted a whole deadline. It returns when that will be.
pub fn rest(
    record: &mut Record,
    now: Timestamp,
    calm_since: Option<Timestamp>,
    deadline_seconds: i32,
) -> Option<Timestamp> {
    stop(record, now);
    let forgiven_at = calm_since.map(|since| since.plus_seconds(deadline_seconds.into()));
    if record.waited_seconds == 0 || forgiven_at.is_none_or(|time| time <= now) {
        restart(record);
        return None;
    }
    forgiven_at
}

/// Keeps the clock running, and returns when it runs out.
pub fn run(record: &mut Record, now: Timestamp, deadline_seconds: i32) -> Timestamp {
    let since = time::timestamp(record.waiting_since.get_or_insert_with(|| time::time(now)));
    // `since` is rounded down, so one more second keeps the deadline from coming early.
    since.plus_seconds((i64::from(deadline_seconds) + 1).saturating_sub(record.waited_seconds))
}
