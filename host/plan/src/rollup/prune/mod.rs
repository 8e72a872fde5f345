//! Recording the UID of each related object, and deleting those that leave the list.
//!
//! A [`RollupPruning`] is one pass over the [`inventory`] in `status.relatedObjects`, in three phases:
//!
//! 1. [`RollupPruning::record_uid`] takes the UID of each listed object that has none yet.
//! 2. [`RollupPruning::plan`] says what becomes of each entry that is [`RollupPruning::leaving`], one at a time.
//!    Every rule that can stop a delete before it reaches the executor is in that function.
//! 3. [`RollupPruning::finish`] gives the status.

mod entry;
mod observed;
mod other_rollups;
#[cfg(test)]
mod tests;
pub mod upgrade;

use std::time::Duration;

use trimtab_api::{
    Reason, StatusRollup,
    rollup::{RelatedObject, RelatedStatus, RollupStatus},
};
use trimtab_decision::Timestamp;

pub use self::{
    entry::{ResourceKey, describe, may_have_pods, object_id},
    observed::{ListedDependents, ListedElsewhere, PruningReads, Read, SourceProgress},
};
use super::{StatusUpdate, conditions_of, remove_condition, status_of};
use crate::{
    Cause, accounts,
    conditions::Health,
    effect::{Dependents, Done, Effect, EffectError},
    inventory::{self, Lookup},
};

/// How long to wait before looking again for an object that does not exist yet, or at one that is kept.
const RETRY: Duration = Duration::from_secs(5);

/// What becomes of an entry that has left the list.
#[derive(Clone, Debug, PartialEq)]
pub enum Removal {
    /// The entry goes, and its object is left in place.
    Forget,
    /// The entry stays in the status with this cause, and is tried again.
    Keep(Cause),
    Delete(Box<Effect>),
}

/// What [`RollupPruning::plan`] makes of an entry.
#[derive(Debug)]
pub enum PruningStep {
    Settled(Removal),
    /// Add the result of this read to the [`PruningReads`] and ask again, or keep the entry if it fails.
    ReadFirst(Read),
}

/// One pass of pruning. An entry that is leaving is forgotten unless the pass is told to keep it.
pub struct RollupPruning<'a> {
    rollup: &'a StatusRollup,
    /// An entry for each object in the spec, in its order.
    listed: Vec<RelatedStatus>,
    /// The entries that have left the list and stay in the status.
    kept: Vec<RelatedStatus>,
    /// What the condition `Pruned` reports.
    failure: Option<Cause>,
    /// The latest object that was kept or deleted in this pass, and that [`may_have_pods`].
    departing_workload: Option<RelatedObject>,
}

impl<'a> RollupPruning<'a> {
    pub fn new(rollup: &'a StatusRollup) -> Self {
        let objects = rollup.spec.related_objects.iter().flatten();
        let wanted = objects.map(|object| RelatedStatus {
            object: object.clone(),
            uid: None,
            pruning: None,
        });
        let listed = inventory::carry_over(entry::recorded(rollup), wanted);
        Self { rollup, listed, kept: Vec::new(), failure: None, departing_workload: None }
    }

    /// The listed objects whose UIDs are to be looked up, each with its position in the list.
    pub fn without_uid(&self) -> Vec<(usize, RelatedObject)> {
        let entries = self.listed.iter().enumerate();
        entries
            .filter(|(_, entry)| entry.uid.is_none() && !entry.object.name.is_empty())
            .map(|(position, entry)| (position, entry.object.clone()))
            .collect()
    }

    /// Takes in what was found for one of [`Self::without_uid`]. None is an object that does not exist.
    pub fn record_uid(&mut self, position: usize, found: Result<Option<String>, Cause>) {
        match found {
            Ok(uid) => self.listed[position].uid = uid,
            Err(cause) => self.failure = Some(cause),
        }
    }

    /// The entries whose objects may have to be deleted, in the order in which to [`Self::plan`] them.
    pub fn leaving(&self) -> Vec<RelatedStatus> {
        // An unset list means "not known", where an empty one means "nothing".
        if !self.rollup.spec.prune || self.rollup.spec.related_objects.is_none() {
            return Vec::new();
        }
        let mut leaving = inventory::leaving(entry::recorded(self.rollup), &self.listed);
        leaving.retain(|entry| entry.uid.is_some());
        // Permissions go last, after any workload that uses them.
        leaving.sort_by_key(|entry| accounts::is_permission(&entry.object));
        leaving
    }

    /// What becomes of an entry that is leaving, or what must be read to tell. So the host reads, and
    /// needs permission for, only what the entry at hand calls for.
    pub fn plan(&self, entry: &RelatedStatus, observed: &PruningReads) -> PruningStep {
        match self.removal_of(entry, observed) {
            Ok(removal) => PruningStep::Settled(removal),
            Err(missing) => PruningStep::ReadFirst(missing),
        }
    }

