//! `trimtab rollout`: showing and following a BatchRollout, and giving it orders.

mod advice;
pub mod explanation;
pub mod facts;
mod history;
pub mod list;
mod order;
mod pause;
pub mod read;
#[cfg(test)]
mod tests;
mod view;
mod watch;

use self::order::{Order, Subject};
use crate::{connection::Connection, failure::Failure};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the rollouts with their phases and images
    List(list::Args),
    /// Show images, checks, the hook, guards, batches and pods as they are now
    Status {
        /// The BatchRollout
        #[arg(value_parser = crate::input::object_name)]
        name: String,
    },
    /// Show the same until the latest template is out (status 0) or has failed (status 1)
    #[command(
        after_help = "Example:\n  helm upgrade db ./chart && trimtab rollout watch db --timeout 30m"
    )]
    Watch(watch::Args),
    /// Show the latest ten revisions with their images and outcomes, newest first
    History(history::Args),
    /// Release no further batch, and delete or evict no pod
    Pause(Subject),
    /// Go on after a pause
    Resume(Subject),
    /// Let the current revision go past batchPartition
    Approve(Subject),
    /// Resume a failed revision
    Retry {
        #[command(flatten)]
        subject: Subject,
        /// Run no more hooks for this revision. This also frees one that is waiting for a hook
        #[arg(long)]
        skip_hooks: bool,
    },
    /// Fail the current revision, which holds or rolls back as onFailure says
    Abort(Subject),
    /// Go on although pods are down. A Parallel set loses healthy pods too, which are named; an
    /// OrderedReady set has its unready pods updated first. A failed revision is retried too
    Unblock(Subject),
}

pub async fn run(command: Command, connection: &Connection) -> Result<(), Failure> {
    let (client, _) = connection.client()?;
    match command {
        Command::List(args) => list::run(args, &client).await,
        Command::Status { name } => watch::show_once(&name, &client).await,
        Command::Watch(args) => watch::run(args, &client).await,
        Command::History(args) => history::run(args, &client).await,
        Command::Pause(subject) => pause::run(&subject, true, &client).await,
        Command::Resume(subject) => pause::run(&subject, false, &client).await,
        Command::Approve(subject) => order::run(Order::Approve, &subject, &client).await,
        Command::Retry { subject, skip_hooks } => {
            let order = if skip_hooks { Order::SkipHooks } else { Order::Retry };
            order::run(order, &subject, &client).await
        }
        Command::Abort(subject) => order::run(Order::Abort, &subject, &client).await,
        Command::Unblock(subject) => order::run(Order::Unblock, &subject, &client).await,
    }
}
