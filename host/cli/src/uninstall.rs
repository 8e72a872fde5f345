use trimtab_operator::uninstall::{self, Fate};

use crate::{
    connection::Connection,
    failure::Failure,
    output::{self, Format},
};

#[derive(clap::Args)]
#[command(
    after_help = "Stop the host first. Nothing is deleted.\n\nExample:\n  helm -n trimtab-system uninstall trimtab --wait && trimtab uninstall"
)]
pub struct Args {
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

pub async fn run(args: Args, connection: &Connection) -> Result<(), Failure> {
    let (client, namespace) = connection.client()?;
    if args.dry_run {
        output::note("dry run: nothing is changed");
    } else if let Some(host) = uninstall::running_host(&client, &namespace)
        .await
        .map_err(Failure::cannot("read the host's Lease"))?
    {
        return Err(Failure::failed(format!(
            "the host {host} is running, and would take hold again; stop it first, as with `helm uninstall`"
        )));
    }
    let steps = uninstall::run(client, args.dry_run).await;
    let rows = steps.iter().map(|step| {
        let fate = match step.fate {
            Fate::Done if args.dry_run => "to do",
            Fate::Done => "done",
            Fate::Unfinished => "UNFINISHED",
            Fate::Failed => "FAILED",
        };
        [fate.into(), step.object.clone(), step.message.clone()]
    });
    match args.output {
        Format::Json => output::json(&steps)?,
        Format::Text if steps.is_empty() => output::result("nothing is claimed or unfinished")?,
        Format::Text => output::table(rows)?,
    }
    if steps.iter().any(|step| step.fate == Fate::Failed) { Err(Failure::Shown) } else { Ok(()) }
}
