//! Making a dormant copy again, when a field has changed that cannot be changed in place.
//!
//! The old copy may be the only one, so it is deleted only once the standby would take the new one,
//! and has it in a [record](crate::standby::replacement) that the saved inventory names.

use kube_core::DynamicObject;
use serde_json::Value;
use trimtab_api::Reason;

use super::{
    Slot, SyncPlan,
    copy::{conflict, create},
};
use crate::{
    Cause, Effect,
    effect::{Change, Dependents, EffectError, UnknownFields, Version},
    inventory::Entry as _,
    json::remove,
    object,
    standby::{
        forms::Wanted,
        inventory::{Entry, Form},
        is_labelled, portable, replacement,
    },
};

/// How Kubernetes words it, for one kind or another.
const IMMUTABLE: [&str; 5] = [
    "immutable",
    "updates to statefulset spec for fields other than",
    "cannot change roleRef",
    "may not change once set",
    "may not be changed",
];

/// The steps, in their order. The inventory is saved before `delete`.
#[derive(Debug)]
pub struct Recreation {
    /// To be sent as a dry run, whose result is for [`Recreation::check_trial`].
    pub trial: Effect,
    pub record: Effect,
    pub delete: Effect,
    pub create: Effect,
    old_uid: String,
    digest: String,
}

impl Recreation {
    /// The API server looks at the name last, so if that is all that it objects to, the object is valid.
    pub fn check_trial<T>(result: Result<T, EffectError>) -> Result<(), EffectError> {
        match result {
            Ok(_) | Err(EffectError::AlreadyExists { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Wanted {
    /// Whether the copy should be made again, now that an update has failed with `error`. To delete a
    /// custom resource could set its operator to work, and a policy's denial is not to be evaded.
    pub fn is_blocked_by_immutability(&self, error: &EffectError) -> bool {
        let message = error.to_string();
        object::is_built_in(&self.entry.identity.group)
            && matches!(self.entry.form, Form::Copied | Form::Suspended)
            && error.code() == Some(422)
            && !message.contains("denied")
            && IMMUTABLE.iter().any(|words| message.contains(words))
    }

    /// Whether an update would go through and yet leave a Service without the address it should have.
    pub fn would_stay_headless(&self, slot: &Slot) -> bool {
        let Some((body, live)) = self.body.as_ref().zip(slot.occupant.as_ref()) else {
            return false;
        };
        self.entry.identity.is("", "Service")
            && self.entry.form != Form::Stashed
            && live.is_headless
            && body["spec"]["clusterIP"] != "None"
            && body["spec"]["type"] != "ExternalName"
    }
}

impl SyncPlan {
    /// Plans to replace what is in `slot`, which [`Self::plan_copy`] has found to be ours.
    pub fn plan_recreation(
        &self,
        wanted: &Wanted,
        slot: Slot,
        record_slot: Slot,
    ) -> Result<Recreation, Cause> {
        let (Some(body), Some(old)) = (&wanted.body, slot.occupant) else {
            return Err(Cause::new(Reason::WriteFailed, "there is no copy to make again"));
        };
        let (record, digest) = replacement::record(&wanted.entry, body, &self.owner);
        let unknown_fields = UnknownFields::Drop;
        let record = match record_slot.occupant {
            None => Change::Create { object: record, unknown_fields },
            Some(live) if is_labelled(&live.metadata, &self.owner) => {
                let object = portable::replacing(&record, &live.metadata);
                Change::Replace { object, version: Version::of(&live.metadata), unknown_fields }
            }
            Some(_) => return Err(conflict(&format!("a {}", record_slot.target))),
        };

        let old_uid = old.metadata.uid.unwrap_or_default();
        let delete = Change::Delete { uid: old_uid.clone(), dependents: Dependents::DetachData };
        let trial = Change::Create { object: without_node_ports(body), unknown_fields };
        Ok(Recreation {
            trial: Effect::new(slot.target.clone(), trial),
            record: Effect::new(record_slot.target, record),
            delete: Effect::new(slot.target.clone(), delete),
            create: create(slot.target, body),
            old_uid,
            digest,
        })
    }

    /// Takes note that the record has been written. From then on the standby has the change.
    pub fn record_replacement(&mut self, wanted: &Wanted, recreation: &Recreation) {
        // No object has an empty fingerprint, so the next sync still tries to finish the job.
        let applied = wanted.recipe.as_ref().map(|recipe| recipe.stamp(""));
        let Some(entry) = self.entries.get_mut(&wanted.entry.key()) else { return };
        entry.replacement = Some(recreation.digest.clone());
        entry.uid = Some(recreation.old_uid.clone());
        entry.applied = applied;
        entry.pending = false;
        entry.stale = None;
    }

    /// Whether the entry names a record, which is to be deleted once its copy is written or pruned.
    pub fn has_replacement(&self, entry: &Entry) -> bool {
        self.entries.get(&entry.key()).is_some_and(|entry| entry.replacement.is_some())
    }

    /// The delete of the record in `slot`. `just_written` is the record, if this sync wrote it.
    pub fn plan_discard_replacement(
        &self,
        slot: Slot,
        just_written: Option<DynamicObject>,
    ) -> Option<Effect> {
        let record = just_written.map(|it| it.metadata).or(slot.occupant.map(|it| it.metadata))?;
        if !is_labelled(&record, &self.owner) {
            return None;
        }
        let delete = Change::Delete { uid: record.uid?, dependents: Dependents::NotChecked };
        Some(Effect::new(slot.target, delete))
    }

    pub fn record_replacement_discarded(&mut self, entry: &Entry) {
        if let Some(entry) = self.entries.get_mut(&entry.key()) {
            entry.replacement = None;
        }
    }
}

/// The old Service still holds these ports during the trial.
fn without_node_ports(body: &Value) -> Value {
    let mut body = body.clone();
    remove(&mut body, "/spec/healthCheckNodePort");
    for port in body.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten()
    {
        remove(port, "/nodePort");
    }
    body
}
