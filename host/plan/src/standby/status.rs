//! What a Standby's status says of a sync, and when the next one is due.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use trimtab_api::{
    Reason, Standby,
    standby::{Problem, StandbyStatus},
};
use trimtab_decision::{Timestamp, text};

use crate::{
    Cause,
    conditions::{Conditions, Health},
};

/// How many failures, conflicts or gaps are stored.
pub(super) const PROBLEMS_NAMED: usize = 50;
const PROBLEM_BYTES: usize = 1024;
/// The longest time between syncs while a Standby is not Ready.
const RETRY: Duration = Duration::from_secs(10);

/// How a sync went.
#[derive(Clone, Debug, PartialEq)]
pub struct SyncReport {
    status: StandbyStatus,
    health: Health,
    cause: Cause,
    /// Whether the sync listed everything and had no failure. Conflicts are not failures.
    pub is_complete: bool,
}

impl SyncReport {
    /// For a sync that ran to its end, with its counts and problems in `status`.
    pub(super) fn finished(mut status: StandbyStatus) -> Self {
        let (failures, conflicts) = (status.failures.len(), status.conflicts.len());
        status.failures.truncate(PROBLEMS_NAMED);
        status.conflicts.truncate(PROBLEMS_NAMED);
        let (health, cause) = match status.failures.first().or(status.conflicts.first()) {
            Some(Problem { object, reason, message }) => {
                let totals = format!("{failures} failed and {conflicts} in conflict in all");
                let message = format!("{object}: {message} ({totals})");
                (Health::Stalled, Cause::new(reason.as_str().into(), message))
            }
            None => {
                (Health::Ready, Cause::new(Reason::Synced, "the standby is dormant and up to date"))
            }
        };
        Self { status, health, cause, is_complete: failures == 0 }
    }

    /// For a sync that stopped early. The counts and problems of the last one stay.
    pub fn stopped(standby: &Standby, cause: Cause) -> Self {
        let status = standby.status.clone().unwrap_or_default();
        Self { status, health: Health::Stalled, cause, is_complete: false }
    }

    /// For a standby that is not dormant, and so is not synced.
    pub fn activated(standby: &Standby) -> Self {
        let message =
            "the standby is active, so nothing is written to it until `trimtab standby deactivate`";
        Self::stopped(standby, Cause::new(Reason::Activated, message))
    }

    /// How long to wait before the next sync, if nothing changes.
    pub fn next_sync_in(&self, standby: &Standby) -> Duration {
        let interval = Duration::from_secs(standby.spec.interval_seconds.unsigned_abs().into());
        if self.health == Health::Ready { interval } else { interval.min(RETRY) }
    }

    /// The status that `standby` should have. `last_complete` is when the latest complete sync began.
    pub fn into_status(
        self,
        standby: &Standby,
        last_complete: Option<Time>,
        now: Timestamp,
    ) -> StandbyStatus {
        let (mut status, generation) = (self.status, standby.metadata.generation);
        status.observed_generation = generation;
        Conditions { list: &mut status.conditions, generation, now }
            .set_health(self.health, &self.cause);
        // The time alone is not worth a write.
        if standby.status.as_ref() != Some(&status) {
            status.last_complete_sync = last_complete;
        }
        status
    }
}

/// Lists a problem with `object` under the status's conflicts or its failures.
pub(super) fn note(status: &mut StandbyStatus, object: &impl ToString, cause: &Cause) {
    let list =
        if cause.reason == Reason::Conflict { &mut status.conflicts } else { &mut status.failures };
    list.push(Problem {
        object: text::printable(&object.to_string()).into(),
        reason: cause.reason.to_string(),
        message: text::cut(&cause.message, PROBLEM_BYTES).into(),
    });
}
