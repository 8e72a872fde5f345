//! Every reason for which the host deletes a pod under a partition: rolling back, and freeing a stuck set.

use trimtab_api::{BatchRollout, Reason};

use crate::{
    conditions,
    rollout::{
        history,
        plan::{Planner, approval::may_unblock},
        pods::Members,
        window::Window,
    },
};

/// Unready pods of a revision that the template has left. Each would come back on a better one.
pub fn abandoned_pods(members: &Members) -> Vec<u32> {
    let is_abandoned = |revision| {
        revision != members.set.current_revision() && revision != members.set.update_revision()
    };
    let abandoned =
        members.pods.iter().filter(|(_, pod)| pod.is_unready() && is_abandoned(pod.revision()));
    abandoned.map(|(index, _)| *index).collect()
}

/// Unready pods that would come back on another revision, and that Kubernetes leaves as they are.
pub fn stuck_pods(members: &Members, partition: i32) -> Vec<u32> {
    let mut stuck = abandoned_pods(members);
    stuck.extend(released_blocker(members, partition).filter(|index| !stuck.contains(index)));
    stuck
}

/// An outdated pod above the partition, which an ordered set waits for instead of replacing it.
pub fn released_blocker(members: &Members, partition: i32) -> Option<u32> {
    let index = members.first_unavailable()?;
    if !members.set.is_ordered() || index < partition.unsigned_abs() {
        return None;
    }
    let pod = members.pods.get(&index)?;
    if pod.is_unready() && !members.is_updated(pod) { Some(index) } else { None }
}

/// The released pod of a Parallel set whose turn it is, once every released pod that has been
/// replaced works. One that is down goes before any that serves.
pub fn next_to_replace(members: &Members, partition: u32) -> Option<u32> {
    let released = members.pods.range(partition..);
    let has_gap =
        (released.clone().count() as u32) < members.set.replicas().saturating_sub(partition);
    let is_under_way = released.clone().any(|(_, pod)| {
        pod.is_terminating() || (members.is_updated(pod) && !members.is_available(pod))
    });
    if members.set.is_ordered() || has_gap || is_under_way {
        return None;
    }
    let outdated = released.filter(|(_, pod)| !members.is_updated(pod));
    outdated.max_by_key(|(index, pod)| (pod.is_unready(), **index)).map(|(index, _)| *index)
}

/// A released pod that the host replaces in Kubernetes' stead. With the `MaxUnavailableStatefulSet`
/// feature on, Kubernetes replaces none while the set is short, not even the pod that is down.
pub fn left_behind(rollout: &BatchRollout, members: &Members, partition: i32) -> Option<u32> {
    let index = next_to_replace(members, partition.unsigned_abs())?;
    let is_short = members.first_unavailable().is_some();
    let may_go = members.pods.get(&index)?.is_unready() || may_unblock(rollout, members);
    if is_short && may_go { Some(index) } else { None }
}

/// A position below the window, with no working pod and no updated one, that an ordered set waits for.
pub fn outside_blocker(members: &Members, window: &Window) -> Option<u32> {
    let index = members.first_unavailable()?;
    if !members.set.is_ordered() || index >= window.start {
        return None;
    }
    match members.pods.get(&index) {
        Some(pod) if members.is_updated(pod) || pod.is_serving() => None,
        _ => Some(index),
    }
}

/// The position to lower the partition to, until the blocker there has been replaced in place of a
/// released pod. Nothing above it moves meanwhile, since the set is waiting for that very pod.
pub fn unblocking(rollout: &BatchRollout, members: &Members, window: &Window) -> Option<u32> {
    let has_room = window.updated_count() < window.released();
    if has_room && may_unblock(rollout, members) { outside_blocker(members, window) } else { None }
}

impl Planner<'_> {
    /// Picks the next pods to delete, and says how far the rollback has come.
    ///
    /// Under the hold, a deleted pod returns on the current revision. The template is not touched.
    pub(super) fn roll_back(&mut self) -> (Reason, String) {
        let (members, current) = (self.members, self.members.set.current_revision());
        if members.set.revisions_agree() && members.outdated().next().is_some() {
            let state =
                format!("This is a return to {current}, so there is nothing to roll back to");
            return (Reason::RollbackUnavailable, state);
        }
        if members.set.revisions_agree() {
            return (
                Reason::RollbackUnavailable,
                format!(
                    "Kubernetes has made {current} the current revision, so a deleted pod would return on it"
                ),
            );
        }
        let changed: Vec<_> =
            members.pods.iter().filter(|(_, pod)| pod.revision() != current).collect();
        // An ordered set recreates nothing above an unready pod, so these cannot wait their turn.
        self.plan.delete =
            changed.iter().filter(|(_, pod)| pod.is_unready()).map(|(index, _)| **index).collect();
        // The current revision failed after its last batch, and this one is the way back from it.
        let is_a_revert =
            history::last_at_rest(self.status()) == Some(members.set.update_revision());
        if is_a_revert && changed.iter().any(|(_, pod)| pod.is_serving()) {
            let state = format!("No working pod goes back to {current}, which never succeeded");
            return (Reason::RollbackUnavailable, state);
        }
        let awaited = members.first_unavailable();
        if awaited.is_none() {
            self.plan.delete.extend(changed.first().map(|(index, _)| **index));
        }
        let stored = self.rollout.status.as_ref();
        let was_done = stored
            .and_then(|status| conditions::health(&status.conditions))
            .is_some_and(|(_, cause)| cause.reason == Reason::RolledBack);
        if changed.is_empty() && (awaited.is_none() || was_done) {
            return (Reason::RolledBack, format!("Every pod is back on {current}"));
        }
        let state = if self.rollout.spec.paused {
            "spec.paused is set".into()
        } else if let Some(index) = awaited {
            format!("waiting for {}", members.describe(index))
        } else {
            format!("{} to go", changed.len())
        };
        (Reason::RollingBack, format!("Returning pods to {current}: {state}"))
    }
}
