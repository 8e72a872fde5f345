//! Runs `spec.hooks` around each batch. [`crate::rollout::jobs`] knows their Jobs.
//!
//! A Job's name is stored in one pass and the Job is created in a later one, so that a host which
//! is killed in between creates the same Job, or finds it.

use kube_core::ResourceExt;
use trimtab_api::{
    BatchRollout, Reason,
    rollout::{HookPoint, HookState, HookStatus, SKIP_HOOKS},
};
use trimtab_decision::text;

use super::{Planner, RolloutPlan, advance, method::HookPods};
use crate::{
    Cause, Effect,
    conditions::Health,
    rollout::{
        jobs::{self, JobReading},
        observed::Readings,
        pods::PodList,
    },
    time,
};

/// How often a hook is looked at. No watch tells of its CronJob, or of a permission.
const POLL_SECONDS: i64 = 10;
/// Kubernetes gets this long to fail a late Job itself, which it does not do for a suspended one.
const GRACE_SECONDS: i64 = 5;

/// Why the rollout stands still for a hook.
type Waiting = (Health, Cause);

impl RolloutPlan {
    /// The delete of a Job that still runs although this plan does not wait for it. It would go on
    /// draining pods that stay as they are.
    pub fn unwanted_job(&self, rollout: &BatchRollout, readings: &Readings) -> Option<Effect> {
        let Some(JobReading::Found(job)) = &readings.job else { return None };
        let is_awaited =
            |hook: &HookStatus| hook.job == job.name_any() && self.runs_hook(rollout, hook.name);
        let is_wanted =
            self.status.phase.is_active() && self.status.hook.as_ref().is_some_and(is_awaited);
        if is_wanted || jobs::result(rollout, job).is_some() {
            return None;
        }
        Some(jobs::delete(rollout, job))
    }

    fn runs_hook(&self, rollout: &BatchRollout, point: HookPoint) -> bool {
        let is_skipped = rollout.annotation(SKIP_HOOKS) == self.status.revision.as_ref();
        rollout.spec.hooks.get(point).is_some() && !is_skipped
    }
}

