//! How long each workload has gone without progress, and which of its pods was crashing.
//!
//! Both are stored in a status, so they outlast a restart of the host.

use kube_core::{ObjectMeta, ResourceExt};
use trimtab_api::ProgressTimer;
use trimtab_decision::Timestamp;

use super::troubled::TroubledPod;
use crate::time;

/// How many timers a status has room for. The oldest run out first, so those are the ones kept.
const TIMERS_KEPT: usize = 50;

/// Carries the timers of progressing workloads from one status to the next.
pub struct ProgressTimers<'a> {
    old: &'a [ProgressTimer],
    new: Vec<ProgressTimer>,
    /// The times at which pods that were crashing will count as recovered.
    recoveries: Vec<Timestamp>,
    now: Timestamp,
    pub(super) hung_after_seconds: i64,
}

impl<'a> ProgressTimers<'a> {
    /// Begins a pass with the stored timers. That of a workload which is not judged in it is dropped.
    pub fn new(old: &'a [ProgressTimer], now: Timestamp, hung_after_seconds: i32) -> Self {
        let hung_after_seconds = hung_after_seconds.into();
        Self { old, new: Vec::new(), recoveries: Vec::new(), now, hung_after_seconds }
    }

    /// Ends the pass. Returns the timers to store, and the next time at which one of them runs out or
    /// a pod recovers.
    pub fn stop(mut self) -> (Vec<ProgressTimer>, Option<Timestamp>) {
        self.new.sort_by(|a, b| (&a.since, &a.uid).cmp(&(&b.since, &b.uid)));
        self.new.truncate(TIMERS_KEPT);
        let next = self.new.iter().map(|timer| self.runs_out(timer)).find(|time| *time > self.now);
        (self.new, self.recoveries.into_iter().chain(next).min())
    }

    /// The name of the workload's pod that was crashing in the last pass.
    pub(super) fn was_crashing(&self, workload: &ObjectMeta) -> Option<&'a str> {
        let timer = self.old.iter().find(|old| workload.uid.as_ref() == Some(&old.uid))?;
        timer.crashing_pod.as_deref()
    }

    /// The name of the pod that was crashing, unless it is gone, or ready and steady. A pod runs
    /// briefly between two crashes, and that must not clear Degraded.
    pub(super) fn still_crashing(
        &mut self,
        workload: &ObjectMeta,
        its_pods: &[&TroubledPod],
    ) -> Option<String> {
        let name = self.was_crashing(workload)?;
        let pod = its_pods.iter().find(|pod| pod.metadata.name.as_deref() == Some(name))?;
        let recovers_at = pod.recovers_at.filter(|time| *time > self.now);
        self.recoveries.extend(recovers_at);
        if pod.unready.is_some() || recovers_at.is_some() { Some(pod.name_any()) } else { None }
    }

    /// Keeps a workload's timer running, and returns whether it has run out. The timer starts again
    /// only for a new spec or a new low in `pods_left`, so pods that flap make no progress.
    pub(super) fn keep_running(
        &mut self,
        workload: &ObjectMeta,
        pods_left: i64,
        crashing_pod: Option<String>,
    ) -> bool {
        let uid = workload.uid.clone().unwrap_or_default();
        let generation = workload.generation.unwrap_or_default();
        let (least_left, since) = match self.old.iter().find(|old| old.uid == uid) {
            Some(old) if old.generation == generation && old.least_left <= pods_left => {
                (old.least_left, old.since.clone())
            }
            _ => (pods_left, time::time(self.now)),
        };
        let timer = ProgressTimer { uid, generation, least_left, since, crashing_pod };
        let has_run_out = self.runs_out(&timer) <= self.now;
        self.new.push(timer);
        has_run_out
    }

    /// When a timer runs out. Its `since` is rounded down, so one more second keeps it from coming early.
    fn runs_out(&self, timer: &ProgressTimer) -> Timestamp {
        time::timestamp(&timer.since).plus_seconds(self.hung_after_seconds + 1)
    }
}
