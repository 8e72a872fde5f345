//! Deployments, DaemonSets and StatefulSets, judged from their counters and pods.
//!
//! Their own conditions mislead: a finished Deployment stays Progressing, and a StatefulSet has none.

use kube_core::{DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_api::{ProgressTimer, Selector};
use trimtab_decision::{Timestamp, conditions::Status};

use super::{HealthConditions, pods};
use crate::time;

/// Timers are kept in a status. The oldest are the first to run out, so those are the ones kept.
const TIMERS_KEPT: usize = 50;
/// Labels or annotations, on the workload or its pod template.
const VERSION_KEYS: [&str; 3] =
    ["trimtab.dev/version", "app.kubernetes.io/version", "release.openshift.io/version"];

pub struct WorkloadHealth<'a> {
    object: &'a DynamicObject,
    desired: i64,
    existing: i64,
    updated: i64,
    available: i64,
    /// Pods that are meant to stay on an old revision for now.
    held: i64,
}

impl<'a> WorkloadHealth<'a> {
    pub fn is_kind(api_version: &str, kind: &str) -> bool {
        api_version == "apps/v1" && ["Deployment", "DaemonSet", "StatefulSet"].contains(&kind)
    }

    pub fn new(kind: &str, object: &'a DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let count = |value: &Value| value.as_i64().unwrap_or(0).clamp(0, i32::MAX.into());
        let [desired, existing, updated, available] = match kind {
            "DaemonSet" => [
                "desiredNumberScheduled",
                "currentNumberScheduled",
                "updatedNumberScheduled",
                "numberAvailable",
            ]
            .map(|key| &status[key]),
            _ => [
                &spec["replicas"],
                &status["replicas"],
                &status["updatedReplicas"],
                &status["availableReplicas"],
            ],
        }
        .map(count);
        let waits_for_a_person =
            spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete";
        let held = if waits_for_a_person {
            desired
        } else {
            count(&spec["updateStrategy"]["rollingUpdate"]["partition"])
        };
        Self { object, desired, existing, updated, available, held }
    }

    fn is_observed(&self) -> bool {
        self.object.data["status"]["observedGeneration"].as_i64() >= self.object.metadata.generation
    }

    /// Pods still to be updated, started or removed.
    fn work_left(&self) -> i64 {
        let surplus = if self.object.data["spec"]["paused"] == true {
            0
        } else {
            self.existing - self.desired
        };
        [self.desired - self.held - self.updated, self.desired - self.available, surplus]
            .map(|pods| pods.max(0))
            .iter()
            .sum()
    }

    /// Whether it says that it is `version`, and every pod is on its latest template and available.
    pub fn has_reached(&self, version: &str) -> bool {
        let (object, template) = (self.object, &self.object.data["spec"]["template"]["metadata"]);
        let carries = |key: &str| {
            [object.labels(), object.annotations()]
                .iter()
                .any(|map| map.get(key).is_some_and(|value| value == version))
                || ["labels", "annotations"].iter().any(|map| template[map][key] == version)
        };
        VERSION_KEYS.into_iter().any(carries)
            && self.is_observed()
            && self.work_left() == 0
            && self.updated >= self.desired
    }

    /// Whether every pod is available and no old one is left, even behind a partition or a pause.
    pub fn is_rolled_out(&self) -> bool {
        self.is_observed()
            && self.work_left() == 0
            && self.updated >= self.desired.max(self.existing)
    }

    pub fn has_pods(&self) -> bool {
        self.available > 0
    }

