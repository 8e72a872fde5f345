//! `trimtab journal`, `explain` and `replay`: what was decided, why, and what another plugin would say.

pub mod explain;
pub mod replay;
mod replicas;

use std::{
    io,
    path::{Path, PathBuf},
};

use serde::Serialize;
use trimtab_api::policy::PolicyMode;
use trimtab_decision::DecisionKind;
use trimtab_engine::journal::{self, Damage, Record};

use crate::{connection::Connection, failure::Failure, output};

#[derive(clap::Args)]
pub struct Place {
    /// Read a host's state folder, and not the hosts in the cluster
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl Place {
    /// With no host in the cluster, it reads what a `trimtab run` on this machine has written.
    async fn read(
        &self,
        connection: &Connection,
        host_namespace: Option<&str>,
        visit: impl FnMut(Record),
    ) -> Result<(), Failure> {
        if let Some(folder) = &self.state_dir {
            return read(folder, visit);
        }
        let local =
            crate::run::default_state_dir().filter(|folder| folder.join("journal").is_dir());
        let namespace = host_namespace.unwrap_or(crate::connection::DEFAULT_HOST_NAMESPACE);
        let found = if local.is_none() || connection.names_a_kubeconfig() {
            replicas::find(connection, namespace).await?
        } else {
            None
        };
        match (found, local) {
            (Some(found), _) => found.read(visit).await,
            (None, Some(folder)) => {
                output::note(&format!(
                    "no host runs as a pod; reading the local journal in {}",
                    folder.display()
                ));
                read(&folder, visit)
            }
            (None, None) => Err(Failure::failed(format!(
                "no host runs in the namespace {namespace}; name its namespace, or its folder with --state-dir"
            ))),
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trimtab journal --decision batch > journal.jsonl")]
pub struct ExportArgs {
    #[command(flatten)]
    place: Place,
    /// Only this decision
    #[arg(long)]
    decision: Option<DecisionKind>,
}

/// A record as `journal` prints it. A guard's has its mode in front, where it cannot be overlooked.
#[derive(Serialize)]
struct Exported<'a> {
    #[serde(skip_serializing_if = "PolicyMode::decides")]
    mode: PolicyMode,
    #[serde(flatten)]
    record: &'a Record,
}

impl<'a> From<&'a Record> for Exported<'a> {
    fn from(record: &'a Record) -> Self {
        let mode = if record.is_guard() { PolicyMode::Guard } else { PolicyMode::Decide };
        Self { mode, record }
    }
}

pub async fn export(
    ExportArgs { place, decision }: ExportArgs,
    connection: &Connection,
) -> Result<(), Failure> {
    let mut printed = Ok(());
    place
        .read(connection, connection.namespace.as_deref(), |record| {
            if printed.is_ok() && decision.is_none_or(|wanted| wanted == record.decision) {
                printed = output::json_line(&Exported::from(&record));
            }
        })
        .await?;
    printed
}

/// Visits the records at `path`, which is a state folder, an exported file, or `-`.
fn read(path: &Path, mut visit: impl FnMut(Record)) -> Result<(), Failure> {
    let (mut damage, mut is_empty) = (Damage::default(), true);
    let visit = |record| {
        is_empty = false;
        visit(record);
    };
    let outcome = if path == Path::new("-") {
        journal::read_lines(io::stdin(), &mut damage, visit)
    } else if path.is_dir() {
        journal::read_folder(path, &mut damage, visit)
    } else {
        journal::read_file(path, &mut damage, visit)
    };
    outcome.map_err(|error| {
        Failure::bad_input(format!("cannot read a journal at {}: {error}", path.display()))
    })?;
    if is_empty && damage.unreadable > 1 {
        return Err(Failure::bad_input(format!(
            "{} is not a journal: that is one JSON record to a line, in UTF-8",
            path.display()
        )));
    }
    warn_of(damage);
    Ok(())
}

fn warn_of(damage: Damage) {
    for (count, why) in
        [(damage.unreadable, "torn or unreadable"), (damage.newer, "from a later release")]
    {
        if count > 0 {
            output::note(&format!("warning: lines passed over as {why}: {count}"));
        }
    }
}
