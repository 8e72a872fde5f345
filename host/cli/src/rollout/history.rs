//! `rollout history`: the revisions in a rollout's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Client;
use trimtab_api::rollout::HistoryEntry;

use super::{facts, read};
use crate::{
    failure::Failure,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Args {
    /// The BatchRollout
    #[arg(value_parser = crate::input::object_name)]
    name: String,
    /// json has the entries of status.history
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

pub async fn run(args: Args, client: &Client) -> Result<(), Failure> {
    let history = read::rollout(client, &args.name).await?.status.unwrap_or_default().history;
    if history.is_empty() {
        output::note(&format!(
            "{} has no history: its workload has not been held yet, or the host or the CRD is too old to keep one",
            args.name
        ));
    }
    if args.output == Format::Json {
        return output::json(&history);
    }
    if history.is_empty() {
        return Ok(());
    }
    let heading = ["REVISION", "OUTCOME", "STARTED", "APPROVED", "FINISHED", "IMAGES"];
    output::table([heading.map(String::from)].into_iter().chain(history.iter().map(cells)))
}

pub fn cells(entry: &HistoryEntry) -> [String; 6] {
    let time = |time: &Option<Time>| time.as_ref().map_or("-".into(), |time| time.0.to_string());
    let outcome = match entry.outcome {
        None => "under way".into(),
        Some(outcome) if entry.reason.is_empty() => format!("{outcome:?}"),
        Some(outcome) => format!("{outcome:?} ({})", entry.reason),
    };
    [
        entry.revision.clone(),
        outcome,
        time(&entry.started_at),
        time(&entry.approved_at),
        time(&entry.finished_at),
        facts::images_in_words(&entry.images),
    ]
}
