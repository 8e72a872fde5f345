//! `trimtab standby`: run against the standby cluster. It needs no source and no host.

use trimtab_decision::text::printable;
use trimtab_operator::standby::transition::{Outcome, Transition};

use crate::{connection::Connection, failure::Failure, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start the application here, and stop its source from writing
    #[command(after_help = "Example:\n  trimtab standby activate shop --context dr-site --dry-run")]
    Activate(Subject),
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

pub async fn run(command: Command, connection: &Connection) -> Result<(), Failure> {
    let (client, namespace) = connection.client().await?;
    let (Command::Activate(subject) | Command::Deactivate { subject, .. }) = &command;
    let (mut conflicts, mut left_running) = (0, false);
    let mut report = |object: &str, outcome: Outcome| {
        let why =
            if let Outcome::Conflict(why) = &outcome { format!(": {why}") } else { String::new() };
        conflicts += usize::from(!why.is_empty());
        left_running |= outcome == Outcome::LeftRunning;
        // A failover must not stop halfway because nobody is reading.
        let _ = output::result(&printable(&format!("{outcome:<10} {object}{why}")));
    };
    let transition = Transition {
        client,
        namespace: &namespace,
        standby: &subject.name,
        dry_run: subject.dry_run,
        report: &mut report,
    };
    let state = match command {
        Command::Activate(_) => transition.activate().await.map(|()| "active"),
        Command::Deactivate { remove_unstashed, .. } => {
            transition.deactivate(remove_unstashed).await.map(|()| "dormant")
        }
    }?;

    if left_running {
        output::note("the unstashed objects are still running; --remove-unstashed deletes them");
    }
    if conflicts > 0 {
        return Err(Failure::failed(format!(
            "{conflicts} in conflict; resolve that and run this again"
        )));
    }
    output::note(&format!(
        "{} {} {state}",
        subject.name,
        if subject.dry_run { "would be" } else { "is" }
    ));
    Ok(())
}
