//! From a resource's name as people type it to its group and plural.

use futures::future;
use kube::Client;
use trimtab_api::migration::Target;
use trimtab_operator::cluster;

use crate::failure::Failure;

pub async fn target(client: &Client, typed: &str) -> Result<Target, Failure> {
    let lower = typed.to_lowercase();
    let (name, place) =
        lower.split_once('.').map_or((lower.as_str(), None), |(name, place)| (name, Some(place)));

    let groups = client
        .list_api_groups()
        .await
        .map_err(Failure::cannot("ask the API server what it serves"))?;
    let mut versions = vec![(String::new(), "v1".to_owned())];
    for group in groups.groups {
        versions.extend(
            group.versions.into_iter().map(|version| (group.name.clone(), version.version)),
        );
    }
    // kubectl takes `deployments.v1.apps` too.
    versions.retain(|(group, version)| {
        place.is_none_or(|place| place == group || place == format!("{version}.{group}"))
    });

    let lists = future::join_all(versions.iter().map(async |(group, version)| {
        // An aggregated API that is down would hold up every other resource for minutes.
        let list = async {
            match group.as_str() {
                "" => client.list_core_api_resources(version).await,
                _ => client.list_api_group_resources(&format!("{group}/{version}")).await,
            }
        };
        let list = tokio::time::timeout(std::time::Duration::from_secs(10), list).await;
        list.map_err(|_| "no answer".to_owned())?.map_err(|error| cluster::describe(&error))
    }));
    let (mut found, mut unasked) = (Vec::new(), String::new());
    for ((group, _), list) in versions.iter().zip(lists.await) {
        let resources = list.map(|list| list.resources).unwrap_or_else(|cause| {
            unasked = format!(" (the group {group:?} could not be asked: {cause})");
            Vec::new()
        });
        for resource in resources.into_iter().filter(|resource| !resource.name.contains('/')) {
            let mut names = [&resource.name, &resource.singular_name]
                .into_iter()
                .chain(resource.short_names.iter().flatten());
            if names.any(|other| other == name) || resource.kind.eq_ignore_ascii_case(name) {
                found.push(Target { group: group.clone(), resource: resource.name.clone() });
            }
        }
    }
    found.dedup();
    match found.as_slice() {
        [] => Err(Failure::failed(format!("the API server has no resource {typed:?}{unasked}"))),
        // A core resource has no longer name to tell it apart by.
        [only] => Ok(only.clone()),
        [first, ..] if first.group.is_empty() => Ok(first.clone()),
        several => {
            let names: Vec<_> = several.iter().map(Target::to_string).collect();
            Err(Failure::bad_input(format!(
                "{typed:?} could be {}; name one in full",
                names.join(" or ")
            )))
        }
    }
}
