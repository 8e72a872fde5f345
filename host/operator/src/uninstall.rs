//! Leaves a cluster that no host runs in any more, with nothing held or undeletable.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde::Serialize;
use trimtab_plan::{
    json::{items, word},
    metadata,
};
use trimtab_runtime::{
    client::Object,
    error::{failure, status_code},
    executor::write,
    leader, parsed,
};

use crate::controllers::{migration, rollout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Done,
    /// Left for a person.
    Unfinished,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub object: String,
    pub fate: Fate,
    pub message: String,
}

pub(crate) struct Uninstall {
    pub client: Client,
    pub is_dry_run: bool,
    steps: Vec<Step>,
}

impl Uninstall {
    pub fn note(&mut self, object: &str, fate: Fate, message: impl Into<String>) {
        self.steps.push(Step { object: object.into(), fate, message: message.into() });
    }

    /// Notes a failure, and goes on.
    pub fn attempt<T>(&mut self, object: &str, doing: &str, outcome: kube::Result<T>) -> Option<T> {
        outcome
            .map_err(|error| self.note(object, Fate::Failed, failure(doing, &error).message))
            .ok()
    }

    /// Empty if its CRD is gone already. Of an unreadable object it has what remains.
    pub async fn list<K: Object>(&mut self, api: &Api<K>, params: &ListParams) -> Option<Vec<K>> {
        let listed = match parsed::list(api, params).await {
            Err(error) if status_code(&error) == Some(404) => return Some(Vec::new()),
            listed => self.attempt(api.resource_url(), "list them", listed)?,
        };
        let mut all = listed.readable;
        for object in listed.unreadable {
            match &object.remains {
                Some(remains) => all.push(K::clone(remains)),
                None => self.note(api.resource_url(), Fate::Failed, object.cause("object").message),
            }
        }
        Some(all)
    }
}

/// A host that is seen to renew the Lease, or to take it over. It would undo everything.
pub async fn running_host(client: &Client, namespace: &str) -> kube::Result<Option<String>> {
    let leases = Api::<Lease>::namespaced(client.clone(), namespace);
    let Some(mut seen) = leases.get_opt(leader::NAME).await? else { return Ok(None) };
    let seconds =
        leader::holder(&seen).and(seen.spec.as_ref()).and_then(|spec| spec.lease_duration_seconds);
    let lasts = Duration::from_secs(seconds.unwrap_or(0).clamp(0, 300).unsigned_abs().into());
    let end = Instant::now() + lasts + leader::LONGEST_POLL;
    while Instant::now() < end {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let now = leases.get_opt(leader::NAME).await?.unwrap_or_default();
        if let Some(holder) =
            leader::holder(&now).filter(|_| now.resource_version() != seen.resource_version())
        {
            return Ok(Some(holder.into()));
        }
        seen = now;
    }
    Ok(None)
}

/// Safe to repeat. It deletes nothing.
pub async fn run(client: Client, is_dry_run: bool) -> Vec<Step> {
    let mut uninstall = Uninstall { client: client.clone(), is_dry_run, steps: Vec::new() };
    rollout::release_all(&mut uninstall).await;
    // A rollout knows the partition to restore, and must not vanish before that is done.
    let are_sets_released = uninstall.steps.iter().all(|step| step.fate != Fate::Failed);
    for resource in trimtab_api::resources() {
        let everywhere = Api::<DynamicObject>::all_with(client.clone(), &resource);
        for object in uninstall.list(&everywhere, &ListParams::default()).await.unwrap_or_default()
        {
            let name = format!("{} {}", resource.kind, metadata::path(&object.metadata));
            if let Some(message) = unfinished(&resource.kind, &object) {
                uninstall.note(&name, Fate::Unfinished, message);
            }
            if resource.kind == "StorageMigration"
                && object.data["status"]["phase"] == "Running"
                && !is_dry_run
            {
                let cleared =
                    migration::clear_crd_condition(&client, &object.data["spec"]["resource"]).await;
                cleared.unwrap_or_else(|cause| uninstall.note(&name, Fate::Failed, cause.message));
            }
            let ours =
                object.finalizers().iter().find(|finalizer| finalizer.starts_with("trimtab.dev/"));
            let Some(finalizer) =
                ours.filter(|_| are_sets_released || resource.kind != "BatchRollout")
            else {
                continue;
            };
            let api = object.namespace().map_or(everywhere.clone(), |namespace| {
                Api::namespaced_with(client.clone(), &namespace, &resource)
            });
            if is_dry_run
                || uninstall
                    .attempt(
                        &name,
                        "remove its finalizer",
                        write::set_finalizer(&api, &object, finalizer, false).await,
                    )
                    .is_some()
            {
                uninstall.note(&name, Fate::Done, "its finalizer is removed");
            }
        }
    }
    uninstall.steps
}

fn unfinished(kind: &str, object: &DynamicObject) -> Option<String> {
    let status = &object.data["status"];
    let said = items(&status["conditions"])
        .find(|condition| condition["type"] == "Ready")
        .map_or("", |ready| word(&ready["message"]));
    match (kind, word(&status["phase"])) {
        ("StorageMigration", "" | "Pending" | "Running") => {
            Some("it has not finished, so the old stored versions are still needed".into())
        }
        ("StorageDriver", phase @ ("Installing" | "Removing")) => {
            Some(format!("it is {phase}, and its objects stay as they are: {said}"))
        }
        ("StorageDriver", "Running") if object.data["spec"]["whenDeleted"] == "Remove" => {
            Some("deleting it will no longer remove the driver".into())
        }
        ("Standby", _) => {
            Some("its copy will go stale; `trimtab standby activate` still works".into())
        }
        _ => None,
    }
}
