//! Reads from the API server itself, for the steps that a watch which is behind could mislead.

use std::collections::BTreeSet;

use k8s_openapi::api::storage::v1::CSIDriver;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, ObjectMeta},
};
use trimtab_api::{
    StorageDriver,
    driver::{DriverStatus, Installed},
};
use trimtab_plan::{
    Cause,
    driver::{
        apply::WantedObject,
        deletion::FoundObject,
        entry::{self, LiveObject},
        registration::{self, SelfRegistration},
        replacement,
    },
    effect::Target,
};
use trimtab_runtime::{discovery, error::failure, parsed};

use super::DriverObserver;

/// Whatever has the name of an object that is about to be applied.
pub async fn wanted_object(
    client: &Client,
    wanted: &WantedObject<'_>,
) -> Result<Option<DynamicObject>, Cause> {
    let Target { resource, namespace, name, .. } = &wanted.target;
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    };
    api.get_opt(name).await.map_err(|error| read_failure(&wanted.entry, &error))
}

impl DriverObserver {
    /// Every StorageDriver, with what can be read of those that are unreadable.
    pub async fn live_drivers(&self) -> Result<Vec<StorageDriver>, Cause> {
        let api = Api::<StorageDriver>::all(self.context.client.clone());
        let listed = parsed::list_with_remains(&api, &ListParams::default()).await;
        listed.map_err(|error| failure("list StorageDrivers", &error))
    }

    /// The objects that use any of the CSI drivers with these names.
    pub async fn users(&self, names: &[String]) -> Result<Vec<String>, Cause> {
        self.context.usage.users(&self.context.client, names).await
    }

    /// The first of `names` that is a CSIDriver which the host neither created nor adopted.
    pub async fn first_unmarked_csi_driver(
        &self,
        names: BTreeSet<String>,
    ) -> Result<Option<String>, Cause> {
        let api = Api::<CSIDriver>::all(self.context.client.clone());
        for name in names {
            let live = api.get_metadata_opt(&name).await;
            let live = live.map_err(|error| failure("read the CSIDriver", &error))?;
            if live.is_some_and(|live| !entry::has_our_mark(&live.metadata)) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// The UID of `csi_driver`, if the driver's own pods have created it.
    pub async fn self_registered(
        &mut self,
        driver: &StorageDriver,
        status: &DriverStatus,
        csi_driver: Option<&ObjectMeta>,
    ) -> Result<Option<String>, Cause> {
        let Some(csi_driver) = csi_driver else { return Ok(None) };
        let manifests = self.manifests(driver).unwrap_or_default();
        let workloads = match registration::judge(driver, status, csi_driver, &manifests.objects) {
            SelfRegistration::No => return Ok(None),
            SelfRegistration::Yes => Vec::new(),
            SelfRegistration::IfInstalled(workloads) => workloads,
        };
        let client = &self.context.client;
        for workload in workloads {
            let served =
                discovery::require_kind(client, workload.api_version(), workload.kind()).await?;
            let api = served.api(client.clone(), Some(workload.namespace()));
            let live = api.get_metadata_opt(workload.name()).await;
            let live =
                live.map_err(|error| failure(&format!("read {}", workload.name()), &error))?;
            if !live.is_some_and(|live| entry::has_our_mark(&live.metadata)) {
                return Ok(None);
            }
        }
        Ok(csi_driver.uid.clone())
    }

    /// Whatever has the entry's name, in any served version, with the client for its cluster.
    pub async fn find(
        &mut self,
        entry: &Installed,
    ) -> Result<Option<(Client, FoundObject)>, Cause> {
        let place = &entry.object;
        let failed = |error| read_failure(entry, &error);
        let client = self.watches.connect(place.kubeconfig_secret.as_deref()).await?.cluster.client;
        let served = discovery::find_plural(&client, &place.group, &place.resource).await;
        let Some(served) = served.map_err(failed)? else { return Ok(None) };
        let api = served.api(client.clone(), Some(&place.namespace));
        let Some(object) = api.get_opt(&place.name).await.map_err(failed)? else { return Ok(None) };
        Ok(Some((client, FoundObject { resource: served.resource, object })))
    }

    /// As [`Self::find`], but None if the entry's own object is gone and another has its name.
    pub(super) async fn find_own(
        &mut self,
        entry: &Installed,
    ) -> Result<Option<(Client, FoundObject)>, Cause> {
        let found = self.find(entry).await?;
        Ok(found.filter(|(_, found)| entry::is_own_object(entry, &found.object.metadata)))
    }

    /// The own objects of `entries`, apart from those that are gone.
    pub async fn live_objects(
        &mut self,
        entries: Vec<&Installed>,
    ) -> Result<Vec<LiveObject>, Cause> {
        let mut all = Vec::new();
        for entry in entries {
            all.extend(self.live_object(entry).await?);
        }
        Ok(all)
    }

    pub(super) async fn live_object(
        &mut self,
        entry: &Installed,
    ) -> Result<Option<LiveObject>, Cause> {
        let Some((client, found)) = self.find_own(entry).await? else { return Ok(None) };
        let mut live =
            LiveObject { entry: entry.clone(), object: found.object, nodes: BTreeSet::new() };
        if live.is_daemon_set() {
            live.nodes = nodes_of(&client, &live.object).await?;
        }
        Ok(Some(live))
    }
}

/// The nodes that a DaemonSet has a pod on.
async fn nodes_of(client: &Client, set: &DynamicObject) -> Result<BTreeSet<String>, Cause> {
    let (uid, mut nodes) = (set.uid().unwrap_or_default(), BTreeSet::new());
    let pods = discovery::require_kind(client, "v1", "Pod").await?;
    pods.for_each_object(client, set.metadata.namespace.as_deref(), |pod| {
        if pod.owner_references().iter().any(|owner| owner.uid == uid) {
            nodes.insert(replacement::node_of(&pod).to_owned());
        }
    })
    .await?;
    Ok(nodes)
}

fn read_failure(entry: &Installed, error: &kube::Error) -> Cause {
    failure(&format!("read {}", entry::describe(entry)), error)
}
