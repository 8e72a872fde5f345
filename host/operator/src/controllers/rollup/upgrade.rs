//! Whether an upgrade is over, so that no old pod needs the permissions that are to be pruned.

use std::{collections::HashMap, sync::Arc};

use kube::{ResourceExt, api::DynamicObject};
use parking_lot::Mutex;
use trimtab_api::{
    Reason, StatusRollup, is_true,
    rollup::{RelatedObject, Source},
};
use trimtab_decision::conditions::{Conditions, Status};
use trimtab_plan::{
    Cause,
    accounts::{is_permission, is_rbac},
    health::{HealthConditions, WorkloadHealth},
    metadata,
};
use trimtab_policy::Evaluation;
use trimtab_runtime::discovery;

use super::{RollupContext, old_pods, sources};

/// By UID, the evaluation behind each rollup that is Ready. The merger keeps it up to date.
pub type ReadyEvaluations = Mutex<HashMap<String, Arc<Evaluation<Conditions>>>>;

/// A custom resource may own workloads.
pub fn may_have_pods(object: &RelatedObject) -> bool {
    let is_workload = matches!(
        (object.group.as_str(), object.resource.as_str()),
        ("apps" | "batch", _) | ("", "pods" | "replicationcontrollers")
    );
    is_workload || !trimtab_plan::object::is_built_in(&object.group)
}

/// Holds back permissions during one pass of pruning. Each question is asked at most once.
#[derive(Default)]
pub struct Gate {
    of_status: Option<Option<String>>,
    of_workloads: Option<Option<String>>,
}

impl Gate {
    /// For an object that has left the list, and may still have pods if it is of a kind that does.
    pub fn wait_for_deletion_of(&mut self, object: &RelatedObject) {
        if may_have_pods(object) {
            let awaited = format!("{} {} is deleted", object.resource, object.path());
            self.of_workloads = Some(Some(awaited));
        }
    }

    /// What must happen before `object` goes, if anything. It completes "it is kept until …".
    pub async fn awaited(
        &mut self,
        context: &RollupContext,
        rollup: &StatusRollup,
        object: &RelatedObject,
    ) -> Result<Option<String>, Cause> {
        if !is_permission(object) {
            return Ok(None);
        }
        // Not for an account, or a rollup that has no sources could never prune one.
        if is_rbac(object) {
            if self.of_status.is_none() {
                self.of_status = Some(awaited_of_status(context, rollup).await?);
            }
            if let Some(Some(awaited)) = &self.of_status {
                return Ok(Some(awaited.clone()));
            }
        }
        if self.of_workloads.is_none() {
            self.of_workloads = Some(match awaited_of_sources(context, rollup).await? {
                Some(awaited) => Some(awaited),
                None => old_pods::awaited(&context.client, rollup).await?,
            });
        }
        Ok(self.of_workloads.clone().flatten())
    }
}

/// What the rollup's status has yet to show, if anything.
async fn awaited_of_status(
    context: &RollupContext,
    rollup: &StatusRollup,
) -> Result<Option<String>, Cause> {
    let status = rollup.status.clone().unwrap_or_default();
    if !is_true(&status.conditions, "Ready")
        || status.observed_generation != rollup.metadata.generation
    {
        return Ok(Some("the rollup is Ready".into()));
    }
    if let Some(version) = &rollup.spec.version
        && status.version.as_ref() != Some(version)
    {
        return Ok(Some(format!("the rollup has reached the version {version}")));
    }
    let evaluation =
        context.ready_evaluations.lock().get(&rollup.uid().unwrap_or_default()).cloned();
    match evaluation {
        Some(evaluation) if context.policies.still_stands(&evaluation).await? => Ok(None),
        _ => Ok(Some("the rollup is Ready under its latest policy".into())),
    }
}

/// The same for its sources, as the API server has them. Ready is only a plugin's word, about what
/// watches had shown.
async fn awaited_of_sources(
    context: &RollupContext,
    rollup: &StatusRollup,
) -> Result<Option<String>, Cause> {
    for source in &rollup.spec.sources {
        let served =
            match discovery::require_kind(&context.client, &source.api_version, &source.kind).await
            {
                Err(cause) if cause.reason == Reason::NotServed => continue,
                served => served?,
            };
        let mut awaited = None;
        let listed =
            served.for_each_object(&context.client, source.namespace.as_deref(), |object| {
                if awaited.is_none() && sources::selects(rollup, source, &object) {
                    awaited = awaited_of(source, &object, rollup.spec.version.as_deref());
                }
            });
        listed.await?;
        if awaited.is_some() {
            return Ok(awaited);
        }
    }
    Ok(None)
}

fn awaited_of(source: &Source, object: &DynamicObject, version: Option<&str>) -> Option<String> {
    let name = format!("{} {}", source.kind, metadata::path(&object.metadata));
    if !WorkloadHealth::is_kind(&source.api_version, &source.kind) {
        let [available, progressing, ..] = HealthConditions::of_object(object).0;
        let is_down = source.critical && available.status == Status::False;
        return (is_down || progressing.status == Status::True)
            .then(|| format!("{name} is available and not progressing"));
    }
    let workload = WorkloadHealth::new(&source.kind, object);
    match version {
        Some(version) if !workload.has_reached(version) => {
            Some(format!("{name} is rolled out at the version {version}"))
        }
        _ if !workload.is_rolled_out() => Some(format!("{name} is rolled out")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_upgrade_lasts_while_any_old_pod_serves() {
        let counters = |existing, updated| json!({"observedGeneration": 2, "replicas": existing, "updatedReplicas": updated, "availableReplicas": 3});
        let ready = |status, seen| json!({"observedGeneration": seen, "conditions": [{"type": "Ready", "status": status}]});
        let plain = json!({"replicas": 3});
        let partition =
            json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let paused = json!({"replicas": 3, "paused": true});
        for (kind, spec, status, version, is_over) in [
            ("Deployment", &plain, counters(3, 3), None, true),
            ("Deployment", &plain, counters(3, 3), Some("1"), true),
            ("Deployment", &plain, counters(3, 3), Some("2"), false),
            ("Deployment", &plain, counters(4, 3), None, false),
            ("Deployment", &paused, counters(4, 3), Some("1"), false),
            // The rollup is Ready with these old pods, which are meant to stay for now.
            ("StatefulSet", &partition, counters(3, 1), None, false),
            ("Gateway", &plain, ready("True", 2), Some("2"), true),
            ("Gateway", &plain, ready("True", 1), None, false),
            ("Gateway", &plain, ready("False", 2), None, false),
        ] {
            let source =
                from_value(json!({"name": "S", "apiVersion": "apps/v1", "kind": kind})).unwrap();
            let metadata = json!({"generation": 2, "labels": {"trimtab.dev/version": "1"}});
            let object =
                from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap();
            assert_eq!(
                awaited_of(&source, &object, version).is_none(),
                is_over,
                "{kind} {spec} {status}"
            );
        }
    }
}
