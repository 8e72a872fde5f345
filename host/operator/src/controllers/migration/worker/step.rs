//! One step of a running migration: the guards in order, then the work of its stage.

use std::time::Duration;

use kube::ResourceExt;
use tokio::time::Instant;
use trimtab_api::{
    Reason, StorageMigration,
    migration::{Cursor, MigrationStatus, Stage},
};
use trimtab_plan::{Cause, conditions::Conditions};
use trimtab_runtime::{
    clock, discovery,
    error::{failure, status_code},
};

use super::{Directive, Next, Verdict, Worker};
use crate::controllers::migration::{
    definition::Definition,
    field_loss,
    objects::Objects,
    progress::{
        Progress, self,
    },
    queue,
    state::State,
    upstream::{
        Upstream, self,
    },
};

/// A CRD applied together with its migration takes a moment to be served.
const DISCOVERY_GRACE: Duration = Duration::from_secs(5);
const DISCOVERY_POLL: Duration = Duration::from_millis(500);

/// The state to show, or None to leave it, and when to go on.
pub(super) type Stepped = Result<(Option<State>, Next), Cause>;

pub(super) fn running(reason: &str, message: impl AsRef<str>, next: Next) -> Stepped {
    Ok((Some(State::running(Cause::new(reason.into(), message))), next))
}

impl Worker {
    pub(super) async fn step(
        &mut self,
        migration: &mut StorageMigration,
        directive: Directive,
    ) -> Stepped {
        let client = self.context.client.clone();
        if !self.has_no_rival {
            if let Some(rival) = queue::rival(migration, &self.context.list().await?) {
                let message =
                    format!("waiting for {}, which migrates the same resource", rival.name_any());
                return Ok((
                    Some(State::waiting(Cause::new(Reason::Queued, message))),
                    Next::Never,
                ));
            }
            self.has_no_rival = true;
        }
        let rest = follow(migration, directive);
        let (spec, status) = (&migration.spec, migration.status.get_or_insert_default());

        let definition = Definition::read(&client, &self.target).await?;
        let definition = definition.as_ref();
        self.crd = definition.map(Definition::guard);
        let is_fresh = self.keep_guard(status);

        if let Some(cause) = rest {
            return Ok((Some(State::running(cause)), Next::OnChange));
        }
        if let Some(cause) = Upstream::read(&client).await?.obstacle(&self.target) {
            return Ok((Some(State::running(cause)), Next::At(Instant::now() + upstream::POLL)));
        }
        let objects = match self.locate(definition).await? {
            Ok(objects) => objects,
            Err(cause) => return self.await_discovery(definition, cause).await,
        };
        self.missing_since = None;
        if let Some(cause) =
            definition.filter(|_| !spec.allow_field_loss).and_then(field_loss::refusal)
        {
            return self.fail(definition, cause).await;
        }

        let cursor = status.cursor.clone().unwrap_or_default();
        if let Some(definition) = definition.filter(|_| cursor.stage != Stage::Finishing)
            && !wrote(definition.mark_migrating(&client, &self.name).await)?
        {
            return Ok((None, Next::Now));
        }
        match cursor.stage {
            Stage::Settling => self.settle(status, &cursor, definition, is_fresh),
            Stage::Listing | Stage::Mending => {
                self.rewrite_page(spec, status, &cursor, objects).await
            }
            Stage::Retrying
                if progress::should_give_up(
                    &cursor,
                    self.context.options.retry_window,
                    clock::now(),
                ) =>
            {
                self.fail(
                    definition,
                    refusals(status, "could not be rewritten, so nothing was trimmed"),
                )
                .await
            }
            Stage::Retrying => self.retry(spec, status, &cursor, objects).await,
            Stage::Finishing => self.succeed(status, definition).await,
        }
    }

    pub(super) fn progress<'a>(&'a mut self, status: &'a mut MigrationStatus) -> Progress<'a> {
        Progress { status, backlog: &mut self.backlog }
    }

    /// Moves the guard up to the CRD just read, or starts over. True if it started over.
    fn keep_guard(&mut self, status: &mut MigrationStatus) -> bool {
        let now = self.crd.clone();
        match &mut status.cursor {
            Some(cursor) if progress::guard_holds(cursor.crd.as_ref(), now.as_ref()) => {
                cursor.crd = now;
                false
            }
            _ => {
                self.timer = None;
                self.progress(status).begin_run(now);
                true
            }
        }
    }

