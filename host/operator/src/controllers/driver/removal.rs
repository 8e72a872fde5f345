//! Deleting what a driver installed: all of it, or what has left its manifests.

use kube::{Client, ResourceExt, api::DynamicObject};
use trimtab_api::{StorageDriver, driver::Installed};
use trimtab_plan::{
    Cause,
    effect::{Change, Dependents, Effect, Target},
    object::ObjectId,
};
use trimtab_runtime::{discovery, error::failure, executor, executor::write, watch::set::WatchSet};

use super::{installer, manifests::Stage};

/// Deletes in the reverse of the order of installation, and leaves in `entries` what is left to do.
/// `others` must come from the API server, since a shared object is kept for whoever else has it.
/// What could not be checked is added to `warnings`.
pub async fn delete(
    entries: &mut Vec<Installed>,
    others: &[StorageDriver],
    watches: &mut WatchSet,
    warnings: &mut Vec<Cause>,
) -> Result<(), Cause> {
    entries.sort_by_key(|entry| Stage::of(&entry.object.group, &entry.kind));
    while let Some(entry) = entries.last() {
        if !must_stay(entry, others)
            && let Some(Found { client, target, id, .. }) = find(entry, watches).await?
        {
            let dependents = Dependents::DetachDataOrOrphan { forbidden: None };
            let effect = Effect::new(target, Change::Delete { uid: id.uid.clone(), dependents });
            let deleted = executor::execute(&client, &effect).await;
            warnings.extend(deleted.map_err(|error| error.cause(&format!("delete {id}")))?.warning);
        }
        entries.pop();
    }
    Ok(())
}

fn must_stay(entry: &Installed, others: &[StorageDriver]) -> bool {
    let mut theirs = others
        .iter()
        .filter_map(|other| other.status.as_ref())
        .flat_map(|status| &status.related_objects);
    entry.foreign
        || trimtab_plan::object::holds_data(&entry.object.group, &entry.object.resource)
        || theirs.any(|other| other.is_same_as(entry))
}

/// An entry's object, as the API server of its cluster has it.
pub struct Found {
    pub client: Client,
    pub id: ObjectId,
    pub object: DynamicObject,
    target: Target,
}

/// None if the object is gone, even if another has its name.
pub async fn find(entry: &Installed, watches: &mut WatchSet) -> Result<Option<Found>, Cause> {
    let place = &entry.object;
    let failed = |error| failure(&format!("read {}", installer::in_words(entry)), &error);
    let client = watches.connect(place.kubeconfig_secret.as_deref()).await?.cluster.client;
    let served = discovery::find_plural(&client, &place.group, &place.resource).await;
    let Some(served) = served.map_err(failed)? else { return Ok(None) };
    let api = served.api(client.clone(), Some(&place.namespace));
    let Some(object) = api.get_opt(&place.name).await.map_err(failed)? else { return Ok(None) };
    let is_ours = match entry.uid {
        Some(_) => object.uid() == entry.uid,
        // The host was stopped between applying it and recording that.
        None => installer::is_installed_by_us(&object),
    };
    let id = ObjectId::new(&served.resource.api_version, &entry.kind, &object.metadata);
    let target = Target::new(&served.resource, id.namespace.as_deref(), &id.name);
    Ok(is_ours.then_some(Found { client, id, object, target }))
}
