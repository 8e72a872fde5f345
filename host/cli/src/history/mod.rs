//! `trimtab journal`, `explain` and `replay`: what was decided, why, and what another plugin would say.

pub mod explain;
pub mod replay;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use trimtab_decision::DecisionKind;
use trimtab_engine::journal::{self, Damage, Record};

use crate::{failure::Failure, output};

#[derive(clap::Args)]
pub struct Folder {
    /// The host's state folder [default: $XDG_STATE_HOME/trimtab]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl Folder {
    fn read(self, visit: impl FnMut(Record)) -> Result<(), Failure> {
        let folder = self.state_dir.or_else(crate::run::default_state_dir);
        read(
            &folder.ok_or_else(|| Failure::bad_input("name the host's folder with --state-dir"))?,
            visit,
        )
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trimtab journal --decision batch > journal.jsonl")]
pub struct ExportArgs {
    #[command(flatten)]
    folder: Folder,
    /// Only this decision
    #[arg(long)]
    decision: Option<DecisionKind>,
}

pub fn export(ExportArgs { folder, decision }: ExportArgs) -> Result<(), Failure> {
    let mut printed = Ok(());
    folder.read(|record| {
        if printed.is_ok() && decision.is_none_or(|wanted| wanted == record.decision) {
            printed = output::json_line(&record);
        }
    })?;
    printed
}

/// `path` is a state folder, an exported file, or `-`.
fn read(path: &Path, mut visit: impl FnMut(Record)) -> Result<(), Failure> {
    let (mut damage, mut is_empty) = (Damage::default(), true);
    let visit = |record| {
        is_empty = false;
        visit(record);
    };
    let outcome = match path {
        _ if path == Path::new("-") => journal::read_lines(io::stdin(), &mut damage, visit),
        _ if path.is_dir() => journal::read_folder(path, &mut damage, visit),
        _ => File::open(path).and_then(|file| journal::read_lines(file, &mut damage, visit)),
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
    for (count, why) in
        [(damage.unreadable, "torn or unreadable"), (damage.newer, "from a later release")]
    {
        if count > 0 {
            output::note(&format!("warning: lines passed over as {why}: {count}"));
        }
    }
    Ok(())
}
