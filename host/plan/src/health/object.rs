//! The health of an object that is no workload.
//!
//! This follows kstatus, except that a custom resource which says nothing is not taken for healthy.

use kube_core::{DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_api::Reason;
use trimtab_decision::conditions::{STANDARD_TYPES, Status};

use super::{HealthConditions, HealthRules, STALE_STATUS, built_in, gateway};
use crate::{
    json::{condition, str_or_empty},
    object::group_of,
};

/// A kind that copies a Deployment's conditions stays Progressing with one of these once it is done.
const FINISHED: [&str; 3] =
    ["NewReplicaSetAvailable", "NewReplicationControllerAvailable", "CloneSetAvailable"];
/// Such a kind stops Progressing with one of these when it has given up.
const GIVEN_UP: [&str; 3] = ["ProgressDeadlineExceeded", "RolloutAborted", "RolloutCancelled"];

/// Other names for Degraded.
const FAILURES: [&str; 3] = ["Failed", "ReplicaFailure", "InvalidSpec"];

/// The health of an object, with a source's `rules` in place of what the host knows of its kind.
pub fn of_object(
    api_version: &str,
    kind: &str,
    object: &DynamicObject,
    rules: HealthRules,
) -> HealthConditions {
    let status = &object.data["status"];
    let known = match (group_of(api_version), kind) {
        (gateway::GROUP, _) => gateway::judge(kind, object),
        ("argoproj.io", "Rollout") => Some(argo_rollout(object)),
        (group, _) => built_in::judge(group, kind, object),
    };
    let health = rules.apply(known.unwrap_or_else(|| by_conditions(status)), object);

    let types = STANDARD_TYPES.iter().map(|(type_, _)| *type_).chain(["Ready"]);
    let mut conditions = types.chain(rules.condition_types()).map(|type_| condition(status, type_));
    if object.metadata.deletion_timestamp.is_some() {
        terminating(health)
    } else if is_of_another_generation(status, object) || conditions.any(|it| is_behind(it, object))
    {
        health.in_doubt(&Reason::GenerationNotObserved, STALE_STATUS)
    } else {
        health
    }
}

pub(super) fn terminating(health: HealthConditions) -> HealthConditions {
    health.in_doubt(&Reason::Terminating, "it is being deleted")
}

/// Whether a status or a condition is about an earlier spec. Argo Rollouts write the number as text.
pub(super) fn is_behind(part: &Value, object: &DynamicObject) -> bool {
    let observed = &part["observedGeneration"];
    let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok());
    observed.is_some() && observed < object.metadata.generation
}

/// A status that is ahead of its object came with it from a backup or from another cluster.
fn is_of_another_generation(status: &Value, object: &DynamicObject) -> bool {
    match (status["observedGeneration"].as_i64(), object.metadata.generation) {
        (Some(observed), Some(generation)) => observed != generation,
        _ => is_behind(status, object),
    }
}

/// The health that the conditions in `status` report.
fn by_conditions(status: &Value) -> HealthConditions {
    let [ready, reconciling, stalled] =
        ["Ready", "Reconciling", "Stalled"].map(|type_| condition(status, type_));
    let mut health = HealthConditions::healthy();
    if !ready.is_null() {
        health = health.with_words_of("Available", status_of(ready), ready);
    } else if let Some(busy) = [stalled, reconciling].into_iter().find(|it| it["status"] == "True")
    {
        health = health.with_words_of("Available", Status::False, busy);
    } else if reconciling["status"] != "False" && stalled["status"] != "False" {
        let message =
            "it has no Available or Ready condition; availableWhen can say what to look at";
        health = health.with_reason("Available", Status::Unknown, &Reason::NoConditions, message);
    }
    for (type_, _) in STANDARD_TYPES {
        let own = condition(status, type_);
        if !own.is_null() {
            health = health.with_words_of(type_, status_of(own), own);
        }
    }
    for failure in FAILURES.map(|type_| condition(status, type_)) {
        if failure["status"] == "True" {
            health = health.with_words_of("Degraded", Status::True, failure);
        }
    }
    health = read_as_a_deployment(health, status);

    let [available, progressing, degraded, _] = health.0.each_ref().map(|it| it.status);
    let looks_healthy =
        available == Status::True && progressing != Status::True && degraded != Status::True;
    if stalled["status"] == "True" && degraded != Status::True {
        health.with_words_of("Degraded", Status::True, stalled)
    } else if reconciling["status"] == "True" && progressing != Status::True {
        health.with_words_of("Progressing", Status::True, reconciling)
    } else if (ready["status"] == "Unknown" && progressing != Status::True)
        || (ready["status"] == "False" && looks_healthy)
    {
        health.with_words_of("Progressing", Status::True, ready)
    } else {
        health
    }
}

/// In a Deployment's conditions, and so in their copies, Progressing means "not stuck".
fn read_as_a_deployment(mut health: HealthConditions, status: &Value) -> HealthConditions {
    let progressing = condition(status, "Progressing");
    let reason = str_or_empty(&progressing["reason"]);
    if progressing["status"] == "True" && FINISHED.contains(&reason) {
        health = health.with_words_of("Progressing", Status::False, progressing);
    }
    if progressing["status"] == "False" && GIVEN_UP.contains(&reason) {
        health = health.with_words_of("Degraded", Status::True, progressing);
    }
    // Unless it is paused, Unknown means that a rollout has yet to begin.
    if progressing["status"] == "Unknown" && !reason.ends_with("Paused") {
        health = health.with_words_of("Progressing", Status::True, progressing);
    }
    health
}

/// Only its phase tells of a canary that is paused half way.
fn argo_rollout(rollout: &DynamicObject) -> HealthConditions {
    let status = &rollout.data["status"];
    let health = by_conditions(status);
    // It may take its template from a Deployment, which has a generation of its own.
    let workload = rollout.annotations().get("rollout.argoproj.io/workload-generation");
    if workload.is_some_and(|latest| status["workloadObservedGeneration"] != *latest) {
        return health.in_doubt(&Reason::GenerationNotObserved, STALE_STATUS);
    }
    let [_, progressing, degraded, _] = health.0.each_ref().map(|it| it.status);
    let (phase, message) = (str_or_empty(&status["phase"]), str_or_empty(&status["message"]));
    match phase {
        "Degraded" if degraded != Status::True => {
            health.with("Degraded", Status::True, phase, message)
        }
        "Progressing" | "Paused" if progressing != Status::True => {
            health.with("Progressing", Status::True, phase, message)
        }
        _ => health,
    }
}

fn status_of(condition: &Value) -> Status {
    serde_json::from_value(condition["status"].clone()).unwrap_or_default()
}
