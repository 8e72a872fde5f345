//! Edits of the manifests that take something out.

use trimtab_api::Reason;

use super::world::{Usage, World, api_error, manifest, summary};
use crate::{
    Cause,
    driver::{
        prune::{DriverPruning, DriverUse, PruningObjects},
        replacement::VitalObject,
        usage::Blockers,
    },
};

const ACCOUNT: &str = "ServiceAccount/main";
const BINDING: &str = "ClusterRoleBinding/main";
const NODE: &str = "DaemonSet/node";
const ROLE: &str = "ClusterRole/main";
const SETTINGS: &str = "ConfigMap/settings";
const DRIVER: [&str; 10] = [
    ACCOUNT,
    ROLE,
    BINDING,
    SETTINGS,
    NODE,
    "ServiceAccount/spare",
    "CSIDriver/a",
    "CSIDriver/b",
    "Deployment/controller",
    "Plugin/p",
];

fn driver_in_use() -> World {
    let mut world = World::with_installed(&DRIVER);
    world.usage = Usage::InUse;
    world
}

fn without(ids: &[&str]) -> Vec<&'static str> {
    DRIVER.into_iter().filter(|id| !ids.contains(id)).collect()
}

#[test]
fn a_driver_in_use_keeps_what_it_needs_and_says_why() {
    let controller = "Deployment/controller";
    for (taken_out, consent, deleted, words) in [
        (&[SETTINGS][..], &[][..], &[SETTINGS][..], "Running"),
        (&["ServiceAccount/spare"], &[], &["ServiceAccount/spare"], "Running"),
        (&["Plugin/p"], &[], &["Plugin/p"], "Running"),
        (&[controller], &[], &[], "drop=Deployment/kube-system/controller; it is not removed"),
        (&[controller], &[controller], &[controller], "Running"),
        (&[NODE], &[NODE], &[], "is kept: the manifests hold no other DaemonSet; it is not"),
        (&["CSIDriver/a"], &["CSIDriver/a"], &[], "CSIDriver a is kept: volumes name it"),
        (&["CSIDriver/b"], &[], &[], "CSIDriver b is kept: nothing replaces it"),
        (&["CSIDriver/b"], &["CSIDriver/b"], &["CSIDriver/b"], "Running"),
        (&[ACCOUNT], &[], &[], "DaemonSet kube-system/node runs as it"),
        (&[ROLE], &[], &[], "ClusterRoleBinding main refers to it"),
        (&[BINDING], &[], &[], "DaemonSet kube-system/node has no other binding"),
        (&[BINDING], &[BINDING], &[BINDING], "Running"),
        // A workload keeps everything that left with it, and a permission only other permissions.
        (&[NODE, SETTINGS], &[], &[], "Degraded InUse"),
        (&[NODE, SETTINGS], &[SETTINGS], &[SETTINGS], "Degraded InUse"),
        (&[BINDING, ROLE, SETTINGS], &[], &[SETTINGS], "Degraded InUse"),
    ] {
        let mut world = driver_in_use();
        world.consent(consent);
        let state = summary(world.install(&without(taken_out)));
        assert!(state.contains(words), "{taken_out:?}: {state}");
        assert_eq!(world.deleted(), deleted, "{taken_out:?}");
        assert_eq!(world.inventory().len(), DRIVER.len() - deleted.len());
        assert_eq!(world.status().blockers.is_empty(), state == "Running");

        world.usage = Usage::Unused;
        assert_eq!(summary(world.install(&without(taken_out))), "Running");
        assert_eq!(world.objects.len(), DRIVER.len() - taken_out.len());
    }
}

#[test]
fn a_renamed_workload_goes_once_the_new_one_is_available() {
    let mut world = driver_in_use();
    let renamed = [without(&[NODE]), vec!["DaemonSet/renamed"]].concat();
    world.pods_start = false;
    assert!(summary(world.install(&renamed)).starts_with("Waiting ReplacementNotReady"));
    assert!(world.deleted().is_empty());

    let new = world.objects.get_mut("DaemonSet/renamed").unwrap();
    new.data["status"]["numberAvailable"] = 1.into();
    assert_eq!(summary(world.install(&renamed)), "Running");
    assert_eq!(world.deleted(), [NODE]);
}

