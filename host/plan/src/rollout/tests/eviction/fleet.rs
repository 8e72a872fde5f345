//! A DaemonSet or a StatefulSet under OnDelete, with one pod on each node.

use std::{collections::BTreeMap, sync::Arc};

use kube_core::ResourceExt;
use serde_json::{Value, from_value, json};
use trimtab_api::{BatchRollout, find_condition, rollout::RolloutStatus};
use trimtab_decision::{Checked, Timestamp, batch};

use crate::{
    Cause,
    rollout::{
        batches,
        observed::{ObservedRollout, Readings},
        plan::{PlanStep, RolloutPlan, begin},
        pods::Pod,
        request,
        tests::scene::budgets,
        workload::Workload,
        writes::{self, Writes},
    },
};

pub const DEADLINE: i64 = 100;

#[derive(Clone, Debug)]
pub struct Replica {
    pub uid: u32,
    pub revision: &'static str,
    pub is_ready: bool,
    pub is_terminating: bool,
}

#[derive(Clone, Debug)]
pub struct Machine {
    /// The status of its `Ready` condition, and since when.
    pub ready: (&'static str, i64),
    pub created: i64,
    pub taints: Value,
    /// Why no pod gets ready here, such as `Unschedulable`.
    pub trouble: Option<&'static str>,
    pub pod: Option<Replica>,
}

pub struct Fleet {
    pub rollout: BatchRollout,
    /// The `podManagementPolicy` of a StatefulSet. None is a DaemonSet.
    pub policy: Option<&'static str>,
    /// By number, which is also the ordinal in a StatefulSet. A pod is named `pod-N`, on `node-N`.
    pub nodes: BTreeMap<u32, Machine>,
    /// The template's revision. Pods of `bad` never become ready.
    pub template: &'static str,
    pub min_ready_seconds: i64,
    pub budget: Option<Value>,
    pub readings: Readings,
    /// The numbers of the pods that the plugin puts last. Its other answers are the user's plan.
    pub last: Vec<u32>,
    /// None is a fault.
    pub gate: Option<batch::Gate>,
    pub now: i64,
    pub evicted: Vec<u32>,
    pub deleted: Vec<u32>,
    uids: u32,
}

impl Fleet {
    /// A DaemonSet that the rollout has found on `old`, and whose template is now `new`.
    pub fn agents(count: u32, plan: Value) -> Self {
        Self::new(None, count, plan)
    }

    pub fn new(policy: Option<&'static str>, count: u32, mut plan: Value) -> Self {
        plan[if policy.is_some() { "statefulSet" } else { "daemonSet" }] = "pod".into();
        (plan["method"], plan["progressDeadlineSeconds"]) = ("Evict".into(), DEADLINE.into());
        let metadata = json!({"name": "pod", "namespace": "ns", "uid": "rollout"});
        let mut fleet = Self {
            rollout: from_value(json!({"metadata": metadata, "spec": plan})).unwrap(),
            policy,
            nodes: BTreeMap::new(),
            template: "old",
            min_ready_seconds: 0,
            budget: None,
            readings: Readings::default(),
            last: Vec::new(),
            gate: Some(batch::Gate::Proceed),
            now: 0,
            evicted: Vec::new(),
            deleted: Vec::new(),
            uids: 0,
        };
        (0..count).for_each(|number| fleet.add_node(number));
        fleet.now = 10_000;
        fleet.settle();
        fleet.template = "new";
        fleet
    }

    pub fn add_node(&mut self, number: u32) {
        let node = Machine {
            ready: ("True", 0),
            created: self.now,
            taints: json!([]),
            trouble: None,
            pod: None,
        };
        self.nodes.insert(number, node);
    }

    pub fn node(&mut self, number: u32) -> &mut Machine {
        self.nodes.get_mut(&number).unwrap()
    }

    pub fn pod(&mut self, number: u32) -> &mut Replica {
        self.node(number).pod.as_mut().unwrap()
    }

    /// The node falls silent, and Kubernetes marks its pod unready.
    pub fn lose(&mut self, number: u32) {
        let node = self.node(number);
        node.ready.0 = "Unknown";
        node.pod.iter_mut().for_each(|pod| pod.is_ready = false);
    }

