//! Volume claims on the standby. Nothing that the host or a command does may delete one.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::{
    api::{apps::v1::StatefulSet, core::v1::PersistentVolumeClaim},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::{Value, json};

use super::inventory::{Entry, Form};
use crate::{
    cluster::{discovery, failure, write},
    report::Cause,
};

pub const KIND: &str = "PersistentVolumeClaim";
pub const RETENTION: &str = "/spec/persistentVolumeClaimRetentionPolicy";
/// Owner references can form a loop.
const MOST_OWNERS: usize = 32;
/// A mistyped replica count must not fill memory with names.
const MOST_ORDINALS: usize = 10_000;

pub fn retain() -> Value {
    json!({"whenDeleted": "Retain", "whenScaled": "Retain"})
}

async fn list(client: &Client, namespace: &str) -> Result<Vec<PersistentVolumeClaim>, Cause> {
    let listed = Api::namespaced(client.clone(), namespace).list(&ListParams::default()).await;
    Ok(listed.map_err(|error| failure("list claims", &error))?.items)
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
            needed.remove(&crate::subject::path(&claim.metadata));
        }
    }
    Ok(needed)
}

/// The claim's references with `owner` among them, in place of any to an earlier object of its name.
pub fn with_owner(
    claim: &PersistentVolumeClaim,
    owner: &OwnerReference,
) -> Result<Vec<OwnerReference>, String> {
    let group = |reference: &OwnerReference| discovery::group_of(&reference.api_version).to_owned();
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

/// Makes it safe to delete or scale down an object: no claim depends on it afterwards, whether
/// directly or through what it owns.
pub async fn detach(
    client: &Client,
    namespace: &str,
    object: &OwnerReference,
) -> Result<(), Cause> {
    keep_claims_of(client, namespace, object).await?;
    // Twice, as a StatefulSet's controller may put a reference back until it has seen Retain.
    for _ in 0..2 {
        for claim in list(client, namespace).await? {
            let mut kept = Vec::new();
            for owner in claim.owner_references() {
                let lineage = lineage(client, namespace, owner).await?;
                if lineage.iter().all(|ancestor| ancestor.uid != object.uid) {
                    kept.push(owner);
                    continue;
                }
                for ancestor in &lineage {
                    keep_claims_of(client, namespace, ancestor).await?;
                }
            }
            if kept.len() < claim.owner_references().len() {
                let api = Api::namespaced(client.clone(), namespace);
                let detached =
                    write::patch(&api, &claim, json!({"metadata": {"ownerReferences": kept}}))
                        .await;
                detached.map_err(|error| {
                    failure(&format!("detach the claim {}", claim.name_any()), &error)
                })?;
            }
        }
    }
    Ok(())
}

/// `first`, its owners, theirs, and so on.
async fn lineage(
    client: &Client,
    namespace: &str,
    first: &OwnerReference,
) -> Result<Vec<OwnerReference>, Cause> {
    let (mut lineage, mut next) = (vec![first.clone()], 0);
    while let Some(owner) = lineage.get(next).filter(|_| next < MOST_OWNERS).cloned() {
        next += 1;
        let api = match discovery::require_kind(client, &owner.api_version, &owner.kind).await {
            Err(cause) if cause.reason == discovery::NOT_SERVED => continue,
            served => served?.api(client.clone(), Some(namespace)),
        };
        let found = api
            .get_metadata_opt(&owner.name)
            .await
            .map_err(|error| failure("read a claim's owner", &error))?;
        lineage.extend(found.and_then(|found| found.metadata.owner_references).unwrap_or_default());
    }
    Ok(lineage)
}

/// If it is a StatefulSet, sets it to retain its claims, and waits for Kubernetes to see that.
async fn keep_claims_of(
    client: &Client,
    namespace: &str,
    object: &OwnerReference,
) -> Result<(), Cause> {
    if (object.api_version.as_str(), object.kind.as_str()) != ("apps/v1", "StatefulSet") {
        return Ok(());
    }
    let api = Api::<StatefulSet>::namespaced(client.clone(), namespace);
    let failed =
        |error| failure(&format!("make the StatefulSet {} retain its claims", object.name), &error);
    for _ in 0..100 {
        let Some(set) = api.get_opt(&object.name).await.map_err(failed)? else { return Ok(()) };
        if json!(set).pointer(RETENTION).is_some_and(|policy| *policy != retain()) {
            match write::patch(
                &api,
                &set,
                json!({"spec": {"persistentVolumeClaimRetentionPolicy": retain()}}),
            )
            .await
            {
                Err(error) if crate::cluster::status_code(&error) != Some(409) => {
                    return Err(failed(error));
                }
                _ => continue,
            }
        }
        if set.status.and_then(|status| status.observed_generation) >= set.metadata.generation {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Err(Cause::new(
        "ClaimsAtRisk",
        format!(
            "Kubernetes has not yet seen that the StatefulSet {} must retain its claims",
            object.name
        ),
    ))
}
