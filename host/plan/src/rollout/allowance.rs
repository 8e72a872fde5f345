//! How many evictions a PodDisruptionBudget allows, and why it may never allow one.
//!
//! The API server has the last word. The host counts too, because a budget's status lags behind its
//! pods, and a refusal does not tell waiting from hopelessness.

use k8s_openapi::{
    api::policy::v1::PodDisruptionBudget, apimachinery::pkg::util::intstr::IntOrString,
};
use kube_core::{ResourceExt, Selector, SelectorExt};
use trimtab_api::{Reason, rollout::WorkloadKind};

use super::{
    budget,
    pods::{Pod, PodList},
};
use crate::Cause;

/// What one budget lets be evicted just now.
pub struct Allowance {
    name: String,
    selector: Selector,
    expected: u32,
    /// How many pods may be down at once.
    most_down: u64,
    down: u64,
    /// The pods that are down, in words.
    described: String,
    /// Whether Kubernetes needs the `scale` of the pods' workload to work it out.
    needs_scale: bool,
}

impl Allowance {
    pub(super) fn new(
        budget: &PodDisruptionBudget,
        selector: Selector,
        expected: u32,
        down: &PodList,
    ) -> Self {
        let least = budget.spec.as_ref().and_then(|spec| spec.min_available.as_ref());
        Self {
            name: budget.name_any(),
            selector,
            expected,
            most_down: budget::allowed_down(budget, expected),
            down: down.count,
            described: down.to_string(),
            needs_scale: !matches!(least, Some(IntOrString::Int(_))),
        }
    }

    fn covers(&self, pod: &Pod) -> bool {
        self.selector.matches(pod.labels())
    }
}

/// Why the budgets forbid evicting a serving `pod` after those that are `going` already.
pub fn objection(
    allowances: &[Allowance],
    kind: WorkloadKind,
    pod: &Pod,
    going: &[&Pod],
) -> Option<Cause> {
    let mut covering = allowances.iter().filter(|allowance| allowance.covers(pod));
    let budget = covering.next()?;
    let (name, pod) = (&budget.name, pod.name_any());
    let never = |why: String| {
        let message =
            format!("the PodDisruptionBudget {name} can never let {pod} be evicted: {why}");
        Some(Cause::new(Reason::BudgetNeverAllows, message))
    };
    if let Some(other) = covering.next() {
        let other = &other.name;
        return never(format!("{other} selects it too, and Kubernetes evicts no pod that has two"));
    }
    if kind == WorkloadKind::DaemonSet && budget.needs_scale {
        return never("over a DaemonSet, Kubernetes supports only a number in minAvailable".into());
    }
    if budget.most_down == 0 {
        return never(format!("it lets none of its {} pods be down", budget.expected));
    }
    let going = going.iter().filter(|pod| budget.covers(pod)).count() as u64;
    if budget.down + going < budget.most_down {
        return None;
    }
    let message = format!(
        "{pod} waits for the PodDisruptionBudget {name}, which is used up by {}",
        budget.described
    );
    Some(Cause::new(Reason::BlockedByBudget, message))
}
