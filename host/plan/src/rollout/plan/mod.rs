//! From what was observed to what should be written. No I/O.

mod advance;
mod approval;
mod claim;
mod deadline;
mod recovery;
mod shortage;
#[cfg(test)]
mod tests;
mod waiting;

use kube_core::ResourceExt;
use trimtab_api::{
    BatchRollout, Reason, find_condition,
    rollout::{ABORT, HOLD, Phase, RETRY, Record, RolloutStatus},
};
use trimtab_decision::Timestamp;

pub use self::claim::{is_ours, missing, refusal};
use super::{budget::Budgets, pods::Members, window::Window};
use crate::{
    Cause,
    conditions::{Conditions, Health},
    time,
};

const ESCAPES_NAMED: usize = 100;

pub struct Plan {
    pub status: RolloutStatus,
    /// With the claim. None leaves the StatefulSet alone.
    pub partition: Option<i32>,
    /// Positions of pods.
    pub delete: Vec<u32>,
    pub wake_at: Option<Timestamp>,
    /// Whether the plugin's answer released a batch or ended the rollout.
    pub follows_plugin: bool,
    now: Timestamp,
}

impl Plan {
    fn unchanged(rollout: &BatchRollout, now: Timestamp) -> Self {
        let status = rollout.status.clone().unwrap_or_default();
        Self {
            status,
            partition: None,
            delete: Vec::new(),
            wake_at: None,
            follows_plugin: false,
            now,
        }
    }

    /// Only says something; nothing else changes.
    pub fn report(rollout: &BatchRollout, health: Health, cause: &Cause, now: Timestamp) -> Self {
        let mut plan = Self::unchanged(rollout, now);
        plan.say(rollout, health, cause);
        plan
    }

    fn conditions(&mut self, rollout: &BatchRollout) -> Conditions<'_> {
        Conditions {
            list: &mut self.status.conditions,
            generation: rollout.metadata.generation,
            now: self.now,
        }
    }

    fn say(&mut self, rollout: &BatchRollout, health: Health, cause: &Cause) {
        self.status.observed_generation = rollout.metadata.generation;
        self.conditions(rollout).set_health(health, cause);
    }

    fn wake_by(&mut self, time: Option<Timestamp>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }
}

/// What the status has released of the StatefulSet's template as it is now, while any pod lacks it.
pub fn open_window<'a>(status: &RolloutStatus, members: &'a Members<'a>) -> Option<Window<'a>> {
    let is_open = status.phase.is_active()
        && status.record.template_hash == members.set.template().hash
        && status.revision.as_deref() == Some(members.set.update_revision())
        && !members.is_uniform();
    is_open.then(|| Window::new(members, status.allowance()))
}

/// The lowest partition that the stored status allows, whatever has happened to the StatefulSet.
pub fn floor(rollout: &BatchRollout, status: &RolloutStatus, members: &Members) -> i32 {
    let Some(window) = open_window(status, members) else { return HOLD };
    recovery::unblocking(rollout, members, &window)
        .and_then(|index| index.try_into().ok())
        .unwrap_or(window.partition())
}

pub struct Planner<'a> {
    rollout: &'a BatchRollout,
    members: &'a Members<'a>,
    budgets: &'a Budgets,
    plan: Plan,
}

pub enum Step<'a> {
    Planned(Plan),
    /// The plugin must be asked; give its answer to [`Planner::advance`].
    Ask(Planner<'a>),
}

pub fn begin<'a>(
    rollout: &'a BatchRollout,
    members: &'a Members<'a>,
    budgets: &'a Budgets,
) -> Step<'a> {
    let mut planner =
        Planner { rollout, members, budgets, plan: Plan::unchanged(rollout, members.now) };
    if !members.set.is_observed() || !planner.claim() {
        return Step::Planned(planner.plan);
    }
    planner.follow_revision();
    planner.follow_scale_down();
    planner.take_orders();
    match planner.plan.status.phase {
        Phase::Idle | Phase::Succeeded => planner.rest(),
        Phase::Failed => planner.after_failure(),
        Phase::Progressing | Phase::Paused if planner.has_nothing_to_release() => {
            planner.conclude()
        }
        Phase::Progressing | Phase::Paused => return Step::Ask(planner),
    }
    Step::Planned(planner.finish())
}

