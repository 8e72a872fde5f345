//! What migrations read from the API server, apart from the objects that a worker rewrites.

use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
};
use trimtab_api::{StorageMigration, migration::Target};
use trimtab_plan::{
    Cause,
    migration::{
        definition::{self, Definition},
        queue::Listing,
        upstream::Upstream,
    },
};
use trimtab_runtime::{discovery, error::failure, parsed};

/// Every migration, with a stand-in for each that cannot be parsed.
pub async fn migrations(client: &Client) -> Result<Listing, Cause> {
    let api = Api::<StorageMigration>::all(client.clone());
    let listed = parsed::list(&api, &ListParams::default()).await;
    let listed = listed.map_err(|error| failure("list StorageMigrations", &error))?;
    // One that has no remains names no resource, so it is in nobody's way.
    let remains = listed.unreadable.iter().filter_map(|object| object.remains.as_deref());
    Ok(Listing::new(listed.readable, remains.cloned()))
}

/// The CRD of a resource, or None for a resource that has none.
pub async fn definition(client: &Client, target: &Target) -> Result<Option<Definition>, Cause> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &definition::resource());
    let found = api.get_opt(&target.to_string()).await;
    let found = found.map_err(|error| failure(&format!("read the CRD {target}"), &error))?;
    Ok(found.map(Definition))
}

/// Kubernetes' own migrations. There are none if the cluster does not serve them.
pub async fn upstream(client: &Client) -> Result<Upstream, Cause> {
    let failed = |error| failure("list Kubernetes' StorageVersionMigrations", &error);
    let (group, plural) = ("storagemigration.k8s.io", "storageversionmigrations");
    let Some(served) = discovery::find_plural(client, group, plural).await.map_err(failed)? else {
        return Ok(Upstream::default());
    };
    let api = Api::all_with(client.clone(), &served.resource);
    Ok(Upstream(parsed::list_with_remains(&api, &ListParams::default()).await.map_err(failed)?))
}
