//! Edits of the manifests of a driver that is in use.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    DRIVERS,
    faulty_link::FaultyLink,
    kubelet::{Conduct, Kubelet},
    stateful_set::image_of,
};

use super::{ACCOUNTS, CSI_DRIVERS, DAEMON_SETS, VOLUMES, object, small_driver, volume, workload};
use crate::fixture::{Cluster, assert_mentions, message, outside};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/kube-system/deployments";

impl Cluster {
    async fn add_node_with_os(&self, os: &str) -> Result<()> {
        let node = json!({"metadata": {"name": os, "labels": {"kubernetes.io/os": os}}});
        self.create("/api/v1/nodes", &node).await?;
        self.patch("/api/v1/nodes", os, json!({"spec": {"taints": null}})).await.map(drop)
    }

    async fn allow_dropping(&self, driver: &str, objects: &str) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {"trimtab.dev/drop": objects}}});
        self.patch(DRIVERS, driver, patch).await.map(drop)
    }

    #[track_caller]
    fn driver_says(&self, name: &str, words: &str) -> impl Future<Output = Result<Value>> {
        self.wait_for(DRIVERS, name, move |driver| message(driver).contains(words))
    }
}

fn node_plugin(name: &str, os: &str, image: &str) -> Value {
    let mut set = workload("DaemonSet", name);
    let pod = &mut set["spec"]["template"]["spec"];
    pod["containers"][0]["image"] = image.into();
    pod["nodeSelector"] = json!({"kubernetes.io/os": os});
    pod["tolerations"] = json!([{"operator": "Exists"}]);
    set
}

#[tokio::test]
#[ignore = "needs other projects' files in TRIMTAB_OUTSIDE"]
async fn outside_ebs_keeps_its_linux_node_plugin_when_only_the_windows_one_stays() -> Result<()> {
    const EBS: &str = "ebs.csi.aws.com";
    let folder = outside("aws-ebs-csi-driver")?;
    let cluster = Cluster::start().await?;
    cluster.grant("*", "*.*").await?;
    let _host = cluster.host().await?;
    super::real_drivers::load_folder(&cluster, EBS, &folder).await?;
    cluster.create_driver(EBS, json!({})).await?;
    cluster.driver_is(EBS, "Running").await?;
    cluster.create(VOLUMES, &volume(EBS)).await?;

    let edit = json!({"data": {"node.yaml": null, "serviceaccount-csi-node.yaml": null}});
    cluster.patch(crate::fixture::HOST_CONFIG_MAPS, EBS, edit).await?;
    let kept = cluster.wait_for_reason(DRIVERS, EBS, "InUse").await?;
    assert_mentions(message(&kept), "DaemonSet kube-system/ebs-csi-node is kept");
    cluster.get(DAEMON_SETS, "ebs-csi-node").await?;
    cluster.get(ACCOUNTS, "ebs-csi-node-sa").await.map(drop)
}

