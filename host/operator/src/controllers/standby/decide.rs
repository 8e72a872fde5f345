//! Asks the plugin about each object of the source, and keeps what its answers rest on.

use trimtab_api::Standby;
use trimtab_decision::placement::StandbyPlacement;
use trimtab_plan::standby::{placing::Placer, source::Collection, sync::Placements};
use trimtab_policy::{Decider, Evaluation, Policies, PolicySnapshot, Subject};
use trimtab_runtime::error::ReconcileError;

/// The evaluations of one sync that gave an answer.
pub struct Answers(Vec<Evaluation<StandbyPlacement>>);

/// Settles what becomes of each object of the collection.
pub async fn place(
    decider: &Decider<StandbyPlacement>,
    standby: &Standby,
    collection: &Collection,
) -> (Placements, Answers) {
    let mut placer = Placer::new(standby, collection);
    let (mut decided_by, mut was_always_asked, mut answered) = (None, true, Vec::new());
    while let Some((question, request)) = placer.next_question() {
        let mut subject = Subject::of(standby);
        subject.about.object = question.identity.to_string();
        let evaluation = decider.decide(subject, request).await;

        placer.record_answer(question, evaluation.answer.as_ref());
        decided_by.clone_from(&evaluation.by);
        was_always_asked &= evaluation.was_asked();
        if evaluation.answer.is_ok() {
            answered.push(evaluation);
        }
    }
    decider.report_all_asked();
    (Placements { dispositions: placer.finish(), decided_by, was_always_asked }, Answers(answered))
}

impl Answers {
    /// Fails as stale unless the API server still has the policy and references behind every answer.
    pub async fn confirm(&self, policies: &Policies) -> Result<(), ReconcileError> {
        // One snapshot serves all the answers of a revision. A canary makes two revisions.
        let mut snapshots: Vec<PolicySnapshot> = Vec::new();
        for evaluation in &self.0 {
            if snapshots.iter().any(|snapshot| snapshot.supports(evaluation)) {
                continue;
            }
            let snapshot = policies.read_snapshot(evaluation).await?;
            if !snapshot.supports(evaluation) {
                return Err(ReconcileError::Stale);
            }
            snapshots.push(snapshot);
        }
        Ok(())
    }
}
