//! Whatever a rollup or a driver deletes, Kubernetes must not delete data in its wake.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::{
    CRDS, DRIVERS, ROLLUPS, condition,
    stateful_set::{PODS, SETS, Set},
    until,
};

use crate::fixture::{CLAIMS, Cluster, assert_mentions, claim, owned_by};

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const NAMESPACES: &str = "/api/v1/namespaces";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const VOLUMES: &str = "/api/v1/persistentvolumes";

/// A StatefulSet whose claims go with it.
fn deleting_set(cluster: &Cluster, name: &str) -> Value {
    let spec = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}, "volumeClaimTemplates": [claim("data")]});
    let mut set = Set { plane: cluster, name }.manifest(1, "db", spec);
    set["metadata"]["namespace"] = "default".into();
    set
}

fn database(name: &str) -> Value {
    json!({"apiVersion": "example.test/v1", "kind": "Database", "metadata": {"name": name, "namespace": "default"}})
}

impl Cluster {
    async fn wait_until_owned(&self, claim: &str) -> Result<()> {
        self.wait_for(CLAIMS, claim, |it| it["metadata"]["ownerReferences"].is_array())
            .await
            .map(drop)
    }

    /// It is there, and has no owner left that could take it away later.
    async fn assert_spared(&self, collection: &str, name: &str) -> Result<()> {
        let metadata = self.get(collection, name).await?["metadata"].take();
        assert!(
            metadata["deletionTimestamp"].is_null() && metadata["ownerReferences"].is_null(),
            "{metadata}"
        );
        Ok(())
    }

    /// Creates a rollup that lists `objects`, and then empties its list.
    async fn prune_by_rollup(&self, name: &str, objects: &[Value]) -> Result<()> {
        let spec = json!({"relatedObjects": objects, "prune": true});
        self.create_ours(ROLLUPS, "StatusRollup", name, spec).await?;
        let last = objects.len() - 1;
        self.wait_for(ROLLUPS, name, |it| it["status"]["relatedObjects"][last]["uid"].is_string())
            .await?;
        self.edit(ROLLUPS, name, json!({"relatedObjects": []})).await
    }
}

fn related(group: &str, resource: &str, name: &str) -> Value {
    json!({"group": group, "resource": resource, "namespace": "default", "name": name})
}

#[tokio::test]
async fn a_rollup_s_pruning_takes_no_data_through_any_chain_of_owners() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("*", "*.*").await?;
    let databases = cluster.define_kind("Database", false).await?;
    let _host = cluster.host().await?;
    cluster.create(SETS, &deleting_set(&cluster, "db")).await?;

    // A resource that owns a set, and a claim at the end of a long chain.
    let ledger = cluster.create(&databases, &database("ledger")).await?;
    cluster.create(SETS, &owned_by(deleting_set(&cluster, "shard"), &ledger)).await?;
    let mut link = ledger;
    for index in 0..40 {
        let next = json!({"metadata": {"name": format!("link-{index}")}});
        link = cluster.create(CONFIG_MAPS, &owned_by(next, &link)).await?;
    }
    cluster.create(CLAIMS, &owned_by(claim("far"), &link)).await?;

    // A cluster-scoped object that owns one of each kind that holds data.
    let class = json!({"metadata": {"name": "tenant"}, "value": 1});
    let tenant = cluster.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).await?;
    cluster.create(CLAIMS, &owned_by(claim("tenant"), &tenant)).await?;
    cluster.create(NAMESPACES, &owned_by(json!({"metadata": {"name": "tenant"}}), &tenant)).await?;
    cluster.create(VOLUMES, &owned_by(crate::driver::volume("a"), &tenant)).await?;
    cluster.patch(CRDS, "databases.example.test", owned_by(json!({}), &tenant)).await?;
    cluster.create(ROLES, &owned_by(json!({"metadata": {"name": "tenant"}}), &tenant)).await?;

    // An ephemeral volume is meant to go with its pod. Owner references to nowhere stop nothing.
    let scratch = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}});
    let spec = json!({"containers": [{"name": "c", "image": "i"}], "volumes": [scratch]});
    cluster.wait_until_owned("data-db-0").await?;
    cluster.create(PODS, &json!({"metadata": {"name": "tool"}, "spec": spec})).await?;
    let nowhere = json!({"apiVersion": "no such/v 1", "kind": "Thing", "metadata": {"name": "../%", "uid": "0"}});
    cluster.create(CLAIMS, &owned_by(claim("odd"), &nowhere)).await?;
    for name in ["data-shard-0", "tool-scratch"] {
        cluster.wait_until_owned(name).await?;
    }

    let listed = [
        related("apps", "statefulsets", "db"),
        related("example.test", "databases", "ledger"),
        related("scheduling.k8s.io", "priorityclasses", "tenant"),
        related("", "pods", "tool"),
    ];
    cluster.prune_by_rollup("r", &listed).await?;
    // What holds no data follows its owner, which shows that the garbage collector has been by.
    cluster.wait_until_gone(PODS, "db-0").await?;
    cluster.assert_spared(CLAIMS, "data-db-0").await?;
    for (collection, name) in
        [(PODS, "shard-0"), (CONFIG_MAPS, "link-39"), (ROLES, "tenant"), (CLAIMS, "tool-scratch")]
    {
        cluster.wait_until_gone(collection, name).await?;
    }
    for name in ["data-shard-0", "far", "tenant"] {
        cluster.assert_spared(CLAIMS, name).await?;
    }
    cluster.assert_spared(NAMESPACES, "tenant").await?;
    cluster.assert_spared(VOLUMES, "user").await?;
    cluster.assert_spared(CRDS, "databases.example.test").await
}