#[tokio::test]
async fn a_workload_in_use_goes_only_for_a_working_replacement_or_by_name() -> Result<()> {
    let cluster = Cluster::start().await?;
    let kubelet = Kubelet::start(&cluster);
    let _host = cluster.host().await?;
    for os in ["linux", "windows"] {
        cluster.add_node_with_os(os).await?;
    }
    let registration = small_driver("a").swap_remove(1);
    let (controller, snapshotter) =
        (workload("Deployment", "controller"), workload("Deployment", "snapshotter"));
    let windows = node_plugin("node-windows", "windows", "driver:1");
    let first = [
        registration.clone(),
        controller.clone(),
        snapshotter.clone(),
        windows.clone(),
        node_plugin("node", "linux", "driver:1"),
        object("v1", "ServiceAccount", "node"),
    ];
    cluster.put_manifests("a", &first).await?;
    cluster.create_driver("a", json!({"variables": {"TAG": "1"}})).await?;
    cluster.wait_for(DAEMON_SETS, "node", |set| set["status"]["numberAvailable"] == 1).await?;
    cluster.wait_for_reason(DRIVERS, "a", "AsExpected").await?;
    cluster.create(VOLUMES, &volume("a")).await?;
    let put = async |more: &[&Value]| {
        let all = [&registration, &controller].into_iter().chain(more.iter().copied());
        cluster.put_manifests("a", &all.cloned().collect::<Vec<_>>()).await
    };

    // Another DaemonSet works, but it was there all along.
    put(&[&snapshotter, &windows]).await?;
    let kept = cluster.wait_for_reason(DRIVERS, "a", "InUse").await?;
    assert_mentions(message(&kept), "DaemonSet kube-system/node is kept: nothing replaces it");
    assert_eq!(kept["status"]["blockers"], json!(["PersistentVolume user"]));

    // A new one works, but on other nodes.
    let elsewhere = node_plugin("elsewhere", "windows", "driver:1");
    put(&[&snapshotter, &windows, &elsewhere]).await?;
    cluster.driver_says("a", "kube-system/elsewhere has no pod on the node linux").await?;

    // The right one does not work yet.
    kubelet.set("*", "driver:2", Conduct::Starting);
    let renamed = node_plugin("renamed", "linux", "driver:2");
    put(&[&snapshotter, &windows, &elsewhere, &renamed]).await?;
    cluster.wait_for(DAEMON_SETS, "renamed", |set| set["status"]["numberUnavailable"] == 1).await?;
    cluster.wait_for_reason(DRIVERS, "a", "ReplacementNotReady").await?;
    cluster.let_the_host_work("meanwhile").await?;
    cluster.get(DAEMON_SETS, "node").await?;
    cluster.get(ACCOUNTS, "node").await?;
    kubelet.set("*", "driver:2", Conduct::Ready);
    cluster.wait_until_gone(DAEMON_SETS, "node").await?;
    cluster.wait_until_gone(ACCOUNTS, "node").await?;

    // One is dropped by name, and the other is deleted by hand.
    put(&[&elsewhere, &renamed]).await?;
    cluster.driver_says("a", "Deployment kube-system/snapshotter is kept").await?;
    cluster.allow_dropping("a", "Deployment/kube-system/snapshotter").await?;
    cluster.wait_until_gone(DEPLOYMENTS, "snapshotter").await?;
    cluster.delete(DAEMON_SETS, "node-windows").await?;
    cluster.wait_for_reason(DRIVERS, "a", "AsExpected").await?;

    // Naming everything does not remove the driver.
    let everything = "CSIDriver/a, DaemonSet/kube-system/renamed, DaemonSet/kube-system/elsewhere";
    cluster.allow_dropping("a", everything).await?;
    cluster.put_manifests("a", std::slice::from_ref(&controller)).await?;
    cluster.driver_says("a", "CSIDriver a is kept: volumes name it").await?;
    cluster.get(CSI_DRIVERS, "a").await?;
    cluster.get(DAEMON_SETS, "renamed").await?;
    cluster.delete(VOLUMES, "user").await?;
    cluster.wait_until_gone(CSI_DRIVERS, "a").await
}

#[tokio::test]
async fn a_custom_resource_that_owns_the_node_plugin_is_kept_too() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.define_kind("Plugin", false).await?;
    let _host = cluster.host().await?;
    let plugins = "/apis/example.test/v1/namespaces/kube-system/plugins";
    let [node, idle] = ["node", "idle"].map(|name| object("example.test/v1", "Plugin", name));
    let operator = [small_driver("a").swap_remove(1), workload("Deployment", "operator")];
    cluster.put_manifests("a", &[&operator[..], &[node.clone(), idle]].concat()).await?;
    cluster.create_driver("a", json!({})).await?;
    cluster.driver_is("a", "Running").await?;
    let owner = cluster.get(plugins, "node").await?;
    cluster
        .create(DAEMON_SETS, &crate::fixture::owned_by(workload("DaemonSet", "made"), &owner))
        .await?;
    cluster.create(VOLUMES, &volume("a")).await?;

    cluster.put_manifests("a", &[&operator[..], &[node]].concat()).await?;
    cluster.wait_until_gone(plugins, "idle").await?;
    cluster.put_manifests("a", &operator).await?;
    let kept = cluster.wait_for_reason(DRIVERS, "a", "InUse").await?;
    assert_mentions(message(&kept), "it owns the DaemonSet kube-system/made");

    // Consent drops it only beside another DaemonSet.
    cluster.allow_dropping("a", "Plugin/kube-system/node").await?;
    cluster.let_the_host_work("meanwhile").await?;
    cluster.get(plugins, "node").await?;
    cluster.put_manifests("a", &[&operator[..], &[workload("DaemonSet", "own")]].concat()).await?;
    cluster.wait_until_gone(plugins, "node").await
}

