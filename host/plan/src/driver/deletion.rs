//! The deletes of a removal or of a pruning, one object at a time.

use kube_core::{ApiResource, DynamicObject, ResourceExt};
use trimtab_api::{
    StorageDriver,
    driver::{DriverStatus, Installed, Phase},
};

use super::{entry, status::DriverState};
use crate::{
    Cause, Effect,
    effect::{Dependents, Target},
    inventory, object,
};

/// What the API server has under an entry's name, which need not be the entry's own object.
#[derive(Clone, Debug)]
pub struct FoundObject {
    pub resource: ApiResource,
    pub object: DynamicObject,
}

/// The entries that leave the inventory in this pass, in the reverse of the order of installation.
///
/// For each [`next_entry`](Self::next_entry), read its object, carry out its
/// [`effect`](Self::effect), and [`forget`](Self::forget) it. Stop at the first failure, because a
/// workload that is still there needs its account. [`finish`](Self::finish) keeps the rest on record.
#[derive(Clone, Debug)]
pub struct DeletionPlan {
    /// Its inventory has only the entries that stay.
    status: DriverStatus,
    /// The last of them goes first.
    leaving: Vec<Installed>,
    state_when_done: DriverState,
    phase_on_failure: Phase,
}

impl DeletionPlan {
    pub(super) fn new(
        status: DriverStatus,
        mut leaving: Vec<Installed>,
        state_when_done: DriverState,
        phase_on_failure: Phase,
    ) -> Self {
        leaving.sort_by_key(entry::stage);
        Self { status, leaving, state_when_done, phase_on_failure }
    }

    /// A plan that leaves the inventory of `status` as it is.
    pub(super) fn nothing(status: DriverStatus, state: DriverState) -> Self {
        Self::new(status, Vec::new(), state, Phase::default())
    }

    pub fn is_empty(&self) -> bool {
        self.leaving.is_empty()
    }

    /// The next entry whose object may have to be deleted. Those whose objects stay whatever a read
    /// would show are forgotten on the way.
    ///
    /// `others` are the other StorageDrivers. They must come from the API server and not from a watch,
    /// because a shared object is kept for whichever of them lists it.
    pub fn next_entry(&mut self, others: &[StorageDriver]) -> Option<Installed> {
        while let Some(entry) = self.leaving.last() {
            if why_spared(entry, others).is_none() {
                return Some(entry.clone());
            }
            self.forget();
        }
        None
    }

    /// The delete for the next entry. None if what was `found` is not the host's to delete.
    pub fn effect(&self, found: &FoundObject, others: &[StorageDriver]) -> Option<Effect> {
        let (entry, object) = (self.leaving.last()?, &found.object);
        let target =
            Target::new(&found.resource, object.namespace().as_deref(), &object.name_any());
        let lookup = entry::lookup(&object.metadata);
        let dependents = Dependents::DetachDataOrOrphan { forbidden: None };
        let effect =
            inventory::prune(entry, target, &lookup, is_shared(entry, others), dependents)?;
        Some(effect.in_cluster(entry.object.kubeconfig_secret.as_deref()))
    }

    /// Takes the next entry out of the inventory, once its object is gone or known not to be ours.
    pub fn forget(&mut self) {
        self.leaving.pop();
    }

    /// The status and the state that follow. `failure` is what stopped the deletes, if anything did.
    pub fn finish(mut self, failure: Option<Cause>) -> (DriverStatus, DriverState) {
        self.status.related_objects.extend(self.leaving);
        match failure {
            Some(cause) => (self.status, DriverState::Degraded(Some(self.phase_on_failure), cause)),
            None => (self.status, self.state_when_done),
        }
    }
}

/// Why the object of an entry that leaves is not deleted, if that is so whatever a read would show.
pub fn why_spared(entry: &Installed, others: &[StorageDriver]) -> Option<&'static str> {
    if object::holds_data(&entry.object.group, &entry.object.resource) {
        Some("it holds data")
    } else if entry.foreign {
        Some("it was there before the driver")
    } else if is_shared(entry, others) {
        Some("another driver lists it")
    } else {
        None
    }
}

fn is_shared(entry: &Installed, others: &[StorageDriver]) -> bool {
    let statuses = others.iter().filter_map(|other| other.status.as_ref());
    statuses.flat_map(|status| &status.related_objects).any(|theirs| theirs.is_same_as(entry))
}
