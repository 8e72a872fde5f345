//! Which fields the host takes over, so that its next apply removes those that the manifest lacks.
//!
//! A server-side apply removes only what its own manager had set, and nobody else has too. So it leaves
//! what was added by hand, what an earlier installer set, and defaults that no longer fit.

use kube_core::DynamicObject;
use serde_json::{Value, json};

use super::defaults;
use crate::{
    field_set::{self, ITSELF},
    json::{self, str_or_empty},
};

/// The starts of the names that installers write under.
const INSTALLERS: [&str; 8] = [
    "kubectl-client-side-apply",
    "kubectl-create",
    "helm",
    "kustomize-controller",
    "argocd",
    "terraform",
    "pulumi",
    "kapp",
];
/// Parts of the names that autoscalers write under. The first is the HorizontalPodAutoscaler's.
const AUTOSCALERS: [&str; 4] = ["kube-controller-manager", "scaler", "hpa", "keda"];

/// Whose fields are taken over. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Only what the host itself wrote in another way.
    Own,
    /// kubectl's, and defaults that followed from an earlier manifest.
    Kubectl,
    /// Those of whoever installed the object before it was adopted.
    Installer,
}

/// The `managedFields` of one object.
pub struct Owners<'a> {
    live: &'a DynamicObject,
    entries: Vec<Value>,
    manager: String,
}

impl<'a> Owners<'a> {
    pub fn of(live: &'a DynamicObject, manager: String) -> Self {
        Self { live, entries: entries_of(live), manager }
    }

    pub fn into_entries(self) -> Vec<Value> {
        self.entries
    }

    /// The fields that the host owns.
    pub fn ours(&self) -> Value {
        union(self.entries.iter().filter(|entry| entry["manager"] == self.manager))
    }

    pub fn others(&self) -> Value {
        union(self.entries.iter().filter(|entry| entry["manager"] != self.manager))
    }

    pub fn has_hand_edits(&self) -> bool {
        self.entries.iter().any(|entry| is_kubectl(entry) && !split(&entry["fieldsV1"]).0.is_null())
    }

    /// Moves the fields within `reach` to the host's entry, and returns whether any moved.
    pub fn take_over(&mut self, body: &Value, reach: Reach) -> bool {
        let before = self.entries.clone();
        if before.iter().any(json::is_cut) {
            return false;
        }
        let installers =
            if reach == Reach::Installer { installers(&before, body) } else { Vec::new() };
        let (mut ours, mut applied) = (Value::Null, Value::Null);
        for entry in &mut self.entries {
            if entry["manager"] == self.manager {
                if entry["operation"] == "Apply" {
                    applied = entry["fieldsV1"].clone();
                }
                field_set::unite(&mut ours, &entry["fieldsV1"].take());
            } else if (reach >= Reach::Kubectl && is_kubectl(entry))
                || installers.contains(&&*entry)
            {
                let (taken, left) = split(&entry["fieldsV1"]);
                field_set::unite(&mut ours, &taken);
                entry["fieldsV1"] = left;
            }
        }
        // What was applied as `stringData` is stored as `data`.
        if self.live.types.as_ref().is_some_and(|types| types.kind == "Secret")
            && let Some(keys) = json::remove(&mut ours, "/f:stringData")
        {
            field_set::unite(&mut ours["f:data"], &keys);
        }
        if reach >= Reach::Kubectl {
            self.take_stale_defaults(body, &mut ours);
        }

        let is_other = |entry: &&Value| entry["manager"] != self.manager;
        if ours == applied
            && before.iter().filter(is_other).eq(self.entries.iter().filter(is_other))
        {
            self.entries = before;
            return false;
        }
        self.entries.retain(|entry| !entry["fieldsV1"].is_null());
        self.entries.push(json!({
            "manager": self.manager, "operation": "Apply", "apiVersion": body["apiVersion"],
            "fieldsType": "FieldsV1", "fieldsV1": ours,
        }));
        true
    }

