//! The health of Kubernetes' own kinds, apart from workloads. Few of them have a Ready condition.

use kube_core::DynamicObject;
use serde_json::Value;
use trimtab_api::Reason;
use trimtab_decision::conditions::Status;

use super::{HealthConditions, pods};
use crate::{
    jobs,
    json::{condition, has_condition, items, str_or_empty},
    object::is_built_in,
};

/// A node with one of these is Degraded, although it may be Ready.
const NODE_TROUBLES: [&str; 4] =
    ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];

/// None for a kind that is judged by its conditions.
pub(super) fn judge(group: &str, kind: &str, object: &DynamicObject) -> Option<HealthConditions> {
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    Some(match (group, kind) {
        ("batch", "Job") => job(status),
        ("", "Pod") => pod(object),
        ("", "PersistentVolumeClaim" | "PersistentVolume") => storage(status),
        ("", "Service") => service(spec, status),
        ("", "Node") => node(status),
        ("", "ReplicationController") | ("apps", "ReplicaSet") => replica_set(spec, status),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(status),
        ("apiregistration.k8s.io", "APIService") => return None,
        ("snapshot.storage.k8s.io", "VolumeSnapshot" | "VolumeSnapshotContent") => snapshot(status),
        // A ConfigMap, a role or a budget does its work by existing.
        _ if is_built_in(group) && condition(status, "Ready").is_null() => {
            HealthConditions::healthy()
        }
        _ => return None,
    })
}

fn starting(reason: Reason, message: &str) -> HealthConditions {
    HealthConditions::starting(reason.as_str(), message)
}

fn job(status: &Value) -> HealthConditions {
    match jobs::outcome(status) {
        Some(Ok(())) => HealthConditions::healthy(),
        Some(Err(why)) => {
            HealthConditions::failed(Reason::JobFailed.as_str(), &format!("it {why}"))
        }
        None if has_condition(status, "Suspended", "True") => {
            starting(Reason::JobNotComplete, "it is suspended")
        }
        None => starting(Reason::JobNotComplete, "it has not ended"),
    }
}

fn pod(pod: &DynamicObject) -> HealthConditions {
    let status = &pod.data["status"];
    let scheduled = condition(status, "PodScheduled");
    if status["phase"] == "Failed" {
        HealthConditions::failed(Reason::Failed.as_str(), str_or_empty(&status["message"]))
    } else if !pods::is_unready(pod) {
        HealthConditions::healthy()
    } else if pods::is_crashing(pod) || pods::has_crashed_again(pod) {
        HealthConditions::failed(Reason::CrashLoopBackOff.as_str(), &pods::describe(pod))
    } else if scheduled["status"] == "False" && scheduled["reason"] == "Unschedulable" {
        HealthConditions::failed("Unschedulable", str_or_empty(&scheduled["message"]))
    } else {
        starting(Reason::NotReady, &pods::describe(pod))
    }
}

/// A claim or a volume.
fn storage(status: &Value) -> HealthConditions {
    let phase = status["phase"].as_str().unwrap_or("Pending");
    let message = status["message"].as_str().map_or(format!("it is {phase}"), str::to_owned);
    match phase {
        "Bound" | "Available" => HealthConditions::healthy(),
        "Lost" | "Failed" => HealthConditions::failed(phase, &message),
        "Released" => HealthConditions::healthy().with("Available", Status::False, phase, &message),
        _ => HealthConditions::starting(phase, &message),
    }
}

fn snapshot(status: &Value) -> HealthConditions {
    if status["error"].is_object() {
        HealthConditions::failed(Reason::Failed.as_str(), str_or_empty(&status["error"]["message"]))
    } else if status["readyToUse"] == true {
        HealthConditions::healthy()
    } else {
        starting(Reason::NotReady, "it is not ready to use")
    }
}

fn service(spec: &Value, status: &Value) -> HealthConditions {
    if spec["type"] == "LoadBalancer" && items(&status["loadBalancer"]["ingress"]).count() == 0 {
        return starting(Reason::NoAddress, "its load balancer has no address");
    }
    HealthConditions::healthy()
}

fn node(status: &Value) -> HealthConditions {
    let ready = condition(status, "Ready");
    if ready.is_null() {
        return starting(Reason::NotReady, "its kubelet has not reported");
    }
    // Unknown means that the kubelet has stopped answering.
    let available = Status::from(ready["status"] == "True");
    let health = HealthConditions::healthy().with_words_of("Available", available, ready);
    let mut troubles = NODE_TROUBLES.iter().map(|type_| condition(status, type_));
    match troubles.find(|trouble| trouble["status"] == "True") {
        Some(trouble) => health.with_words_of("Degraded", Status::True, trouble),
        None => health,
    }
}

fn replica_set(spec: &Value, status: &Value) -> HealthConditions {
    let desired = spec["replicas"].as_i64().unwrap_or(1);
    let available = status["availableReplicas"].as_i64().unwrap_or(0);
    let message = format!("{available} of {desired} pods are available");
    let mut health = HealthConditions::healthy();
    if available == 0 && desired > 0 {
        health = starting(Reason::NoPodsAvailable, &message);
    } else if available < desired {
        health = health.with_reason("Progressing", Status::True, &Reason::Deploying, &message);
    }
    let failure = condition(status, "ReplicaFailure");
    if failure["status"] == "True" {
        health = health.with_words_of("Degraded", Status::True, failure);
    }
    health
}

fn definition(status: &Value) -> HealthConditions {
    let mut health = HealthConditions::healthy();
    if !has_condition(status, "Established", "True") {
        health = starting(Reason::Installing, "it is not established");
    }
    let names = condition(status, "NamesAccepted");
    if names["status"] == "False" {
        health = health.with_words_of("Progressing", Status::False, names);
        health = health.with_words_of("Degraded", Status::True, names);
    }
    health
}
