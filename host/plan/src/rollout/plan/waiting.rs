//! Every way in which a rollout stands still, and what each does to the deadline.
//!
//! The clock follows the pods, not the plugin: no answer, and no lack of one, hides a broken pod.

use trimtab_api::{Reason, rollout::Phase};

use super::{Planner, deadline, floor};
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
        let awaited = if self.is_obstructed() { None } else { self.awaited_pod() };
        let Some(pod) = awaited else {
            let (members, seconds) = (self.members, self.rollout.spec.progress_deadline_seconds);
            let window = self.window();
            let working = window.working().filter_map(|index| members.pods.get(&index));
            let calm_since = working.filter_map(|pod| members.available_since(pod)).max();
            let wake_at = deadline::rest(&mut self.plan.status.record, now, calm_since, seconds);
            self.plan.wake_by(wake_at);
            return self.show(Phase::Progressing, health, cause);
        };

        let cause =
            Cause::new(cause.reason.clone(), format!("waiting for {pod}; {}", cause.message));
        // The user's plan tolerates this pod, and asks for a person's word next.
        if self.is_batch_done() && self.is_at_approval_point() {
            deadline::stop(&mut self.plan.status.record, now);
            return self.show(Phase::Progressing, health, &cause);
        }
        self.run_deadline(health, &cause);
    }

    /// Whether every released pod is available, on either revision, and Kubernetes goes no further
    /// because of pods that were not released. That is no fault of the revision.
    pub(super) fn is_obstructed(&self) -> bool {
        let (members, set) = (self.members, self.members.set);
        let is_available =
            |index| members.pods.get(&index).is_some_and(|pod| members.is_available(pod));
        if !(self.window().start..set.replicas()).all(is_available) || self.broken_pods().is_some()
        {
            return false;
        }
        let most_down = if set.is_ordered() { Some(1) } else { set.max_unavailable() };
        members.has_surplus || most_down.is_some_and(|most| members.unavailable().count >= most)
    }

    /// The pods that have the revision and are not available.
    pub(super) fn broken_pods(&self) -> Option<PodList> {
        let (members, window) = (self.members, self.window());
        let broken: Vec<u32> = (members.pods.iter().rev())
            .filter(|(index, pod)| window.has_updated(**index, pod) && !members.is_available(pod))
            .map(|(index, _)| *index)
            .collect();
        (!broken.is_empty()).then(|| PodList::described(members, &broken))
    }

    /// The released pods to name in a message: the broken ones, or else the next to be replaced.
    pub(super) fn awaited_pod(&self) -> Option<String> {
        if let Some(broken) = self.broken_pods() {
            return Some(broken.to_string());
        }
        let (members, first) = (self.members, self.window().awaited().next()?);
        if !members.pods.contains_key(&first) {
            return Some(members.describe(first));
        }
        let (name, down) = (members.name_of(first), members.unavailable());
        if down.count == 0 || members.pods[&first].is_terminating() {
            return Some(format!("{name} to be replaced"));
        }
        Some(format!("{name} to be replaced, while the set is short of {down}"))
    }

    /// Restarts the deadline if more pods work than at any time since the latest release.
    fn note_progress(&mut self) {
        let working = self.window().working().count() as i32;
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
        let is_let_go =
            self.members.set.partition() == Some(floor(self.rollout, self.status(), self.members));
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