#[tokio::test]
async fn a_driver_s_pruning_and_removal_take_no_claim() -> Result<()> {
    let cluster = Cluster::start().await?;
    let databases = cluster.define_kind("Database", false).await?;
    cluster.grant("*", "statefulsets.apps").await?;
    let _host = cluster.host().await?;
    cluster.put_manifests("a", &[deleting_set(&cluster, "db"), database("ledger")]).await?;
    cluster.create_driver("a", json!({})).await?;
    cluster.driver_is("a", "Running").await?;
    cluster
        .create(CLAIMS, &owned_by(claim("ledger"), &cluster.get(&databases, "ledger").await?))
        .await?;
    cluster.wait_until_owned("data-db-0").await?;

    // The chart lets the host find the claim, and not change it. So its owner stays.
    cluster.put_manifests("a", &[deleting_set(&cluster, "db")]).await?;
    let kept = cluster.wait_for_reason(DRIVERS, "a", "ClaimsAtRisk").await?;
    for words in ["PersistentVolumeClaim default/ledger", "verbs: [patch]"] {
        assert_mentions(crate::fixture::message(&kept), words);
    }
    cluster.get(&databases, "ledger").await?;

    cluster.grant("patch", "persistentvolumeclaims").await?;
    cluster.edit(DRIVERS, "a", json!({"managementState": "Removed"})).await?;
    cluster.driver_is("a", "Removed").await?;
    cluster.wait_until_gone(PODS, "db-0").await?;
    assert!(cluster.list(&databases).await?.is_empty());
    cluster.assert_spared(CLAIMS, "ledger").await?;
    cluster.assert_spared(CLAIMS, "data-db-0").await
}

