//! StorageMigration: rewriting every object of a resource, then trimming `storedVersions`.
//!
//! ```text
//! auto ──creates──► Pending ──promoter──► Running ──worker──► Succeeded, Failed
//!                             (asks the plugin)     (rewrites objects, then trims)
//! ```
//!
//! The promoter writes the status of a pending migration and its worker that of a running one, so the
//! two never race. Their rules are in [`trimtab_plan::migration`].

mod auto;
mod execute;
mod observe;
mod promoter;
mod waking;
mod worker;
mod workers;

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, core::PartialObjectMeta, runtime::watcher};
use tokio::sync::Semaphore;
use trimtab_api::{StorageMigration, migration::Phase};
use trimtab_decision::promotion::Promotion;
use trimtab_policy::Policies;
use trimtab_runtime::{client::Cluster, metrics::METRICS, watch::Watch};

pub(crate) use self::execute::clear_crd_condition;
use crate::MigrationOptions;

/// How many migrations can run at full speed together. More share these connections.
const FULL_SPEED_MIGRATIONS: usize = 4;

/// What the creator, the promoter and the workers share.
struct MigrationContext {
    client: Client,
    /// A client whose responses keep their `managedFields`.
    managed_fields_client: Client,
    /// These two watches only wake tasks. What is acted on is read from the API server.
    migrations: Watch<StorageMigration>,
    crds: Watch<PartialObjectMeta<CustomResourceDefinition>>,
    options: MigrationOptions,
    /// Each rewrite that is in flight has a permit.
    connections: Semaphore,
}

pub(crate) async fn run(cluster: Cluster, policies: Policies, options: MigrationOptions) {
    let (all, client) = (watcher::Config::default, cluster.watch_client);
    let context = Arc::new(MigrationContext {
        client: cluster.client,
        managed_fields_client: cluster.managed_fields_client,
        migrations: Watch::start("StorageMigrations", Api::all(client.clone()), all()),
        crds: Watch::start("CustomResourceDefinitions", Api::all(client), all()),
        connections: Semaphore::new(options.concurrency * FULL_SPEED_MIGRATIONS),
        options,
    });
    let _exported = METRICS.objects.export(&context.migrations);
    policies.expect_one_subject::<Promotion>();
    context.migrations.until(|store| store.listed).await;
    tokio::join!(
        promoter::run(context.clone(), policies),
        auto::run(context.clone()),
        measure(&context.migrations)
    );
}

/// Keeps the gauges of running migrations up to date.
async fn measure(migrations: &Watch<StorageMigration>) {
    let publish = || {
        let running: Vec<_> =
            migrations.store().all().filter_map(|migration| remaining(migration)).collect();
        METRICS.migrations_running.set(running.len() as i64);
        METRICS.migration_remaining.set(running.into_iter().fold(0, i64::saturating_add));
    };
    migrations.on_next_changes(remaining, publish).await;
}

/// How many objects a migration has yet to rewrite. None unless it is running.
fn remaining(migration: &StorageMigration) -> Option<i64> {
    let status = migration.status.as_ref().filter(|status| status.phase == Phase::Running)?;
    Some(status.total.unwrap_or_default().saturating_sub(status.rewritten).max(0))
}
