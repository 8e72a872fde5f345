//! Jobs that run before and after each batch of a rollout.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema;

/// On a CronJob: the rollouts in its namespace that may run it as a hook, with commas between them.
pub const HOOK_FOR: &str = "trimtab.dev/hook-for";
/// On a rollout: the revision that goes on without hooks.
pub const SKIP_HOOKS: &str = "trimtab.dev/skip-hooks";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hooks {
    /// It must succeed before the pods of a batch are touched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_batch: Option<Hook>,
    /// It runs once the pods of a batch are available, and must succeed before the checks begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_batch: Option<Hook>,
}

impl Hooks {
    pub fn is_empty(&self) -> bool {
        self.before_batch.is_none() && self.after_batch.is_none()
    }

    pub fn get(&self, point: HookPoint) -> Option<&Hook> {
        match point {
            HookPoint::BeforeBatch => self.before_batch.as_ref(),
            HookPoint::AfterBatch => self.after_batch.as_ref(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    /// A CronJob in the same namespace, usually a suspended one, whose template is run as a Job. It
    /// must have the annotation `trimtab.dev/hook-for` with the name of this rollout.
    #[schemars(length(min = 1, max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub cron_job: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum HookPoint {
    #[default]
    BeforeBatch,
    AfterBatch,
}

/// The name of the field in `spec.hooks`.
impl fmt::Display for HookPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::BeforeBatch => "beforeBatch",
            Self::AfterBatch => "afterBatch",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HookState {
    #[default]
    Starting,
    Running,
    Succeeded,
    Failed,
}

/// One run of a hook.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HookStatus {
    /// Which hook it is.
    pub name: HookPoint,
    /// The name of its Job.
    pub job: String,
    /// It is Starting until the host has seen the Job.
    pub state: HookState,
    /// Why it failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the host first saw the Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// The position of its batch in `targets`, from 0.
    pub batch: i32,
    /// How many pods are released in all once its batch is.
    pub target: i32,
    /// The ordinals of the pods that the Job is told of, in the order in which they update.
    pub ordinals: Vec<i64>,
    /// Under Evict, those pods themselves.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<super::BatchPod>,
}
