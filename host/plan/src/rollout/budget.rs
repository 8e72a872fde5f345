//! How much is left of the PodDisruptionBudgets that cover a set's pods.
//!
//! A budget's own status lags behind the pods, and calls a budget that can never allow a disruption
//! used up. So the pods are counted here.

use std::sync::Arc;

use k8s_openapi::{
    api::{apps::v1::Deployment, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube_core::{ResourceExt, Selector, SelectorExt};
use trimtab_api::Reason;
use trimtab_decision::Timestamp;

use super::{
    allowance::Allowance,
    batches, jobs,
    pods::{Members, NAMED, Pod, PodList},
    workload::Workload,
};
use crate::Cause;

/// The budgets that cover any pod of one set.
#[derive(Default)]
pub struct Budgets {
    pub used_up: Vec<UsedUp>,
    /// What each of them lets be evicted.
    pub allowances: Vec<Allowance>,
    /// Why the host could not look, if it may not read budgets.
    pub unchecked: Option<Cause>,
}

/// A budget that allows disruptions, but no more of them just now.
pub struct UsedUp {
    pub name: String,
    pub selector: Selector,
    /// The pods that are down, in words.
    pub down: String,
    /// How many of them must return for it to allow one.
    pub lacking: u64,
}

impl Budgets {
    /// What is known if budgets cannot be listed. A host whose roles predate this check goes on
    /// without it, and says so. Any other failure is returned.
    pub fn unchecked_if_forbidden(failure: Cause) -> Result<Self, Cause> {
        if failure.reason != Reason::Forbidden {
            return Err(failure);
        }
        let message = r#"PodDisruptionBudgets are not checked; the RBAC rule to add is {apiGroups: ["policy"], resources: [poddisruptionbudgets], verbs: [list, watch]}"#;
        Ok(Self { unchecked: Some(Cause::new(Reason::Forbidden, message)), ..Self::default() })
    }

    /// Counts the pods against one more budget. `sets` are the StatefulSets of its namespace.
    pub fn add(
        &mut self,
        budget: &PodDisruptionBudget,
        selector: Selector,
        counted: Counted,
        sets: &[Arc<Workload>],
    ) {
        let (mut expected, down) = count(budget, &selector, counted, sets);
        self.used_up.extend(used_up(budget, &selector, expected, &down));
        if let (Counted::Watched(_), Some(status)) = (counted, &budget.status) {
            // Pods that the watch lacks must not make the budget look too tight ever to allow one.
            expected = expected.max(status.expected_pods.unsigned_abs());
        }
        self.allowances.push(Allowance::new(budget, selector, expected, &down));
    }
}

impl UsedUp {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.selector.matches(pod.labels())
    }
}

/// The budget's selector, if it selects any of `pods`. An absent selector selects nothing.
pub fn selector_over(budget: &PodDisruptionBudget, pods: &[Arc<Pod>]) -> Option<Selector> {
    let selector = Selector::try_from(budget.spec.as_ref()?.selector.clone()?).ok()?;
    if pods.iter().any(|pod| selector.matches(pod.labels())) { Some(selector) } else { None }
}

/// The pods of a namespace that a budget is counted against.
#[derive(Clone, Copy)]
pub enum Counted<'a> {
    /// Every pod that the budget selects. One that is expected and not here is down.
    All { pods: &'a [Arc<Pod>], deployments: &'a [Deployment] },
    /// Those of StatefulSets or of one DaemonSet, as a watch has them. Any others are taken to be up, which is
    /// safe because a release is planned again from a live read.
    Watched(&'a [Arc<Pod>]),
}

/// How many pods a budget expects, and which of them are down.
fn count(
    budget: &PodDisruptionBudget,
    selector: &Selector,
    counted: Counted,
    sets: &[Arc<Workload>],
) -> (u32, PodList) {
    let (Counted::All { pods, .. } | Counted::Watched(pods)) = counted;
    let selected = pods.iter().map(Arc::as_ref).filter(|pod| selector.matches(pod.labels()));
    // What `helm test` or an eviction leaves behind is not down. If it is needed, it counts as missing.
    let mut covered: Vec<&Pod> = selected.filter(|pod| !pod.is_finished()).collect();
    // A chart gives a hook's pods its own labels, but they serve nothing.
    covered.retain(|pod| !pod.labels().contains_key(jobs::ROLLOUT_LABEL));
    let mut unseen = 0;
    if let Counted::All { deployments, .. } = counted {
        for deployment in deployments {
            unseen += fit_to_replicas(deployment, selector, &mut covered);
        }
    }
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
    unseen = unseen.max(reported_scale(budget).saturating_sub(expected));
    expected += unseen;
    if matches!(counted, Counted::All { .. }) {
        down.count += unseen;
    }
    (u32::try_from(expected).unwrap_or(u32::MAX), down)
}

/// None if the budget has room for one more disruption, or could never allow one.
fn used_up(
    budget: &PodDisruptionBudget,
    selector: &Selector,
    expected: u32,
    down: &PodList,
) -> Option<UsedUp> {
    let allowed = allowed_down(budget, expected);
    if allowed == 0 || down.count < allowed {
        return None;
    }
    let lacking = down.count - allowed + 1;
    Some(UsedUp {
        name: budget.name_any(),
        selector: selector.clone(),
        down: down.to_string(),
        lacking,
    })
}

/// How many of `expected` pods the budget lets be down at once. Percentages round up.
pub(super) fn allowed_down(budget: &PodDisruptionBudget, expected: u32) -> u64 {
    let Some(spec) = &budget.spec else { return 0 };
    if let Some(most) = &spec.max_unavailable {
        return batches::size(most).of(expected).min(expected.into());
    }
    match &spec.min_available {
        Some(least) => u64::from(expected).saturating_sub(batches::size(least).of(expected)),
        None => 0,
    }
}

/// How many pods Kubernetes says that the budget's workloads want, of whatever kind they are.
fn reported_scale(budget: &PodDisruptionBudget) -> u64 {
    let (Some(spec), Some(status)) = (&budget.spec, &budget.status) else { return 0 };
    // For such a budget it counts the pods that exist, finished ones too.
    let is_a_number = matches!(spec.min_available, Some(IntOrString::Int(_)));
    // One pod of a Job is enough for this, and the status then stands still.
    let is_stale = status.conditions.iter().flatten().any(|one| one.reason == "SyncFailed");
    if is_a_number || is_stale { 0 } else { status.expected_pods.unsigned_abs().into() }
}

/// Takes a Deployment's surge out of `covered`, unready pods first. Returns how many pods it lacks.
fn fit_to_replicas(deployment: &Deployment, budget: &Selector, covered: &mut Vec<&Pod>) -> u64 {
    let Some(spec) = &deployment.spec else { return 0 };
    let labels = spec.template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    let Ok(selector) = Selector::try_from(spec.selector.clone()) else { return 0 };
    if !labels.is_some_and(|labels| budget.matches(labels)) {
        return 0;
    }
    // A chart's selector often matches the pods of its StatefulSet too.
    let is_own = |pod: &mut &Pod| {
        selector.matches(pod.labels())
            && pod.owner_references().iter().any(|owner| owner.kind == "ReplicaSet")
    };
    let mut own: Vec<&Pod> = covered.extract_if(.., is_own).collect();
    let wanted = spec.replicas.unwrap_or(1).unsigned_abs() as usize;
    own.sort_by_key(|pod| !pod.is_serving());
    own.truncate(wanted);
    covered.extend(&own);
    (wanted - own.len()) as u64
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// For a Deployment of two, under a budget that allows one disruption.
    fn is_used_up(ready: &[bool], expected_pods: i32, reason: &str) -> bool {
        let labels = json!({"app": "web"});
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r"});
        let pod = |is_ready: &bool| {
            let ready =
                json!({"type": "Ready", "status": if *is_ready { "True" } else { "False" }});
            let metadata = json!({"labels": labels, "ownerReferences": [owner]});
            let pod = json!({"metadata": metadata, "status": {"conditions": [ready]}});
            Arc::new(from_value(pod).unwrap())
        };
        let pods: Vec<_> = ready.iter().map(pod).collect();
        let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        let deployments = [from_value(json!({"spec": spec})).unwrap()];
        let condition = json!({"type": "DisruptionAllowed", "status": "False", "reason": reason, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = json!({"expectedPods": expected_pods, "conditions": [condition]});
        let budget = from_value(json!({"spec": {"maxUnavailable": 1}, "status": status})).unwrap();
        let counted = Counted::All { pods: &pods, deployments: &deployments };
        let mut budgets = Budgets::default();
        budgets.add(&budget, Selector::default(), counted, &[]);
        !budgets.used_up.is_empty()
    }

    #[test]
    fn neither_a_surge_nor_a_status_that_stands_still_uses_a_budget_up() {
        assert!(is_used_up(&[false, true], 2, "InsufficientPods"));
        assert!(!is_used_up(&[false, true, true], 2, "InsufficientPods"));
        assert!(is_used_up(&[true, true], 3, "InsufficientPods"));
        assert!(!is_used_up(&[true, true], 3, "SyncFailed"));
        assert!(is_used_up(&[true], 0, "SyncFailed"));
    }
}
