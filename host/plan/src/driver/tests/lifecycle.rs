//! From a spec and a plugin's answer to a step, and from a state to conditions.

use serde_json::{Value, from_value, json};
use trimtab_api::{
    Reason, StorageDriver,
    driver::{DriverStatus, Phase},
    find_condition,
};
use trimtab_decision::{
    Checked, Timestamp,
    driver::{Answer, Verdict},
};

use super::world::{World, summary};
use crate::{
    Cause,
    driver::{
        FINALIZER, facts,
        lifecycle::{self, ClusterObservation, DriverStep},
        status::{self, DriverState},
    },
};

fn describe(step: DriverStep) -> String {
    match step {
        DriverStep::Report(state) => summary(Some(state)),
        DriverStep::Install => "Install".into(),
        DriverStep::Remove { .. } => "Remove".into(),
    }
}

fn cluster(overrides: Value) -> ClusterObservation {
    let facts = facts::gather(Some(&from_value(overrides).unwrap()), &Default::default(), &[]);
    let kubernetes_version = String::new();
    ClusterObservation { facts: facts.unwrap(), kubernetes_version, csi_driver: None, users: None }
}

#[test]
fn deleting_a_storage_driver_removes_its_objects_only_if_its_spec_says_so() {
    for (spec, has_finalizer, removes) in [
        (json!({"whenDeleted": "Remove"}), true, true),
        (json!({"whenDeleted": "Remove"}), false, false),
        (json!({"whenDeleted": "Remove", "managementState": "Unmanaged"}), true, false),
        (json!({"managementState": "Removed"}), true, false),
        (json!({}), true, false),
    ] {
        let mut driver = StorageDriver::new("a", from_value(spec.clone()).unwrap());
        driver.metadata.deletion_timestamp = Some(crate::time::time(Timestamp(1)));
        if has_finalizer {
            driver.metadata.finalizers = Some(vec![FINALIZER.into()]);
        }
        assert_eq!(lifecycle::is_abandoned(&driver), !removes, "{spec}");
        if removes {
            assert_eq!(describe(lifecycle::step_from_spec(&driver).unwrap()), "Remove");
        }
    }
}

#[test]
fn a_skip_removes_only_if_the_spec_says_so_and_the_facts_are_sure() {
    let (remove, aws) = (json!({"whenSkipped": "Remove"}), json!({"platform": "AWS"}));
    let gated = json!({"whenSkipped": "Remove", "requiredGate": "G"});
    let doubt = "AtRest Skip: ; nothing is removed while the";
    let status = World::with_installed(&["ConfigMap/c"]).status();
    for (verdict, spec, facts, expected) in [
        (Verdict::Run, &remove, &aws, "Install"),
        (Verdict::Hold, &remove, &aws, "Waiting Hold: "),
        (Verdict::Conflict, &remove, &aws, "Degraded Conflict: "),
        (Verdict::Skip, &json!({}), &aws, "AtRest Skip: ; what is installed is retained"),
        (Verdict::Skip, &remove, &aws, "Remove"),
        (Verdict::Skip, &remove, &json!({}), &format!("{doubt} platform is unknown")),
        (Verdict::Skip, &gated, &aws, &format!("{doubt} gate G is unknown")),
        (Verdict::Skip, &gated, &json!({"gate.G": "false"}), "Remove"),
    ] {
        let driver = StorageDriver::new("a", from_value(spec.clone()).unwrap());
        let cluster = cluster(facts.clone());
        let request = lifecycle::request(&driver, &status, &cluster);
        assert!(request.installed && request.in_use, "usage that is unknown counts as use");
        let answer = Checked::new(&request, Answer { verdict, ..Answer::default() }).unwrap();
        let step = lifecycle::step_from_answer(&driver, &status, &cluster, &Ok(answer));
        assert_eq!(describe(step), expected);
    }
}

#[test]
fn each_state_shows_in_the_phase_and_the_conditions() {
    let world = World::with_installed(&["ConfigMap/c"]);
    let running = DriverStatus { phase: Some(Phase::Running), ..world.status() };
    let cause = || Cause::new(Reason::InUse, "why");
    for (state, phase, true_conditions) in [
        (DriverState::Running, Phase::Running, "Ready Available"),
        (DriverState::AtRest(Some(Phase::Skipped), cause()), Phase::Skipped, "Ready Available"),
        (DriverState::Waiting(None, cause()), Phase::Running, "Reconciling Available"),
        (DriverState::Waiting(Some(Phase::Installing), cause()), Phase::Installing, "Reconciling"),
        (DriverState::Degraded(None, cause()), Phase::Running, "Stalled Available"),
    ] {
        let status = status::plan(&world.driver, running.clone(), &state, &[], Timestamp(1)).status;
        let is_true =
            |type_: &&str| find_condition(&status.conditions, type_).unwrap().status == "True";
        let shown = ["Ready", "Reconciling", "Stalled", "Available"].into_iter().filter(is_true);
        assert_eq!(Vec::from_iter(shown).join(" "), true_conditions, "{state:?}");
        assert_eq!(status.phase, Some(phase));

        let again = status::plan(&world.driver, status.clone(), &state, &[], Timestamp(2));
        assert_eq!(again.status, status);
    }
}
