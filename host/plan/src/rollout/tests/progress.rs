//! Which passes can wait.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, from_value, json};
use trimtab_decision::{Checked, Timestamp, batch};

use super::scene::{NOW, Scene};
use crate::rollout::{observed::ObservedRollout, pods::Pod, progress::LatestAnswer};

/// Three of six pods are released, and the plugin has just answered about `pods`.
fn answered(pods: &str, gate: batch::Gate) -> (Scene, LatestAnswer) {
    let spec = json!({"numBatches": 2, "progressDeadlineSeconds": 100});
    let mut scene = Scene::new(pods, spec, 3, 3);
    scene.answer(&[3, 6], gate, NOW);
    let request = batch::Request { replicas: 6, ..Default::default() };
    let answer = batch::Answer { targets: vec![3, 6], gate, ..Default::default() };
    let latest = LatestAnswer::new(&scene.observed(), Checked::new(&request, answer).unwrap());
    (scene, latest)
}

#[test]
fn only_a_pass_in_the_middle_of_a_batch_can_wait_whatever_the_plugin_said() {
    for gate in [batch::Gate::Proceed, batch::Gate::Wait] {
        for (pods, can_wait) in [
            ("oooooN", true),
            ("ooooNn", true),
            ("oooNnn", true),
            // The batch is done.
            ("ooonnn", false),
            // A pod has escaped.
            ("NoooNn", false),
        ] {
            let (mut scene, latest) = answered("oooooN", gate);
            scene.pods = pods.into();
            let waits = latest.lets_pass_wait(&scene.observed(), &scene.readings, Timestamp(NOW));
            assert_eq!(waits, can_wait, "{gate:?} {pods}");
        }
    }
}

#[test]
fn no_pass_waits_after_an_edit_a_crash_or_the_deadline() {
    let (scene, latest) = answered("oooooN", batch::Gate::Proceed);
    let waits = |now, edit: &dyn Fn(&mut ObservedRollout)| {
        let mut observed = scene.observed();
        edit(&mut observed);
        latest.lets_pass_wait(&observed, &scene.readings, Timestamp(now))
    };
    let container = |restarts: u32, reason: &'static str| {
        move |observed: &mut ObservedRollout| {
            let container =
                json!({"restartCount": restarts, "state": {"waiting": {"reason": reason}}});
            let pod = json!({"metadata": observed.pods[5].metadata, "status": {"containerStatuses": [container]}});
            observed.pods[5] = Arc::new(from_value(pod).unwrap());
        }
    };
    let set = |pointer: &'static str, value: i32| {
        let mut set = scene.set.clone();
        *set.pointer_mut(pointer).unwrap() = value.into();
        move |observed: &mut ObservedRollout| {
            observed.set = Some(Arc::new(from_value(set.clone()).unwrap()))
        }
    };
    assert!(waits(NOW + 99, &container(0, "ContainerCreating")));
    assert!(!waits(NOW + 101, &|_| {}));
    assert!(!waits(NOW, &container(1, "ContainerCreating")));
    assert!(!waits(NOW, &container(0, "ImagePullBackOff")));
    assert!(!waits(NOW, &set("/spec/replicas", 7)));
    assert!(!waits(NOW, &set("/spec/updateStrategy/rollingUpdate/partition", 0)));
    assert!(!waits(NOW, &|observed| {
        Arc::make_mut(&mut observed.rollout).metadata.resource_version = Some("9".into());
    }));
}

#[test]
fn a_pod_s_annotations_are_no_news_but_its_labels_and_its_state_are() {
    let pod = |metadata: Value, status: Value| -> Pod {
        from_value(json!({"metadata": metadata, "status": status})).unwrap()
    };
    let plain = pod(json!({"resourceVersion": "1"}), json!({}));
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    for (other, is_like) in [
        (
            pod(
                json!({"resourceVersion": "2", "annotations": {"a": "b"}}),
                json!({"podIP": "::1"}),
            ),
            true,
        ),
        (pod(json!({"labels": {"role": "leader"}}), json!({})), false),
        (pod(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), json!({})), false),
        (pod(json!({}), ready), false),
    ] {
        assert_eq!(plain.is_like(&other), is_like, "{other:?}");
    }
}

#[test]
fn the_interval_grows_with_the_set_up_to_five_seconds() {
    let (mut scene, _) = answered("oooooN", batch::Gate::Proceed);
    for (replicas, millis) in [(6, 60), (500, 5_000), (i32::MAX, 5_000)] {
        scene.rollout.status.as_mut().unwrap().replicas = replicas;
        let answer = Checked::new(
            &batch::Request::default(),
            batch::Answer { targets: vec![0], ..Default::default() },
        );
        let latest = LatestAnswer::new(&scene.observed(), answer.unwrap());
        assert_eq!(latest.interval(), Duration::from_millis(millis));
    }
}
