//! What one plan is made from, whether it came from the watches or from the API server.

use std::sync::Arc;

use trimtab_api::BatchRollout;
use trimtab_decision::Timestamp;

use super::{
    budget::Budgets,
    checks::Tally,
    jobs::JobReading,
    nodes::Nodes,
    plan::{self, RolloutPlan},
    pods::{Members, Pod},
    workload::Workload,
};
use crate::Cause;

/// A rollout and all that bears on it.
pub struct ObservedRollout {
    pub rollout: Arc<BatchRollout>,
    /// The rollouts that name the same workload, this one included.
    pub siblings: Vec<Arc<BatchRollout>>,
    pub set: Option<Arc<Workload>>,
    /// The set's pods, and perhaps others.
    pub pods: Vec<Arc<Pod>>,
    pub budgets: Budgets,
    /// They are read only under the method Evict.
    pub nodes: Nodes,
    /// Why nothing may be planned, if the set or one of its pods exists and cannot be parsed.
    pub unreadable: Option<Cause>,
}

/// What a pass has learnt besides its [`ObservedRollout`], from sources that depend on the status.
#[derive(Clone, Debug, Default)]
pub struct Readings {
    /// The checks that an earlier plan asked to have sampled.
    pub tallies: Vec<Tally>,
    /// The Job of `status.hook`, while that has no result.
    pub job: Option<JobReading>,
    /// Which are gone of the ConfigMaps that only the old revision requires. None if it has no such.
    pub missing_config_maps: Option<Result<Vec<String>, Cause>>,
    /// The latest eviction, if the API server refused it.
    pub refusal: Option<Refusal>,
    /// The number by which `kubectl rollout undo` knows `status.currentRevision`.
    pub undo_to: Option<i64>,
    /// Whether a workload that is missing shares its name with a Deployment.
    pub is_deployment: bool,
}

/// An eviction that did not go through.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The pod's UID.
    pub uid: String,
    pub cause: Cause,
    /// Whether it has been repeated often enough to report. A budget's status lags for a moment.
    pub is_lasting: bool,
    /// Whether the backoff is over.
    pub may_retry: bool,
}

impl ObservedRollout {
    /// The set and its pods. A set that is being deleted counts as gone.
    pub fn members(&self, now: Timestamp) -> Option<Members<'_>> {
        let set = self.set.as_deref().filter(|set| set.metadata.deletion_timestamp.is_none())?;
        let pods = self.pods.iter().map(Arc::as_ref);
        if self.rollout.spec.evicts() {
            return Some(Members::by_eviction(&self.rollout, set, pods, Some(&self.nodes), now));
        }
        Some(Members::new(set, pods, now))
    }

    /// The plan of a rollout that may not govern its set, or None if it may.
    pub fn refusal(&self, members: &Members) -> Option<RolloutPlan> {
        let siblings = self.siblings.iter().map(Arc::as_ref);
        plan::refusal(&self.rollout, members.set, siblings, members.now)
    }
}