#[test]
fn an_old_account_stays_in_its_bindings_while_a_pod_runs_as_it() {
    let mut world = World::with_installed(&[ACCOUNT, BINDING]);
    (world.usage, world.stray_pods) = (Usage::InUse, vec!["main"]);
    let mut binding = manifest(BINDING);
    binding["subjects"][0]["name"] = "new".into();
    let renamed = vec![manifest("ServiceAccount/new"), binding];

    let state = summary(world.install_manifests(renamed.clone()));
    assert!(state.starts_with("Waiting") && state.contains("the pod kube-system/stray runs as it"));
    assert_eq!(world.objects[BINDING].data["subjects"][1]["name"], "main");

    world.stray_pods.clear();
    world.install_manifests(renamed.clone());
    assert_eq!(world.deleted(), [ACCOUNT]);
    world.install_manifests(renamed);
    assert!(world.objects[BINDING].data["subjects"][1].is_null());
}

#[test]
fn consent_drops_an_owner_only_if_what_it_owns_is_not_essential() {
    for (owned, staying, has_consent, goes) in [
        ("DaemonSet/made", NODE, false, false),
        ("DaemonSet/made", NODE, true, true),
        ("DaemonSet/made", "Deployment/operator", true, false),
        ("DaemonSet/made", "Plugin/owns-a-set", true, true),
        ("Deployment/made", NODE, true, true),
        ("Deployment/made", "Plugin/owns-a-csi-driver", true, false),
        ("CSIDriver/a", NODE, true, false),
        ("CSIDriver/b", NODE, true, true),
    ] {
        let mut world = World::with_installed(&["Plugin/p", staying]);
        world.usage = Usage::InUse;
        world.owned = vec![
            ("Plugin/p", owned),
            ("Plugin/owns-a-set", "DaemonSet/other"),
            ("Plugin/owns-a-csi-driver", "CSIDriver/other"),
        ];
        if has_consent {
            world.consent(&["Plugin/p"]);
        }
        world.install(&[staying]);
        assert_eq!(!world.objects.contains_key("Plugin/p"), goes, "{owned} beside {staying}");
    }
}

#[test]
fn a_read_that_fails_or_is_forbidden_deletes_nothing() {
    let world = World::with_installed(&["Plugin/p", SETTINGS]);
    let cause = Cause::new(Reason::Forbidden, "cannot list daemonsets");
    let entry = world.status().related_objects[1].clone();
    let owner =
        VitalObject::CustomResource { entry, owned: Vec::new(), forbidden: Some(cause.clone()) };
    for (objects, words) in [
        (Err(cause), "Degraded Forbidden: cannot list daemonsets"),
        (
            Ok(PruningObjects { vital: vec![owner], ..PruningObjects::default() }),
            "it may own a workload, and the host cannot list daemonsets",
        ),
    ] {
        let blockers = Blockers::among(Ok(vec!["Pod p".into()])).unwrap();
        let pruning = DriverPruning::new(&world.driver, world.status(), Vec::new());
        let plan = pruning.plan(DriverUse::InUse { blockers, objects });
        assert!(plan.is_empty());
        let (status, state) = plan.finish(None);
        assert_eq!(status.related_objects, world.status().related_objects);
        assert!(summary(Some(state)).contains(words));
    }
}

#[test]
fn nothing_is_pruned_until_every_manifest_is_applied() {
    let mut world = World::with_installed(&[SETTINGS]);
    world.refused = Some((NODE.into(), api_error(500, "away")));
    world.install(&[NODE]);
    assert!(world.deleted().is_empty());
}

#[test]
fn an_object_that_stays_under_another_secret_is_not_pruned() {
    let world = World::with_installed(&[NODE]);
    let mut staying = world.status().related_objects;
    staying[0].object.kubeconfig_secret = Some("renamed".into());
    let plan =
        DriverPruning::new(&world.driver, world.status(), staying.clone()).plan(DriverUse::Unused);
    assert!(plan.is_empty());
    assert_eq!(plan.finish(None).0.related_objects, staying);
}
