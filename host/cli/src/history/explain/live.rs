//! The subject as it is in the cluster now.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
};
use serde::Deserialize;
use serde_json::json;
use trimtab_api::{GuardStatus, find_condition};
use trimtab_operator::cluster::parsed;
use trimtab_plan::{metadata, policy::guards::UNANSWERED};

use super::Row;
use crate::{
    connection::Connection,
    failure::{Failure, is_forbidden},
    output,
    rollout::{explanation, facts, read::Snapshot},
};

/// The journal can be explained without the cluster, so one that is away must not delay that for long.
const DEADLINE: Duration = Duration::from_secs(10);

/// One object of the name that was asked for.
pub struct Live {
    /// It is empty for a cluster-wide kind.
    pub namespace: String,
    pub rows: Vec<Row>,
    /// The guards that have no answer now. One that cannot be asked leaves no record in the journal.
    pub unanswered: Vec<GuardStatus>,
}

/// The part of a status that every kind has.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    conditions: Vec<Condition>,
    guards: Vec<GuardStatus>,
}

impl Status {
    fn of(object: &DynamicObject) -> Self {
        parsed::without_faults(object.data["status"].clone()).unwrap_or_default()
    }
}

pub async fn read(connection: &Connection, kind: &str, name: &str) -> Result<Vec<Live>, Failure> {
    let read = tokio::time::timeout(DEADLINE, read_all(connection, kind, name)).await;
    read.map_err(|_| Failure::failed("the cluster does not answer"))?
}

async fn read_all(connection: &Connection, kind: &str, name: &str) -> Result<Vec<Live>, Failure> {
    // The name goes into a URL.
    if crate::input::object_name(name).as_deref() != Ok(name) {
        return Err(Failure::failed("no object can have that name"));
    }
    let resource = trimtab_api::resources().into_iter().find(|other| other.kind == kind);
    let resource = resource.ok_or_else(|| Failure::failed("its kind is not one of trimtab's"))?;
    let (client, _) = connection.client()?;
    let found = find(&client, &resource, name, connection.namespace.is_none()).await;

    let mut all = Vec::new();
    for object in found.map_err(Failure::cannot(format!("read {name}")))? {
        // A rollout that cannot be parsed says so in its Ready condition.
        let rows = match serde_json::from_value(json!(object)) {
            Ok(rollout) if crate::status::is_namespaced(&resource) => {
                explanation::rows(&Snapshot::around(&client, rollout).await)
            }
            _ => ready_rows(kind, &object),
        };
        let mut unanswered = Status::of(&object).guards;
        unanswered.retain(|guard| guard.verdict == UNANSWERED);
        all.push(Live { namespace: object.namespace().unwrap_or_default(), rows, unanswered });
    }
    Ok(all)
}

/// A user who may not search every namespace gets what is in the client's own.
async fn find(
    client: &Client,
    resource: &ApiResource,
    name: &str,
    in_any_namespace: bool,
) -> kube::Result<Vec<DynamicObject>> {
    let mut api = Api::<DynamicObject>::all_with(client.clone(), resource);
    if crate::status::is_namespaced(resource) {
        if in_any_namespace {
            let params = ListParams::default().fields(&format!("metadata.name={name}"));
            match parsed::list_with_remains(&api, &params).await {
                Err(error) if is_forbidden(&error) => output::note(&format!(
                    "note: you may not search every namespace; looking in {} alone",
                    client.default_namespace()
                )),
                other => return other,
            }
        }
        api = Api::default_namespaced_with(client.clone(), resource);
    }
    Ok(Vec::from_iter(parsed::get_opt(&api, name).await?))
}

/// The `Ready` condition and the guards of an object of any kind.
pub fn ready_rows(kind: &str, object: &DynamicObject) -> Vec<Row> {
    let status = Status::of(object);
    let subject = format!("{kind} {}", metadata::path(&object.metadata));
    let Some(ready) = find_condition(&status.conditions, "Ready") else {
        return vec![["now:".into(), format!("{subject} has no Ready condition from any host")]];
    };
    let state = if ready.status == "True" { "Ready" } else { "not Ready" };
    let now = if status.observed_generation == object.metadata.generation {
        format!("{subject} is {state}")
    } else {
        format!(
            "{subject} was {state}, but its status is out of date: no host has seen its latest spec"
        )
    };
    let cause = format!("{}: {}", ready.reason, ready.message);
    let mut lines = vec![("now", now), ("cause", cause.trim_end_matches([':', ' ']).into())];
    lines.extend(status.guards.iter().map(facts::guard));
    lines.into_iter().map(|(label, text)| [format!("{label}:"), text]).collect()
}
