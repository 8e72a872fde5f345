use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    DRIVERS,
    faulty_link::{Fault, FaultyLink},
    stateful_set::PODS,
};

use super::{ACCOUNTS, CSI_DRIVERS, DAEMON_SETS, VOLUMES, object, small_driver, volume};
use crate::fixture::{Cluster, assert_mentions, message};

#[tokio::test]
async fn a_driver_in_use_is_not_removed_whatever_the_plugin_says() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    cluster.put_config_map("trimtab-cluster", json!({"platform": "AWS"})).await?;
    cluster.install_small_driver("a", json!({"whenSkipped": "Remove"})).await?;
    let attachments = "/apis/storage.k8s.io/v1/volumeattachments";
    let attachment =
        json!({"attacher": "a", "nodeName": "n", "source": {"persistentVolumeName": "user"}});
    let pod = json!({"containers": [{"name": "c", "image": "i"}], "volumes": [{"name": "v", "csi": {"driver": "a"}}]});
    cluster.create(VOLUMES, &volume("a")).await?;
    cluster.wait_for("/api/v1/namespaces/default/serviceaccounts", "default", |_| true).await?;

    // Emptying the manifests is a removal by another name.
    cluster.put_manifests("a", &[]).await?;
    cluster.wait_for_reason(DRIVERS, "a", "InUse").await?;
    cluster.stubborn_policy("skip").await?;
    let blocked_by = async |blocker: &str| {
        cluster
            .wait_for(DRIVERS, "a", |driver| {
                driver["status"]["phase"] == "Removing"
                    && driver["status"]["blockers"] == json!([blocker])
            })
            .await?;
        cluster.get(DAEMON_SETS, "a").await
    };
    blocked_by("PersistentVolume user").await?;
    // Each user hands over to a kind that the host lists later, so no listing can miss both.
    cluster.create(attachments, &json!({"metadata": {"name": "user", "finalizers": ["example.test/attached"]}, "spec": attachment})).await?;
    cluster.delete(VOLUMES, "user").await?;
    blocked_by("VolumeAttachment user").await?;
    cluster.create(PODS, &json!({"metadata": {"name": "user"}, "spec": pod})).await?;
    cluster.patch(attachments, "user", json!({"metadata": {"finalizers": null}})).await?;
    cluster.kubectl(&["delete", "volumeattachment", "user", "--ignore-not-found"])?;
    blocked_by("Pod default/user").await?;

    cluster.delete(PODS, "user").await?;
    // The answer that it is removed on may be from just before its last user went.
    cluster
        .wait_for(DRIVERS, "a", |driver| {
            driver["status"]["phase"] == "Skipped"
                && message(driver).contains("in use: false, on v1.34")
        })
        .await?;
    assert!(
        cluster.list(CSI_DRIVERS).await?.is_empty() && cluster.list(DAEMON_SETS).await?.is_empty()
    );
    Ok(())
}

