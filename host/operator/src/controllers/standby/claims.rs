//! Volume claims on the standby: those that activation needs, and their owners.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use trimtab_plan::{
    Cause,
    effect::{Change, Effect, Target},
    object::ObjectId,
};
use trimtab_runtime::{discovery, error::failure, executor, parsed};

use super::inventory::{Entry, Form};

/// A mistyped replica count must not fill memory with names.
const MOST_ORDINALS: usize = 10_000;

async fn list(client: &Client, namespace: &str) -> Result<Vec<PersistentVolumeClaim>, Cause> {
    let api = Api::namespaced(client.clone(), namespace);
    let listed = parsed::list_with_remains(&api, &ListParams::default()).await;
    listed.map_err(|error| failure("list claims", &error))
}

/// The claims that activation needs and the standby lacks, as `namespace/name`. A StatefulSet would
/// make its own, blank, so those count even where the source never had them. One that
/// `claims: Empty` made earlier does not count as there.
pub async fn missing(client: &Client, entries: &[Entry]) -> Result<BTreeSet<String>, Cause> {
    let (mut needed, mut namespaces) = (BTreeSet::new(), BTreeSet::new());
    for Entry { identity, form, template_claims, .. } in entries {
        let (prefixes, ordinals) = template_claims.clone().unwrap_or_default();
        let from_templates = prefixes.iter().flat_map(|prefix| {
            ordinals.clone().take(MOST_ORDINALS).map(move |ordinal| format!("{prefix}{ordinal}"))
        });
        let names = from_templates.chain((*form == Form::Claim).then(|| identity.name.clone()));
        needed.extend(names.map(|name| format!("{}/{name}", identity.namespace)));
        namespaces.insert(&identity.namespace);
    }
    for namespace in namespaces {
        let is_blank = |claim: &PersistentVolumeClaim| claim.labels().contains_key(super::OWNER);
        for claim in list(client, namespace)
            .await?
            .iter()
            .filter(|claim| claim.metadata.deletion_timestamp.is_none() && !is_blank(claim))
        {
            needed.remove(&trimtab_plan::metadata::path(&claim.metadata));
        }
    }
    Ok(needed)
}

/// The claim's references with `owner` among them, in place of any to an earlier object of its name.
pub fn with_owner(
    claim: &PersistentVolumeClaim,
    owner: &OwnerReference,
) -> Result<Vec<OwnerReference>, String> {
    let group = |reference: &OwnerReference| {
        trimtab_plan::object::group_of(&reference.api_version).to_owned()
    };
    let mut references = claim.owner_references().to_vec();
    match references
        .iter_mut()
        .find(|old| (group(old), &old.kind, &old.name) == (group(owner), &owner.kind, &owner.name))
    {
        Some(old) => *old = owner.clone(),
        None => references.push(owner.clone()),
    }
    match references.iter().find(|other| {
        other.uid != owner.uid && other.controller == Some(true) && owner.controller == Some(true)
    }) {
        Some(other) => Err(format!("it is controlled by the {} {}", other.kind, other.name)),
        None => Ok(references),
    }
}

/// Makes it safe to delete an object, or to scale it down.
pub async fn protect(client: &Client, object: &ObjectId) -> Result<(), Cause> {
    // The standby may have the only copy, so claims that cannot be checked are taken to be at risk.
    let served = discovery::require_kind(client, &object.api_version, &object.kind).await?;
    let target = Target::new(&served.resource, object.namespace.as_deref(), &object.name);
    let effect = Effect::new(target, Change::DetachData { uid: object.uid.clone() });
    let done = executor::execute(client, &effect).await;
    if let Some(unchecked) = done.map_err(|error| error.cause("protect its claims"))?.warning {
        tracing::warn!("{}", unchecked.message);
    }
    Ok(())
}
