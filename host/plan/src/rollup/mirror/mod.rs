//! Copying a rollup's conditions to its mirrors, and keeping them there.
//!
//! [`MirrorSync`] plans the writes to one mirror, and [`report`] sums up how they all fared.

mod patch;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use kube_core::{DynamicObject, ResourceExt};
use serde_json::{Value, json};
use trimtab_api::{
    Reason, StatusRollup,
    rollup::{Mirror, MirrorStatus, RollupStatus},
};
use trimtab_decision::Timestamp;

use super::{ServedResource, StatusUpdate, conditions_of, remove_condition, status_of};
use crate::{
    Cause,
    effect::{Change, Effect, EffectError, Target, UnknownFields, Version},
};

/// How long to wait before a mirror that is not in sync is tried again.
const RETRY: Duration = Duration::from_secs(10);

/// The object that a mirror names, in either of the two ways that the spec allows.
pub struct MirrorTarget<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> MirrorTarget<'a> {
    pub fn of(mirror: &'a Mirror) -> Self {
        match &mirror.cluster_operator {
            Some(name) => {
                Self { api_version: "config.openshift.io/v1", kind: "ClusterOperator", name }
            }
            None => Self {
                api_version: mirror.api_version.as_deref().unwrap_or_default(),
                kind: mirror.kind.as_deref().unwrap_or_default(),
                name: mirror.name.as_deref().unwrap_or_default(),
            },
        }
    }
}

/// How one mirror fared in a pass.
#[derive(Clone, Debug, PartialEq)]
pub enum SyncState {
    Synced,
    /// Nothing can be said yet: its watch has not listed, or a write met a conflict.
    Pending,
    Failed(Cause),
}

impl SyncState {
    /// The state after a write that did not go through.
    pub fn of_error(error: &EffectError) -> Self {
        if error.code() == Some(409) {
            Self::Pending
        } else {
            Self::Failed(error.cause("write it"))
        }
    }
}

/// Fails if an older rollup among `all` has the same mirror. Two writers of the same conditions would
/// overwrite each other for ever.
pub fn check_not_taken<'a>(
    rollup: &StatusRollup,
    mirror: &Mirror,
    mut all: impl Iterator<Item = &'a StatusRollup>,
) -> Result<(), Cause> {
    let age = |one: &StatusRollup| (one.metadata.creation_timestamp.clone(), one.name_any());
    match all.find(|other| other.spec.mirrors.contains(mirror) && age(other) < age(rollup)) {
        Some(older) => {
            let message = format!("the StatusRollup {} writes there", older.name_any());
            Err(Cause::new(Reason::MirrorTaken, message))
        }
        None => Ok(()),
    }
}

/// Plans the writes that bring one mirror in line with a rollup's status.
pub struct MirrorSync<'a> {
    mirror: &'a Mirror,
    status: &'a RollupStatus,
    /// The condition types that earlier passes wrote there.
    written_types: &'a [String],
}

impl<'a> MirrorSync<'a> {
    pub fn new(mirror: &'a Mirror, status: &'a RollupStatus) -> Self {
        let written_types = match stored_entry(status, mirror) {
            Some(entry) => entry.types.as_slice(),
            None => &[],
        };
        Self { mirror, status, written_types }
    }

    /// The mirror's object, among those of its kind and namespace.
    pub fn find(&self, objects: Vec<Arc<DynamicObject>>) -> Option<Arc<DynamicObject>> {
        let name = MirrorTarget::of(self.mirror).name;
        objects.into_iter().find(|object| object.name_any() == name)
    }

    /// Whether the object needs no write.
    pub fn is_up_to_date(&self, object: &DynamicObject) -> bool {
        self.status_patch(object).is_none()
    }

    /// The write for a mirror that does not exist. Only a ClusterOperator is created, and its status
    /// then takes a [`Self::patch`].
    pub fn create(&self, served: &ServedResource) -> Result<Effect, Cause> {
        let target = self.target(served)?;
        if self.mirror.cluster_operator.is_none() {
            return Err(Cause::new(Reason::NotWritable, "it does not exist"));
        }
        let empty = DynamicObject::new(&target.name, &served.resource).data(json!({"spec": {}}));
        let change = Change::Create { object: json!(empty), unknown_fields: UnknownFields::Drop };
        Ok(Effect::new(target, change))
    }

