//! Random histories. What the user wrote must hold at every step, and a good revision must end.

use proptest::{collection::vec, prelude::*};
use serde_json::json;
use trimtab_api::rollout::{APPROVED_REVISION, Phase, RETRY};
use trimtab_decision::batch::Gate;

use super::fleet::Fleet;

#[derive(Clone, Debug)]
enum Step {
    Host,
    Kubernetes,
    Crash(u32),
    Lose(u32),
    Mend(u32),
    Delete(u32),
    Elect(u32),
    Answer(Option<Gate>),
    Pause(bool),
}

fn step() -> impl Strategy<Value = Step> {
    let gate = prop::sample::select(vec![Some(Gate::Proceed), Some(Gate::Wait), None]);
    prop_oneof![
        10 => Just(Step::Host),
        10 => Just(Step::Kubernetes),
        1 => any::<u32>().prop_map(Step::Crash),
        1 => any::<u32>().prop_map(Step::Lose),
        2 => any::<u32>().prop_map(Step::Mend),
        1 => any::<u32>().prop_map(Step::Delete),
        2 => any::<u32>().prop_map(Step::Elect),
        1 => gate.prop_map(Step::Answer),
        1 => prop::bool::weighted(0.3).prop_map(Step::Pause),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(300))]

    #[test]
    fn evictions_keep_to_the_plan_and_the_budget_and_come_to_an_end(
        policy in prop::sample::select(vec![None, Some("Parallel"), Some("OrderedReady")]),
        (count, first, tolerance) in (4..9_u32, 1..4_u32, 0..3_u32),
        spare in prop::option::of(1..3_u32),
        is_approved in any::<bool>(),
        steps in vec(step(), 0..80),
    ) {
        let batches = json!([{"replicas": first, "maxUnavailable": tolerance}, {"maxUnavailable": tolerance}]);
        let mut fleet = Fleet::new(policy, count, json!({"batches": batches, "batchPartition": 0}));
        fleet.budget = spare.map(|spare| json!({"minAvailable": count - spare}));
        if is_approved {
            fleet.annotate(APPROVED_REVISION);
        }
        let mut has_lost_nodes = false;
        let mut has_other_trouble = false;
        for step in steps {
            has_other_trouble |= matches!(step, Step::Crash(_) | Step::Lose(_) | Step::Delete(_));
            match step {
                Step::Kubernetes => fleet.run_kubernetes(),
                Step::Crash(n) => fleet.node(n % count).pod.iter_mut().for_each(|pod| pod.is_ready = false),
                Step::Lose(n) => {
                    fleet.lose(n % count);
                    has_lost_nodes = true;
                }
                Step::Mend(n) => fleet.mend(n % count),
                Step::Delete(n) => fleet.node(n % count).pod.iter_mut().for_each(|pod| pod.is_terminating = true),
                Step::Elect(n) => fleet.last = vec![n % count],
                Step::Answer(gate) => fleet.gate = gate,
                Step::Pause(is_paused) => fleet.rollout.spec.paused = is_paused,
                Step::Host => {
                    let before = fleet.serving();
                    let plan = fleet.run_host();
                    let (serving, down) = (fleet.serving() as u32, count - fleet.serving() as u32);
                    prop_assert!(plan.abandoned.is_empty());
                    prop_assert!(plan.evict.is_empty() || !(fleet.rollout.spec.paused || fleet.gate.is_none()));
                    if fleet.serving() < before {
                        prop_assert!(spare.is_none_or(|spare| serving >= count - spare), "the budget");
                        prop_assert!(policy.is_none() || down <= tolerance + 1, "{down} are down");
                    }
                    if tolerance > 0 && !has_other_trouble {
                        prop_assert!(down <= tolerance, "the rollout has taken {down} down");
                    }
                    if !is_approved && !has_lost_nodes {
                        prop_assert!(fleet.evicted.len() as u32 <= first, "{:?}", fleet.evicted);
                    }
                }
            }
        }

        (0..count).for_each(|number| fleet.mend(number));
        (fleet.gate, fleet.rollout.spec.paused) = (Some(Gate::Proceed), false);
        fleet.annotate(APPROVED_REVISION);
        fleet.settle();
        if fleet.status().phase == Phase::Failed {
            prop_assert_eq!(fleet.says().0, "NodesLost");
            fleet.annotate(RETRY);
        }
        prop_assert_eq!(fleet.settle().to_owned(), "RolledOut", "{:?}", fleet.says());
        prop_assert_eq!(fleet.on("new").len(), count as usize);
        let mut once = fleet.evicted.clone();
        once.sort_unstable();
        once.dedup();
        prop_assert_eq!(once.len(), fleet.evicted.len());
    }
}
