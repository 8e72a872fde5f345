//! Which pods go, in what order and how many at once.

use serde_json::json;
use trimtab_api::{Reason, rollout::UNBLOCKED_REVISION};
use trimtab_decision::batch::Gate;

use super::fleet::{DEADLINE, Fleet, batches_of};
use crate::{Cause, rollout::observed::Refusal};

const PARALLEL: Option<&str> = Some("Parallel");

/// Runs the rollout to its end, and returns the most pods that were down at once.
fn most_down(fleet: &mut Fleet) -> usize {
    let mut most = 0;
    for _ in 0..200 {
        fleet.run_host();
        most = most.max(fleet.nodes.len() - fleet.serving());
        fleet.run_kubernetes();
    }
    assert_eq!(fleet.says().0, "RolledOut");
    assert_eq!(fleet.on("new").len(), fleet.nodes.len());
    most
}

#[test]
fn a_broken_agent_reaches_one_node_even_with_no_plan() {
    for plan in [json!({}), batches_of(&[1, 4])] {
        let mut fleet = Fleet::agents(20, plan);
        fleet.template = "bad";
        fleet.readings.undo_to = Some(3);
        assert_eq!(fleet.settle(), "Updating");
        fleet.now += DEADLINE + 1;
        assert_eq!(fleet.settle(), "ProgressDeadlineExceeded");
        assert_eq!(fleet.on("bad"), [19]);
        let undo = "`kubectl rollout undo daemonset/pod -n ns --to-revision=3`";
        assert!(fleet.says().1.contains(undo), "{:?}", fleet.says());
    }
}

#[test]
fn the_plan_says_how_many_go_at_once() {
    let tolerant = json!({"batches": [{"maxUnavailable": 3}]});
    assert_eq!(most_down(&mut Fleet::new(PARALLEL, 8, json!({"numBatches": 2}))), 1);
    assert_eq!(most_down(&mut Fleet::new(PARALLEL, 8, tolerant.clone())), 3);
    assert_eq!(most_down(&mut Fleet::agents(20, tolerant)), 3);
    assert_eq!(most_down(&mut Fleet::agents(20, json!({"numBatches": 4}))), 5);
    assert_eq!(most_down(&mut Fleet::agents(16, json!({}))), 8);
}

#[test]
fn a_batch_does_not_begin_while_a_pod_of_the_last_is_starting() {
    for most in [1, 2] {
        let batches = json!([{"replicas": 2, "maxUnavailable": most}, {"maxUnavailable": most}]);
        let mut fleet = Fleet::new(PARALLEL, 3, json!({"batches": batches}));
        fleet.node(1).trouble = Some("Slow");
        fleet.settle();
        assert_eq!(fleet.evicted, [2, 1]);
        fleet.node(1).trouble = None;
        assert_eq!(fleet.settle(), "RolledOut");
    }
}

#[test]
fn a_pod_that_becomes_the_leader_leaves_its_batch() {
    let mut fleet = Fleet::new(PARALLEL, 5, batches_of(&[3]));
    fleet.last = vec![0];
    fleet.run_host();
    assert_eq!(fleet.status().batch.len(), 3);
    fleet.last = vec![3];
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!(fleet.evicted, [4, 2, 1, 0, 3]);
    assert!(fleet.status().escaped_pods.is_empty());
}

#[test]
fn a_leader_within_min_ready_seconds_is_not_taken_for_down() {
    let mut fleet = Fleet::new(PARALLEL, 3, json!({"batches": [{"maxUnavailable": 1}]}));
    (fleet.min_ready_seconds, fleet.last) = (10, vec![2]);
    fleet.node(2).ready.1 = fleet.now;
    fleet.run_host();
    assert_eq!(fleet.evicted, [1]);
}

#[test]
fn pods_that_are_down_go_first_and_take_no_healthy_one_along() {
    let mut fleet = Fleet::new(Some("OrderedReady"), 5, batches_of(&[4]));
    fleet.last = vec![1];
    (fleet.pod(1).is_ready, fleet.pod(3).is_ready) = (false, false);
    fleet.run_host();
    assert_eq!(fleet.evicted, [1, 3]);
    assert_eq!(most_down(&mut fleet), 2);
}

#[test]
fn a_pod_that_goes_down_during_a_batch_is_replaced_before_the_rest_of_it() {
    let mut fleet = Fleet::new(PARALLEL, 5, batches_of(&[3]));
    fleet.run_host();
    fleet.pod(0).is_ready = false;
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!(fleet.evicted, [4, 0, 3, 2, 1]);
}

