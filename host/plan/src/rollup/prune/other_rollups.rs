//! Spares what any rollup still lists, whether it would be deleted itself or along with its owner.

use kube_core::ResourceExt;
use trimtab_api::{
    StatusRollup,
    rollup::{RelatedObject, RelatedStatus},
};

use super::{
    ListedDependents, ListedElsewhere, PruningReads, Read,
    entry::{object_id, recorded},
};
use crate::{
    object::{ObjectId, holds_data},
    rollup::ServedResource,
};

/// Whether any of `rollups` lists the entry's object, under any name for it or for its cluster.
pub fn any_lists(rollups: &[StatusRollup], entry: &RelatedStatus, is_namespaced: bool) -> bool {
    rollups.iter().any(|rollup| {
        let same_uid = recorded(rollup).iter().filter(|other| other.uid == entry.uid);
        let aliases: Vec<_> = same_uid.map(|other| &other.object).collect();
        match &rollup.spec.related_objects {
            Some(listed) => listed.iter().any(|other| {
                has_same_name(other, &entry.object, is_namespaced) || aliases.contains(&other)
            }),
            // While its list is unset, a rollup still lays claim to all that it has recorded.
            None => !aliases.is_empty(),
        }
    })
}

/// Whether two entries name one object. A namespace on a cluster-scoped one means nothing.
fn has_same_name(a: &RelatedObject, b: &RelatedObject, is_namespaced: bool) -> bool {
    a.kubeconfig_secret == b.kubeconfig_secret
        && a.group == b.group
        && a.resource == b.resource
        && a.name == b.name
        && (!is_namespaced || a.namespace == b.namespace)
}

/// What the entry's object owns, among the objects that other rollups list.
pub fn dependents<'a>(
    rollup: &StatusRollup,
    entry: &RelatedStatus,
    served: &ServedResource,
    observed: &'a PruningReads,
) -> Result<&'a ListedDependents, Read> {
    if let Some((read_for, dependents)) = &observed.dependents
        && read_for == entry
    {
        return Ok(dependents);
    }
    let owner = object_id(entry, served);
    let mut candidates = Vec::new();
    for other in observed.rollups.iter().filter(|other| other.metadata.uid != rollup.metadata.uid) {
        for theirs in recorded(other) {
            if needs_protection(theirs) && could_own(entry, &owner, theirs) {
                let listed_by = other.name_any();
                candidates.push(ListedElsewhere { entry: theirs.clone(), listed_by });
            }
        }
    }
    Err(Read::Dependents { owner: Box::new(owner), candidates })
}

/// Whether another rollup's entry is a reason to keep the owner of its object. One that holds data is
/// not, because the executor detaches it from the owner.
fn needs_protection(theirs: &RelatedStatus) -> bool {
    let is_leaving = theirs.pruning.is_some();
    theirs.uid.is_some()
        && !is_leaving
        && !holds_data(&theirs.object.group, &theirs.object.resource)
}

/// Whether an owner reference could lead from `theirs` to the entry's object, which is `owner`. None
/// leads to another cluster or into another namespace.
fn could_own(entry: &RelatedStatus, owner: &ObjectId, theirs: &RelatedStatus) -> bool {
    theirs.uid != entry.uid
        && theirs.object.kubeconfig_secret == entry.object.kubeconfig_secret
        && owner.namespace.as_ref().is_none_or(|namespace| *namespace == theirs.object.namespace)
}