    pub fn mend(&mut self, number: u32) {
        let node = self.node(number);
        node.ready.0 = "True";
        node.pod.iter_mut().for_each(|pod| pod.is_ready = pod.revision != "bad");
    }

    /// Lets the deadline pass.
    pub fn time_out(&mut self) -> &str {
        self.settle();
        self.now += DEADLINE + 1;
        self.settle()
    }

    pub fn annotate(&mut self, key: &str) {
        self.rollout.annotations_mut().insert(key.into(), self.template.into());
    }

    /// Each ready node takes its pod one step further. An old pod that is down stays so.
    pub fn run_kubernetes(&mut self) {
        for node in self.nodes.values_mut().filter(|node| node.ready.0 == "True") {
            match &mut node.pod {
                Some(pod) if pod.is_terminating => node.pod = None,
                Some(pod) => {
                    pod.is_ready |= pod.revision == self.template
                        && pod.revision != "bad"
                        && node.trouble.is_none()
                }
                None => {
                    self.uids += 1;
                    let (uid, revision) = (self.uids, self.template);
                    node.pod =
                        Some(Replica { uid, revision, is_ready: false, is_terminating: false });
                }
            }
        }
    }

    /// One reconcile, carried out.
    pub fn run_host(&mut self) -> RolloutPlan {
        let observed = self.observed();
        assert!(writes::urgent_hold(&observed, Timestamp(self.now)).is_none());
        let plan = self.plan(&observed);
        let writes = Writes::of(&observed, &plan);
        assert!(writes.hold.is_none() && writes.release.is_none(), "the workload is written");
        assert_eq!(writes.deletions.len(), plan.abandoned.len());
        for pod in &plan.evict {
            assert!(plan.status.batch.iter().any(|listed| Some(&listed.uid) == pod.uid().as_ref()));
            self.evicted.push(number_of(pod));
        }
        self.deleted.extend(plan.abandoned.iter().map(number_of));
        for pod in plan.evict.iter().chain(&plan.abandoned) {
            self.pod(number_of(pod)).is_terminating = true;
        }
        self.rollout.status = Some(plan.status.clone());
        self.readings.tallies = plan.tallies.clone();
        plan
    }

    /// Runs both until no pod and no status changes. The clock stands still.
    pub fn settle(&mut self) -> &str {
        for _ in 0..2_000 {
            let before = (format!("{:?}", self.nodes), self.rollout.status.clone());
            self.run_kubernetes();
            self.run_host();
            if before == (format!("{:?}", self.nodes), self.rollout.status.clone()) {
                return self.says().0;
            }
        }
        panic!("it never settles: {:?}", self.status());
    }

    pub fn status(&self) -> &RolloutStatus {
        self.rollout.status.as_ref().unwrap()
    }

    /// The reason and the message of `Ready`.
    pub fn says(&self) -> (&str, &str) {
        let ready = find_condition(&self.status().conditions, "Ready").unwrap();
        (&ready.reason, &ready.message)
    }

    /// The nodes whose pods have this revision.
    pub fn on(&self, revision: &str) -> Vec<u32> {
        let has_it = |node: &Machine| node.pod.as_ref().is_some_and(|pod| pod.revision == revision);
        self.nodes.iter().filter(|(_, node)| has_it(node)).map(|(number, _)| *number).collect()
    }

    pub fn serving(&self) -> usize {
        let pods = self.nodes.values().filter_map(|node| node.pod.as_ref());
        pods.filter(|pod| pod.is_ready && !pod.is_terminating).count()
    }

    fn plan(&self, observed: &ObservedRollout) -> RolloutPlan {
        let members = observed.members(Timestamp(self.now)).unwrap();
        let planner = match begin(&self.rollout, &members, &observed.budgets, &self.readings) {
            PlanStep::Planned(plan) => return plan,
            PlanStep::Ask(planner) => planner,
        };
        let Some(gate) = self.gate else {
            return planner.advance(None, Err(&Cause::new("Trap".into(), "it trapped")));
        };
        let (nodes, images) = (&observed.nodes, BTreeMap::new());
        let request = request::build(&self.rollout, &members, &planner, nodes, images, |_| None);
        let mut targets = batches::targets(&self.rollout.spec, request.replicas);
        targets.push(request.replicas);
        targets.dedup();
        let mut order = request.eviction().unwrap().outdated;
        order.reverse();
        order.sort_by_key(|index| self.last.contains(&number_of(members.pods[index])));
        let answer = batch::Answer { targets, gate, ..Default::default() }.with_order(order);
        planner.advance(None, Ok(&Checked::new(&request, answer).unwrap()))
    }

