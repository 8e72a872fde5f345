//! What is left on a set when its rollout is deleted, or the host is uninstalled.

use proptest::{option, prelude::*};
use serde_json::json;
use trimtab_api::{
    Reason,
    rollout::{Claim, HOLD, Phase},
};

use super::scene::{NOW, Scene};
use crate::{conditions::Health, rollout::departure::depart};

/// Departs, and returns what is said of it.
fn leave(scene: &mut Scene, is_rollout_known: bool) -> (Health, Reason) {
    let rollout = is_rollout_known.then_some(&scene.rollout);
    let departure = scene.with(NOW, |members| depart(rollout, members));
    scene.apply(&departure.effect);
    assert!(!scene.is_claimed());
    (departure.health, departure.cause.reason)
}

#[test]
fn a_deleted_rollout_leaves_no_lower_a_partition_than_it_released() {
    for (revision, is_rollout_known, left) in
        [("new", true, 2), ("newer", true, HOLD), ("new", false, HOLD)]
    {
        let mut scene = Scene::new("oon", json!({}), 1, 1);
        scene.set_partition(0);
        scene.set["status"]["updateRevision"] = revision.into();
        assert_eq!(leave(&mut scene, is_rollout_known), (Health::Stalled, Reason::PartitionLeft));
        assert_eq!(scene.partition(), Some(left), "{revision}");
    }
}

#[test]
fn an_idle_set_gets_back_the_partition_that_was_found_on_that_very_set() {
    for (uid, found_partition, is_rollout_known, left) in [
        ("set", Some(2), true, Some(2)),
        ("set", None, true, None),
        ("an earlier set", Some(2), true, Some(0)),
        ("set", Some(2), false, Some(0)),
    ] {
        let mut scene = Scene::new("nnn", json!({}), 3, 3);
        scene.set["status"]["currentRevision"] = "new".into();
        scene.set_partition(HOLD);
        scene.rollout.status.as_mut().unwrap().claim =
            Some(Claim { uid: uid.into(), found_partition, evicts: false });
        assert_eq!(leave(&mut scene, is_rollout_known), (Health::Ready, Reason::Released));
        assert_eq!(scene.partition(), left, "{uid}");
    }
}

#[test]
fn a_set_that_has_no_partition_only_loses_the_claim() {
    let mut scene = Scene::new("oon", json!({}), 1, 1);
    scene.set["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    let spec = scene.set["spec"].clone();
    assert_eq!(leave(&mut scene, true), (Health::Ready, Reason::Released));
    assert_eq!(scene.set["spec"], spec);
}

proptest! {
    #[test]
    fn departing_lets_out_no_pod_that_was_not_released(
        pods in "[oOnN]{1,7}",
        released in 0..8_usize,
        partition in option::of(0..9),
        has_failed: bool,
        is_rollout_known: bool,
    ) {
        let released = released.min(pods.len());
        let mut scene = Scene::new(&pods, json!({}), released as i32, 1);
        scene.set_partition(partition);
        if has_failed {
            scene.rollout.status.as_mut().unwrap().phase = Phase::Failed;
        }
        leave(&mut scene, is_rollout_known);

        let left = scene.partition().unwrap();
        prop_assert!(left >= partition.unwrap_or(0));
        let is_new = |pod: &char| matches!(pod, 'n' | 'N');
        let out = pods.chars().zip(0..).filter(|(pod, index)| is_new(pod) || *index >= left);
        let allowed = if has_failed || !is_rollout_known { 0 } else { released };
        prop_assert!(out.count() <= allowed.max(pods.chars().filter(is_new).count()));
    }
}
