//! Reads CRDs, and the metadata of their objects.

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams, ObjectMeta},
};
use trimtab_operator::cluster::parsed;
use trimtab_plan::migration::definition::{self, Definition};

use crate::failure::Failure;

/// A CRD can be a megabyte.
const CRDS_IN_A_PAGE: u32 = 50;

fn api(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &definition::resource())
}

pub async fn get(client: &Client, name: &str) -> Result<Option<Definition>, Failure> {
    let found = api(client).get_opt(name).await;
    Ok(found.map_err(Failure::cannot(format!("read the CRD {name}")))?.map(Definition))
}

/// The CRDs whose objects may be stored in an old version.
pub async fn outdated(client: &Client) -> Result<Vec<Definition>, Failure> {
    matching(client, |crd| crd.has_old_versions() && crd.0.metadata.deletion_timestamp.is_none())
        .await
}

pub async fn matching(
    client: &Client,
    is_wanted: impl Fn(&Definition) -> bool,
) -> Result<Vec<Definition>, Failure> {
    let (mut found, mut params) = (Vec::new(), ListParams::default().limit(CRDS_IN_A_PAGE));
    loop {
        let page =
            parsed::list(&api(client), &params).await.map_err(Failure::cannot("list CRDs"))?;
        params.continue_token = page.continue_token.clone();
        let crds = page.with_remains().map_err(Failure::cannot("list CRDs"))?;
        found.extend(crds.into_iter().map(Definition).filter(&is_wanted));
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}

/// Lists the metadata of a resource's objects, page by page.
pub async fn for_each_object(
    client: &Client,
    resource: &ApiResource,
    mut visit: impl FnMut(&ObjectMeta),
) -> Result<(), Failure> {
    let api = Api::<DynamicObject>::all_with(client.clone(), resource);
    let mut params = ListParams::default().limit(500);
    loop {
        let page = api.list_metadata(&params).await;
        let page = page.map_err(Failure::cannot(format!("list {}", resource.plural)))?;
        page.items.iter().for_each(|object| visit(&object.metadata));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
