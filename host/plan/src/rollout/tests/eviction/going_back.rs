//! Failures, reverts and fixes, and which revision there is to go back to.

use serde_json::json;
use trimtab_api::rollout::{ABORT, APPROVED_REVISION, Phase, RETRY};
use trimtab_decision::batch::Gate;

use super::fleet::{DEADLINE, Fleet, approved_after, batches_of};

const PARALLEL: Option<&str> = Some("Parallel");

#[test]
fn a_revert_deletes_unready_pods_at_once_and_evicts_ready_ones_in_batches_unapproved() {
    let mut fleet = Fleet::agents(10, approved_after(&[1, 5]));
    fleet.annotate(APPROVED_REVISION);
    while fleet.on("new").len() < 6 || fleet.serving() < 10 {
        fleet.run_host();
        fleet.run_kubernetes();
    }
    (fleet.pod(4).is_ready, fleet.pod(5).is_ready) = (false, false);
    fleet.lose(6);
    (fleet.template, fleet.gate) = ("old", Some(Gate::Wait));
    fleet.evicted.clear();
    fleet.run_host();
    assert_eq!(fleet.deleted, [4, 5, 6]);
    fleet.mend(6);
    assert_eq!(fleet.settle(), "PluginWaits");
    assert!(fleet.evicted.is_empty());

    fleet.gate = Some(Gate::Proceed);
    fleet.run_host();
    assert_eq!(fleet.evicted, [9]);
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!((fleet.on("old").len(), &*fleet.evicted), (10, &[9, 8, 7][..]));
    assert!(fleet.status().escaped_pods.is_empty());
}

#[test]
fn a_return_to_a_revision_before_the_last_that_went_out_needs_approval() {
    let mut fleet = Fleet::agents(4, approved_after(&[1]));
    fleet.annotate(APPROVED_REVISION);
    assert_eq!(fleet.settle(), "RolledOut");
    fleet.template = "old";
    assert_eq!(fleet.settle(), "AwaitingApproval");
    assert_eq!(fleet.on("old"), [3]);
}

#[test]
fn a_fix_replaces_the_broken_pod_first_although_the_budget_is_used_up() {
    let mut fleet = Fleet::new(PARALLEL, 3, batches_of(&[1]));
    (fleet.template, fleet.budget) = ("bad", Some(json!({"maxUnavailable": 1})));
    fleet.settle();
    (fleet.template, fleet.last) = ("new", vec![2]);
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!((fleet.deleted, fleet.evicted), (vec![2], vec![2, 1, 0]));
}

#[test]
fn a_retry_waits_for_the_broken_pod_and_then_goes_on() {
    let mut fleet = Fleet::new(PARALLEL, 4, batches_of(&[3]));
    fleet.template = "bad";
    fleet.settle();
    fleet.now += DEADLINE + 1;
    fleet.settle();
    assert_eq!(fleet.status().phase, Phase::Failed);
    fleet.annotate(RETRY);
    assert_eq!(fleet.settle(), "Updating");
    assert_eq!(fleet.evicted, [3]);
    fleet.pod(3).is_ready = true;
    fleet.settle();
    assert_eq!(fleet.evicted, [3, 2]);
}

#[test]
fn a_template_that_no_pod_has_tried_is_nothing_to_go_back_to() {
    let mut fleet = Fleet::new(PARALLEL, 3, json!({}));
    fleet.budget = Some(json!({"maxUnavailable": 1}));
    fleet.nodes.clear();
    fleet.template = "bad";
    assert_eq!(fleet.settle(), "AppliedWithoutPods");
    (0..3).for_each(|number| fleet.add_node(number));
    assert_eq!(fleet.time_out(), "ProgressDeadlineExceeded");
    assert_eq!(fleet.status().current_revision.as_deref(), Some("old"));
    fleet.template = "old";
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!(fleet.deleted, [0, 1, 2]);

    let nodes = std::mem::take(&mut fleet.nodes);
    fleet.template = "new";
    fleet.settle();
    nodes.keys().for_each(|number| fleet.add_node(*number));
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!(fleet.status().current_revision.as_deref(), Some("new"));
}

#[test]
fn a_first_image_that_never_worked_is_replaced_whatever_the_budget() {
    let mut fleet = Fleet::new(PARALLEL, 3, json!({}));
    (fleet.rollout.status, fleet.template) = (None, "bad");
    fleet.nodes.values_mut().for_each(|node| node.pod = None);
    fleet.budget = Some(json!({"maxUnavailable": 1}));
    fleet.settle();
    assert_eq!(fleet.status().current_revision, None);
    fleet.template = "new";
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!((fleet.deleted.len(), fleet.evicted.len()), (3, 0));
}

#[test]
fn a_rollout_that_is_created_during_a_revert_finishes_it() {
    let mut fleet = Fleet::agents(5, approved_after(&[1]));
    fleet.template = "bad";
    fleet.settle();
    (fleet.rollout.status, fleet.template) = (None, "old");
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!((&*fleet.deleted, fleet.status().escaped_pods.len()), (&[4][..], 0));
}

#[test]
fn a_revision_stays_failed_when_its_set_is_made_again_around_the_pods() {
    let mut fleet = Fleet::new(PARALLEL, 4, json!({}));
    fleet.run_host();
    fleet.annotate(ABORT);
    assert_eq!(fleet.settle(), "Aborted");
    fleet.rollout.status.as_mut().unwrap().claim.as_mut().unwrap().uid = "an earlier set".into();
    assert_eq!(fleet.settle(), "Aborted");
    assert_eq!(fleet.evicted, [3]);
    fleet.annotate(RETRY);
    assert_eq!(fleet.settle(), "RolledOut");
}
