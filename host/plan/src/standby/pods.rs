//! The pods that a workload would start, and what they name.

use std::collections::BTreeSet;

use super::{
    family::Family,
    finished::is_finished,
    inventory::Identity,
    source::{Collected, Collection},
};
use crate::{
    json::has_condition,
    object,
    pod_spec::{self, Reference},
};

/// Whether the object is a pod that has neither ended nor been deleted.
pub fn is_live(collected: &Collected) -> bool {
    collected.identity.is("", "Pod") && !is_finished(collected)
}

/// The positions of the DaemonSets that have pods, and of the custom resources that have pods and say
/// that they are Ready.
pub fn serving_without_replicas(family: &Family) -> BTreeSet<usize> {
    let pods = (0..family.objects.len()).filter(|position| is_live(&family.objects[*position]));
    let is_one = |position: &usize| {
        let Collected { identity, object, .. } = &family.objects[*position];
        if identity.is("apps", "DaemonSet") {
            return true;
        }
        !object::is_built_in(&identity.group)
            && has_condition(&object.data["status"], "Ready", "True")
    };
    pods.flat_map(|pod| family.lineage(pod)).filter(is_one).collect()
}

/// The object that a pod of `namespace` means by `reference`.
pub fn identity_of(reference: &Reference, namespace: &str) -> Identity {
    let (kind, name) = (reference.kind.into(), reference.name.into());
    Identity { namespace: namespace.into(), group: String::new(), kind, name }
}

/// The ConfigMaps and Secrets that have left the source while pods that name them still run. GitOps
/// tools delete an old template's as soon as they apply the next, so the standby has the last copy.
/// A claim that is deleted while it is in use counts too, since its pods go on with its data.
pub fn orphaned_settings(collection: &Collection) -> BTreeSet<Identity> {
    let mut named = BTreeSet::new();
    for Collected { identity, object, .. } in collection.objects.iter().filter(|it| is_live(it)) {
        let references = pod_spec::references(&object.data["spec"]);
        named.extend(references.iter().map(|it| identity_of(it, &identity.namespace)));
    }
    for collected in &collection.objects {
        if !collected.is_being_deleted() {
            named.remove(&collected.identity);
        }
    }
    named
}