#[tokio::test]
async fn snapshots_and_a_list_that_fails_block_too() -> Result<()> {
    let cluster = Cluster::start().await?;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let mut crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "volumesnapshotcontents.snapshot.storage.k8s.io",
    );
    crd["metadata"]["annotations"] =
        json!({"api-approved.kubernetes.io": "unapproved, for a test"});
    crd["spec"] = json!({"group": "snapshot.storage.k8s.io", "scope": "Cluster", "names": {"plural": "volumesnapshotcontents", "kind": "VolumeSnapshotContent"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
    // The CSIDriver's name is not the StorageDriver's.
    cluster
        .put_manifests(
            "a",
            &[small_driver("a.csi.test"), vec![crd, object("v1", "Namespace", "driver")]].concat(),
        )
        .await?;
    cluster.create_driver("a", json!({})).await?;
    let host = cluster.host().await?;
    cluster.driver_is("a", "Running").await?;
    let contents = "/apis/snapshot.storage.k8s.io/v1/volumesnapshotcontents";
    let mut content = object("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent", "user");
    content["spec"] = json!({"driver": "a.csi.test"});
    cluster.create(contents, &content).await?;
    cluster.edit(DRIVERS, "a", json!({"managementState": "Removed"})).await?;
    assert_eq!(
        cluster.wait_for_reason(DRIVERS, "a", "InUse").await?["status"]["blockers"],
        json!(["VolumeSnapshotContent user"])
    );

    drop(host);
    cluster.delete(contents, "user").await?;
    let limited = cluster.limited_user(
        "*.trimtab.dev,*.apps,*.storage.k8s.io,configmaps,pods,serviceaccounts,persistentvolumes",
    )?;
    let host = cluster.host_with(&["--kubeconfig", limited]).await?;
    assert_mentions(
        message(&cluster.wait_for_reason(DRIVERS, "a", "Forbidden").await?),
        "cannot list volumesnapshotcontents",
    );
    cluster.get(DAEMON_SETS, "a.csi.test").await?;

    drop(host);
    let _host = cluster.host().await?;
    cluster.driver_is("a", "Removed").await?;
    assert!(cluster.list(contents).await?.is_empty());
    assert_eq!(cluster.get("/api/v1/namespaces", "driver").await?["status"]["phase"], "Active");
    Ok(())
}

#[tokio::test]
async fn mixed_or_unreadable_facts_remove_nothing_and_shared_objects_go_last() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    cluster.create(ACCOUNTS, &object("v1", "ServiceAccount", "theirs")).await?;
    cluster.add_node("one", "aws:///a/i-1").await?;
    cluster
        .install_small_driver("a", json!({"platforms": ["AWS"], "whenSkipped": "Remove"}))
        .await?;
    cluster.install_small_driver("b", json!({"whenDeleted": "Remove"})).await?;
    cluster
        .put_manifests(
            "b",
            &[small_driver("b"), vec![object("v1", "ServiceAccount", "theirs")]].concat(),
        )
        .await?;

    cluster.add_node("two", "gce://p/z/two").await?;
    assert_mentions(
        message(&cluster.wait_for_reason(DRIVERS, "a", "PlatformUnknown").await?),
        "nothing is removed while the nodes'",
    );
    cluster
        .put_config_map("trimtab-cluster", json!({"platform": "GCP", "gate.X": "maybe"}))
        .await?;
    assert_mentions(
        message(&cluster.wait_for_reason(DRIVERS, "a", "FactsUnreadable").await?),
        "gate.X",
    );
    cluster.get(CSI_DRIVERS, "a").await?;

    cluster.put_config_map("trimtab-cluster", json!({"platform": "GCP"})).await?;
    cluster.wait_for_reason(DRIVERS, "a", "OtherPlatform").await?;
    assert!(cluster.get(CSI_DRIVERS, "a").await.is_err());
    let shared = cluster.get(ACCOUNTS, "shared").await?;
    cluster
        .wait_for(DRIVERS, "b", |driver| {
            driver["status"]["relatedObjects"].to_string().contains(r#""foreign":true"#)
        })
        .await?;
    assert_mentions(
        &cluster.get(DRIVERS, "b").await?["status"].to_string(),
        shared["metadata"]["uid"].as_str().unwrap_or("?"),
    );

    cluster.delete(DRIVERS, "b").await?;
    cluster.wait_until_gone(DRIVERS, "b").await?;
    assert!(cluster.get(ACCOUNTS, "shared").await.is_err());
    cluster.get(ACCOUNTS, "theirs").await.map(drop)
}

#[tokio::test]
async fn a_conflict_on_a_delete_is_not_taken_for_a_replaced_object() -> Result<()> {
    let (cluster, link) = (Cluster::start().await?, FaultyLink::default());
    cluster.write_kubeconfig_through(&link).await?;
    let _host = cluster.host_with(&["--kubeconfig", "faulty"]).await?;
    cluster.install_small_driver("a", json!({})).await?;
    link.arm_for_a_delete(Fault::Refusal(409));
    cluster.edit(DRIVERS, "a", json!({"managementState": "Removed"})).await?;
    cluster.driver_is("a", "Removed").await?;
    assert!(link.has_struck() && cluster.list(DAEMON_SETS).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_driver_that_comes_into_use_while_it_waits_for_its_turn_is_not_removed() -> Result<()> {
    let (cluster, management) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    let link = FaultyLink::default();
    let url = link.lead_to(&management).await?;
    let through_link = |config: &mut Value| config["clusters"][0]["cluster"]["server"] = url.into();
    cluster.link_to(&management, "management", through_link).await?;
    let host = cluster.host().await?;
    cluster.install_small_driver("a", json!({})).await?;
    cluster.put_manifests("controller", &[object("v1", "ServiceAccount", "controller")]).await?;
    let hosted = json!({"kubeconfigSecret": "management", "namespace": "default", "manifests": [{"configMap": "controller"}]});
    cluster.install_small_driver("slow", json!({"controlPlane": hosted})).await?;

    link.arm_for_a_delete(Fault::Silence);
    cluster.edit(DRIVERS, "slow", json!({"managementState": "Removed"})).await?;
    link.strike().await;
    cluster.edit(DRIVERS, "a", json!({"managementState": "Removed"})).await?;
    host.logs("waiting for another driver's deletes").await?;
    cluster.create(VOLUMES, &volume("a")).await?;
    link.mend();

    let blockers = json!(["PersistentVolume user"]);
    cluster.wait_for(DRIVERS, "a", |driver| driver["status"]["blockers"] == blockers).await?;
    cluster.get(DAEMON_SETS, "a").await.map(drop)
}

#[tokio::test]
async fn the_plugin_is_asked_again_when_the_last_user_just_vanishes() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    cluster.stubborn_policy("skip").await?;
    cluster.create_driver("a", json!({})).await?;
    let attachments = "/apis/storage.k8s.io/v1/volumeattachments";
    let spec = json!({"attacher": "a", "nodeName": "n", "source": {"persistentVolumeName": "v"}});
    let metadata = json!({"name": "user", "finalizers": ["example.test/attached"]});
    cluster.create(attachments, &json!({"metadata": metadata, "spec": spec})).await?;
    cluster.delete(attachments, "user").await?;
    cluster.wait_for(DRIVERS, "a", |driver| message(driver).contains("in use: true")).await?;
    cluster.let_the_host_work("until-all-is-quiet").await?;

    // A watch shows this as a deletion, with no change before it.
    cluster.patch(attachments, "user", json!({"metadata": {"finalizers": null}})).await?;
    cluster
        .wait_for(DRIVERS, "a", |driver| message(driver).contains("in use: false"))
        .await
        .map(drop)
}
