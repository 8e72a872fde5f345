//! `trimtab explain`: how one object stands now, and then the latest decision about it.

mod latest;
mod live;
mod outcome;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;

use trimtab_decision::{Decision, DecisionKind, with_decision};

use self::{latest::Latest, live::Live};
use super::Place;
use crate::{connection::Connection, failure::Failure, output};

/// A label and a text.
type Row = [String; 2];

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
    let (kind, name) = text
        .split_once('/')
        .filter(|(_, name)| !name.is_empty())
        .ok_or("write KIND/NAME, such as batchrollout/db")?;
    let kind = kind.trim_end_matches(".trimtab.dev").trim_end_matches('s');
    for decision in DecisionKind::ALL {
        let full = decision.subject_kind();
        let short = with_decision!(decision, D => D::SUBJECT_SHORT_NAME);
        if kind.eq_ignore_ascii_case(full) || kind.eq_ignore_ascii_case(short) {
            return Ok((full, name.to_owned()));
        }
    }
    let known: Vec<_> = DecisionKind::ALL.iter().map(|decision| decision.subject_kind()).collect();
    Err(format!(
        "the kinds with decisions are {}; for a policy, run `trimtab status`",
        known.join(", ")
    ))
}

/// With no namespace, it explains the rollouts of that name in every one.
///
/// It succeeds if it can show either the object or a record of it.
pub async fn run(args: Args, connection: &Connection) -> Result<(), Failure> {
    let (kind, name) = &args.subject;
    let live = live::read(connection, kind, name).await;
    let found = live.as_deref().unwrap_or_default();
    // Printed at once, since a journal can take long to fetch.
    if !found.is_empty() {
        let rows = found.iter().flat_map(|live| [live.rows.clone(), vec![Row::default()]]);
        output::table(rows.flatten())?;
    }

    let past = match past_rows(&args, connection, found).await {
        Ok(rows) if rows.is_empty() => {
            Err(Failure::failed(format!("the journal holds no decision about the {kind} {name}")))
        }
        other => other,
    };
    if let Err(failure) = &live {
        output::note(&format!(
            "warning: the status of {name} was not read, and only that shows what is true now, such \
             as a guard that cannot be asked: {}",
            failure.message()
        ));
    } else if found.is_empty() {
        if past.as_ref().is_err_and(Failure::is_forbidden) {
            return Err(Failure::failed(format!(
                "found no {kind} {name}, and you may not read the host's journal"
            )));
        }
        output::note(&format!("note: found no {kind} {name} in the cluster"));
    }
    match past {
        Ok(rows) if found.is_empty() => output::table(rows),
        Ok(rows) => {
            output::result("")?;
            output::table(rows)
        }
        Err(failure) if found.is_empty() || matches!(failure, Failure::BadInput(_)) => Err(failure),
        Err(failure) if failure.is_forbidden() => {
            output::note("note: you may not read the host's journal, so no past decision is shown");
            Ok(())
        }
        Err(failure) => {
            output::note(&format!("note: no past decision is shown: {}", failure.message()));
            Ok(())
        }
    }
}

/// The journal's latest decision about each subject of that name.
async fn past_rows(
    Args { subject: (kind, name), place, host_namespace }: &Args,
    connection: &Connection,
    live: &[Live],
) -> Result<Vec<Row>, Failure> {
    let (mut subjects, namespace) = (BTreeMap::new(), connection.namespace.as_deref());
    place
        .read(connection, host_namespace.as_deref(), |record| {
            let about = &record.subject;
            let is_here = about.namespace.is_empty()
                || namespace.is_none_or(|namespace| namespace == about.namespace);
            let is_named = record.decision.is_cluster_wide() || about.name == *name;
            if about.kind == *kind && is_here && is_named {
                let (_, latest) = subjects
                    .entry((about.to_string(), record.decision))
                    .or_insert_with(|| (about.clone(), Latest::default()));
                latest.add(record, name);
            }
        })
        .await?;

    let mut rows = Vec::new();
    for ((_, decision), (about, latest)) in subjects {
        let Some(mut records) = latest.finish() else { continue };
        let mut unanswered: &[_] = &[];
        if !records.guard_names.is_empty()
            && let Some(live) = live.iter().find(|live| live.namespace == about.namespace)
        {
            unanswered = &live.unanswered;
        }
        for guard in unanswered {
            if !records.guard_names.contains(&guard.policy) {
                records.guard_names.push(guard.policy.clone());
            }
        }
        rows.push([
            "past:".into(),
            "the journal's latest decision, which may no longer apply".into(),
        ]);
        rows.extend(
            with_decision!(decision, D => view::rows::<D>(&about, name, &records, unanswered)),
        );
        rows.push(Row::default());
    }
    Ok(rows)
}
