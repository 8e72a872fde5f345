//! Starts a storage driver only on clusters with enough nodes.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    driver::{Answer, Registration, Request, Verdict},
};

/// The policy's `settings`.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// A smaller cluster does not get the driver.
    min_nodes: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { min_nodes: 1 }
    }
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let nodes: u64 = request.cluster.nodes.iter().map(|group| u64::from(group.count)).sum();
    let (verdict, reason) = match request.registration {
        Registration::Foreign => (Verdict::Conflict, "ForeignDriver"),
        _ if nodes < settings.min_nodes && !request.installed => (Verdict::Skip, "TooFewNodes"),
        _ => (Verdict::Run, "EnoughNodes"),
    };
    Ok(Answer { verdict, why: Explanation::new(reason, format!("the cluster has {nodes} nodes")) })
}

trimtab_sdk::export!(driver, decide);

#[cfg(test)]
mod tests {
    use trimtab_sdk::{Fault, testing};

    use super::*;

    #[test]
    fn a_small_cluster_is_skipped() -> Result<(), Fault> {
        let request = testing::driver("csi.example.test").nodes(2).settings("minNodes: 3");
        assert_eq!(request.decide::<Exported>()?.verdict, Verdict::Skip);
        Ok(())
    }

    #[test]
    fn cases() {
        testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
    }
}
