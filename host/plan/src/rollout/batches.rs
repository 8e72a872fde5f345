//! The plan that the user wrote, in pods. The host's guards rest on this, not on a plugin's targets.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use trimtab_api::rollout::RolloutSpec;
use trimtab_decision::batch::Size;

/// The most batches that the CRD admits.
const MOST_BATCHES: u32 = 1000;

/// Reads a count or a percentage. The API server admits nothing else.
pub fn size(written: &IntOrString) -> Size {
    match written {
        IntOrString::Int(pods) => Size::Pods(pods.unsigned_abs()),
        IntOrString::String(text) => text.parse().unwrap_or(Size::Pods(0)),
    }
}

/// The size of each of `spec.batches`.
pub fn sizes(spec: &RolloutSpec) -> Vec<Size> {
    spec.batches.iter().map(|batch| batch.replicas.as_ref().map_or(Size::Rest, size)).collect()
}

/// How many pods are updated once each batch is done. Empty if the user wrote no plan.
pub fn targets(spec: &RolloutSpec, replicas: u32) -> Vec<u32> {
    let mut targets = Vec::new();
    let mut sum = 0;
    for size in planned_sizes(spec, replicas) {
        sum = (sum + size.of(replicas)).min(replicas.into());
        targets.push(sum as u32);
    }
    // The last batch takes whatever is left.
    if let Some(last) = targets.last_mut() {
        *last = replicas;
    }
    targets
}

fn planned_sizes(spec: &RolloutSpec, replicas: u32) -> Vec<Size> {
    match spec.num_batches {
        Some(count) if spec.batches.is_empty() => split_evenly(replicas, count.unsigned_abs()),
        _ => sizes(spec),
    }
}

/// Splits the pods into `count` batches. The remainder goes to the last ones, so that the early ones
/// are the small ones.
fn split_evenly(replicas: u32, count: u32) -> Vec<Size> {
    let count = count.clamp(1, MOST_BATCHES);
    let small_batches = count - replicas % count;
    (0..count)
        .map(|batch| Size::Pods(replicas / count + u32::from(batch >= small_batches)))
        .collect()
}

/// The `maxUnavailable`, in pods, of the user's batch that `released` pods have reached.
pub fn tolerance(spec: &RolloutSpec, replicas: u32, released: u32) -> u32 {
    let batch = reached(spec, replicas, released).and_then(|position| spec.batches.get(position));
    match batch.and_then(|batch| batch.max_unavailable.as_ref()) {
        Some(most) => size(most).of(replicas).min(replicas.into()) as u32,
        None => 0,
    }
}

/// The size that the user wrote for the batch that `released` pods have reached.
pub fn size_reached(spec: &RolloutSpec, replicas: u32, released: u32) -> Option<Size> {
    planned_sizes(spec, replicas).get(reached(spec, replicas, released)?).copied()
}

fn reached(spec: &RolloutSpec, replicas: u32, released: u32) -> Option<usize> {
    targets(spec, replicas).iter().position(|target| *target >= released.min(replicas))
}
