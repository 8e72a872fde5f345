//! Updates a few canary pods first, and then the rest.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    batch::{Answer, Gate, Request},
};

/// The policy's `settings`.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Pods in the first batch.
    canaries: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { canaries: 1 }
    }
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let targets = vec![settings.canaries.min(request.replicas), request.replicas];
    // The host itself waits for each batch to be available before it acts on `Proceed`.
    let why = Explanation::new("CanariesFirst", format!("batches end at {targets:?}"));
    Ok(Answer { targets, gate: Gate::Proceed, why })
}

trimtab_sdk::export!(batch, decide);

#[cfg(test)]
mod tests {
    use trimtab_sdk::{Fault, testing};

    use super::*;

    #[test]
    fn goes_on_once_the_canary_is_up() -> Result<(), Fault> {
        let answer = testing::batch(10).updated(1, 60).decide::<Exported>()?;
        assert_eq!(answer.gate, Gate::Proceed);
        Ok(())
    }

    #[test]
    fn cases() {
        testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
    }
}
