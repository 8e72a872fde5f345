//! How each state of a migration shows in its status, and the writes to a migration.

use trimtab_api::{
    Reason, StorageMigration, find_condition,
    migration::{MigrationStatus, Phase},
};
use trimtab_decision::Timestamp;

use crate::{
    Cause, Effect,
    conditions::{self, Conditions, Health},
    effect::Target,
    time,
};

/// Keeps a running migration until its worker has stopped and cleared the CRD's condition.
pub const FINALIZER: &str = "trimtab.dev/migration";

/// What a migration's phase and conditions say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MigrationState {
    pub phase: Phase,
    pub health: Health,
    pub cause: Cause,
}

impl MigrationState {
    pub fn waiting(cause: Cause) -> Self {
        Self { phase: Phase::Pending, health: Health::Reconciling, cause }
    }

    /// Pending, until the migration named `other` has ended.
    pub fn queued_behind(other: &str) -> Self {
        let message = format!("waiting for {other}, which migrates the same resource");
        Self::waiting(Cause::new(Reason::Queued, message))
    }

    /// Pending, with so many others that naming the one ahead would rewrite them all at each start.
    pub fn queued_among_many() -> Self {
        let message = "waiting for its turn among the migrations of the same resource";
        Self::waiting(Cause::new(Reason::Queued, message))
    }

    pub fn running(cause: Cause) -> Self {
        Self { phase: Phase::Running, health: Health::Reconciling, cause }
    }

    pub fn succeeded(message: &str) -> Self {
        let cause = Cause::new(Reason::Migrated, message);
        Self { phase: Phase::Succeeded, health: Health::Ready, cause }
    }

    pub fn failed(cause: Cause) -> Self {
        Self { phase: Phase::Failed, health: Health::Stalled, cause }
    }

    /// The same state, for a cause that needs a person.
    pub fn stalled(self) -> Self {
        Self { health: Health::Stalled, ..self }
    }

    /// How a finished migration ended. `Ready` cannot tell, as it may since have said that the
    /// migration was unreadable.
    pub fn at_the_end(migration: &StorageMigration) -> Option<Self> {
        let (phase, conditions) = (migration.phase(), &migration.status.as_ref()?.conditions);
        let (type_, health) = match phase {
            Phase::Succeeded => ("Succeeded", Health::Ready),
            _ => ("Failed", Health::Stalled),
        };
        let ended = find_condition(conditions, type_)?;
        Some(Self { phase, health, cause: Cause::of_condition(ended) })
    }

    /// Puts this state in the migration's status. One that goes back to Pending loses its progress.
    pub fn show(&self, migration: &mut StorageMigration, now: Timestamp) {
        let generation = migration.metadata.generation;
        let status = migration.status.get_or_insert_default();
        match self.phase {
            Phase::Pending => {
                let MigrationStatus { conditions, decided_by, guards, .. } = std::mem::take(status);
                *status = MigrationStatus {
                    conditions,
                    decided_by,
                    guards,
                    ..MigrationStatus::default()
                };
            }
            Phase::Running => {
                status.started_at.get_or_insert(time::time(now));
            }
            Phase::Succeeded | Phase::Failed => {
                status.finished_at.get_or_insert(time::time(now));
                status.cursor = None;
            }
        }
        status.phase = self.phase;
        status.observed_generation = generation;
        let mut conditions = Conditions { list: &mut status.conditions, generation, now };
        conditions.set_health(self.health, &self.cause);
        conditions.flag("Running", self.phase == Phase::Running, &self.cause);
        conditions.flag("Succeeded", self.phase == Phase::Succeeded, &self.cause);
        conditions.flag("Failed", self.phase == Phase::Failed, &self.cause);
    }
}

/// What the status says now, if the host has written one.
pub fn health(migration: &StorageMigration) -> Option<(Health, Cause)> {
    conditions::health(&migration.status.as_ref()?.conditions)
}

/// Writes the status of `edited`, guarded by the version of `read`. None if `read` has it already.
pub fn status_write(read: &StorageMigration, edited: &StorageMigration) -> Option<Effect> {
    if read.status == edited.status {
        return None;
    }
    let mut edited = edited.clone();
    edited.metadata.resource_version = read.metadata.resource_version.clone();
    Some(Effect::replace_status(&edited))
}

/// Adds or removes the [`FINALIZER`]. None if `read` is as it should be.
pub fn finalizer_write(read: &StorageMigration, present: bool) -> Option<Effect> {
    Effect::set_finalizer(Target::of(read), &read.metadata, FINALIZER, present)
}