#[tokio::test]
async fn the_pods_of_a_driver_in_use_keep_their_account_and_their_roles() -> Result<()> {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
    let cluster = Cluster::start().await?;
    let kubelet = Kubelet::start(&cluster);
    cluster.grant("*", "*.*").await?;
    let _host = cluster.host().await?;
    let manifests = |account: &str, image: &str| {
        let mut controller = workload("Deployment", "controller");
        let pod = &mut controller["spec"]["template"]["spec"];
        pod["serviceAccountName"] = account.into();
        pod["containers"][0]["image"] = image.into();
        let mut binding = object(RBAC, "ClusterRoleBinding", "attach");
        binding["roleRef"] = json!({"kind": "ClusterRole", "name": "attach"});
        binding["subjects"] =
            json!([{"kind": "ServiceAccount", "namespace": "kube-system", "name": account}]);
        let role = object(RBAC, "ClusterRole", "attach");
        vec![object("v1", "ServiceAccount", account), role, binding, controller]
    };
    cluster.put_manifests("a", &manifests("old", "driver:1")).await?;
    cluster.create_driver("a", json!({})).await?;
    cluster
        .wait_for(DEPLOYMENTS, "controller", |it| it["status"]["availableReplicas"] == 1)
        .await?;
    cluster.create(VOLUMES, &volume("a")).await?;

    for (dropped, why) in ["runs as it", "refers to it", "has no other binding"].iter().enumerate()
    {
        let mut rest = manifests("old", "driver:1");
        rest.remove(dropped);
        cluster.put_manifests("a", &rest).await?;
        cluster.driver_says("a", why).await?;
    }

    // The account is renamed, and the only pod that works still runs as the old one.
    kubelet.set("*", "driver:2", Conduct::Starting);
    cluster.put_manifests("a", &manifests("new", "driver:2")).await?;
    cluster.driver_says("a", "ServiceAccount kube-system/old is kept: the pod").await?;
    cluster.get(ACCOUNTS, "old").await?;
    let subjects = cluster.get(BINDINGS, "attach").await?["subjects"].take();
    assert_eq!([&subjects[0]["name"], &subjects[1]["name"]], ["new", "old"]);
    kubelet.set("*", "driver:2", Conduct::Ready);
    cluster.wait_until_gone(ACCOUNTS, "old").await?;
    cluster.wait_for(BINDINGS, "attach", |it| it["subjects"][1].is_null()).await?;

    // The workload is renamed too, and the accounts are someone else's to make.
    let outside = |workload: &str, account: &str, image: &str| {
        let mut rest = manifests(account, image).split_off(1);
        rest[2]["metadata"]["name"] = workload.into();
        rest[2]["spec"]["selector"]["matchLabels"]["app"] = workload.into();
        rest[2]["spec"]["template"]["metadata"]["labels"]["app"] = workload.into();
        rest
    };
    for account in ["first", "second"] {
        cluster.create(ACCOUNTS, &object("v1", "ServiceAccount", account)).await?;
    }
    cluster.put_manifests("a", &outside("moved", "first", "driver:2")).await?;
    cluster.wait_until_gone(ACCOUNTS, "new").await?;
    kubelet.set("*", "driver:3", Conduct::Starting);
    cluster.put_manifests("a", &outside("again", "second", "driver:3")).await?;
    cluster.driver_says("a", "kube-system/again is not fully available").await?;
    assert_eq!(cluster.get(BINDINGS, "attach").await?["subjects"][1]["name"], "first");
    kubelet.set("*", "driver:3", Conduct::Ready);
    cluster.wait_for(BINDINGS, "attach", |it| it["subjects"][1].is_null()).await.map(drop)
}

#[tokio::test]
async fn a_hold_that_no_watch_has_shown_stops_an_update_and_a_deletion() -> Result<()> {
    let (cluster, link) = (Cluster::start().await?, FaultyLink::default());
    cluster.write_kubeconfig_through(&link).await?;
    let host = cluster.host_with(&["--kubeconfig", "faulty"]).await?;
    let with_extra = [small_driver("b"), vec![object("v1", "ServiceAccount", "extra")]].concat();
    cluster.install_small_driver("a", json!({"variables": {"TAG": "1"}})).await?;
    cluster.put_manifests("b", &with_extra).await?;
    cluster.create_driver("b", json!({})).await?;
    cluster.driver_is("b", "Running").await?;

    link.stall_watches_of("decisionpolicies");
    cluster.stubborn_policy("hold").await?;
    cluster.edit(DRIVERS, "a", json!({"variables": {"TAG": "2"}})).await?;
    cluster.put_manifests("b", &small_driver("b")).await?;
    host.finds_stale("StorageDriver", 8).await?;
    assert_eq!(image_of(&cluster.get(DAEMON_SETS, "a").await?["spec"]["template"]), "driver:1");
    cluster.get(ACCOUNTS, "extra").await?;

    link.resume_watches();
    cluster.wait_for_reason(DRIVERS, "b", "Stubborn").await?;
    cluster.delete(trimtab_harness::POLICIES, "p").await?;
    cluster.wait_until_gone(ACCOUNTS, "extra").await?;

    // The objects move to a ConfigMap that the host has yet to see.
    link.stall_watches_of("configmaps");
    cluster.put_manifests("moved", &small_driver("b")).await?;
    let uid = cluster.get(DAEMON_SETS, "b").await?["metadata"]["uid"].take();
    let moved = json!({"manifests": [{"configMap": "moved", "optional": true}]});
    cluster.edit(DRIVERS, "b", moved).await?;
    host.finds_stale("StorageDriver", 4).await?;
    link.resume_watches();
    cluster.driver_is("b", "Running").await?;
    assert_eq!(cluster.get(DAEMON_SETS, "b").await?["metadata"]["uid"], uid);
    Ok(())
}
