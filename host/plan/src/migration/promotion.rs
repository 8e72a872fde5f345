//! The promoter's plan: which pending migrations start, and what the others say.
//!
//! It plans every migration that is not running. The status of a running one is its worker's.

use std::{collections::HashMap, time::Duration};

use kube_core::ResourceExt;
use trimtab_api::{
    DecidedBy, GuardStatus, Reason, StorageMigration,
    migration::{Phase, Target},
};
use trimtab_decision::{Checked, Decision, Timestamp, promotion::Promotion};

use super::{
    queue::{self, Listing},
    state::{self, MigrationState},
    upstream::{self, Upstream},
};
use crate::{
    Cause, Effect,
    policy::guards::{self, GuardAnswer},
};

/// How soon a pass is repeated if it met something out of date. It gives a watch time to catch up.
pub const STALE_RETRY: Duration = Duration::from_millis(100);
/// In a queue of up to this many, each migration's status names the one that goes first.
const SHORT_QUEUE: usize = 3;

/// What came of asking the promotion plugin.
pub struct PromotionAnswer<'a> {
    pub by: Option<DecidedBy>,
    pub answer: Result<&'a Checked<Promotion>, &'a Cause>,
    pub guards: &'a [GuardAnswer<Promotion>],
    /// Whether the deciding policy's plugin was called.
    pub was_asked: bool,
}

impl PromotionAnswer<'_> {
    /// Why a guard keeps this migration from starting or from going on, if one does.
    pub fn objection(&self, name: &str) -> Option<Cause> {
        self.guards.iter().find_map(|guard| {
            let Ok((shown, answer)) = &guard.answer else { return guard.stall() };
            let otherwise = match Promotion::verdict_on(shown, answer, name) {
                "wait" => Reason::NotPromoted,
                "pause" => Reason::PausedByPlugin,
                _ => return None,
            };
            Some(Cause::from_plugin(&guard.explanation(answer), otherwise))
        })
    }
}

/// What was found by looking again after the plugin picked migrations to start.
pub enum StartCheck {
    /// Nothing was read, because nothing was picked or the answer's policy is no longer in force.
    Unconfirmed,
    /// One of the reads failed.
    Failed(Cause),
    Confirmed {
        /// Every migration, listed after the plugin answered.
        live: Vec<StorageMigration>,
        upstream: Upstream,
        /// The resources that a worker of this host has not yet let go of.
        busy: Vec<Target>,
    },
}

/// What one pass of the promoter should do.
#[derive(Default)]
pub struct PromotionPlan {
    /// The migrations that need a write, beginning with those that start.
    pub updates: Vec<Update>,
    /// When the plugin wants to be asked again.
    pub wake_at: Option<Timestamp>,
    /// How soon to try again a start that had to wait.
    pub retry_in: Option<Duration>,
}

/// The change to one migration. Its finalizer is written first, and then its status.
pub struct Update {
    pub read: StorageMigration,
    pub edited: StorageMigration,
}

impl Update {
    /// Whether it starts the migration, which is the only update that rests on the policy.
    pub fn is_start(&self) -> bool {
        self.edited.phase() == Phase::Running
    }

    /// A migration has the finalizer from just before it starts until it has stopped running.
    pub fn finalizer_write(&self) -> Option<Effect> {
        state::finalizer_write(&self.read, self.is_start())
    }

    /// `current` is the migration as [`Self::finalizer_write`] left it. One that is being deleted may be
    /// gone by then, and gets no status.
    pub fn status_write(&self, current: &StorageMigration) -> Option<Effect> {
        if current.metadata.deletion_timestamp.is_some() {
            return None;
        }
        state::status_write(current, &self.edited)
    }
}

/// Plans one pass. `decided` is None if every migration has finished, so that nothing was asked.
pub fn plan(
    listing: &Listing,
    decided: Option<&PromotionAnswer>,
    check: &StartCheck,
    now: Timestamp,
) -> PromotionPlan {
    let mut plan = PromotionPlan::default();
    if let Some(decided) = decided {
        plan.wake_at = decided.answer.ok().and_then(|answer| answer.why.recheck_at);
        plan.update_pending(listing, decided, check, now);
    }
    for read in listing.all.iter().filter(|migration| migration.phase().is_finished()) {
        plan.updates.push(Update { read: read.clone(), edited: after_the_end(read, now) });
    }
    plan.updates.retain(|update| {
        let has_write =
            update.finalizer_write().is_some() || update.status_write(&update.read).is_some();
        has_write && listing.is_readable(&update.read)
    });
    plan.updates.sort_by_key(|update| !update.is_start());
    plan
}