impl<'a> Planner<'a> {
    pub fn status(&self) -> &RolloutStatus {
        &self.plan.status
    }

    pub fn window(&self) -> Window<'a> {
        Window::new(self.members, self.plan.status.allowance())
    }

    fn show(&mut self, phase: Phase, health: Health, cause: &Cause) {
        self.plan.status.phase = phase;
        self.plan.say(self.rollout, health, cause);
    }

    fn working(&mut self, cause: &Cause) {
        self.show(Phase::Progressing, Health::Reconciling, cause);
    }

    /// Starts over for a new revision. Pods decide whether there is work: after a revert the
    /// StatefulSet's two revisions are equal while pods still differ.
    fn follow_revision(&mut self) {
        let (set, status) = (self.members.set, &mut self.plan.status);
        let outdated = self.members.outdated().next();
        let is_new = status.revision.as_deref() != Some(set.update_revision());
        let was_done = matches!(status.phase, Phase::Idle | Phase::Succeeded);
        if is_new || (was_done && outdated.is_some()) {
            let is_idle = status.revision.is_none() && self.members.is_uniform();
            let previous = match outdated {
                _ if !set.revisions_agree() => Some(set.current_revision().into()),
                Some(pod) => Some(pod.revision().into()),
                None => status.revision.clone(),
            };
            let old = std::mem::take(status);
            let Record { handled_abort, handled_retry, .. } = old.record;
            *status = RolloutStatus {
                phase: if is_idle { Phase::Idle } else { Phase::Progressing },
                revision: Some(set.update_revision().into()),
                previous_revision: previous,
                started_at: (!is_idle).then(|| time::time(self.members.now)),
                claim: old.claim,
                conditions: old.conditions,
                record: Record { handled_abort, handled_retry, ..Record::default() },
                ..RolloutStatus::default()
            };
        }
        status.record.template_hash = set.template().hash.clone();
    }

    /// Kubernetes removes the highest pods, which are the released ones. Others take their place
    /// only through a new release, or scaling down would pass a pause and an approval.
    fn follow_scale_down(&mut self) {
        let (members, status) = (self.members, &mut self.plan.status);
        let first = members.set.first_ordinal();
        let shifted_down = status.record.first_ordinal.unwrap_or(0).saturating_sub(first).max(0);
        status.record.first_ordinal = (first != 0).then_some(first);
        let lost = i64::from(status.replicas) - i64::from(members.set.replicas());
        let shrunk_by = u32::try_from(lost.saturating_add(shifted_down)).unwrap_or(0);
        let surviving = Window::new(members, 0).updated_count().min(status.allowance());
        let kept = status.allowance().saturating_sub(shrunk_by).max(surviving);
        if status.phase.is_active() && kept < status.allowance() {
            status.record.removed =
                status.record.removed.saturating_add((status.allowance() - kept).cast_signed());
            status.record.released_again = Some(kept.cast_signed());
        }
    }

    fn take_orders(&mut self) {
        let (rollout, revision) = (self.rollout, self.members.set.update_revision());
        let is_ordered = |key, handled: &mut Option<String>| {
            let order = rollout.annotation(key);
            let is_new = std::mem::replace(handled, order.cloned()).as_ref() != order;
            is_new && order.is_some_and(|order| order.split('@').next() == Some(revision))
        };
        let record = &mut self.plan.status.record;
        let (retry, abort) = (
            is_ordered(RETRY, &mut record.handled_retry),
            is_ordered(ABORT, &mut record.handled_abort),
        );
        if retry && self.plan.status.phase == Phase::Failed {
            // Pods that were rolled back go out in batches again, not all at once.
            let kept = self.window().updated_count().cast_signed();
            let status = &mut self.plan.status;
            status.record.released_again = (kept < status.released).then_some(kept);
            status.record.batch_size = kept;
            status.phase = Phase::Progressing;
            deadline::restart(&mut status.record);
        }
        if abort && self.plan.status.phase.is_active() {
            self.fail(&Cause::new(Reason::Aborted, "it was aborted by request"));
        }
    }

    fn rest(&mut self) {
        let revision = self.members.set.update_revision();
        let cause = match self.plan.status.phase {
            Phase::Idle => Cause::new(
                Reason::Holding,
                format!("the next change of the template after {revision} goes out in batches"),
            ),
            _ if self.plan.status.released == 0 => Cause::new(
                Reason::AppliedWithoutPods,
                format!("{revision} became current untried, as the set had no replicas"),
            ),
            _ => Cause::new(Reason::RolledOut, format!("every pod is on {revision}")),
        };
        self.plan.say(self.rollout, Health::Ready, &cause);
    }

    fn succeed(&mut self) {
        let status = &mut self.plan.status;
        status.phase = Phase::Succeeded;
        status.released = status.released.max(self.members.set.replicas().cast_signed());
        status.record.released_again = None;
        deadline::restart(&mut status.record);
        self.rest();
    }

    fn fail(&mut self, cause: &Cause) {
        self.plan.status.phase = Phase::Failed;
        deadline::restart(&mut self.plan.status.record);
        self.plan.conditions(self.rollout).set("Failed", true, cause);
        self.after_failure();
    }

    fn failure(&self) -> Cause {
        let failed = find_condition(&self.plan.status.conditions, "Failed");
        failed.map_or(Cause::new(Reason::Failed, ""), Cause::of_condition)
    }

    /// Fills in what follows from the status: counters, the partition, and pods to delete.
    fn finish(mut self) -> Plan {
        let (members, window) = (self.members, self.window());
        if self.plan.status.phase != Phase::Failed {
            self.plan.conditions(self.rollout).set(
                "Failed",
                false,
                &Cause::new(Reason::NotFailed, ""),
            );
        }
        self.report_escapes(&window);
        self.report_unchecked_budgets();

        let status = &mut self.plan.status;
        let working = members
            .pods
            .values()
            .filter(|pod| members.is_updated(pod) && members.is_available(pod));
        status.updated_available = i32::try_from(working.count()).unwrap_or(i32::MAX);
        status.replicas = members.set.replicas().cast_signed();
        status.observed_workload_generation = members.set.metadata.generation;
        status.current_batch = advance::current_batch(status);

        let partition = floor(self.rollout, status, members);
        self.plan.partition = Some(partition);
        let phase = status.phase;
        // The claim is recorded before the hold, but Ready tells a pipeline that it is in place.
        if phase == Phase::Idle && !is_ours(self.rollout, members.set) {
            let cause =
                Cause::new(Reason::TakingHold, format!("holding {}", members.set.name_any()));
            self.plan.say(self.rollout, Health::Reconciling, &cause);
        }
        if phase.is_active() {
            self.plan.delete = recovery::stuck_pods(members, partition);
            self.plan.delete.extend(recovery::left_behind(self.rollout, members, partition));
        }
        // A deleted pod comes back by the partition that Kubernetes has seen, not the one we want.
        if self.rollout.spec.paused || members.set.partition() != Some(partition) {
            self.plan.delete.clear();
        }
        self.plan.wake_by(members.next_to_be_available());
        self.plan
    }

    /// The list lasts as long as the revision, so that an escape stays visible once it is overtaken.
    fn report_escapes(&mut self, window: &Window) {
        let status = &mut self.plan.status;
        let new = window.escaped().map(|index| self.members.name_of(index));
        for name in new.take(ESCAPES_NAMED) {
            if status.escaped_pods.len() < ESCAPES_NAMED && !status.escaped_pods.contains(&name) {
                status.escaped_pods.push(name);
            }
        }
        let cause = match status.escaped_pods.as_slice() {
            [] => Cause::new(Reason::NoneEscaped, ""),
            names => Cause::new(
                Reason::PodsEscaped,
                format!("{} got the new revision without being released", names.join(", ")),
            ),
        };
        let any = !status.escaped_pods.is_empty();
        self.plan.conditions(self.rollout).set("PodsEscaped", any, &cause);
    }

    /// The condition is there only while the check is skipped, and does not change `Ready`.
    fn report_unchecked_budgets(&mut self) {
        const CHECKED: &str = "BudgetsChecked";
        match &self.budgets.unchecked {
            Some(cause) => self.plan.conditions(self.rollout).set(CHECKED, false, cause),
            None => self.plan.status.conditions.retain(|condition| condition.type_ != CHECKED),
        }
    }

    fn command(&self, verb: &str) -> String {
        format!(
            "`trimtab rollout {verb} {} -n {}`",
            self.rollout.name_any(),
            self.rollout.namespace().unwrap_or_default()
        )
    }
}
