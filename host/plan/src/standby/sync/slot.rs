//! What a sync knows of the objects on the standby.

use kube_core::{DynamicObject, ObjectMeta, ResourceExt};

use crate::{
    effect::Target,
    fingerprint,
    json::{items, str_or_empty},
    standby::{UNSTASHED, portable},
};

/// One name on the standby, and what is under it.
#[derive(Clone, Debug)]
pub struct Slot {
    pub target: Target,
    pub occupant: Option<Occupant>,
}

/// As much of an object on the standby as a sync needs. Whole namespaces of these are kept.
#[derive(Clone, Debug)]
pub struct Occupant {
    pub(super) metadata: ObjectMeta,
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
        Self {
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
