//! The task that carries one running migration to its end.
//!
//! Each step reads the migration and its CRD from the API server, does about a second of work and
//! saves the status. What a step does is in [`step`]; when to take one is here.

mod pages;
mod step;

use std::{sync::Arc, time::Duration};

use kube::{Resource, ResourceExt};
use tokio::{sync::watch, time::Instant};
use trimtab_api::{
    DecidedBy, Reason, StorageMigration,
    migration::{CrdGuard, Failure, Phase, Stage, Target},
};
use trimtab_plan::Cause;
use trimtab_runtime::{
    backoff::{
        Backoff, self,
    },
    error::{failure, status_code},
    executor::write,
};

use super::{
    FINALIZER, MigrationContext,
    definition::Definition,
    objects::Objects,
    pacer::Pacer,
    state::{
        State, self,
    },
};

/// The promotion plugin's latest word on a running migration.
#[derive(Clone, Debug, PartialEq)]
pub struct Directive {
    pub by: Option<DecidedBy>,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Go,
    Rest(Cause),
    /// The plugin faulted, so its last answer stands.
    Undecided(Cause),
}

/// When to take the next step, unless something changes first.
enum Next {
    Now,
    At(Instant),
    OnChange,
    AfterBackoff,
    Never,
}

pub struct Worker {
    context: Arc<MigrationContext>,
    name: String,
    uid: String,
    target: Target,
    directive: watch::Receiver<Directive>,
    pacer: Pacer,
    /// What the latest step read. Anything newer interrupts the work.
    generation: Option<i64>,
    crd: Option<CrdGuard>,
    /// The rest is forgotten at a restart, which only makes the migration wait or list again.
    backlog: Vec<Failure>,
    /// The end of the wait that a run, attempt and stage began.
    timer: Option<((i32, i32, Stage), Instant)>,
    missing_since: Option<Instant>,
    built_in: Option<Objects>,
    has_no_rival: bool,
}

impl Worker {
    pub(super) fn new(
        context: Arc<MigrationContext>,
        migration: &StorageMigration,
        directive: watch::Receiver<Directive>,
    ) -> Self {
        Self {
            context,
            name: migration.name_any(),
            uid: migration.uid().unwrap_or_default(),
            target: migration.spec.resource.clone(),
            directive,
            pacer: Pacer::new(),
            generation: None,
            crd: None,
            backlog: Vec::new(),
            timer: None,
            missing_since: None,
            built_in: None,
            has_no_rival: false,
        }
    }

    pub async fn run(mut self) {
        let mut backoff = Backoff::default();
        loop {
            let next = self.turn().await.unwrap_or_else(|cause| {
                tracing::warn!("StorageMigration {}: {}", self.name, cause.message);
                Next::AfterBackoff
            });
            if !matches!(next, Next::AfterBackoff) {
                backoff.reset();
            }
            let delay = match next {
                Next::Never => return,
                Next::Now => continue,
                Next::At(time) => Some(time.saturating_duration_since(Instant::now())),
                Next::AfterBackoff => Some(backoff.next_delay()),
                Next::OnChange => None,
            };
            tokio::select! {
                () = self.interruption() => {}
                () = backoff::sleep(delay) => {}
            }
        }
    }

    /// Ends when the spec, the CRD's spec or the plugin's word is newer than the latest step saw.
    async fn interruption(&self) {
        fn is_newer(object: &impl Resource, uid: &str, generation: Option<i64>) -> bool {
            object.meta().uid.as_deref() == Some(uid) && object.meta().generation > generation
        }
        let (crd_name, mut directive) = (self.target.to_string(), self.directive.clone());
        tokio::select! {
            Ok(()) = directive.changed() => {}
            // Deleting raises the generation too.
            () = self.context.migrations.until(|store| {
                store.named(&self.name).is_some_and(|m| is_newer(&**m, &self.uid, self.generation))
            }) => {}
            () = self.context.crds.until(|store| {
                let both = store.named(&crd_name).zip(self.crd.as_ref());
                both.is_some_and(|(crd, seen)| is_newer(&**crd, &seen.uid, Some(seen.generation)))
            }) => {}
        }
    }

    async fn read(&self) -> kube::Result<Option<StorageMigration>> {
        let found = self.context.api.get_opt(&self.name).await?;
        Ok(found.filter(|migration| migration.metadata.uid.as_ref() == Some(&self.uid)))
    }

    async fn turn(&mut self) -> Result<Next, Cause> {
        let directive = self.directive.borrow_and_update().clone();
        // If a read fails, a change that is already known must not end the wait at once.
        (self.generation, self.crd) = (Some(i64::MAX), None);
        let live = match self.read().await.map_err(|error| failure("read it", &error))? {
            Some(live) if live.phase() != Phase::Running => return Ok(Next::Never),
            Some(live) if live.metadata.deletion_timestamp.is_none() => live,
            deleted => return self.cancel(deleted).await,
        };
        self.generation = live.metadata.generation;

        let mut edited = live.clone();
        let (state, next) = match self.step(&mut edited, directive).await {
            Ok(stepped) => stepped,
            Err(cause) if cause.reason == Reason::Forbidden => {
                (Some(State::running(cause).stalled()), Next::AfterBackoff)
            }
            Err(cause) => (Some(State::running(cause)), Next::AfterBackoff),
        };
        // An interrupted step saves nothing, except that it has seen this generation of the CRD.
        if let Some(state) = state {
            state.show(&mut edited);
        }
        if let Err(error) = self.save(&live, &edited).await {
            // It may describe work that the status does not.
            self.backlog.clear();
            return Err(failure("save its status", &error));
        }
        Ok(next)
    }

    async fn save(&self, read: &StorageMigration, edited: &StorageMigration) -> kube::Result<()> {
        match state::save(&self.context, read, edited).await {
            // An edit to the spec or the labels takes nothing from the work just done.
            Err(error) if status_code(&error) == Some(409) => match self.read().await? {
                Some(live) if live.status == read.status => {
                    state::save(&self.context, &live, edited).await.map(drop)
                }
                _ => Err(error),
            },
            saved => saved.map(drop),
        }
    }

    /// Nothing is in flight by now, so a successor can start as soon as the finalizer is off.
    async fn cancel(&self, deleted: Option<StorageMigration>) -> Result<Next, Cause> {
        let client = &self.context.client;
        if let Some(definition) = Definition::read(client, &self.target).await? {
            let cleared = definition.mark_cancelled(client).await;
            cleared.map_err(|error| failure("clear the CRD's condition", &error))?;
        }
        if let Some(mut live) = deleted {
            if live.finalizers().iter().any(|name| name != FINALIZER) {
                // It lingers for someone else, and must not block the resource meanwhile.
                let read = live.clone();
                State::failed(Cause::new(Reason::Cancelled, "it was deleted while it ran"))
                    .show(&mut live);
                live = state::save(&self.context, &read, &live)
                    .await
                    .map_err(|error| failure("save its status", &error))?;
            }
            let released = write::set_finalizer(&self.context.api, &live, FINALIZER, false).await;
            released.map_err(|error| failure("remove its finalizer", &error))?;
        }
        tracing::info!("StorageMigration {}: cancelled, and nothing was trimmed", self.name);
        Ok(Next::Never)
    }

    /// When the wait for this point of the migration ends. It starts at the first call.
    fn deadline(&mut self, point: (i32, i32, Stage), wait: Duration) -> Instant {
        self.timer.take_if(|(other, _)| *other != point);
        self.timer.get_or_insert_with(|| (point, Instant::now() + wait)).1
    }
}
