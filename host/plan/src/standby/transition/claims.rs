//! Volume claims at activation: which must be there first, and which owners they get back.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube_core::ResourceExt;
use serde_json::json;
use trimtab_api::standby::Claims;

use super::{Step, TransitionError, TransitionOutcome, UnstashedUids};
use crate::{
    Effect, metadata,
    object::group_of,
    standby::{
        OWNER,
        inventory::{Entry, Form, Identity, Inventory, StandbyState},
    },
};

/// A mistyped replica count must not fill memory with names.
const MOST_ORDINALS: usize = 10_000;

/// Whether [`check`] must pass before the `marked` inventory is saved. Once this run has unstashed
/// something, it is too late to refuse.
pub fn must_check(marked: &Inventory, unstashed: &UnstashedUids) -> bool {
    marked.state == StandbyState::Active && marked.claims == Claims::Wait && unstashed.is_empty()
}

/// The namespaces whose claims [`check`] needs.
pub fn namespaces(inventory: &Inventory) -> BTreeSet<&str> {
    inventory.current_entries().map(|entry| entry.identity.namespace.as_str()).collect()
}

/// Refuses to activate unless every claim that the application needs is among those `found`.
///
/// A StatefulSet would make its own claims, blank, so those are needed even if the source never had
/// them. A blank claim that `claims: Empty` made earlier does not count as found.
pub fn check(
    inventory: &Inventory,
    found: &[PersistentVolumeClaim],
) -> Result<(), TransitionError> {
    let mut missing = BTreeSet::new();
    for Entry { identity, form, template_claims, .. } in inventory.current_entries() {
        let Identity { namespace, name, .. } = identity;
        if *form == Form::Claim {
            missing.insert(format!("{namespace}/{name}"));
        }
        let Some((prefixes, ordinals)) = template_claims else { continue };
        for prefix in prefixes {
            let ordinals = ordinals.clone().take(MOST_ORDINALS);
            missing.extend(ordinals.map(|ordinal| format!("{namespace}/{prefix}{ordinal}")));
        }
    }
    for claim in found {
        let is_blank = claim.labels().contains_key(OWNER);
        if claim.metadata.deletion_timestamp.is_none() && !is_blank {
            missing.remove(&metadata::path(&claim.metadata));
        }
    }
    if missing.is_empty() { Ok(()) } else { Err(TransitionError::ClaimsMissing(missing)) }
}

/// Where the new UID of a claim's owner comes from.
#[derive(Debug, PartialEq)]
pub enum OwnerUid<'a> {
    /// The owner was made from a stash, and has this UID.
    Unstashed(String),
    /// The owner is the copy of this entry, and must be read. It counts only if it is ours.
    OfCopy(&'a Entry),
}

/// The owners to link `claim` to. An owner that may not exist is left out, because a reference to it
/// would have the claim deleted. So is a StatefulSet, which Kubernetes links by itself.
pub fn owners<'a>(
    claim: &'a Entry,
    inventory: &'a Inventory,
    unstashed: &UnstashedUids,
) -> Vec<(&'a OwnerReference, OwnerUid<'a>)> {
    let mut owners = Vec::new();
    for owner in claim.owners.iter().filter(|owner| owner.api_version != "apps/v1") {
        let identity = Identity {
            namespace: claim.identity.namespace.clone(),
            group: group_of(&owner.api_version).into(),
            kind: owner.kind.clone(),
            name: owner.name.clone(),
        };
        let entry = inventory.current_entries().find(|entry| entry.identity == identity);
        if let Some(entry) = entry.filter(|entry| entry.form != Form::Stashed) {
            owners.push((owner, OwnerUid::OfCopy(entry)));
        } else if let Some(uid) = unstashed.get(&identity) {
            owners.push((owner, OwnerUid::Unstashed(uid.clone())));
        }
    }
    owners
}

/// Puts `owner` among the claim's owners, in the place of any earlier object of its name.
pub fn link(
    claim: &PersistentVolumeClaim,
    owner: &OwnerReference,
) -> Result<Step, TransitionError> {
    let is_namesake = |other: &OwnerReference| {
        group_of(&other.api_version) == group_of(&owner.api_version)
            && other.kind == owner.kind
            && other.name == owner.name
    };
    let mut references = claim.owner_references().to_vec();
    match references.iter().position(is_namesake) {
        Some(position) => references[position] = owner.clone(),
        None => references.push(owner.clone()),
    }

    let is_rival =
        |other: &&OwnerReference| other.uid != owner.uid && other.controller == Some(true);
    if owner.controller == Some(true)
        && let Some(OwnerReference { kind, name, .. }) = references.iter().find(is_rival)
    {
        return Err(TransitionError::ClaimControlled { kind: kind.clone(), name: name.clone() });
    }
    if references == claim.owner_references() {
        return Ok(Step::unchanged());
    }
    let patch = Effect::patch(claim, json!({"metadata": {"ownerReferences": references}}));
    Ok(Step { effects: vec![patch], outcome: TransitionOutcome::Linked })
}
