//! The task that carries one running migration to its end.
//!
//! Each step reads the migration and its CRD from the API server, does about a second of work and
//! saves the status. What a step does is in [`step`]; when to take one is here.

mod objects;
mod pacer;
mod pages;
mod rewrite;
mod rewriter;
mod step;

use std::{sync::Arc, time::Duration};

use kube::{Api, Resource, ResourceExt};
use tokio::{sync::watch, time::Instant};
use trimtab_api::{
    Reason, StorageMigration,
    migration::{CrdGuard, Failure, Phase, Stage, Target},
};
use trimtab_plan::{
    Cause,
    effect::EffectError,
    migration::{
        directive::Directive,
        state::{self, FINALIZER, MigrationState},
    },
};
use trimtab_runtime::{
    backoff::{self, Backoff},
    clock,
    error::{effect_error, failure},
    executor,
};

use self::{objects::Objects, pacer::Pacer};
use super::{MigrationContext, execute};

/// When to take the next step, unless something changes first.
enum Next {
    Now,
    At(Instant),
    OnChange,
    AfterBackoff,
    Never,
}

/// What the task of one running migration remembers between its steps.
pub struct Worker {
    context: Arc<MigrationContext>,
    name: String,
    uid: String,
    target: Target,
    directive: watch::Receiver<Directive>,
    pacer: Pacer,
    /// The generation and the CRD that the latest step read. Anything newer interrupts the work.
    generation: Option<i64>,
    crd: Option<CrdGuard>,
    // The rest is forgotten at a restart, which only makes the migration wait or list again.
    /// Every object that failed, of which the status has room only for the first.
    backlog: Vec<Failure>,
    /// The end of the wait that a run, attempt and stage began.
    timer: Option<((i32, i32, Stage), Instant)>,
    /// Since when the resource has not been served.
    missing_since: Option<Instant>,
    /// The objects of a resource that has no CRD, as discovery found them for the last page.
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

    /// Takes steps until the migration is no longer running.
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

    /// This very migration, and not a later one of the same name.
    async fn read(&self) -> kube::Result<Option<StorageMigration>> {
        let api = Api::<StorageMigration>::all(self.context.client.clone());
        let found = api.get_opt(&self.name).await?;
        Ok(found.filter(|migration| migration.metadata.uid.as_ref() == Some(&self.uid)))
    }

    /// Reads the migration, takes one step and saves the status.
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
                (Some(MigrationState::running(cause).stalled()), Next::AfterBackoff)
            }
            Err(cause) => (Some(MigrationState::running(cause)), Next::AfterBackoff),
        };
        // An interrupted step saves nothing, except that it has seen this generation of the CRD.
        if let Some(state) = state {
            state.show(&mut edited, clock::now());
        }
        if let Err(error) = self.save(&live, &edited).await {
            // It may describe work that the status does not.
            self.backlog.clear();
            return Err(error.cause("save its status"));
        }
        Ok(next)
    }

    async fn save(
        &self,
        read: &StorageMigration,
        edited: &StorageMigration,
    ) -> Result<StorageMigration, EffectError> {
        let client = &self.context.client;
        let conflict = match execute::save_status(client, read, edited).await {
            Err(error) if error.code() == Some(409) => error,
            saved => return saved,
        };
        // An edit to the spec or the labels takes nothing from the work just done.
        match self.read().await.map_err(|error| effect_error(&error))? {
            Some(live) if live.status == read.status => {
                execute::save_status(client, &live, edited).await
            }
            _ => Err(conflict),
        }
    }

    /// Tidies up after a migration that was deleted while it ran. `deleted` is None if it is gone.
    ///
    /// Nothing is in flight by now, so a successor can start as soon as the finalizer is off.
    async fn cancel(&self, deleted: Option<StorageMigration>) -> Result<Next, Cause> {
        let client = &self.context.client;
        execute::clear_crd_condition(client, &self.target).await?;
        if let Some(mut live) = deleted {
            if live.finalizers().iter().any(|name| name != FINALIZER) {
                // It lingers for someone else, and must not block the resource meanwhile.
                let mut edited = live.clone();
                let cause = Cause::new(Reason::Cancelled, "it was deleted while it ran");
                MigrationState::failed(cause).show(&mut edited, clock::now());
                let saved = execute::save_status(client, &live, &edited).await;
                live = saved.map_err(|error| error.cause("save its status"))?;
            }
            if let Some(effect) = state::finalizer_write(&live, false) {
                let removed = executor::execute_unconditionally(client, &effect).await;
                removed.map_err(|error| error.cause("remove its finalizer"))?;
            }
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
