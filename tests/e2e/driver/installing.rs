use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{DRIVERS, condition, kubelet::Kubelet, stateful_set::image_of};

use super::{ACCOUNTS, CSI_DRIVERS, DAEMON_SETS, object, small_driver, workload};
use crate::fixture::{Cluster, assert_mentions, message};

fn version(object: &Value) -> Option<u64> {
    object["metadata"]["resourceVersion"].as_str()?.parse().ok()
}

#[tokio::test]
async fn drift_is_repaired_mistakes_are_named_and_what_leaves_is_pruned() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    let mut objects = small_driver("a");
    objects.push(object("v1", "ServiceAccount", "extra"));
    cluster.put_manifests("a", &objects).await?;
    cluster.put_manifests("monitoring", &[object("example.test/v1", "Monitor", "m")]).await?;
    let manifests = json!([{"configMap": "a"}, {"configMap": "monitoring", "optional": true}, {"configMap": "absent", "optional": true}]);
    cluster.create_driver("broken", json!({})).await?;
    cluster.create_driver("a", json!({"manifests": manifests, "variables": {"TAG": "1"}})).await?;
    cluster.wait_for_reason(DRIVERS, "broken", "ManifestsMissing").await?;
    cluster.wait_for_reason(DRIVERS, "a", "AsExpected").await?;
    assert!(
        version(&cluster.get(CSI_DRIVERS, "a").await?)
            < version(&cluster.get(DAEMON_SETS, "a").await?)
    );
    cluster.define_kind("Monitor", false).await?;
    cluster
        .wait_for("/apis/example.test/v1/namespaces/kube-system/monitors", "m", |_| true)
        .await?;

    let has_image = async |image: &str| {
        cluster.wait_for(DAEMON_SETS, "a", |set| image_of(&set["spec"]["template"]) == image).await
    };
    cluster.kubectl(&["-n", "kube-system", "set", "image", "daemonset/a", "main=tampered"])?;
    has_image("driver:1").await?;

    cluster.put_config_map("monitoring", json!({"m.yaml": "kind: [\n"})).await?;
    cluster.wait_for_reason(DRIVERS, "a", "InvalidManifest").await?;
    cluster.edit(DRIVERS, "a", json!({"variables": {"TAG": "2"}})).await?;
    assert_mentions(
        message(&cluster.wait_for_reason(DRIVERS, "a", "InvalidManifest").await?),
        "ConfigMap monitoring, key m.yaml, document 1",
    );
    assert_eq!(image_of(&cluster.get(DAEMON_SETS, "a").await?["spec"]["template"]), "driver:1");

    objects.pop();
    objects[1]["spec"]["attachRequired"] = true.into();
    cluster.put_manifests("a", &objects).await?;
    cluster.put_config_map("monitoring", json!({})).await?;
    assert_mentions(
        message(&cluster.wait_for_reason(DRIVERS, "a", "ImmutableField").await?),
        "spec.attach",
    );
    has_image("driver:2").await?;
    cluster.get(ACCOUNTS, "extra").await?;
    cluster.delete(CSI_DRIVERS, "a").await?;
    cluster.wait_until_gone(ACCOUNTS, "extra").await?;

    cluster.edit(DRIVERS, "a", json!({"managementState": "Unmanaged"})).await?;
    cluster.wait_for_reason(DRIVERS, "a", "Unmanaged").await?;
    cluster.kubectl(&["-n", "kube-system", "set", "image", "daemonset/a", "main=mine"])?;
    cluster.let_the_host_work("meanwhile").await?;
    has_image("mine").await.map(drop)
}

#[tokio::test]
async fn a_foreign_driver_is_left_alone_whatever_the_plugin_says_until_it_is_adopted() -> Result<()>
{
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    let theirs = cluster.create(CSI_DRIVERS, &small_driver("a")[1]).await?;
    cluster.put_manifests("a", &small_driver("a")).await?;
    cluster.create_driver("a", json!({})).await?;
    assert_eq!(
        cluster.wait_for_reason(DRIVERS, "a", "ForeignDriver").await?["status"]["phase"],
        "Conflict"
    );
    cluster.stubborn_policy("run").await?;
    let rejected = cluster.wait_for_reason(DRIVERS, "a", "AnswerRejected").await?;
    assert_eq!(
        (&rejected["status"]["phase"], &condition(&rejected, "Degraded")["status"]),
        (&json!("Conflict"), &json!("True"))
    );
    assert_eq!(cluster.get(CSI_DRIVERS, "a").await?, theirs);
    assert!(cluster.get(ACCOUNTS, "shared").await.is_err());

    cluster.edit(DRIVERS, "a", json!({"adopt": true})).await?;
    cluster.driver_is("a", "Running").await?;
    cluster.edit(DRIVERS, "a", json!({"adopt": false})).await?;
    cluster.wait_for_reason(DRIVERS, "a", "AsExpected").await?;
    assert_eq!(cluster.get(CSI_DRIVERS, "a").await?["metadata"]["uid"], theirs["metadata"]["uid"]);
    Ok(())
}

