//! What a sync found in the source's namespaces, and what it could not list.

use std::{fmt, sync::Arc};

use k8s_openapi::api::core::v1::Namespace;
use kube_core::{ApiResource, DynamicObject, ResourceExt, TypeMeta};
use trimtab_api::{Reason, standby::StandbySpec};

use super::{PART, abridged::Abridged, inventory::Identity};
use crate::{Cause, metadata::LAST_APPLIED, object};

/// One object of the source.
#[derive(Clone, Debug)]
pub struct Collected {
    pub identity: Identity,
    /// Only a Service has its `managedFields`.
    pub object: Arc<DynamicObject>,
    /// It is there if `object` is without its values.
    pub(super) abridged: Option<Arc<Abridged>>,
}

impl Collected {
    /// An object of a list. None if it is one of some Standby's own records.
    pub fn new(resource: &ApiResource, namespace: &str, mut object: DynamicObject) -> Option<Self> {
        if object.labels().contains_key(PART) {
            return None;
        }
        // Items of a list of a built-in kind come without these.
        object.types = Some(TypeMeta {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
        });
        let identity = Identity {
            namespace: namespace.into(),
            group: resource.group.clone(),
            kind: resource.kind.clone(),
            name: object.name_any(),
        };
        // Objects are kept between syncs, and each of these can be larger than all the rest.
        object.annotations_mut().remove(LAST_APPLIED);
        if !identity.is("", "Service") {
            object.metadata.managed_fields = None;
        }
        Some(Self::whole(identity, object))
    }

    pub(super) fn whole(identity: Identity, object: DynamicObject) -> Self {
        Self { identity, object: Arc::new(object), abridged: None }
    }

    pub fn is_abridged(&self) -> bool {
        self.abridged.is_some()
    }

    pub fn is_being_deleted(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    /// Whether it has one of the Standby's `excludeLabels`.
    pub fn is_excluded_by(&self, spec: &StandbySpec) -> bool {
        let labels = self.object.labels();
        spec.exclude_labels.iter().any(|(key, value)| labels.get(key) == Some(value))
    }
}

/// Everything that one sync read from the source.
#[derive(Debug, Default)]
pub struct Collection {
    pub namespaces: Vec<Namespace>,
    pub objects: Vec<Collected>,
    /// What could not be listed. While there is any, an object that is not here may still exist.
    pub gaps: Vec<Gap>,
}

impl Collection {
    /// Takes in the namespace itself, as it was `found` after its objects were listed.
    ///
    /// One that is missing is a gap and prunes nothing, because a namespace that is deleted by
    /// accident is what the standby is for.
    pub fn add_namespace(&mut self, name: &str, found: Option<Namespace>) {
        match found {
            Some(found) if found.metadata.deletion_timestamp.is_none() => {
                self.namespaces.push(found);
            }
            _ => {
                let message = "the namespace does not exist, or is being deleted";
                self.leave_out(name, Cause::new(Reason::NamespaceMissing, message));
            }
        }
    }

    /// Drops a namespace and its objects, and counts all of it as a gap.
    pub fn leave_out(&mut self, namespace: &str, cause: Cause) {
        self.namespaces.retain(|found| found.name_any() != namespace);
        self.objects.retain(|collected| collected.identity.namespace != namespace);
        self.gaps.push(Gap { namespace: Some(namespace.into()), group: None, kind: None, cause });
    }
}

/// Whether a sync lists the objects of a namespaced resource that allows these `verbs`.
pub fn is_collected(resource: &ApiResource, verbs: &[String]) -> bool {
    let is_event = resource.kind == "Event" && object::is_built_in(&resource.group);
    let allows = |verb: &str| verbs.iter().any(|allowed| allowed == verb);
    !is_event && allows("list") && allows("create") && allows("patch")
}

/// A part of the source that could not be listed. None stands for every namespace, group or kind.
#[derive(Debug)]
pub struct Gap {
    namespace: Option<String>,
    group: Option<String>,
    kind: Option<String>,
    pub cause: Cause,
}

impl Gap {
    /// One kind in one namespace.
    pub fn of_kind(resource: &ApiResource, namespace: &str, cause: Cause) -> Self {
        let (group, kind) = (Some(resource.group.clone()), Some(resource.kind.clone()));
        Self { namespace: Some(namespace.into()), group, kind, cause }
    }

    /// A whole API group, in every namespace.
    pub fn of_group(group: &str, cause: Cause) -> Self {
        Self { namespace: None, group: Some(group.into()), kind: None, cause }
    }

    pub fn covers(&self, identity: &Identity) -> bool {
        let parts = [
            (&self.namespace, &identity.namespace),
            (&self.group, &identity.group),
            (&self.kind, &identity.kind),
        ];
        parts.into_iter().all(|(part, theirs)| part.as_ref().is_none_or(|part| part == theirs))
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = self.kind.as_deref().or(self.group.as_deref()).unwrap_or("everything");
        write!(f, "{what} in {}", self.namespace.as_deref().unwrap_or("every namespace"))
    }
}
