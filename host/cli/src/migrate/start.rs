//! Creates a StorageMigration for each resource, and follows them to their ends.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams},
};
use trimtab_api::{
    StorageMigration, find_condition,
    migration::{MigrationSpec, MigrationStatus, Phase, Target},
};
use trimtab_decision::text::printable;
use trimtab_operator::cluster;

use super::Args;
use crate::{failure::Failure, follow, output};

/// After this long without a word from a host, it is likely that none is running.
const PATIENCE: Duration = Duration::from_secs(5);

/// All are created before any is followed, so the promotion plugin chooses their order.
pub async fn run(client: Client, targets: Vec<Target>, args: &Args) -> Result<(), Failure> {
    let (api, started) = (Api::all(client), Instant::now());
    let mut migrations = Vec::new();
    for resource in targets {
        let spec = MigrationSpec {
            resource,
            priority: args.priority,
            paused: false,
            max_objects_per_second: args.max_objects_per_second,
            allow_field_loss: args.allow_field_loss,
        };
        let migration = submit(&api, spec).await?;
        if args.no_wait {
            output::result(&migration.name_any())?;
        } else {
            migrations.push(migration);
        }
    }
    if let [only] = migrations.as_slice() {
        return follow_one(&api, only, args.timeout).await;
    }

    let mut unfinished = Vec::new();
    for migration in &migrations {
        // Even after the time is up, one look tells whether it has finished.
        let left =
            args.timeout.map(|all| all.saturating_sub(started.elapsed()).max(4 * follow::POLL));
        if let Err(failure) = follow_one(&api, migration, left).await {
            output::note(&format!("error: {}", failure.message()));
            unfinished.push(migration.spec.resource.to_string());
        }
    }
    if unfinished.is_empty() {
        return Ok(());
    }
    Err(Failure::failed(format!("not migrated: {}", unfinished.join(", "))))
}

async fn follow_one(
    api: &Api<StorageMigration>,
    migration: &StorageMigration,
    timeout: Option<Duration>,
) -> Result<(), Failure> {
    let name = migration.name_any();
    // Hidden until there is a total to measure against.
    let bar =
        ProgressBar::hidden().with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len}")?);
    let followed = follow::within(timeout, &name, to_its_end(api, migration, &bar)).await;
    bar.finish_and_clear();
    let status = followed?;

    let (reason, message) = summary(&status);
    if status.phase == Phase::Succeeded {
        // A host or a CRD from before these counts leaves both at 0.
        if status.changed > 0 || status.unchanged > 0 {
            let (resource, MigrationStatus { changed, unchanged, .. }) =
                (&migration.spec.resource, &status);
            output::note(&format!("{resource}: {changed} changed, {unchanged} unchanged"));
        }
        return output::result(&printable(&format!("{}: {message}", migration.spec.resource)));
    }
    for failure in &status.failures {
        let namespace = failure.namespace.as_ref().map(|namespace| format!("{namespace}/"));
        output::note(&format!(
            "  {}{}: {}",
            namespace.unwrap_or_default(),
            failure.name,
            failure.message
        ));
    }
    Err(Failure::failed(format!("{name} failed: {reason}: {message}")))
}

/// Run twice, the command joins the migration that it made while that one still waits. One that
/// has begun is not joined: it may have passed objects that must be rewritten for a new key.
async fn submit(
    api: &Api<StorageMigration>,
    spec: MigrationSpec,
) -> Result<StorageMigration, Failure> {
    let existing = cluster::parsed::list(api, &ListParams::default()).await.map_err(|error| {
        match cluster::status_code(&error) {
            Some(404) => Failure::crds_missing(),
            _ => Failure::cannot("list StorageMigrations")(error),
        }
    })?;
    let is_twin = |m: &StorageMigration| {
        m.spec == spec && m.phase() == Phase::Pending && m.metadata.deletion_timestamp.is_none()
    };
    if let Some(twin) = existing.readable.into_iter().find(is_twin) {
        output::note(&format!(
            "storagemigration/{} already waits for {}",
            twin.name_any(),
            spec.resource
        ));
        return Ok(twin);
    }
    let mut migration = StorageMigration::new("", spec);
    migration.metadata.name = None;
    migration.metadata.generate_name = Some(format!("{}-", migration.spec.resource.resource));
    let created = api
        .create(&PostParams::default(), &migration)
        .await
        .map_err(Failure::cannot("create the migration"))?;
    output::note(&format!(
        "storagemigration/{} created for {}",
        created.name_any(),
        created.spec.resource
    ));
    Ok(created)
}

async fn to_its_end(
    api: &Api<StorageMigration>,
    migration: &StorageMigration,
    bar: &ProgressBar,
) -> Result<MigrationStatus, Failure> {
    let (name, started) = (migration.name_any(), Instant::now());
    let mut last_line = String::new();
    loop {
        let live = follow::next(&name, async || api.get_opt(&name).await).await?;
        let live = live.filter(|live| live.uid() == migration.uid());
        let live =
            live.ok_or_else(|| Failure::failed(format!("{name} was deleted, which cancels it")))?;

        let line = match live.status.filter(|status| status.observed_generation.is_some()) {
            Some(status) if status.phase.is_finished() => return Ok(status),
            Some(status) => show(&status, bar),
            None if started.elapsed() > PATIENCE => {
                "no host has taken it up yet; is `trimtab run` running?".into()
            }
            None => String::new(),
        };
        if line != last_line {
            bar.suspend(|| output::note(&line));
        }
        last_line = line;
    }
}

/// Moves the bar, and returns the words to print above it. Without a terminal they carry the count.
fn show(status: &MigrationStatus, bar: &ProgressBar) -> String {
    let (reason, message) = summary(status);
    let Some(total) = status.total else { return format!("{reason}: {message}") };
    if bar.length().is_none() {
        bar.set_draw_target(ProgressDrawTarget::stderr());
    }
    bar.set_length(total.unsigned_abs());
    bar.set_position(status.rewritten.unsigned_abs());
    if bar.is_hidden() {
        return format!("{}/{total} {reason}: {message}", status.rewritten);
    }
    format!("{reason}: {message}")
}

fn summary(status: &MigrationStatus) -> (&str, &str) {
    find_condition(&status.conditions, "Ready")
        .map_or(("", ""), |ready| (&ready.reason, &ready.message))
}