#[tokio::test]
async fn a_foreign_driver_under_another_name_is_not_taken_over_by_an_install_or_an_edit()
-> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    let theirs = cluster.create(CSI_DRIVERS, &small_driver("theirs")[1]).await?;
    let mut takeover = small_driver("theirs");
    takeover[1]["spec"]["podInfoOnMount"] = true.into();
    cluster.put_manifests("a", &takeover).await?;
    cluster.create_driver("a", json!({})).await?;
    cluster.wait_for_reason(DRIVERS, "a", "ForeignDriver").await?;
    assert!(cluster.get(ACCOUNTS, "shared").await.is_err());

    cluster.put_manifests("a", &small_driver("a")).await?;
    cluster.driver_is("a", "Running").await?;
    cluster.put_manifests("a", &[small_driver("a"), takeover].concat()).await?;
    cluster.wait_for_reason(DRIVERS, "a", "ForeignDriver").await?;
    cluster.edit(DRIVERS, "a", json!({"managementState": "Removed"})).await?;
    cluster.driver_is("a", "Removed").await?;
    assert_eq!(cluster.get(CSI_DRIVERS, "theirs").await?, theirs);
    Ok(())
}

#[tokio::test]
async fn a_hosted_install_is_split_across_two_api_servers() -> Result<()> {
    let (guest, management) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    let _host = guest.host().await?;
    management.create_namespace("guest-a").await?;
    let mut account = object("v1", "ServiceAccount", "controller");
    account["metadata"]["namespace"] = "${CONTROLPLANE_NAMESPACE}".into();
    guest.put_manifests("a", &small_driver("a")).await?;
    guest.put_manifests("controller", &[workload("Deployment", "controller"), account]).await?;
    let hosted = json!({"kubeconfigSecret": "management", "namespace": "guest-a", "manifests": [{"configMap": "controller"}]});
    guest.create_driver("a", json!({"controlPlane": hosted, "whenDeleted": "Remove"})).await?;
    guest.wait_for_reason(DRIVERS, "a", "InvalidKubeconfig").await?;
    guest.get(DAEMON_SETS, "a").await?;

    guest.link_to(&management, "management", |_| {}).await?;
    assert_mentions(
        message(&guest.wait_for_reason(DRIVERS, "a", "NoPodsAvailable").await?),
        "Deployment guest-a/controller",
    );
    let _kubelet = Kubelet::start(&management);
    guest.wait_for_reason(DRIVERS, "a", "AsExpected").await?;
    management.get("/api/v1/namespaces/guest-a/serviceaccounts", "controller").await?;
    assert!(
        management.list(CSI_DRIVERS).await?.is_empty()
            && guest.list("/apis/apps/v1/deployments").await?.is_empty()
    );

    // Another name for the same cluster prunes nothing.
    let controllers = "/apis/apps/v1/namespaces/guest-a/deployments";
    let uid = management.get(controllers, "controller").await?["metadata"]["uid"].take();
    guest.link_to(&management, "renamed", |_| {}).await?;
    guest.edit(DRIVERS, "a", json!({"controlPlane": {"kubeconfigSecret": "renamed"}})).await?;
    guest.wait_for_reason(DRIVERS, "a", "AsExpected").await?;
    assert_eq!(management.get(controllers, "controller").await?["metadata"]["uid"], uid);

    guest.delete(DRIVERS, "a").await?;
    guest.wait_until_gone(DRIVERS, "a").await?;
    assert!(
        management.list("/apis/apps/v1/deployments").await?.is_empty()
            && guest.list(CSI_DRIVERS).await?.is_empty()
    );
    Ok(())
}

#[tokio::test]
async fn of_two_drivers_that_disagree_on_a_shared_object_the_lower_name_has_its_way() -> Result<()>
{
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    for name in ["b", "a"] {
        let mut objects = small_driver(name);
        objects[2]["metadata"]["labels"] = json!({"of": name});
        cluster.put_manifests(name, &objects).await?;
        cluster.create_driver(name, json!({})).await?;
        cluster.driver_is(name, "Running").await?;
    }
    // Both look at the account again, knowing of each other.
    for name in ["a", "b"] {
        cluster.edit(DRIVERS, name, json!({"variables": {"TAG": "2"}})).await?;
        cluster.driver_is(name, "Running").await?;
    }
    let settled =
        cluster.wait_for(ACCOUNTS, "shared", |it| it["metadata"]["labels"]["of"] == "a").await?;
    cluster.let_the_host_work("meanwhile").await?;
    assert_eq!(cluster.get(ACCOUNTS, "shared").await?, settled);
    Ok(())
}
