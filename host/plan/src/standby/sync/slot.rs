//! What a sync knows of the objects on the standby.

use kube_core::{DynamicObject, ObjectMeta, ResourceExt};

use crate::{
    effect::Target,
    fingerprint,
    json::{items, str_or_empty},
    metadata::LAST_APPLIED,
    standby::{UNSTASHED, abridged::LEAST_BYTES, portable},
};

/// One name on the standby, and what is under it.
#[derive(Clone, Debug)]
pub struct Slot {
    pub target: Target,
    pub occupant: Option<Occupant>,
}

impl Slot {
    /// Whether it must be [restored](Self::restore) before its occupant is written over.
    pub fn is_abridged(&self) -> bool {
        self.occupant.as_ref().is_some_and(|occupant| occupant.is_abridged)
    }

    /// Takes kubectl's annotation from the object as it is `now`. A write is still guarded by the version
    /// that was listed.
    pub fn restore(&mut self, now: Option<DynamicObject>) {
        let copy = now.and_then(|mut now| now.annotations_mut().remove_entry(LAST_APPLIED));
        if let Some(occupant) = &mut self.occupant {
            occupant.metadata.annotations.get_or_insert_default().extend(copy);
        }
    }
}

/// As much of an object on the standby as a sync needs. Whole namespaces of these are kept.
#[derive(Clone, Debug)]
pub struct Occupant {
    pub(super) metadata: ObjectMeta,
    /// Whether `metadata` lacks kubectl's copy of the object, which was too large to keep.
    is_abridged: bool,
    pub(super) fingerprint: String,
    pub(super) is_headless: bool,
    pub(super) load_balancer_ip: Option<String>,
    /// For a CronJob, the names of its Jobs that are running.
    pub(super) active_jobs: Vec<String>,
}

impl Occupant {
    pub(super) fn has_annotation(&self, key: &str) -> bool {
        self.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(key))
    }

    /// Whether an activation made it from a stash.
    pub(super) fn is_unstashed(&self) -> bool {
        self.has_annotation(UNSTASHED)
    }
}

impl From<DynamicObject> for Occupant {
    fn from(mut object: DynamicObject) -> Self {
        let fingerprint = fingerprint::fingerprint(&object);
        object.annotations_mut().retain(|key, _| portable::is_local(key));
        let is_abridged =
            object.annotations().get(LAST_APPLIED).is_some_and(|copy| copy.len() >= LEAST_BYTES);
        if is_abridged {
            object.annotations_mut().remove(LAST_APPLIED);
        }
        Self {
            is_abridged,
            fingerprint,
            is_headless: object.data["spec"]["clusterIP"] == "None",
            load_balancer_ip: object.data["spec"]["loadBalancerIP"].as_str().map(Into::into),
            active_jobs: items(&object.data["status"]["active"])
                .map(|job| str_or_empty(&job["name"]).into())
                .collect(),
            metadata: object.metadata,
        }
    }
}
