//! Follows the rollout's own plan, and lets each batch stay available for a time before the next.

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_sdk::{
    Explanation,
    batch::{Answer, Gate, Request},
};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// How long each batch, the last too, must have been available. Default: 60.
    seconds: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { seconds: 60 }
    }
}

impl trimtab_sdk::Settings for Settings {}

fn decide(request: &Request, settings: &Settings) -> Result<Answer, String> {
    let (gate, why) = gate(request, settings.seconds);
    Ok(Answer { targets: trimtab_sdk::batch_plan(request)?, gate, why })
}

/// Waits only for time to pass, and never for a pod.
///
/// Even after `proceed`, the host waits for released pods that are missing, old or unavailable. It
/// alone knows how many of them `maxUnavailable` allows, and its status says what is wrong with
/// them.
fn gate(request: &Request, seconds: u32) -> (Gate, Explanation) {
    if request.released == 0 {
        return (Gate::Proceed, Explanation::new("NothingToSoak", "no batch has been released"));
    }
    // Earlier batches count too: a pod that went down and came back has not soaked.
    let available = request.soaking_pods().filter_map(|pod| Some((pod.available_since?, pod)));
    let Some((since, pod)) = available.max_by_key(|(since, pod)| (*since, pod.index)) else {
        return (Gate::Proceed, Explanation::new("NothingToSoak", "no updated pod is available"));
    };

    let soaked_at = since.plus_seconds(seconds.into());
    if soaked_at > request.context.now {
        // Under eviction an index names no pod that the user could find.
        let is_on_node = request.eviction().is_some() && !pod.node.is_empty();
        let place =
            if is_on_node { format!("on {}", pod.node) } else { format!("at index {}", pod.index) };
        let message = format!("the pod {place} must stay available until {soaked_at}");
        return (Gate::Wait, Explanation::new("Soaking", message).recheck_at(soaked_at));
    }
    let message = format!("each updated pod that is available has been so for {seconds} seconds");
    (Gate::Proceed, Explanation::new("Soaked", message))
}

trimtab_sdk::export!(batch, decide);

#[cfg(test)]
mod tests {
    use trimtab_sdk::testing;

    use super::*;

    #[test]
    fn cases() {
        testing::assert_cases::<Exported>(include_bytes!("../cases.yaml"));
    }

    #[test]
    fn a_guard_waits_exactly_until_the_time_that_it_names() {
        for age in [-5, 0, 1, 299, 300, 301] {
            let request = testing::batch(4).guard().settings("{seconds: 300}").updated(2, age);
            let mut request = request.build();
            let answer = testing::decide::<Exported>(&request).unwrap();
            assert_eq!(answer.gate == Gate::Wait, age < 300, "{age}");
            assert_eq!(answer.why.recheck_at.is_some(), age < 300, "{age}");
            if let Some(time) = answer.why.recheck_at {
                assert_eq!(time.seconds_since(request.context.now), 300 - age);
                request.context.now = time;
                assert_eq!(testing::decide::<Exported>(&request).unwrap().gate, Gate::Proceed);
            }
        }
    }
}
