//! Available, Progressing, Degraded and Upgradeable, for any object and for many together. No I/O.

mod pods;
mod workload;

use kube_core::DynamicObject;
use serde_json::Value;
use trimtab_decision::{
    conditions::{Merged, STANDARD_TYPES, Status},
    text,
};

pub use self::workload::{ProgressTimers, WorkloadHealth};
use crate::{
    Cause,
    json::{items, word},
};

const OBJECTS_NAMED: usize = 10;

/// The four conditions, in the order of [`STANDARD_TYPES`].
#[derive(Clone, Debug, PartialEq)]
pub struct HealthConditions(pub [Merged; 4]);

impl HealthConditions {
    pub fn healthy() -> Self {
        Self(
            STANDARD_TYPES
                .map(|(type_, healthy)| Merged::new(type_, healthy.into(), "AsExpected", "")),
        )
    }

    /// For what is missing or cannot be read, which is never healthy.
    pub fn unknown(Cause { reason, message }: &Cause) -> Self {
        let reason = reason.as_str();
        Self::healthy().with("Available", Status::Unknown, reason, message).with(
            "Degraded",
            Status::True,
            reason,
            message,
        )
    }

    pub fn with(mut self, type_: &str, status: Status, reason: &str, message: &str) -> Self {
        for condition in self.0.iter_mut().filter(|condition| condition.type_ == type_) {
            *condition =
                Merged::new(type_, status, reason, &text::cut(message, text::MESSAGE_BYTES));
        }
        self
    }

    /// From an object's own conditions.
    pub fn of_object(object: &DynamicObject) -> Self {
        let status = &object.data["status"];
        let find =
            |type_: &str| items(&status["conditions"]).find(|condition| condition["type"] == type_);
        let is_stale = |part: &Value| {
            part["observedGeneration"]
                .as_i64()
                .is_some_and(|seen| Some(seen) < object.metadata.generation)
        };

        let mut verdict = Self::healthy().with(
            "Available",
            Status::Unknown,
            "NoConditions",
            "it has no Available or Ready condition",
        );
        let mut stale = is_stale(status);
        for (type_, _) in STANDARD_TYPES {
            if let Some(found) =
                find(type_).or_else(|| find("Ready").filter(|_| type_ == "Available"))
            {
                let status = serde_json::from_value(found["status"].clone()).unwrap_or_default();
                verdict =
                    verdict.with(type_, status, word(&found["reason"]), word(&found["message"]));
                stale |= is_stale(found);
            }
        }
        if !stale {
            return verdict;
        }
        let (reason, message) = ("GenerationNotObserved", "its status is about an earlier spec");
        if verdict.0[0].status == Status::True {
            verdict = verdict.with("Available", Status::Unknown, reason, message);
        }
        verdict.with("Progressing", Status::True, reason, message)
    }

    /// The worst of each type, naming the first few that are unhealthy. Their order does not matter.
    pub fn worst_of(mut named: Vec<(String, Self)>) -> Self {
        named.sort_by(|a, b| a.0.cmp(&b.0));
        let mut worst = Self::healthy();
        for (position, (type_, healthy)) in STANDARD_TYPES.into_iter().enumerate() {
            let all = named.iter().map(|(name, verdict)| (name, &verdict.0[position]));
            let mut unhealthy: Vec<_> =
                all.filter(|(_, condition)| condition.status != healthy.into()).collect();
            unhealthy.sort_by_key(|(_, condition)| condition.status == Status::Unknown);
            let Some((_, first)) = unhealthy.first() else { continue };

            // One long message must not crowd out the other names.
            let room = text::MESSAGE_BYTES / unhealthy.len().min(OBJECTS_NAMED + 2);
            let line = |(name, Merged { reason, message, .. }): &(&String, &Merged)| {
                format!(
                    "{name}: {}",
                    text::cut(
                        if message.is_empty() { reason } else { message },
                        room.saturating_sub(name.len() + 40)
                    )
                )
            };
            let mut lines: Vec<_> = unhealthy.iter().take(OBJECTS_NAMED).map(line).collect();
            lines.extend(
                (unhealthy.len() > OBJECTS_NAMED)
                    .then(|| format!("and {} more", unhealthy.len() - OBJECTS_NAMED)),
            );
            worst = worst.with(type_, first.status, &first.reason, &lines.join("\n"));
        }
        worst
    }
}
