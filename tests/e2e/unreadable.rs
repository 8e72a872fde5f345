//! Objects that the API server stores and the host cannot parse. Each fails alone.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    DRIVERS, MIGRATIONS, POLICIES, ROLLUPS, STANDBYS, condition,
    kubelet::Kubelet,
    stateful_set::{PODS, ROLLOUTS, SETS, Set},
    until,
};

use crate::fixture::{Cluster, assert_mentions, message};

/// The API server takes it for an integer, and stores it as written.
const ODD: f64 = 660.0000000000001;
/// Valid in Kubernetes, and later than our time type can hold.
const FAR: &str = "9999-12-31T23:59:59Z";

impl Cluster {
    /// Waits until the object says that `field` cannot be read.
    async fn is_unreadable(&self, collection: &str, name: &str, field: &str) -> Result<()> {
        let object = self.wait_for_reason(collection, name, "Unreadable").await?;
        assert_eq!(condition(&object, "Stalled")["status"], "True");
        assert_mentions(message(&object), field);
        Ok(())
    }

    async fn is_warned_about(&self, object: &str, words: &str) -> Result<()> {
        until(&format!("an Event for {object}"), async || {
            let events = self.kubectl(&["events", "--for", object, "--types=Warning"])?;
            anyhow::ensure!(events.contains(words), "there are {events}");
            Ok(())
        })
        .await
    }
}

fn far_condition(type_: &str) -> Value {
    json!({"type": type_, "status": "True", "lastTransitionTime": FAR, "reason": "Far", "message": ""})
}

#[tokio::test]
async fn one_tenant_s_rollout_stops_neither_the_others_nor_uninstall() -> Result<()> {
    let cluster = Cluster::start().await?;
    let set = |name| Set { plane: &cluster, name };
    set("odd").create_rollout(json!({"progressDeadlineSeconds": ODD})).await?;
    let (host, _kubelet) = (cluster.host().await?, Kubelet::start(&cluster));
    cluster.is_unreadable(ROLLOUTS, "odd", "spec.progressDeadlineSeconds").await?;
    cluster.is_warned_about("batchrollout/odd", "spec.progressDeadlineSeconds").await?;
    host.logs("BatchRollout default/odd: Unreadable").await?;
    assert_mentions(&cluster.succeeds("status").await?, "Unreadable");
    let watched = cluster.trimtab(&["rollout", "watch", "odd"]).await?;
    assert_eq!(watched.status, Some(1));
    assert_mentions(&watched.stderr, "spec.progressDeadlineSeconds");

    // One that turns unreadable keeps its claim, and carries on when it is mended.
    let db = set("db").govern(2, json!({}), json!({"numBatches": 2, "batchPartition": 0})).await?;
    db.set_image("v2").await?;
    db.reaches("AwaitingApproval").await?;
    db.edit_plan(json!({"numBatches": ODD})).await?;
    cluster.is_unreadable(ROLLOUTS, "db", "spec.numBatches").await?;
    cluster.create_ours(ROLLOUTS, "BatchRollout", "rival", json!({"statefulSet": "db"})).await?;
    cluster.wait_for_reason(ROLLOUTS, "rival", "ClaimedByAnother").await?;
    db.edit_plan(json!({"numBatches": 2})).await?;
    db.reaches("AwaitingApproval").await?;
    assert_eq!(db.images().await?, "v1 v2");
    cluster.succeeds("rollout approve db").await?;
    db.reaches("RolledOut").await?;

    db.edit_plan(json!({"progressDeadlineSeconds": ODD})).await?;
    host.signal("TERM")?;
    host.logs("stopped").await?;
    cluster.succeeds("uninstall").await?;
    assert_eq!(db.partition().await?, 0);
    assert!(cluster.get(ROLLOUTS, "db").await?["metadata"]["finalizers"].is_null());
    Ok(())
}

#[tokio::test]
async fn an_unreadable_set_or_pod_holds_its_own_rollout_and_no_other() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (_host, _kubelet) = (cluster.host().await?, Kubelet::start(&cluster));
    let mut sets = Vec::new();
    for name in ["set", "pod", "fine"] {
        sets.push(Set { plane: &cluster, name }.govern(1, json!({}), json!({})).await?);
    }
    cluster.patch(PODS, "pod-0/status", json!({"status": {"startTime": FAR}})).await?;
    let conditions = [far_condition("Odd")];
    cluster.patch(SETS, "set/status", json!({"status": {"conditions": conditions}})).await?;
    cluster.is_unreadable(ROLLOUTS, "pod", "the pod default/pod-0").await?;
    cluster.is_unreadable(ROLLOUTS, "set", "the StatefulSet default/set").await?;
    cluster.is_warned_about("pod/pod-0", "status.startTime").await?;

    // Deleted, this pod is due to go in the year 36,000 or so. No kubelet hastens that.
    cluster.create_namespace("slow").await?;
    let slow = json!({"metadata": {"name": "slow-0", "finalizers": ["example.test/keep"],
            "labels": {"statefulset.kubernetes.io/pod-name": "slow-0"}},
        "spec": {"nodeName": "n", "terminationGracePeriodSeconds": 1_u64 << 40, "containers": [{"name": "c", "image": "i"}]}});
    let elsewhere = "/api/v1/namespaces/slow/pods";
    until("the pod", async || cluster.create(elsewhere, &slow).await).await?;
    cluster.delete(elsewhere, "slow-0").await?;

    sets[2].set_image("v2").await?;
    sets[2].reaches("RolledOut").await?;
    cluster.patch(PODS, "pod-0/status", json!({"status": {"startTime": null}})).await?;
    sets[1].reaches("Holding").await.map(drop)
}

