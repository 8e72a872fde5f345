//! A revision that has failed, and what the user is told of it.

use trimtab_api::{Reason, find_condition, rollout::Phase};

use super::{Planner, deadline};
use crate::{Cause, conditions::Health, rollout::history};

impl Planner<'_> {
    pub(super) fn fail(&mut self, cause: &Cause) {
        self.plan.status.phase = Phase::Failed;
        deadline::restart(&mut self.plan.status.record);
        self.plan.conditions(self.rollout).set("Failed", true, cause);
        self.after_failure();
    }

    /// Why the revision failed, as the `Failed` condition has kept it.
    pub(super) fn failure(&self) -> Cause {
        let failed = find_condition(&self.plan.status.conditions, "Failed");
        failed.map_or(Cause::new(Reason::Failed, ""), Cause::of_condition)
    }

    /// Follows `spec.onFailure`, and tells the user how to go on.
    pub(super) fn after_failure(&mut self) {
        let failure = self.failure();
        let mut way_on = format!("Change the template, or run {}", self.command("retry"));
        if failure.reason == Reason::CheckFailed
            && let Some(place) = history::place_among_successes(self.status())
        {
            let window = place + 1;
            way_on += &format!(". With an undoWindow of {window}, a retry has no checks");
        }
        if let Some(pods) = self.left_drained() {
            way_on = format!("Nothing undoes what the beforeBatch hook did to {pods}. {way_on}");
        }
        let (reason, state) = self.method.after_failure(self);
        let cause = Cause::new(reason, format!("{}. {state}. {way_on}", failure.message));
        self.plan.set_health(self.rollout, Health::Stalled, &cause);
    }
}
