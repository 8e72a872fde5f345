//! Kubernetes' own StorageVersionMigrations, which ours wait for.

use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use trimtab_api::{Reason, migration::Target};
use trimtab_plan::Cause;
use trimtab_runtime::{discovery, error::failure, parsed};

/// They are polled, and only while something waits: most clusters do not serve them at all.
pub const POLL: std::time::Duration = std::time::Duration::from_secs(2);

pub struct Upstream(Vec<DynamicObject>);

impl Upstream {
    pub async fn read(client: &Client) -> Result<Self, Cause> {
        let list = async {
            let (group, plural) = ("storagemigration.k8s.io", "storageversionmigrations");
            let Some(served) = discovery::find_plural(client, group, plural).await? else {
                return Ok(Vec::new());
            };
            let api = Api::all_with(client.clone(), &served.resource);
            parsed::list_with_remains(&api, &ListParams::default()).await
        };
        list.await
            .map(Self)
            .map_err(|error| failure("list Kubernetes' StorageVersionMigrations", &error))
    }

    /// Why a migration of `target` must wait, if it must.
    pub fn obstacle(&self, target: &Target) -> Option<Cause> {
        let found = self.0.iter().find(|other| {
            let resource = &other.data["spec"]["resource"];
            let is = |type_: &str| {
                let mut conditions =
                    other.data["status"]["conditions"].as_array().into_iter().flatten();
                conditions
                    .any(|condition| condition["type"] == type_ && condition["status"] == "True")
            };
            resource["resource"] == target.resource
                && resource["group"].as_str().unwrap_or_default() == target.group
                // It stays Running after it ends, until it has written to the CRD.
                && (is("Running") || !(is("Succeeded") || is("Failed")))
        })?;
        let message = format!(
            "waiting for Kubernetes' StorageVersionMigration {} to finish",
            found.name_any()
        );
        Some(Cause::new(Reason::WaitingForUpstream, message))
    }
}
