//! Applying one manifest: whether it needs a write, which write, and what the reply means.

use std::sync::Arc;

use kube_core::{ApiResource, DynamicObject, ResourceExt};
use serde_json::Value;
use trimtab_api::{
    Reason, StorageDriver,
    driver::{Installed, Phase},
};

use super::{
    INSTALLED, REPLACES, entry,
    manifests::{Manifest, Stage},
};
use crate::{
    Cause, Effect,
    accounts::{self, Account},
    effect::{Change, EffectError, EffectResult, Expect, Target},
    fingerprint::{self, Recipe},
    hash, inventory,
    json::{self, items},
};

/// What the API server says of a field that cannot be updated. It has no code for that.
const IMMUTABLE_PHRASES: [&str; 3] = ["immutable", "cannot change", "are forbidden"];

/// What every apply of one pass depends on, besides its own manifest.
#[derive(Debug)]
pub struct ApplyInputs<'a> {
    pub driver: &'a StorageDriver,
    /// Every StorageDriver, as the watch has them.
    pub all_drivers: &'a [Arc<StorageDriver>],
    /// The workloads that have left the manifests, as the value of [`REPLACES`].
    pub replaced_workloads: String,
    /// The accounts that pods of an earlier version of the manifests may still run as.
    pub old_accounts: Vec<Account>,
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
    /// It is a CRD that is applied, and whose kind is not served yet.
    NotEstablished,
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
}

/// A server-side apply, and the read that it was planned from.
#[derive(Debug)]
pub struct PlannedApply {
    pub effect: Effect,
    /// Whether the object's entry has changed, and has to be saved before the write.
    pub must_save_first: bool,
    live: Option<DynamicObject>,
    is_foreign: bool,
}

impl PlannedApply {
    /// Whether someone else created the object after it was read, such as a driver that shares it.
    pub fn lost_race(&self, result: &EffectResult) -> bool {
        self.live.is_none() && result.as_ref().is_err_and(|error| error.code() == Some(409))
    }
}

impl<'a> WantedObject<'a> {
    pub(super) fn new(
        inputs: &'a ApplyInputs<'a>,
        manifest: &'a Manifest,
        kind: &ServedKind,
        entry: Installed,
    ) -> Self {
        let namespace = if kind.is_namespaced { Some(manifest.namespace()) } else { None };
        let target = Target::new(&kind.resource, namespace, manifest.name());
        let is_outranked = is_outranked(inputs, &entry);
        let recipe = recipe(inputs, manifest, &entry, is_outranked);

        let mut progress = ObjectProgress::Pending;
        if let Some(watched) = &kind.watched
            && let Some(fingerprint) = fingerprint::kept_fingerprint(watched)
            && inventory::is_up_to_date(entry.applied.as_deref(), &recipe, fingerprint)
        {
            progress = progress_of(manifest, watched);
        }
        Self { manifest, entry, target, progress, inputs, recipe, is_outranked }
    }

    pub fn is_pending(&self) -> bool {
        self.progress == ObjectProgress::Pending
    }

    /// The write that is needed, given what a read of the object gave. With None, the object's
    /// progress is settled. The read comes first because an apply that succeeds proves nothing about
    /// who owned the object.
    pub fn settle_or_plan(
        &mut self,
        read: Result<Option<DynamicObject>, Cause>,
    ) -> Option<PlannedApply> {
        let live = match read {
            Ok(live) => live,
            Err(cause) => {
                self.progress = ObjectProgress::Failed(cause);
                return None;
            }
        };
        let mut is_foreign = false;
        if let Some(live) = &live {
            let applied = self.entry.applied.as_deref();
            if inventory::is_up_to_date(applied, &self.recipe, &fingerprint::fingerprint(live)) {
                self.progress = progress_of(self.manifest, live);
                return None;
            }
            let is_recorded = live.uid() == self.entry.uid && !self.entry.foreign;
            let is_ours = is_recorded || entry::has_our_mark(&live.metadata);
            is_foreign = !is_ours && !self.inputs.driver.spec.adopt;
        }
        if is_foreign && self.manifest.stage() == Stage::Registration {
            let message = format!("{} belongs to another installer", entry::describe(&self.entry));
            self.progress = ObjectProgress::Failed(Cause::new(Reason::ForeignDriver, message));
            return None;
        }

        let must_save_first = !is_foreign && self.forget_uid_unless_of(live.as_ref());
        let expect = match &live {
            Some(live) => Expect::Uid(live.uid().unwrap_or_default()),
            None => Expect::Absent,
        };
        let object = self.body(live.as_ref(), is_foreign);
        let change = Change::Apply { object, expect, force: !self.is_outranked };
        let manager = format!("trimtab-driver-{}", hash::short(&self.inputs.driver.name_any(), 12));
        let effect = Effect::new(self.target.clone(), change)
            .in_cluster(self.manifest.secret.as_deref())
            .managed_by(manager);
        Some(PlannedApply { effect, must_save_first, live, is_foreign })
    }

