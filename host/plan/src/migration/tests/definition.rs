//! The host's writes to the status of a CRD.

use serde_json::{Value, json};
use trimtab_decision::Timestamp;

use super::{NOW, crd, parse};
use crate::{Effect, effect::Change, migration::definition::Definition};

type Mark = fn(&Definition, &str, Timestamp) -> Option<Effect>;

/// Makes the write, which must be guarded, and returns the fields of the status that it names.
fn apply(crd: &mut Value, effect: Option<Effect>) -> Vec<String> {
    let Effect { target, change, .. } = effect.unwrap();
    let Change::PatchStatus { status, version } = change else { panic!("{change:?}") };
    assert_eq!(target.to_string(), "CustomResourceDefinition widgets.a.test");
    assert_eq!(version.as_str(), "7");
    let fields = status.as_object().unwrap();
    crd["status"].as_object_mut().unwrap().extend(fields.clone());
    fields.keys().cloned().collect()
}

#[test]
fn only_a_success_trims_and_each_write_is_made_once() {
    let marks: [(Mark, _, _); 3] = [
        (Definition::mark_migrating, "MigrationRunning", json!(["v1", "v2"])),
        (Definition::mark_failed, "MigrationFailed", json!(["v1", "v2"])),
        (Definition::mark_migrated, "MigrationSucceeded", json!(["v2"])),
    ];
    for (mark, reason, stored) in marks {
        let mut crd = crd(&["v1", "v2"]);
        let effect = mark(&parse(&crd), "m", NOW);
        apply(&mut crd, effect);
        assert_eq!(crd["status"]["storedVersions"], stored);
        assert_eq!(crd["status"]["conditions"][0], json!({"type": "Established", "novel": 1}));
        assert_eq!(crd["status"]["conditions"][1]["reason"], reason);
        assert_eq!(mark(&parse(&crd), "m", NOW.plus_seconds(60)), None);
    }
}

#[test]
fn an_old_version_is_trimmed_even_if_the_condition_says_success_already() {
    let mut crd = crd(&["v1", "v2"]);
    for _ in 0..2 {
        crd["status"]["storedVersions"] = json!(["v1", "v2"]);
        let effect = parse(&crd).mark_migrated("m", NOW);
        apply(&mut crd, effect);
        assert_eq!(crd["status"]["storedVersions"], json!(["v2"]));
    }
}

#[test]
fn cancelling_removes_only_a_condition_that_says_running() {
    let (mut crd, untouched) = (crd(&["v1", "v2"]), crd(&["v1", "v2"]));
    assert_eq!(parse(&crd).mark_cancelled(), None);
    let failed = parse(&crd).mark_failed("m", NOW);
    apply(&mut crd, failed);
    assert_eq!(parse(&crd).mark_cancelled(), None);

    let running = parse(&crd).mark_migrating("m", NOW);
    apply(&mut crd, running);
    let cancelled = parse(&crd).mark_cancelled();
    assert_eq!(apply(&mut crd, cancelled), ["conditions"]);
    assert_eq!(crd, untouched);
}
