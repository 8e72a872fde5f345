//! Other projects' files, unmodified.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{DRIVERS, condition};

use super::{CSI_DRIVERS, DAEMON_SETS, object};
use crate::fixture::{Cluster, assert_mentions, message, outside};

const EBS: &str = "ebs.csi.aws.com";
const NFS: &str = "nfs.csi.k8s.io";

pub async fn load_folder(cluster: &Cluster, name: &str, folder: &Path) -> Result<()> {
    cluster.ensure_host_namespace().await?;
    cluster
        .kubectl(&[
            "-n",
            "trimtab-system",
            "create",
            "configmap",
            name,
            "--from-file",
            &folder.to_string_lossy(),
        ])
        .map(drop)
}

#[tokio::test]
#[ignore = "needs other projects' files in TRIMTAB_OUTSIDE"]
async fn outside_nfs_and_ebs_install_by_the_nodes_platform_and_then_nothing_is_rewritten()
-> Result<()> {
    let (nfs, ebs) = (outside("csi-driver-nfs")?, outside("aws-ebs-csi-driver")?);
    let cluster = Cluster::start().await?;
    cluster.grant("*", "*.*").await?;
    let host = cluster.host().await?;
    load_folder(&cluster, NFS, &nfs).await?;
    load_folder(&cluster, EBS, &ebs).await?;
    cluster.create_driver(NFS, json!({})).await?;
    cluster.create_driver(EBS, json!({"platforms": ["AWS"]})).await?;

    let skipped = cluster.wait_for_reason(DRIVERS, EBS, "PlatformUnknown").await?;
    for (type_, status) in [
        ("Ready", "True"),
        ("Upgradeable", "True"),
        ("Degraded", "False"),
        ("Progressing", "False"),
    ] {
        assert_eq!(condition(&skipped, type_)["status"], status);
    }
    cluster.add_node("a", "aws:///eu-west-1a/i-1").await?;
    for (name, objects) in [(NFS, 20), (EBS, 19)] {
        let driver = cluster.driver_is(name, "Running").await?;
        assert_eq!(
            driver["status"]["relatedObjects"].as_array().map(Vec::len),
            Some(objects),
            "{name}"
        );
        cluster.get(CSI_DRIVERS, name).await?;
    }
    cluster
        .get("/apis/snapshot.storage.k8s.io/v1/volumesnapshotclasses", "csi-nfs-snapclass")
        .await?;
    // There is no kubelet, and the status says what that means.
    assert_mentions(
        message(&cluster.wait_for_reason(DRIVERS, EBS, "NoPodsAvailable").await?),
        "Deployment kube-system/ebs-csi-controller",
    );

    // Kubernetes annotates a new Deployment, which costs one more apply; a repair is later than that.
    for (name, node) in [(EBS, "ebs-csi-node"), (NFS, "csi-nfs-node")] {
        let uid = cluster.get(DAEMON_SETS, node).await?["metadata"]["uid"].take();
        cluster.delete(DAEMON_SETS, node).await?;
        cluster
            .wait_for(DRIVERS, name, |driver| {
                !driver["status"]["relatedObjects"]
                    .to_string()
                    .contains(uid.as_str().unwrap_or("?"))
            })
            .await?;
    }
    cluster.let_the_host_work("before").await?;
    drop(host);
    let applies = async || {
        cluster.metric("apiserver_request_total", &[r#"verb="APPLY""#, r#"group="apps""#]).await
    };
    let others = async || {
        cluster
            .writes_to(&[
                "csidrivers",
                "clusterrolebindings",
                "storageclasses",
                "volumesnapshotclasses",
            ])
            .await
    };
    let before = (applies().await?, others().await?);
    let _host = cluster.host().await?;
    for name in [NFS, EBS] {
        cluster.edit(DRIVERS, name, json!({"whenSkipped": "Remove"})).await?;
        cluster.driver_is(name, "Running").await?;
    }
    assert_eq!((applies().await?, others().await?), before);
    Ok(())
}

#[tokio::test]
#[ignore = "needs other projects' files in TRIMTAB_OUTSIDE"]
async fn outside_openshift_gives_the_platform_and_a_gate_starts_a_driver_with_no_restart()
-> Result<()> {
    let api = outside("openshift-api")?;
    let cluster = Cluster::start().await?;
    cluster.grant("*", "*.*").await?;
    let _host = cluster.host().await?;
    cluster.add_node("a", "aws:///eu-west-1a/i-1").await?;
    cluster.put_manifests("vsphere", &super::small_driver("vsphere")).await?;
    cluster
        .create_driver("vsphere", json!({"platforms": ["VSphere"], "requiredGate": "Preview"}))
        .await?;
    cluster.wait_for_reason(DRIVERS, "vsphere", "OtherPlatform").await?;

    let files = [
        "0000_10_config-operator_01_infrastructures-Default",
        "0000_10_config-operator_01_featuregates",
        "0000_00_cluster-version-operator_01_clusterversions-Default",
    ];
    cluster.apply_crds(&files.map(|file| api.join(format!("{file}.crd.yaml")))).await?;
    let collection = |kind: &str| format!("/apis/config.openshift.io/v1/{}s", kind.to_lowercase());
    let put_status = async |kind, name: &str, status| {
        cluster.patch(&collection(kind), &format!("{name}/status"), json!({"status": status})).await
    };
    let id = json!({"clusterID": "8e6c1a0e-5d0b-4c43-9d0f-3f1f4f9d2a11"});
    for (kind, name, spec) in [
        ("Infrastructure", "cluster", json!({})),
        ("FeatureGate", "cluster", json!({})),
        ("ClusterVersion", "version", id),
    ] {
        let mut config = object("config.openshift.io/v1", kind, name);
        config["spec"] = spec;
        cluster.create(&collection(kind), &config).await?;
    }
    put_status("Infrastructure", "cluster", json!({"platformStatus": {"type": "VSphere"}})).await?;
    let gates = json!([{"version": "4.21.0", "enabled": [{"name": "Preview"}]}, {"version": "4.20.0", "disabled": [{"name": "Preview"}]}]);
    put_status("FeatureGate", "cluster", json!({"featureGates": gates})).await?;
    let at = |version| json!({"desired": {"version": version, "image": "i"}, "observedGeneration": 1, "versionHash": "h", "availableUpdates": []});
    put_status("ClusterVersion", "version", at("4.20.0")).await?;
    cluster.wait_for_reason(DRIVERS, "vsphere", "GateDisabled").await?;

    put_status("ClusterVersion", "version", at("4.21.0")).await?;
    cluster.driver_is("vsphere", "Running").await?;
    cluster.get(DAEMON_SETS, "vsphere").await.map(drop)
}
