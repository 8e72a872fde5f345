//! Which of a workload's pods to blame.

use kube_core::{DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_decision::Timestamp;

use crate::json::{has_condition, items, str_or_empty};

/// How long a pod must run after its last crash to count as recovered.
const STEADY_SECONDS: i64 = 60;

/// The statuses of a pod's containers, with its init containers first.
fn containers(pod: &DynamicObject) -> impl Iterator<Item = &Value> {
    let status = &pod.data["status"];
    items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]))
}

/// Whether a pod should be ready and is not. One that has finished or is being deleted need not be.
pub fn is_unready(pod: &DynamicObject) -> bool {
    let status = &pod.data["status"];
    let is_ready = has_condition(status, "Ready", "True");
    let has_finished = matches!(str_or_empty(&status["phase"]), "Succeeded" | "Failed");
    !is_ready && !has_finished && pod.metadata.deletion_timestamp.is_none()
}

/// Whether the kubelet is waiting to restart one of the pod's containers after repeated crashes.
pub fn is_crashing(pod: &DynamicObject) -> bool {
    is_unready(pod)
        && containers(pod)
            .any(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff")
}

/// Whether a container that had been restarted has just failed again, and is not yet in its back-off.
pub fn has_crashed_again(pod: &DynamicObject) -> bool {
    containers(pod).any(|container| {
        container["restartCount"].as_i64() > Some(0)
            && container["state"]["terminated"]["exitCode"].as_i64() > Some(0)
    })
}

/// When a pod that has crashed will have run long enough to count as recovered. Being Ready is not
/// enough, because a pod with no readiness probe is Ready between crashes.
pub fn recovers_at(pod: &DynamicObject) -> Option<Timestamp> {
    let crashes = containers(pod).filter_map(|container| {
        str_or_empty(&container["lastState"]["terminated"]["finishedAt"]).parse::<Timestamp>().ok()
    });
    crashes.max().map(|latest| latest.plus_seconds(STEADY_SECONDS))
}

/// Says what is wrong with an unready pod, such as `pod web-0 is in ImagePullBackOff`.
pub fn describe(pod: &DynamicObject) -> String {
    let name = pod.name_any();
    match containers(pod).find_map(|container| container["state"]["waiting"]["reason"].as_str()) {
        Some(reason) => format!("pod {name} is in {reason}"),
        None => format!("pod {name} is not ready"),
    }
}
