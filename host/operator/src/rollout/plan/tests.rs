//! Moments that a real cluster passes through too quickly to be caught in.

use serde_json::{Value, from_value, json};
use trimtab_decision::{Checked, batch};

use super::*;
use crate::rollout::{pods::Pod, workload::Workload};

const NOW: i64 = 10_000;

/// A set going from `old` to `new`. Each letter is a pod: `o` old, `n` new, in capitals if unready.
struct Scene {
    rollout: BatchRollout,
    set: Value,
    pods: String,
}

impl Scene {
    fn new(pods: &str, spec: Value, released: i32, batch_size: i32) -> Self {
        let set = json!({
            "metadata": {"name": "db", "uid": "set", "generation": 1},
            "spec": {"replicas": pods.len(), "podManagementPolicy": "Parallel", "template": {},
                "updateStrategy": {"rollingUpdate": {"partition": pods.len() as i32 - released}}},
            "status": {"observedGeneration": 1, "currentRevision": "old", "updateRevision": "new"},
        });
        let hash = from_value::<Workload>(set.clone()).unwrap().template().hash.clone();
        let status = json!({"phase": "Progressing", "revision": "new", "released": released, "claim": {"uid": "set"},
            "record": {"templateHash": hash, "batchSize": batch_size}});
        let mut rollout = json!({"metadata": {"name": "db"}, "spec": spec, "status": status});
        rollout["spec"]["statefulSet"] = "db".into();
        Self { rollout: from_value(rollout).unwrap(), set, pods: pods.into() }
    }

    fn with<T>(&self, now: i64, look: impl FnOnce(&Members) -> T) -> T {
        let pod = |(index, letter): (usize, char)| {
            let revision = if letter.eq_ignore_ascii_case(&'n') { "new" } else { "old" };
            let owner = json!({"apiVersion": "", "kind": "", "name": "", "uid": "set"});
            let metadata = json!({"name": format!("db-{index}"), "labels": {"controller-revision-hash": revision}, "ownerReferences": [owner]});
            let ready = json!({"type": "Ready", "status": if letter.is_lowercase() { "True" } else { "False" }});
            from_value(json!({"metadata": metadata, "status": {"conditions": [ready]}})).unwrap()
        };
        let pods: Vec<Pod> = self.pods.chars().enumerate().map(pod).collect();
        look(&Members::new(&from_value(self.set.clone()).unwrap(), &pods, Timestamp(now)))
    }

    /// Plans with a plugin that proceeds, and stores the status.
    fn proceed(&mut self, targets: &[u32], now: i64) -> Plan {
        let plan = self.with(now, |members| match begin(&self.rollout, members) {
            Step::Planned(plan) => plan,
            Step::Ask(planner) => {
                let request =
                    batch::Request { replicas: members.set.replicas(), ..Default::default() };
                let answer = batch::Answer {
                    targets: targets.into(),
                    gate: batch::Gate::Proceed,
                    ..Default::default()
                };
                planner.advance(None, Ok(&Checked::new(&request, answer).unwrap()))
            }
        });
        self.rollout.status = Some(plan.status.clone());
        plan
    }

    fn floor(&self) -> i32 {
        self.with(NOW, |members| {
            floor(&self.rollout, self.rollout.status.as_ref().unwrap(), members)
        })
    }
}

#[test]
fn old_pods_never_count_and_tolerance_never_covers_a_whole_batch() {
    let lenient =
        json!({"batches": [{"replicas": 1}, {"replicas": 2, "maxUnavailable": "100%"}, {}]});
    for (pods, released) in [("oooon", 3), ("oooNn", 3), ("ooNNn", 3), ("ooonn", 5), ("ooNnN", 5)] {
        let plan = Scene::new(pods, lenient.clone(), 3, 2).proceed(&[1, 3, 5], NOW);
        assert_eq!(plan.status.released, released, "{pods}");
    }
}

#[test]
fn no_partition_allows_more_updated_pods_than_were_released() {
    for layout in 0..64 {
        let pods: String =
            (0..6).map(|index| if layout >> index & 1 == 1 { 'n' } else { 'o' }).collect();
        for released in 0..=6 {
            let partition = Scene::new(&pods, json!({}), released, 1).floor() as usize;
            let eventually = pods
                .chars()
                .enumerate()
                .filter(|(index, pod)| *pod == 'n' || *index >= partition)
                .count();
            assert_eq!(
                eventually,
                pods.matches('n').count().max(released as usize),
                "{pods} with {released}"
            );
        }
    }
}

#[test]
fn a_template_that_kubernetes_has_not_named_yet_is_held_and_nothing_is_released() {
    let mut scene = Scene::new("oon", json!({}), 1, 1);
    scene.set["metadata"]["generation"] = 2.into();
    assert_eq!(scene.floor(), 2);
    scene.set["spec"]["template"] = json!({"newer": true});
    assert_eq!(scene.floor(), HOLD);
    let plan = scene.proceed(&[1, 3], NOW);
    assert_eq!((plan.partition, plan.status.released), (None, 1));
}

#[test]
fn a_release_that_a_killed_host_did_not_write_is_finished_and_is_not_late() {
    let mut scene = Scene::new("ooo", json!({"progressDeadlineSeconds": 5}), 0, 0);
    scene.proceed(&[1, 3], NOW);
    let plan = scene.proceed(&[1, 3], NOW + 3600);
    assert_eq!(
        (plan.status.phase, plan.status.released, plan.partition),
        (Phase::Progressing, 1, Some(2))
    );
}

