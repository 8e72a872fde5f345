//! How the conditions of many sources merge into one status.

#[cfg(feature = "generate")]
mod generate;
mod wire;

use std::collections::HashSet;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};

#[doc(hidden)]
pub use crate::mirror_conditions as mirror_types;
use crate::{Context, Decision, Explanation, Meta, Timestamp, Violation, check::require, text};

/// With a full-length message in each, the status still fits in etcd.
const MOST_CONDITIONS: usize = 32;
/// The host sets these itself.
pub const HOST_TYPES: [&str; 6] =
    ["Ready", "Reconciling", "Stalled", "Mirrored", "Pruned", "VersionReached"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Status {
    True,
    False,
    #[default]
    Unknown,
}

impl From<bool> for Status {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl<'de> Deserialize<'de> for Status {
    /// YAML reads an unquoted `True` as a boolean.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match (value.as_bool(), value.as_str()) {
            (Some(true), _) | (_, Some("True")) => Ok(Self::True),
            (Some(false), _) | (_, Some("False")) => Ok(Self::False),
            (_, Some("Unknown")) => Ok(Self::Unknown),
            _ => Err(de::Error::custom(format!(r#"{value} is not "True", "False" or "Unknown""#))),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: Status,
    pub reason: String,
    pub message: String,
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Source {
    pub name: String,
    /// Position in the rollup's spec. Lower is more important.
    pub level: u32,
    pub critical: bool,
    /// The objects that it matched.
    pub objects: Vec<Meta>,
    pub conditions: Vec<Condition>,
    /// When any of its conditions changed status: the latest ten times, oldest first.
    pub changes: Vec<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    pub context: Context,
    pub rollup: Meta,
    pub sources: Vec<Source>,
    /// What the rollup reports now.
    pub previous: Vec<Condition>,
}

impl Request {
    /// Each source's condition of this type, most important source first.
    pub fn reports(&self, type_: &str) -> Vec<(&Source, &Condition)> {
        let mut reports: Vec<_> = self
            .sources
            .iter()
            .flat_map(|source| source.conditions.iter().map(move |c| (source, c)))
            .filter(|(_, condition)| condition.type_ == type_)
            .collect();
        reports.sort_by_key(|(source, _)| (source.level, &source.name));
        reports
    }
}

/// The types that the host gives each source, and whether True is the healthy status.
pub const STANDARD_TYPES: [(&str, bool); 4] =
    [("Available", true), ("Progressing", false), ("Degraded", false), ("Upgradeable", true)];

/// A condition without its time, which the host keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Merged {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: Status,
    pub reason: String,
    pub message: String,
}

impl Merged {
    pub fn new(type_: &str, status: Status, reason: &str, message: &str) -> Self {
        Self { type_: type_.into(), status, reason: reason.into(), message: message.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    /// One per type, each valid as a Kubernetes condition.
    pub conditions: Vec<Merged>,
    pub why: Explanation,
}

#[derive(Clone, Copy, Debug)]
pub struct Conditions;

impl Decision for Conditions {
    crate::decision_basics!(Conditions);

    const DEFAULT_PLUGIN: &'static str = "first-failing";
    const SUBJECT_KIND: &'static str = "StatusRollup";
    const SUBJECT_SHORT_NAME: &'static str = "rollup";
    const UNORDERED_LISTS: &'static [&'static str] = &["conditions"];
    const KEYED_LISTS: &'static [(&'static str, &'static str)] = &[("conditions", "type")];

    fn check(_: &Request, answer: &Answer) -> Result<(), Violation> {
        let count = answer.conditions.len();
        require!(
            count <= MOST_CONDITIONS,
            "bounded-conditions",
            "there are {count} conditions, and at most {MOST_CONDITIONS} are allowed"
        );
        let mut seen = HashSet::new();
        for Merged { type_, reason, .. } in &answer.conditions {
            require!(
                text::is_condition_type(type_),
                "legal-type",
                "{type_:?} cannot be a condition's type"
            );
            require!(
                !HOST_TYPES.contains(&type_.as_str()),
                "reserved-type",
                "the host sets {type_} itself"
            );
            require!(seen.insert(type_), "one-per-type", "{type_} appears twice");
            require!(
                text::is_reason(reason),
                "legal-reason",
                "{reason:?} cannot be the reason of {type_}; write it in CamelCase"
            );
        }
        Ok(())
    }

    fn trim(answer: &mut Answer) {
        for condition in &mut answer.conditions {
            condition.message = text::cut(&condition.message, text::MESSAGE_BYTES).into_owned();
        }
    }

    fn remove_wording(answer: &mut Value) {
        if let Some(Value::Array(conditions)) = answer.get_mut("conditions") {
            for condition in conditions {
                *condition = json!({"type": condition["type"], "status": condition["status"]});
            }
        }
    }
}
