use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DecidedBy, ProgressTimer, Selector, schema};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "trimtab.dev",
    version = "v1alpha1",
    kind = "StatusRollup",
    category = "trimtab",
    status = "RollupStatus",
    doc = "Merges the health of many objects into one status.",
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(
        name = "Available",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Available')].status"
    ),
    printcolumn(
        name = "Progressing",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Progressing')].status"
    ),
    printcolumn(
        name = "Degraded",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Degraded')].status"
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
#[schemars(
    description = "What to look at, what belongs to the component, and where else to report."
)]
pub struct RollupSpec {
    /// Published in the status once every workload carries it and is fully rolled out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub version: Option<String>,
    /// The most important first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub sources: Vec<Source>,
    /// A workload that makes no progress for this long is Degraded.
    #[serde(default = "crate::shared::ten_minutes")]
    #[schemars(range(min = 1))]
    pub hung_after_seconds: i32,
    /// The component's objects. Leaving this unset prunes nothing; an empty list prunes all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2000))]
    pub related_objects: Option<Vec<RelatedObject>>,
    /// Delete an object when it leaves relatedObjects.
    #[serde(default)]
    pub prune: bool,
    /// Other objects that get a copy of the conditions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub mirrors: Vec<Mirror>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.objectName) != has(self.selector)",
    "message": "give objectName or selector, and not both",
    "fieldPath": ".objectName",
}]))]
pub struct Source {
    /// What plugins and messages call it.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Such as `apps/v1`. It need not be served yet.
    #[schemars(length(max = 317), pattern(schema::API_VERSION))]
    pub api_version: String,
    /// Such as `Deployment`.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// Default: every namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub namespace: Option<String>,
    /// One object, by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub object_name: Option<String>,
    /// Every object with these labels. There must be at least one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// A source that is not critical has no say in Available. It is Degraded while it is down.
    #[serde(default = "yes")]
    pub critical: bool,
    /// An object is Available if all of these hold. Default: as the host judges its kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub available_when: Vec<HealthRule>,
    /// An object is Progressing if any of these holds. Default: as the host judges its kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub progressing_when: Vec<HealthRule>,
    /// An object is Degraded if any of these holds. Default: as the host judges its kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub degraded_when: Vec<HealthRule>,
}

/// A test of one condition or one field of an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.field) ? !has(self.condition) && !has(self.status) && !has(self.reason) : has(self.condition)",
    "message": "give condition and its status, or else field and equals",
}]))]
// CEL cannot see a field that has no type.
#[schemars(extend("oneOf" = [{"required": ["equals"]}, {"required": ["condition"]}]))]
pub struct HealthRule {
    /// The type of one of the object's conditions, such as `Ready`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 316))]
    pub condition: Option<String>,
    /// The status that the condition must have, in quotes. Default: "True".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 7), pattern("^(True|False|Unknown)$"))]
    pub status: Option<String>,
    /// The reason that the condition must have. Default: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub reason: Option<String>,
    /// A JSON Pointer into the object, such as `/status/phase`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern("^(/([^/~]|~[01])+)+$"))]
    pub field: Option<String>,
    /// The text, number or boolean that the field must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::any_value")]
    pub equals: Option<serde_json::Value>,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RelatedObject {
    /// The API group. Empty for the core group.
    #[serde(default)]
    #[schemars(length(max = 253), pattern(schema::GROUP))]
    pub group: String,
    /// The plural name, such as `configmaps`.
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub resource: String,
    /// Empty for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63), pattern("^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$"))]
    pub namespace: String,
    /// An entry with no name is listed, and never pruned.
    #[serde(default)]
    #[schemars(length(max = 253), pattern("^[^/%]*$"))]
    pub name: String,
    /// For an object in another cluster: a Secret in the host's namespace, with the key `kubeconfig`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub kubeconfig_secret: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.clusterOperator) ? !has(self.apiVersion) && !has(self.kind) && !has(self.name) && !has(self.typePrefix) : has(self.apiVersion) && has(self.kind) && has(self.name) && has(self.typePrefix)",
    "message": "give clusterOperator, or else apiVersion, kind, name and typePrefix",
}, {
    "rule": "!has(self.apiVersion) || !self.apiVersion.startsWith('trimtab.dev/')",
    "message": "trimtab's own objects cannot be mirrors; make this rollup a source of another",
    "fieldPath": ".apiVersion",
}]))]
pub struct Mirror {
    /// The name of an OpenShift ClusterOperator, which is created if it is absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub cluster_operator: Option<String>,
    /// For an object in another cluster: a Secret in the host's namespace, with the key `kubeconfig`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub kubeconfig_secret: Option<String>,
    /// Of any object that has `status.conditions`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317), pattern(schema::API_VERSION))]
    pub api_version: Option<String>,
    /// Its kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub kind: Option<String>,
    /// Its namespace, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub namespace: Option<String>,
    /// Its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub name: Option<String>,
    /// `Network` makes `NetworkAvailable` of `Available`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40), pattern("^[A-Za-z][A-Za-z0-9]*$"))]
    pub type_prefix: Option<String>,
}

/// The component's health.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollupStatus {
    /// The generation of the spec that the merged conditions describe.
    /// It is -1 until a host has seen the object.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::shared::if_observed"
    )]
    pub observed_generation: Option<i64>,
    /// The latest spec.version that was reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// What each source says, and since when.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceStatus>,
    /// The listed objects, and those that have left the list and wait to be deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_objects: Vec<RelatedStatus>,
    /// How each mirror fares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mirrors: Vec<MirrorStatus>,
    /// What made the latest decision about this rollup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<DecidedBy>,
    #[serde(default)]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceStatus {
    /// As in the spec.
    pub name: String,
    /// How many objects it matches.
    pub objects: i64,
    /// Without their messages.
    pub conditions: Vec<SourceCondition>,
    /// The latest ten times at which a condition changed status, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Time>,
    /// Workloads that are progressing, or short of pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timers: Vec<ProgressTimer>,
    /// A digest of the UID and the generation of each workload whose latest spec has gone out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rolled_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceCondition {
    /// Available, Progressing, Degraded or Upgradeable.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: String,
    /// When the host first saw this status.
    pub since: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RelatedStatus {
    #[serde(flatten)]
    pub object: RelatedObject,
    /// Of the object first seen under this name. No other is ever pruned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Set once it has left the list: why it is not deleted yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pruning: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MirrorStatus {
    /// Which object, in words.
    pub target: String,
    /// Whether it has the rollup's conditions.
    pub synced: bool,
    /// Why not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The condition types written there, so that one that is dropped can be removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub types: Vec<String>,
}

impl RelatedObject {
    /// `namespace/name`, or the name alone.
    pub fn path(&self) -> String {
        match self.namespace.as_str() {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }
}
