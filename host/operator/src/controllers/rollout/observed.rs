//! What one plan is made from, whether it came from the watches or the API server.

use std::sync::Arc;

use trimtab_api::{BatchRollout, rollout::RolloutStatus};
use trimtab_plan::{
    Cause,
    rollout::{
        budget::Budgets,
        plan::{
            Plan, self,
        },
        pods::{Members, Pod},
        workload::Workload,
    },
};
use trimtab_runtime::clock;

pub struct Observed {
    pub rollout: Arc<BatchRollout>,
    pub siblings: Vec<Arc<BatchRollout>>,
    pub set: Option<Arc<Workload>>,
    pub pods: Vec<Arc<Pod>>,
    pub budgets: Budgets,
    /// The set, or a pod of it, that exists and is not among those above.
    pub unreadable: Option<Cause>,
}

impl Observed {
    pub fn members(&self) -> Option<Members<'_>> {
        let set = self.set.as_deref().filter(|set| set.metadata.deletion_timestamp.is_none())?;
        Some(Members::new(set, self.pods.iter().map(Arc::as_ref), clock::now()))
    }

    pub fn refusal(&self, set: &Workload) -> Option<Plan> {
        plan::refusal(&self.rollout, set, self.siblings.iter().map(Arc::as_ref), clock::now())
    }

    /// Whether the plan does more than report, so that it must not rest on watches, which lag.
    pub fn is_consequential(&self, plan: &Plan) -> bool {
        let course = |s: &RolloutStatus| {
            (
                s.phase,
                s.revision.clone(),
                s.claim.clone(),
                s.record.first_targets.len(),
                s.escaped_pods.len(),
            )
        };
        plan.follows_plugin
            || !plan.delete.is_empty()
            || self.set.as_ref().is_some_and(|set| self.needs_write(set, plan.partition))
            || course(&plan.status) != course(&self.rollout.status.clone().unwrap_or_default())
    }

    pub fn needs_write(&self, set: &Workload, partition: Option<i32>) -> bool {
        partition.is_some()
            && (partition != set.partition() || set.claim() != self.rollout.metadata.uid.as_ref())
    }
}
