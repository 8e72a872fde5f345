//! Applying manifests: their order, drift, other installers, and what a failure stops.

use serde_json::json;
use trimtab_api::driver::Phase;

use super::world::{World, Write, api_error, manifest, summary};
use crate::{driver::entry, hash};

const DRIVER: [&str; 3] = ["ServiceAccount/main", "CSIDriver/a", "DaemonSet/node"];

fn applied(ids: &[&str]) -> Vec<Write> {
    ids.iter().map(|id| Write::Applied((*id).into())).collect()
}

#[test]
fn objects_are_applied_by_stage_and_again_only_when_they_drift() {
    let mut world = World::with_installed(&[DRIVER[2], DRIVER[1], DRIVER[0]]);
    assert_eq!(world.writes, applied(&DRIVER));
    world.install(&DRIVER);
    assert_eq!(world.writes, []);

    world.objects.get_mut("DaemonSet/node").unwrap().data["spec"]["replicas"] = 0.into();
    world.objects.remove("ServiceAccount/main");
    world.install(&DRIVER);
    assert_eq!(world.writes, applied(&["ServiceAccount/main", "DaemonSet/node"]));
}

/// An upgrade of the host must not apply every object again.
#[test]
fn the_stored_stamp_follows_from_the_same_text_as_in_a_release() {
    let world = World::with_installed(&["ConfigMap/c"]);
    let mut object = manifest("ConfigMap/c");
    object["metadata"]["namespace"] = "kube-system".into();
    let recipe = hash::short(&format!("None false false {object}"), 16);
    assert!(world.status().related_objects[0].applied.as_ref().unwrap().starts_with(&recipe));
}

#[test]
fn a_foreign_csi_driver_stops_a_first_install_and_is_not_taken_over_by_an_edit() {
    let mut world = World::new();
    world.create_foreign("CSIDriver/theirs");
    let takeover = ["ConfigMap/c", "CSIDriver/theirs", "DaemonSet/node"];
    assert!(summary(world.install(&takeover)).starts_with("Degraded ForeignDriver"));
    assert_eq!(world.writes, []);

    world.install(&["ConfigMap/c"]);
    assert!(summary(world.install(&takeover)).starts_with("Degraded ForeignDriver"));
    assert_eq!(world.writes, []);

    world.driver.spec.adopt = true;
    assert_eq!(summary(world.install(&takeover)), "Running");
    assert!(entry::has_our_mark(&world.objects["CSIDriver/theirs"].metadata));
}

#[test]
fn an_object_that_someone_creates_just_ahead_of_the_host_stays_theirs() {
    let mut world = World::new();
    world.raced = Some("ConfigMap/c");
    assert_eq!(summary(world.install(&["ConfigMap/c"])), "Running");
    world.remove();
    assert!(world.objects.contains_key("ConfigMap/c"));

    world.raced = Some("CSIDriver/a");
    assert!(summary(world.install(&["CSIDriver/a"])).starts_with("Degraded ForeignDriver"));
    assert_eq!(world.writes, []);
}

#[test]
fn a_missing_object_stops_later_stages_and_a_failed_update_does_not() {
    let mut world = World::new();
    world.refused = Some(("CSIDriver/a".into(), api_error(403, "no")));
    assert!(
        summary(world.install(&DRIVER)).starts_with("Degraded Forbidden: cannot apply CSIDriver a")
    );
    assert_eq!(world.writes, applied(&["ServiceAccount/main"]));

    let mut world = World::with_installed(&DRIVER[..2]);
    world.objects.get_mut("CSIDriver/a").unwrap().data["spec"] = json!({"attachRequired": true});
    world.refused = Some(("CSIDriver/a".into(), api_error(422, "field is immutable")));
    assert!(summary(world.install(&DRIVER)).starts_with("Degraded ImmutableField"));
    assert_eq!(world.writes, applied(&["DaemonSet/node"]));
}

#[test]
fn a_crd_is_established_before_anything_else_is_applied() {
    let mut world = World::new();
    world.pods_start = false;
    let state = summary(world.install(&["ConfigMap/c", "CustomResourceDefinition/d"]));
    assert_eq!(state, "Waiting Installing: waiting for the CRD d to be established");
    assert_eq!(world.writes, applied(&["CustomResourceDefinition/d"]));
}

#[test]
fn a_kind_that_is_not_served_is_awaited_if_the_manifests_define_it() {
    for (defined_kind, is_optional, expected) in [
        ("Plugin", false, "Waiting KindNotServed"),
        ("Plugin", true, "Waiting KindNotServed"),
        ("Other", false, "Degraded KindNotServed"),
        ("Other", true, "Running"),
    ] {
        let mut world = World::new();
        world.unserved_kinds.push("Plugin");
        world.driver.spec.manifests[0].optional = is_optional;
        let mut crd = manifest("CustomResourceDefinition/d");
        crd["spec"] = json!({"names": {"kind": defined_kind}});
        let state = summary(world.install_manifests(vec![crd, manifest("Plugin/p")]));
        assert!(state.starts_with(expected), "{state} is not {expected}");
    }
}

#[test]
fn a_conflict_is_accepted_only_from_a_running_driver_with_a_lower_name() {
    for (name, phase, expected) in [
        ("0", Phase::Running, "Running"),
        ("0", Phase::Skipped, "Degraded"),
        ("b", Phase::Running, "Degraded"),
    ] {
        let mut world = World::with_installed(&["ConfigMap/c"]);
        world.share("ConfigMap/c");
        world.others[0].metadata.name = Some(name.into());
        world.others[0].status.as_mut().unwrap().phase = Some(phase);
        world.objects.get_mut("ConfigMap/c").unwrap().data["data"] = json!({"of": name});
        world.refused = Some(("ConfigMap/c".into(), api_error(409, "conflict")));
        assert!(summary(world.install(&["ConfigMap/c"])).starts_with(expected), "{name} {phase:?}");
    }
}
