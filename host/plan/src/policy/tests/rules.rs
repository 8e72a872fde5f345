//! Tables for the rules that the histories of [`super::world`] do not reach.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use trimtab_api::{
    Reason, find_condition,
    policy::{PolicySpec, PolicyStatus, RevisionSpec, Verify},
};
use trimtab_decision::{DecisionKind, Timestamp};

use super::world::{Event, World, fault, record};
use crate::{
    Cause,
    effect::Change,
    policy::{
        candidate::{self, CandidateStep},
        copies,
        gate::{self, FaultedReplay},
        probation::{self, ReplayedFaults},
        status,
        swap::{ActiveSlot, ObservedRevision, Retention, Safeguards},
    },
};

const NOW: Timestamp = Timestamp(0);

fn spec(plugin: &str) -> PolicySpec {
    let revision = RevisionSpec { plugin: plugin.into(), ..RevisionSpec::default() };
    PolicySpec { revision, ..PolicySpec::default() }
}

#[test]
fn only_an_unproven_revision_is_marked_and_only_a_replacement_meets_the_gate() {
    // The last good revision has the digest "old".
    for (last_good, is_loaded, plugin, digest, is_suspect, marks_trial, runs_gate) in [
        (None, false, "builtin:a", "new", false, false, false),
        (None, false, "builtin:a", "new", true, true, false),
        (None, false, "file:a", "new", false, true, false),
        (Some("file:a"), false, "file:a", "old", false, false, false),
        (Some("file:a"), false, "file:a", "new", false, true, false),
        (Some("builtin:a"), false, "builtin:a", "new", false, false, false),
        (Some("file:a"), true, "file:a", "old", false, false, false),
        (Some("file:a"), true, "file:a", "new", false, true, true),
        (Some("builtin:a"), true, "builtin:b", "new", false, true, true),
    ] {
        let active = last_good.map(|plugin| record(&spec(plugin).revision, "old"));
        let mut slot = ActiveSlot::from_status(&PolicyStatus { active, ..PolicyStatus::default() });
        let spec = &spec(plugin);
        if is_loaded {
            let loaded = slot.to_restore().cloned().unwrap();
            slot.restore(spec, &loaded, NOW);
        }
        let planned = slot.plan(ObservedRevision {
            spec,
            digest: Ok(digest),
            has_new_request: false,
            is_suspect,
        });
        let row = (last_good, is_loaded, plugin, digest, is_suspect);
        assert_eq!(planned, Ok(Safeguards { marks_trial, runs_gate }), "{row:?}");
    }
}

#[test]
fn a_last_good_revision_that_cannot_be_restored_is_named_and_not_forgotten() {
    let mut slot = ActiveSlot::from_status(&World::after(&[Event::Write(0)]).status);
    let refusal = Cause::new(Reason::InvalidPlugin, "truncated");
    let lost = Cause::new(Reason::PluginUnavailable, "no copy");
    assert!(slot.refuse(refusal.clone(), Some(&lost)));
    assert!(!slot.refuse(refusal, Some(&lost)), "the same refusal is counted once");

    let message = "truncated; the last good revision cannot be restored: no copy";
    assert_eq!(slot.refusal(), Some(&Cause::new(Reason::InvalidPlugin, message)));
    assert!(slot.serving().is_none() && slot.to_restore().is_some());
}

#[test]
fn a_status_names_a_plugin_only_once_the_host_has_tried_to_copy_it() {
    let mut slot = ActiveSlot::default();
    assert!(!status::is_reportable(&slot));
    slot.tried = Some(1);
    for (plugin, digest, is_reportable) in
        [("builtin:a", "1", true), ("file:a", "2", false), ("file:b", "2", true)]
    {
        slot.admit(&spec(plugin), &record(&spec(plugin).revision, digest), NOW);
        assert_eq!(status::is_reportable(&slot), is_reportable, "{plugin}");
        slot.retention = Some(Retention::CopyKept);
    }
}

#[test]
fn the_status_of_a_dead_task_keeps_what_the_next_one_starts_from() {
    let stored = World::after(&[Event::Write(0), Event::Write(1)]).status;
    let cause = Cause::new(Reason::Panic, "a bug");
    let plan = status::plan_stalled(&stored, Some(1), cause.clone(), NOW);
    assert_eq!(find_condition(&plan.status.conditions, "Stalled").unwrap().reason, "Panic");
    assert_eq!(ActiveSlot::from_status(&plan.status), ActiveSlot::from_status(&stored));
    assert!(plan.event.is_some());
    assert_eq!(status::plan_stalled(&plan.status, Some(1), cause, NOW).event, None);
}

#[test]
fn the_gate_objects_only_to_a_new_fault_on_a_subject_that_exists() {
    let objection = |is_subject_gone, active_faults| {
        let subject = "Standby shop".into();
        let replay = FaultedReplay { subject, fault: fault(), is_subject_gone, active_faults };
        gate::judge("file:a", replay).map(|objection| objection.cause)
    };
    assert_eq!([objection(true, false), objection(false, true)], [None, None]);
    let message =
        format!("file:a faults on Standby shop, where the active revision does not: {}", fault());
    assert_eq!(objection(false, false), Some(Cause::new(Reason::GateFailed, message)));
}

