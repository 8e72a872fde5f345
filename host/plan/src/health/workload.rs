//! Deployments, DaemonSets and StatefulSets, judged from their counters and pods.
//!
//! Their own conditions mislead: a finished Deployment stays Progressing, and a StatefulSet has none.

use kube_core::{DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_api::Reason;
use trimtab_decision::conditions::Status;

use super::{
    HealthConditions, HealthRules, ProgressTimers, RolledOut, STALE_STATUS, object,
    troubled::PodIndex,
};

/// The labels or annotations that give a version, on the workload or its pod template.
const VERSION_KEYS: [&str; 3] =
    ["trimtab.dev/version", "app.kubernetes.io/version", "release.openshift.io/version"];

/// A workload with its counts of pods, which each kind keeps under other names.
pub struct WorkloadHealth<'a> {
    object: &'a DynamicObject,
    desired: i64,
    existing: i64,
    updated: i64,
    available: i64,
    /// How many pods are meant to stay on an old revision, behind a partition, a pause or OnDelete.
    deferred: i64,
}

impl<'a> WorkloadHealth<'a> {
    /// Whether objects of this kind are judged as workloads.
    pub fn is_kind(api_version: &str, kind: &str) -> bool {
        api_version == "apps/v1" && ["Deployment", "DaemonSet", "StatefulSet"].contains(&kind)
    }

