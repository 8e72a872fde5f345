//! Brings the status up to date with what people did: a new template, an abort or a retry.

use std::collections::BTreeMap;

use trimtab_api::{
    Reason,
    rollout::{ABORT, Phase, RETRY, Record, RolloutStatus},
};

use super::{Planner, deadline};
use crate::{
    Cause,
    rollout::{
        history,
        pods::{Members, Pod},
    },
    time,
};

/// What outlasts a revision, and even the workload.
pub fn lasting(record: Record) -> Record {
    let Record { handled_abort, handled_retry, hook_runs, succeeded, .. } = record;
    Record { handled_abort, handled_retry, hook_runs, succeeded, ..Record::default() }
}

fn commonest_revision<'a>(pods: impl Iterator<Item = &'a Pod>) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for pod in pods {
        *counts.entry(pod.revision()).or_default() += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(revision, _)| revision.into())
}

/// What a rollout that knows no better takes for the revision that last went out in full. A pod that
/// came later may be on one that failed.
fn oldest_working_revision(members: &Members) -> Option<String> {
    let working = members.pods.values().filter(|pod| members.is_available(pod));
    let oldest =
        working.min_by_key(|pod| (&pod.metadata.creation_timestamp, members.is_updated(pod)));
    oldest.map(|pod| pod.revision().into())
}

impl Planner<'_> {
    /// Starts over for a new revision. Pods decide whether there is work: after a revert the
    /// StatefulSet's two revisions are equal while pods still differ.
    pub(super) fn follow_revision(&mut self) {
        let (set, status) = (self.members.set, &mut self.plan.status);
        let evicts = self.rollout.spec.evicts();
        let outdated = self.members.outdated().next();
        let is_new = status.revision.as_deref() != Some(set.update_revision());
        let was_done = matches!(status.phase, Phase::Idle | Phase::Succeeded);
        // Under OnDelete, pods that appear on a revision which none has tried must still prove it.
        let has_first_pods = evicts
            && status.phase == Phase::Succeeded
            && !history::is_revert(status)
            && !self.members.pods.is_empty();
        let mut earlier_failure = None;
        if is_new || has_first_pods || (was_done && outdated.is_some()) {
            if status.revision.is_none() && outdated.is_some() {
                earlier_failure = history::latest_failure_of(status, set.update_revision());
            }
            let is_idle = status.revision.is_none() && self.members.is_uniform();
            let previous = if evicts {
                commonest_revision(self.members.outdated()).or(status.revision.clone())
            } else if !set.revisions_agree() {
                Some(set.current_revision().into())
            } else if let Some(pod) = outdated {
                Some(pod.revision().into())
            } else {
                status.revision.clone()
            };
            history::supersede(status, self.members.now);
            let old = std::mem::take(status);
            *status = RolloutStatus {
                phase: if is_idle { Phase::Idle } else { Phase::Progressing },
                revision: Some(set.update_revision().into()),
                current_revision: if evicts {
                    old.current_revision.or_else(|| oldest_working_revision(self.members))
                } else {
                    None
                },
                previous_revision: previous,
                started_at: (!is_idle).then(|| time::time(self.members.now)),
                claim: old.claim,
                conditions: old.conditions,
                history: old.history,
                record: lasting(old.record),
                ..RolloutStatus::default()
            };
        }
        status.record.template_hash = set.template().hash.clone();
        status.images = history::shown_images(&set.template().images);
        // Making a set again around its pods, as for larger disks, is no retry.
        if let Some(reason) = earlier_failure {
            self.fail(&Cause::new(reason, "it had failed before the set was made again"));
        }
    }

    /// Acts once on each new value of the retry and abort annotations, if it names this revision.
    pub(super) fn follow_commands(&mut self) {
        let (rollout, revision) = (self.rollout, self.members.set.update_revision());
        let is_commanded = |key, handled: &mut Option<String>| {
            let command = rollout.annotation(key);
            let is_new = std::mem::replace(handled, command.cloned()).as_ref() != command;
            is_new && command.is_some_and(|command| command.split('@').next() == Some(revision))
        };
        let record = &mut self.plan.status.record;
        let (retry, abort) = (
            is_commanded(RETRY, &mut record.handled_retry),
            is_commanded(ABORT, &mut record.handled_abort),
        );
        if retry && self.plan.status.phase == Phase::Failed {
            self.method.prepare_retry(self);
            let status = &mut self.plan.status;
            status.phase = Phase::Progressing;
            deadline::restart(&mut status.record);
            self.forget_checks();
            self.plan.status.hook = None;
        }
        if abort && self.plan.status.phase.is_active() {
            self.fail(&Cause::new(Reason::Aborted, "it was aborted by request"));
        }
    }
}
