//! Asks a plugin every question in a journal, and compares its answers.

use std::path::PathBuf;

use serde_json::{Value, json};
use trimtab_decision::{Decision, Json, cases, text::printable, with_decision};
use trimtab_engine::{Limits, Plugin, PluginRef, WasmDecision, journal::Record};

use crate::{connection::Connection, failure::Failure, input, output};

const CHANGES_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(
    after_help = "The status is 1 if any answer changes. A reason or message alone is no change.\n\n\
    Example:\n  trimtab journal | trimtab replay - --plugin builtin:cautious-canary --settings '{}'"
)]
pub struct Args {
    /// A file from `trimtab journal`, a state folder, or - for standard input
    journal: PathBuf,
    /// builtin:NAME, configmap:NAME/KEY, oci://…, or a file. Only its own decision is replayed
    #[arg(long, value_name = "REF", value_parser = PluginRef::from_argument)]
    plugin: PluginRef,
    /// Settings to use in place of the recorded ones: JSON, or @FILE
    #[arg(long, value_name = "JSON")]
    settings: Option<String>,
    /// Only what this DecisionPolicy decided
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Also write the recorded requests and answers as a case file
    #[arg(long, value_name = "FILE")]
    save_cases: Option<PathBuf>,
}

pub async fn run(args: Args, connection: &Connection) -> Result<(), Failure> {
    let settings = args.settings.as_deref().map(input::settings).transpose()?;
    let plugin = input::plugin(&args.plugin, connection).await?;
    let decision = plugin.decision();
    if let Some(settings) = &settings {
        plugin
            .accepts(decision, settings, &Limits::default())
            .map_err(|error| input::refusal(&args.plugin, &error))?;
    }

    let (mut replayed, mut changes, mut cases, mut unusable) = (0, Vec::new(), Vec::new(), None);
    super::read(&args.journal, |old| {
        if old.decision != decision || (args.policy.is_some() && old.author.policy != args.policy) {
            return;
        }
        replayed += 1;
        match with_decision!(decision, D => ask_again::<D>(&plugin, &old, settings.as_ref())) {
            Ok(new) if new.agrees_with(&old) => {}
            Ok(new) => changes.push(difference(&old, &new)),
            Err(error) => {
                unusable = Some(format!(
                    "the request of {} about {} cannot be read: {error}",
                    old.time, old.subject
                ))
            }
        }
        if args.save_cases.is_some() {
            cases.push(with_decision!(decision, D => case::<D>(replayed, &old)));
        }
    })?;
    if let Some(message) = unusable {
        return Err(Failure::bad_input(message));
    }
    if replayed == 0 {
        return Err(Failure::bad_input(format!(
            "the journal holds no {decision} decision to replay"
        )));
    }
    if let Some(path) = &args.save_cases {
        let text = serde_json::to_string_pretty(&json!({"decision": decision, "cases": cases}))?;
        output::file(path, (text + "\n").as_bytes())?;
    }

    let mut lines: Vec<_> = changes
        .iter()
        .take(CHANGES_SHOWN)
        .flatten()
        .map(|line| printable(line).into_owned())
        .collect();
    if changes.len() > CHANGES_SHOWN {
        lines.push(format!("and {} more", changes.len() - CHANGES_SHOWN));
    }
    lines.push(format!("{} of {replayed} answers change", changes.len()));
    output::result(&lines.join("\n"))?;
    if changes.is_empty() {
        Ok(())
    } else {
        Err(Failure::failed(format!("{} would decide differently", args.plugin)))
    }
}

fn ask_again<D: WasmDecision>(
    plugin: &Plugin,
    old: &Record,
    settings: Option<&Json>,
) -> Result<Record, serde_json::Error> {
    let mut request: D::Request = serde_json::from_value(old.request.clone())?;
    if let Some(settings) = settings {
        D::context_mut(&mut request).settings = settings.clone();
    }
    let outcome = plugin.decide::<D>(&request, &old.author.limits);
    Ok(Record::new(old.subject.clone(), old.author.clone(), &request, outcome))
}

fn difference(old: &Record, new: &Record) -> Vec<String> {
    let lines_of = |record: &Record| -> Vec<String> {
        let (mut lines, mut field) = (Vec::new(), String::new());
        // Each line gets its field's label, or the first of a list would differ from the rest.
        for [label, text] in record.substance().iter().flat_map(crate::answer::rows) {
            field = if label.is_empty() { field } else { label };
            lines.push(format!("{field} {text}"));
        }
        lines.extend(record.fault.iter().map(|fault| format!("fault: {fault}")));
        lines
    };
    let (before, after) = (lines_of(old), lines_of(new));
    let only_in = |sign: char, one: &[String], other: &[String]| -> Vec<String> {
        one.iter()
            .filter(|line| !other.contains(line))
            .map(|line| format!("  {sign} {line}"))
            .collect()
    };
    let why = new
        .answer
        .iter()
        .map(|answer| format!("    now because {}", crate::answer::why(answer)))
        .collect();
    [
        vec![format!("{}  {}", old.time, old.subject)],
        only_in('-', &before, &after),
        only_in('+', &after, &before),
        why,
    ]
    .concat()
}

fn case<D: Decision>(number: usize, record: &Record) -> Value {
    let mut case = json!({"name": format!("{number}: {} at {}", record.subject, record.time), "request": record.request});
    match &record.fault {
        Some(fault) => case["expectFault"] = json!(fault.reason),
        None => case["expect"] = json!(record.answer.as_ref().and_then(cases::expectation::<D>)),
    }
    case
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saying(degraded: &str) -> Record {
        let conditions = [
            json!({"type": "Progressing", "status": "False"}),
            json!({"type": "Degraded", "status": degraded}),
        ];
        let limits = Limits::default();
        let record = json!({"version": 1, "time": "2026-01-10T14:00:00Z", "decision": "conditions", "subject": {"kind": "StatusRollup", "name": "r"},
            "plugin": "p", "digest": "d", "limits": limits, "request": {}, "answer": {"conditions": conditions, "why": {"reason": "Why"}}, "fuel": 0});
        serde_json::from_value(record).unwrap()
    }

    #[test]
    fn a_difference_shows_only_the_condition_that_changed() {
        let expected = [
            "2026-01-10T14:00:00Z  StatusRollup r",
            "  - conditions: Degraded=True",
            "  + conditions: Degraded=False",
            "    now because Why",
        ];
        assert_eq!(difference(&saying("True"), &saying("False")), expected);
    }
}
