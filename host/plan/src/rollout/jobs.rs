//! The Jobs of hooks: how one is made from a CronJob, how it has ended, and which old ones go.
//!
//! Both kinds stay plain JSON, so that a template keeps the fields of a newer Kubernetes.

use k8s_openapi::api::batch::v1::Job;
use kube_core::{ApiResource, DynamicObject, Resource, ResourceExt};
use serde_json::{Value, json};
use trimtab_api::{
    BatchRollout, Reason,
    rollout::{HOOK_FOR, HookPoint, HookStatus},
};

use crate::{
    Cause, Effect,
    effect::{Change, Dependents, Target, UnknownFields},
    hash,
};

/// On a hook's Job and its pods: the UID of its rollout.
pub const ROLLOUT_LABEL: &str = "trimtab.dev/rollout";
/// The message of a hook whose Job someone else has deleted.
pub const VANISHED: &str = "has gone, and its result with it";
/// The message of a hook whose Job the host has deleted.
pub const STOPPED: &str = "was stopped, as nothing waited for it any more";
/// How many of a rollout's Jobs are kept for their logs.
const KEPT: usize = 10;
/// This leaves room in a name of 63 characters for the rest, and for the index of a pod.
const STEM_LENGTH: usize = 36;

/// What the API server says of the Job that `status.hook` names.
#[derive(Clone, Debug)]
pub enum JobReading {
    Found(DynamicObject),
    /// It does not exist. This is the CronJob to make it from, or why it cannot be made now.
    Absent(Result<DynamicObject, Cause>),
    /// The read failed.
    Unknown(Cause),
}

/// The name of the Job of a rollout's `run`th hook.
pub fn name(rollout: &BatchRollout, revision: &str, point: HookPoint, run: i64) -> String {
    let stem: String = rollout.name_any().replace('.', "-").chars().take(STEM_LENGTH).collect();
    let when = match point {
        HookPoint::BeforeBatch => "before",
        HookPoint::AfterBatch => "after",
    };
    let cause = format!("{} {revision} {run}", rollout.uid().unwrap_or_default());
    format!("{}-{when}-{}", stem.trim_end_matches('-'), hash::short(&cause, 10))
}

/// The names of the pods that a hook is told of.
pub fn pod_names(rollout: &BatchRollout, hook: &HookStatus) -> Vec<String> {
    let by_ordinal = hook.ordinals.iter().map(|it| format!("{}-{it}", rollout.spec.stateful_set));
    by_ordinal.chain(hook.pods.iter().map(|pod| pod.name.clone())).collect()
}

/// Creates the hook's Job, unless the CronJob is not meant for this rollout.
pub fn create(
    rollout: &BatchRollout,
    revision: &str,
    hook: &HookStatus,
    cron_job: &DynamicObject,
) -> Result<Effect, Cause> {
    let (name, namespace) = (rollout.name_any(), rollout.namespace().unwrap_or_default());
    let meant_for = cron_job.annotations().get(HOOK_FOR).map_or("", String::as_str);
    if !meant_for.split(',').any(|other| other.trim() == name) {
        let message =
            format!("the CronJob {} lacks the annotation {HOOK_FOR}: {name}", cron_job.name_any());
        return Err(Cause::new(Reason::HookUnavailable, message));
    }

    let template = &cron_job.data["spec"]["jobTemplate"];
    let mut spec = template["spec"].as_object().cloned().unwrap_or_default();
    // The Job must outlast its result being read, however long the host is down.
    spec.remove("ttlSecondsAfterFinished");
    spec.remove("suspend");
    spec.entry("activeDeadlineSeconds").or_insert(rollout.spec.progress_deadline_seconds.into());
    let mut spec = Value::Object(spec);
    let mut variables = vec![
        ("TRIMTAB_HOOK", hook.name.to_string()),
        ("TRIMTAB_NAMESPACE", namespace.clone()),
        ("TRIMTAB_ROLLOUT", name),
        ("TRIMTAB_WORKLOAD", rollout.spec.workload().1.into()),
        ("TRIMTAB_REVISION", revision.into()),
        ("TRIMTAB_BATCH", hook.batch.to_string()),
        ("TRIMTAB_PODS", pod_names(rollout, hook).join(" ")),
    ];
    if rollout.spec.daemon_set.is_some() {
        let nodes: Vec<_> = hook.pods.iter().map(|pod| pod.node.as_str()).collect();
        variables.push(("TRIMTAB_NODES", nodes.join(" ")));
    }
    for list in ["/template/spec/initContainers", "/template/spec/containers"] {
        let containers = spec.pointer_mut(list).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            set_environment(container, &variables);
        }
    }

    let with_ours = |labels: &Value| {
        let mut labels = labels.as_object().cloned().unwrap_or_default();
        labels.insert(ROLLOUT_LABEL.into(), json!(rollout.uid()));
        labels
    };
    let (own, of_pods) =
        (&template["metadata"]["labels"], &template["spec"]["template"]["metadata"]["labels"]);
    // Kubernetes gives a Job without labels those of its pods, and ours must not change that.
    let labels = with_ours(if own.is_null() { of_pods } else { own });
    if let Some(pod) = spec.get_mut("template").and_then(Value::as_object_mut) {
        let mut metadata =
            pod.get("metadata").and_then(Value::as_object).cloned().unwrap_or_default();
        metadata.insert("labels".into(), with_ours(of_pods).into());
        pod.insert("metadata".into(), metadata.into());
    }
    let owner = json!({
        "apiVersion": BatchRollout::api_version(&()), "kind": BatchRollout::kind(&()),
        "name": rollout.name_any(), "uid": rollout.uid(), "controller": true,
    });
    let annotations = &template["metadata"]["annotations"];
    let metadata =
        json!({"labels": labels, "annotations": annotations, "ownerReferences": [owner]});
    let object =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
    let change = Change::Create { object, unknown_fields: UnknownFields::Drop };
    Ok(Effect::new(target(rollout, &hook.job), change))
}