    fn observed(&self) -> ObservedRollout {
        let pods: Vec<_> = self.nodes.iter().filter_map(pod).collect();
        let node = |(number, node): (&u32, &Machine)| {
            let (name, (status, since)) = (format!("node-{number:04}"), node.ready);
            let ready =
                json!({"type": "Ready", "status": status, "lastTransitionTime": Timestamp(since)});
            let node = json!({"metadata": {"name": name, "creationTimestamp": Timestamp(node.created)},
                "spec": {"taints": node.taints}, "status": {"conditions": [ready]}});
            (name, Arc::new(from_value(node).unwrap()))
        };
        let set = Arc::new(self.set());
        let sets = Vec::from_iter(self.policy.map(|_| set.clone()));
        ObservedRollout {
            rollout: Arc::new(self.rollout.clone()),
            siblings: Vec::new(),
            budgets: budgets(self.budget.as_ref().filter(|_| !pods.is_empty()), &pods, &sets),
            set: Some(set),
            pods,
            nodes: self.nodes.iter().map(node).collect(),
            unreadable: None,
        }
    }

    fn set(&self) -> Workload {
        let set = json!({
            "metadata": {"name": "pod", "namespace": "ns", "uid": "set", "generation": 1},
            "spec": {"replicas": self.nodes.len(), "minReadySeconds": self.min_ready_seconds, "podManagementPolicy": self.policy.unwrap_or_default(),
                "updateStrategy": {"type": "OnDelete"}, "template": {"metadata": {"name": self.template}}},
            // Under OnDelete the current revision never moves.
            "status": {"observedGeneration": 1, "currentRevision": "first", "updateRevision": self.template},
        });
        if self.policy.is_some() {
            return from_value(set).unwrap();
        }
        Workload::of_daemon_set(&from_value(set).unwrap(), Some(self.template.into()))
    }
}

fn pod((number, node): (&u32, &Machine)) -> Option<Arc<Pod>> {
    let replica = node.pod.as_ref()?;
    let metadata = json!({
        "name": format!("pod-{number}"), "uid": format!("{:036}", replica.uid),
        "labels": {"controller-revision-hash": replica.revision},
        "ownerReferences": [{"apiVersion": "", "kind": "", "name": "", "uid": "set"}],
        "creationTimestamp": Timestamp(replica.uid.into()),
        "deletionTimestamp": replica.is_terminating.then_some(Timestamp(0)),
    });
    let ready = json!({"type": "Ready", "status": if replica.is_ready { "True" } else { "False" },
        "lastTransitionTime": Timestamp(node.ready.1)});
    let scheduled = node
        .trouble
        .map(|reason| json!({"type": "PodScheduled", "status": "False", "reason": reason}));
    let conditions = Vec::from_iter(scheduled.into_iter().chain([ready]));
    let spec = json!({"nodeName": format!("node-{number:04}")});
    let pod = json!({"metadata": metadata, "spec": spec, "status": {"conditions": conditions}});
    Some(Arc::new(from_value(pod).unwrap()))
}

fn number_of(pod: &Pod) -> u32 {
    pod.name_any()["pod-".len()..].parse().unwrap()
}

/// A plan of these batch sizes, and then the rest.
pub fn batches_of(sizes: &[u32]) -> Value {
    let sized = sizes.iter().map(|size| json!({"replicas": size}));
    json!({"batches": Vec::from_iter(sized.chain([json!({})]))})
}

/// The same, with an approval after the first batch.
pub fn approved_after(sizes: &[u32]) -> Value {
    let mut plan = batches_of(sizes);
    plan["batchPartition"] = 0.into();
    plan
}
