//! Which passes can wait, because they would only say that a batch has come a little further.
//!
//! Each pod that is replaced causes several passes, and each request lists every pod. Asking and
//! reporting at all of them would cost the square of the set's size.

use std::{collections::BTreeSet, time::Duration};

use trimtab_api::rollout::RolloutStatus;
use trimtab_decision::{Checked, Timestamp, batch::Batch};

use super::{
    observed::{ObservedRollout, Readings},
    plan::{self, PlanStep},
    writes,
};

const INTERVAL_FOR_EACH_POD: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// Every pod waits for these on its way up.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// The plugin's latest answer, and as much of what it was about as tells whether to ask again.
pub struct LatestAnswer {
    answer: Checked<Batch>,
    /// The rollout's resourceVersion, once the status from this answer was saved.
    rollout_version: Option<String>,
    replicas: i32,
    troubles: Troubles,
}

/// The name, restarts and waiting reason of each pod that has restarted or cannot start.
type Troubles = BTreeSet<(Option<String>, u32, Option<String>)>;

fn troubles(observed: &ObservedRollout) -> Troubles {
    let mut troubles = Troubles::new();
    for pod in &observed.pods {
        let reason = pod.waiting_reason().filter(|reason| !STARTING.contains(&reason.as_str()));
        if pod.restarts() > 0 || reason.is_some() {
            troubles.insert((pod.metadata.name.clone(), pod.restarts(), reason.cloned()));
        }
    }
    troubles
}

impl LatestAnswer {
    /// `observed` is what the answer was about, with the rollout as it was saved afterwards.
    pub fn new(observed: &ObservedRollout, answer: Checked<Batch>) -> Self {
        Self {
            answer,
            rollout_version: observed.rollout.metadata.resource_version.clone(),
            replicas: observed.rollout.status.as_ref().map_or(0, |status| status.replicas),
            troubles: troubles(observed),
        }
    }

    /// For how long after this answer passes can wait.
    pub fn interval(&self) -> Duration {
        LONGEST_INTERVAL.min(INTERVAL_FOR_EACH_POD * self.replicas.unsigned_abs())
    }

    /// Whether a pass can wait. It can in the middle of a batch, if no pod is in new trouble and this
    /// answer would lead to no write but that of new counts. Nothing is ever done on that answer.
    pub fn lets_pass_wait(
        &self,
        observed: &ObservedRollout,
        readings: &Readings,
        now: Timestamp,
    ) -> bool {
        let rollout = &*observed.rollout;
        let (Some(stored), Some(members)) = (&rollout.status, observed.members(now)) else {
            return false;
        };
        // The answer's positions mean nothing in a set of another size.
        let is_as_asked = rollout.metadata.resource_version == self.rollout_version
            && members.replicas().cast_signed() == self.replicas
            && observed.unreadable.is_none()
            && observed.refusal(&members).is_none()
            && troubles(observed).is_subset(&self.troubles);
        if !is_as_asked {
            return false;
        }
        let PlanStep::Ask(planner) = plan::begin(rollout, &members, &observed.budgets, readings)
        else {
            return false;
        };
        if planner.is_batch_done() {
            return false;
        }
        let plan = planner.advance(stored.decided_by.clone(), Ok(&self.answer));
        !writes::is_consequential(observed, &plan)
            && plan.evict.is_empty()
            && plan.unwanted_job(rollout, readings).is_none()
            && plan.wake_at.is_none_or(|time| time > now)
            && without_counts(plan.status) == without_counts(stored.clone())
    }
}

/// A status without what moves with every pod.
fn without_counts(mut status: RolloutStatus) -> RolloutStatus {
    (status.updated_available, status.available_replicas) = (0, None);
    let record = &mut status.record;
    (record.most_available, record.waited_seconds, record.waiting_since) = (0, 0, None);
    for condition in &mut status.conditions {
        condition.message.clear();
    }
    status
}