#[test]
fn probation_lasts_as_long_as_the_spec_says() {
    for (probation_seconds, now, is_running) in [
        (None, 599, true),
        (None, 600, false),
        (Some(0), 0, false),
        (Some(5), 4, true),
        (Some(i32::MAX), 1_000_000, true),
    ] {
        let spec = PolicySpec { probation_seconds, ..spec("file:a") };
        let active = record(&spec.revision, "1");
        assert_eq!(probation::is_running(&spec, &active, Timestamp(now)), is_running, "{spec:?}");
    }
}

#[test]
fn probation_counts_only_faults_on_what_the_previous_revision_answers() {
    for (faults, expected) in [
        ([(2, true), (50, false)], None),
        ([(2, true), (1, true)], Some(3)),
        ([(u32::MAX, true), (1, true)], Some(u32::MAX)),
    ] {
        let replayed =
            faults.map(|(count, previous_answers)| ReplayedFaults { count, previous_answers });
        assert_eq!(probation::judge(&replayed), expected, "{faults:?}");
        assert!(probation::could_fail(faults.map(|(count, _)| count)));
    }
}

#[test]
fn a_loaded_candidate_outlasts_an_outage_unless_its_spec_or_the_key_has_changed() {
    use CandidateStep::{KeepLoaded, Load, Refuse};

    let loaded = record(&spec("oci://r.test/a:1").revision, "1");
    let [ours, theirs] = ["ours", "theirs"].map(|key| Verify { public_key: key.into() });
    let outage = Cause::new(Reason::PluginUnavailable, "");
    let unsigned = Cause::new(Reason::SignatureInvalid, "");
    for (plugin, digest, verify, expected) in [
        ("oci://r.test/a:1", Ok("1"), Some(&ours), KeepLoaded),
        ("oci://r.test/a:1", Ok("2"), Some(&ours), Load),
        ("oci://r.test/b:1", Ok("1"), Some(&ours), Load),
        ("oci://r.test/a:1", Err(&outage), Some(&ours), KeepLoaded),
        ("oci://r.test/a:1", Err(&outage), None, KeepLoaded),
        ("oci://r.test/a:1", Err(&outage), Some(&theirs), Refuse(outage.clone())),
        ("oci://r.test/b:1", Err(&outage), Some(&ours), Refuse(outage.clone())),
        ("oci://r.test/a:1", Err(&unsigned), Some(&ours), Refuse(unsigned.clone())),
    ] {
        let observed = candidate::ObservedCandidate {
            wanted: &spec(plugin).revision,
            verify,
            digest,
            loaded: Some(&loaded),
            verified_with: Some(&ours),
        };
        assert_eq!(candidate::plan(observed), expected, "{observed:?}");
    }
}

#[test]
fn a_percentage_takes_about_that_share_of_subjects() {
    let followers = |decision, percent| {
        let share = candidate::share(decision, percent);
        let follows = |number: &i32| candidate::is_followed_by("", &format!("db-{number}"), share);
        (0..2000).filter(follows).count()
    };
    assert!((450..550).contains(&followers(DecisionKind::Batch, 25)));
    assert_eq!(followers(DecisionKind::Batch, 100), 2000);
    assert_eq!(followers(DecisionKind::Promotion, 100), 0);
}

#[test]
fn a_copy_is_written_only_if_it_is_missing_or_holds_other_bytes() {
    let copy = |mut json: Value| {
        json["metadata"] = json!({"name": "trimtab-plugin-1", "namespace": "home", "uid": "u"});
        serde_json::from_value::<ConfigMap>(json).unwrap()
    };
    let wanted = copy(json!({"binaryData": {"plugin.wasm": "YWJj"}}));
    for (existing, expected) in [
        (None, &["create"][..]),
        (Some(wanted.clone()), &[]),
        (Some(copy(json!({"data": {"plugin.wasm": "abc"}}))), &[]),
        (Some(copy(json!({"data": {"plugin.wasm": "forged"}}))), &["delete u", "create"]),
        (Some(copy(json!({"data": {"other": "abc"}}))), &["delete u", "create"]),
    ] {
        let effects = copies::plan_copy(&wanted, existing.as_ref());
        let verbs = effects.iter().map(|effect| match &effect.change {
            Change::Create { .. } => "create".to_owned(),
            Change::Delete { uid, .. } => format!("delete {uid}"),
            other => format!("{other:?}"),
        });
        assert_eq!(verbs.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_sweep_spares_the_copies_in_use_and_whatever_only_has_their_label() {
    let listed = ["trimtab-plugin-used", "trimtab-plugin-unused", "mine"].map(|name| {
        serde_json::from_value(json!({"metadata": {"name": name, "namespace": "home"}})).unwrap()
    });
    let effects = copies::plan_sweep(&listed, &["trimtab-plugin-used".into()].into());
    let targets: Vec<_> = effects.iter().map(|effect| effect.target.to_string()).collect();
    assert_eq!(targets, ["ConfigMap home/trimtab-plugin-unused"]);
}
