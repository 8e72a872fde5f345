//! Applying one manifest: whether it needs a write, which write, and what the reply means.
//!
//! An object may take several steps, and is read again before each.
//!
//! | File | Job |
//! |---|---|
//! | `lasting.rs` | the steps for an object that is kept as its manifest says |
//! | `run_once.rs` | the steps for a Job |
//! | `body.rs` | what is sent for a manifest |
//! | `ownership.rs`, `defaults.rs` | which fields the host takes over, so that an apply removes them |
//! | `merge.rs` | an apply that is worked out here, where the API server cannot do it |
//! | `changes.rs`, `preview.rs` | what a write would change |

mod body;
pub mod changes;
mod defaults;
mod lasting;
mod merge;
mod ownership;
pub mod preview;
pub(super) mod run_once;

use std::sync::Arc;

use kube_core::{ApiResource, DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_api::{
    Reason, StorageDriver,
    driver::{Installed, Phase},
};

use super::{entry, manifests::Manifest, stamp::Stamp};
use crate::{
    Cause, Effect,
    accounts::{self, Account},
    effect::{Change, EffectError, EffectResult, Expect, Target, UnknownFields},
    fingerprint::Recipe,
    hash,
};

/// What the API server says of a field that cannot be updated. It has no code for that.
const IMMUTABLE_PHRASES: [&str; 4] =
    ["immutable", "cannot change", "are forbidden", "may not change"];
/// How many steps one object gets in a pass. It needs more only while someone else keeps writing it.
const MOST_STEPS: usize = 8;

/// What every apply of one pass depends on, besides its own manifest.
#[derive(Debug)]
pub struct ApplyInputs<'a> {
    pub driver: &'a StorageDriver,
    /// Every StorageDriver, as the watch has them.
    pub all_drivers: &'a [Arc<StorageDriver>],
    /// The workloads that have left the manifests, as the value of [`super::REPLACES`].
    pub replaced_workloads: String,
    /// The accounts that pods of an earlier version of the manifests may still run as.
    pub old_accounts: Vec<Account>,
    /// The UID of a CSIDriver that the driver's own pods have created.
    pub self_registered: Option<String>,
    /// The digests of all the manifests, of the hooks among them, and of [`super::RETRY`].
    pub manifests_digest: String,
    pub hooks_digest: String,
    pub retry_digest: String,
}

/// What is known of a manifest's kind and object without reading the object.
#[derive(Clone, Debug)]
pub struct ServedKind {
    pub resource: ApiResource,
    pub is_namespaced: bool,
    /// The object as its watch has it, which is trimmed and may be behind.
    pub watched: Option<Arc<DynamicObject>>,
}

/// How far one object has come in this pass.
#[derive(Clone, Debug, PartialEq)]
pub enum ObjectProgress {
    /// No watch shows it as it was left, so it has to be read and maybe written.
    Pending,
    Applied,
    /// Later stages have to wait for it, as for a CRD that is not established or a hook that runs.
    Awaited(Cause),
    Failed(Cause),
}

/// A manifest whose kind is served, with its entry for the inventory.
#[derive(Debug)]
pub struct WantedObject<'a> {
    pub manifest: &'a Manifest,
    pub entry: Installed,
    pub target: Target,
    pub progress: ObjectProgress,
    inputs: &'a ApplyInputs<'a>,
    recipe: Recipe,
    /// Whether another driver has its way where the two disagree about the object.
    is_outranked: bool,
    /// The steps of this pass so far, each with its error if it had one.
    steps: Vec<(Purpose, Option<EffectError>)>,
}

/// One request for an object, and the read that it was planned from.
#[derive(Debug)]
pub struct PlannedStep {
    pub effect: Effect,
    /// Whether the object's entry has changed, and has to be saved before the write.
    pub must_save_first: bool,
    purpose: Purpose,
    live: Option<DynamicObject>,
}

/// What a step is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    /// Makes the object what its manifest says.
    Apply,
    /// Takes over fields that the next apply is to remove.
    TakeOver,
    /// Finds out what an apply would remove after that.
    Examine,
    /// Deletes the Job of an earlier manifest.
    DeleteOldRun,
    /// Lets Kubernetes clean up a Job whose outcome is on record.
    StartTtl,
}

impl PlannedStep {
    pub fn is_dry_run(&self) -> bool {
        self.purpose == Purpose::Examine
    }
}

