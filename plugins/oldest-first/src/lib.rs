//! For each resource with nothing running, starts the migration that has waited longest.

use std::collections::HashMap;

use trimtab_sdk::{
    Explanation, NoSettings,
    promotion::{Answer, Phase, Request},
};

fn decide(request: &Request, _: &NoSettings) -> Result<Answer, String> {
    let mut oldest = HashMap::new();
    for migration in request.in_phase(Phase::Pending) {
        let age = (migration.meta.created, &migration.meta.name);
        oldest.entry(&migration.target).and_modify(|first| *first = age.min(*first)).or_insert(age);
    }
    for migration in request.in_phase(Phase::Running) {
        oldest.remove(&migration.target);
    }

    let mut promote: Vec<_> = oldest.into_values().map(|(_, name)| name.clone()).collect();
    promote.sort_unstable();
    Ok(Answer {
        promote,
        pause: Vec::new(),
        why: Explanation::new("OldestFirst", "each resource's oldest migration goes first"),
    })
}

trimtab_sdk::export!(promotion, decide);

#[test]
fn cases() {
    trimtab_sdk::testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
}