impl PromotionPlan {
    /// Makes sure that the next pass is no later than `delay` from now.
    pub fn retry_within(&mut self, delay: Duration) {
        self.retry_in = Some(self.retry_in.map_or(delay, |other| other.min(delay)));
    }

    fn update_pending(
        &mut self,
        listing: &Listing,
        decided: &PromotionAnswer,
        check: &StartCheck,
        now: Timestamp,
    ) {
        let is_picked = |migration: &StorageMigration| {
            decided.answer.is_ok_and(|answer| answer.promote.contains(&migration.name_any()))
        };
        let picks = listing.all.iter().filter(|migration| is_picked(migration));
        let ahead: HashMap<_, _> = (listing.in_phase(Phase::Running).chain(picks))
            .map(|migration| (&migration.spec.resource, migration.name_any()))
            .collect();

        let mut queue_lengths = HashMap::<_, usize>::new();
        for migration in
            listing.in_phase(Phase::Pending).filter(|it| !it.spec.paused && !is_picked(it))
        {
            *queue_lengths.entry(&migration.spec.resource).or_default() += 1;
        }

        for read in listing.in_phase(Phase::Pending) {
            let state = match decided.answer {
                _ if read.spec.paused => MigrationState::waiting(paused()),
                Err(cause) => MigrationState::waiting(cause.clone()).stalled(),
                Ok(answer) if is_picked(read) => {
                    let Some(state) = start(read, check, &answer.why.message) else {
                        self.retry_within(STALE_RETRY);
                        continue;
                    };
                    if state.phase == Phase::Pending {
                        self.retry_within(upstream::POLL);
                    }
                    state
                }
                Ok(answer) => match ahead.get(&read.spec.resource) {
                    Some(_) if queue_lengths[&read.spec.resource] > SHORT_QUEUE => {
                        MigrationState::queued_among_many()
                    }
                    Some(other) => MigrationState::queued_behind(other),
                    None => MigrationState::waiting(
                        (decided.objection(&read.name_any())).unwrap_or_else(|| {
                            Cause::from_plugin(&answer.why, Reason::NotPromoted)
                        }),
                    ),
                },
            };
            let mut edited = read.clone();
            state.show(&mut edited, now);
            let status = edited.status.get_or_insert_default();
            status.decided_by = decided.by.clone();
            let said = guards::statuses(decided.guards, &read.name_any());
            // What guards say while it is queued is about other migrations, and changes at each start.
            if state.cause.reason != Reason::Queued || !have_same_verdicts(&status.guards, &said) {
                status.guards = said;
            }
            self.updates.push(Update { read: read.clone(), edited });
        }
    }
}

fn have_same_verdicts(old: &[GuardStatus], new: &[GuardStatus]) -> bool {
    let verdict = |guard: &GuardStatus| GuardStatus {
        reason: String::new(),
        message: String::new(),
        ..guard.clone()
    };
    old.iter().map(verdict).eq(new.iter().map(verdict))
}

/// The state of a migration that the plugin picked. None leaves it for the next pass, because what the
/// plugin saw is out of date.
fn start(migration: &StorageMigration, check: &StartCheck, why: &str) -> Option<MigrationState> {
    let target = &migration.spec.resource;
    match check {
        StartCheck::Unconfirmed => None,
        StartCheck::Failed(cause) => Some(MigrationState::waiting(cause.clone()).stalled()),
        StartCheck::Confirmed { live, upstream, busy } => {
            if queue::rival(migration, live).is_some() || busy.contains(target) {
                return None;
            }
            Some(match upstream.obstacle(target) {
                Some(cause) => MigrationState::waiting(cause),
                None => MigrationState::running(Cause::new(Reason::Promoted, why)),
            })
        }
    }
}

/// A finished migration stays as it is, unless it was refused for what its spec now allows.
fn after_the_end(migration: &StorageMigration, now: Timestamp) -> StorageMigration {
    let mut edited = migration.clone();
    if let Some(mut state) = MigrationState::at_the_end(migration) {
        if state.cause.reason == Reason::FieldLoss && migration.spec.allow_field_loss {
            state =
                MigrationState::waiting(Cause::new(Reason::Queued, "allowFieldLoss is now set"));
        }
        state.show(&mut edited, now);
    }
    edited
}

pub(super) fn paused() -> Cause {
    Cause::new(Reason::Paused, "spec.paused is set")
}
