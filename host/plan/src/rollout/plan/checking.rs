//! Runs `spec.checks` on the latest batch. [`crate::rollout::checks`] judges the samples.

use kube_core::ResourceExt;
use trimtab_api::{
    Reason,
    rollout::{Check, CheckStatus},
};

use super::{Planner, verification::Verification};
use crate::{
    Cause,
    conditions::Health,
    policy::variables::Variables,
    rollout::{
        checks::{self, CheckQuery, Standing, Tally},
        history,
    },
    time,
};

impl Planner<'_> {
    pub(super) fn applies_checks(&self) -> bool {
        !self.rollout.spec.checks.is_empty() && !history::is_undo(&self.rollout.spec, self.status())
    }

    /// The first check whose query can never be run.
    pub(super) fn invalid_check(&self) -> Option<Cause> {
        self.rollout.spec.checks.iter().find_map(|check| checks::template(check).err())
    }

    /// Has every check sampled. They pass only if all of them hold at once.
    pub(super) fn run_checks(&mut self) -> Verification {
        let now = self.members.now;
        self.plan.status.record.checking_since.get_or_insert_with(|| time::time(now));
        let variables = self.variables();
        let tallies = self.rollout.spec.checks.iter().map(|check| self.tally(check, &variables));
        let Some(tallies) = tallies.collect::<Option<Vec<_>>>() else {
            return Verification::AwaitsPods;
        };
        let (standings, statuses): (Vec<_>, Vec<_>) =
            tallies.iter().map(|tally| tally.report(now)).unzip();
        (self.plan.tallies, self.plan.status.checks) = (tallies, statuses);

        let first = |wanted| {
            let position = standings.iter().position(|standing| *standing == wanted)?;
            Some((&self.rollout.spec.checks[position], &self.status().checks[position].message))
        };
        if let Some((check, why)) = first(Standing::Failed) {
            let (name, seconds) = (&check.name, check.fails_after());
            let message = format!("the check {name} did not pass within {seconds} seconds: {why}");
            return Verification::Failed(Cause::new(Reason::CheckFailed, message));
        }
        let waiting = |health, reason, (check, why): (&Check, &String)| {
            let (place, name, warning) = (self.place(), &check.name, self.irreversibility());
            let message = format!("{place}: waiting for the check {name}: {why}{warning}");
            Verification::Waiting(health, Cause::new(reason, message))
        };
        if let Some(unavailable) = first(Standing::Unavailable) {
            return waiting(Health::Stalled, Reason::MetricUnavailable, unavailable);
        }
        match first(Standing::Pending) {
            Some(pending) => waiting(Health::Reconciling, Reason::Checking, pending),
            None => Verification::Passed,
        }
    }

    /// The tally that is running for this very query, or a new one. None if no pod is updated.
    fn tally(&self, check: &Check, variables: &Variables) -> Option<Tally> {
        let status = self.status();
        let query = CheckQuery {
            check: check.clone(),
            text: checks::template(check).ok()?.fill(variables)?,
            after: time::timestamp(status.record.checking_since.as_ref()?),
        };
        // Nodes come and go all the time, and with them the names of pods in a query.
        let is_same = |other: &CheckQuery| {
            (&other.check, other.after) == (&query.check, query.after)
                && (other.text == query.text || self.rollout.spec.evicts())
        };
        if let Some(running) = self.readings.tallies.iter().find(|tally| is_same(&tally.query)) {
            let mut tally = running.clone();
            tally.query = query;
            return Some(tally);
        }
        let stored = status.checks.iter().find(|stored| stored.name == check.name);
        Some(Tally::new(query, stored.map_or(0, |stored| stored.waited_seconds)))
    }

    fn variables(&self) -> Variables {
        let (members, changed) = (self.members, self.updated());
        let names = |updated: bool| {
            let positions = members.pods.keys().filter(|index| changed.contains(index) == updated);
            positions.map(|index| members.name_of(*index)).collect()
        };
        Variables {
            namespace: self.rollout.namespace().unwrap_or_default(),
            name: self.rollout.name_any(),
            workload: members.set.name_any(),
            revision: members.set.update_revision().into(),
            updated_pods: names(true),
            old_pods: names(false),
        }
    }

    /// Forgets the checks of a batch that is over, or that is tried again.
    pub(super) fn forget_checks(&mut self) {
        self.plan.tallies.clear();
        self.plan.status.checks.clear();
        self.plan.status.record.checking_since = None;
    }

    /// Stops the sampling, unless this pass has asked for it. The last words of the checks stay in
    /// the status if they were final.
    pub(super) fn stop_idle_checks(&mut self) {
        let is_active = self.status().phase.is_active();
        if is_active && !self.plan.tallies.is_empty() {
            return;
        }
        self.plan.tallies.clear();
        self.plan.status.record.checking_since = None;
        if !is_active || self.has_before_hook_begun() {
            return;
        }
        if !self.applies_checks() {
            self.plan.status.checks.clear();
        }
        for check in &mut self.plan.status.checks {
            *check = CheckStatus {
                name: std::mem::take(&mut check.name),
                message: "it is not being sampled".into(),
                waited_seconds: check.waited_seconds,
                ..CheckStatus::default()
            };
        }
    }
}
