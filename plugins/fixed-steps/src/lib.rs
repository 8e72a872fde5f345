//! Turns the batches written in a rollout into targets, and always proceeds.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    batch::{Answer, Gate, Request, Size},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Return an error for a plan that does not fit the replica count, instead of capping it.
    strict: bool,
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let replicas = request.replicas;
    let sizes = match (request.batches.as_slice(), request.num_batches) {
        ([], Some(1001..)) => return Err("numBatches is at most 1000".into()),
        ([], Some(count)) => split_evenly(replicas, count),
        (sizes, _) => sizes.to_vec(),
    };
    if settings.strict {
        check_fit(&sizes, replicas)?;
    }

    let mut sum = 0u64;
    let mut targets = Vec::new();
    for size in sizes.split_last().map_or(&[][..], |(_, earlier)| earlier) {
        sum = (sum + size.of(replicas)).min(replicas.into());
        targets.push(sum as u32);
    }
    targets.push(replicas);
    Ok(Answer {
        targets,
        gate: Gate::Proceed,
        why: Explanation::new("AsPlanned", "following the rollout's own batches"),
    })
}

/// The remainder goes last, so the early batches are the small ones.
fn split_evenly(replicas: u32, count: u32) -> Vec<Size> {
    let size = |batch| replicas / count + u32::from(batch >= count - replicas % count);
    (0..count).map(size).map(Size::Pods).collect()
}

fn check_fit(sizes: &[Size], replicas: u32) -> Result<(), String> {
    let (last, earlier) = sizes.split_last().ok_or("the plan has no batches")?;
    let before = earlier.iter().fold(0u64, |sum, size| sum.saturating_add(size.of(replicas)));
    if before >= replicas.into() {
        return Err(format!("the batches before the last take {before} pods of {replicas}"));
    }
    let total = before + last.of(replicas);
    if matches!(last, Size::Pods(_)) && total != u64::from(replicas) {
        return Err(format!("the batches add up to {total} pods, not {replicas}"));
    }
    Ok(())
}

trimtab_sdk::export!(batch, decide);

#[test]
fn cases() {
    trimtab_sdk::testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
}
