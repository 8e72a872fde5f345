use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DecidedBy, GuardStatus, ProgressTimer, rollup::RelatedObject, schema};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "trimtab.dev",
    version = "v1alpha1",
    kind = "StorageDriver",
    category = "trimtab",
    status = "DriverStatus",
    doc = "Installs the CSI driver of the same name, if a plugin says that it belongs on this cluster.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message",
        priority = 1
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "Where the driver belongs, its manifests, and when to remove it.")]
pub struct DriverSpec {
    /// Such as AWS or VSphere. Default: every platform.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub platforms: Vec<String>,
    /// A feature gate that must be on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub required_gate: Option<String>,
    /// Do not begin an install while any of these facts holds.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub skip_when: BTreeMap<String, String>,
    /// Unmanaged writes nothing. Removed uninstalls, once no volume uses the driver.
    #[serde(default)]
    pub management_state: ManagementState,
    /// For manifests, and service accounts in bindings, that name none.
    #[serde(default = "kube_system")]
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub namespace: String,
    /// ConfigMaps in the host's namespace. Each key holds any number of documents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<Manifests>,
    /// Each replaces `${NAME}` inside the manifests' string values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256, "x-kubernetes-validations" = [{
        "rule": "self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]*$'))",
        "message": "a name has letters, digits and underscores, and does not begin with a digit",
    }]))]
    pub variables: BTreeMap<String, String>,
    /// The part that runs in the management cluster of a hosted control plane.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<ControlPlane>,
    /// Take over a CSIDriver, and other objects, that something else installed.
    #[serde(default)]
    pub adopt: bool,
    /// What becomes of an installed driver that the plugin now skips.
    #[serde(default)]
    pub when_skipped: Fate,
    /// What becomes of the driver when this object is deleted.
    #[serde(default)]
    pub when_deleted: Fate,
}

fn kube_system() -> String {
    "kube-system".into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ManagementState {
    #[default]
    Managed,
    Unmanaged,
    Removed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Fate {
    #[default]
    Retain,
    Remove,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Manifests {
    /// The ConfigMap's name.
    #[schemars(length(max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub config_map: String,
    /// Wait quietly while the ConfigMap is missing or its kinds are not served.
    #[serde(default)]
    pub optional: bool,
    /// Keys and objects to leave out, as if the ConfigMap did not have them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub exclude: Vec<ManifestSelector>,
    /// Objects that are created if they are missing, and never updated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub create_only: Vec<ManifestSelector>,
}

/// The manifests that match every field given. `*` stands for any text, and `?` for one character.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1))]
pub struct ManifestSelector {
    /// The key in the ConfigMap, such as `*-windows.yaml`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), pattern("^[-._a-zA-Z0-9*?]+$"))]
    pub key: Option<String>,
    /// The object's kind, such as `Job`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63), pattern("^[-a-zA-Z0-9*?]+$"))]
    pub kind: Option<String>,
    /// The object's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), pattern("^[^/%]+$"))]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    /// A Secret in the host's namespace, with the key `kubeconfig`.
    #[schemars(length(max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub kubeconfig_secret: String,
    /// The value of `${CONTROLPLANE_NAMESPACE}`, and the namespace of manifests that name none.
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub namespace: String,
    /// ConfigMaps in the host's namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<Manifests>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Skipped,
    Conflict,
    Installing,
    Running,
    Removing,
    Removed,
}

/// What is installed, and whether it works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DriverStatus {
    /// The generation of the spec that this status describes.
    /// It is -1 until a host has seen the object.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::shared::if_observed"
    )]
    pub observed_generation: Option<i64>,
    /// Running once every manifest is applied; Available says whether the pods work. Absent until
    /// a plugin has answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The inventory, in the order of installation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_objects: Vec<Installed>,
    /// The first 100 keys and objects in the ConfigMaps that are not applied, each with the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// The UID of the driver's CSIDriver, if its own pods created that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_registered: Option<String>,
    /// The first few objects that use the driver, while they block its removal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blockers: Vec<String>,
    /// Workloads that are progressing, or short of pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timers: Vec<ProgressTimer>,
    /// A digest of the UID and the generation of each workload whose latest spec has gone out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rolled_out: Vec<String>,
    /// What made the latest decision about this driver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<DecidedBy>,
    /// Every guard that matched in that decision, in the order in which they were asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<GuardStatus>,
    #[serde(default)]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    #[serde(flatten)]
    pub object: RelatedObject,
    /// As in its manifest.
    pub api_version: String,
    /// As in its manifest.
    pub kind: String,
    /// Absent until it has been applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Whether it was there before and is not adopted, so that it is never deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
    /// Digests of the manifest and of the object it gave. While both match, nothing is written.
    /// For a Job, the digest of the manifest that has run, and how that ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    /// The ConfigMap and the key that its manifest is in, as `name/key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The first few fields that were edited by hand before the host removed such edits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hand_edits: Vec<String>,
}

impl Installed {
    /// Two Secrets can lead to one cluster, so the UID counts as well as the name.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.object == other.object || (self.uid.is_some() && self.uid == other.uid)
    }
}
