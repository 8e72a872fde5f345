//! The health of the Gateway API's kinds. A route has conditions for each parent, and none of its own.

use kube_core::DynamicObject;
use serde_json::Value;
use trimtab_api::Reason;
use trimtab_decision::conditions::Status;

use super::{HealthConditions, STALE_STATUS, object::is_behind};
use crate::json::{condition, items, str_or_empty};

pub(super) const GROUP: &str = "gateway.networking.k8s.io";
/// With these reasons a condition is False only until its controller has caught up.
const WAITING: [&str; 4] = ["Pending", "NotReconciled", "Waiting", "AddressNotAssigned"];

/// None for a kind that is judged by its conditions.
pub(super) fn judge(kind: &str, object: &DynamicObject) -> Option<HealthConditions> {
    let status = &object.data["status"];
    match kind {
        "GatewayClass" => Some(by_required(&[condition(status, "Accepted")], object)),
        "Gateway" => Some(gateway(object)),
        "ReferenceGrant" => Some(HealthConditions::healthy()),
        _ if kind.ends_with("Route") => Some(route(object)),
        _ => None,
    }
}

fn gateway(object: &DynamicObject) -> HealthConditions {
    let status = &object.data["status"];
    let own = ["Accepted", "Programmed"].map(|type_| condition(status, type_));
    let health = by_required(&own, object);
    let references = condition(status, "ResolvedRefs");
    if is_refusal(references) {
        return health.with_words_of("Degraded", Status::True, references);
    }
    // The other listeners go on serving.
    for listener in items(&status["listeners"]) {
        let is_fault = |found: &&Value| match str_or_empty(&found["type"]) {
            "Accepted" | "Programmed" | "ResolvedRefs" => is_refusal(found),
            "Conflicted" => found["status"] == "True",
            _ => false,
        };
        if let Some(fault) = items(&listener["conditions"]).find(is_fault) {
            let (name, why) = (str_or_empty(&listener["name"]), str_or_empty(&fault["message"]));
            let message = format!("listener {name}: {why}");
            return health.with("Degraded", Status::True, str_or_empty(&fault["reason"]), &message);
        }
    }
    health
}

fn route(object: &DynamicObject) -> HealthConditions {
    let mut parents: Vec<_> = items(&object.data["status"]["parents"]).collect();
    let wanted: Vec<_> = items(&object.data["spec"]["parentRefs"]).collect();
    let answers = |parent: &Value, reference: &Value| {
        let named = &parent["parentRef"];
        let has_same = |part: &str| named[part].is_null() || named[part] == reference[part];
        parent_of(named, object) == parent_of(reference, object)
            && has_same("sectionName")
            && has_same("port")
    };
    // A controller may leave its entry behind when the route moves to another parent.
    if !wanted.is_empty() {
        parents.retain(|parent| wanted.iter().any(|reference| answers(parent, reference)));
    }
    let mut required = Vec::new();
    for parent in &parents {
        required.push(condition(parent, "Accepted"));
        let optional = ["ResolvedRefs", "Programmed"].map(|type_| condition(parent, type_));
        required.extend(optional.into_iter().filter(|found| !found.is_null()));
    }
    // Nothing is written for a parent that does not exist.
    let is_answered = |reference: &&Value| parents.iter().any(|parent| answers(parent, reference));
    if parents.is_empty() || !wanted.iter().all(is_answered) {
        required.push(&Value::Null);
    }
    by_required(&required, object)
}

/// The kind, the namespace and the name that a reference in `route` leads to.
fn parent_of<'a>(
    reference: &'a Value,
    route: &'a DynamicObject,
) -> (&'a str, Option<&'a str>, &'a str) {
    let namespace = reference["namespace"].as_str().or(route.metadata.namespace.as_deref());
    (reference["kind"].as_str().unwrap_or("Gateway"), namespace, str_or_empty(&reference["name"]))
}

/// The health that follows from conditions which must all be True. A missing one is null.
fn by_required(required: &[&Value], object: &DynamicObject) -> HealthConditions {
    let words =
        |found: &Value| ["reason", "message"].map(|key| str_or_empty(&found[key]).to_owned());
    let mut health = HealthConditions::healthy();
    if let Some(refusal) = required.iter().find(|found| is_refusal(found)) {
        let [reason, message] = words(refusal);
        health = HealthConditions::failed(&reason, &message);
    } else if required.iter().any(|found| found.is_null()) {
        let message = "it waits for a gateway's controller to accept it";
        health = HealthConditions::starting(Reason::NotReady.as_str(), message);
    } else if let Some(awaited) = required.iter().find(|found| found["status"] != "True") {
        let [reason, message] = words(awaited);
        health = HealthConditions::starting(&reason, &message);
    }
    if required.iter().any(|found| is_behind(found, object)) {
        health = health.in_doubt(&Reason::GenerationNotObserved, STALE_STATUS);
    }
    health
}

fn is_refusal(condition: &Value) -> bool {
    condition["status"] == "False" && !WAITING.contains(&str_or_empty(&condition["reason"]))
}
