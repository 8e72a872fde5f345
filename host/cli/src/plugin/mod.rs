//! `trimtab plugin`: authoring and distribution.

mod list;
mod registry;

use crate::{connection::Connection, failure::Failure};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the built-in plugins
    List(list::Args),
    /// Upload a plugin to an OCI registry, and print its reference with the digest
    Push(registry::PushArgs),
    /// Download a plugin from an OCI registry
    Pull(registry::PullArgs),
}

pub async fn run(command: Command, connection: &Connection) -> Result<(), Failure> {
    match command {
        Command::List(args) => list::run(args),
        Command::Push(args) => registry::push(args, connection).await,
        Command::Pull(args) => registry::pull(args, connection).await,
    }
}