#[test]
fn nothing_is_evicted_while_paused_or_without_an_answer_but_a_batch_outlasts_a_wait() {
    let mut fleet = Fleet::new(PARALLEL, 5, batches_of(&[3]));
    fleet.run_host();
    fleet.rollout.spec.paused = true;
    assert_eq!(fleet.settle(), "Paused");
    (fleet.rollout.spec.paused, fleet.gate) = (false, None);
    assert_eq!(fleet.settle(), "Trap");
    fleet.now += 2 * DEADLINE;
    assert_eq!(fleet.settle(), "Trap");
    assert_eq!(fleet.evicted, [4]);
    fleet.gate = Some(Gate::Wait);
    assert_eq!(fleet.settle(), "PluginWaits");
    assert_eq!(fleet.evicted, [4, 3, 2]);
}

#[test]
fn a_budget_limits_a_batch_and_is_named_when_it_blocks() {
    let mut fleet = Fleet::agents(10, json!({"numBatches": 2}));
    fleet.budget = Some(json!({"minAvailable": 8}));
    assert_eq!(most_down(&mut fleet), 2);

    let mut fleet = Fleet::agents(10, json!({"numBatches": 2}));
    fleet.budget = Some(json!({"minAvailable": 9}));
    fleet.lose(0);
    assert_eq!(fleet.settle(), "BlockedByBudget");
    fleet.now += 2 * DEADLINE;
    assert_eq!(fleet.settle(), "BlockedByBudget");
    assert!(fleet.says().1.contains("used up by pod-0") && fleet.evicted.is_empty());
}

#[test]
fn a_budget_that_can_never_allow_an_eviction_is_called_that() {
    for (policy, budget, why) in [
        (None, json!({"maxUnavailable": 1}), "only a number in minAvailable"),
        (None, json!({"minAvailable": "50%"}), "only a number in minAvailable"),
        (PARALLEL, json!({"maxUnavailable": 0}), "none of its 4 pods"),
        (PARALLEL, json!({"minAvailable": 4}), "none of its 4 pods"),
        (PARALLEL, json!({"minAvailable": "80%"}), "none of its 4 pods"),
    ] {
        let mut fleet = Fleet::new(policy, 4, json!({}));
        fleet.budget = Some(budget);
        assert_eq!(fleet.settle(), "BudgetNeverAllows");
        assert!(fleet.says().1.contains(why) && fleet.evicted.is_empty(), "{:?}", fleet.says());
    }
}

#[test]
fn a_refusal_is_reported_once_it_lasts_and_does_not_fail_the_revision() {
    let mut fleet = Fleet::agents(3, json!({}));
    let (uid, cause) =
        (format!("{:036}", fleet.pod(2).uid), Cause::new(Reason::EvictionRefused, ""));
    let refusal = Refusal { uid, cause, is_lasting: false, may_retry: false };
    fleet.readings.refusal = Some(refusal.clone());
    assert_eq!(fleet.settle(), "Updating");
    fleet.readings.refusal = Some(Refusal { is_lasting: true, ..refusal.clone() });
    fleet.now += 2 * DEADLINE;
    assert_eq!(fleet.settle(), "EvictionRefused");
    assert!(fleet.evicted.is_empty());
    fleet.readings.refusal = Some(Refusal { is_lasting: true, may_retry: true, ..refusal });
    assert_eq!(fleet.settle(), "RolledOut");
}

#[test]
fn a_pod_that_returns_on_the_old_revision_is_not_evicted_again() {
    let mut fleet = Fleet::agents(3, json!({}));
    fleet.run_host();
    fleet.run_kubernetes();
    fleet.run_kubernetes();
    (fleet.pod(2).revision, fleet.pod(2).is_ready) = ("old", true);
    fleet.settle();
    fleet.now += DEADLINE + 1;
    assert_eq!(fleet.settle(), "ProgressDeadlineExceeded");
    assert_eq!(fleet.evicted, [2]);
}

#[test]
fn a_replica_on_a_dead_node_is_skipped_but_still_missed() {
    for (policy, evicted) in [("Parallel", vec![3, 2, 0]), ("OrderedReady", vec![])] {
        let mut fleet = Fleet::new(Some(policy), 4, json!({}));
        fleet.lose(1);
        assert_eq!(fleet.settle(), "BlockedByPod");
        assert_eq!((fleet.status().replicas, &*fleet.status().skipped_pods[0].name), (3, "pod-1"));
        fleet.annotate(UNBLOCKED_REVISION);
        fleet.settle();
        assert_eq!(fleet.evicted, evicted, "{:?}", fleet.says());
    }
}

#[test]
fn a_batch_too_large_for_the_status_goes_out_in_parts() {
    let mut fleet = Fleet::agents(600, json!({"numBatches": 1}));
    fleet.run_host();
    let size = fleet.status().batch.len();
    assert!((200..400).contains(&size) && fleet.evicted.len() == size, "{size}");
    assert!(json!(fleet.status()).to_string().len() < 40_000);
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!(fleet.evicted.len(), 600);
}
