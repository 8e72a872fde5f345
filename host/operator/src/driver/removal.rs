//! Deleting what a driver installed: all of it, or what has left its manifests.

use kube::ResourceExt;
use trimtab_api::{StorageDriver, driver::Installed};

use super::{installer, manifests::Stage};
use crate::{
    cluster::{discovery, failure, lookout::Lookout, write},
    report::Cause,
};

/// Whether losing `leaving` takes the driver out of service, although it is only an edit.
pub fn amounts_to_removal(leaving: &[Installed], staying: &[Installed]) -> bool {
    let is_workload = |entry: &Installed| entry.object.group == "apps";
    let vital: [&dyn Fn(&Installed) -> bool; 3] =
        [&|entry| entry.kind == "CSIDriver", &|entry| entry.kind == "DaemonSet", &is_workload];
    vital.iter().any(|is_vital| leaving.iter().any(is_vital) && !staying.iter().any(is_vital))
}

/// Deletes in the reverse of the order of installation, and leaves in `entries` what is left to do.
/// `others` must come from the API server, since a shared object is kept for whoever else has it.
pub async fn delete(
    entries: &mut Vec<Installed>,
    others: &[StorageDriver],
    lookout: &mut Lookout,
) -> Result<(), Cause> {
    entries.sort_by_key(|entry| Stage::of(&entry.object.group, &entry.kind));
    while let Some(entry) = entries.last() {
        if !must_stay(entry, others) {
            delete_one(entry, lookout).await?;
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
        || write::holds_data(&entry.object.group, &entry.object.resource)
        || theirs.any(|other| other.is_same_as(entry))
}

async fn delete_one(entry: &Installed, lookout: &mut Lookout) -> Result<(), Cause> {
    let object = &entry.object;
    let client = lookout.site(object.kubeconfig_secret.as_deref()).await?.cluster.client;
    let attempt = async {
        let Some(served) = discovery::find_plural(&client, &object.group, &object.resource).await?
        else {
            return Ok(());
        };
        let api = served.api(client.clone(), Some(&object.namespace));
        let uid = match &entry.uid {
            Some(uid) => Some(uid.clone()),
            // The host was stopped between applying it and recording that.
            None => api
                .get_opt(&object.name)
                .await?
                .filter(installer::is_installed_by_us)
                .and_then(|live| live.uid()),
        };
        if uid.is_some() {
            write::delete_by_uid(&api, &object.name, uid).await?;
        }
        Ok(())
    };
    attempt.await.map_err(|error: kube::Error| {
        failure(&format!("delete {}", installer::in_words(entry)), &error)
    })
}
