//! For each condition type, every unhealthy source counts.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    conditions::{Answer, Condition, Merged, Request, STANDARD_TYPES, Source, Status},
};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Degraded shows only once a source has been unhealthy for longer than this.
    inertia_seconds: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { inertia_seconds: 120 }
    }
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let mut why = Explanation::new("Union", "every unhealthy source counts");
    let conditions = STANDARD_TYPES.map(|(type_, healthy)| {
        let mut reports = request.reports(type_);
        if reports.is_empty() {
            return Merged::new(type_, Status::Unknown, "NoData", "no source reports it");
        }
        reports.retain(|(_, condition)| condition.status != healthy.into());
        let oldest = reports.iter().map(|(_, condition)| condition.since).min();
        let shows_at =
            oldest.map(|since| since.plus_seconds(i64::from(settings.inertia_seconds) + 1));
        if type_ == "Degraded" && shows_at > Some(request.context.now) {
            why.recheck_at = shows_at;
            reports.clear();
        }
        unite(type_, healthy, reports)
    });
    Ok(Answer { conditions: conditions.into(), why })
}

fn unite(type_: &str, healthy: bool, mut unhealthy: Vec<(&Source, &Condition)>) -> Merged {
    if unhealthy.is_empty() {
        return Merged::new(type_, healthy.into(), "AsExpected", "");
    }
    unhealthy.sort_by_key(|(source, _)| &source.name);
    let (mut reasons, mut lines) = (BTreeSet::new(), Vec::new());
    for (Source { name, .. }, Condition { reason, message, .. }) in &unhealthy {
        reasons.insert(if reason.is_empty() { name.clone() } else { format!("{name}_{reason}") });
        let mut seen = BTreeSet::new();
        lines.extend(
            message.lines().filter(|line| seen.insert(*line)).map(|line| format!("{name}: {line}")),
        );
    }
    let is_sure = unhealthy.iter().any(|(_, condition)| condition.status != Status::Unknown);
    let status = if is_sure { Status::from(!healthy) } else { Status::Unknown };
    let reason = trimtab_sdk::legal_reason(&Vec::from_iter(reasons).join("::"));
    Merged::new(type_, status, reason.as_deref().unwrap_or("Unhealthy"), &lines.join("\n"))
}

trimtab_sdk::export!(conditions, decide);

#[test]
fn cases() {
    trimtab_sdk::testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
}
