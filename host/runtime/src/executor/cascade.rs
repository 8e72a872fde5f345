//! Keeps data out of a deletion's cascade.
//!
//! When an object goes, Kubernetes deletes all that it owns, and a StatefulSet's retention policy
//! makes the set an owner of its claims. So each StatefulSet that would go is told to retain its
//! claims, and then each claim that would go loses that owner reference.

use std::time::Duration;

use k8s_openapi::{
    api::{apps::v1::StatefulSet, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ObjectMeta},
};
use serde_json::{Value, json};
use trimtab_api::Reason;
use trimtab_plan::{
    Cause,
    json::items,
    object::{ObjectId, PVC_KIND, RETENTION, retain},
};

use crate::{
    discovery,
    error::{failure, status_code},
    executor::write,
    owners::Owners,
    parsed,
};

/// The kinds of [`trimtab_plan::object::holds_data`].
const DATA_KINDS: [(&str, &str); 4] = [
    ("v1", PVC_KIND),
    ("v1", "PersistentVolume"),
    ("v1", "Namespace"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];
/// A controller may put back what was taken out. After so many tries the object is kept for now.
const ROUNDS: usize = 5;
const POLL: Duration = Duration::from_millis(200);
const POLLS: usize = 100;

/// What came of looking for data among an object's dependents.
pub enum DataCheck {
    /// No data would go with it. There is a warning if StatefulSets could only be read one by one.
    Safe(Option<Cause>),
    /// The host may not list claims, or read one of their owners. Nothing was changed.
    Forbidden(Cause),
}

/// Makes it safe to delete `target`, or says why it cannot.
pub async fn protect_data(client: &Client, target: &ObjectId) -> Result<DataCheck, Cause> {
    let at_risk = |why: &str| Cause::new(Reason::ClaimsAtRisk, format!("{target} is kept: {why}"));
    for _ in 0..ROUNDS {
        let mut owners = Owners::new(client);
        let dependents = dependents(client, &mut owners, target).await?;
        if let Some(cause) = owners.forbidden {
            return Ok(DataCheck::Forbidden(cause));
        }
        let has_dependents = !dependents.is_empty();
        let sets = unsafe_sets(client, &mut owners, target, has_dependents).await?;
        if sets.is_empty() && !has_dependents {
            return Ok(DataCheck::Safe(owners.forbidden.map(|cause| {
                let unchecked = format!("it is unchecked whether {target} owned any data");
                Cause::new(Reason::ClaimsUnchecked, format!("{unchecked}: {}", cause.message))
            })));
        }

        for set in &sets {
            retain_claims(client, set).await.map_err(|cause| at_risk(&cause.message))?;
        }
        // A set's controller lets go of most claims itself, so what is left is seen in the next round.
        if sets.is_empty() {
            for dependent in &dependents {
                detach(&mut owners, dependent).await.map_err(|cause| at_risk(&cause.message))?;
            }
        }
    }
    Err(at_risk("something keeps undoing the changes that would spare its claims"))
}

/// An object that holds data and would go with the target.
struct Dependent {
    id: ObjectId,
    metadata: ObjectMeta,
    /// Its owner references that do not lead to the target, or that tie an ephemeral volume to its pod.
    owners_to_keep: Vec<OwnerReference>,
}

/// Finds the target's [`Dependent`]s. The list may lack some if `owners` notes a read as forbidden.
async fn dependents(
    client: &Client,
    owners: &mut Owners<'_>,
    target: &ObjectId,
) -> Result<Vec<Dependent>, Cause> {
    let mut dependents = Vec::new();
    for (api_version, kind) in DATA_KINDS {
        let listed = owners.list_owned(api_version, kind, target.namespace.as_deref()).await?;
        for metadata in listed.unwrap_or_default() {
            let id = ObjectId::new(api_version, kind, &metadata);
            let references = metadata.owner_references.as_deref().unwrap_or_default();
            let mut owners_to_keep = Vec::new();
            for reference in references {
                let owner = ObjectId::of_owner(reference, id.namespace.as_deref());
                if is_ephemeral(client, owners, &id, &owner).await?
                    || !owners.descends_from(&owner, target).await?
                {
                    owners_to_keep.push(reference.clone());
                }
            }
            let must_be_detached = owners_to_keep.len() < references.len();
            if must_be_detached {
                dependents.push(Dependent { id, metadata, owners_to_keep });
            }
        }
    }
    Ok(dependents)
}

/// Whether the claim is a pod's ephemeral volume. That is scratch space, and if it outlived the
/// pod, no later pod of the same name could start.
async fn is_ephemeral(
    client: &Client,
    owners: &mut Owners<'_>,
    claim: &ObjectId,
    owner: &ObjectId,
) -> Result<bool, Cause> {
    if !owner.is("v1", "Pod") {
        return Ok(false);
    }
    let volume_name = claim.name.strip_prefix(&format!("{}-", owner.name));
    let (Some(namespace), Some(volume_name)) = (&claim.namespace, volume_name) else {
        return Ok(false);
    };
    let resource = ApiResource::erase::<Pod>(&());
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let pod = parsed::get_opt(&api, &owner.name).await;
    let pod = pod.map_err(|error| failure(&format!("read the owner {owner}"), &error));
    let Some(pod) = owners.unless_forbidden(pod)?.flatten() else { return Ok(false) };
    let mut volumes = items(&pod.data["spec"]["volumes"]);
    Ok(volumes.any(|volume| volume["name"] == volume_name && volume["ephemeral"].is_object()))
}

async fn detach(owners: &mut Owners<'_>, dependent: &Dependent) -> Result<(), Cause> {
    let Some(api) = owners.api_for(&dependent.id).await? else { return Ok(()) };
    let read = DynamicObject { types: None, metadata: dependent.metadata.clone(), data: json!({}) };
    let patch = json!({"metadata": {"ownerReferences": dependent.owners_to_keep}});
    match write::patch(&api, &read, patch).await {
        Err(error) if !matches!(status_code(&error), Some(404 | 409)) => {
            Err(failure(&format!("detach the {}, which would go with it", dependent.id), &error))
        }
        // The next round sees whether it worked.
        _ => Ok(()),
    }
}

/// Whether a set's controller may yet make it an owner of claims. `whenScaled` matters only while
/// the set is shrinking, and then it has dependents already.
fn may_take_claims(set: &DynamicObject, has_dependents: bool) -> bool {
    let policy = set.data.pointer(RETENTION).unwrap_or(&Value::Null);
    let is_observed = set.data["status"]["observedGeneration"].as_i64() >= set.metadata.generation;
    items(&set.data["spec"]["volumeClaimTemplates"]).next().is_some()
        && (policy["whenDeleted"] == "Delete"
            || (policy["whenScaled"] == "Delete" && has_dependents)
            // Its controller may still be acting on an earlier policy.
            || !is_observed)
}

fn stateful_sets(client: &Client, set: &ObjectId) -> Api<DynamicObject> {
    let namespace = set.namespace.as_deref().unwrap_or_default();
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<StatefulSet>(&()))
}

