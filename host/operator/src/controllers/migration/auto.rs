//! Creates a migration for each labelled CRD that has more than one stored version.

use std::collections::HashMap;

use kube::{Resource, ResourceExt};
use trimtab_api::{
    StorageMigration,
    migration::{MIGRATE_LABEL, MigrationSpec, Phase, Target},
};
use trimtab_engine::Digest;
use trimtab_plan::Cause;
use trimtab_runtime::{
    backoff::{
        Backoff, self,
    },
    error::failure,
    executor::write,
};

use super::{MigrationContext, baseline::Baseline, definition::Definition};

const CREATED_BY: &str = "trimtab.dev/created-by";

fn is_labelled(crd: &impl Resource) -> bool {
    crd.labels().get(MIGRATE_LABEL).is_some_and(|value| value == "auto")
}

pub async fn run(context: &MigrationContext) {
    // The resourceVersion at which a CRD was last seen to need nothing.
    let mut settled = HashMap::new();
    let mut backoff = Backoff::default();
    loop {
        let crd_changed =
            context.crds.next_change(|crd| is_labelled(crd).then(|| crd.resource_version()));
        let mut baseline = Baseline::take(&context.migrations, |m| m.phase().is_finished());
        let retry = match pass(context, &mut settled, &mut baseline).await {
            Ok(()) => {
                backoff.reset();
                None
            }
            Err(cause) => {
                tracing::warn!("{}", cause.message);
                Some(backoff.next_delay())
            }
        };
        tokio::select! {
            () = crd_changed => {}
            () = baseline.outdated(&context.migrations) => {}
            () = backoff::sleep(retry) => {}
        }
    }
}

async fn pass(
    context: &MigrationContext,
    settled: &mut HashMap<String, Option<String>>,
    baseline: &mut Baseline<bool>,
) -> Result<(), Cause> {
    let labelled: HashMap<_, _> = {
        let store = context.crds.store();
        store
            .all()
            .filter(|crd| is_labelled(&***crd))
            .map(|crd| (crd.name_any(), crd.resource_version()))
            .collect()
    };
    settled.retain(|name, version| labelled.get(name) == Some(version));
    if settled.len() == labelled.len() {
        return Ok(());
    }

    // Listed before the CRD is read: one that ends in between has trimmed by then.
    let (migrations, unreadable) = context.list_apart().await?;
    baseline.listed(&migrations, &unreadable);
    let mut outcome = Ok(());
    for (name, version) in labelled {
        let Some((resource, group)) = name.split_once('.').filter(|_| !settled.contains_key(&name))
        else {
            continue;
        };
        let target = Target { group: group.into(), resource: resource.into() };
        match ensure_migration(context, target, &migrations, baseline).await {
            Ok(true) => {}
            Ok(false) => drop(settled.insert(name, version)),
            Err(cause) => outcome = Err(cause),
        }
    }
    outcome
}

/// Whether the CRD needs a migration.
async fn ensure_migration(
    context: &MigrationContext,
    target: Target,
    migrations: &[StorageMigration],
    baseline: &mut Baseline<bool>,
) -> Result<bool, Cause> {
    let definition = Definition::read(&context.client, &target).await?;
    let Some(definition) = definition.filter(|found| {
        is_labelled(&found.0)
            && found.0.metadata.deletion_timestamp.is_none()
            && found.stored_versions().len() > 1
    }) else {
        return Ok(false);
    };
    let same_target: Vec<_> = migrations.iter().filter(|m| m.spec.resource == target).collect();
    if same_target.iter().any(|m| !m.phase().is_finished()) {
        return Ok(true);
    }

    // The name follows from the CRD's generation, so creating is safe to repeat, and a failed
    // migration is tried again only once the CRD is edited or the migration deleted.
    let guard = definition.guard();
    let name_for = |repeat: usize| {
        let hash = Digest::of(format!("{} {} {repeat}", guard.uid, guard.generation).as_bytes());
        format!("{}-{}-{}", target.resource, guard.storage_version, hash.short(8))
    };
    let phase_of =
        |name: &str| same_target.iter().find(|m| m.name_any() == name).map(|m| m.phase());
    let name =
        (0..=same_target.len()).map(name_for).find(|name| phase_of(name) != Some(Phase::Succeeded));
    let Some(name) = name.filter(|name| phase_of(name).is_none()) else { return Ok(true) };

    let mut migration = StorageMigration::new(
        &name,
        MigrationSpec { resource: target.clone(), ..MigrationSpec::default() },
    );
    migration.labels_mut().insert(CREATED_BY.into(), "auto".into());
    baseline.created();
    match context.api.create(&write::post_params(), &migration).await {
        Err(error) if !matches!(&error, kube::Error::Api(status) if status.reason == "AlreadyExists") => {
            Err(failure(&format!("create a migration of {target}"), &error))
        }
        _ => Ok(true),
    }
}
