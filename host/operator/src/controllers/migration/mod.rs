//! StorageMigration: rewriting every object of a resource, then trimming `storedVersions`.
//!
//! ```text
//! auto ──creates──► Pending ──promoter──► Running ──worker──► Succeeded, Failed
//!                             (asks the plugin)     (rewriter, CRD condition, trim)
//! ```
//!
//! The promoter writes the status of a pending migration and its worker that of a running one, so
//! the two never race.

mod auto;
mod baseline;
mod definition;
mod field_loss;
mod managed_fields;
mod objects;
mod pacer;
mod progress;
mod promoter;
mod queue;
mod rewriter;
mod state;
mod upstream;
mod worker;

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, api::ListParams, core::PartialObjectMeta, runtime::watcher};
use tokio::sync::Semaphore;
use trimtab_api::{StorageMigration, migration::Phase};
use trimtab_plan::Cause;
use trimtab_policy::Policies;
use trimtab_runtime::{client::Cluster, error::failure, metrics::METRICS, parsed, watch::Watch};

use crate::MigrationOptions;

/// Holds a running migration until its worker has stopped and cleared the CRD's condition.
const FINALIZER: &str = "trimtab.dev/migration";
/// How many migrations can run at full speed together. More share these connections.
const FULL_SPEED_MIGRATIONS: usize = 4;

struct MigrationContext {
    client: Client,
    managed_fields_client: Client,
    api: Api<StorageMigration>,
    /// These two only wake tasks. What is acted on is read from the API server.
    migrations: Watch<StorageMigration>,
    crds: Watch<PartialObjectMeta<CustomResourceDefinition>>,
    options: MigrationOptions,
    connections: Semaphore,
}

impl MigrationContext {
    async fn list(&self) -> Result<Vec<StorageMigration>, Cause> {
        Ok(self.list_apart().await?.0)
    }

    /// Every migration, and the UIDs of those that cannot be read. These stand in the list as
    /// paused: they still occupy their resource, and are never started.
    async fn list_apart(&self) -> Result<(Vec<StorageMigration>, HashSet<String>), Cause> {
        let listed = parsed::list(&self.api, &ListParams::default()).await;
        let listed = listed.map_err(|error| failure("list StorageMigrations", &error))?;
        let (mut all, mut unreadable) = (listed.readable, HashSet::new());
        // One that has no remains names no resource.
        for remains in listed.unreadable.iter().filter_map(|object| object.remains.as_deref()) {
            let mut stand_in = remains.clone();
            stand_in.spec.paused = true;
            unreadable.extend(stand_in.metadata.uid.clone());
            all.push(stand_in);
        }
        Ok((all, unreadable))
    }
}

/// For a running migration that no host will finish. `target` is its `spec.resource`.
pub(crate) async fn clear_crd_condition(
    client: &Client,
    target: &serde_json::Value,
) -> Result<(), Cause> {
    let target = serde_json::from_value(target.clone()).unwrap_or_default();
    let Some(definition) = definition::Definition::read(client, &target).await? else {
        return Ok(());
    };
    definition
        .mark_cancelled(client)
        .await
        .map_err(|error| failure("clear the CRD's condition", &error))
}

pub(crate) async fn run(cluster: Cluster, policies: Policies, options: MigrationOptions) {
    let everything = watcher::Config::default;
    let context = Arc::new(MigrationContext {
        api: Api::all(cluster.client.clone()),
        client: cluster.client,
        managed_fields_client: cluster.managed_fields_client,
        migrations: Watch::start(
            "StorageMigrations",
            Api::all(cluster.watch_client.clone()),
            everything(),
        ),
        crds: Watch::start(
            "CustomResourceDefinitions",
            Api::all(cluster.watch_client),
            everything(),
        ),
        connections: Semaphore::new(options.concurrency * FULL_SPEED_MIGRATIONS),
        options,
    });
    context.migrations.until(|store| store.listed).await;
    tokio::join!(
        promoter::run(context.clone(), policies),
        auto::run(&context),
        measure(&context.migrations)
    );
}

async fn measure(migrations: &Watch<StorageMigration>) {
    fn remaining(migration: &StorageMigration) -> Option<i64> {
        let status = migration.status.as_ref().filter(|_| migration.phase() == Phase::Running)?;
        Some(status.total.unwrap_or_default().saturating_sub(status.rewritten).max(0))
    }
    let publish = || {
        let running: Vec<_> =
            migrations.store().all().filter_map(|migration| remaining(migration)).collect();
        METRICS.migrations_running.set(running.len() as i64);
        METRICS.migration_remaining.set(running.into_iter().fold(0, i64::saturating_add));
    };
    migrations.on_next_changes(remaining, publish).await;
}
