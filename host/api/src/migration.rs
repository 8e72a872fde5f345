use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DecidedBy, GuardStatus, schema};

/// On a CRD, with the value `auto`: migrate whenever it has more than one stored version.
pub const MIGRATE_LABEL: &str = "trimtab.dev/migrate";

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    crates(kube_core = "::kube_core"),
    group = "trimtab.dev",
    version = "v1alpha1",
    kind = "StorageMigration",
    category = "trimtab",
    status = "MigrationStatus",
    doc = "Rewrites every object of one resource, so that etcd holds it in the storage version.",
    printcolumn(name = "Resource", type_ = "string", json_path = ".spec.resource.resource"),
    printcolumn(name = "Group", type_ = "string", json_path = ".spec.resource.group"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Rewritten", type_ = "integer", json_path = ".status.rewritten"),
    printcolumn(name = "Changed", type_ = "integer", json_path = ".status.changed", priority = 1),
    printcolumn(name = "Total", type_ = "integer", json_path = ".status.total"),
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
#[schemars(description = "What to rewrite, and how fast.")]
pub struct MigrationSpec {
    /// The custom or built-in resource to rewrite. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "it cannot be changed; create another migration"},
    ]))]
    pub resource: Target,
    /// For the promotion plugin, which may prefer higher values. The default one does not.
    #[serde(default)]
    pub priority: i32,
    /// A paused migration does not start. If it is running, it rests and keeps its place.
    #[serde(default)]
    pub paused: bool,
    /// The most writes a second. Default: as many as the API server takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_objects_per_second: Option<i32>,
    /// Go ahead although objects hold fields that the storage version's schema lacks, erasing them.
    #[serde(default)]
    pub allow_field_loss: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// The API group. Empty for the core group.
    #[serde(default)]
    #[schemars(length(max = 253), pattern(schema::GROUP))]
    pub group: String,
    /// The plural name, such as `widgets`.
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub resource: String,
}

/// `plural.group`, which is also the name of its CRD.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.resource),
            group => write!(f, "{}.{group}", self.resource),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

impl Phase {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// How far the migration has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MigrationStatus {
    /// The generation of the spec that this status describes.
    /// It is -1 until a host has seen the object.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::shared::if_observed"
    )]
    pub observed_generation: Option<i64>,
    /// A migration that rests is still Running.
    #[serde(default)]
    pub phase: Phase,
    /// Objects that are done, counting those deleted meanwhile.
    #[serde(default)]
    pub rewritten: i64,
    /// Of those, the objects that etcd stored anew: in another version, or under another key.
    #[serde(default)]
    pub changed: i64,
    /// Of those, the objects that etcd had just as the API server would store them now.
    #[serde(default)]
    pub unchanged: i64,
    /// Objects in all, as far as the API server can tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<i64>,
    /// Objects whose latest rewrite failed.
    #[serde(default)]
    pub failed: i64,
    /// The first 100 of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    /// When it was promoted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it succeeded or failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Whether the promotion plugin's latest answer rests it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused_by_plugin: bool,
    /// Where a restarted host resumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
    /// What made the latest decision about this migration.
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
pub struct Failure {
    /// The object's name.
    pub name: String,
    /// Absent for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The HTTP status of the refusal.
    pub code: i32,
    /// What the API server said.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cursor {
    /// What comes next.
    pub stage: Stage,
    /// Counts from 1, and rises each time a change to the CRD forces a fresh start.
    pub run: i32,
    /// Counts from 1 in each run, and rises each time failed objects are tried again.
    pub attempt: i32,
    /// The API server's token for the next page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continue_token: Option<String>,
    /// Whether any failure of this attempt may pass by itself.
    #[serde(default)]
    pub transient_failures: bool,
    /// When the first attempt of this run ended with failures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<Time>,
    /// The CRD that this run is valid for. Absent for a built-in resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crd: Option<CrdGuard>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    #[default]
    Settling,
    Listing,
    Retrying,
    Mending,
    Finishing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CrdGuard {
    /// The CRD's UID.
    pub uid: String,
    /// The version that objects are being rewritten in.
    pub storage_version: String,
    /// The latest generation up to which the storage version is known to have held.
    pub generation: i64,
}

impl StorageMigration {
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map_or(Phase::Pending, |status| status.phase)
    }
}
