//! Parts that several resources have.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use kube_core::{Expression, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// What the API server gives as `status.observedGeneration` until a host writes one. Without it,
/// Helm and Flux take a resource that has no status for ready.
pub(crate) const NEVER_OBSERVED: i64 = -1;

/// Reads [`NEVER_OBSERVED`] as None, so that no code takes it for a host's word.
pub(crate) fn if_observed<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<i64>, D::Error> {
    Ok(Option::<i64>::deserialize(deserializer)?.filter(|seen| *seen != NEVER_OBSERVED))
}

pub fn find_condition<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find_condition(conditions, type_).is_some_and(|condition| condition.status == "True")
}

/// The condition, if it speaks of the generation in `metadata`.
pub fn current_condition<'a>(
    conditions: &'a [Condition],
    type_: &str,
    metadata: &ObjectMeta,
) -> Option<&'a Condition> {
    find_condition(conditions, type_)
        .filter(|found| found.observed_generation == metadata.generation)
}

/// What made the latest decision about this object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecidedBy {
    /// The DecisionPolicy. Absent when the default built-in decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// The plugin's reference.
    pub plugin: String,
    /// SHA-256 of the plugin's bytes.
    pub digest: String,
}

/// What one guard said in the latest decision about this object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GuardStatus {
    /// The guard's DecisionPolicy.
    pub policy: String,
    /// Its answer in one word, such as `proceed` or `wait`. A guard that is `unanswered` holds.
    pub verdict: String,
    /// The guard's reason, or the reason why it has no answer.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The details, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The plugin's reference, if one is loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    /// SHA-256 of the plugin's bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

/// A Kubernetes label selector. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must have exactly these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "message": "In and NotIn need values; Exists and DoesNotExist take none",
    "fieldPath": ".values",
}]))]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How the label relates to the values.
    pub operator: Operator,
    /// For In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    #[default]
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        kube_core::Selector::from(self).matches(labels)
    }
}

impl From<&Selector> for kube_core::Selector {
    fn from(written: &Selector) -> Self {
        let mut selector = Self::from_iter(written.match_labels.clone());
        selector.extend(written.match_expressions.iter().map(Requirement::expression));
        selector
    }
}

impl Requirement {
    fn expression(&self) -> Expression {
        let (key, values) = (self.key.clone(), self.values.iter().cloned().collect());
        match self.operator {
            Operator::In => Expression::In(key, values),
            Operator::NotIn => Expression::NotIn(key, values),
            Operator::Exists => Expression::Exists(key),
            Operator::DoesNotExist => Expression::DoesNotExist(key),
        }
    }
}

pub(crate) fn ten_minutes() -> i32 {
    600
}

/// When a workload that is progressing last got further.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProgressTimer {
    /// The workload's UID.
    pub uid: String,
    /// The generation that is going out.
    pub generation: i64,
    /// The fewest pods seen left to update, start or remove. Only a new low is progress.
    pub least_left: i64,
    /// When that was reached.
    pub since: Time,
    /// A pod seen in a crash loop, which counts as crashing until it is gone, or ready and steady.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crashing_pod: Option<String>,
}
