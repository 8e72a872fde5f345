//! Work that has ended, which activation must not do again. A plugin sees no status, so it could not tell.

use serde_json::Value;

use super::{family::Family, source::Collected};
use crate::{
    json::{has_condition, str_or_empty},
    object,
};

/// Phases that only a piece of work has.
const COMPLETED: [&str; 3] = ["complete", "completed", "finished"];
/// Phases that a database has too, for instance once it is provisioned, or while it is down.
const OUTCOMES: [&str; 8] = [
    "succeeded",
    "successful",
    "success",
    "failed",
    "partiallyfailed",
    "failedvalidation",
    "error",
    "cancelled",
];
/// The fields of a status that say when the work ended.
const END_TIMES: [&str; 9] = [
    "completionTime",
    "completionTimestamp",
    "completedAt",
    "completed",
    "finishedAt",
    "finishTime",
    "stoppedAt",
    "endTime",
    "terminationTime",
];
/// How the names of kinds end that stand for one piece of work.
const ONE_OFF_KINDS: [&str; 8] =
    ["Backup", "Restore", "Snapshot", "Job", "Run", "Workflow", "Migration", "Request"];
/// The fields of a spec that say that the object goes on, whatever became of its latest work.
const LASTING: [&str; 6] = ["schedule", "schedules", "cron", "interval", "replicas", "instances"];

/// As [`is_finished`], but an object that controls a workload goes on whatever its status says.
pub fn has_nothing_left_to_run(family: &Family, position: usize) -> bool {
    let collected = &family.objects[position];
    let controls = |kind| family.children(position, "apps", kind).next().is_some();
    let runs_something = ["Deployment", "StatefulSet", "DaemonSet"].into_iter().any(controls);
    collected.is_being_deleted() || (is_finished(collected) && !runs_something)
}

/// Whether the object has ended or is being deleted.
pub fn is_finished(collected: &Collected) -> bool {
    let Collected { identity, object, .. } = collected;
    let status = &object.data["status"];
    if collected.is_being_deleted() {
        true
    } else if identity.is("batch", "Job") {
        has_condition(status, "Complete", "True") || has_condition(status, "Failed", "True")
    } else if identity.is("", "Pod") {
        status["phase"] == "Succeeded" || status["phase"] == "Failed"
    } else if object::is_built_in(&identity.group) {
        false
    } else {
        has_custom_work_ended(&identity.kind, &object.data["spec"], status)
    }
}

/// Custom resources follow no standard here. To take a database for finished would lose it, so a
/// sign that can mean something else counts only together with a second one.
fn has_custom_work_ended(kind: &str, spec: &Value, status: &Value) -> bool {
    let is_set = |value: &Value| !value.is_null() && value != "";
    if LASTING.iter().any(|field| is_set(&spec[field])) {
        return false;
    }
    let phases = [
        &status["phase"],
        &status["state"],
        &status["status"],
        &status["applicationState"]["state"],
    ]
    .map(|phase| str_or_empty(phase).to_lowercase());
    let has_phase = |words: &[&str]| phases.iter().any(|phase| words.contains(&phase.as_str()));
    if has_phase(&COMPLETED) || has_condition(status, "Complete", "True") {
        return true;
    }

    let has_outcome = has_phase(&OUTCOMES)
        || ["Completed", "Succeeded", "Failed"].iter().any(|it| has_condition(status, it, "True"))
        || has_condition(status, "Succeeded", "False");
    let has_end_time = END_TIMES.iter().any(|field| !str_or_empty(&status[field]).is_empty());
    let is_one_off = ONE_OFF_KINDS.iter().any(|ending| kind.ends_with(ending));
    [has_outcome, has_end_time, is_one_off].into_iter().filter(|sign| *sign).count() >= 2
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finished_work_is_told_from_a_lasting_resource_that_uses_the_same_words() {
        let condition = |type_, status| json!({"conditions": [{"type": type_, "status": status}]});
        let (none, time) = (json!({}), "2020-01-01T00:00:00Z");
        for (kind, spec, status, expected) in [
            ("Backup", &none, json!({"phase": "completed"}), true),
            ("Backup", &none, json!({"phase": "PartiallyFailed"}), true),
            ("Backup", &json!({"schedule": ""}), condition("Completed", "True"), true),
            (
                "PerconaServerMongoDBBackup",
                &none,
                json!({"state": "ready", "completed": time}),
                true,
            ),
            ("PipelineRun", &none, condition("Succeeded", "False"), true),
            ("Export", &none, condition("Complete", "True"), true),
            ("Export", &none, json!({"phase": "Succeeded", "finishedAt": time}), true),
            ("SparkApplication", &none, json!({"applicationState": {"state": "COMPLETED"}}), true),
            ("Backup", &none, json!({"phase": "running"}), false),
            ("Backup", &none, Value::Null, false),
            ("PipelineRun", &none, condition("Succeeded", "Unknown"), false),
            (
                "Backup",
                &json!({"schedule": {"cron": "@daily"}}),
                condition("Complete", "True"),
                false,
            ),
            ("Rollout", &none, condition("Completed", "True"), false),
            ("DataVolume", &none, json!({"phase": "Succeeded"}), false),
            ("MongoDBCommunity", &none, json!({"phase": "Failed"}), false),
            ("Database", &json!({"replicas": 3}), json!({"phase": "Completed"}), false),
        ] {
            assert_eq!(has_custom_work_ended(kind, spec, &status), expected, "{kind} {status}");
        }
    }
}
