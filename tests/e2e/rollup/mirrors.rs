use anyhow::Result;
use serde_json::json;
use trimtab_harness::{ROLLUPS, condition};

use super::{DOWN, UP, gateway_source, states};
use crate::fixture::{Cluster, assert_mentions, outside};

#[tokio::test]
#[ignore = "needs other projects' files in TRIMTAB_OUTSIDE"]
async fn outside_a_cluster_operator_is_created_and_kept_right() -> Result<()> {
    let crd =
        outside("openshift-api/0000_00_cluster-version-operator_01_clusteroperators.crd.yaml")?;
    let cluster = Cluster::start().await?;
    cluster.grant("get list watch", "namespaces configmaps").await?;
    cluster
        .grant(
            "*",
            "clusteroperators.config.openshift.io clusteroperators/status.config.openshift.io",
        )
        .await?;
    cluster.define_kind("Gateway", false).await?;
    cluster.gateway("main", UP).await?;
    let _host = cluster.host().await?;
    let related = json!([{"group": "", "resource": "namespaces", "name": "default"}, {"group": "", "resource": "configmaps", "namespace": "default", "name": ""}]);
    let spec = json!({"version": "1.4.0", "sources": [gateway_source("main")], "relatedObjects": related, "mirrors": [{"clusterOperator": "network"}]});
    cluster.create_rollup("r", spec.clone()).await?;
    cluster.rollup_says("r", "Ready=True Mirrored=False").await?;

    cluster.apply_crds(&[crd]).await?;
    let operators = "/apis/config.openshift.io/v1/clusteroperators";
    for _deleted in [false, true] {
        let operator = cluster
            .wait_for(operators, "network", |operator| {
                operator["status"]["relatedObjects"] == related
            })
            .await?;
        assert_eq!(
            states(&operator, &["Available", "Degraded", "Ready"]),
            "Available=True Degraded=False Ready=absent"
        );
        assert_eq!(
            operator["status"]["versions"],
            json!([{"name": "operator", "version": "1.4.0"}])
        );
        cluster.delete(operators, "network").await?;
    }
    cluster.gateway("main", DOWN).await?;
    cluster
        .wait_for(operators, "network", |operator| {
            condition(operator, "Available")["message"] == "no route"
        })
        .await?;

    cluster.create_rollup("rival", spec).await?;
    let rival = cluster.rollup_says("rival", "Mirrored=False").await?;
    assert_mentions(&rival["status"]["mirrors"].to_string(), "the StatusRollup r writes there");
    Ok(())
}

#[tokio::test]
async fn prefixed_conditions_reach_another_cluster_and_a_dead_one_blocks_nothing() -> Result<()> {
    let (cluster, management) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    cluster.define_kind("Gateway", false).await?;
    cluster.gateway("main", UP).await?;
    let planes = management.define_kind("ControlPlane", true).await?;
    management.create(&planes, &json!({"apiVersion": "example.test/v1", "kind": "ControlPlane", "metadata": {"name": "a"}})).await?;
    let theirs = json!({"type": "EtcdAvailable", "status": "True", "extra": 7});
    management.patch(&planes, "a/status", json!({"status": {"conditions": [theirs]}})).await?;

    // It accepts connections and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0")?;
    let server = format!("https://{}", silent.local_addr()?);
    cluster
        .link_to(&management, "dead", |kubeconfig| {
            kubeconfig["clusters"][0]["cluster"]["server"] = server.into()
        })
        .await?;
    let marker = cluster.path("ran");
    let exec = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/usr/bin/touch", "args": [marker]}});
    cluster
        .link_to(&management, "management", |kubeconfig| kubeconfig["users"][0]["user"] = exec)
        .await?;
    let host = cluster.host().await?;
    let mirror = |secret| json!({"kubeconfigSecret": secret, "apiVersion": "example.test/v1", "kind": "ControlPlane", "namespace": "default", "name": "a", "typePrefix": "Network"});
    cluster.create_rollup("r", json!({"sources": [gateway_source("main")], "mirrors": [mirror("dead"), mirror("management")]})).await?;
    let mirror_says = async |index: usize, words: &str| {
        cluster
            .wait_for(ROLLUPS, "r", |rollup| {
                rollup["status"]["mirrors"][index].to_string().contains(words)
            })
            .await
    };
    mirror_says(1, "uses `exec`").await?;
    assert!(!marker.exists());

    cluster
        .link_to(&management, "management", |kubeconfig| {
            kubeconfig["users"][0]["user"]["token"] = "expired-token".into()
        })
        .await?;
    mirror_says(1, "Unauthorized").await?;
    cluster.link_to(&management, "management", |_| {}).await?;
    for (gateway, status) in [(UP, "True"), (DOWN, "False")] {
        cluster.gateway("main", gateway).await?;
        let plane = management
            .wait_for(&planes, "a", |plane| {
                condition(plane, "NetworkAvailable")["status"] == status
            })
            .await?;
        assert_eq!(*condition(&plane, "EtcdAvailable"), theirs);
    }
    management.patch(&planes, "a/status", json!({"status": {"conditions": []}})).await?;
    management
        .wait_for(&planes, "a", |plane| condition(plane, "NetworkDegraded").is_object())
        .await?;

    let rollup = mirror_says(0, "cannot reach the API server").await?;
    assert_eq!(
        (states(&rollup, &["Mirrored"]).as_str(), &rollup["status"]["mirrors"][1]["synced"]),
        ("Mirrored=False", &json!(true))
    );
    assert!(!host.log().contains("expired-token"));
    Ok(())
}
