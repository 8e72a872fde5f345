//! `trimtab status`: every policy, every subject that is not Ready, and CRDs that need migrating.

use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
};
use serde::Serialize;
use serde_json::Value;
use trimtab_api::{BatchRollout, Reason};
use trimtab_decision::text;
use trimtab_operator::cluster;
use trimtab_plan::{migration::definition::Definition, policy::outranked};

use crate::{
    connection::Connection,
    failure::{Failure, is_forbidden},
    hold_policy,
    migrate::definitions,
    output::{self, Format},
};

const MESSAGE_BYTES: usize = 120;
/// Stands in for the reason of a status that is out of date.
pub const NOT_OBSERVED: &str = "NotObserved";

#[derive(clap::Args)]
pub struct Args {
    /// Also show subjects that are Ready
    #[arg(long)]
    all: bool,
    /// json has whole digests and messages
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Default, Serialize)]
struct Row {
    kind: String,
    namespace: String,
    name: String,
    ready: bool,
    reason: String,
    message: String,
    plugin: String,
    digest: String,
    /// A policy's `status.candidate`.
    #[serde(skip_serializing_if = "Value::is_null")]
    candidate: Value,
    /// A policy's `spec.mode`.
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    /// The message of a policy's `Outranked` condition, while that is True.
    #[serde(skip_serializing_if = "Option::is_none")]
    outranked: Option<String>,
    /// A subject's `status.guards`.
    #[serde(skip_serializing_if = "Value::is_null")]
    guards: Value,
}

pub async fn run(args: Args, connection: &Connection) -> Result<(), Failure> {
    let (client, _) = connection.client()?;
    let mut rows = readable_rows(&client).await?;
    if let Some(note) = hold_policy::note(&client).await {
        output::note(&format!("note: {note}"));
    }
    let count = rows.len();
    rows.retain(|row| args.all || !row.ready || row.kind == "DecisionPolicy");
    if args.output == Format::Json {
        return output::json(&rows);
    }

    let hidden = count - rows.len();
    let heading =
        ["OBJECT", "READY", "REASON", "PLUGIN", "DIGEST", "MODE", "MESSAGE"].map(String::from);
    let lines = rows.into_iter().map(|row| {
        let [agreed, diverged, faults] =
            ["agreed", "diverged", "faults"].map(|count| &row.candidate[count]);
        let message = match (row.ready, row.candidate.is_null()) {
            // A refused policy's message ends with the mistake, and with the revision that stays active.
            (false, _) if row.kind == "DecisionPolicy" => row.message.clone(),
            (false, _) => text::cut(&row.message, MESSAGE_BYTES).into(),
            (true, false) => {
                format!("candidate: {agreed} agreed, {diverged} diverged, {faults} faults")
            }
            (true, true) => {
                text::cut(row.outranked.as_deref().unwrap_or_default(), MESSAGE_BYTES).into()
            }
        };
        let mut mode = row.mode.unwrap_or_default();
        if row.outranked.is_some() {
            mode += ",outranked";
        }
        let slash = if row.namespace.is_empty() { "" } else { "/" };
        [
            format!("{} {}{slash}{}", row.kind, row.namespace, row.name),
            if row.ready { "yes" } else { "no" }.into(),
            row.reason,
            row.plugin,
            row.digest.trim_start_matches("sha256:").chars().take(12).collect(),
            mode,
            message,
        ]
    });
    output::table([heading].into_iter().chain(lines))?;
    if hidden > 0 {
        output::note(&format!("and {hidden} Ready, which --all shows"));
    }
    Ok(())
}

