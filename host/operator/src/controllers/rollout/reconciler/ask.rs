//! Builds a rollout's request, and asks its plugins.

use kube::ResourceExt;
use trimtab_decision::{
    Timestamp,
    batch::{self, Batch},
};
use trimtab_plan::rollout::{
    observed::{ObservedRollout, Readings},
    plan::Planner,
    pods::Members,
    request,
};
use trimtab_policy::{Evaluation, Subject};
use trimtab_runtime::{clock, error::ReconcileError};

use super::RolloutReconciler;
use crate::controllers::rollout::observe;

/// All that an answer follows from. A plugin is pure, so the same question needs no second call.
#[derive(PartialEq)]
struct Question {
    subject: Subject,
    request: batch::Request,
    now: Timestamp,
    /// How often the rollout's policies and their inputs had changed.
    policy_changes: u64,
}

pub(super) struct Asked {
    question: Question,
    pub evaluation: Evaluation<Batch>,
}

impl RolloutReconciler {
    /// `earlier` is what this pass has asked already, if anything.
    pub(super) async fn decide(
        &mut self,
        observed: &ObservedRollout,
        members: &Members<'_>,
        planner: &Planner<'_>,
        earlier: Option<Asked>,
    ) -> Result<Asked, ReconcileError> {
        let (subject, request) = self.request(observed, members, planner).await?;
        let (now, policy_changes) = (clock::now(), self.decider.changes());
        let question = Question { subject, request, now, policy_changes };
        if let Some(earlier) = earlier
            && earlier.question == question
            && earlier.evaluation.answer.is_ok()
        {
            return Ok(earlier);
        }
        self.gate_has_request = true;
        let (subject, request) = (question.subject.clone(), question.request.clone());
        tokio::select! {
            evaluation = self.decider.decide(subject, request) => Ok(Asked { question, evaluation }),
            // A slow plugin must not delay the hold that a new template needs.
            () = observe::newer_spec(&self.context, members.set) => Err(ReconcileError::Stale),
        }
    }

    /// Rebuilds, for the gate, the last request of a rollout that ended under an earlier host.
    pub(super) async fn recall_last_request(&mut self, observed: &ObservedRollout) {
        let status = observed.rollout.status.as_ref();
        if self.gate_has_request || status.is_none_or(|status| status.decided_by.is_none()) {
            return;
        }
        let Some(members) = observed.members(clock::now()) else { return };
        let readings = Readings::default();
        let planner = Planner::new(&observed.rollout, &members, &observed.budgets, &readings);
        // The rollout itself needs nothing from this, so a failure only leaves it for the next pass.
        if let Ok((subject, mut request)) = self.request(observed, &members, &planner).await {
            // The set may have been scaled down since.
            request.released = request.released.min(request.replicas);
            self.decider.recall(subject, request);
            self.gate_has_request = true;
        }
    }

    async fn request(
        &mut self,
        observed: &ObservedRollout,
        members: &Members<'_>,
        planner: &Planner<'_>,
    ) -> Result<(Subject, batch::Request), ReconcileError> {
        let (context, rollout) = (&self.context, &*observed.rollout);
        let namespace = rollout.namespace().unwrap_or_default();
        let namespace_labels = observe::namespace_labels(context, &namespace).await?;
        let zone_of = observe::zones(context).await?;
        let previous = planner.status().previous_revision.as_ref();
        let previous = previous.map(|revision| members.set.name_of_revision(revision));
        let images = self.previous.images(&context.client, &namespace, previous.as_deref()).await?;
        let request = request::build(rollout, members, planner, &observed.nodes, images, zone_of);
        let variables = request::variables(&request, members);
        Ok((Subject { namespace_labels, variables, ..Subject::of(rollout) }, request))
    }
}
