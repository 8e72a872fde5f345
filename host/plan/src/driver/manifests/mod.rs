//! From ConfigMaps, as people fill them, to objects in the order they are applied.

mod keys;
mod read;
#[cfg(test)]
mod tests;
mod tidy;

use serde_json::Value;
use trimtab_api::{
    Reason,
    driver::{DriverSpec, Installed},
};

pub use self::read::{ReadManifests, read};
use super::hooks::Hook;
use crate::{Cause, json::str_or_empty, object};

/// The groups in which a driver's objects are applied, in order. They are deleted in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Foundations,
    Configuration,
    /// These come after the accounts and the settings, which many of them use.
    PreHooks,
    /// A pod that starts before its CSIDriver exists can wait for an attachment for ever.
    Registration,
    Workloads,
    CustomResources,
    PostHooks,
}

impl Stage {
    pub fn of(group: &str, kind: &str) -> Self {
        match (group, kind) {
            ("", "Namespace") | ("apiextensions.k8s.io", _) => Self::Foundations,
            ("storage.k8s.io", "CSIDriver") => Self::Registration,
            // A webhook that precedes its pods would refuse them.
            ("apps" | "batch" | "admissionregistration.k8s.io", _)
            | ("", "Pod" | "ReplicationController") => Self::Workloads,
            _ if object::is_built_in(group) => Self::Configuration,
            _ => Self::CustomResources,
        }
    }
}

/// One object as the user wrote it, checked and with its variables filled in.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// Its namespace is set even if the kind turns out to have none.
    pub object: Value,
    /// The digest of `object`, which tells one version of the manifest from another.
    pub digest: String,
    /// The kubeconfig Secret of the management cluster, or None for the host's own cluster.
    pub secret: Option<String>,
    /// Whether it waits quietly while its kind is not served.
    pub optional: bool,
    /// Whether an object that exists is left as it is.
    pub is_create_only: bool,
    pub hook: Option<Hook>,
    /// Its ConfigMap and key, as `name/key`.
    pub source: String,
    /// Its ConfigMap, key and document, as a message names them.
    pub origin: String,
}

impl Manifest {
    pub fn api_version(&self) -> &str {
        str_or_empty(&self.object["apiVersion"])
    }

    pub fn group(&self) -> &str {
        object::group_of(self.api_version())
    }

    pub fn kind(&self) -> &str {
        str_or_empty(&self.object["kind"])
    }

    pub fn name(&self) -> &str {
        str_or_empty(&self.object["metadata"]["name"])
    }

    pub fn namespace(&self) -> &str {
        str_or_empty(&self.object["metadata"]["namespace"])
    }

    pub fn stage(&self) -> Stage {
        self.hook.map_or(Stage::of(self.group(), self.kind()), |hook| hook.stage)
    }

    /// Whether it is meant to run to an end, once for each version of its manifest.
    pub fn runs_once(&self) -> bool {
        match (self.group(), self.kind()) {
            ("batch", "Job") => true,
            ("", "Pod") => self.hook.is_some(),
            _ => false,
        }
    }

    /// Whether it is the CRD of `other`'s kind.
    pub fn defines(&self, other: &Self) -> bool {
        self.object["spec"]["names"]["kind"] == other.kind()
    }

    /// Whether it is the manifest of the entry.
    pub fn describes(&self, entry: &Installed) -> bool {
        let place = &entry.object;
        let namespace =
            if place.namespace.is_empty() { self.namespace() } else { &place.namespace };
        let name = [&place.group, &entry.kind, namespace, &place.name];
        self.identity() == (place.kubeconfig_secret.as_deref(), name)
    }

    fn identity(&self) -> (Option<&str>, [&str; 4]) {
        (self.secret.as_deref(), [self.group(), self.kind(), self.namespace(), self.name()])
    }
}

/// The names of the ConfigMaps that hold a driver's manifests, for both clusters.
pub fn config_map_names(spec: &DriverSpec) -> impl Iterator<Item = &str> {
    let hosted = spec.control_plane.iter().flat_map(|hosted| &hosted.manifests);
    spec.manifests.iter().chain(hosted).map(|source| source.config_map.as_str())
}

fn invalid(origin: &str, mistake: impl std::fmt::Display) -> Cause {
    Cause::new(Reason::InvalidManifest, format!("{origin}: {mistake}"))
}
