//! One moment of a rollout, written in a line.

use std::sync::Arc;

use serde_json::{Value, from_value, json};
use trimtab_api::{
    BatchRollout, find_condition,
    rollout::{CLAIM, RolloutStatus},
};
use trimtab_decision::{Checked, Timestamp, batch};

use crate::{
    Effect,
    effect::Change,
    rollout::{
        budget::{self, Budgets, Counted},
        observed::{ObservedRollout, Readings},
        plan::{PlanStep, RolloutPlan, begin, floor},
        pods::{Members, Pod},
        workload::Workload,
    },
};

pub const NOW: i64 = 10_000;

/// A set going from `old` to `new`. Each letter is a pod: `o` old, `n` new, `a` on a third
/// revision, and in capitals if unready.
pub struct Scene {
    pub rollout: BatchRollout,
    pub set: Value,
    pub pods: String,
    pub ready_since: i64,
    pub readings: Readings,
    /// The spec of a PodDisruptionBudget over the pods, if there is one.
    pub budget: Option<Value>,
}

impl Scene {
    pub fn new(pods: &str, spec: Value, released: i32, batch_size: i32) -> Self {
        let set = json!({
            "metadata": {"name": "db", "uid": "set", "generation": 1, "resourceVersion": "7",
                "annotations": {CLAIM: "rollout"}},
            "spec": {"replicas": pods.len(), "podManagementPolicy": "Parallel", "template": {},
                "updateStrategy": {"rollingUpdate": {"partition": pods.len() as i32 - released}}},
            "status": {"observedGeneration": 1, "currentRevision": "old", "updateRevision": "new"},
        });
        let hash = from_value::<Workload>(set.clone()).unwrap().template().hash.clone();
        let status = json!({"phase": "Progressing", "revision": "new", "released": released, "claim": {"uid": "set"},
            "record": {"templateHash": hash, "batchSize": batch_size}});
        let mut rollout =
            json!({"metadata": {"name": "db", "uid": "rollout"}, "spec": spec, "status": status});
        rollout["spec"]["statefulSet"] = "db".into();
        let rollout = from_value(rollout).unwrap();
        Self {
            rollout,
            set,
            pods: pods.into(),
            ready_since: 0,
            readings: Readings::default(),
            budget: None,
        }
    }

    pub fn observed(&self) -> ObservedRollout {
        let pod = |(index, letter): (usize, char)| {
            let revision = match letter.to_ascii_lowercase() {
                'n' => "new",
                'a' => "abandoned",
                _ => "old",
            };
            let owner = json!({"apiVersion": "", "kind": "", "name": "", "uid": "set"});
            // A pod that is replaced gets another UID.
            let uid =
                if revision == "new" { format!("new-{index}") } else { format!("pod-{index}") };
            let metadata = json!({"name": format!("db-{index}"), "uid": uid, "labels": {"controller-revision-hash": revision}, "ownerReferences": [owner]});
            let ready = json!({"type": "Ready", "status": if letter.is_lowercase() { "True" } else { "False" },
                "lastTransitionTime": Timestamp(self.ready_since)});
            from_value(json!({"metadata": metadata, "status": {"conditions": [ready]}})).unwrap()
        };
        ObservedRollout {
            rollout: Arc::new(self.rollout.clone()),
            siblings: Vec::new(),
            set: Some(Arc::new(from_value(self.set.clone()).unwrap())),
            pods: self.pods.chars().enumerate().map(pod).map(Arc::new).collect(),
            budgets: Budgets::default(),
            nodes: Default::default(),
            unreadable: None,
        }
    }

    pub fn with<T>(&self, now: i64, look: impl FnOnce(&Members) -> T) -> T {
        look(&self.observed().members(Timestamp(now)).unwrap())
    }

    pub fn set_partition(&mut self, partition: impl Into<Value>) {
        self.set["spec"]["updateStrategy"]["rollingUpdate"]["partition"] = partition.into();
    }

    /// Changes the set as the API server would for a merge patch, which must be guarded.
    pub fn apply(&mut self, effect: &Effect) {
        let Change::Patch { patch, version } = &effect.change else { panic!("{effect:?}") };
        assert_eq!(effect.target.to_string(), "StatefulSet db");
        assert_eq!(self.set["metadata"]["resourceVersion"], version.as_str());
        merge(&mut self.set, patch);
    }

    pub fn partition(&self) -> Option<i32> {
        from_value(self.set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].clone())
            .unwrap()
    }

    pub fn is_claimed(&self) -> bool {
        self.set["metadata"]["annotations"][CLAIM] == "rollout"
    }

    /// Plans with a plugin that proceeds, and stores the status.
    pub fn proceed(&mut self, targets: &[u32], now: i64) -> RolloutPlan {
        self.answer(targets, batch::Gate::Proceed, now)
    }

    pub fn answer(&mut self, targets: &[u32], gate: batch::Gate, now: i64) -> RolloutPlan {
        let budgets = budgets(self.budget.as_ref(), &self.observed().pods, &[]);
        let plan = self.with(now, |members| {
            match begin(&self.rollout, members, &budgets, &self.readings) {
                PlanStep::Planned(plan) => plan,
                PlanStep::Ask(planner) => {
                    let request =
                        batch::Request { replicas: members.set.replicas(), ..Default::default() };
                    let answer =
                        batch::Answer { targets: targets.into(), gate, ..Default::default() };
                    planner.advance(None, Ok(&Checked::new(&request, answer).unwrap()))
                }
            }
        });
        self.rollout.status = Some(plan.status.clone());
        self.readings.tallies = plan.tallies.clone();
        plan
    }

    pub fn status(&self) -> &RolloutStatus {
        self.rollout.status.as_ref().unwrap()
    }

    /// The reason and the message of `Ready`.
    pub fn says(&self) -> (&str, &str) {
        let ready = find_condition(&self.status().conditions, "Ready").unwrap();
        (&ready.reason, &ready.message)
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.rollout.metadata.annotations.get_or_insert_default().insert(key.into(), value.into());
    }

    /// Gives the set these revisions, and a template that follows from the second.
    pub fn set_revisions(&mut self, current: &str, update: &str) {
        self.set["status"]["currentRevision"] = current.into();
        self.set["status"]["updateRevision"] = update.into();
        self.set["spec"]["template"] =
            json!({"spec": {"containers": [{"name": "main", "image": format!("db:{update}")}]}});
    }

    pub fn floor(&self) -> i32 {
        self.with(NOW, |members| {
            floor(&self.rollout, self.rollout.status.as_ref().unwrap(), members)
        })
    }
}

/// What is left of a PodDisruptionBudget with this spec, which selects every pod.
pub fn budgets(spec: Option<&Value>, pods: &[Arc<Pod>], sets: &[Arc<Workload>]) -> Budgets {
    let mut budgets = Budgets::default();
    if let Some(mut spec) = spec.cloned() {
        spec["selector"] = json!({});
        let written = from_value(json!({"spec": spec})).unwrap();
        let selector = budget::selector_over(&written, pods).unwrap();
        let counted = Counted::All { pods, deployments: &[] };
        budgets.add(&written, selector, counted, sets);
    }
    budgets
}

fn merge(target: &mut Value, patch: &Value) {
    for (key, value) in patch.as_object().unwrap() {
        match value {
            Value::Null => {
                target.as_object_mut().unwrap().remove(key);
            }
            Value::Object(_) => merge(&mut target[key], value),
            _ => target[key] = value.clone(),
        }
    }
}
