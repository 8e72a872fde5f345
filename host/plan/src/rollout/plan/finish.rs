//! The last step of every plan for a claimed set: all that follows from the status.

use trimtab_api::{Reason, rollout::Phase};

use super::{Planner, RolloutPlan, advance};
use crate::{Cause, rollout::history};

/// How many pods `status.escapedPods` names.
const ESCAPES_NAMED: usize = 100;
/// How often the old revision's ConfigMaps are looked for. The host does not watch ConfigMaps.
const CONFIG_MAP_POLL_SECONDS: i64 = 10;

impl Planner<'_> {
    /// Fills in what follows from the status: counters, conditions and writes.
    pub(super) fn finish(mut self) -> RolloutPlan {
        let members = self.members;
        if self.plan.status.phase != Phase::Failed {
            self.plan.conditions(self.rollout).set(
                "Failed",
                false,
                &Cause::new(Reason::NotFailed, ""),
            );
        }
        self.report_escapes();
        self.report_unchecked_budgets();
        self.report_config_maps();
        self.stop_idle_checks();

        let is_approved = self.is_approved();
        let status = &mut self.plan.status;
        history::update(status, members, is_approved);
        let available = members.pods.values().filter(|pod| members.is_available(pod));
        status.available_replicas = Some(i32::try_from(available.count()).unwrap_or(i32::MAX));
        let working = members
            .pods
            .values()
            .filter(|pod| members.is_updated(pod) && members.is_available(pod));
        status.updated_available = i32::try_from(working.count()).unwrap_or(i32::MAX);
        status.replicas = members.replicas().cast_signed();
        status.observed_workload_generation = members.set.metadata.generation;
        status.current_batch = advance::current_batch(status);

        self.method.plan_writes(&mut self);
        self.plan.wake_by(members.next_to_be_available());
        self.plan
    }

    /// Names the pods that got the revision without being released. The list lasts as long as the
    /// revision, so that an escape stays visible once it is overtaken.
    fn report_escapes(&mut self) {
        let new = self.method.escaped(self);
        let status = &mut self.plan.status;
        for name in new.into_iter().take(ESCAPES_NAMED) {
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

    /// Warns that a held pod could not start again. Like that of the budgets, these conditions are
    /// there only while they apply, and do not change `Ready`.
    fn report_config_maps(&mut self) {
        const MISSING: &str = "ConfigMapsMissing";
        const CHECKED: &str = "ConfigMapsChecked";
        let mut shown = None;
        if let Some(reading) = &self.readings.missing_config_maps {
            self.plan.wake_by(Some(self.members.now.plus_seconds(CONFIG_MAP_POLL_SECONDS)));
            shown = match reading {
                Ok(names) if names.is_empty() => None,
                Ok(names) => {
                    let message = format!(
                        "a pod that returns on {} cannot start until these ConfigMaps are back: {}",
                        self.members.set.current_revision(),
                        names.join(", ")
                    );
                    Some((MISSING, true, Cause::new(Reason::ConfigMapsMissing, message)))
                }
                Err(cause) => Some((CHECKED, false, cause.clone())),
            };
        }
        for type_ in [MISSING, CHECKED] {
            match &shown {
                Some((shown, holds, cause)) if *shown == type_ => {
                    self.plan.conditions(self.rollout).set(type_, *holds, cause);
                }
                _ => self.plan.status.conditions.retain(|condition| condition.type_ != type_),
            }
        }
    }

    /// Says that budgets are not checked. The condition is there only while that is so, and does not
    /// change `Ready`.
    fn report_unchecked_budgets(&mut self) {
        const CHECKED: &str = "BudgetsChecked";
        match &self.budgets.unchecked {
            Some(cause) => self.plan.conditions(self.rollout).set(CHECKED, false, cause),
            None => self.plan.status.conditions.retain(|condition| condition.type_ != CHECKED),
        }
    }
}