/// Ours come first, so that the template's own variables can refer to them as `$(TRIMTAB_PODS)`. A
/// default that the template has for running it by hand is replaced.
fn set_environment(container: &mut Value, variables: &[(&str, String)]) {
    let Some(container) = container.as_object_mut() else { return };
    let ours = variables.iter().map(|(name, value)| json!({"name": name, "value": value}));
    let written = container.get("env").and_then(Value::as_array).into_iter().flatten();
    let others = written.filter(|entry| variables.iter().all(|(name, _)| entry["name"] != *name));
    let all = ours.chain(others.cloned()).collect();
    container.insert("env".into(), all);
}

/// Whether the Job has succeeded, or words that follow its name and say why not. None while it runs.
pub fn result(rollout: &BatchRollout, job: &DynamicObject) -> Option<Result<(), String>> {
    if !is_ours(rollout, job) {
        return Some(Err("was not made by this rollout".into()));
    }
    if let Some(outcome) = crate::jobs::outcome(&job.data["status"]) {
        return Some(outcome);
    }
    job.metadata.deletion_timestamp.as_ref().map(|_| Err("was deleted before it ended".into()))
}

/// How long the Job may take.
pub fn deadline_seconds(rollout: &BatchRollout, job: &DynamicObject) -> i64 {
    let own = job.data["spec"]["activeDeadlineSeconds"].as_i64();
    own.unwrap_or(rollout.spec.progress_deadline_seconds.into())
}

/// The deletes to make before the Job `next` is created: of the oldest Jobs, and of any that still
/// runs for an earlier revision or attempt, so that two hooks do not work against each other.
pub fn tidy(rollout: &BatchRollout, jobs: &[DynamicObject], next: &str) -> Vec<Effect> {
    let is_earlier = |job: &&DynamicObject| {
        is_ours(rollout, job) && job.name_any() != next && job.metadata.deletion_timestamp.is_none()
    };
    let (mut ended, mut doomed): (Vec<_>, Vec<_>) =
        jobs.iter().filter(is_earlier).partition(|job| result(rollout, job).is_some());
    ended.sort_by_key(|job| std::cmp::Reverse(&job.metadata.creation_timestamp));
    doomed.extend(ended.into_iter().skip(KEPT - 1));
    doomed.into_iter().map(|job| delete(rollout, job)).collect()
}

pub fn delete(rollout: &BatchRollout, job: &DynamicObject) -> Effect {
    let uid = job.uid().unwrap_or_default();
    let change = Change::Delete { uid, dependents: Dependents::NotChecked };
    Effect::new(target(rollout, &job.name_any()), change)
}

fn is_ours(rollout: &BatchRollout, job: &DynamicObject) -> bool {
    job.owner_references().iter().any(|owner| Some(&owner.uid) == rollout.metadata.uid.as_ref())
}

fn target(rollout: &BatchRollout, name: &str) -> Target {
    Target::new(&ApiResource::erase::<Job>(&()), rollout.metadata.namespace.as_deref(), name)
}
