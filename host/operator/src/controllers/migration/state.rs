//! How each state of a migration shows in its status.

use kube::Resource;
use trimtab_api::{
    Reason, StorageMigration, find_condition,
    migration::{MigrationStatus, Phase},
};
use trimtab_plan::{
    Cause,
    conditions::{
        Conditions, Health, self,
    },
    time,
};
use trimtab_runtime::{clock, events, executor::write};

use super::MigrationContext;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub phase: Phase,
    pub health: Health,
    pub cause: Cause,
}

impl State {
    pub fn waiting(cause: Cause) -> Self {
        Self { phase: Phase::Pending, health: Health::Reconciling, cause }
    }

    pub fn running(cause: Cause) -> Self {
        Self { phase: Phase::Running, health: Health::Reconciling, cause }
    }

    pub fn succeeded(message: &str) -> Self {
        Self {
            phase: Phase::Succeeded,
            health: Health::Ready,
            cause: Cause::new(Reason::Migrated, message),
        }
    }

    pub fn failed(cause: Cause) -> Self {
        Self { phase: Phase::Failed, health: Health::Stalled, cause }
    }

    pub fn stalled(self) -> Self {
        Self { health: Health::Stalled, ..self }
    }

    pub fn show(&self, migration: &mut StorageMigration) {
        let generation = migration.metadata.generation;
        let status = migration.status.get_or_insert_default();
        match self.phase {
            Phase::Pending => {
                let MigrationStatus { conditions, decided_by, .. } = std::mem::take(status);
                *status = MigrationStatus { conditions, decided_by, ..MigrationStatus::default() };
            }
            Phase::Running => {
                drop(status.started_at.get_or_insert_with(|| time::time(clock::now())))
            }
            Phase::Succeeded | Phase::Failed => {
                status.finished_at.get_or_insert_with(|| time::time(clock::now()));
                status.cursor = None;
            }
        }
        status.phase = self.phase;
        status.observed_generation = generation;
        let mut conditions =
            Conditions { list: &mut status.conditions, generation, now: clock::now() };
        conditions.set_health(self.health, &self.cause);
        conditions.flag("Running", self.phase == Phase::Running, &self.cause);
        conditions.flag("Succeeded", self.phase == Phase::Succeeded, &self.cause);
        conditions.flag("Failed", self.phase == Phase::Failed, &self.cause);
    }

    /// What the status says now, if the host has written one.
    pub fn of(migration: &StorageMigration) -> Option<Self> {
        let (health, cause) = conditions::health(&migration.status.as_ref()?.conditions)?;
        Some(Self { phase: migration.phase(), health, cause })
    }

    /// How a finished migration ended. `Ready` may since have said that it was unreadable.
    pub fn at_the_end(migration: &StorageMigration) -> Option<Self> {
        let (phase, conditions) = (migration.phase(), &migration.status.as_ref()?.conditions);
        let (type_, health) = match phase {
            Phase::Succeeded => ("Succeeded", Health::Ready),
            _ => ("Failed", Health::Stalled),
        };
        let ended = find_condition(conditions, type_)?;
        Some(Self { phase, health, cause: Cause::of_condition(ended) })
    }
}

/// Writes the status of `edited` unless it equals that of `read`, with an Event for a new reason.
pub async fn save(
    context: &MigrationContext,
    read: &StorageMigration,
    edited: &StorageMigration,
) -> kube::Result<StorageMigration> {
    if read.status == edited.status {
        return Ok(read.clone());
    }
    let mut edited = edited.clone();
    edited.meta_mut().resource_version = read.meta().resource_version.clone();
    let saved = write::replace_status(&context.api, &edited).await?;
    let said = |migration| State::of(migration).map(|state| (state.health, state.cause));
    events::publish_change(&context.client, &saved, said(read), said(&saved)).await;
    Ok(saved)
}