    /// The inner error says why the resource cannot be migrated.
    async fn locate(
        &mut self,
        definition: Option<&Definition>,
    ) -> Result<Result<Objects, Cause>, Cause> {
        let (client, target) = (&self.context.client, &self.target);
        let in_version = |version: &str| {
            Objects::new(
                self.context.managed_fields_client.clone(),
                &target.group,
                version,
                &target.resource,
            )
        };
        if let Some(definition) = definition {
            let unserved =
                || Cause::new(Reason::NotMigratable, format!("no version of {target} is served"));
            return Ok(definition.request_version().map(in_version).ok_or_else(unserved));
        }
        if let Some(objects) = self.built_in.take() {
            return Ok(Ok(objects));
        }
        let served = discovery::find_plural(client, &target.group, &target.resource).await;
        Ok(match served.map_err(|error| failure(&format!("look up {target}"), &error))? {
            Some(served)
                if ["list", "patch"].iter().all(|verb| served.verbs.iter().any(|v| v == verb)) =>
            {
                Ok(in_version(&served.resource.version))
            }
            Some(_) => Err(Cause::new(
                Reason::NotMigratable,
                format!("{target} cannot be both listed and patched"),
            )),
            None => {
                let hint = "`kubectl api-resources` lists each plural name and group";
                Err(Cause::new(
                    Reason::UnknownResource,
                    format!("the API server has no resource {target}; {hint}"),
                ))
            }
        })
    }

    async fn await_discovery(&mut self, definition: Option<&Definition>, cause: Cause) -> Stepped {
        if self.missing_since.get_or_insert_with(Instant::now).elapsed() >= DISCOVERY_GRACE {
            return self.fail(definition, cause).await;
        }
        running("WaitingForResource", cause.message, Next::At(Instant::now() + DISCOVERY_POLL))
    }

    /// An API server that has not yet seen the new storage version still writes the old one, and an
    /// object that it writes after we have passed would be missed.
    fn settle(
        &mut self,
        status: &mut MigrationStatus,
        cursor: &Cursor,
        definition: Option<&Definition>,
        is_fresh: bool,
    ) -> Stepped {
        if let Some(definition) = definition.filter(|definition| definition.has_old_versions()) {
            let (wait, version) = (self.context.options.settle, definition.storage_version());
            let deadline = self.deadline((cursor.run, cursor.attempt, cursor.stage), wait);
            if Instant::now() < deadline || is_fresh {
                let message = format!(
                    "giving API servers {wait:?} to adopt {version} as the storage version"
                );
                return match cursor.run {
                    1 => running("Settling", message, Next::At(deadline)),
                    _ => running(
                        "Restarted",
                        format!("the CRD changed, so it runs again; {message}"),
                        Next::At(deadline),
                    ),
                };
            }
        }
        self.progress(status).list_from_the_start();
        self.rewriting()
    }

    async fn succeed(&self, status: &MigrationStatus, definition: Option<&Definition>) -> Stepped {
        let mut message = format!("rewrote {}", objects(status.rewritten));
        if let Some(definition) = definition {
            if !wrote(definition.mark_migrated(&self.context.client, &self.name).await)? {
                return Ok((None, Next::Now));
            }
            message += &format!("; {} is the only stored version", definition.storage_version());
        }
        Ok((Some(State::succeeded(&message)), Next::Never))
    }

    async fn fail(&self, definition: Option<&Definition>, cause: Cause) -> Stepped {
        if let Some(definition) = definition
            && !wrote(definition.mark_failed(&self.context.client, &self.name).await)?
        {
            return Ok((None, Next::Now));
        }
        Ok((Some(State::failed(cause)), Next::Never))
    }
}

/// Records the plugin's word in the status, and returns why the migration rests, if it does.
fn follow(migration: &mut StorageMigration, Directive { by, verdict }: Directive) -> Option<Cause> {
    let status = migration.status.get_or_insert_default();
    status.decided_by = by;
    let mut conditions = Conditions {
        list: &mut status.conditions,
        generation: migration.metadata.generation,
        now: clock::now(),
    };
    match &verdict {
        Verdict::Undecided(cause) => conditions.set("Decided", false, cause),
        Verdict::Go | Verdict::Rest(_) => {
            conditions.set("Decided", true, &Cause::new(Reason::Answered, ""))
        }
    }
    let by_plugin = match verdict {
        Verdict::Go => None,
        Verdict::Rest(cause) => Some(cause),
        Verdict::Undecided(cause) => status.paused_by_plugin.then_some(cause),
    };
    status.paused_by_plugin = by_plugin.is_some();
    let rest = migration
        .spec
        .paused
        .then(|| Cause::new(Reason::Paused, "spec.paused is set"))
        .or(by_plugin);
    match &rest {
        Some(cause) => conditions.set("Paused", true, cause),
        None => conditions.set("Paused", false, &Cause::new(Reason::NotPaused, "")),
    }
    rest
}

/// False if the CRD changed since it was read, so that the step must look again.
fn wrote(result: kube::Result<()>) -> Result<bool, Cause> {
    match result {
        Ok(()) => Ok(true),
        Err(error) if status_code(&error) == Some(409) => Ok(false),
        Err(error) => Err(failure("write the CRD's status", &error)),
    }
}

fn objects(count: i64) -> String {
    format!("{count} object{}", if count == 1 { "" } else { "s" })
}

pub(super) fn refusals(status: &MigrationStatus, fate: &str) -> Cause {
    let example =
        status.failures.first().map(|first| format!("; {}: {}", first.name, first.message));
    let message = format!(
        "{} in status.failures {fate}{}",
        objects(status.failed),
        example.unwrap_or_default()
    );
    Cause::new(Reason::ObjectsRefused, message)
}