impl<'a> WantedObject<'a> {
    pub fn new(
        inputs: &'a ApplyInputs<'a>,
        manifest: &'a Manifest,
        kind: &ServedKind,
        entry: Installed,
    ) -> Self {
        let namespace = if kind.is_namespaced { Some(manifest.namespace()) } else { None };
        let target = Target::new(&kind.resource, namespace, manifest.name());
        let is_outranked = is_outranked(inputs, &entry);
        let recipe = recipe(inputs, manifest, &entry, is_outranked);
        let (progress, steps) = (ObjectProgress::Pending, Vec::new());
        let mut object =
            Self { manifest, entry, target, progress, inputs, recipe, is_outranked, steps };
        if manifest.runs_once() {
            object.settle_run_by_watch(kind.watched.as_deref());
        } else {
            object.settle_by_watch(kind.watched.as_deref());
        }
        object
    }

    pub fn is_pending(&self) -> bool {
        self.progress == ObjectProgress::Pending
    }

    /// The next step, given what a read of the object gave. With None, the object's progress is
    /// settled. The read comes first because an apply that succeeds proves nothing about who owned the
    /// object. It must have the object's `managedFields`.
    pub fn settle_or_plan(
        &mut self,
        read: Result<Option<DynamicObject>, Cause>,
    ) -> Option<PlannedStep> {
        let live = match read {
            Ok(_) if self.steps.len() >= MOST_STEPS => {
                let message = format!("{} keeps changing", entry::describe(&self.entry));
                return self.settle(ObjectProgress::Failed(Cause::new(Reason::ApiError, message)));
            }
            Ok(live) => live,
            Err(cause) => return self.settle(ObjectProgress::Failed(cause)),
        };
        if self.manifest.runs_once() { self.plan_run(live) } else { self.plan_lasting(live) }
    }

    /// Takes in what came of a step. While the object [is pending](Self::is_pending), it needs another.
    pub fn record_result(&mut self, step: PlannedStep, result: EffectResult) {
        let may_try_again = match &result {
            Ok(_) => false,
            // Someone else wrote it after it was read, such as a driver that shares it.
            Err(error) if error.is_stale() => self.steps.len() < MOST_STEPS / 2,
            Err(error) if is_unfit_for_apply(error) => !self.has_met(is_unfit_for_apply),
            Err(error) => self.manifest.runs_once() && self.may_replace(&step, error),
        };
        self.steps.push((step.purpose, result.as_ref().err().cloned()));
        let written = match (result, &step.live) {
            (Ok(done), _) => done.written,
            // The fields are another driver's, which has its way.
            (Err(error), Some(live))
                if self.is_outranked
                    && step.purpose == Purpose::Apply
                    && (error.code() == Some(409) || is_unfit_for_apply(&error)) =>
            {
                Some(live.clone())
            }
            (Err(_), _) if may_try_again => None,
            (Err(error), _) if step.is_dry_run() && !error.is_transient() => {
                return self.record_examination(&step, None);
            }
            (Err(error), _) => {
                let cause = self.refusal(&error, self.is_foreign(step.live.as_ref()));
                self.progress = ObjectProgress::Failed(cause);
                return;
            }
        };
        let Some(written) = written else { return };
        match step.purpose {
            Purpose::Apply => {
                self.entry.foreign = self.is_foreign(step.live.as_ref());
                self.entry.uid = written.uid();
                if self.manifest.runs_once() {
                    self.record_start();
                } else {
                    self.record_apply(&step, &written);
                }
            }
            Purpose::Examine => self.record_examination(&step, Some(&written)),
            Purpose::TakeOver | Purpose::DeleteOldRun | Purpose::StartTtl => {}
        }
    }

    fn settle(&mut self, progress: ObjectProgress) -> Option<PlannedStep> {
        self.progress = progress;
        None
    }

    fn has_met(&self, is_such: impl Fn(&EffectError) -> bool) -> bool {
        self.steps.iter().filter_map(|(_, error)| error.as_ref()).any(is_such)
    }

    fn stamp(&self) -> Option<Stamp> {
        Stamp::of(&self.entry)
    }

    /// Whether `live` was there before and is not adopted.
    fn is_foreign(&self, live: Option<&DynamicObject>) -> bool {
        let Some(live) = live else { return false };
        let is_recorded = live.uid() == self.entry.uid && !self.entry.foreign;
        let is_self_registered = live.uid().is_some() && live.uid() == self.inputs.self_registered;
        let is_ours = is_recorded || is_self_registered || entry::has_our_mark(&live.metadata);
        !is_ours && !self.inputs.driver.spec.adopt
    }

    /// Each driver writes under a name of its own.
    fn manager(&self) -> String {
        format!("trimtab-driver-{}", hash::short(&self.inputs.driver.name_any(), 12))
    }