    /// Reads the counters of an object whose kind passes [`Self::is_kind`].
    pub fn new(kind: &str, object: &'a DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let count = |value: &Value| value.as_i64().unwrap_or(0).clamp(0, i32::MAX.into());
        let counters = if kind == "DaemonSet" {
            [
                &status["desiredNumberScheduled"],
                &status["currentNumberScheduled"],
                &status["updatedNumberScheduled"],
                &status["numberAvailable"],
            ]
        } else {
            [
                &spec["replicas"],
                &status["replicas"],
                &status["updatedReplicas"],
                &status["availableReplicas"],
            ]
        };
        let [desired, existing, updated, available] = counters.map(count);
        let deferred = if spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete" {
            desired
        } else {
            count(&spec["updateStrategy"]["rollingUpdate"]["partition"])
        };
        Self { object, desired, existing, updated, available, deferred }
    }

    /// Whether it says that it is `version`, and every pod is on its latest template and available.
    pub fn has_reached(&self, version: &str) -> bool {
        self.carries(version) && self.is_at_rest() && self.updated >= self.desired
    }

    /// Whether every pod is available and no old one is left, even behind a partition or a pause.
    pub fn is_rolled_out(&self) -> bool {
        self.is_at_rest() && self.updated >= self.desired.max(self.existing)
    }

    /// Whether any pod is available.
    pub fn has_pods(&self) -> bool {
        self.available > 0
    }

    /// Whether it has every pod that its latest spec asks for just now.
    pub fn is_at_rest(&self) -> bool {
        self.is_observed() && self.pods_left() == 0
    }

    /// The workload's health. `pods` may include those of other workloads. While it is not at rest or
    /// has a crashing pod, it has a timer among `timers`.
    pub fn judge(
        &self,
        pods: &PodIndex,
        timers: &mut ProgressTimers,
        rolled_out: &mut RolledOut,
        rules: HealthRules,
    ) -> HealthConditions {
        let has_gone_out =
            rolled_out.note(&self.object.metadata, self.left_to_evict(), self.is_at_rest());
        let health = self.judge_pods(self.judge_counters(has_gone_out), pods, timers);
        let health = rules.apply(health, self.object);
        if self.object.metadata.deletion_timestamp.is_some() {
            return object::terminating(health);
        }
        health
    }

    /// Adds Degraded to `health`, if a pod keeps crashing or the workload hangs.
    fn judge_pods(
        &self,
        health: HealthConditions,
        pods: &PodIndex,
        timers: &mut ProgressTimers,
    ) -> HealthConditions {
        if self.is_at_rest() && timers.was_crashing(&self.object.metadata).is_none() {
            return health;
        }
        let our_pods = pods.of(self.object);
        let still_crashing = timers.still_crashing(&self.object.metadata, &our_pods);
        if self.is_at_rest() && still_crashing.is_none() {
            return health;
        }

        let crashing_pod = still_crashing
            .or_else(|| our_pods.iter().find(|pod| pod.is_crashing).map(|pod| pod.name_any()));
        // Counters that are about an earlier spec must not set the low for this one.
        let pods_left = if self.is_observed() {
            // While pods are evicted one is always starting, and only the old ones get fewer.
            self.pods_left() + self.left_to_evict()
        } else {
            i32::MAX.into()
        };
        let is_hung = timers.keep_running(&self.object.metadata, pods_left, crashing_pod.clone());

        if let Some(pod) = crashing_pod {
            let message = format!("pod {pod} keeps crashing");
            health.with_reason("Degraded", Status::True, &Reason::CrashLoopBackOff, &message)
        } else if is_hung {
            let culprit = match our_pods.iter().find_map(|pod| pod.unready.as_deref()) {
                Some(trouble) => trouble.into(),
                None => self.describe_counters(),
            };
            let seconds = timers.hung_after_seconds;
            let message = format!("no progress for {seconds} seconds; {culprit}");
            health.with_reason("Degraded", Status::True, &Reason::RolloutHung, &message)
        } else {
            health
        }
    }

    /// Available and Progressing, which follow from the counters. Once a spec `has_gone_out`, pods that
    /// come and go with their nodes are no rollout.
    fn judge_counters(&self, has_gone_out: bool) -> HealthConditions {
        let counts = self.describe_counters();
        let mut health = HealthConditions::healthy();
        let was_never_seen = self.object.data["status"]["observedGeneration"].is_null();
        if was_never_seen || (self.desired > 0 && self.available == 0) {
            let reason = Reason::NoPodsAvailable;
            health = health.with_reason("Available", Status::False, &reason, &counts);
        }
        if !self.is_observed() {
            let reason = Reason::GenerationNotObserved;
            health.with_reason("Progressing", Status::True, &reason, STALE_STATUS)
        } else if !has_gone_out {
            health.with_reason("Progressing", Status::True, &Reason::Deploying, &counts)
        } else {
            health
        }
    }

    fn describe_counters(&self) -> String {
        let Self { desired, updated, available, .. } = self;
        format!("{available} of {desired} pods are available, and {updated} updated")
    }

    /// Whether its counters are about its latest spec.
    fn is_observed(&self) -> bool {
        self.object.data["status"]["observedGeneration"].as_i64() >= self.object.metadata.generation
    }

    /// How many pods are still to be updated, started or removed.
    fn pods_left(&self) -> i64 {
        let to_update = (self.desired - self.deferred - self.updated).max(0);
        let to_start = (self.desired - self.available).max(0);
        let is_paused = self.object.data["spec"]["paused"] == true;
        let to_remove = if is_paused { 0 } else { (self.existing - self.desired).max(0) };
        to_update + to_start + to_remove
    }

    /// How many pods stay on an old revision until something deletes or evicts them.
    fn left_to_evict(&self) -> i64 {
        if self.object.data["spec"]["updateStrategy"]["type"] != "OnDelete" {
            return 0;
        }
        (self.existing - self.updated).max(0)
    }

    /// Whether any of the [`VERSION_KEYS`] says `version`.
    fn carries(&self, version: &str) -> bool {
        let template = &self.object.data["spec"]["template"]["metadata"];
        VERSION_KEYS.into_iter().any(|key| {
            let values = [
                self.object.labels().get(key).map(String::as_str),
                self.object.annotations().get(key).map(String::as_str),
                template["labels"][key].as_str(),
                template["annotations"][key].as_str(),
            ];
            values.contains(&Some(version))
        })
    }
}
