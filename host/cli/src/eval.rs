use std::path::PathBuf;

use trimtab_decision::{DecisionKind, with_decision};
use trimtab_engine::{Limits, PluginRef, WasmDecision, builtin};

use crate::{
    connection::Connection,
    failure::Failure,
    input,
    output::{self, Format},
};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  echo '{replicas: 10, batches: [1, 20%, rest]}' | trimtab eval batch --input -"
)]
pub struct Args {
    /// promotion, batch, driver, conditions or placement
    decision: DecisionKind,
    /// builtin:NAME, configmap:NAME/KEY, or a file [default: the decision's built-in]
    #[arg(long, value_name = "REF", value_parser = PluginRef::from_argument)]
    plugin: Option<PluginRef>,
    /// The request, in JSON or YAML; - reads standard input
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// Settings to use in place of the request's
    #[arg(long, value_name = "JSON")]
    settings: Option<String>,
    /// json prints the answer alone
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

pub async fn run(args: Args, connection: &Connection) -> Result<(), Failure> {
    with_decision!(args.decision, D => evaluate::<D>(args, connection).await)
}

async fn evaluate<D: WasmDecision>(args: Args, connection: &Connection) -> Result<(), Failure> {
    let mut request: D::Request = input::document(&args.input)?;
    if let Some(settings) = &args.settings {
        D::context_mut(&mut request).settings = input::settings(settings)?;
    }
    let reference =
        args.plugin.unwrap_or_else(|| PluginRef::Builtin(builtin::default_for(D::KIND).into()));
    let (plugin, limits) = (input::plugin(&reference, connection).await?, Limits::default());
    let accepted = plugin.accepts(D::KIND, &D::context(&request).settings, &limits);
    accepted.map_err(|error| input::refusal(&reference, &error))?;

    let outcome = plugin.decide::<D>(&request, &limits);
    for line in &outcome.usage.log {
        output::note(&format!("log: {line}"));
    }
    let answer = outcome.answer?.into_answer();
    if args.output == Format::Json {
        return output::json(&answer);
    }

    let mut rows = crate::answer::rows(&serde_json::to_value(&answer)?);
    rows.push(["decided by:".into(), format!("{reference}, using {} fuel", outcome.usage.fuel)]);
    output::table(rows)
}
