//! Removing a whole driver.

use serde_json::{from_value, json};
use trimtab_api::driver::Phase;

use super::world::{Usage, World, api_error, removed, summary};
use crate::driver::{removal, status::DriverState, usage};

const DRIVER: [&str; 4] = ["DaemonSet/node", "Plugin/p", "ServiceAccount/main", "CSIDriver/a"];

#[test]
fn an_unused_driver_goes_in_the_reverse_of_the_order_of_installation() {
    let mut world = World::with_installed(&DRIVER);
    assert_eq!(world.remove(), Some(removed()));
    assert_eq!(
        world.deleted(),
        ["Plugin/p", "DaemonSet/node", "CSIDriver/a", "ServiceAccount/main"]
    );
    assert!(world.inventory().is_empty());
}

#[test]
fn use_blocks_a_removal_and_so_does_a_list_that_fails() {
    for (usage, expected, blockers) in [
        (
            Usage::InUse,
            "Waiting InUse: it is not removed while it is used by PersistentVolume user",
            1,
        ),
        (
            Usage::Unknown,
            "Degraded Forbidden: it is not removed until it is known to be unused: cannot list pods",
            0,
        ),
    ] {
        let mut world = World::with_installed(&DRIVER);
        world.usage = usage;
        assert_eq!(summary(world.remove()), expected);
        assert_eq!((world.writes.len(), world.inventory().len()), (0, DRIVER.len()));
        assert_eq!(world.status().blockers.len(), blockers);
    }
}

#[test]
fn only_the_first_twenty_users_are_named() {
    let users = (0..23).map(|number| format!("Pod p{number}")).collect();
    let (status, state) = removal::plan(Default::default(), Ok(users), removed()).finish(None);
    assert_eq!(status.blockers.len(), 20);
    assert!(summary(Some(state)).ends_with("Pod p19 and 3 more"));
}

#[test]
fn volumes_that_kubernetes_migrates_count_as_use_with_no_annotation() {
    let share = json!({"secretName": "s", "shareName": "share"});
    let volume = json!({"metadata": {"name": "user"}, "spec": {"azureFile": share}});
    let pod = json!({
        "metadata": {"namespace": "default", "name": "user"},
        "spec": {"volumes": [{"name": "v", "azureFile": share}]},
    });
    let world = World::with_installed(&["CSIDriver/file.csi.azure.com", "DaemonSet/node"]);
    let names = usage::registered_names(&world.driver, &world.status());
    let mut users = Vec::new();
    for (kind, object) in [("PersistentVolume", volume), ("Pod", pod)] {
        let object = usage::reduce(from_value(object).unwrap()).unwrap();
        users.extend(usage::name_if_user(kind, &object, &names));
    }

    let plan = removal::plan(world.status(), Ok(users), removed());
    assert!(plan.is_empty());
    let (status, _) = plan.finish(None);
    assert_eq!(status.blockers, ["PersistentVolume user", "Pod default/user"]);
    assert_eq!(status.related_objects, world.status().related_objects);
}

#[test]
fn a_delete_that_fails_keeps_what_its_object_may_need() {
    let mut world = World::with_installed(&DRIVER);
    world.refused = Some(("DaemonSet/node".into(), api_error(403, "no")));
    assert!(matches!(world.remove(), Some(DriverState::Degraded(Some(Phase::Removing), _))));
    assert_eq!(world.inventory(), ["ServiceAccount/main", "CSIDriver/a", "DaemonSet/node"]);
}

#[test]
fn data_and_what_is_shared_foreign_or_made_anew_is_only_forgotten() {
    let mut world = World::new();
    world.create_foreign("ConfigMap/theirs");
    let all = [
        "Namespace/n",
        "CustomResourceDefinition/c",
        "PersistentVolume/v",
        "PersistentVolumeClaim/c",
        "ConfigMap/theirs",
        "ConfigMap/shared",
        "ConfigMap/anew",
    ];
    world.install(&all);
    world.share("ConfigMap/shared");
    world.create_foreign("ConfigMap/anew");
    assert_eq!(world.remove(), Some(removed()));
    assert_eq!((world.objects.len(), world.inventory().len()), (all.len(), 0));
}

#[test]
fn an_object_that_another_driver_lists_through_another_secret_is_shared() {
    let mut world = World::with_installed(&["ConfigMap/c"]);
    world.share("ConfigMap/c");
    let theirs = &mut world.others[0].status.as_mut().unwrap().related_objects[0];
    theirs.object.kubeconfig_secret = Some("same-cluster".into());
    world.remove();
    assert!(world.writes.is_empty());
}

#[test]
fn an_object_whose_uid_was_never_recorded_goes_only_if_it_has_our_mark() {
    let mut world = World::new();
    world.killed_after = Some(1);
    assert_eq!(world.install(&["ConfigMap/written", "ConfigMap/unwritten"]), None);
    world.create_foreign("ConfigMap/unwritten");
    world.remove();
    assert_eq!(world.deleted(), ["ConfigMap/written"]);
}

#[test]
fn an_object_that_was_created_again_just_before_a_crash_still_goes() {
    for was_foreign in [false, true] {
        let mut world = World::new();
        if was_foreign {
            world.create_foreign("DaemonSet/node");
        }
        world.install(&["DaemonSet/node"]);
        world.objects.clear();
        world.killed_after = Some(1);
        assert_eq!(world.install(&["DaemonSet/node"]), None);
        world.remove();
        assert_eq!(world.deleted(), ["DaemonSet/node"]);
    }
}
