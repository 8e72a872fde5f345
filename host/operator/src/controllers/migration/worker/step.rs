//! One step of a running migration: the guards in order, then the work of its stage.

use std::time::Duration;

use kube::ResourceExt;
use tokio::time::Instant;
use trimtab_api::{
    Reason, StorageMigration,
    migration::{Cursor, MigrationSpec, MigrationStatus, Stage},
};
use trimtab_plan::{
    Cause, Effect,
    migration::{
        definition::Definition,
        directive::Directive,
        field_loss::LossCheck,
        progress::{self, Progress},
        queue,
        state::MigrationState,
        upstream,
    },
};
use trimtab_runtime::{clock, discovery, error::failure, executor};

use super::{Next, Worker, objects::Objects, rewrite::Rewrite};
use crate::{controllers::migration::observe, field_loss};

/// A CRD applied together with its migration takes a moment to be served.
const DISCOVERY_GRACE: Duration = Duration::from_secs(5);
const DISCOVERY_POLL: Duration = Duration::from_millis(500);

/// The state to show, or None to leave it, and when to go on.
pub(super) type Stepped = Result<(Option<MigrationState>, Next), Cause>;

pub(super) fn running(reason: Reason, message: impl AsRef<str>, next: Next) -> Stepped {
    Ok((Some(MigrationState::running(Cause::new(reason, message))), next))
}

/// Whether the API server has the resource, in a form that can be migrated.
enum Located {
    Found(Objects),
    Missing(Cause),
}

impl Worker {
    /// Takes one step, and records its progress in `migration`.
    pub(super) async fn step(
        &mut self,
        migration: &mut StorageMigration,
        directive: Directive,
    ) -> Stepped {
        let client = self.context.client.clone();
        if !self.has_no_rival {
            let listing = observe::migrations(&client).await?;
            if let Some(rival) = queue::rival(migration, &listing.all) {
                return Ok((Some(MigrationState::queued_behind(&rival.name_any())), Next::Never));
            }
            self.has_no_rival = true;
        }
        let rest = directive.follow(migration, clock::now());
        let (spec, status) = (&migration.spec, migration.status.get_or_insert_default());

        let definition = observe::definition(&client, &self.target).await?;
        let definition = definition.as_ref();
        self.crd = definition.map(Definition::guard);
        let has_restarted = self.restart_if_crd_changed(status);

        if let Some(cause) = rest {
            return Ok((Some(MigrationState::running(cause)), Next::OnChange));
        }
        if let Some(cause) = observe::upstream(&client).await?.obstacle(&self.target) {
            return Ok((
                Some(MigrationState::running(cause)),
                Next::At(Instant::now() + upstream::POLL),
            ));
        }
        let objects = match self.locate(definition).await? {
            Located::Found(objects) => objects,
            Located::Missing(cause) => return self.await_discovery(definition, cause).await,
        };
        self.missing_since = None;
        let loss_check = match definition {
            Some(definition) if !spec.allow_field_loss => LossCheck::new(definition),
            _ => LossCheck::default(),
        };

        let rewrite = Rewrite { objects, definition, loss_check };
        match self.work(spec, status, rewrite, has_restarted).await {
            Err(cause) if cause.reason == Reason::FieldLoss => self.fail(definition, cause).await,
            stepped => stepped,
        }
    }

    /// Does the work of the cursor's stage. An error with the reason `FieldLoss` ends the migration.
    async fn work(
        &mut self,
        spec: &MigrationSpec,
        status: &mut MigrationStatus,
        rewrite: Rewrite<'_>,
        has_restarted: bool,
    ) -> Stepped {
        if let Some(cause) = rewrite.loss_check.unseen().refusal() {
            return Err(cause);
        }
        let definition = rewrite.definition;
        let cursor = status.cursor.clone().unwrap_or_default();
        if let Some(definition) = definition
            && cursor.stage != Stage::Finishing
            && !self.write_crd(definition.mark_migrating(&self.name, clock::now())).await?
        {
            return Ok((None, Next::Now));
        }
        match cursor.stage {
            Stage::Settling => match self.settle(&cursor, definition, has_restarted) {
                Some(waiting) => waiting,
                None => self.begin_listing(status, &rewrite).await,
            },
            Stage::Listing | Stage::Mending => {
                self.rewrite_page(spec, status, &cursor, rewrite).await
            }
            Stage::Retrying => {
                let window = self.context.options.retry_window;
                if !progress::should_give_up(&cursor, window, clock::now()) {
                    return self.retry(spec, status, &cursor, rewrite).await;
                }
                let predicate = "could not be rewritten, so nothing was trimmed";
                self.fail(definition, progress::refusals(status, predicate)).await
            }
            Stage::Finishing => self.succeed(status, definition).await,
        }
    }

    pub(super) fn progress<'a>(&'a mut self, status: &'a mut MigrationStatus) -> Progress<'a> {
        Progress { status, backlog: &mut self.backlog, now: clock::now() }
    }

    /// Starts the run over and returns true, unless the CRD just read still stores objects as the
    /// cursor assumes. Then the cursor moves up to that CRD.
    fn restart_if_crd_changed(&mut self, status: &mut MigrationStatus) -> bool {
        let current = self.crd.clone();
        match &mut status.cursor {
            Some(cursor) if progress::guard_stands(cursor.crd.as_ref(), current.as_ref()) => {
                cursor.crd = current;
                false
            }
            _ => {
                self.timer = None;
                self.progress(status).begin_run(current);
                true
            }
        }
    }