    /// The write for a mirror that exists.
    pub fn patch(&self, served: &ServedResource, object: &DynamicObject) -> Result<Effect, Cause> {
        let status = self.status_patch(object).unwrap_or_default();
        let version = Version::of(&object.metadata);
        let change = if served.has_status_subresource {
            Change::PatchStatus { status, version }
        } else {
            Change::Patch { patch: json!({"status": status}), version }
        };
        Ok(Effect::new(self.target(served)?, change))
    }

    /// Judges the object as the API server returned it from a patch. The API server silently drops
    /// what a schema does not have, so a write that went through is no proof.
    pub fn after_patch(&self, patched: &DynamicObject) -> SyncState {
        if self.is_up_to_date(patched) {
            return SyncState::Synced;
        }
        let message = "its schema does not keep these conditions";
        SyncState::Failed(Cause::new(Reason::NotWritable, message))
    }

    fn target(&self, served: &ServedResource) -> Result<Target, Cause> {
        let Mirror { kubeconfig_secret, namespace, .. } = self.mirror;
        if served.is_namespaced && namespace.is_none() {
            let message = "it is namespaced, and the mirror names no namespace";
            return Err(Cause::new(Reason::NotFound, message));
        }
        let name = MirrorTarget::of(self.mirror).name;
        Ok(served.target(kubeconfig_secret.as_deref(), namespace.as_deref(), name))
    }

    fn status_patch(&self, object: &DynamicObject) -> Option<Value> {
        patch::status_patch(self.mirror, self.status, &object.data["status"], self.written_types)
    }
}

/// The status after a pass. `states` is in the order of `spec.mirrors`.
pub fn report(rollup: &StatusRollup, states: Vec<SyncState>, now: Timestamp) -> StatusUpdate {
    let mut status = status_of(rollup);
    // A conflict need not come of a change, so the watch may have nothing to tell.
    let needs_retry = states.iter().any(|state| *state != SyncState::Synced);
    let mirrors = rollup.spec.mirrors.iter().zip(states);
    status.mirrors = mirrors.map(|(mirror, state)| new_entry(&status, mirror, state)).collect();

    let mut failures = Vec::new();
    for MirrorStatus { target, message, .. } in &status.mirrors {
        if let Some(message) = message {
            failures.push(format!("{target}: {message}"));
        }
    }
    if rollup.spec.mirrors.is_empty() {
        remove_condition(&mut status, "Mirrored");
    } else {
        let reason = if failures.is_empty() { Reason::Synced } else { Reason::MirrorUnreachable };
        let cause = Cause::new(reason, failures.join("; "));
        conditions_of(rollup, &mut status, now).set("Mirrored", failures.is_empty(), &cause);
    }
    StatusUpdate { status, retry_after: if needs_retry { Some(RETRY) } else { None } }
}

/// The status after a pass that failed.
pub fn failed(rollup: &StatusRollup, cause: &Cause, now: Timestamp) -> RollupStatus {
    let mut status = status_of(rollup);
    conditions_of(rollup, &mut status, now).set("Mirrored", false, cause);
    status
}

fn new_entry(status: &RollupStatus, mirror: &Mirror, state: SyncState) -> MirrorStatus {
    let target = describe(mirror);
    let stored = stored_entry(status, mirror).cloned();
    match state {
        SyncState::Synced => {
            let types = patch::mirrored_types(mirror, status);
            MirrorStatus { target, synced: true, message: None, types }
        }
        SyncState::Pending => stored.unwrap_or_else(|| {
            let message = Some("waiting for its API server".into());
            MirrorStatus { target, synced: false, message, types: Vec::new() }
        }),
        SyncState::Failed(cause) => {
            let types = stored.unwrap_or_default().types;
            MirrorStatus { target, synced: false, message: Some(cause.message), types }
        }
    }
}

fn stored_entry<'a>(status: &'a RollupStatus, mirror: &Mirror) -> Option<&'a MirrorStatus> {
    let target = describe(mirror);
    status.mirrors.iter().find(|entry| entry.target == target)
}

/// Names a mirror, as in `ControlPlane a in shop through management as Network`. The text is stored
/// as the key of its entry in the status.
fn describe(mirror: &Mirror) -> String {
    let MirrorTarget { kind, name, .. } = MirrorTarget::of(mirror);
    let mut text = format!("{kind} {name}");
    for (preposition, part) in [
        ("in", &mirror.namespace),
        ("through", &mirror.kubeconfig_secret),
        ("as", &mirror.type_prefix),
    ] {
        if let Some(part) = part {
            text += &format!(" {preposition} {part}");
        }
    }
    text
}
