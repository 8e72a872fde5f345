//! `trimtab standby`: run against the standby cluster. It needs no source and no host.

mod activate;
mod wait;

use std::cell::Cell;

use trimtab_decision::text::printable;
use trimtab_operator::standby::transition::{Outcome, Transition};

use crate::{
    connection::Connection,
    failure::Failure,
    output::{self, Format},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say how fresh the copy here is, and what is wrong with it
    #[command(after_help = "Example:\n  trimtab standby status shop --context dr-site")]
    Status {
        /// The Standby's name at the source
        #[arg(value_parser = crate::input::object_name)]
        name: String,
        /// The format of the output
        #[arg(short, long, value_enum, default_value_t)]
        output: Format,
    },
    /// Start the application here, and stop its source from writing
    #[command(after_help = "Example:\n  trimtab standby activate shop --context dr-site --dry-run")]
    Activate {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        flags: activate::Flags,
    },
    /// Suspend the workloads again, and let the source write
    Deactivate {
        #[command(flatten)]
        subject: Subject,
        /// Also delete the objects that activation created, after detaching their claims
        #[arg(long)]
        remove_unstashed: bool,
    },
}

#[derive(clap::Args)]
pub struct Subject {
    /// The Standby's name at the source
    #[arg(value_parser = crate::input::object_name)]
    name: String,
    /// Say what would be done, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// What the objects of a transition have come to so far.
#[derive(Default)]
struct Tally {
    conflicts: Cell<usize>,
    left_running: Cell<bool>,
}

pub async fn run(command: Command, connection: &Connection) -> Result<(), Failure> {
    let (client, namespace) = connection.client()?;
    let (standby, dry_run) = match &command {
        Command::Status { name, .. } => (name, true),
        Command::Activate { subject, .. } | Command::Deactivate { subject, .. } => {
            (&subject.name, subject.dry_run)
        }
    };
    let tally = Tally::default();
    let report = &mut |object: &str, outcome| tally.report(object, &outcome);
    let transition = Transition { client, namespace: &namespace, standby, dry_run, report };

    let state = match &command {
        Command::Status { output, .. } => return status(&transition, *output).await,
        Command::Activate { flags, .. } => {
            activate::run(transition, flags, &tally).await?;
            "active"
        }
        Command::Deactivate { remove_unstashed, .. } => {
            transition.deactivate(*remove_unstashed).await?;
            if tally.left_running.get() {
                output::note(
                    "the unstashed objects are still running; --remove-unstashed deletes them",
                );
            }
            if let Some(conflicts) = tally.conflicts() {
                return Err(Failure::failed(conflicts));
            }
            "dormant"
        }
    };
    output::note(&format!("{standby} {} {state}", if dry_run { "would be" } else { "is" }));
    Ok(())
}

async fn status(transition: &Transition<'_>, format: Format) -> Result<(), Failure> {
    let overview = transition.overview().await?;
    match format {
        Format::Json => output::json(&overview)?,
        Format::Text => {
            for line in overview.lines(usize::MAX) {
                output::result(&printable(&line))?;
            }
        }
    }
    if overview.is_incomplete() {
        return Err(Failure::failed(
            "a plain activation would leave part of the application dormant",
        ));
    }
    Ok(())
}

impl Tally {
    fn report(&self, object: &str, outcome: &Outcome) {
        if let Outcome::Conflict(why) = outcome {
            self.conflicts.set(self.conflicts.get() + 1);
            print_line("conflict", &format!("{object}: {why}"));
            return;
        }
        if *outcome == Outcome::LeftRunning {
            self.left_running.set(true);
        }
        print_line(&outcome.to_string(), object);
    }

    /// What to say at the end if any object is in conflict.
    fn conflicts(&self) -> Option<String> {
        let count = self.conflicts.get();
        (count > 0).then(|| format!("{count} in conflict; resolve that and run this again"))
    }
}

fn print_line(outcome: &str, about: &str) {
    // A failover must not stop halfway because nobody is reading.
    let _ = output::result(&printable(&format!("{outcome:<10} {about}")));
}
