//! Which changes to policies bring a sync.

use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_harness::{Host, POLICIES, STANDBYS, kubelet::Kubelet, stateful_set::Set, until};

use super::CONFIG_MAPS;
use crate::fixture::Cluster;

/// How many decisions of this kind the host has made.
fn decisions(host: &Host, decision: &str) -> Result<u64> {
    let series = format!("trimtab_decisions_total{{decision=\"{decision}\"}} ");
    let metrics = host.http_get("/metrics")?;
    Ok(metrics.lines().find_map(|line| line.strip_prefix(&series)).unwrap_or("0").parse()?)
}

async fn wait_for_decisions(host: &Host, decision: &str, least: u64) -> Result<()> {
    until(&format!("{least} {decision} decisions"), async || {
        let count = decisions(host, decision)?;
        ensure!(count >= least, "there are {count}");
        Ok(())
    })
    .await
}

/// Creates a policy, and the ConfigMap `reference` that it refers to.
async fn policy(cluster: &Cluster, decision: &str, plugin: &str, reference: &str) -> Result<()> {
    cluster.create(CONFIG_MAPS, &json!({"metadata": {"name": reference}})).await?;
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": reference});
    let spec = json!({"decision": decision, "plugin": plugin, "references": {reference: object}});
    cluster.create_policy(decision, spec).await?;
    cluster.wait_for_reason(POLICIES, decision, "Active").await.map(drop)
}

#[tokio::test]
async fn only_its_own_policy_and_that_policy_s_references_bring_a_sync() -> Result<()> {
    // Each sync asks about the two objects that Kubernetes puts in every namespace.
    const PER_SYNC: u64 = 2;
    let (source, standby) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    source.grant("get list watch", "*.*").await?;
    source.link_to(&standby, "dr-site", |_| {}).await?;
    for cluster in [&source, &standby] {
        cluster.create_namespace("shop").await?;
        cluster.wait_for("/api/v1/namespaces/shop/serviceaccounts", "default", |_| true).await?;
        cluster
            .wait_for("/api/v1/namespaces/shop/configmaps", "kube-root-ca.crt", |_| true)
            .await?;
    }
    let (host, _kubelet) = (source.host().await?, Kubelet::start(&source));
    policy(&source, "placement", "builtin:stash-operators", "sites").await?;
    policy(&source, "batch", "builtin:cautious-canary", "freeze").await?;

    // A frozen rollout is decided again after each edit, which shows that the host has seen it.
    let db = Set { plane: &source, name: "db" }.govern(1, json!({}), json!({})).await?;
    db.set_image("v2").await?;
    db.reaches("Frozen").await?;
    let destination = json!({"kubeconfigSecret": "dr-site"});
    let spec = json!({"namespaces": ["shop"], "destination": destination, "intervalSeconds": 3600});
    source.create_ours(STANDBYS, "Standby", "shop", spec).await?;
    source.wait_for_reason(STANDBYS, "shop", "Synced").await?;
    let first = decisions(&host, "placement")?;

    source.patch(CONFIG_MAPS, "sites", json!({"data": {"north": "up"}})).await?;
    wait_for_decisions(&host, "placement", first + PER_SYNC).await?;

    for edit in 0..20 {
        let before = decisions(&host, "batch")?;
        source.patch(CONFIG_MAPS, "freeze", json!({"data": {"edit": edit.to_string()}})).await?;
        wait_for_decisions(&host, "batch", before + 1).await?;
    }
    // Syncs run one at a time, so any that those edits began is counted once this one has ended.
    source.sync("Synced").await?;
    assert_eq!(decisions(&host, "placement")?, first + 2 * PER_SYNC);

    source.edit(POLICIES, "placement", json!({"priority": 1})).await?;
    wait_for_decisions(&host, "placement", first + 3 * PER_SYNC).await
}
