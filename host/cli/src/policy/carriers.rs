//! The ConfigMaps in which `policy apply` carries a local file into the cluster.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
    core::PartialObjectMeta,
};
use serde_json::{Value, json};
use trimtab_api::DecisionPolicy;
use trimtab_engine::Digest;
use trimtab_operator::cluster::{
    self,
    config_map::{self, PLUGIN_KEY},
    write,
};
use trimtab_plan::{Effect, config_map::whole_name, effect::Dependents};
use trimtab_policy::parts;
use trimtab_runtime::executor;

use crate::failure::Failure;

const LABEL: &str = "trimtab.dev/applied";
const DIGEST_DIGITS: usize = 12;

/// What the names of a policy's ConfigMaps begin with.
fn prefix_of(policy: &DecisionPolicy) -> String {
    let stem: String = policy.name_any().replace('.', "-").chars().take(200).collect();
    format!("{stem}-")
}

/// The ConfigMaps for `bytes`, and the reference to them. They are named by content, so that the spec
/// always changes with the plugin, and an earlier spec still means the earlier plugin.
pub fn carry(policy: &DecisionPolicy, bytes: &[u8]) -> Result<(String, Vec<ConfigMap>), Failure> {
    if policy.spec.verify.is_some() {
        return Err(Failure::bad_input(
            "the policy requires a signature; use `trimtab plugin push`, sign it, and apply the oci:// reference",
        ));
    }
    if bytes.len() > parts::MOST_PLUGIN_BYTES {
        return Err(Failure::bad_input(format!(
            "the plugin is over {} MiB and does not fit in ConfigMaps; use `trimtab plugin push`, and apply the oci:// reference",
            parts::MOST_PLUGIN_BYTES >> 20
        )));
    }
    let name = format!("{}{}", prefix_of(policy), Digest::of(bytes).short(DIGEST_DIGITS));
    Ok((format!("configmap:{name}/{PLUGIN_KEY}"), parts::split(&name, LABEL, bytes)))
}

/// Creates those of `carriers` that do not exist.
pub async fn store(
    client: &Client,
    namespace: &str,
    carriers: &[ConfigMap],
) -> Result<(), Failure> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    for carrier in carriers {
        let place = format!("the ConfigMap {namespace}/{}", carrier.name_any());
        let stored = match write::create_at_home(client, namespace, carrier).await {
            Err(error) if cluster::status_code(&error) == Some(409) => {
                api.get(&carrier.name_any()).await
            }
            created => created,
        };
        let stored = stored.map_err(Failure::cannot(format!("write {place}")))?;
        if config_map::bytes_in(&stored, PLUGIN_KEY) != config_map::bytes_in(carrier, PLUGIN_KEY) {
            return Err(Failure::failed(format!("{place} exists, and holds something else")));
        }
    }
    Ok(())
}

/// Puts back those of `carriers` that have been deleted since they were stored. One that cannot be looked
/// up is left, as a user who may only create ConfigMaps can still apply a plugin.
pub async fn put_back_deleted(
    client: &Client,
    namespace: &str,
    carriers: &[ConfigMap],
) -> Result<(), Failure> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    for carrier in carriers {
        if matches!(api.get_metadata_opt(&carrier.name_any()).await, Ok(None)) {
            store(client, namespace, std::slice::from_ref(carrier)).await?;
        }
    }
    Ok(())
}

/// The ConfigMaps that were made for `policy`, and that no policy names. With `is_unwritten`, the
/// policy counts as it would be once its new spec is active.
pub async fn unused(
    client: &Client,
    namespace: &str,
    policy: &DecisionPolicy,
    is_unwritten: bool,
) -> Result<Vec<PartialObjectMeta<ConfigMap>>, Failure> {
    // These are listed first, so that none is newer than the policies that it is judged by.
    let labelled = ListParams::default().labels(LABEL);
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let listed = api.list_metadata(&labelled).await;
    let mut carriers = listed.map_err(Failure::cannot("list ConfigMaps"))?.items;

    // They are read as plain JSON, because one that trimtab cannot parse may name a ConfigMap too.
    let resource = ApiResource::erase::<DecisionPolicy>(&());
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let policies = api.list(&ListParams::default()).await;
    let mut named = BTreeSet::new();
    for live in policies.map_err(Failure::cannot("list DecisionPolicies"))? {
        if !is_unwritten || live.name_any() != policy.name_any() {
            collect_names(&live.data, &mut named);
        }
    }
    if is_unwritten {
        collect_names(&once_active(policy), &mut named);
    }

    let prefix = prefix_of(policy);
    carriers.retain(|carrier| {
        let name = carrier.name_any();
        is_made_for(&prefix, whole_name(&name)) && !named.contains(whole_name(&name))
    });
    Ok(carriers)
}

fn is_made_for(prefix: &str, name: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|digest| {
        digest.len() == DIGEST_DIGITS && digest.chars().all(|c| c.is_ascii_hexdigit())
    })
}

/// The spec of `policy`, and the revision that a rollback would then go to.
fn once_active(policy: &DecisionPolicy) -> Value {
    let status = policy.status.clone().unwrap_or_default();
    let is_swap = status.active.as_ref().is_some_and(|active| active.spec != policy.spec.revision);
    json!([policy.spec, if is_swap { status.active } else { status.previous }])
}

/// Adds whatever could be a ConfigMap's name: that in a plugin's reference, and any other text, as in
/// `references`.
fn collect_names(value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => {
            let place = text.strip_prefix("configmap:").unwrap_or(text);
            names.insert(place.split_once('/').map_or(place, |(name, _)| name).into());
        }
        Value::Array(items) => items.iter().for_each(|item| collect_names(item, names)),
        Value::Object(fields) => fields.values().for_each(|field| collect_names(field, names)),
        _ => {}
    }
}

pub async fn delete(
    client: &Client,
    carrier: &PartialObjectMeta<ConfigMap>,
) -> Result<(), Failure> {
    let effect = Effect::delete(carrier, Dependents::NotChecked);
    let deleted = executor::execute_unconditionally(client, &effect).await;
    let doing = format!("delete the ConfigMap {}", carrier.name_any());
    deleted.map(drop).map_err(|error| Failure::failed(error.cause(&doing).message))
}