impl Planner<'_> {
    pub(super) fn runs_hook(&self, point: HookPoint) -> bool {
        self.plan.runs_hook(self.rollout, point)
    }

    pub(super) fn hook(&self, point: HookPoint) -> Option<&HookStatus> {
        self.status().hook.as_ref().filter(|hook| hook.name == point)
    }

    pub(super) fn has_before_hook_begun(&self) -> bool {
        self.hook(HookPoint::BeforeBatch).is_some_and(|hook| hook.state != HookState::Starting)
    }

    /// Records what has become of the latest hook's Job, in any phase.
    pub(super) fn follow_job(&mut self) {
        let (now, is_active) = (self.members.now, self.status().phase.is_active());
        let (Some(mut hook), Some(reading)) = (self.status().hook.clone(), &self.readings.job)
        else {
            return;
        };
        let mut result = None;
        match reading {
            JobReading::Found(job) => {
                hook.state = HookState::Running;
                let started = hook.started_at.get_or_insert_with(|| time::time(now));
                let seconds = jobs::deadline_seconds(self.rollout, job);
                let due = time::timestamp(started).plus_seconds(seconds);
                result = jobs::result(self.rollout, job);
                if result.is_none() && due.plus_seconds(GRACE_SECONDS) <= now {
                    result = Some(Err(format!("did not end within {seconds} seconds")));
                }
            }
            JobReading::Absent(_) if hook.state == HookState::Running => {
                let is_wanted = is_active && self.runs_hook(hook.name);
                result = Some(Err(if is_wanted { jobs::VANISHED } else { jobs::STOPPED }.into()));
            }
            JobReading::Absent(_) if !is_active || !self.runs_hook(hook.name) => {
                self.plan.status.hook = None;
                return;
            }
            JobReading::Absent(_) | JobReading::Unknown(_) => {}
        }
        match result {
            Some(Ok(())) => hook.state = HookState::Succeeded,
            Some(Err(why)) => {
                hook.state = HookState::Failed;
                hook.message = text::cut(&text::printable(&why), text::EXPLANATION_BYTES).into();
            }
            None => self.plan.wake_by(Some(now.plus_seconds(POLL_SECONDS))),
        }
        if hook.name == HookPoint::BeforeBatch && hook.state != HookState::Starting {
            let told = self.members.recorded(&self.told(&hook));
            self.plan.status.record.prepared_pods = told.into_iter().map(|pod| pod.uid).collect();
        }
        self.plan.status.hook = Some(hook);
    }

    /// The positions of the pods that a beforeBatch hook was told of, and that do not serve.
    pub(super) fn drained(&self) -> Vec<u32> {
        let prepared = &self.status().record.prepared_pods;
        let unready = self.members.pods.iter().filter(|(_, pod)| pod.is_unready());
        let drained =
            unready.filter(|(_, pod)| pod.uid().is_some_and(|uid| prepared.contains(&uid)));
        drained.map(|(index, _)| *index).collect()
    }

    /// The same pods, for a message.
    pub(super) fn left_drained(&self) -> Option<PodList> {
        let drained = self.drained();
        (!drained.is_empty()).then(|| PodList::described(self.members, &drained))
    }

    pub(super) fn hook_failure(&self) -> Option<Cause> {
        let HookStatus { name, job, state, message, .. } = self.status().hook.as_ref()?;
        if *state != HookState::Failed || !self.runs_hook(*name) {
            return None;
        }
        let message = format!("the Job {job} of the {name} hook {}", message.trim_end_matches('.'));
        Some(Cause::new(Reason::HookFailed, message))
    }

    /// How many pods may be released now that the plugin and the host allow `next`. It is never a
    /// pod that the hook was not told of.
    pub(super) fn run_before_hook(&mut self, next: u32) -> Result<u32, Waiting> {
        let point = HookPoint::BeforeBatch;
        if !self.runs_hook(point) {
            return Ok(next);
        }
        if let Some(hook) = self.hook(point) {
            if hook.state != HookState::Succeeded {
                return Err(self.await_job(hook.clone()));
            }
            let prepared = next.min(hook.target.unsigned_abs());
            // Scaling may have put other pods next in line.
            let going = self.method.pods_to_release(self, prepared);
            let is_told = going.ordinals.iter().all(|ordinal| hook.ordinals.contains(ordinal))
                && going.pods.iter().all(|pod| hook.pods.contains(pod));
            if prepared > self.status().allowance() && is_told {
                return Ok(prepared);
            }
        }
        let going = self.method.pods_to_release(self, next);
        if going.is_empty() {
            return Ok(next);
        }
        Err(self.name_job(point, next, going))
    }

    /// Runs the hook for the batch that has arrived. None once that needs nothing more.
    pub(super) fn run_after_hook(&mut self) -> Option<Waiting> {
        let point = HookPoint::AfterBatch;
        let arrived = self.method.owed_to_hook(self);
        if arrived.is_empty() {
            return None;
        }
        match self.hook(point) {
            None => Some(self.name_job(point, self.status().allowance(), arrived)),
            Some(hook) if hook.state != HookState::Succeeded => Some(self.await_job(hook.clone())),
            Some(_) => {
                self.forget_after_hook();
                None
            }
        }
    }

    /// Notes that the latest batch owes its afterBatch hook nothing more.
    pub(super) fn forget_after_hook(&mut self) {
        let record = &mut self.plan.status.record;
        record.batch_ordinals.clear();
        record.owes_hook = false;
    }

    /// The positions of the pods that a hook is told of, as far as they exist.
    pub(super) fn told(&self, hook: &HookStatus) -> Vec<u32> {
        let members = self.members;
        let by_ordinal = hook.ordinals.iter().filter_map(|it| Some(members.at_ordinal(*it)?.0));
        let by_place = hook.pods.iter().filter_map(|pod| members.position_of(pod));
        by_ordinal.chain(by_place).filter(|index| members.pods.contains_key(index)).collect()
    }

    fn name_job(&mut self, point: HookPoint, target: u32, told: HookPods) -> Waiting {
        let status = &mut self.plan.status;
        let run = status.record.hook_runs.unwrap_or(0).saturating_add(1);
        status.record.hook_runs = Some(run);
        let hook = HookStatus {
            name: point,
            job: jobs::name(self.rollout, self.members.set.update_revision(), point, run),
            batch: advance::batch_reaching(status, target),
            target: target.cast_signed(),
            ordinals: told.ordinals,
            pods: told.pods,
            ..HookStatus::default()
        };
        let waiting = self.running(&hook);
        self.plan.status.hook = Some(hook);
        self.plan.wake_by(Some(self.members.now));
        waiting
    }

    /// Waits for the hook's Job, and creates it if it is not there yet.
    fn await_job(&mut self, mut hook: HookStatus) -> Waiting {
        let revision = self.members.set.update_revision();
        let creation = match &self.readings.job {
            None | Some(JobReading::Found(_)) => return self.running(&hook),
            Some(JobReading::Absent(Ok(cron_job))) => {
                jobs::create(self.rollout, revision, &hook, cron_job)
            }
            Some(JobReading::Absent(Err(cause)) | JobReading::Unknown(cause)) => Err(cause.clone()),
        };
        match creation {
            Ok(effect) => {
                let waiting = self.running(&hook);
                // Draining a pod is part of its release, which a freeze forbids.
                self.plan.follows_plugin |= hook.name == HookPoint::BeforeBatch;
                hook.state = HookState::Running;
                hook.started_at = Some(time::time(self.members.now));
                (self.plan.job, self.plan.status.hook) = (Some(effect), Some(hook));
                waiting
            }
            Err(cause) => {
                let mut message = format!("the {} hook cannot run: {}", hook.name, cause.message);
                if cause.message.contains("the RBAC rule to add") {
                    message += ". The chart's value rbac.hooks grants it";
                }
                (Health::Stalled, Cause::new(Reason::HookUnavailable, message))
            }
        }
    }

    fn running(&self, hook: &HookStatus) -> Waiting {
        let pods = PodList::at(self.members, &self.told(hook));
        let message = format!(
            "batch {} of {}: waiting for the Job {}, the {} hook of {pods}{}",
            hook.batch + 1,
            self.status().targets.len(),
            hook.job,
            hook.name,
            self.irreversibility(),
        );
        (Health::Reconciling, Cause::new(Reason::RunningHook, message))
    }
}
