//! Says that an object cannot be parsed: in the log, in an Event, and in its status if it is ours.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
};
use serde_json::json;
use trimtab_api::Reason;
use trimtab_plan::{
    Cause,
    conditions::{Conditions, Health},
    metadata,
};

use crate::{
    backoff::{self, Backoff},
    clock,
    error::describe,
    events,
    executor::write,
    parsed::{self, Unreadable},
    watch::{shared::SharedStore, store::Store},
};

/// Reports each unreadable object in `store`, for as long as its watch runs.
pub(super) async fn keep_reporting<K>(
    store: SharedStore<K>,
    client: Client,
    resource: ApiResource,
) {
    let is_ours = trimtab_api::resources().contains(&resource);
    let versions = |store: &Store<K>| -> Vec<_> {
        store.unreadable().map(|object| object.metadata.resource_version.clone()).collect()
    };
    let mut announced = HashSet::new();
    let mut backoff = Backoff::default();
    loop {
        let (objects, seen) = {
            let store = store.read();
            (store.unreadable().cloned().collect::<Vec<_>>(), versions(&store))
        };
        let mut faults = HashSet::new();
        let mut retry = None;
        for object in objects {
            let cause =
                Cause::new(Reason::Unreadable, format!("trimtab cannot read {}", object.fault));
            let mut named = DynamicObject::new("", &resource);
            named.metadata = object.metadata.clone();
            let fault = (object.metadata.uid.clone(), object.fault.clone());
            if !announced.contains(&fault) {
                events::publish_on(&client, &named, &resource, Health::Stalled, &cause).await;
            }
            faults.insert(fault);
            if is_ours && let Err(error) = mark(&client, &resource, &object, &cause).await {
                let (kind, name) = (&resource.kind, metadata::path(&object.metadata));
                tracing::warn!(
                    error = describe(&error),
                    "cannot write the status of {kind} {name}"
                );
                retry = retry.or_else(|| Some(backoff.next_delay()));
            }
        }
        announced = faults;
        if retry.is_none() {
            backoff.reset();
        }
        tokio::select! {
            () = store.until(|store| versions(store) != seen) => {}
            () = backoff::sleep(retry) => {}
        }
    }
}

/// Sets the object's health to Stalled, and leaves the rest of its status for when it is mended.
async fn mark<K>(
    client: &Client,
    resource: &ApiResource,
    object: &Unreadable<K>,
    cause: &Cause,
) -> kube::Result<()> {
    let (before, generation) = (&object.raw["status"], object.metadata.generation);
    let mut list: Vec<Condition> =
        parsed::without_faults(before["conditions"].clone()).unwrap_or_default();
    Conditions { list: &mut list, generation, now: clock::now() }
        .set_health(Health::Stalled, cause);
    let mut status = before.as_object().cloned().unwrap_or_default();
    status.insert("conditions".into(), json!(list));
    status.insert("observedGeneration".into(), json!(generation));
    if before.as_object() == Some(&status) {
        return Ok(());
    }

    let mut edited = DynamicObject::new("", resource);
    edited.metadata = object.metadata.clone();
    edited.data = json!({"spec": object.raw["spec"], "status": status});
    let api = match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    };
    write::replace_status(&api, &edited).await.map(drop)
}
