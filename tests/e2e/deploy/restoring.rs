//! etcd goes back to an older snapshot under a host that keeps running.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{
    Host,
    kubelet::Kubelet,
    stateful_set::{ROLLOUTS, Set},
};

use crate::fixture::Cluster;

async fn carries_on_from_the_snapshot(flags: &[&str]) -> Result<(Host, Cluster)> {
    let cluster = Cluster::start().await?;
    let (host, _kubelet) = (cluster.host_with(flags).await?, Kubelet::start(&cluster));
    let db = Set { plane: &cluster, name: "db" }.govern(2, json!({}), json!({})).await?;
    cluster.snapshot_etcd()?;

    // Far more writes than the cluster will make after the restore.
    for count in 0..500 {
        let noise = json!({"metadata": {"annotations": {"noise": count.to_string()}}});
        cluster.patch("/api/v1/namespaces", "default", noise).await?;
    }
    db.edit_plan(json!({"paused": true})).await?;
    db.reaches("Holding").await?;
    let lease = async || cluster.get(super::LEASES, "trimtab").await.ok();
    if let Some(before) = lease().await {
        let version = |lease: &serde_json::Value| lease["metadata"]["resourceVersion"].clone();
        cluster.wait_for(super::LEASES, "trimtab", |now| version(now) != version(&before)).await?;
    }

    cluster.restore_etcd().await?;
    assert_eq!(cluster.get(ROLLOUTS, "db").await?["spec"]["paused"], false);
    db.set_image("v2").await?;
    db.reaches("RolledOut").await?;
    Ok((host, cluster))
}

#[tokio::test]
async fn a_host_with_no_election_forgets_the_versions_that_etcd_has_lost() -> Result<()> {
    carries_on_from_the_snapshot(&["--leader-elect=false"]).await.map(drop)
}

#[tokio::test]
async fn a_leader_whose_lease_outlasts_the_restore_starts_a_new_term() -> Result<()> {
    let (host, _cluster) = carries_on_from_the_snapshot(&["--lease-duration", "150s"]).await?;
    host.logs("etcd seems to have been restored").await
}
