//! Runs a few migrations at a time, the oldest first.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    promotion::{Answer, Phase, Request},
};

/// The policy's `settings`.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// Migrations that may run at once.
    max_running: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_running: 1 }
    }
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let mut busy: Vec<_> = request.in_phase(Phase::Running).map(|m| &m.target).collect();
    let mut pending: Vec<_> = request.in_phase(Phase::Pending).collect();
    pending.sort_by_key(|migration| (migration.meta.created, &migration.meta.name));
    let mut promote = Vec::new();
    for migration in pending {
        if busy.len() < settings.max_running && !busy.contains(&&migration.target) {
            busy.push(&migration.target);
            promote.push(migration.meta.name.clone());
        }
    }
    let why = Explanation::new("FewAtATime", format!("at most {} at once", settings.max_running));
    Ok(Answer { promote, pause: Vec::new(), why })
}

trimtab_sdk::export!(promotion, decide);

#[cfg(test)]
mod tests {
    use trimtab_sdk::{Fault, testing};

    use super::*;

    #[test]
    fn a_resource_never_gets_a_second_migration() -> Result<(), Fault> {
        let request = testing::promotion()
            .settings("maxRunning: 2")
            .migration("a", "secrets", Phase::Running)
            .migration("b", "secrets", Phase::Pending)
            .migration("c", "configmaps", Phase::Pending);
        assert_eq!(request.decide::<Exported>()?.promote, ["c"]);
        Ok(())
    }

    #[test]
    fn cases() {
        testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
    }
}