#[tokio::test]
async fn an_unreadable_policy_holds_the_subjects_that_it_might_match() -> Result<()> {
    let cluster = Cluster::start().await?;
    let freeze = json!({"decision": "batch", "plugin": "builtin:fixed-steps", "priority": ODD,
        "selector": {"matchLabels": {"tier": "db"}}});
    cluster.create_policy("freeze", freeze).await?;
    let (host, _kubelet) = (cluster.host().await?, Kubelet::start(&cluster));
    cluster.is_unreadable(POLICIES, "freeze", "spec.priority").await?;

    let db = Set { plane: &cluster, name: "db" }.govern(1, json!({}), json!({})).await?;
    let web = Set { plane: &cluster, name: "web" }.govern(1, json!({}), json!({})).await?;
    cluster.kubectl(&["label", "batchrollout", "db", "tier=db"])?;
    for set in [db, web] {
        set.set_image("v2").await?;
    }
    web.reaches("RolledOut").await?;
    assert_mentions(message(&db.reaches("Unreadable").await?), "the DecisionPolicy freeze");
    assert_eq!(db.images().await?, "v1");
    assert_mentions(&host.http_get("/metrics")?, "trimtab_policies_not_ready 1");
    assert_mentions(&host.http_get("/readyz")?, "200 OK");

    cluster.edit(POLICIES, "freeze", json!({"priority": 660})).await?;
    assert_eq!(db.reaches("RolledOut").await?["status"]["decidedBy"]["policy"], "freeze");
    Ok(())
}

#[tokio::test]
async fn every_other_kind_reports_itself_and_lets_its_neighbours_work() -> Result<()> {
    let cluster = Cluster::start().await?;
    let source = json!({"name": "Db", "apiVersion": "apps/v1", "kind": "StatefulSet", "namespace": "default", "objectName": "db"});
    let kinds = [
        (ROLLUPS, "StatusRollup", json!({"sources": [source]})),
        (DRIVERS, "StorageDriver", json!({"manifests": [{"configMap": "none"}]})),
        (
            STANDBYS,
            "Standby",
            json!({"namespaces": ["default"], "destination": {"kubeconfigSecret": "none"}}),
        ),
        (
            MIGRATIONS,
            "StorageMigration",
            json!({"resource": {"resource": "secrets"}, "paused": true}),
        ),
    ];
    for (collection, kind, spec) in &kinds {
        cluster.create_ours(collection, kind, "odd", spec.clone()).await?;
        let status =
            json!({"status": {"observedGeneration": 1, "conditions": [far_condition("Far")]}});
        cluster.patch(collection, "odd/status", status).await?;
        cluster.create_ours(collection, kind, "fine", spec.clone()).await?;
    }
    let _host = cluster.host().await?;
    for (collection, kind, _) in &kinds {
        cluster.is_warned_about(&format!("{kind}/odd"), "status.conditions[0]").await?;
        cluster.wait_for(collection, "fine", |it| !condition(it, "Ready").is_null()).await?;
    }

    // A migration that has ended says so again once it is mended.
    cluster.let_the_host_work("done").await?;
    cluster.edit(MIGRATIONS, "done", json!({"priority": ODD})).await?;
    cluster.is_unreadable(MIGRATIONS, "done", "spec.priority").await?;
    cluster.let_the_host_work("next").await?;
    cluster.succeeds("migrate namespaces").await?;
    cluster.edit(MIGRATIONS, "done", json!({"priority": 0})).await?;
    cluster.wait_for_reason(MIGRATIONS, "done", "Migrated").await.map(drop)
}

#[tokio::test]
async fn an_unreadable_rollup_or_driver_keeps_what_it_lists_and_stops_no_other_deletion()
-> Result<()> {
    const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
    let cluster = Cluster::start().await?;
    cluster.grant("get delete", "configmaps").await?;
    let _host = cluster.host().await?;
    let listing = |names: &[&str]| {
        let entry = |name| json!({"resource": "configmaps", "namespace": "default", "name": name});
        json!({"prune": true, "relatedObjects": Vec::from_iter(names.iter().map(entry))})
    };
    for name in ["shared", "own"] {
        cluster.kubectl(&["create", "configmap", name])?;
    }
    cluster.create_ours(ROLLUPS, "StatusRollup", "odd", listing(&["shared"])).await?;
    cluster.create_ours(ROLLUPS, "StatusRollup", "fine", listing(&["shared", "own"])).await?;
    cluster
        .wait_for(ROLLUPS, "fine", |it| it["status"]["relatedObjects"][1]["uid"].is_string())
        .await?;
    cluster.edit(ROLLUPS, "odd", json!({"hungAfterSeconds": ODD})).await?;
    cluster.is_unreadable(ROLLUPS, "odd", "spec.hungAfterSeconds").await?;

    cluster.edit(ROLLUPS, "fine", listing(&[])).await?;
    cluster.wait_until_gone(CONFIG_MAPS, "own").await?;
    cluster.get(CONFIG_MAPS, "shared").await?;

    cluster.install_small_driver("fine", json!({})).await?;
    let unmanaged = json!({"manifests": [{"configMap": "fine"}], "managementState": "Unmanaged"});
    cluster.create_ours(DRIVERS, "StorageDriver", "odd", unmanaged).await?;
    cluster.wait_for_reason(DRIVERS, "odd", "Unmanaged").await?;
    let status = json!({"status": {"conditions": [far_condition("Far")]}});
    cluster.patch(DRIVERS, "odd/status", status).await?;
    cluster.is_warned_about("StorageDriver/odd", "status.conditions[0]").await?;
    cluster.edit(DRIVERS, "fine", json!({"managementState": "Removed"})).await?;
    cluster.driver_is("fine", "Removed").await.map(drop)
}