    /// Finds where the objects are served: by the CRD if there is one, and otherwise by discovery.
    async fn locate(&mut self, definition: Option<&Definition>) -> Result<Located, Cause> {
        let (context, target) = (&self.context, &self.target);
        let found = |version: &str| {
            let client = context.managed_fields_client.clone();
            Located::Found(Objects::new(client, &target.group, version, &target.resource))
        };
        let missing = |reason, message: String| Located::Missing(Cause::new(reason, message));
        if let Some(definition) = definition {
            return Ok(match definition.request_version() {
                Some(version) => found(version),
                None => missing(Reason::NotMigratable, format!("no version of {target} is served")),
            });
        }
        if let Some(objects) = self.built_in.take() {
            return Ok(Located::Found(objects));
        }

        let served = discovery::find_plural(&context.client, &target.group, &target.resource).await;
        let served = served.map_err(|error| failure(&format!("look up {target}"), &error))?;
        let Some(served) = served else {
            let hint = "`kubectl api-resources` lists each plural name and group";
            let message = format!("the API server has no resource {target}; {hint}");
            return Ok(missing(Reason::UnknownResource, message));
        };
        let allows = |verb: &str| served.verbs.iter().any(|allowed| allowed == verb);
        if !allows("list") || !allows("patch") {
            let message = format!("{target} cannot be both listed and patched");
            return Ok(missing(Reason::NotMigratable, message));
        }
        Ok(found(&served.resource.version))
    }

    /// Gives a resource that is missing a moment to appear, and then fails the migration.
    async fn await_discovery(&mut self, definition: Option<&Definition>, cause: Cause) -> Stepped {
        if self.missing_since.get_or_insert_with(Instant::now).elapsed() >= DISCOVERY_GRACE {
            return self.fail(definition, cause).await;
        }
        running(
            Reason::WaitingForResource,
            cause.message,
            Next::At(Instant::now() + DISCOVERY_POLL),
        )
    }

    /// Waits before the first rewrite, if the CRD has an old stored version. None once that is over.
    ///
    /// An API server that has not yet seen the new storage version still writes the old one, and an
    /// object that it writes after we have passed would be missed.
    fn settle(
        &mut self,
        cursor: &Cursor,
        definition: Option<&Definition>,
        has_restarted: bool,
    ) -> Option<Stepped> {
        if let Some(definition) = definition.filter(|definition| definition.has_old_versions()) {
            let (wait, version) = (self.context.options.settle, definition.storage_version());
            let deadline = self.deadline((cursor.run, cursor.attempt, cursor.stage), wait);
            if Instant::now() < deadline || has_restarted {
                let message = format!(
                    "giving API servers {wait:?} to adopt {version} as the storage version"
                );
                return Some(match cursor.run {
                    1 => running(Reason::Settling, message, Next::At(deadline)),
                    _ => running(
                        Reason::Restarted,
                        format!("the CRD changed, so it runs again; {message}"),
                        Next::At(deadline),
                    ),
                });
            }
        }
        None
    }

    /// Looks at every object first, so that a migration which would lose fields rewrites none.
    async fn begin_listing(
        &mut self,
        status: &mut MigrationStatus,
        rewrite: &Rewrite<'_>,
    ) -> Stepped {
        if let Some(definition) = rewrite.definition {
            let found = tokio::select! {
                found = field_loss::survey(&self.context.client, definition, &rewrite.loss_check) => found?,
                () = self.interruption() => return Ok((None, Next::Now)),
            };
            if let Some(cause) = found.refusal() {
                return Err(cause);
            }
        }
        self.progress(status).list_from_the_start();
        self.rewriting()
    }

    /// Trims `storedVersions`, and only then calls the migration a success.
    async fn succeed(&self, status: &MigrationStatus, definition: Option<&Definition>) -> Stepped {
        let mut message = format!("rewrote {}", progress::objects(status.rewritten));
        if let Some(definition) = definition {
            if !self.write_crd(definition.mark_migrated(&self.name, clock::now())).await? {
                return Ok((None, Next::Now));
            }
            message += &format!("; {} is the only stored version", definition.storage_version());
        }
        Ok((Some(MigrationState::succeeded(&message)), Next::Never))
    }

    async fn fail(&self, definition: Option<&Definition>, cause: Cause) -> Stepped {
        if let Some(definition) = definition
            && !self.write_crd(definition.mark_failed(&self.name, clock::now())).await?
        {
            return Ok((None, Next::Now));
        }
        Ok((Some(MigrationState::failed(cause)), Next::Never))
    }

    /// Makes a write to the CRD's status, if there is one. It returns false if the CRD changed since it
    /// was read, so that the step must look again.
    async fn write_crd(&self, effect: Option<Effect>) -> Result<bool, Cause> {
        let Some(effect) = effect else { return Ok(true) };
        match executor::execute_unconditionally(&self.context.client, &effect).await {
            Ok(_) => Ok(true),
            Err(error) if error.code() == Some(409) => Ok(false),
            Err(error) => Err(error.cause("write the CRD's status")),
        }
    }
}
