//! Calls the whole available while few enough of its sources are down.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    conditions::{Answer, Merged, Request, Status},
};

/// The policy's `settings`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Sources that may be unavailable.
    tolerate: usize,
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let reports = request.reports("Available");
    let down = reports.iter().filter(|(_, condition)| condition.status != Status::True).count();
    let is_available = down <= settings.tolerate && down < reports.len();
    let message = format!("{down} of {} sources are down", reports.len());
    let conditions = vec![
        Merged::new("Available", is_available.into(), "Counted", &message),
        Merged::new("Degraded", (down > 0).into(), "Counted", &message),
    ];
    Ok(Answer { conditions, why: Explanation::new("Counted", message) })
}

trimtab_sdk::export!(conditions, decide);

#[cfg(test)]
mod tests {
    use trimtab_sdk::{Fault, testing};

    use super::*;

    #[test]
    fn one_source_down_can_be_tolerated() -> Result<(), Fault> {
        let request = testing::conditions()
            .settings("tolerate: 1")
            .source("a", &[("Available", true)])
            .source("b", &[("Available", false)]);
        assert_eq!(request.decide::<Exported>()?.conditions[0].status, Status::True);
        Ok(())
    }

    #[test]
    fn cases() {
        testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
    }
}
