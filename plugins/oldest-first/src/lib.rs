//! For each resource with nothing running, starts the migration that has waited longest.

use std::collections::BTreeSet;

use trimtab_sdk::{
    Explanation, NoSettings,
    promotion::{Answer, Phase, Request},
};

fn decide(request: &Request, _: &NoSettings) -> Result<Answer, String> {
    let mut busy: BTreeSet<_> = request.in_phase(Phase::Running).map(|m| &m.target).collect();
    let mut queue: Vec<_> = request.in_phase(Phase::Pending).collect();
    queue.sort_unstable_by_key(|m| (m.meta.created, &m.meta.name));
    queue.retain(|m| busy.insert(&m.target));

    let mut promote: Vec<_> = queue.iter().map(|m| m.meta.name.clone()).collect();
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