/// The rows of all that the user may list. It fails if that is no kind at all.
async fn readable_rows(client: &Client) -> Result<Vec<Row>, Failure> {
    let kinds = trimtab_api::resources();
    let (mut rows, mut refused, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for kind in &kinds {
        let mut is_everywhere = true;
        let mut listed = list(Api::all_with(client.clone(), kind)).await;
        // A team may read the rollouts of its own namespace alone.
        if is_namespaced(kind) && listed.as_ref().is_err_and(is_forbidden) {
            listed = list(Api::default_namespaced_with(client.clone(), kind)).await;
            is_everywhere = false;
            if listed.is_ok() {
                notes.push(format!("{} outside {}", kind.plural, client.default_namespace()));
            }
        }
        match listed {
            Ok(objects) if is_namespaced(kind) => {
                rows.extend(rollout_rows(client, is_everywhere, objects).await);
            }
            Ok(objects) => rows.extend(objects.into_iter().map(|object| row(&kind.kind, object))),
            Err(error) if cluster::status_code(&error) == Some(404) => {
                return Err(Failure::crds_missing());
            }
            Err(error) if is_forbidden(&error) => refused.push((kind, error)),
            Err(error) => return Err(Failure::cannot(format!("list {}", kind.plural))(error)),
        }
    }
    // Someone who may list nothing most likely meant to see the rollouts of another namespace.
    if refused.len() == kinds.len()
        && let Some(position) = refused.iter().position(|(kind, _)| is_namespaced(kind))
    {
        let (kind, error) = refused.swap_remove(position);
        return Err(Failure::cannot(format!("list {}", kind.plural))(error));
    }
    match definitions::outdated(client).await {
        Ok(outdated) => rows.extend(outdated.iter().map(definition_row)),
        Err(failure) if failure.is_forbidden() => notes.push("customresourcedefinitions".into()),
        Err(failure) => output::note(&format!("note: {}", failure.message())),
    }
    let refused: Vec<_> =
        refused.iter().map(|(kind, _)| kind.plural.clone()).chain(notes).collect();
    if !refused.is_empty() {
        output::note(&format!("note: you may not list {}", refused.join(", ")));
    }
    Ok(rows)
}

/// A rollout stays Ready until a host has seen its workload's new template, so those are read too.
async fn rollout_rows(
    client: &Client,
    is_everywhere: bool,
    objects: Vec<DynamicObject>,
) -> Vec<Row> {
    let rollouts = objects.iter().filter_map(|object| object.clone().try_parse().ok()).collect();
    let kind = BatchRollout::kind(&());
    let mut rows: Vec<_> = objects.into_iter().map(|object| row(&kind, object)).collect();
    if !rows.iter().any(|row| row.ready) {
        return rows;
    }
    let mut stale = crate::rollout::list::out_of_date(client, is_everywhere, rollouts).await;
    for row in rows.iter_mut().filter(|row| row.ready) {
        if let Some(why) = stale.remove(&(row.namespace.clone(), row.name.clone())) {
            (row.ready, row.reason, row.message) = (false, NOT_OBSERVED.into(), why);
        }
    }
    rows
}

fn definition_row(crd: &Definition) -> Row {
    let (name, stored) = (crd.0.name_any(), crd.stored_versions().join(", "));
    Row {
        kind: "CustomResourceDefinition".into(),
        reason: Reason::NeedsMigration.to_string(),
        message: format!("it is stored as {stored}; run `trimtab migrate {name}`"),
        name,
        ..Row::default()
    }
}

async fn list(api: Api<DynamicObject>) -> kube::Result<Vec<DynamicObject>> {
    cluster::parsed::list_with_remains(&api, &ListParams::default()).await
}

/// Of trimtab's kinds, only rollouts are in a namespace.
pub fn is_namespaced(kind: &ApiResource) -> bool {
    kind.kind == BatchRollout::kind(&())
}

fn row(kind: &str, object: DynamicObject) -> Row {
    let (status, text) =
        (&object.data["status"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    let is_current = status["observedGeneration"].as_i64() == object.metadata.generation;
    let condition = |type_: &str| {
        status["conditions"].as_array()?.iter().find(|condition| condition["type"] == type_)
    };
    let outranked = condition(outranked::CONDITION).filter(|found| found["status"] == "True");
    // CRDs from before guards give a policy no mode.
    let mode = object.data["spec"]["mode"].as_str().unwrap_or("Decide");
    let (ready, reason, message) = match condition("Ready") {
        Some(ready) if is_current => {
            (ready["status"] == "True", text(&ready["reason"]), text(&ready["message"]))
        }
        _ if kind == "DecisionPolicy" => {
            let why = "no host has seen its latest spec, or a host is still compiling its plugin";
            (false, NOT_OBSERVED.into(), why.into())
        }
        _ => (false, NOT_OBSERVED.into(), "no host has seen its latest spec".into()),
    };
    let author = status.get("active").unwrap_or(&status["decidedBy"]);
    Row {
        kind: kind.into(),
        namespace: object.metadata.namespace.clone().unwrap_or_default(),
        name: object.metadata.name.clone().unwrap_or_default(),
        plugin: text(&author["plugin"]),
        digest: text(&author["digest"]),
        candidate: status["candidate"].clone(),
        mode: if kind == "DecisionPolicy" { Some(mode.into()) } else { None },
        outranked: outranked.map(|condition| text(&condition["message"])),
        guards: status["guards"].clone(),
        ready,
        reason,
        message,
    }
}
