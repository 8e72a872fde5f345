//! The latest decision about one object, in words.

use std::collections::BTreeMap;

use serde::Deserialize;
use trimtab_decision::{Decision, DecisionKind, with_decision};
use trimtab_engine::journal::Record;

use super::Place;
use crate::{answer, connection::Connection, failure::Failure, output};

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
    for decision in DecisionKind::ALL {
        let full = decision.subject_kind();
        let short = with_decision!(decision, D => D::SUBJECT_SHORT_NAME);
        if kind.eq_ignore_ascii_case(full) || kind.eq_ignore_ascii_case(short) {
            return Ok((full, name.to_owned()));
        }
    }
    let known: Vec<_> = DecisionKind::ALL.iter().map(|decision| decision.subject_kind()).collect();
    Err(format!("the kinds with decisions are {}", known.join(", ")))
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
            if subject.kind == kind
                && is_here
                && with_decision!(record.decision, D => is_about::<D>(&record, &name))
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
        let subject = match with_decision!(record.decision, D => effect_on::<D>(&record, &name)) {
            Some(effect) => format!("{kind} {name}: {effect}"),
            None => subject,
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

fn is_about<D: Decision>(record: &Record, name: &str) -> bool {
    if !D::IS_CLUSTER_WIDE {
        return record.subject.name == name;
    }
    D::Request::deserialize(&record.request).is_ok_and(|request| D::decides_about(&request, name))
}

/// A cluster-wide answer covers many subjects, so this says what it means for the one in question.
fn effect_on<D: Decision>(record: &Record, name: &str) -> Option<&'static str> {
    if !D::IS_CLUSTER_WIDE {
        return None;
    }
    // After a fault, the host leaves every subject as it is.
    let Some(answer) = &record.answer else { return Some("holds") };
    let request = D::Request::deserialize(&record.request).ok()?;
    D::effect_on(&request, &D::Answer::deserialize(answer).ok()?, name)
}
