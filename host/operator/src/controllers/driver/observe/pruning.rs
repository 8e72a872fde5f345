//! Reads what a [`DriverPruning`] needs to know before anything leaves a driver that is in use.

use trimtab_api::driver::Installed;
use trimtab_plan::{
    Cause,
    driver::{
        entry,
        manifests::Stage,
        permissions::{self, Permission},
        prune::{DriverPruning, DriverUse, PruningObjects},
        replacement::{OwnedObject, VITAL_KINDS, VitalObject},
        usage::Blockers,
    },
    object::ObjectId,
};
use trimtab_runtime::owners::Owners;

use super::DriverObserver;
use crate::account_holders;

/// The workloads and CSIDrivers that Kubernetes would delete along with an object.
#[derive(Default)]
struct VitalDependents {
    ids: Vec<ObjectId>,
    /// A read that the host may not make, so that `ids` may lack some.
    forbidden: Option<Cause>,
}

impl DriverObserver {
    pub async fn for_pruning(&mut self, pruning: &DriverPruning<'_>) -> DriverUse {
        if !pruning.depends_on_usage() {
            return DriverUse::Irrelevant;
        }
        match Blockers::among(self.users(&pruning.registered_names()).await) {
            Some(blockers) => {
                DriverUse::InUse { blockers, objects: self.pruning_objects(pruning).await }
            }
            None => DriverUse::Unused,
        }
    }

    async fn pruning_objects(
        &mut self,
        pruning: &DriverPruning<'_>,
    ) -> Result<PruningObjects, Cause> {
        let mut objects = PruningObjects::default();
        for entry in pruning.leaving_vital() {
            objects.vital.extend(self.vital_object(entry).await?);
        }
        if objects.vital.iter().any(VitalObject::owns_anything) {
            for entry in pruning.staying_custom_resources() {
                let owned = self.vital_dependents(entry).await?.ids;
                objects.kinds_owned_by_staying.extend(owned.into_iter().map(|id| id.kind));
            }
        }
        objects.workloads = self.live_objects(pruning.staying_workloads()).await?;

        if pruning.depends_on_permissions(&objects) {
            objects.bindings = self.live_objects(pruning.staying_bindings()).await?;
            for entry in pruning.leaving_permissions() {
                objects.permissions.extend(self.permission(entry).await?);
            }
        }
        Ok(objects)
    }

    /// None if the object is a workload or a CSIDriver that is gone already.
    async fn vital_object(&mut self, entry: &Installed) -> Result<Option<VitalObject>, Cause> {
        if entry::is_workload(entry) {
            let live = self.live_object(entry).await?;
            return Ok(live.map(|live| VitalObject::Workload(Box::new(live))));
        }
        if entry::stage(entry) == Stage::Registration {
            if self.find_own(entry).await?.is_none() {
                return Ok(None);
            }
            let is_named_by_volumes = self.is_named_by_volumes(&entry.object.name).await;
            return Ok(Some(VitalObject::CsiDriver { entry: entry.clone(), is_named_by_volumes }));
        }
        let VitalDependents { ids, forbidden } = self.vital_dependents(entry).await?;
        let mut owned = Vec::new();
        for id in ids {
            let is_named_by_volumes =
                id.kind == "CSIDriver" && self.is_named_by_volumes(&id.name).await;
            owned.push(OwnedObject { id, is_named_by_volumes });
        }
        Ok(Some(VitalObject::CustomResource { entry: entry.clone(), owned, forbidden }))
    }

    /// A list that fails counts as a yes. The check of the whole driver reports the failure.
    async fn is_named_by_volumes(&self, csi_driver: &str) -> bool {
        Blockers::among(self.users(&[csi_driver.to_owned()]).await).is_some()
    }

    /// An object that is gone has none.
    async fn vital_dependents(&mut self, entry: &Installed) -> Result<VitalDependents, Cause> {
        let Some((client, found)) = self.find_own(entry).await? else {
            return Ok(VitalDependents::default());
        };
        let owner = ObjectId::new(&found.resource.api_version, &entry.kind, &found.object.metadata);
        let (mut owners, mut ids) = (Owners::new(&client), Vec::new());
        for (api_version, kind) in VITAL_KINDS {
            let listed = owners.list_owned(api_version, kind, owner.namespace.as_deref()).await?;
            for metadata in listed.unwrap_or_default() {
                let id = ObjectId::new(api_version, kind, &metadata);
                owners.remember(id.clone(), &metadata);
                if owners.descends_from(&id, &owner).await? {
                    ids.push(id);
                }
            }
        }
        Ok(VitalDependents { ids, forbidden: owners.forbidden })
    }

    /// None if the object is gone already.
    async fn permission(&mut self, entry: &Installed) -> Result<Option<Permission>, Cause> {
        let Some(live) = self.live_object(entry).await? else { return Ok(None) };
        let connection = self.watches.connect(entry.object.kubeconfig_secret.as_deref()).await?;
        let accounts = permissions::accounts_of(&live);
        let holders = account_holders::list(&connection.cluster.client, &accounts).await?;
        Ok(Some(Permission { live, holders }))
    }
}
