//! Every way in which a rollout stands still, and what each does to the deadline.
//!
//! The clock follows the pods, not the plugin: no answer, and no lack of one, hides a broken pod.

use trimtab_api::{Reason, rollout::Phase};

use super::{Planner, deadline};
use crate::{Cause, conditions::Health, rollout::pods::PodList};

impl Planner<'_> {
    /// Follows `spec.paused`, which stops the deadline.
    pub(super) fn pause(&mut self) {
        deadline::stop(&mut self.plan.status.record, self.members.now);
        self.show(
            Phase::Paused,
            Health::Reconciling,
            &Cause::new(Reason::Paused, "spec.paused is set"),
        );
    }

    /// Releases nothing, for a `cause` other than the released pods. If one of those is unavailable
    /// all the same, it is named first and the deadline runs.
    pub(super) fn wait(&mut self, health: Health, cause: &Cause) {
        let now = self.members.now;
        self.note_progress();
        let awaited = if self.method.is_obstructed(self) { None } else { self.awaited_pod() };
        let Some(pod) = awaited else {
            let (members, seconds) = (self.members, self.rollout.spec.progress_deadline_seconds);
            let working = self.working_pods().filter_map(|index| members.pods.get(&index));
            let calm_since = working.filter_map(|pod| members.available_since(pod)).max();
            let wake_at = deadline::rest(&mut self.plan.status.record, now, calm_since, seconds);
            self.plan.wake_by(wake_at);
            return self.show(Phase::Progressing, health, cause);
        };

        let cause =
            Cause::new(cause.reason.clone(), format!("waiting for {pod}; {}", cause.message));
        // The user's plan tolerates this pod, and asks for a person's word next.
        if self.method.is_batch_done(self) && self.is_at_approval_point() {
            deadline::stop(&mut self.plan.status.record, now);
            return self.show(Phase::Progressing, health, &cause);
        }
        self.run_deadline(health, &cause);
    }

    /// The pods that have the revision and are not available.
    pub(super) fn broken_pods(&self) -> Option<PodList> {
        let members = self.members;
        let updated = self.updated().into_iter().rev();
        let broken: Vec<u32> = updated.filter(|index| !members.is_available_at(*index)).collect();
        (!broken.is_empty()).then(|| PodList::described(members, &broken))
    }

    /// The released pods to name in a message: the broken ones, or else the next to be replaced.
    pub(super) fn awaited_pod(&self) -> Option<String> {
        if let Some(broken) = self.broken_pods() {
            return Some(broken.to_string());
        }
        self.method.next_awaited(self)
    }

    /// Positions with a pod that is updated *and* available. An old pod proves nothing.
    fn working_pods(&self) -> impl Iterator<Item = u32> {
        self.updated().into_iter().filter(|index| self.members.is_available_at(*index))
    }

    /// Restarts the deadline if more pods work than at any time since the latest release.
    fn note_progress(&mut self) {
        let working = self.working_pods().count() as i32;
        let record = &mut self.plan.status.record;
        if working > record.most_available {
            record.most_available = working;
            deadline::restart(record);
        }
    }

    /// Waits for pods, and fails the revision if that has taken too long.
    pub(super) fn run_deadline(&mut self, health: Health, cause: &Cause) {
        self.plan.status.phase = Phase::Progressing;
        self.note_progress();
        let (now, seconds) = (self.members.now, self.rollout.spec.progress_deadline_seconds);
        let is_let_go = self.method.is_let_go(self);
        let record = &mut self.plan.status.record;
        // Pods are not late for a release that has not reached them, as when the host was killed.
        if is_let_go {
            // A pod that is ready in time must not fail for the wait that the set asks of it.
            let expires = deadline::run(record, now, seconds)
                .plus_seconds(self.members.set.min_ready_seconds());
            if expires <= now {
                let message = format!("no progress for {seconds} seconds; {}", cause.message);
                return self.fail(&Cause::new(Reason::ProgressDeadlineExceeded, message));
            }
            self.plan.wake_by(Some(expires));
        } else {
            deadline::stop(record, now);
        }
        self.show(Phase::Progressing, health, cause);
    }
}
