//! Whether a CRD with the `auto` label gets a migration, and under which name.

use kube_core::{ObjectMeta, ResourceExt};
use trimtab_api::{
    StorageMigration,
    migration::{MIGRATE_LABEL, MigrationSpec, Phase, Target},
};

use super::definition::Definition;
use crate::{Effect, hash};

const CREATED_BY: &str = "trimtab.dev/created-by";

/// What one labelled CRD calls for.
#[derive(Debug, PartialEq)]
pub enum AutoPlan {
    /// It needs no migration, and will need none until it changes.
    Settled,
    /// It has a migration that is unfinished, or one that failed and is not to be repeated.
    Covered,
    /// It needs this migration to be created.
    Create(Box<Effect>),
}

/// Whether a CRD asks for automatic migrations.
pub fn is_labelled(crd: &ObjectMeta) -> bool {
    let value = crd.labels.as_ref().and_then(|labels| labels.get(MIGRATE_LABEL));
    value.is_some_and(|value| value == "auto")
}

/// The resource that the CRD of this name defines.
pub fn target_of(crd_name: &str) -> Option<Target> {
    let (resource, group) = crd_name.split_once('.')?;
    Some(Target { group: group.into(), resource: resource.into() })
}

/// Plans for one CRD. `migrations` must have been listed before `definition` was read, so that one which
/// ended in between has trimmed the stored versions by then.
pub fn plan(
    target: &Target,
    definition: Option<&Definition>,
    migrations: &[StorageMigration],
) -> AutoPlan {
    let Some(definition) = definition.filter(|definition| needs_migration(definition)) else {
        return AutoPlan::Settled;
    };
    let earlier: Vec<_> = migrations.iter().filter(|m| m.spec.resource == *target).collect();
    if earlier.iter().any(|migration| !migration.phase().is_finished()) {
        return AutoPlan::Covered;
    }

    // The name follows from the CRD's generation, so creating is safe to repeat, and a failed migration
    // is tried again only once the CRD is edited or the migration deleted.
    let guard = definition.guard();
    for repeat in 0..=earlier.len() {
        let hash = hash::short(&format!("{} {} {repeat}", guard.uid, guard.generation), 8);
        let name = format!("{}-{}-{hash}", target.resource, guard.storage_version);
        match earlier.iter().find(|migration| migration.name_any() == name) {
            None => return AutoPlan::Create(Box::new(create(&name, target))),
            // An old version has come back into `storedVersions` since it succeeded.
            Some(migration) if migration.phase() == Phase::Succeeded => {}
            Some(_) => break,
        }
    }
    AutoPlan::Covered
}

fn needs_migration(definition: &Definition) -> bool {
    let metadata = &definition.0.metadata;
    is_labelled(metadata)
        && metadata.deletion_timestamp.is_none()
        && definition.stored_versions().len() > 1
}

fn create(name: &str, target: &Target) -> Effect {
    let spec = MigrationSpec { resource: target.clone(), ..MigrationSpec::default() };
    let mut migration = StorageMigration::new(name, spec);
    migration.labels_mut().insert(CREATED_BY.into(), "auto".into());
    Effect::create(&migration)
}
