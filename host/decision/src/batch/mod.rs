//! How far each batch of a rollout reaches, and whether the next one may start.

#[cfg(feature = "generate")]
mod generate;
#[cfg(feature = "generate")]
mod simulation;
mod wire;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[doc(hidden)]
pub use crate::mirror_batch as mirror_types;
use crate::{Context, Decision, Explanation, Meta, Pairs, Timestamp, Violation, check::require};

/// Targets are copied into a status. More than one per pod helps nobody, but a plan with this many
/// batches may meet a set with fewer pods.
const SPARE_TARGETS: usize = 1_000;

/// Written as `3`, `"20%"` or `"rest"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Pods(u32),
    Percent(u32),
    /// Whatever the earlier batches leave.
    Rest,
}

impl Size {
    /// How many of `replicas` pods this is. A percentage rounds up.
    pub fn of(self, replicas: u32) -> u64 {
        match self {
            Self::Pods(pods) => pods.into(),
            Self::Percent(percent) => (u64::from(percent) * u64::from(replicas)).div_ceil(100),
            Self::Rest => replicas.into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pod {
    /// 0 for the lowest ordinal. Kubernetes updates from the highest down.
    pub index: u32,
    pub labels: Pairs,
    pub node: String,
    pub zone: String,
    pub updated: bool,
    /// None while the pod is unavailable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available_since: Option<Timestamp>,
    pub restarts: u32,
    /// Such as `CrashLoopBackOff`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    pub context: Context,
    pub rollout: Meta,
    pub workload: Meta,
    /// Container name to image, in the template going out.
    pub images: Pairs,
    /// The same for the template it replaces.
    pub previous_images: Pairs,
    pub started_at: Timestamp,
    pub replicas: u32,
    /// Increments, as the user wrote them. Empty if the plan gives a count, or nothing.
    pub batches: Vec<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_batches: Option<u32>,
    /// Pods allowed to update so far. Never falls within one revision.
    pub released: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Timestamp>,
    pub pods: Vec<Pod>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    /// Release the next batch, or finish, once the host's own readiness check passes.
    Proceed,
    #[default]
    Wait,
    /// Fail the rollout.
    Abort,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    /// Pods updated once each batch is done: never falling, ending at `replicas`.
    pub targets: Vec<u32>,
    pub gate: Gate,
    pub why: Explanation,
}

#[derive(Clone, Copy, Debug)]
pub struct Batch;

impl Decision for Batch {
    crate::decision_basics!(Batch);

    const DEFAULT_PLUGIN: &'static str = "fixed-steps";
    const SUBJECT_KIND: &'static str = "BatchRollout";
    const SUBJECT_SHORT_NAME: &'static str = "rollout";

    fn check(request: &Request, answer: &Answer) -> Result<(), Violation> {
        let (targets, replicas) = (&answer.targets, request.replicas);
        let most = (replicas as usize).max(SPARE_TARGETS);
        require!(
            targets.len() <= most,
            "bounded-targets",
            "there are {} targets, and at most {most} are allowed",
            targets.len()
        );
        for [earlier, later] in targets.array_windows() {
            require!(
                earlier <= later,
                "targets-never-fall",
                "a target of {later} follows one of {earlier}"
            );
        }
        require!(
            targets.last() == Some(&replicas),
            "targets-end-at-replicas",
            "the last target must be {replicas}, and is {}",
            targets.last().map_or("missing".into(), u32::to_string)
        );
        Ok(())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods(pods) => write!(f, "{pods}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Rest => f.write_str("rest"),
        }
    }
}

const SIZE_FORMS: &str = r#"a number of pods, a whole percentage such as "20%", or "rest""#;

impl FromStr for Size {
    type Err = String;

    /// A quoted `"5"` is refused: other tools read it as five percent.
    fn from_str(text: &str) -> Result<Self, String> {
        if text == "rest" {
            return Ok(Self::Rest);
        }
        let percent = text.strip_suffix('%').and_then(|n| n.parse().ok());
        percent.map(Self::Percent).ok_or_else(|| format!("{text:?} is not {SIZE_FORMS}"))
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Pods(pods) => pods.serialize(serializer),
            _ => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => u32::deserialize(&other)
                .map(Self::Pods)
                .map_err(|_| format!("{other} is not {SIZE_FORMS}")),
        }
        .map_err(de::Error::custom)
    }
}
