//! The records of `trimtab:plugin`, which every decision uses.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::{Json, Pairs, Timestamp};

/// What identifies a Kubernetes object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub labels: Pairs,
    /// Never holds kubectl's last-applied copy of the object.
    pub annotations: Pairs,
    pub created: Timestamp,
}

/// Everything a plugin knows beyond its subject. It has no other clock or input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Context {
    pub now: Timestamp,
    /// The policy's `settings`: always an object.
    #[serde(deserialize_with = "object")]
    pub settings: Json,
    /// The policy's `references`, by alias. An object known not to exist is left out.
    pub references: Pairs<Json>,
    /// Inputs added after 1.0.0.
    pub extra: Pairs,
}

fn object<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
    let fields = Option::<Map<String, Value>>::deserialize(deserializer)?;
    Ok(Value::Object(fields.unwrap_or_default()).into())
}

/// Shown in the subject's status and in its Events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Explanation {
    /// CamelCase, as in a condition.
    pub reason: String,
    pub message: String,
    /// Ask again at this time even if nothing has changed. Must be later than `now`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recheck_at: Option<Timestamp>,
    /// Outputs added after 1.0.0.
    pub extra: Pairs,
}

impl Explanation {
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into(), ..Self::default() }
    }

    pub fn recheck_at(mut self, time: impl Into<Option<Timestamp>>) -> Self {
        self.recheck_at = time.into();
        self
    }
}

/// What a plugin says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Info {
    pub name: String,
    pub version: String,
    pub summary: String,
    /// JSON Schema of the settings, if the plugin takes any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings_schema: Option<Json>,
}