    fn effect(&self, change: Change) -> Effect {
        let effect = Effect::new(self.target.clone(), change);
        effect.in_cluster(self.manifest.secret.as_deref()).managed_by(self.manager())
    }

    fn step(&self, purpose: Purpose, change: Change, live: Option<DynamicObject>) -> PlannedStep {
        PlannedStep { effect: self.effect(change), must_save_first: false, purpose, live }
    }

    /// The write of `object` over `live`. It is a server-side apply unless the API server cannot do that.
    fn apply_step(&mut self, object: Value, live: Option<DynamicObject>) -> PlannedStep {
        let force = !self.is_outranked;
        let change = match (&live, self.has_met(is_unfit_for_apply)) {
            (Some(live), false) => {
                Change::Apply { object, expect: Expect::Uid(live.uid().unwrap_or_default()), force }
            }
            (None, false) => Change::Apply { object, expect: Expect::Absent, force },
            (Some(live), true) => self.merge(live, &object, self.reach(live)),
            (None, true) => Change::Create { object, unknown_fields: UnknownFields::Refuse },
        };
        let must_save_first =
            !self.is_foreign(live.as_ref()) && self.forget_uid_unless_of(live.as_ref());
        PlannedStep { must_save_first, ..self.step(Purpose::Apply, change, live) }
    }

    /// Drops the UID of an object that has been deleted or replaced, and returns whether it did. If
    /// that UID were still on record when the host is killed after its write, a removal would take the
    /// new object for someone else's.
    fn forget_uid_unless_of(&mut self, live: Option<&DynamicObject>) -> bool {
        if self.entry.uid.is_none() || self.entry.uid == live.and_then(ResourceExt::uid) {
            return false;
        }
        self.entry.uid = None;
        self.entry.foreign = false;
        true
    }

    fn refusal(&self, error: &EffectError, is_foreign: bool) -> Cause {
        let doing = format!("apply {} ({})", entry::describe(&self.entry), self.manifest.origin);
        let cause = error.cause(&doing);
        if is_immutable(error) {
            let message = format!("{}. Delete the object, and it is created anew", cause.message);
            return Cause::new(Reason::ImmutableField, message);
        }
        if error.code() == Some(422) && is_foreign {
            let message =
                format!("{cause}. It keeps its other installer's fields unless spec.adopt is set");
            return Cause::new(cause.reason, message);
        }
        cause
    }
}

fn is_immutable(error: &EffectError) -> bool {
    let reply = error.to_string();
    error.code() == Some(422) && IMMUTABLE_PHRASES.iter().any(|words| reply.contains(words))
}

/// Server-side apply refuses some objects that `kubectl apply` takes, such as one that names a variable
/// twice, or a custom resource in which a chart has left a value blank. A field that does not exist is a mistake for both.
fn is_unfit_for_apply(error: &EffectError) -> bool {
    let reply = error.to_string();
    let is_untyped =
        reply.contains("failed to create typed") && !reply.contains("not declared in schema");
    is_untyped || reply.contains("Invalid value: \"null\"")
}

/// The hash of this text is stored, so any change to it makes every object be applied again.
fn recipe(
    inputs: &ApplyInputs,
    manifest: &Manifest,
    entry: &Installed,
    is_outranked: bool,
) -> Recipe {
    let (uid, adopt) = (&inputs.driver.metadata.uid, inputs.driver.spec.adopt);
    let mut text = format!("{uid:?} {adopt} {is_outranked} {}", manifest.object);
    if accounts::is_binding(&entry.object) && !inputs.old_accounts.is_empty() {
        text += &format!("{:?}", inputs.old_accounts);
    }
    if manifest.is_create_only {
        text += " createOnly";
    }
    // A Job that is to run may need any of the other hooks, so they are all written again.
    if manifest.hook.is_some() {
        text += &format!(" {} {}", inputs.hooks_digest, inputs.retry_digest);
    }
    Recipe::of(&text)
}

/// Where two drivers disagree about a shared object, the one with the lower name has its way.
/// Otherwise each would repair the other's work for ever.
fn is_outranked(inputs: &ApplyInputs, entry: &Installed) -> bool {
    let earlier = inputs.all_drivers.iter();
    let earlier = earlier.filter(|other| other.metadata.name < inputs.driver.metadata.name);
    let mut applying = earlier
        .filter_map(|other| other.status.as_ref())
        .filter(|status| matches!(status.phase, Some(Phase::Installing | Phase::Running)));
    applying.any(|status| status.related_objects.iter().any(|other| other.object == entry.object))
}
