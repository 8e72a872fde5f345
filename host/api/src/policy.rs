use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{
    apis::meta::v1::{Condition, Time},
    util::intstr::IntOrString,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Selector, schema};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "trimtab.dev",
    version = "v1alpha1",
    kind = "DecisionPolicy",
    plural = "decisionpolicies",
    category = "trimtab",
    status = "PolicyStatus",
    doc = "Names the plugin that makes one kind of decision, and the subjects it decides for.",
    printcolumn(name = "Decision", type_ = "string", json_path = ".spec.decision"),
    printcolumn(name = "Active", type_ = "string", json_path = ".status.active.plugin"),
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
        name = "Digest",
        type_ = "string",
        json_path = ".status.active.digest",
        priority = 1
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(
    description = "The plugin, its settings, and the subjects it applies to.",
    extend("x-kubernetes-validations" = [{
        "rule": "self.decision != 'promotion' || !has(self.selector) || (!has(self.selector.matchLabels) && !has(self.selector.matchExpressions))",
        "message": "promotion is decided for the whole cluster, so it takes no selector",
        "fieldPath": ".selector",
    }, {
        "rule": "self.decision == 'batch' || !has(self.namespaceSelector) || (!has(self.namespaceSelector.matchLabels) && !has(self.namespaceSelector.matchExpressions))",
        "message": "only the subjects of batch are in namespaces",
        "fieldPath": ".namespaceSelector",
    }])
)]
pub struct PolicySpec {
    /// Which decision the plugin makes. It cannot be changed.
    #[schemars(extend(
        "enum" = ["promotion", "batch", "driver", "conditions", "placement"],
        "x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "it cannot be changed; create another policy"}],
    ))]
    pub decision: String,
    #[serde(flatten)]
    pub revision: RevisionSpec,
    /// Limits the policy to subjects with these labels. Not for promotion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// Limits the policy to subjects in namespaces with these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    /// Of the policies that match a subject the highest wins, then the lowest name.
    #[serde(default)]
    pub priority: i32,
}

// Everything that is swapped together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionSpec {
    /// `builtin:NAME`, `file:PATH` inside the host's plugin folder, or `configmap:NAME/KEY` in the
    /// host's namespace.
    #[schemars(length(max = 1024), pattern(r"^(builtin|file|configmap|oci):.+"))]
    pub plugin: String,
    /// Given to the plugin, which checks them before they take effect.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::any_object")]
    pub settings: Map<String, Value>,
    /// Objects that are watched and given to the plugin, by alias. Never a Secret.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub references: BTreeMap<String, Reference>,
    /// What one call may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.apiVersion != 'v1' || self.kind != 'Secret'",
    "message": "a plugin is never shown a Secret",
    "fieldPath": ".kind",
}]))]
pub struct Reference {
    /// Such as `v1` or `apps/v1`.
    #[schemars(length(max = 317), pattern(schema::API_VERSION))]
    pub api_version: String,
    /// Such as `ConfigMap`.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// Required if the kind is namespaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub namespace: Option<String>,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// All the plugin's memories together, such as `128Mi`. Default 64Mi; at most 4Gi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = r"^[0-9]+(\.[0-9]+)?(k|M|G|Ki|Mi|Gi)?$"))]
    pub memory: Option<IntOrString>,
    /// About one unit an instruction. Default: 500 million, plus 2,000 per byte of the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub fuel: Option<i64>,
    /// Such as `500ms` or `5s`. Default 2s; at most 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"))]
    pub timeout: Option<String>,
}

/// What the host has made of the spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the spec that the conditions describe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The revision that decides: the latest one that loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active: Option<LoadedRevision>,
    /// The revision that was active before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<LoadedRevision>,
    #[serde(default)]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoadedRevision {
    #[serde(flatten)]
    pub spec: RevisionSpec,
    /// SHA-256 of the plugin's bytes.
    pub digest: String,
    /// When it became active.
    pub since: Time,
}
