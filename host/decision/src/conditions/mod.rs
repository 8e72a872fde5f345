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

/// How many conditions an answer may have. With a full-length message in each, the status still
/// fits in etcd.
const MOST_CONDITIONS: usize = 32;
/// The condition types that the host sets itself. An answer may not use them.
pub const HOST_TYPES: [&str; 6] =
    ["Ready", "Reconciling", "Stalled", "Mirrored", "Pruned", "VersionReached"];

/// The status of a Kubernetes condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Status {
    /// The condition holds.
    True,
    /// The condition does not hold.
    False,
    /// It cannot be told whether the condition holds.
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

/// A condition that a source or the rollup reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about, such as `Available`.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether the condition holds.
    pub status: Status,
    /// The cause, as its controller wrote it. It may be empty or illegal, so pass it through
    /// [`text::legal_reason`] before you put it in an answer.
    pub reason: String,
    /// The details, for people.
    pub message: String,
    /// When the status last changed.
    pub since: Timestamp,
}

/// One entry of the rollup's `sources`, with what the host observed of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Source {
    /// The source's name in the rollup's spec.
    pub name: String,
    /// The source's position in the rollup's spec. A lower one is more important.
    pub level: u32,
    /// Whether the rollup's availability depends on this source. If not, the source has no
    /// `Available` condition.
    pub critical: bool,
    /// The objects that the source matched.
    pub objects: Vec<Meta>,
    /// The conditions of those objects, taken together.
    pub conditions: Vec<Condition>,
    /// The latest ten times at which one of its conditions changed status, oldest first.
    pub changes: Vec<Timestamp>,
}

/// The sources of one StatusRollup, whose conditions are to be merged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    /// The time, the policy's settings and the objects that it refers to.
    pub context: Context,
    /// The StatusRollup.
    pub rollup: Meta,
    /// Every source in the rollup's spec.
    pub sources: Vec<Source>,
    /// The conditions that the rollup reports at present.
    pub previous: Vec<Condition>,
}

impl Request {
    /// Returns each source's condition of this type, most important source first.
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

/// A condition for the rollup to report. It has no time, because the host keeps that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Merged {
    /// What the condition is about. It may not be one of [`HOST_TYPES`].
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether the condition holds.
    pub status: Status,
    /// The cause, in CamelCase. It may not be empty.
    pub reason: String,
    /// The details, for people. The host cuts them to [`text::MESSAGE_BYTES`].
    pub message: String,
}

impl Merged {
    /// Makes a condition from its parts. They are checked later, with the whole answer.
    pub fn new(type_: &str, status: Status, reason: &str, message: &str) -> Self {
        Self { type_: type_.into(), status, reason: reason.into(), message: message.into() }
    }
}

/// The conditions that the rollup should report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    /// At most 32 valid Kubernetes conditions, each of a different type.
    pub conditions: Vec<Merged>,
    /// The reason for this answer, and when to ask again.
    pub why: Explanation,
}

/// The `conditions` decision, which is asked for each StatusRollup.
#[derive(Clone, Copy, Debug)]
pub struct Conditions;

impl Decision for Conditions {
    crate::decision_basics!(Conditions);

    const DEFAULT_PLUGIN: &'static str = "first-failing";
    const SUBJECT_KIND: &'static str = "StatusRollup";
    const SUBJECT_SHORT_NAME: &'static str = "rollup";
    const UNORDERED_LISTS: &'static [&'static str] = &["conditions"];
    const KEYED_LISTS: &'static [(&'static str, &'static str)] = &[("conditions", "type")];
    const PROGRESS_FIELDS: &'static [&'static str] = &["/sources", "/previous"];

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
