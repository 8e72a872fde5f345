//! Which storage migrations start now, and which running ones rest.

#[cfg(feature = "generate")]
mod generate;
mod wire;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

#[doc(hidden)]
pub use crate::mirror_promotion as mirror_types;
use crate::{Context, Decision, Explanation, Meta, Timestamp, Violation, check::require};

/// How far a migration has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It waits to be promoted.
    #[default]
    Pending,
    /// It was promoted and has not finished. One that an answer pauses stays in this phase.
    Running,
    /// It has finished its work.
    Succeeded,
    /// It has ended without finishing its work.
    Failed,
}

/// One StorageMigration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Migration {
    /// The StorageMigration's metadata. An answer refers to a migration by its name.
    pub meta: Meta,
    /// The resource that it rewrites: `plural.group`, or `plural` alone for the core group.
    pub target: String,
    /// How far it has come.
    pub phase: Phase,
    /// The priority in its spec. Only plugins give it a meaning, and may prefer higher values.
    pub priority: i32,
    /// When it started, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// When it succeeded or failed, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
}

/// The migrations of the whole cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    /// The time, the policy's settings and the objects that it refers to.
    pub context: Context,
    /// Every unfinished migration, and the latest finished one of each target.
    pub migrations: Vec<Migration>,
}

impl Request {
    /// Returns the migrations that are in `phase`, in the request's order.
    pub fn in_phase(&self, phase: Phase) -> impl Iterator<Item = &Migration> {
        self.migrations.iter().filter(move |m| m.phase == phase)
    }

    fn phase_of(&self, name: &str) -> Option<Phase> {
        self.migrations.iter().find(|m| m.meta.name == name).map(|m| m.phase)
    }
}

/// Which migrations start, and which ones rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    /// The names of pending migrations to start. No two migrations of one target may run at once.
    pub promote: Vec<String>,
    /// The names of running migrations that rewrite nothing until an answer leaves them out.
    pub pause: Vec<String>,
    /// The reason for this answer, and when to ask again.
    pub why: Explanation,
}

/// The `promotion` decision, which is asked once for all StorageMigrations.
#[derive(Clone, Copy, Debug)]
pub struct Promotion;

impl Decision for Promotion {
    crate::decision_basics!(Promotion);

    const DEFAULT_PLUGIN: &'static str = "oldest-first";
    const SUBJECT_KIND: &'static str = "StorageMigration";
    const SUBJECT_SHORT_NAME: &'static str = "migration";
    const IS_CLUSTER_WIDE: bool = true;
    const TAKES_GUARDS: bool = true;
    const UNORDERED_LISTS: &'static [&'static str] = &["promote", "pause"];
    const PROGRESS_FIELDS: &'static [&'static str] = &["/migrations"];

    fn check(request: &Request, answer: &Answer) -> Result<(), Violation> {
        let by_name: HashMap<&str, &Migration> =
            request.migrations.iter().map(|m| (m.meta.name.as_str(), m)).collect();
        let mut named = HashSet::with_capacity(answer.promote.len() + answer.pause.len());
        let mut find = |name| -> Result<&Migration, Violation> {
            require!(named.insert(name), "named-once", "{name:?} is named twice");
            by_name.get(name).copied().ok_or_else(|| Violation {
                rule: "known-migration",
                detail: format!("{name:?} is not in the request"),
            })
        };

        let mut holders: HashMap<&str, &Migration> =
            request.in_phase(Phase::Running).map(|m| (m.target.as_str(), m)).collect();
        holders.reserve(answer.promote.len());
        for name in &answer.promote {
            let migration = find(name.as_str())?;
            require!(
                migration.phase == Phase::Pending,
                "promote-pending",
                "{name:?} is promoted, but it is {:?}",
                migration.phase
            );
            if let Some(other) = holders.insert(&migration.target, migration) {
                return Err(Violation {
                    rule: "one-per-target",
                    detail: format!(
                        "{name:?} and {:?} would both run for {:?}",
                        other.meta.name, migration.target
                    ),
                });
            }
        }
        for name in &answer.pause {
            let phase = find(name.as_str())?.phase;
            require!(
                phase == Phase::Running,
                "pause-running",
                "{name:?} is paused, but it is {phase:?}"
            );
        }
        Ok(())
    }

    fn decides_about(request: &Request, name: &str) -> bool {
        // A finished migration stays in requests, but nothing more is decided about it.
        matches!(request.phase_of(name), Some(Phase::Pending | Phase::Running))
    }

    fn effect_on(request: &Request, answer: &Answer, name: &str) -> Option<&'static str> {
        let effect = if answer.promote.iter().any(|other| other == name) {
            "starts"
        } else if answer.pause.iter().any(|other| other == name) {
            "rests"
        } else if request.phase_of(name) == Some(Phase::Running) {
            "goes on"
        } else {
            "waits"
        };
        Some(effect)
    }

    fn narrow_for_guard(request: &mut Request, so_far: Option<&Answer>) {
        let promoted: HashSet<_> = so_far.iter().flat_map(|answer| &answer.promote).collect();
        request.migrations.retain(|m| m.phase != Phase::Pending || promoted.contains(&m.meta.name));
    }

    fn hold_back(answer: &mut Answer, guard: &Answer) -> bool {
        let before = (answer.promote.len(), answer.pause.len());
        let allowed: HashSet<_> = guard.promote.iter().collect();
        answer.promote.retain(|name| allowed.contains(name));
        let paused: HashSet<_> = answer.pause.iter().cloned().collect();
        answer.pause.extend(guard.pause.iter().filter(|name| !paused.contains(*name)).cloned());
        before != (answer.promote.len(), answer.pause.len())
    }

    fn verdict_on(shown: &Request, answer: &Answer, name: &str) -> &'static str {
        let is_in = |names: &[String]| names.iter().any(|other| other == name);
        match shown.phase_of(name) {
            Some(Phase::Pending) if is_in(&answer.promote) => "start",
            Some(Phase::Pending) => "wait",
            Some(Phase::Running) if is_in(&answer.pause) => "pause",
            Some(Phase::Running) => "run",
            _ => "unasked",
        }
    }
}
