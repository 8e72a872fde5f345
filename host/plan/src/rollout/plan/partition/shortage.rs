//! Keeps a release from taking a healthy pod out of a set that is already short of them.

use trimtab_api::Reason;

use super::recovery;
use crate::{
    Cause,
    rollout::{
        plan::{Planner, approval, method::Clearance},
        pods::PodList,
        window::Window,
    },
};

impl Planner<'_> {
    /// How much of the release up to `next` pods the set can afford.
    pub(super) fn clearance(&self, next: u32) -> Clearance {
        let (members, window) = (self.members, self.window());
        let added = Window::new(members, next).start..window.start;
        // Highest first, as Kubernetes takes them.
        let going: Vec<u32> = (members.pods.range(..window.start).rev())
            .filter(|(index, pod)| {
                added.contains(index) && pod.is_serving() && !members.is_updated(pod)
            })
            .map(|(index, _)| *index)
            .collect();
        // What a hook has taken down for this very batch is the batch's own loss.
        let mut drained = self.drained();
        drained.retain(|index| added.contains(index));
        let (Some(first), Some(shortage)) = (going.first(), self.shortage(&going, &drained)) else {
            return Clearance::UpTo(next);
        };

        let healthy = PodList::at(members, &going);
        // Kubernetes itself takes no pod from an ordered set that is short.
        let is_stuck = members.set.is_ordered() && members.first_unavailable().is_some();
        if approval::may_unblock(self.rollout, members) {
            if is_stuck {
                return Clearance::UpTo(next);
            }
            let message = format!("unblocked: {healthy} will go down although {shortage}");
            return Clearance::Consented(Cause::new(Reason::Unblocked, message));
        }
        // Pods that are down already cost nothing to update.
        let harmless = window.allowance_above(*first);
        if harmless > window.released() {
            return Clearance::UpTo(harmless);
        }
        let unblock = self.command("unblock");
        let way_on = if is_stuck {
            format!("have what is down updated first with {unblock}")
        } else {
            format!("take {healthy} down all the same with {unblock}")
        };
        let message = format!("no healthy pod is released while {shortage}. Fix that, or {way_on}");
        Clearance::Blocked(Cause::new(Reason::BlockedByPod, message))
    }

    /// Why the pods at `going` cannot be spared, as a clause that names the pods that are down.
    fn shortage(&self, going: &[u32], drained: &[u32]) -> Option<String> {
        let (down, tolerance) = (self.members.unavailable(), self.tolerance());
        if down.count > u64::from(tolerance) + drained.len() as u64 {
            return Some(format!(
                "the set is short of {down}, and the batch tolerates {tolerance}"
            ));
        }
        let budget = self.budgets.used_up.iter().find(|budget| {
            let covered = |positions: &[u32]| {
                let pods = positions.iter().filter_map(|index| self.members.pods.get(index));
                pods.filter(|pod| budget.covers(pod)).count() as u64
            };
            covered(going) > 0 && covered(drained) < budget.lacking
        })?;
        Some(format!("the PodDisruptionBudget {} is used up by {}", budget.name, budget.down))
    }

    /// Names the pods below the window that keep Kubernetes from replacing the released ones.
    pub(super) fn blocked(&self) -> Option<Cause> {
        let (members, window) = (self.members, self.window());
        if approval::may_unblock(self.rollout, members) {
            return None;
        }
        let unblock = self.command("unblock");
        if members.set.is_ordered() {
            let index = recovery::outside_blocker(members, &window)?;
            if !members.pods.get(&index)?.is_unready() {
                return None;
            }
            let message = format!(
                "{} is outside the batch, and under OrderedReady nothing moves until it is ready. Fix it, or have it updated first with {unblock}",
                members.describe(index),
            );
            return Some(Cause::new(Reason::BlockedByPod, message));
        }

        let next = recovery::next_to_replace(members, window.start)?;
        let down = members.unavailable();
        let is_at_limit = members.set.max_unavailable().is_some_and(|most| down.count >= most);
        if !is_at_limit || !members.pods.get(&next)?.is_serving() {
            return None;
        }
        let message = format!(
            "Kubernetes replaces no pod while the set is short of {down}. Fix that, or take {} down all the same with {unblock}",
            members.name_of(next),
        );
        Some(Cause::new(Reason::BlockedByPod, message))
    }
}
