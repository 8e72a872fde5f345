//! `trimtab plugin`: authoring and distribution.

mod build;
mod inspect;
mod list;
mod registry;
mod scaffold;

use crate::{connection::Connection, failure::Failure};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a crate with a working plugin, its tests and its cases
    New(scaffold::Args),
    /// Compile a crate to a component, and print its path
    Build(build::Args),
    /// Show a plugin's decision, contract, imports, settings, size and digest
    Inspect(inspect::Args),
    /// List the built-in plugins
    List(list::Args),
    /// Upload a plugin to an OCI registry, and print its reference with the digest
    Push(registry::PushArgs),
    /// Download a plugin from an OCI registry
    Pull(registry::PullArgs),
}

pub async fn run(command: Command, connection: &Connection) -> Result<(), Failure> {
    match command {
        Command::New(args) => scaffold::run(args),
        Command::Build(args) => build::run(args),
        Command::Inspect(args) => inspect::run(args, connection).await,
        Command::List(args) => list::run(args),
        Command::Push(args) => registry::push(args, connection).await,
        Command::Pull(args) => registry::pull(args, connection).await,
    }
}
