//! The steps for a Job, or a hook's pod, which runs once for each version of its manifest.
//!
//! A Job is created without its `ttlSecondsAfterFinished`, and gets that once its outcome is on record.
//! So however long the host is down, it can tell a Job that has run from one that it never created.

use kube_core::{DynamicObject, ResourceExt};
use serde_json::json;
use trimtab_api::{Reason, driver::Installed};

use super::{ObjectProgress, PlannedStep, Purpose, WantedObject, is_immutable};
use crate::{
    Cause,
    driver::{
        RETRY, entry,
        stamp::{RunState, Stamp},
    },
    effect::{Change, Dependents, EffectError, Version},
    jobs, json,
};

/// The annotation that says which version of its manifest a Job runs.
const VERSION: &str = "trimtab.dev/run";
const TTL: &str = "/spec/ttlSecondsAfterFinished";

/// What the status says of an entry whose run has failed.
pub fn failure(entry: &Installed) -> Option<Cause> {
    let Some(Stamp::Run { state: RunState::Failed(_), .. }) = Stamp::of(entry) else { return None };
    let message = format!(
        "it failed, or was deleted before it ended; to run it again, change its manifest or give the \
         driver's annotation {RETRY} a new value"
    );
    Some(Cause::new(Reason::JobFailed, message))
}

impl WantedObject<'_> {
    pub(super) fn settle_run_by_watch(&mut self, watched: Option<&DynamicObject>) {
        // A release that kept no such record has created it.
        if matches!(self.stamp(), Some(Stamp::Applied { .. })) {
            self.set_run_state(RunState::Done);
        }
        let watched = watched.filter(|watched| watched.uid() == self.entry.uid);
        let is_as_recorded = match self.run_state() {
            None => false,
            Some(RunState::Started) => watched.is_some_and(|it| has_succeeded(it).is_none()),
            Some(_) => !watched.is_some_and(|it| self.lacks_ttl(it)),
        };
        if is_as_recorded {
            self.progress = self.progress_of_run();
        }
    }

    pub(super) fn plan_run(&mut self, live: Option<DynamicObject>) -> Option<PlannedStep> {
        if self.run_state().is_some() {
            return self.follow_run(live.filter(|live| live.uid() == self.entry.uid));
        }
        let Some(live) = live else { return Some(self.start_step(None)) };
        if live.metadata.deletion_timestamp.is_some() {
            let message = format!("waiting for the old {} to go", entry::describe(&self.entry));
            return self.settle(ObjectProgress::Awaited(Cause::new(Reason::Installing, message)));
        }
        if self.is_this_run(&live) {
            (self.entry.foreign, self.entry.uid) = (self.is_foreign(Some(&live)), live.uid());
            self.record_start();
            return self.follow_run(Some(live));
        }
        // Another installer's Job may well have the same manifest, which only an apply can tell.
        let is_old_run = self.stamp().is_some() || live.annotations().contains_key(VERSION);
        if !self.is_foreign(Some(&live)) && (is_old_run || self.has_met(is_immutable)) {
            let uid = live.uid().unwrap_or_default();
            let dependents = Dependents::DetachDataOrOrphan { forbidden: None };
            return Some(self.step(
                Purpose::DeleteOldRun,
                Change::Delete { uid, dependents },
                Some(live),
            ));
        }
        Some(self.start_step(Some(live)))
    }

    /// Whether a Job that is not on record is the one to run: the host was killed just after creating
    /// it, or another driver shares it.
    pub(super) fn is_this_run(&self, live: &DynamicObject) -> bool {
        let has_this_version = live.annotations().get(VERSION) == Some(&self.manifest.digest);
        let is_recorded = self.stamp().is_some() && live.uid() == self.entry.uid;
        !is_recorded && (has_this_version || self.manifest.is_create_only)
    }

    /// Whether the refused step found a Job of another manifest, which the next step deletes.
    pub(super) fn may_replace(&self, step: &PlannedStep, error: &EffectError) -> bool {
        is_immutable(error) && step.live.is_some() && !self.is_foreign(step.live.as_ref())
    }

    fn start_step(&mut self, live: Option<DynamicObject>) -> PlannedStep {
        let mut body = self.body(live.as_ref());
        body["metadata"]["annotations"][VERSION] = self.manifest.digest.as_str().into();
        json::remove(&mut body, TTL);
        self.apply_step(body, live)
    }

    pub(super) fn record_start(&mut self) {
        self.set_run_state(RunState::Started);
    }

    /// `live` is the Job that is on record, if that still exists.
    fn follow_run(&mut self, live: Option<DynamicObject>) -> Option<PlannedStep> {
        if self.run_state() == Some(RunState::Started) {
            // Only a hook holds anything back, so only its end has to be seen.
            let unseen = Some(self.manifest.hook.is_none());
            match live.as_ref().map_or(unseen, has_succeeded) {
                Some(true) => self.set_run_state(RunState::Done),
                Some(false) => {
                    self.set_run_state(RunState::Failed(self.inputs.retry_digest.clone()))
                }
                None => return self.settle(self.progress_of_run()),
            }
        }
        let has_tried = self.steps.contains(&(Purpose::StartTtl, None));
        let Some(live) = live.filter(|live| self.lacks_ttl(live) && !has_tried) else {
            return self.settle(self.progress_of_run());
        };
        let patch = json!({"spec": {"ttlSecondsAfterFinished": self.manifest.object.pointer(TTL)}});
        let change = Change::Patch { patch, version: Version::of(&live.metadata) };
        Some(PlannedStep {
            must_save_first: true,
            ..self.step(Purpose::StartTtl, change, Some(live))
        })
    }

    fn lacks_ttl(&self, job: &DynamicObject) -> bool {
        let wanted = self.manifest.object.pointer(TTL).is_some_and(|ttl| !ttl.is_null());
        wanted && job.data.pointer(TTL).is_none() && job.annotations().contains_key(VERSION)
    }

    /// How the run of the present manifest stands. None if it is due.
    pub(super) fn run_state(&self) -> Option<RunState> {
        let Some(Stamp::Run { version, state }) = self.stamp() else { return None };
        let is_retried =
            matches!(&state, RunState::Failed(then) if *then != self.inputs.retry_digest);
        let is_outdated = version != self.manifest.digest && !self.manifest.is_create_only;
        if is_retried || is_outdated { None } else { Some(state) }
    }

    fn set_run_state(&mut self, state: RunState) {
        self.entry.applied =
            Some(Stamp::Run { version: self.manifest.digest.clone(), state }.to_string());
    }

    fn progress_of_run(&self) -> ObjectProgress {
        if self.manifest.hook.is_none() {
            return ObjectProgress::Applied;
        }
        if self.run_state() == Some(RunState::Started) {
            let message = format!("waiting for the hook {} to end", entry::describe(&self.entry));
            return ObjectProgress::Awaited(Cause::new(Reason::RunningHook, message));
        }
        let Some(failure) = failure(&self.entry) else { return ObjectProgress::Applied };
        let message = format!("the hook {}: {failure}", entry::describe(&self.entry));
        ObjectProgress::Failed(Cause::new(Reason::HookFailed, message))
    }
}

/// None while the Job or the pod runs.
fn has_succeeded(run: &DynamicObject) -> Option<bool> {
    let status = &run.data["status"];
    match json::str_or_empty(&status["phase"]) {
        "Succeeded" => Some(true),
        "Failed" => Some(false),
        _ => jobs::outcome(status).map(|outcome| outcome.is_ok()),
    }
}
