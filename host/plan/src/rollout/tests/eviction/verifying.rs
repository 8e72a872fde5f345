//! Hooks and checks, while pods escape.

use serde_json::{Value, json};
use trimtab_api::rollout::HookState;
use trimtab_decision::{Sample, Timestamp, batch::Gate};

use super::fleet::{Fleet, approved_after, batches_of};

fn with_hook(mut plan: Value, point: &str) -> Value {
    plan["hooks"][point] = json!({"cronJob": "hook"});
    plan
}

impl Fleet {
    /// The batch and the pods of the hook that the rollout waits for.
    fn awaited_hook(&mut self) -> (i32, Vec<String>) {
        assert_eq!(self.settle(), "RunningHook");
        let hook = self.status().hook.as_ref().unwrap();
        (hook.batch, hook.pods.iter().map(|pod| pod.name.clone()).collect())
    }

    /// Ends that hook's Job well. It has made the pods at `drained` unready.
    fn end_hook(&mut self, drained: &[u32]) {
        let mut prepared = Vec::new();
        for number in drained {
            self.pod(*number).is_ready = false;
            prepared.push(format!("{:036}", self.pod(*number).uid));
        }
        let status = self.rollout.status.as_mut().unwrap();
        status.hook.as_mut().unwrap().state = HookState::Succeeded;
        status.record.prepared_pods = prepared;
    }
}

#[test]
fn pods_that_escape_into_the_first_batch_must_pass_its_hook() {
    let mut fleet = Fleet::agents(4, with_hook(batches_of(&[1]), "afterBatch"));
    fleet.gate = Some(Gate::Wait);
    fleet.add_node(4);
    fleet.settle();
    fleet.gate = Some(Gate::Proceed);
    assert_eq!(fleet.awaited_hook(), (0, vec!["pod-4".into()]));
    assert!(fleet.evicted.is_empty());
}

#[test]
fn a_pod_that_a_hook_has_drained_goes_although_another_has_escaped() {
    let mut fleet = Fleet::agents(4, with_hook(approved_after(&[1]), "beforeBatch"));
    assert_eq!(fleet.awaited_hook(), (0, vec!["pod-3".into()]));
    fleet.add_node(4);
    fleet.settle();
    fleet.end_hook(&[3]);
    assert_eq!(fleet.settle(), "AwaitingApproval");
    assert_eq!((fleet.on("new"), fleet.serving()), (vec![3, 4], 5));
}

#[test]
fn a_hook_is_told_of_no_more_pods_than_the_budget_lets_be_down_and_each_batch_has_its_number() {
    let mut fleet = Fleet::new(Some("Parallel"), 3, with_hook(json!({}), "beforeBatch"));
    fleet.budget = Some(json!({"maxUnavailable": 1}));
    for (batch, number) in [(0, 2), (1, 1), (2, 0)] {
        assert_eq!(fleet.awaited_hook(), (batch, vec![format!("pod-{number}")]));
        fleet.end_hook(&[number]);
    }
    assert_eq!(fleet.settle(), "RolledOut");
    assert_eq!(fleet.status().targets, [1, 2, 3]);
}

#[test]
fn good_samples_keep_counting_when_a_node_joins() {
    let mut plan = batches_of(&[1]);
    let query = r#"up{pod=~"${UPDATED_PODS}"}"#;
    plan["checks"] =
        json!([{"name": "up", "query": query, "min": 1, "forSeconds": 15, "intervalSeconds": 10}]);
    let mut fleet = Fleet::agents(3, plan);
    for joining in 3..6 {
        assert_eq!(fleet.settle(), "Checking");
        fleet.now += 10;
        let sample = json!({"time": Timestamp(fleet.now), "series": [{"labels": {}, "value": 1}]});
        let sample: Sample = serde_json::from_value(sample).unwrap();
        fleet.readings.tallies[0].record(Ok(&sample));
        fleet.add_node(joining);
    }
    fleet.settle();
    assert_eq!(fleet.evicted.len(), 3);
}
