//! How much is left of the PodDisruptionBudgets that cover a set's pods.
//!
//! A budget's own status lags behind the pods, and calls a budget that can never allow a disruption
//! used up. So the pods are counted here.

use std::sync::Arc;

use k8s_openapi::{
    api::{apps::v1::Deployment, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use trimtab_decision::Timestamp;

use super::{
    batches,
    pods::{Members, NAMED, Pod, PodList},
    workload::Workload,
};
use crate::report::Cause;

/// The budgets that cover any pod of one set.
#[derive(Default)]
pub struct Budgets {
    pub used_up: Vec<UsedUp>,
    /// Why the host could not look, if it may not read budgets.
    pub unchecked: Option<Cause>,
}

/// A budget that allows disruptions, but no more of them just now.
pub struct UsedUp {
    pub name: String,
    pub selector: Selector,
    /// The pods that are down, in words.
    pub down: String,
}

impl UsedUp {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.selector.matches(pod.labels())
    }
}

/// The budget's selector, if it selects any of `pods`. An absent selector selects nothing.
pub fn selector_over(budget: &PodDisruptionBudget, pods: &[Arc<Pod>]) -> Option<Selector> {
    let selector = Selector::try_from(budget.spec.as_ref()?.selector.clone()?).ok()?;
    pods.iter().any(|pod| selector.matches(pod.labels())).then_some(selector)
}

/// The pods of a namespace that a budget is counted against.
pub enum Counted<'a> {
    /// Every pod that the budget selects. One that is expected and not here is down.
    All { pods: &'a [Arc<Pod>], deployments: &'a [Deployment] },
    /// Those of StatefulSets alone, as the watch has them. Any others are taken to be up, which is
    /// safe because a release is planned again from a live read.
    Watched(&'a [Arc<Pod>]),
}

/// None if the budget has room for one more disruption, or could never allow one.
pub fn used_up(
    budget: &PodDisruptionBudget,
    selector: Selector,
    counted: Counted,
    sets: &[Arc<Workload>],
) -> Option<UsedUp> {
    let (Counted::All { pods, .. } | Counted::Watched(pods)) = counted;
    let selected = pods.iter().map(Arc::as_ref).filter(|pod| selector.matches(pod.labels()));
    // What `helm test` or an eviction leaves behind is not down. If it is needed, it counts as missing.
    let covered: Vec<&Pod> = selected.filter(|pod| !pod.is_finished()).collect();
    let unready = covered.iter().filter(|pod| !pod.is_serving());
    let mut down = PodList { count: unready.clone().count() as u64, names: Vec::new() };
    down.names.extend(unready.take(NAMED).map(|pod| pod.describe()));

    let mut expected = covered.len() as u64;
    for set in sets.iter().filter(|set| selector.matches(&set.template().labels)) {
        let members = Members::new(set, covered.iter().copied(), Timestamp::default());
        let missing = members.missing();
        expected += missing.count;
        down.add(missing);
    }
    let reported = budget.status.as_ref().map_or(0, |status| status.expected_pods);
    let reported = u64::from(reported.unsigned_abs());
    let unseen = match counted {
        Counted::All { deployments, .. } if counts_only_existing_pods(budget) => {
            deployments.iter().map(|one| missing_from(one, &selector, &covered)).sum()
        }
        _ => reported.saturating_sub(expected),
    };
    expected += unseen;
    if matches!(counted, Counted::All { .. }) {
        down.count += unseen;
    }

    let allowed = allowed_down(budget, u32::try_from(expected).unwrap_or(u32::MAX));
    if allowed == 0 || down.count < allowed {
        return None;
    }
    Some(UsedUp { name: budget.name_any(), selector, down: down.to_string() })
}

/// How many of `expected` pods the budget lets be down at once. Percentages round up.
fn allowed_down(budget: &PodDisruptionBudget, expected: u32) -> u64 {
    let Some(spec) = &budget.spec else { return 0 };
    if let Some(most) = &spec.max_unavailable {
        return batches::size(most).of(expected).min(expected.into());
    }
    match &spec.min_available {
        Some(least) => u64::from(expected).saturating_sub(batches::size(least).of(expected)),
        None => 0,
    }
}

/// For a `minAvailable` that is a number, Kubernetes does not ask workloads how many pods they want.
pub fn counts_only_existing_pods(budget: &PodDisruptionBudget) -> bool {
    let least = budget.spec.as_ref().and_then(|spec| spec.min_available.as_ref());
    matches!(least, Some(IntOrString::Int(_)))
}

/// How many pods the Deployment lacks, if the budget would cover them.
fn missing_from(deployment: &Deployment, budget: &Selector, covered: &[&Pod]) -> u64 {
    let Some(spec) = &deployment.spec else { return 0 };
    let labels = spec.template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    let Ok(own) = Selector::try_from(spec.selector.clone()) else { return 0 };
    if !labels.is_some_and(|labels| budget.matches(labels)) {
        return 0;
    }
    let existing = covered.iter().filter(|pod| own.matches(pod.labels())).count() as u64;
    u64::from(spec.replicas.unwrap_or(1).unsigned_abs()).saturating_sub(existing)
}
