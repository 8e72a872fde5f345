//! What is sent to the API server for a manifest.

use base64::{Engine, prelude::BASE64_STANDARD};
use kube_core::{DynamicObject, ResourceExt};
use serde_json::Value;

use super::{WantedObject, ownership};
use crate::{
    accounts::{self, Account},
    driver::{INSTALLED, REPLACES, entry},
    json::{self, items},
};

/// What manifests put where a CA is to be injected. The second is a newline.
const CA_PLACEHOLDERS: [&str; 2] = ["", "Cg=="];
/// The annotation with the manifest's replicas, while an autoscaler's count instead.
const YIELDED: &str = "trimtab.dev/replicas-in-manifest";

impl WantedObject<'_> {
    pub(super) fn body(&self, live: Option<&DynamicObject>) -> Value {
        let mut object = self.manifest.object.clone();
        if self.target.namespace.is_none() {
            json::remove(&mut object, "/metadata/namespace");
        }
        if !self.is_foreign(live) {
            object["metadata"]["annotations"][INSTALLED] = "true".into();
        }
        if (self.manifest.group(), self.manifest.kind()) == ("", "Secret") {
            encode_string_data(&mut object);
        }
        drop_ca_placeholders(&mut object);
        if let Some(live) = live {
            yield_to_autoscaler(&mut object, live);
        }
        if let Some(live) = live
            && accounts::is_binding(&self.entry.object)
        {
            keep_old_subjects(&mut object, live, &self.inputs.old_accounts);
        }
        // A workload that is only created again replaces nothing.
        let was_never_written = self.entry.uid.is_none() && self.entry.applied.is_none();
        let is_new_workload = was_never_written && entry::is_workload(&self.entry);
        let replaces = match live {
            Some(live) => live.annotations().get(REPLACES).map_or("", String::as_str),
            None if is_new_workload => &self.inputs.replaced_workloads,
            None => "",
        };
        if !replaces.is_empty() && object["metadata"]["annotations"][REPLACES].is_null() {
            object["metadata"]["annotations"][REPLACES] = replaces.into();
        }
        object
    }
}

/// Leaves the replicas to an autoscaler that has set them, until the manifest asks for another number.
/// Its entry in `managedFields` outlasts it, so it may be gone by then.
fn yield_to_autoscaler(object: &mut Value, live: &DynamicObject) {
    let wanted = object["spec"]["replicas"].to_string();
    let is_as_before = live.annotations().get(YIELDED).is_none_or(|before| *before == wanted);
    if is_as_before
        && ownership::is_autoscaled(live)
        && json::remove(object, "/spec/replicas").is_some()
    {
        object["metadata"]["annotations"][YIELDED] = wanted.into();
    }
}

/// The API server moves `stringData` to `data`, where nobody owns it, so a key would never go again.
fn encode_string_data(secret: &mut Value) {
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let is_well_formed =
        secret["stringData"].as_object().is_some_and(|all| all.values().all(is_text))
            && (secret["data"].is_object() || secret["data"].is_null());
    if is_well_formed && let Some(Value::Object(texts)) = json::remove(secret, "/stringData") {
        for (key, text) in texts {
            secret["data"][key] = BASE64_STANDARD.encode(json::str_or_empty(&text)).into();
        }
    }
}

/// To apply a placeholder would take out the CA that has been injected since.
fn drop_ca_placeholders(object: &mut Value) {
    let webhooks =
        (0..items(&object["webhooks"]).count()).map(|it| format!("/webhooks/{it}/clientConfig"));
    let others = ["/spec", "/spec/conversion/webhook/clientConfig"].map(String::from);
    for place in webhooks.chain(others) {
        if let Some(Value::Object(fields)) = object.pointer_mut(&place)
            && fields
                .get("caBundle")
                .is_some_and(|ca| CA_PLACEHOLDERS.contains(&json::str_or_empty(ca)))
        {
            fields.remove("caBundle");
        }
    }
}

/// After a rename or a move to another namespace, the pods that still serve run as the old account.
/// It stays in its bindings until they are gone.
fn keep_old_subjects(binding: &mut Value, live: &DynamicObject, old_accounts: &[Account]) {
    let account = |subject: &Value| Account::of_subject(live, subject);
    let mut subjects: Vec<Value> = items(&binding["subjects"]).cloned().collect();
    let written = subjects.len();
    for subject in items(&live.data["subjects"]) {
        if account(subject).is_some_and(|old| old_accounts.contains(&old))
            && !subjects.iter().any(|new| account(new) == account(subject))
        {
            subjects.push(subject.clone());
        }
    }
    if subjects.len() > written {
        binding["subjects"] = subjects.into();
    }
}