    /// Takes in what came of the write.
    pub fn record_result(&mut self, apply: PlannedApply, result: EffectResult) {
        let object = match (result, apply.live) {
            (Ok(done), _) => done.written,
            // The fields are another driver's, which has its way.
            (Err(error), Some(live)) if self.is_outranked && error.code() == Some(409) => {
                Some(live)
            }
            (Err(error), _) => {
                self.progress = ObjectProgress::Failed(self.refusal(&error));
                return;
            }
        };
        if let Some(object) = object {
            self.entry.uid = object.uid();
            self.entry.foreign = apply.is_foreign;
            self.entry.applied = Some(self.recipe.stamp(&fingerprint::fingerprint(&object)));
            self.progress = progress_of(self.manifest, &object);
        }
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

    fn body(&self, live: Option<&DynamicObject>, is_foreign: bool) -> Value {
        let mut object = self.manifest.object.clone();
        if self.target.namespace.is_none() {
            json::remove(&mut object, "/metadata/namespace");
        }
        if !is_foreign {
            object["metadata"]["annotations"][INSTALLED] = "true".into();
        }
        if let Some(live) = live
            && accounts::is_binding(&self.entry.object)
        {
            keep_old_subjects(&mut object, live, &self.inputs.old_accounts);
        }
        // A workload that is only created again replaces nothing.
        let was_never_written = self.entry.uid.is_none() && self.entry.applied.is_none();
        let is_new_workload = was_never_written && entry::is_workload(&self.entry);
        let replaces = match live {
            Some(live) => live.annotations().get(REPLACES).map_or("", String::as_str),
            None if is_new_workload => &self.inputs.replaced_workloads,
            None => "",
        };
        if !replaces.is_empty() && object["metadata"]["annotations"][REPLACES].is_null() {
            object["metadata"]["annotations"][REPLACES] = replaces.into();
        }
        object
    }

    fn refusal(&self, error: &EffectError) -> Cause {
        let doing = format!("apply {} ({})", entry::describe(&self.entry), self.manifest.origin);
        let (cause, reply) = (error.cause(&doing), error.to_string());
        if error.code() == Some(422) && IMMUTABLE_PHRASES.iter().any(|words| reply.contains(words))
        {
            let message = format!("{}. Delete the object, and it is created anew", cause.message);
            return Cause::new(Reason::ImmutableField, message);
        }
        cause
    }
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

/// After a rename or a move to another namespace, the pods that still serve run as the old account.
/// It stays in its bindings until they are gone.
fn keep_old_subjects(binding: &mut Value, live: &DynamicObject, old_accounts: &[Account]) {
    let account = |subject: &Value| Account::of_subject(live, subject);
    let mut subjects: Vec<Value> = items(&binding["subjects"]).cloned().collect();
    let written = subjects.len();
    for subject in items(&live.data["subjects"]) {
        if account(subject).is_some_and(|old| old_accounts.contains(&old))
            && !subjects.iter().any(|new| account(new) == account(subject))
        {
            subjects.push(subject.clone());
        }
    }
    if subjects.len() > written {
        binding["subjects"] = subjects.into();
    }
}

fn progress_of(manifest: &Manifest, live: &DynamicObject) -> ObjectProgress {
    let is_established = json::has_condition(&live.data["status"], "Established", "True");
    if manifest.kind() == "CustomResourceDefinition" && !is_established {
        ObjectProgress::NotEstablished
    } else {
        ObjectProgress::Applied
    }
}