    /// `pods` may hold others' too.
    pub fn judge<'p>(
        &self,
        pods: impl Iterator<Item = &'p DynamicObject>,
        watch: &mut ProgressTimers,
    ) -> HealthConditions {
        let Self { desired, updated, available, .. } = self;
        let counts = format!("{available} of {desired} pods are available, and {updated} updated");
        let mut verdict = HealthConditions::healthy();
        let was_never_seen = self.object.data["status"]["observedGeneration"].is_null();
        if was_never_seen || (*desired > 0 && *available == 0) {
            verdict = verdict.with("Available", Status::False, "NoPodsAvailable", &counts);
        }
        let selector: Option<Selector> =
            serde_json::from_value(self.object.data["spec"]["selector"].clone()).ok();
        let is_ours = |pod: &&DynamicObject| {
            pod.metadata.namespace == self.object.metadata.namespace
                && selector.as_ref().is_some_and(|selector| selector.matches(pod.labels()))
        };
        let ours: Vec<_> = pods.filter(is_ours).collect();
        let still_crashing = watch.still_crashing(self, &ours);
        verdict = match self.work_left() {
            _ if !self.is_observed() => verdict.with(
                "Progressing",
                Status::True,
                "GenerationNotObserved",
                "its status is about an earlier spec",
            ),
            0 if still_crashing.is_none() => return verdict,
            0 => verdict,
            _ => verdict.with("Progressing", Status::True, "Deploying", &counts),
        };

        let ailing: Vec<_> = ours.iter().copied().filter(|pod| pods::is_ailing(pod)).collect();
        let hung_after = watch.hung_after;
        let (timer, is_hung) = watch.time(self);
        timer.crashing_pod = still_crashing
            .or_else(|| ailing.iter().find(|pod| pods::is_crashing(pod)).map(|pod| pod.name_any()));

        if let Some(pod) = &timer.crashing_pod {
            verdict.with(
                "Degraded",
                Status::True,
                "CrashLoopBackOff",
                &format!("pod {pod} keeps crashing"),
            )
        } else if is_hung {
            let culprit = ailing.first().map_or(counts, |pod| pods::describe(pod));
            verdict.with(
                "Degraded",
                Status::True,
                "RolloutHung",
                &format!("no progress for {hung_after} seconds; {culprit}"),
            )
        } else {
            verdict
        }
    }
}

/// Carries the timers of progressing workloads from one status to the next.
pub struct ProgressTimers<'a> {
    old: &'a [ProgressTimer],
    new: Vec<ProgressTimer>,
    recoveries: Vec<Timestamp>,
    now: Timestamp,
    hung_after: i64,
}

impl<'a> ProgressTimers<'a> {
    pub fn new(old: &'a [ProgressTimer], now: Timestamp, hung_after_seconds: i32) -> Self {
        Self {
            old,
            new: Vec::new(),
            recoveries: Vec::new(),
            now,
            hung_after: hung_after_seconds.into(),
        }
    }

    /// `since` is rounded down, so one more second keeps it from coming early.
    fn runs_out(&self, timer: &ProgressTimer) -> Timestamp {
        time::timestamp(&timer.since).plus_seconds(self.hung_after + 1)
    }

    /// The pod that was crashing, unless it is gone, or ready and steady. Between two crashes it
    /// runs briefly, which must not clear Degraded.
    fn still_crashing(
        &mut self,
        workload: &WorkloadHealth,
        pods: &[&DynamicObject],
    ) -> Option<String> {
        let timer =
            self.old.iter().find(|old| workload.object.metadata.uid.as_ref() == Some(&old.uid))?;
        let pod = pods.iter().find(|pod| pod.metadata.name == timer.crashing_pod)?;
        let recovers_at = pods::recovers_at(pod).filter(|time| *time > self.now);
        self.recoveries.extend(recovers_at);
        (pods::is_ailing(pod) || recovers_at.is_some()).then(|| pod.name_any())
    }

    /// The workload's timer, and whether it has run out. Pods that flap make no progress.
    fn time(&mut self, workload: &WorkloadHealth) -> (&mut ProgressTimer, bool) {
        let (uid, generation) = (
            workload.object.uid().unwrap_or_default(),
            workload.object.metadata.generation.unwrap_or_default(),
        );
        // Counters about an earlier spec must not set the mark for this one.
        let least_left =
            if workload.is_observed() { workload.work_left() } else { i32::MAX.into() };
        let timer = match self.old.iter().find(|old| old.uid == uid) {
            Some(old) if old.generation == generation && old.least_left <= least_left => {
                old.clone()
            }
            old => {
                let crashing_pod = old.and_then(|old| old.crashing_pod.clone());
                ProgressTimer {
                    uid,
                    generation,
                    least_left,
                    since: time::time(self.now),
                    crashing_pod,
                }
            }
        };
        let is_hung = self.runs_out(&timer) <= self.now;
        (self.new.push_mut(timer), is_hung)
    }

