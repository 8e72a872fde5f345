//! How far each batch of a rollout reaches, and whether the next one may start.

mod eviction;
#[cfg(feature = "generate")]
mod generate;
#[cfg(feature = "generate")]
mod simulation;
mod wire;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::eviction::{Eviction, NodeLabels, sort_for_eviction};
#[doc(hidden)]
pub use crate::mirror_batch as mirror_types;
use crate::{Context, Decision, Explanation, Meta, Pairs, Timestamp, Violation, check::require};

/// How many targets are allowed for a set with fewer pods than this.
///
/// Targets are copied into a status, so they are bounded. More than one for each pod is useless,
/// but a plan with many batches may be applied to a small set.
const SPARE_TARGETS: usize = 1_000;

/// The size of one batch, written as `3`, `"20%"` or `"rest"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// A number of pods.
    Pods(u32),
    /// A percentage of the replicas, rounded up.
    Percent(u32),
    /// All the pods that the earlier batches leave.
    Rest,
}

impl Size {
    /// Returns how many of `replicas` pods this is. A percentage rounds up.
    pub fn of(self, replicas: u32) -> u64 {
        match self {
            Self::Pods(pods) => pods.into(),
            Self::Percent(percent) => (u64::from(percent) * u64::from(replicas)).div_ceil(100),
            Self::Rest => replicas.into(),
        }
    }
}

/// One pod of the StatefulSet or DaemonSet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pod {
    /// The pod's position, from 0 for the lowest ordinal. Kubernetes updates the highest first.
    ///
    /// In a rollout by eviction the positions are counted anew for each request.
    pub index: u32,
    /// The pod's own labels.
    pub labels: Pairs,
    /// The name of the pod's node. It is empty until the pod is scheduled.
    pub node: String,
    /// The node's `topology.kubernetes.io/zone` label, or empty if that is not known.
    pub zone: String,
    /// Whether this rollout has moved the pod to the new template.
    pub updated: bool,
    /// When the pod became available, or None while it is unavailable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available_since: Option<Timestamp>,
    /// How often the pod's containers have restarted, all added together.
    pub restarts: u32,
    /// Why a container waits or the pod is not scheduled, such as `CrashLoopBackOff`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_reason: Option<String>,
}

/// A rollout of one revision, as far as it has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    /// The time, the policy's settings and the objects that it refers to.
    pub context: Context,
    /// The BatchRollout.
    pub rollout: Meta,
    /// The StatefulSet or DaemonSet that is being updated.
    pub workload: Meta,
    /// The image of each container in the new template, by container name.
    pub images: Pairs,
    /// The image of each container in the template that is being replaced.
    pub previous_images: Pairs,
    /// When the rollout of this revision began.
    pub started_at: Timestamp,
    /// How many pods the workload should have, less any that a rollout by eviction skips.
    pub replicas: u32,
    /// The size of each batch, as the user wrote it. It is empty if the user listed no sizes.
    pub batches: Vec<Size>,
    /// How many batches the user asked for, in place of listing their sizes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_batches: Option<u32>,
    /// How many pods are allowed to update so far. It never falls within one revision.
    pub released: u32,
    /// When the latest batch was released, or None before the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Timestamp>,
    /// The pods that exist. One that is being replaced may be missing.
    pub pods: Vec<Pod>,
}

/// Whether the rollout may go past its current batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    /// Release the next batch, or finish, once the host's own readiness check passes.
    Proceed,
    /// Release nothing more for now. Set `why.recheck_at` if only time has to pass.
    #[default]
    Wait,
    /// Fail the rollout.
    Abort,
}

/// The batches of the whole rollout, and whether the next one may start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    /// How many pods are updated once each batch is done. The numbers never fall, and the last is
    /// `replicas`.
    pub targets: Vec<u32>,
    /// Whether the next batch may start.
    pub gate: Gate,
    /// The reason for this answer, and when to ask again.
    pub why: Explanation,
}

/// The `batch` decision, which is asked for each BatchRollout.
#[derive(Clone, Copy, Debug)]
pub struct Batch;

impl Decision for Batch {
    crate::decision_basics!(Batch);

    const DEFAULT_PLUGIN: &'static str = "fixed-steps";
    const SUBJECT_KIND: &'static str = "BatchRollout";
    const SUBJECT_SHORT_NAME: &'static str = "rollout";
    const TAKES_GUARDS: bool = true;
    const EXTRA_OUTPUTS: &'static [&'static str] = &[eviction::ORDER];
    const PROGRESS_FIELDS: &'static [&'static str] = &["/pods", "/context/extra"];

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
        eviction::check_order(request, answer)
    }

    fn hold_back(answer: &mut Answer, guard: &Answer) -> bool {
        let is_stricter = matches!(
            (answer.gate, guard.gate),
            (Gate::Proceed, Gate::Wait | Gate::Abort) | (Gate::Wait, Gate::Abort)
        );
        if is_stricter {
            answer.gate = guard.gate;
        }
        is_stricter
    }

    fn is_abort(answer: &Answer) -> bool {
        answer.gate == Gate::Abort
    }

    fn verdict_on(_: &Request, answer: &Answer, _: &str) -> &'static str {
        match answer.gate {
            Gate::Proceed => "proceed",
            Gate::Wait => "wait",
            Gate::Abort => "abort",
        }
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
