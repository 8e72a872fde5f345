//! Copies configuration to the standby, and stashes everything else until activation.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    placement::{Answer, Placement, Request},
};

/// The policy's `settings`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Kinds to leave out, as `Kind.group`.
    skip: Vec<String>,
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let kind = request.object.qualified_kind();
    let (placement, reason) = match kind.as_str() {
        _ if settings.skip.contains(&kind) => (Placement::Skip, "Listed"),
        "Secret" | "PersistentVolumeClaim" | "ConfigMap" | "Service" | "ServiceAccount" => {
            (Placement::Copy, "Passive")
        }
        _ if request.object.owner.is_some() => (Placement::Skip, "MadeByItsOwner"),
        _ => (Placement::Stash, "MayStartPods"),
    };
    Ok(Answer { placement, why: Explanation::new(reason, kind) })
}

trimtab_sdk::export!(placement, decide);

#[cfg(test)]
mod tests {
    use trimtab_sdk::{Fault, testing};

    use super::*;

    #[test]
    fn a_listed_kind_is_left_out() -> Result<(), Fault> {
        let request =
            testing::placement("{apiVersion: batch/v1, kind: Job}").settings("skip: [Job.batch]");
        assert_eq!(request.decide::<Exported>()?.placement, Placement::Skip);
        Ok(())
    }

    #[test]
    fn cases() {
        testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
    }
}
