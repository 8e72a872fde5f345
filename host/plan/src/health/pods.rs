//! Which of a workload's pods to blame.

use kube_core::{DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_decision::Timestamp;

use crate::json::{items, word};

fn containers(pod: &DynamicObject) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|key| items(&pod.data["status"][key]))
}

/// Neither ready, nor finished, nor on its way out.
pub fn is_ailing(pod: &DynamicObject) -> bool {
    let status = &pod.data["status"];
    let is_ready = items(&status["conditions"])
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    !is_ready
        && pod.metadata.deletion_timestamp.is_none()
        && !["Succeeded", "Failed"].contains(&word(&status["phase"]))
}

pub fn is_crashing(pod: &DynamicObject) -> bool {
    is_ailing(pod)
        && containers(pod)
            .any(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff")
}

/// When it will have run long enough since its last crash to count as recovered. Without a
/// readiness probe, a pod is Ready between crashes.
pub fn recovers_at(pod: &DynamicObject) -> Option<Timestamp> {
    const STEADY_SECONDS: i64 = 60;
    let crashes = containers(pod).filter_map(|container| {
        word(&container["lastState"]["terminated"]["finishedAt"]).parse::<Timestamp>().ok()
    });
    crashes.max().map(|latest| latest.plus_seconds(STEADY_SECONDS))
}

pub fn describe(pod: &DynamicObject) -> String {
    let waiting =
        containers(pod).find_map(|container| container["state"]["waiting"]["reason"].as_str());
    format!(
        "pod {} is {}",
        pod.name_any(),
        waiting.map_or("not ready".into(), |reason| format!("in {reason}"))
    )
}
