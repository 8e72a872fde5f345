use std::path::PathBuf;

use serde_json::Value;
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

    let mut rows = Vec::new();
    for (field, value) in serde_json::to_value(&answer)?.as_object().into_iter().flatten() {
        let lines = match value {
            _ if field == "why" => continue,
            Value::Array(items) if items.iter().any(Value::is_object) => {
                items.iter().map(in_words).collect()
            }
            _ => vec![in_words(value)],
        };
        let labels = [format!("{field}:")].into_iter().chain(std::iter::repeat(String::new()));
        rows.extend(labels.zip(lines).map(Into::into));
    }
    let why = D::why(&answer);
    rows.push(["why:".into(), joined([why.reason.clone(), why.message.clone()], ": ")]);
    rows.extend(why.recheck_at.map(|time| ["ask again:".into(), time.to_string()]));
    rows.push(["decided by:".into(), format!("{reference}, using {} fuel", outcome.usage.fuel)]);
    output::table(rows)
}

fn in_words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => joined(items.iter().map(in_words), ", "),
        Value::Object(condition)
            if condition.contains_key("type") && condition.contains_key("status") =>
        {
            let [type_, status, reason, message] =
                ["type", "status", "reason", "message"].map(|key| in_words(&value[key]));
            joined([format!("{type_}={status}"), reason, message], "  ")
        }
        other => other.to_string(),
    }
}

fn joined(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}