    /// Adds to `ours` what the API server derived from an earlier manifest. Nobody owns that, so it
    /// would stay, and make the object invalid or unlike a new one.
    fn take_stale_defaults(&mut self, body: &Value, ours: &mut Value) {
        let (live, others) = (&self.live.data, self.others());
        for steps in defaults::stale(live, body) {
            if steps.iter().fold(&others, |set, step| &set[step]).is_null() {
                let steps: Vec<_> = steps.iter().map(String::as_str).collect();
                field_set::unite(ours, &field_set::at(&steps, json!({})));
            }
        }

        // An injected CA must go with its webhook, or the CRD is invalid.
        let had_webhook = live["spec"]["conversion"]["strategy"] == "Webhook"
            && ours["f:spec"]["f:conversion"]["f:strategy"].is_object();
        if had_webhook && body["spec"]["conversion"]["strategy"] != "Webhook" {
            field_set::unite(
                ours,
                &field_set::at(&["f:spec", "f:conversion", "f:webhook"], json!({})),
            );
            for entry in &mut self.entries {
                json::remove(entry, "/fieldsV1/f:spec/f:conversion");
            }
        }
    }
}

/// Whether an autoscaler has set the object's replicas, so that those of its manifest must not be applied.
pub fn is_autoscaled(live: &DynamicObject) -> bool {
    entries_of(live).iter().any(|entry| {
        let manager = str_or_empty(&entry["manager"]).to_lowercase();
        entry["fieldsV1"]["f:spec"]["f:replicas"].is_object()
            && AUTOSCALERS.iter().any(|part| manager.contains(part))
    })
}

fn entries_of(live: &DynamicObject) -> Vec<Value> {
    live.metadata.managed_fields.iter().flatten().map(|entry| json!(entry)).collect()
}

/// `before-first-apply` stands for whoever wrote an object that had no `managedFields`.
fn is_kubectl(entry: &Value) -> bool {
    let manager = str_or_empty(&entry["manager"]);
    (manager.starts_with("kubectl") || manager == "before-first-apply")
        && entry["subresource"] != "status"
}

/// The entries of whoever installed the object. If no known installer has one, it is whoever owns about
/// as much of the manifest as anyone does.
fn installers<'a>(entries: &'a [Value], body: &Value) -> Vec<&'a Value> {
    let is_one_of = |entry: &Value, names: &[&str]| {
        let manager = str_or_empty(&entry["manager"]).to_lowercase();
        names.iter().any(|name| manager.starts_with(name))
    };
    let mut found: Vec<_> = entries.iter().filter(|entry| entry["subresource"].is_null()).collect();
    if found.iter().any(|entry| is_one_of(entry, &INSTALLERS)) {
        found.retain(|entry| is_one_of(entry, &INSTALLERS));
        return found;
    }
    let in_common = |entry: &Value| fields_in(&entry["fieldsV1"], body);
    let most = entries.iter().map(in_common).max().unwrap_or(0);
    found.retain(|entry| 2 * in_common(entry) > most && !is_one_of(entry, &["trimtab", "kube-"]));
    found
}

/// How many fields of the set `value` has.
fn fields_in(set: &Value, value: &Value) -> usize {
    let count = |(step, below): (&String, &Value)| match field_set::follow(step, value) {
        Some(_) if field_set::is_leaf(below) => 1,
        Some((_, found)) => fields_in(below, found),
        None => 0,
    };
    field_set::children(set).map(count).sum()
}

/// The fields of the set that may be taken over, and those that stay whoever has set them.
fn split(set: &Value) -> (Value, Value) {
    let (mut taken, mut left) = (Value::Null, Value::Null);
    for (step, below) in field_set::children(set) {
        let stays = ["f:caBundle", "f:kubectl.kubernetes.io/restartedAt"].contains(&step.as_str())
            || step.starts_with("f:trimtab.dev/");
        let parts = if stays {
            (Value::Null, below.clone())
        } else if field_set::is_leaf(below) {
            (below.clone(), Value::Null)
        } else {
            split(below)
        };
        for (whole, part) in [(&mut taken, parts.0), (&mut left, parts.1)] {
            if !part.is_null() {
                whole[step] = part;
            }
        }
    }
    if let Some(itself) = set.get(ITSELF) {
        let whole = if taken.is_null() { &mut left } else { &mut taken };
        whole[ITSELF] = itself.clone();
    }
    (taken, left)
}

fn union<'a>(entries: impl Iterator<Item = &'a Value>) -> Value {
    let mut all = Value::Null;
    entries.for_each(|entry| field_set::unite(&mut all, &entry["fieldsV1"]));
    all
}
