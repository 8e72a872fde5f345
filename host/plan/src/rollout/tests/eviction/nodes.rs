//! Nodes that come and go during a rollout.

use serde_json::json;
use trimtab_api::rollout::{APPROVED_REVISION, RETRY, SkipReason, UNBLOCKED_REVISION};

use super::fleet::{DEADLINE, Fleet, approved_after, batches_of};

#[test]
fn a_skipped_pod_gets_the_revision_when_its_node_returns() {
    let mut fleet = Fleet::agents(5, batches_of(&[1]));
    fleet.lose(4);
    fleet.node(3).taints =
        json!([{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]);
    fleet.node(2).taints =
        json!([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]);
    assert_eq!(fleet.settle(), "RolledOut");
    let skipped =
        Vec::from_iter(fleet.status().skipped_pods.iter().map(|pod| (&*pod.name, pod.reason)));
    assert_eq!(
        skipped,
        [("pod-3", SkipReason::NodeUnsuitable), ("pod-4", SkipReason::NodeNotReady)]
    );
    assert_eq!(fleet.on("new"), [0, 1, 2]);

    fleet.mend(4);
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!((fleet.evicted, fleet.deleted), (vec![2, 1, 0, 4], vec![]));
}

#[test]
fn a_batch_that_loses_its_node_is_drawn_again_before_any_approval() {
    let mut fleet = Fleet::agents(6, approved_after(&[1]));
    fleet.run_host();
    fleet.nodes.remove(&5);
    assert_eq!(fleet.settle(), "AwaitingApproval");
    assert_eq!(fleet.on("new"), [4]);
}

#[test]
fn a_batch_that_loses_some_nodes_gets_no_more_without_approval() {
    let mut fleet = Fleet::agents(9, approved_after(&[3]));
    fleet.run_host();
    fleet.nodes.remove(&8);
    assert_eq!(fleet.settle(), "AwaitingApproval");
    assert_eq!(fleet.on("new"), [6, 7]);
}

#[test]
fn an_agent_that_kills_its_nodes_does_not_go_from_one_to_the_next() {
    for (are_replaced, reached) in [(false, 2), (true, 3)] {
        let mut fleet = Fleet::agents(20, batches_of(&[1]));
        fleet.template = "bad";
        for _ in 0..10 {
            fleet.settle();
            for number in fleet.on("bad") {
                fleet.lose(number);
                fleet.nodes.retain(|other, _| !are_replaced || *other != number);
            }
        }
        assert_eq!(fleet.settle(), "NodesLost");
        assert_eq!(fleet.evicted.len(), reached);
    }
}

#[test]
fn nor_does_one_that_gets_its_nodes_tainted() {
    for effect in ["NoSchedule", "NoExecute"] {
        let mut fleet = Fleet::agents(8, json!({"numBatches": 8}));
        for _ in 0..100 {
            fleet.run_kubernetes();
            fleet.run_host();
            for node in fleet.nodes.values_mut() {
                if node.pod.as_ref().is_some_and(|pod| pod.revision == "new" && pod.is_ready) {
                    node.taints = json!([{"key": "unhealthy", "effect": effect}]);
                }
                if node.taints[0]["effect"] == "NoExecute" {
                    node.pod = None;
                }
            }
        }
        assert_eq!((fleet.says().0, fleet.evicted.len()), ("NodesLost", 3), "{effect}");
    }
}

#[test]
fn nodes_that_have_no_room_for_the_agent_hold_nothing_up() {
    let mut fleet = Fleet::agents(9, approved_after(&[1]));
    for number in 0..4 {
        (fleet.node(number).trouble, fleet.pod(number).is_ready) = (Some("Unschedulable"), false);
    }
    assert_eq!(fleet.settle(), "AwaitingApproval");
    assert_eq!(fleet.evicted, [3, 2, 1, 0, 8]);
    fleet.annotate(APPROVED_REVISION);
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!(fleet.status().skipped_pods[0].reason, SkipReason::StillDown);

    // If the old pod had room, the revision is to blame.
    let mut fleet = Fleet::agents(3, json!({}));
    fleet.node(2).trouble = Some("Unschedulable");
    assert_eq!(fleet.time_out(), "ProgressDeadlineExceeded");
}

#[test]
fn unblock_goes_past_a_pod_that_was_down_before_but_not_past_one_that_the_revision_broke() {
    for (template, outcome) in [("new", "RolledOut"), ("bad", "ProgressDeadlineExceeded")] {
        let mut fleet = Fleet::agents(4, batches_of(&[1]));
        fleet.template = template;
        (fleet.node(1).trouble, fleet.pod(1).is_ready) = (Some("BadDisk"), false);
        assert_eq!(fleet.time_out(), "ProgressDeadlineExceeded");
        fleet.annotate(UNBLOCKED_REVISION);
        fleet.annotate(RETRY);
        assert_eq!(fleet.time_out(), outcome);
        assert_eq!(fleet.on(template).len(), if template == "new" { 4 } else { 2 });
    }
}

#[test]
fn a_node_that_falters_while_its_network_agent_restarts_is_waited_for() {
    let mut fleet = Fleet::agents(4, batches_of(&[1]));
    fleet.run_host();
    fleet.node(3).ready = ("False", fleet.now);
    assert_eq!(fleet.settle(), "Updating");
    assert_eq!(fleet.evicted, [3]);
    assert_eq!(fleet.run_host().wake_at.map(|time| time.0), Some(fleet.now + 30));
    fleet.now += 30;
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!(fleet.status().skipped_pods.len(), 1);
}

#[test]
fn a_new_node_escapes_and_holds_nothing_up_while_it_starts() {
    let mut fleet = Fleet::agents(4, approved_after(&[1]));
    assert_eq!(fleet.settle(), "AwaitingApproval");
    fleet.add_node(4);
    fleet.run_kubernetes();
    fleet.annotate(APPROVED_REVISION);
    fleet.run_host();
    assert_eq!(fleet.status().escaped_pods, ["pod-4"]);
    assert_eq!(fleet.evicted, [3, 2]);

    // It counts once it has had its time, and is then a pod of this revision that does not work.
    fleet.now += DEADLINE;
    fleet.run_host();
    assert_eq!(fleet.status().replicas, 5);
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!(fleet.status().escaped_pods, ["pod-4"]);
}

#[test]
fn escaped_pods_use_up_the_approval_point() {
    let mut fleet = Fleet::agents(6, approved_after(&[2]));
    fleet.node(0).pod = None;
    fleet.run_kubernetes();
    assert_eq!(fleet.settle(), "AwaitingApproval");
    assert_eq!(
        (fleet.on("new"), &*fleet.status().escaped_pods),
        (vec![0, 5], &["pod-0".into()][..])
    );
}

#[test]
fn nodes_that_are_down_do_not_carry_a_revision_past_its_approval_or_to_its_end() {
    let mut fleet = Fleet::agents(4, approved_after(&[3]));
    fleet.settle();
    fleet.lose(0);
    assert_eq!(fleet.settle(), "AwaitingApproval");
    fleet.annotate(APPROVED_REVISION);
    assert_eq!(fleet.settle(), "RolledOut");

    let mut fleet = Fleet::agents(5, json!({}));
    (0..3).for_each(|number| fleet.lose(number));
    assert_eq!(fleet.settle(), "MostPodsSkipped");
    fleet.annotate(UNBLOCKED_REVISION);
    assert_eq!(fleet.settle(), "RolledOut");

    let mut fleet = Fleet::agents(2, json!({}));
    (0..2).for_each(|number| fleet.lose(number));
    fleet.annotate(UNBLOCKED_REVISION);
    assert_eq!(fleet.settle(), "MostPodsSkipped");
}

#[test]
fn a_pod_that_is_stuck_terminating_is_named_and_lets_no_other_go() {
    let mut fleet = Fleet::agents(3, batches_of(&[1]));
    fleet.run_host();
    fleet.run_host();
    fleet.now += DEADLINE + 1;
    fleet.run_host();
    let (reason, message) = fleet.says();
    assert_eq!((reason, &*fleet.evicted), ("ProgressDeadlineExceeded", &[2][..]));
    assert!(message.contains("pod-2 on node-0002 (terminating)"), "{message}");
}

#[test]
fn scaling_a_stateful_set_down_does_not_pass_its_approval() {
    let mut fleet = Fleet::new(Some("Parallel"), 5, approved_after(&[1]));
    fleet.settle();
    fleet.nodes.remove(&4);
    assert_eq!(fleet.settle(), "AwaitingApproval");
    assert_eq!(fleet.evicted, [4]);
}