/// The StatefulSets that would go with the target, itself included, and may take claims along.
async fn unsafe_sets(
    client: &Client,
    owners: &mut Owners<'_>,
    target: &ObjectId,
    has_dependents: bool,
) -> Result<Vec<ObjectId>, Cause> {
    let served = discovery::require_kind(client, "apps/v1", "StatefulSet").await?;
    let mut candidates = Vec::new();
    let listed = served.for_each_object(client, target.namespace.as_deref(), |set| {
        if may_take_claims(&set, has_dependents) {
            let id = ObjectId::new("apps/v1", "StatefulSet", &set.metadata);
            owners.remember(id.clone(), &set.metadata);
            candidates.push(id);
        }
    });
    let listed = listed.await;
    if owners.unless_forbidden(listed)?.is_none() {
        // Those that are known by name can still be read one by one.
        let known = owners.known().chain([target]).filter(|id| id.is("apps/v1", "StatefulSet"));
        for id in known.cloned().collect::<Vec<_>>() {
            let set = parsed::get_opt(&stateful_sets(client, &id), &id.name).await;
            let set = set.map_err(|error| failure(&format!("read the {id}"), &error))?;
            if set.is_some_and(|set| may_take_claims(&set, has_dependents)) {
                candidates.push(id);
            }
        }
    }
    let mut sets = Vec::new();
    for id in candidates {
        if owners.descends_from(&id, target).await? {
            sets.push(id);
        }
    }
    Ok(sets)
}

/// Sets the StatefulSet to retain its claims, and waits until its controller has seen that.
async fn retain_claims(client: &Client, id: &ObjectId) -> Result<(), Cause> {
    let api = stateful_sets(client, id);
    let failed = |error| failure(&format!("make the {id} retain its claims"), &error);
    for _ in 0..POLLS {
        let set = api.get_opt(&id.name).await.map_err(failed)?;
        let Some(set) = set.filter(|set| set.metadata.uid.as_ref() == Some(&id.uid)) else {
            return Ok(());
        };
        if !may_take_claims(&set, true) {
            return Ok(());
        }
        if set.data.pointer(RETENTION).is_some_and(|policy| *policy != retain()) {
            let patch = json!({"spec": {"persistentVolumeClaimRetentionPolicy": retain()}});
            match write::patch(&api, &set, patch).await {
                Err(error) if status_code(&error) != Some(409) => return Err(failed(error)),
                _ => {}
            }
        }
        tokio::time::sleep(POLL).await;
    }
    let message = format!("Kubernetes has not yet seen that the {id} must retain its claims");
    Err(Cause::new(Reason::ClaimsAtRisk, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_safe_only_once_its_controller_has_seen_that_it_retains() {
        for (when_deleted, when_scaled, observed, templates, has_dependents, expected) in [
            ("Retain", "Retain", 2, 1, true, false),
            ("Delete", "Retain", 2, 1, false, true),
            ("Retain", "Delete", 2, 1, false, false),
            ("Retain", "Delete", 2, 1, true, true),
            ("Retain", "Retain", 1, 1, false, true),
            ("Delete", "Delete", 1, 0, true, false),
        ] {
            let policy = json!({"whenDeleted": when_deleted, "whenScaled": when_scaled});
            let spec = json!({"persistentVolumeClaimRetentionPolicy": policy, "volumeClaimTemplates": vec![json!({}); templates]});
            let set = json!({"metadata": {"generation": 2}, "spec": spec, "status": {"observedGeneration": observed}});
            let parsed = serde_json::from_value(set.clone()).unwrap();
            assert_eq!(may_take_claims(&parsed, has_dependents), expected, "{set}");
        }
    }
}
