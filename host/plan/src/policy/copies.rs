//! The writes that keep a copy of each plugin in use, and remove the rest.
//!
//! A copy is an immutable ConfigMap in the host's namespace, named by the plugin's digest. A large
//! one has parts beside it, which stay and go with it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube_core::{PartialObjectMeta, ResourceExt};

use crate::{
    Effect,
    config_map::{entries, whole_name},
    effect::Dependents,
};

/// The name of a copy is this, followed by the hex digits of its digest.
pub const NAME_PREFIX: &str = "trimtab-plugin-";

/// The writes that put `wanted` in place of what `existing` has under its name. There are none if that
/// holds the right bytes. A copy is immutable, so one with other bytes must be deleted first.
pub fn plan_copy(wanted: &ConfigMap, existing: Option<&ConfigMap>) -> Vec<Effect> {
    let Some(existing) = existing else { return vec![Effect::create(wanted)] };
    if entries(wanted).all(|entry| entries(existing).any(|other| other == entry)) {
        return Vec::new();
    }
    vec![Effect::delete(existing, Dependents::NotChecked), Effect::create(wanted)]
}

/// The write that makes the host's namespace. A host that is run from a laptop has no chart to make it.
pub fn create_namespace(name: &str) -> Effect {
    let mut namespace = Namespace::default();
    namespace.metadata.name = Some(name.into());
    Effect::create(&namespace)
}

/// Whether a ConfigMap with the label of a copy is one, or a part of one, that is not among the names that are `used`.
pub fn is_unused(name: &str, used: &BTreeSet<String>) -> bool {
    name.starts_with(NAME_PREFIX) && !used.contains(whole_name(name))
}

/// The deletes of the copies whose names are not `used`.
pub fn plan_sweep(copies: &[PartialObjectMeta<ConfigMap>], used: &BTreeSet<String>) -> Vec<Effect> {
    let unused = copies.iter().filter(|copy| is_unused(&copy.name_any(), used));
    unused.map(|copy| Effect::delete(copy, Dependents::NotChecked)).collect()
}
