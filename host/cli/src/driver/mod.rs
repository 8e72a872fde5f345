//! `trimtab driver`.

mod diff;
mod proposal;
mod view;

use std::path::PathBuf;

use crate::{connection::Connection, failure::Failure, output::Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what new manifests would create, change or delete, and write nothing
    #[command(
        after_help = "The status is 1 if the API server would refuse a change. No value of a Secret is shown.\n\n\
        Examples:\n  trimtab driver diff ebs.csi.aws.com -f deploy/kubernetes/base\n  \
        helm template longhorn ./chart | trimtab driver diff driver.longhorn.io -f -"
    )]
    Diff(DiffArgs),
}

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The StorageDriver's name
    #[arg(value_parser = crate::input::object_name)]
    name: String,
    /// What its ConfigMap would hold, as for --from-file, or the ConfigMap itself; - is standard input. May be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    filename: Vec<PathBuf>,
    /// The ConfigMap that the files replace, if the driver has several
    #[arg(long, value_name = "NAME")]
    config_map: Option<String>,
    /// json has whole values
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

pub async fn run(command: Command, connection: &Connection) -> Result<(), Failure> {
    match command {
        Command::Diff(args) => diff::run(args, connection).await,
    }
}
