//! What a sync's problems come to in the status.

use trimtab_api::{
    Reason,
    standby::{Problem, StandbyStatus},
};
use trimtab_decision::text;
use trimtab_plan::{Cause, conditions::Health};

pub const PROBLEMS_NAMED: usize = 50;
const PROBLEM_BYTES: usize = 1024;

pub fn note(status: &mut StandbyStatus, object: impl ToString, Cause { reason, message }: Cause) {
    let list =
        if reason == Reason::Conflict { &mut status.conflicts } else { &mut status.failures };
    list.push(Problem {
        object: text::printable(&object.to_string()).into(),
        reason: reason.to_string(),
        message: text::cut(&message, PROBLEM_BYTES).into(),
    });
}

pub fn summarize(status: &mut StandbyStatus) -> (Health, Cause) {
    let (failures, conflicts) = (status.failures.len(), status.conflicts.len());
    status.failures.truncate(PROBLEMS_NAMED);
    status.conflicts.truncate(PROBLEMS_NAMED);
    match status.failures.first().or(status.conflicts.first()) {
        Some(Problem { object, reason, message }) => (
            Health::Stalled,
            Cause::new(
                reason.as_str().into(),
                format!(
                    "{object}: {message} ({failures} failed and {conflicts} in conflict in all)"
                ),
            ),
        ),
        None => {
            (Health::Ready, Cause::new(Reason::Synced, "the standby is dormant and up to date"))
        }
    }
}
