//! Updates 1, 2, 4, … pods, letting each batch soak, and gives up on pods that keep restarting.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    batch::{Answer, Gate, Request},
};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    /// How long a batch must have been available before the next one, or the end.
    soak_seconds: u32,
    /// Abort when an updated pod has restarted more often than this.
    max_restarts: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { soak_seconds: 60, max_restarts: 2 }
    }
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let doubling = std::iter::successors(Some(1u32), |pods| pods.checked_mul(2));
    let targets =
        doubling.take_while(|pods| *pods < request.replicas).chain([request.replicas]).collect();
    let (gate, why) = gate(request, settings);
    Ok(Answer { targets, gate, why })
}

fn gate(request: &Request, settings: &Settings) -> (Gate, Explanation) {
    let mut updated = request.pods.iter().filter(|pod| pod.updated);
    if let Some(pod) = updated.find(|pod| pod.restarts > settings.max_restarts) {
        let message =
            format!("the updated pod at index {} restarted {} times", pod.index, pod.restarts);
        return (Gate::Abort, Explanation::new("TooManyRestarts", message));
    }
    // The reference is optional, so a policy that does not declare it is not at fault.
    let context = &request.context;
    if context.references.contains("freeze") && context.reference_exists("freeze") != Ok(false) {
        return (Gate::Wait, Explanation::new("Frozen", "the reference `freeze` exists"));
    }

    // With nothing available there is nothing to soak. The host waits for the pods itself.
    let newest = request.soaking_pods().filter_map(|pod| pod.available_since).max();
    let soaked_at = newest.map(|since| {
        since.max(request.released_at.unwrap_or(since)).plus_seconds(settings.soak_seconds.into())
    });
    match soaked_at.filter(|time| *time > request.context.now) {
        Some(time) => {
            (Gate::Wait, Explanation::new("Soaking", format!("until {time}")).recheck_at(time))
        }
        None => {
            (Gate::Proceed, Explanation::new("NothingToWaitFor", "no freeze, and no soak left"))
        }
    }
}

trimtab_sdk::export!(batch, decide);

#[test]
fn cases() {
    trimtab_sdk::testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
}
