//! `trimtab migrate`: runs migrations, previews them, and checks new CRDs before an upgrade.

mod check;
pub mod definitions;
mod dry_run;
mod resolve;
mod start;

use std::{path::PathBuf, time::Duration};

use clap::ArgGroup;
use kube::{Client, ResourceExt};
use trimtab_api::migration::Target;
use trimtab_operator::duration;
use trimtab_plan::migration::auto;

use crate::{
    connection::Connection,
    failure::Failure,
    output::{self, Format},
};

#[derive(clap::Args)]
#[command(
    after_help = "A host must be running, except for --dry-run and --check. Interrupting this command leaves \
    the migrations going.\n\n\
    Examples:\n  trimtab migrate widgets.example.test\n  trimtab migrate secrets --max-objects-per-second 50\n  \
    trimtab migrate --all --dry-run\n  trimtab migrate --check -f new-crds/",
    group = ArgGroup::new("report").args(["dry_run", "check"])
)]
pub struct Args {
    /// As kubectl names them: widgets.example.test, secrets, deploy
    #[arg(value_name = "RESOURCE", required_unless_present_any = ["all", "dry_run", "check"], value_delimiter = ',')]
    resources: Vec<String>,
    /// Every CRD that has an old stored version
    #[arg(long, conflicts_with = "resources")]
    all: bool,
    /// Show the stored versions, the objects and the fields at risk, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Say whether the CRDs in --filename will apply, and what must be migrated first; status 1 if any will not
    #[arg(long, requires = "filename", conflicts_with_all = ["resources", "all"])]
    check: bool,
    /// A file or a folder with CRDs, or - for standard input. May be repeated
    #[arg(short, long, value_name = "PATH", requires = "check", conflicts_with_all = ["resources", "all", "dry_run"])]
    filename: Vec<PathBuf>,
    /// Also read the folders within a folder
    #[arg(short = 'R', long, requires = "filename")]
    recursive: bool,
    /// For --dry-run and --check
    #[arg(short, long, value_enum, value_name = "FORMAT", requires = "report")]
    output: Option<Format>,
    /// For the promotion plugin, which may prefer higher values
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// The most writes a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    max_objects_per_second: Option<i32>,
    /// Erase the fields that the storage version's schema lacks
    #[arg(long)]
    allow_field_loss: bool,
    /// Print the migration's name and return
    #[arg(long)]
    no_wait: bool,
    /// Stop waiting after this long, with status 1
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    timeout: Option<Duration>,
}

pub async fn run(args: Args, connection: &Connection) -> Result<(), Failure> {
    let format = args.output.unwrap_or_default();
    if args.check {
        return check::run(&args.filename, args.recursive, format, connection).await;
    }
    let (client, _) = connection.client()?;
    let targets = targets(&client, &args.resources).await?;
    if targets.is_empty() {
        output::note("no CRD has an old stored version");
    }
    if args.dry_run {
        return dry_run::run(&client, targets, format).await;
    }
    start::run(client, targets, &args).await
}

/// The resources that were named, each once. With no names, the CRDs that need migrating.
async fn targets(client: &Client, names: &[String]) -> Result<Vec<Target>, Failure> {
    if names.is_empty() {
        let outdated = definitions::outdated(client).await?;
        return Ok(outdated.iter().filter_map(|crd| auto::target_of(&crd.0.name_any())).collect());
    }
    let mut targets = Vec::new();
    for name in names {
        let target = resolve::target(client, name).await?;
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    Ok(targets)
}