#[tokio::test]
async fn a_host_that_may_not_list_claims_says_so_and_deletes_none() -> Result<()> {
    let cluster = Cluster::start().await?;
    let limited = cluster.limited_user("*.trimtab.dev,*.apps,configmaps,events.events.k8s.io")?;
    let _host = cluster.host_with(&["--kubeconfig", limited]).await?;
    cluster.kubectl(&["create", "configmap", "old"])?;
    cluster.create(SETS, &deleting_set(&cluster, "db")).await?;
    cluster.wait_until_owned("data-db-0").await?;
    let owner = cluster.get(CONFIG_MAPS, "old").await?;
    cluster.create(CLAIMS, &owned_by(claim("unseen"), &owner)).await?;

    cluster.prune_by_rollup("plain", &[related("", "configmaps", "old")]).await?;
    cluster.wait_until_gone(CONFIG_MAPS, "old").await?;
    cluster.assert_spared(CLAIMS, "unseen").await?;
    until("the Event", async || {
        let events = cluster.list("/apis/events.k8s.io/v1/events").await?;
        let warning = events.iter().find(|event| event["reason"] == "ClaimsUnchecked");
        ensure!(json!(warning)["note"].to_string().contains("cannot list persistentvolumeclaims"));
        Ok(())
    })
    .await?;

    cluster.prune_by_rollup("set", &[related("apps", "statefulsets", "db")]).await?;
    let kept =
        cluster.wait_for(ROLLUPS, "set", |it| condition(it, "Pruned")["status"] == "False").await?;
    let message = condition(&kept, "Pruned")["message"].to_string();
    assert_mentions(&message, "it may own data, and the host cannot list persistentvolumeclaims");
    let policy = &cluster.get(SETS, "db").await?["spec"]["persistentVolumeClaimRetentionPolicy"];
    assert_eq!(policy["whenDeleted"], "Delete");
    Ok(())
}

#[tokio::test]
async fn the_owner_of_what_another_rollup_lists_is_kept() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("get delete", "configmaps").await?;
    let _host = cluster.host().await?;
    let owner = cluster.create(CONFIG_MAPS, &json!({"metadata": {"name": "owner"}})).await?;
    cluster.create(CONFIG_MAPS, &owned_by(json!({"metadata": {"name": "theirs"}}), &owner)).await?;
    let theirs = json!({"relatedObjects": [related("", "configmaps", "theirs")]});
    cluster.create_ours(ROLLUPS, "StatusRollup", "other", theirs).await?;
    cluster
        .wait_for(ROLLUPS, "other", |it| it["status"]["relatedObjects"][0]["uid"].is_string())
        .await?;

    cluster.prune_by_rollup("r", &[related("", "configmaps", "owner")]).await?;
    let rollup = cluster
        .wait_for(ROLLUPS, "r", |it| condition(it, "Pruned")["observedGeneration"] == 2)
        .await?;
    assert_eq!(condition(&rollup, "Pruned")["reason"], "OwnsListedObject");
    cluster.get(CONFIG_MAPS, "theirs").await?;
    cluster.edit(ROLLUPS, "other", json!({"relatedObjects": []})).await?;
    cluster.wait_until_gone(CONFIG_MAPS, "owner").await
}

/// As a KubeVirt machine owns a DataVolume, which owns the claim.
#[tokio::test]
async fn a_custom_resource_is_kept_while_the_owner_of_some_claim_cannot_be_read() -> Result<()> {
    let cluster = Cluster::start().await?;
    let databases = cluster.define_kind("Database", false).await?;
    let disks = cluster.define_kind("Disk", false).await?;
    let readable = "*.trimtab.dev,*.apps,configmaps,persistentvolumeclaims,databases.example.test";
    let _host = cluster.host_with(&["--kubeconfig", cluster.limited_user(readable)?]).await?;
    let ledger = cluster.create(&databases, &database("ledger")).await?;
    let disk = json!({"apiVersion": "example.test/v1", "kind": "Disk", "metadata": {"name": "d"}});
    let disk = cluster.create(&disks, &owned_by(disk, &ledger)).await?;
    cluster.create(CLAIMS, &owned_by(claim("data"), &disk)).await?;

    cluster.prune_by_rollup("r", &[related("example.test", "databases", "ledger")]).await?;
    let rollup = cluster
        .wait_for(ROLLUPS, "r", |it| condition(it, "Pruned")["observedGeneration"] == 2)
        .await?;
    let pruned = condition(&rollup, "Pruned");
    assert_eq!(pruned["status"], "False");
    assert_mentions(&pruned["message"].to_string(), "cannot read the owner Disk default/d");
    cluster.get(&databases, "ledger").await?;

    cluster.limited_user("disks.example.test")?;
    cluster.wait_until_gone(&disks, "d").await?;
    cluster.assert_spared(CLAIMS, "data").await
}
