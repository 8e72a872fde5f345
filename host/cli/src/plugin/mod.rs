//! `trimtab plugin`: authoring and distribution.

mod build;
mod carried;
mod inspect;
mod language;
mod list;
mod registry;
mod scaffold;
mod sdk;
mod tool;
mod upgrade;

use crate::{connection::Connection, failure::Failure};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a project with a working plugin, its tests and its cases
    New(scaffold::Args),
    /// Compile a project to a component, and print its path
    Build(build::Args),
    /// Replace a project's copy of the SDK with this release's
    Upgrade(upgrade::Args),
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
        Command::Upgrade(args) => upgrade::run(args),
        Command::Inspect(args) => inspect::run(args, connection).await,
        Command::List(args) => list::run(args),
        Command::Push(args) => registry::push(args, connection).await,
        Command::Pull(args) => registry::pull(args, connection).await,
    }
}