    /// Each `?` stops at a read that `observed` lacks.
    fn removal_of(&self, entry: &RelatedStatus, observed: &PruningReads) -> Result<Removal, Read> {
        let (rollup, object) = (self.rollup, &entry.object);
        let must_stay =
            |is_shared| inventory::must_stay(entry, &object.group, &object.resource, is_shared);
        if must_stay(false) || entry.uid == rollup.metadata.uid {
            return Ok(Removal::Forget);
        }
        let Some(served) = observed.resource_of(object)? else {
            return Ok(Removal::Forget);
        };
        let is_shared = other_rollups::any_lists(&observed.rollups, entry, served.is_namespaced);
        if must_stay(is_shared) {
            return Ok(Removal::Forget);
        }

        let departing = self.departing_workload.as_ref();
        if let Some(awaited) = upgrade::awaited(rollup, object, departing, observed)? {
            let message = format!("{} is kept until {awaited}", describe(object));
            return Ok(Removal::Keep(Cause::new(Reason::WaitingForAvailability, message)));
        }

        let forbidden = match other_rollups::dependents(rollup, entry, served, observed)? {
            ListedDependents::NoneFound { forbidden } => forbidden.clone(),
            ListedDependents::Found { id, listed_by } => {
                let why = format!("it owns the {id}, which the StatusRollup {listed_by} lists");
                let message = format!("{} is kept: {why}", describe(object));
                return Ok(Removal::Keep(Cause::new(Reason::OwnsListedObject, message)));
            }
        };

        let secret = object.kubeconfig_secret.as_deref();
        let target = served.target(secret, Some(&object.namespace), &object.name);
        let dependents = Dependents::DetachDataOrOrphan { forbidden };
        match inventory::prune(entry, target, &Lookup::NotAsked, is_shared, dependents) {
            Some(delete) => Ok(Removal::Delete(Box::new(delete))),
            None => Ok(Removal::Forget),
        }
    }

    /// Keeps an entry in the status, so that a later pass tries it again.
    pub fn keep(&mut self, entry: RelatedStatus, cause: Cause) {
        if may_have_pods(&entry.object) {
            self.departing_workload = Some(entry.object.clone());
        }
        self.kept.push(RelatedStatus { pruning: Some(cause.message.clone()), ..entry });
        self.failure.get_or_insert(cause);
    }

    /// Keeps an entry whose delete did not go through.
    pub fn delete_failed(&mut self, entry: RelatedStatus, delete: &Effect, error: &EffectError) {
        self.keep(entry, error.cause(&format!("delete {}", delete.target)));
    }

    /// Takes in what is under the name of an object that [`may_have_pods`], after its delete. Its pods
    /// run on while finalizers keep it, and its entry is what keeps their permissions until then.
    pub fn workload_deleted(&mut self, entry: RelatedStatus, found: Result<Option<String>, Cause>) {
        // Even if it is gone, its pods may not be terminating yet. The next pass looks for them.
        self.departing_workload = Some(entry.object.clone());
        match found {
            Ok(uid) if uid == entry.uid => {
                let cause = terminating(&entry.object);
                self.keep(entry, cause);
            }
            Ok(_) => {}
            Err(cause) => self.keep(entry, cause),
        }
    }

    /// The status after this pass.
    pub fn finish(self, now: Timestamp) -> StatusUpdate {
        let rollup = self.rollup;
        let mut status = status_of(rollup);
        let needs_retry = self.failure.is_some() || !self.without_uid().is_empty();
        let has_list = rollup.spec.related_objects.is_some();
        // With no list, the UIDs are remembered for as long as a later list could prune them.
        if has_list || !rollup.spec.prune {
            status.related_objects = [self.listed, self.kept].concat();
        }
        match &self.failure {
            Some(cause) => conditions_of(rollup, &mut status, now).set("Pruned", false, cause),
            None if has_list && rollup.spec.prune => {
                let done = Cause::new(Reason::NothingToPrune, "");
                conditions_of(rollup, &mut status, now).set("Pruned", true, &done);
            }
            None => remove_condition(&mut status, "Pruned"),
        }
        StatusUpdate { status, retry_after: if needs_retry { Some(RETRY) } else { None } }
    }
}

/// The Events for a delete that went through. It is repeated in every pass while finalizers keep the
/// object, and only the first is announced.
pub fn events_of_delete(entry: &RelatedStatus, done: &Done) -> Vec<(Health, Cause)> {
    // An entry stores only the message of its cause.
    let is_repeat = entry.pruning == Some(terminating(&entry.object).message);
    if done.was_gone || is_repeat {
        return Vec::new();
    }
    let pruned = Cause::new(Reason::Pruned, format!("deleted {}", describe(&entry.object)));
    let mut events = vec![(Health::Ready, pruned)];
    if let Some(warning) = &done.warning {
        events.push((Health::Stalled, warning.clone()));
    }
    events
}

/// The status after a pass that failed.
pub fn failed(rollup: &StatusRollup, cause: &Cause, now: Timestamp) -> RollupStatus {
    let mut status = status_of(rollup);
    conditions_of(rollup, &mut status, now).set("Pruned", false, cause);
    status
}

/// An entry stores this message, and is known by it later, so its words must not change.
fn terminating(object: &RelatedObject) -> Cause {
    Cause::new(Reason::Terminating, format!("{} waits for its finalizers", describe(object)))
}
