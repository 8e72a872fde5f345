//! Which pod template a workload is serving from.
//!
//! A template that was rolled back, awaits approval or is stuck runs on few of the source's pods, or
//! on none. On the standby every pod is new, so all of them would start from it.

use kube_core::{DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_api::{Reason, rollout::CLAIM};

use super::{
    family::Family,
    inventory::Identity,
    pods,
    source::{Collected, Gap},
};
use crate::{Cause, health::pods::is_unready, json::str_or_empty};

/// The label by which a pod names its ControllerRevision.
const REVISION_LABEL: &str = "controller-revision-hash";

/// A template that the workload has had, as a ReplicaSet or a ControllerRevision records it.
struct Revision<'a> {
    record: &'a DynamicObject,
    /// It is highest for the latest template, even if that is a return to an earlier one.
    number: i64,
    template: &'a Value,
    pods: Vec<&'a DynamicObject>,
}

/// The template to copy in the place of the workload's own, if that has not gone out to its pods.
pub fn older_template(
    family: &Family,
    gaps: &[Gap],
    position: usize,
) -> Result<Option<Value>, Cause> {
    let Collected { identity, object: workload, .. } = &family.objects[position];
    let declared = &workload.data["spec"]["template"];
    if !declared["spec"]["containers"].is_array() {
        return Ok(None);
    }
    if let Some(gap) = gap_that_hides_revisions(identity, gaps) {
        if !is_mid_rollout(workload) {
            return Ok(None);
        }
        let message = format!("it is being updated, and its pods cannot be judged without {gap}");
        return Err(Cause::new(Reason::TemplateUnknown, message));
    }

    let revisions = revisions(family, family.borrower(position).unwrap_or(position));
    let rolled_out = rolled_out(family, position, &revisions);
    let Some(serving) = rolled_out.or_else(|| serving(workload, &revisions)) else {
        return Ok(None);
    };
    let template = normalized(serving.template);
    // A record may lack defaults that a newer Kubernetes fills in, so its number counts too. That of
    // a paused workload does not, because no record is made of a change to its template.
    let is_latest = is_observed(workload)
        && workload.data["spec"]["paused"] != true
        && revisions.iter().all(|other| other.number <= serving.number);
    if is_latest || template == normalized(declared) {
        return Ok(None);
    }
    Ok(Some(template))
}

/// The revision that a rollout by eviction names. Under OnDelete the workload's own status does not
/// tell, and neither do its pods: a skipped one stays old, and a failed revision may be on them all.
fn rolled_out<'a, 'b>(
    family: &Family,
    position: usize,
    revisions: &'a [Revision<'b>],
) -> Option<&'a Revision<'b>> {
    if family.objects[position].object.data["spec"]["updateStrategy"]["type"] != "OnDelete" {
        return None;
    }
    let label = family.rolled_out_revision(position)?;
    revisions.iter().find(|revision| is_named_by(revision.record, label))
}

/// A StatefulSet's pods have the record's name as their label, and a DaemonSet's have only its hash.
fn is_named_by(record: &DynamicObject, label: &str) -> bool {
    record.name_any() == label || record.labels().get(REVISION_LABEL).is_some_and(|it| it == label)
}

/// The revision that went out last, which is the oldest that still serves.
fn serving<'a, 'b>(
    workload: &DynamicObject,
    revisions: &'a [Revision<'b>],
) -> Option<&'a Revision<'b>> {
    let with_pods = revisions.iter().filter(|revision| !revision.pods.is_empty());
    let is_ready = |revision: &&Revision| revision.pods.iter().any(|pod| !is_unready(pod));

    // A StatefulSet names that revision itself. Under a rollout no other is approved for every pod,
    // so it stands even while its pods are down.
    let is_held = workload.annotations().contains_key(CLAIM);
    let current = str_or_empty(&workload.data["status"]["currentRevision"]);
    if let Some(current) = with_pods.clone().find(|it| it.record.name_any() == current)
        && (is_held || is_ready(&current))
    {
        return Some(current);
    }
    // A record is reused when its template returns, so its age is that of the template.
    let age = |revision: &&Revision| (revision.record.creation_timestamp(), revision.number);
    with_pods.clone().filter(is_ready).min_by_key(age).or_else(|| with_pods.min_by_key(age))
}

fn revisions<'a>(family: &Family<'a>, workload: usize) -> Vec<Revision<'a>> {
    let live_pods = |owner| -> Vec<&'a DynamicObject> {
        let children = family.children(owner, "", "Pod");
        children.filter(|(_, pod)| pods::is_live(pod)).map(|(_, pod)| &*pod.object).collect()
    };
    let mut revisions = Vec::new();
    for (position, Collected { object: set, .. }) in family.children(workload, "apps", "ReplicaSet")
    {
        // Kinds that imitate a Deployment number their ReplicaSets under a prefix of their own.
        let numbers = set.annotations().iter().filter(|(key, _)| key.ends_with("/revision"));
        revisions.push(Revision {
            record: set,
            number: numbers.filter_map(|(_, number)| number.parse().ok()).max().unwrap_or(0),
            template: &set.data["spec"]["template"],
            pods: live_pods(position),
        });
    }
    let own_pods = live_pods(workload);
    for (_, Collected { object: record, .. }) in
        family.children(workload, "apps", "ControllerRevision")
    {
        let names_it = |pod: &&DynamicObject| {
            pod.labels().get(REVISION_LABEL).is_some_and(|label| is_named_by(record, label))
        };
        revisions.push(Revision {
            record,
            number: record.data["revision"].as_i64().unwrap_or(0),
            template: &record.data["data"]["spec"]["template"],
            pods: own_pods.iter().copied().filter(names_it).collect(),
        });
    }
    revisions.retain(|revision| revision.template["spec"]["containers"].is_array());
    revisions
}

/// The template without what a controller adds to its record.
fn normalized(template: &Value) -> Value {
    let mut template = template.clone();
    if let Value::Object(fields) = &mut template {
        fields.remove("$patch");
    }
    if let Some(Value::Object(metadata)) = template.get_mut("metadata") {
        metadata.remove("creationTimestamp");
    }
    if let Some(Value::Object(labels)) = template.pointer_mut("/metadata/labels") {
        labels.retain(|key, _| !key.ends_with("pod-template-hash"));
    }
    template
}

fn gap_that_hides_revisions<'a>(workload: &Identity, gaps: &'a [Gap]) -> Option<&'a Gap> {
    let kinds = [("", "Pod"), ("apps", "ReplicaSet"), ("apps", "ControllerRevision")];
    let needed = kinds.map(|(group, kind)| Identity {
        group: group.into(),
        kind: kind.into(),
        ..workload.clone()
    });
    gaps.iter().find(|gap| needed.iter().any(|identity| gap.covers(identity)))
}

/// Whether the status counts pods that have another template than the latest.
fn is_mid_rollout(workload: &DynamicObject) -> bool {
    let count = |field: &str| workload.data["status"][field].as_i64().unwrap_or(0);
    let has_revisions = !workload
        .types
        .as_ref()
        .is_some_and(|types| matches!(types.kind.as_str(), "ReplicaSet" | "ReplicationController"));
    has_revisions
        && (count("updatedReplicas") < count("replicas")
            || count("updatedNumberScheduled") < count("currentNumberScheduled")
            || !is_observed(workload))
}

/// Whether the controller has seen the latest spec, as far as the status tells.
fn is_observed(workload: &DynamicObject) -> bool {
    let observed = workload.data["status"]["observedGeneration"].as_i64();
    observed.is_none() || observed >= workload.metadata.generation
}
