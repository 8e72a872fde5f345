//! What `trimtab test` tries a `batch` plugin with covers rollouts by eviction too.

use std::cell::RefCell;

use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use trimtab_decision::{
    Checked, Json,
    batch::{Answer, Batch, Gate, Request},
    generate::{Generate, TestResult},
};

fn simulate(plugin: impl Fn(&Request) -> Answer) -> TestResult {
    let ask = |request: &Request| Ok(Checked::new(request, plugin(request)).unwrap());
    (Batch::SIMULATION.unwrap().run)(&[Json::default()], &ask)
}

fn one_by_one(request: &Request) -> Answer {
    Answer { targets: (1..=request.replicas).collect(), gate: Gate::Proceed, ..Answer::default() }
}

#[test]
fn a_plugin_that_hangs_only_under_eviction_fails_the_simulation() {
    assert_eq!(simulate(one_by_one).unwrap(), "24 finished, 0 aborted, 0 refused with an error");

    let failure = simulate(|request| {
        let gate = if request.eviction().is_some() { Gate::Wait } else { Gate::Proceed };
        Answer { gate, ..one_by_one(request) }
    });
    let lines = failure.unwrap_err();
    assert!(lines[0].contains("by eviction never ends"), "{lines:?}");
}

#[test]
fn simulated_evictions_follow_the_plugin_s_order() {
    let seen = RefCell::new(Vec::new());
    let outcome = simulate(|request| {
        let has_no_plan = request.batches.is_empty() && request.num_batches.is_none();
        let Some(eviction) = request.eviction().filter(|_| request.replicas == 5 && has_no_plan)
        else {
            return one_by_one(request);
        };
        seen.borrow_mut().push(eviction.outdated);
        one_by_one(request).with_order([2, 0])
    });
    outcome.unwrap();

    let mut outdated = seen.into_inner();
    outdated.dedup();
    let expected: [&[u32]; 6] = [&[0, 1, 2, 3, 4], &[0, 1, 3, 4], &[1, 3, 4], &[1, 3], &[1], &[]];
    assert_eq!(outdated, expected);
}

#[test]
fn generated_requests_go_by_both_methods() {
    let (strategy, mut runner) = (Batch::requests(), TestRunner::deterministic());
    let requests = (0..200).map(|_| strategy.new_tree(&mut runner).unwrap().current());
    let (by_eviction, by_partition): (Vec<_>, Vec<_>) =
        requests.partition(|request| request.eviction().is_some());
    assert!(!by_eviction.is_empty() && !by_partition.is_empty());

    for request in by_eviction {
        let labels = request.node_labels();
        for pod in &request.pods {
            assert_eq!(labels.get(pod.index, "kubernetes.io/hostname"), Some(pod.node.as_str()));
        }
    }
}
