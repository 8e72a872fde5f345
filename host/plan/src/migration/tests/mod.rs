//! Tests of the plans that span several files, and the objects that they are made from.

mod auto;
mod definition;
mod directive;
mod field_loss;
mod promotion;

use serde_json::{Value, from_value, json};
use trimtab_api::{DecidedBy, StorageMigration, migration::Target};
use trimtab_decision::{Checked, Timestamp, promotion::Promotion};

use super::{definition::Definition, promotion::PromotionAnswer};
use crate::Cause;

const NOW: Timestamp = Timestamp(10_000);

fn target(resource: &str) -> Target {
    Target { group: "a.test".into(), resource: resource.into() }
}

fn migration(name: &str, resource: &str, phase: &str) -> StorageMigration {
    from_value(json!({
        "metadata": {"name": name, "uid": name, "resourceVersion": "7"},
        "spec": {"resource": target(resource)},
        "status": {"phase": phase},
    }))
    .unwrap()
}

/// The labelled CRD of `widgets`, whose storage version is `v2`.
fn crd(stored_versions: &[&str]) -> Value {
    json!({
        "metadata": {"name": "widgets.a.test", "uid": "crd", "generation": 2, "resourceVersion": "7",
            "labels": {"trimtab.dev/migrate": "auto"}},
        "spec": {"versions": [{"name": "v1"}, {"name": "v2", "storage": true}]},
        "status": {"storedVersions": stored_versions, "conditions": [{"type": "Established", "novel": 1}]},
    })
}

fn parse(crd: &Value) -> Definition {
    Definition(from_value(crd.clone()).unwrap())
}

fn asked<'a>(answer: Result<&'a Checked<Promotion>, &'a Cause>) -> PromotionAnswer<'a> {
    let by = DecidedBy { plugin: "builtin:oldest-first".into(), ..DecidedBy::default() };
    PromotionAnswer { by: Some(by), answer, guards: &[], was_asked: true }
}
