//! Jobs and hooks, which run once for each version of their manifests.

use kube_core::ResourceExt;
use serde_json::{Value, json};

use super::world::{World, Write, manifest, summary};
use crate::driver::RETRY;

fn job(name: &str, hook: &str, image: &str) -> Value {
    let mut job = manifest(&format!("Job/{name}"));
    job["spec"] = json!({"ttlSecondsAfterFinished": 0, "template": {"image": image}});
    if !hook.is_empty() {
        job["metadata"]["annotations"] = json!({"helm.sh/hook": hook});
    }
    job
}

impl World {
    fn end_job(&mut self, id: &str, outcome: &str) {
        let status = json!({"conditions": [{"type": outcome, "status": "True"}]});
        self.objects.get_mut(id).unwrap().data["status"] = status;
    }

    /// Deletes each Job that has ended and has a TTL, as Kubernetes does.
    fn clean_up(&mut self) {
        self.objects.retain(|_, it| {
            it.data["spec"]["ttlSecondsAfterFinished"].is_null()
                || crate::jobs::outcome(&it.data["status"]).is_none()
        });
    }

    fn starts_of(&self, id: &str) -> usize {
        self.writes.iter().filter(|write| **write == Write::Applied(id.into())).count()
    }
}

#[test]
fn a_job_runs_once_for_each_version_wherever_the_host_is_killed() {
    for (killed_in, killed_after) in (0..4).flat_map(|pass| [(pass, 1), (pass, 2)]) {
        let mut world = World::new();
        for image in ["one", "two"] {
            let mut starts = 0;
            for pass in 0..6 {
                world.killed_after = if pass == killed_in { Some(killed_after) } else { None };
                world.install_manifests(vec![job("setup", "", image)]);
                starts += world.starts_of("Job/setup");
                if world.objects.contains_key("Job/setup") {
                    world.end_job("Job/setup", "Complete");
                }
                world.clean_up();
            }
            assert_eq!(starts, 1, "{image}: killed after write {killed_after} of pass {killed_in}");
            assert!(world.objects.is_empty(), "its TTL was never set");
        }
    }
}

#[test]
fn a_changed_job_is_replaced_unless_it_is_only_to_be_created() {
    let mut world = World::new();
    world.install_manifests(vec![job("setup", "", "one")]);
    assert_eq!(summary(world.install_manifests(vec![job("setup", "", "two")])), "Running");
    assert_eq!(
        world.writes,
        [Write::Deleted("Job/setup".into()), Write::Applied("Job/setup".into())]
    );

    world.driver.spec.manifests[0].create_only =
        serde_json::from_value(json!([{"kind": "Job"}])).unwrap();
    world.install_manifests(vec![job("setup", "", "three")]);
    assert_eq!(world.writes, []);
}

#[test]
fn a_job_in_the_inventory_of_a_release_counts_as_run() {
    let (mut world, manifests) = (World::new(), vec![job("setup", "pre-install", "one")]);
    world.install_manifests(manifests.clone());
    world.driver.status.as_mut().unwrap().related_objects[0].applied = Some("0123-4567".into());
    world.objects.clear();
    assert_eq!(summary(world.install_manifests(manifests)), "Running");
    assert_eq!(world.writes, []);
    world.install_manifests(vec![job("setup", "pre-install", "two")]);
    assert_eq!(world.starts_of("Job/setup"), 1);
}

#[test]
fn a_failed_hook_holds_the_workloads_until_it_is_retried_and_succeeds() {
    let mut world = World::new();
    let manifests = [
        job("post", "post-install", "i"),
        manifest("DaemonSet/node"),
        job("pre", "pre-install", "i"),
    ];
    let pass = |world: &mut World| summary(world.install_manifests(manifests.to_vec()));
    assert!(pass(&mut world).starts_with("Waiting RunningHook"));
    world.end_job("Job/pre", "Failed");
    for _ in 0..2 {
        assert!(pass(&mut world).starts_with("Degraded HookFailed: the hook Job kube-system/pre"));
        world.clean_up();
        assert!(world.objects.is_empty());
    }

    world.driver.annotations_mut().insert(RETRY.into(), "1".into());
    assert!(pass(&mut world).starts_with("Waiting RunningHook"));
    world.end_job("Job/pre", "Complete");
    assert!(pass(&mut world).ends_with("the hook Job kube-system/post to end"));
    assert_eq!(
        world.writes[1..],
        ["DaemonSet/node", "Job/post"].map(|id| Write::Applied(id.into()))
    );
    world.end_job("Job/post", "Complete");
    assert_eq!(pass(&mut world), "Running");
}

#[test]
fn a_hook_that_is_no_job_is_written_again_only_with_the_other_hooks() {
    let mut account = manifest("ServiceAccount/of-hook");
    account["metadata"]["annotations"] = json!({"helm.sh/hook": "post-install"});
    let mut world = World::new();
    for (image, writes) in [("one", 1), ("one", 0), ("two", 1)] {
        world.install_manifests(vec![account.clone(), job("post", "post-install", image)]);
        assert_eq!(world.starts_of("ServiceAccount/of-hook"), writes);
        world.objects.remove("ServiceAccount/of-hook");
    }
}

#[test]
fn while_a_hook_holds_an_upgrade_what_it_leaves_unchanged_is_still_repaired() {
    let mut world = World::with_installed(&["DaemonSet/node", "Deployment/controller"]);
    let mut changed = manifest("Deployment/controller");
    changed["spec"]["replicas"] = 2.into();
    world.objects.remove("DaemonSet/node");
    world.install_manifests(vec![
        job("pre", "pre-upgrade", "i"),
        job("setup", "", "i"),
        manifest("DaemonSet/node"),
        changed,
    ]);
    assert_eq!(world.writes, ["Job/pre", "DaemonSet/node"].map(|id| Write::Applied(id.into())));
}
