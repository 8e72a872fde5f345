//! Available, Progressing, Degraded and Upgradeable, for any object and for many together.
//!
//! Rollups judge their sources with this, and drivers their workloads.
//!
//! | File | Judges |
//! |---|---|
//! | `workload.rs` | Deployments, DaemonSets and StatefulSets |
//! | `troubled.rs` | the pods of those |
//! | `object.rs` | any other object, as kstatus does, with the help of the next two |
//! | `built_in.rs` | Kubernetes' other kinds |
//! | `gateway.rs` | Gateways and routes |
//! | `rules.rs` | by a source's own `availableWhen`, `progressingWhen` and `degradedWhen` |

mod built_in;
mod gateway;
mod object;
pub(crate) mod pods;
mod rolled_out;
mod rules;
#[cfg(test)]
mod tests;
mod timers;
pub mod troubled;
mod workload;

use serde_json::Value;
use trimtab_api::Reason;
use trimtab_decision::{
    conditions::{Merged, STANDARD_TYPES, Status},
    text,
};

pub use self::{
    object::of_object, rolled_out::RolledOut, rules::HealthRules, timers::ProgressTimers,
    workload::WorkloadHealth,
};
use crate::{Cause, json::str_or_empty};

/// How many unhealthy objects a message names. The rest are counted.
const OBJECTS_NAMED: usize = 10;
/// The message that goes with [`Reason::GenerationNotObserved`].
const STALE_STATUS: &str = "its status is about an earlier spec";

/// The four conditions, in the order of [`STANDARD_TYPES`].
#[derive(Clone, Debug, PartialEq)]
pub struct HealthConditions(pub [Merged; 4]);

impl HealthConditions {
    /// Available and Upgradeable, and neither Progressing nor Degraded.
    pub fn healthy() -> Self {
        Self(STANDARD_TYPES.map(|(type_, healthy)| {
            Merged::new(type_, healthy.into(), Reason::AsExpected.as_str(), "")
        }))
    }

    /// The health of something that is missing or cannot be read, which is never taken for healthy.
    pub fn unknown(Cause { reason, message }: &Cause) -> Self {
        let health = Self::healthy().with_reason("Available", Status::Unknown, reason, message);
        health.with_reason("Degraded", Status::True, reason, message)
    }

    /// Replaces one condition. The reason is text, as it may be one that another controller wrote.
    pub fn with(mut self, type_: &str, status: Status, reason: &str, message: &str) -> Self {
        if let Some(condition) = self.0.iter_mut().find(|condition| condition.type_ == type_) {
            let message = text::cut(message, text::MESSAGE_BYTES);
            *condition = Merged::new(type_, status, reason, &message);
        }
        self
    }

    /// As [`Self::with`], for a reason of the host's own.
    pub fn with_reason(self, type_: &str, status: Status, reason: &Reason, message: &str) -> Self {
        self.with(type_, status, reason.as_str(), message)
    }

    /// Replaces one condition, with the reason and the message of another controller's.
    fn with_words_of(self, type_: &str, status: Status, theirs: &Value) -> Self {
        self.with(type_, status, str_or_empty(&theirs["reason"]), str_or_empty(&theirs["message"]))
    }

    /// The health of something that is not Available yet, and will be by itself.
    fn starting(reason: &str, message: &str) -> Self {
        let health = Self::healthy().with("Available", Status::False, reason, message);
        health.with("Progressing", Status::True, reason, message)
    }

    /// The health of something that is not Available, and needs a person.
    fn failed(reason: &str, message: &str) -> Self {
        let health = Self::healthy().with("Available", Status::False, reason, message);
        health.with("Degraded", Status::True, reason, message)
    }

    /// The same health for an object whose status no longer tells whether it works.
    fn in_doubt(mut self, reason: &Reason, message: &str) -> Self {
        let [available, ..] = &self.0;
        if available.status == Status::True {
            self = self.with_reason("Available", Status::Unknown, reason, message);
        }
        self.with_reason("Progressing", Status::True, reason, message)
    }

    /// Makes it Degraded if it is down and not on its way up. A source that has no say in Available
    /// would otherwise fail without a trace.
    pub fn degraded_if_down(self) -> Self {
        let [available, progressing, degraded, _] = self.0.clone();
        if available.status == Status::False
            && progressing.status != Status::True
            && degraded.status != Status::True
        {
            return self.with("Degraded", Status::True, &available.reason, &available.message);
        }
        self
    }

    /// The worst condition of each type among named objects, whose order does not matter. Its message
    /// names the first few that are unhealthy.
    pub fn worst_of(mut named: Vec<(String, Self)>) -> Self {
        named.sort_by(|a, b| a.0.cmp(&b.0));
        let mut worst = Self::healthy();
        for (position, (type_, healthy)) in STANDARD_TYPES.into_iter().enumerate() {
            let mut unhealthy: Vec<_> = named
                .iter()
                .map(|(name, health)| (name.as_str(), &health.0[position]))
                .filter(|(_, condition)| condition.status != Status::from(healthy))
                .collect();
            // A known failure is worse than an Unknown.
            unhealthy.sort_by_key(|(_, condition)| condition.status == Status::Unknown);
            if let Some((_, first)) = unhealthy.first() {
                worst = worst.with(type_, first.status, &first.reason, &name_each(&unhealthy));
            }
        }
        worst
    }
}

/// A message with a line for each of the first few objects. There must be at least one.
fn name_each(unhealthy: &[(&str, &Merged)]) -> String {
    // Each gets an equal share, so that one long message does not crowd out the other names.
    let share = text::MESSAGE_BYTES / unhealthy.len().min(OBJECTS_NAMED + 2);
    let mut lines = Vec::new();
    for (name, Merged { reason, message, .. }) in unhealthy.iter().take(OBJECTS_NAMED) {
        let details = if message.is_empty() { reason } else { message };
        let room = share.saturating_sub(name.len() + 40);
        lines.push(format!("{name}: {}", text::cut(details, room)));
    }
    if unhealthy.len() > OBJECTS_NAMED {
        lines.push(format!("and {} more", unhealthy.len() - OBJECTS_NAMED));
    }
    lines.join("\n")
}