#[test]
fn the_deadline_keeps_what_was_spent_across_a_pause_and_restarts_on_progress() {
    let mut scene = Scene::new("ooN", json!({"progressDeadlineSeconds": 100}), 2, 2);
    assert_eq!(scene.proceed(&[2, 3], NOW).wake_at, Some(Timestamp(NOW + 101)));
    scene.rollout.spec.paused = true;
    scene.proceed(&[2, 3], NOW + 60);
    scene.rollout.spec.paused = false;
    assert_eq!(scene.proceed(&[2, 3], NOW + 1000).wake_at, Some(Timestamp(NOW + 1041)));
    scene.pods = "oNn".into();
    assert_eq!(scene.proceed(&[2, 3], NOW + 1030).wake_at, Some(Timestamp(NOW + 1131)));
    assert_eq!(scene.proceed(&[2, 3], NOW + 1131).status.phase, Phase::Failed);
}

#[test]
fn a_rollback_deletes_nothing_until_kubernetes_has_seen_the_hold() {
    let mut scene =
        Scene::new("oNnN", json!({"onFailure": "Rollback", "progressDeadlineSeconds": 1}), 3, 3);
    scene.proceed(&[3, 4], NOW);
    let failed = scene.proceed(&[3, 4], NOW + 2);
    assert_eq!((failed.partition, failed.delete), (Some(HOLD), vec![]));
    scene.set["spec"]["updateStrategy"]["rollingUpdate"]["partition"] = HOLD.into();
    scene.set["metadata"]["generation"] = 2.into();
    assert!(scene.proceed(&[3, 4], NOW + 2).delete.is_empty());
    scene.set["status"]["observedGeneration"] = 2.into();
    assert_eq!(scene.proceed(&[3, 4], NOW + 2).delete, [1, 3]);
}

#[test]
fn scaling_the_canaries_away_passes_neither_a_pause_nor_an_approval() {
    let mut scene = Scene::new("oooonn", json!({"batchPartition": 0, "paused": true}), 2, 2);
    scene.proceed(&[2, 6], NOW);
    (scene.set["spec"]["replicas"], scene.pods) = (4.into(), "oooo".into());
    assert_eq!(scene.proceed(&[2, 4], NOW).partition, Some(HOLD));
    scene.rollout.spec.paused = false;
    let plan = scene.proceed(&[2, 4], NOW);
    assert_eq!(
        (plan.partition, plan.status.phase, plan.status.released),
        (Some(HOLD), Phase::Paused, 2)
    );
}

#[test]
fn a_set_whose_pods_are_all_current_is_held_while_the_rollout_waits() {
    let mut scene = Scene::new("nn", json!({"paused": true}), 2, 2);
    assert_eq!(scene.floor(), 0);
    scene.set["status"]["currentRevision"] = "new".into();
    assert_eq!(scene.floor(), HOLD);
}

#[test]
fn min_ready_seconds_is_added_to_the_deadline() {
    let mut scene = Scene::new("oN", json!({"progressDeadlineSeconds": 10}), 1, 1);
    scene.set["spec"]["minReadySeconds"] = 600.into();
    assert_eq!(scene.proceed(&[1, 2], NOW).wake_at, Some(Timestamp(NOW + 611)));
}

#[test]
fn a_deleted_rollout_leaves_no_lower_a_partition_than_it_released() {
    let mut scene = Scene::new("oon", json!({}), 1, 1);
    let left = |scene: &Scene| {
        scene.with(NOW, |members| crate::rollout::departure::farewell(&scene.rollout, members).0)
    };
    scene.set["spec"]["updateStrategy"]["rollingUpdate"]["partition"] = 0.into();
    assert_eq!(left(&scene), Some(2));
    scene.set["status"]["updateRevision"] = "newer".into();
    assert_eq!(left(&scene), Some(HOLD));
}

#[test]
fn a_set_that_has_just_finished_updating_is_claimed_only_once_kubernetes_says_so() {
    let mut scene = Scene::new("nn", json!({}), 2, 2);
    scene.rollout.status = None;
    assert_eq!(scene.proceed(&[2], NOW).partition, None);
    scene.set["status"]["currentRevision"] = "new".into();
    let plan = scene.proceed(&[2], NOW);
    assert_eq!((plan.partition, plan.status.phase), (Some(HOLD), Phase::Idle));
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config::with_cases(2000))]

    /// The guards that need live state, against any targets that pass the checks.
    #[test]
    fn no_answer_passes_a_pause_an_approval_or_a_pod_that_does_not_work(
        pods in "o{1,3}[nN]{1,3}",
        first in 1..=6_u32,
        later in proptest::collection::vec(0..=6_u32, 0..4),
        paused: bool,
        needs_approval: bool,
    ) {
        let (replicas, released) = (pods.len() as u32, pods.trim_start_matches('o').len() as i32);
        let spec = json!({"paused": paused, "batchPartition": needs_approval.then_some(0)});
        let mut scene = Scene::new(&pods, spec, released, released);
        let first = first.min(replicas).cast_signed();
        scene.rollout.status.as_mut().unwrap().record.first_targets = vec![first, replicas.cast_signed()];
        let mut targets: Vec<_> = later.iter().map(|target| replicas.min(*target)).chain([replicas]).collect();
        targets.sort_unstable();

        let plan = scene.proceed(&targets, NOW);
        let let_out = replicas.cast_signed() - plan.partition.unwrap().min(replicas.cast_signed());
        let next = targets.iter().find(|target| target.cast_signed() > released).unwrap().cast_signed();
        let may_go = !paused && !pods.contains('N') && (!needs_approval || next <= first);
        assert_eq!((let_out, plan.delete), (if may_go { next } else { released }, vec![]));
    }
}