    /// The timers to keep, and when the next one runs out.
    pub fn stop(mut self) -> (Vec<ProgressTimer>, Option<Timestamp>) {
        self.new.sort_by(|a, b| (&a.since, &a.uid).cmp(&(&b.since, &b.uid)));
        self.new.truncate(TIMERS_KEPT);
        let next = self.new.iter().map(|timer| self.runs_out(timer)).find(|time| *time > self.now);
        (self.new, self.recoveries.into_iter().chain(next).min())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn object(mut spec: Value, mut status: Value) -> DynamicObject {
        (spec["selector"], status["observedGeneration"]) =
            (json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}), 1.into());
        from_value(json!({"metadata": {"name": "w", "uid": "u", "generation": 1}, "spec": spec, "status": status})).unwrap()
    }

    /// The reasons of Available, Progressing and Degraded.
    fn judge(
        kind: &str,
        object: &DynamicObject,
        pods: &[DynamicObject],
        timers: &mut Vec<ProgressTimer>,
        now: i64,
    ) -> String {
        let mut watch = ProgressTimers::new(timers, Timestamp(now), 100);
        let verdict = WorkloadHealth::new(kind, object).judge(pods.iter(), &mut watch);
        *timers = watch.stop().0;
        verdict.0[..3]
            .iter()
            .map(|condition| condition.reason.replace("AsExpected", "-"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn counters(existing: i64, updated: i64, available: i64) -> Value {
        json!({"replicas": existing, "updatedReplicas": updated, "availableReplicas": available})
    }

    #[test]
    fn counters_tell_rest_from_progress() {
        let three = json!({"replicas": 3});
        let partition =
            |held| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": held}}});
        for (kind, spec, status, expected) in [
            ("Deployment", three.clone(), counters(3, 3, 3), "- - -"),
            ("Deployment", three.clone(), counters(4, 3, 3), "- Deploying -"),
            ("Deployment", three, counters(3, 3, 0), "NoPodsAvailable Deploying -"),
            ("Deployment", json!({"replicas": 3, "paused": true}), counters(4, 1, 3), "- - -"),
            ("StatefulSet", partition(2), counters(3, 1, 3), "- - -"),
            ("StatefulSet", partition(1), counters(3, 1, 3), "- Deploying -"),
            ("DaemonSet", json!({}), json!({"desiredNumberScheduled": 0}), "- - -"),
            (
                "DaemonSet",
                json!({}),
                json!({"desiredNumberScheduled": 2, "numberAvailable": 2, "updatedNumberScheduled": 1}),
                "- Deploying -",
            ),
        ] {
            assert_eq!(
                judge(kind, &object(spec, status.clone()), &[], &mut Vec::new(), 0),
                expected,
                "{kind} {status}"
            );
        }
    }

    #[test]
    fn flapping_is_not_progress() {
        let mut timers = Vec::new();
        let mut at = |now, available| {
            judge(
                "Deployment",
                &object(json!({"replicas": 4}), counters(4, 4, available)),
                &[],
                &mut timers,
                now,
            )
        };
        for (now, available, hung) in
            [(0, 2, false), (50, 1, false), (90, 2, false), (101, 2, true), (102, 3, false)]
        {
            assert_eq!(at(now, available).ends_with("RolloutHung"), hung, "at {now}");
        }
    }

    #[test]
    fn a_crash_loop_lasts_until_the_pod_is_ready() {
        let (workload, mut timers) =
            (object(json!({"replicas": 2}), counters(2, 2, 1)), Vec::new());
        let waiting = json!({"initContainerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let mut just_restarted = ready.clone();
        just_restarted["containerStatuses"] =
            json!([{"lastState": {"terminated": {"finishedAt": "1970-01-01T00:00:00Z"}}}]);
        for (status, crashing) in [
            (json!({}), false),
            (waiting, true),
            (json!({}), true),
            (just_restarted, true),
            (ready, false),
        ] {
            let pod = from_value(
                json!({"metadata": {"name": "p", "labels": {"app": "a"}}, "status": status}),
            )
            .unwrap();
            assert_eq!(
                judge("Deployment", &workload, &[pod], &mut timers, 0)
                    .ends_with("CrashLoopBackOff"),
                crashing
            );
        }
    }
}
