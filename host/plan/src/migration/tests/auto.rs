//! Which CRDs get an automatic migration.

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, from_value, json};
use trimtab_api::{StorageMigration, migration::Phase};

use super::{NOW, crd, migration, parse, target};
use crate::{
    effect::Change,
    migration::auto::{AutoPlan, plan},
};

/// The name of the first migration of the CRD. A host that named it otherwise would repeat one that an
/// earlier host saw fail.
const FIRST: &str = "widgets-v2-6d04ea11";

fn created(crd: &Value, migrations: &[StorageMigration]) -> Option<StorageMigration> {
    let AutoPlan::Create(effect) = plan(&target("widgets"), Some(&parse(crd)), migrations) else {
        return None;
    };
    let Change::Create { object, .. } = effect.change else { panic!("not a create") };
    Some(from_value(object).unwrap())
}

#[test]
fn only_a_labelled_crd_that_stays_and_has_two_stored_versions_needs_a_migration() {
    let made = created(&crd(&["v1", "v2"]), &[]).unwrap();
    let metadata = json!({"name": FIRST, "labels": {"trimtab.dev/created-by": "auto"}});
    assert_eq!((json!(made.metadata), made.spec.resource), (metadata, target("widgets")));

    assert_eq!(plan(&target("widgets"), None, &[]), AutoPlan::Settled);
    for (section, field, value) in [
        ("status", "storedVersions", json!(["v2"])),
        ("metadata", "labels", json!({})),
        ("metadata", "labels", json!({"trimtab.dev/migrate": "Auto"})),
        ("metadata", "deletionTimestamp", json!(NOW)),
    ] {
        let mut crd = crd(&["v1", "v2"]);
        crd[section][field] = value;
        assert_eq!(plan(&target("widgets"), Some(&parse(&crd)), &[]), AutoPlan::Settled, "{field}");
    }
}

#[test]
fn an_unfinished_migration_or_its_own_failed_one_is_not_joined_by_another() {
    for (name, resource, phase, generation, creates) in [
        ("manual", "widgets", "Pending", 2, false),
        ("manual", "widgets", "Running", 2, false),
        ("manual", "widgets", "Failed", 2, true),
        ("manual", "gadgets", "Running", 2, true),
        (FIRST, "widgets", "Failed", 2, false),
        (FIRST, "widgets", "Failed", 3, true),
        (FIRST, "widgets", "Succeeded", 2, true),
    ] {
        let mut crd = crd(&["v1", "v2"]);
        crd["metadata"]["generation"] = generation.into();
        let made = created(&crd, &[migration(name, resource, phase)]);
        assert_eq!(made.is_some(), creates, "{name} of {resource} is {phase} at {generation}");
    }
}

proptest! {
    /// Each round ends the migration that it made, and may then edit the CRD.
    #[test]
    fn each_migration_gets_a_new_name_and_a_failure_is_repeated_only_after_an_edit(
        rounds in vec((any::<bool>(), any::<bool>()), 1..8),
    ) {
        let (mut crd, mut all) = (crd(&["v1", "v2"]), Vec::<StorageMigration>::new());
        let mut has_failed = false;
        for (round, (succeeds, is_edited)) in rounds.into_iter().enumerate() {
            let made = created(&crd, &all);
            prop_assert_eq!(made.is_none(), has_failed);
            if let Some(mut made) = made {
                prop_assert!(all.iter().all(|other| other.metadata.name != made.metadata.name));
                let with_it = [all.clone(), vec![made.clone()]].concat();
                prop_assert!(created(&crd, &with_it).is_none(), "a second pass created another");
                made.status.get_or_insert_default().phase =
                    if succeeds { Phase::Succeeded } else { Phase::Failed };
                all.push(made);
                has_failed = !succeeds;
            }
            if is_edited {
                crd["metadata"]["generation"] = (round + 3).into();
                has_failed = false;
            }
        }
    }
}
