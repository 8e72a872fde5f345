//! The latest decision about one object, in words.

use std::collections::BTreeMap;

use serde_json::Value;
use trimtab_decision::DecisionKind;
use trimtab_engine::journal::Record;

use super::Place;
use crate::{answer, connection::Connection, failure::Failure, output};

const KINDS: [(&str, &str); 5] = [
    ("StorageMigration", "migration"),
    ("BatchRollout", "rollout"),
    ("StorageDriver", "driver"),
    ("StatusRollup", "rollup"),
    ("Standby", "standby"),
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trimtab explain batchrollout/db -n shop")]
pub struct Args {
    /// Such as batchrollout/db or storagemigration/widgets-v2
    #[arg(value_name = "KIND/NAME", value_parser = kind_and_name)]
    subject: (&'static str, String),
    #[command(flatten)]
    place: Place,
    /// Where the host runs [default: trimtab-system]
    #[arg(long, value_name = "NAMESPACE", value_parser = crate::connection::namespace_name)]
    host_namespace: Option<String>,
}

fn kind_and_name(text: &str) -> Result<(&'static str, String), String> {
    let (kind, name) =
        text.split_once('/').filter(|(_, name)| !name.is_empty()).ok_or("write KIND/NAME")?;
    let kind = kind.trim_end_matches(".trimtab.dev").trim_end_matches('s');
    let found = KINDS
        .iter()
        .find(|(full, short)| kind.eq_ignore_ascii_case(full) || kind.eq_ignore_ascii_case(short));
    let known =
        || format!("the kinds with decisions are {}", KINDS.map(|(full, _)| full).join(", "));
    found.map(|(full, _)| (*full, name.to_owned())).ok_or_else(known)
}

fn migration_in<'a>(record: &'a Record, name: &str) -> Option<&'a Value> {
    record.request["migrations"]
        .as_array()?
        .iter()
        .find(|migration| migration["meta"]["name"] == name)
}

/// With no namespace, it explains the rollouts of that name in every one.
pub async fn run(
    Args { subject: (kind, name), place, host_namespace }: Args,
    connection: &Connection,
) -> Result<(), Failure> {
    let (mut latest, namespace) = (BTreeMap::new(), connection.namespace.as_deref());
    place
        .read(connection, host_namespace.as_deref(), |record| {
            let subject = &record.subject;
            let is_here = subject.namespace.is_empty()
                || namespace.is_none_or(|namespace| namespace == subject.namespace);
            // A finished migration stays in requests, and nothing more is decided about it.
            let is_open = |migration: &Value| {
                migration["phase"] == "pending" || migration["phase"] == "running"
            };
            if subject.kind == kind
                && is_here
                && (subject.name == name || migration_in(&record, &name).is_some_and(is_open))
            {
                latest.insert(subject.to_string(), record);
            }
        })
        .await?;
    if latest.is_empty() {
        return Err(Failure::failed(format!(
            "the journal holds no decision about the {kind} {name}"
        )));
    }

    let mut rows = Vec::new();
    for (subject, record) in latest {
        let by = &record.author;
        let policy = by
            .policy
            .as_ref()
            .map_or("the default".into(), |policy| format!("the policy {policy}"));
        let subject = if record.decision == DecisionKind::Promotion {
            format!("{kind} {name}: {}", fate(&record, &name))
        } else {
            subject
        };
        rows.extend([
            ["about:".into(), subject],
            [
                "decided:".into(),
                format!("at {} by {policy}, {} ({})", record.time, by.plugin, by.digest),
            ],
        ]);
        rows.extend(record.answer.iter().flat_map(answer::rows));
        rows.extend(record.fault.iter().map(|fault| ["fault:".into(), fault.to_string()]));
        rows.extend(record.log.iter().map(|line| ["log:".into(), line.clone()]));
        rows.push(Default::default());
    }
    output::table(rows)
}

fn fate(record: &Record, name: &str) -> &'static str {
    let Some(answer) = &record.answer else { return "holds" };
    let names = |list: &str| {
        answer[list].as_array().is_some_and(|names| names.iter().any(|other| other == name))
    };
    match migration_in(record, name) {
        _ if names("promote") => "starts",
        _ if names("pause") => "rests",
        Some(migration) if migration["phase"] == "running" => "goes on",
        _ => "waits",
    }
}
