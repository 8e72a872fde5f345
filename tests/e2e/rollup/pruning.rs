use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    CRDS, POLICIES, ROLLUPS, condition,
    faulty_link::FaultyLink,
    kubelet::{Conduct, Kubelet},
    until,
};

use super::{DOWN, UP, gateway_source};
use crate::fixture::{Cluster, assert_mentions};

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";

fn config_map(name: &str) -> Value {
    json!({"resource": "configmaps", "namespace": "default", "name": name})
}

fn recorded(rollup: &Value) -> Vec<&str> {
    let entries = rollup["status"]["relatedObjects"].as_array().into_iter().flatten();
    entries
        .filter(|entry| entry["uid"].is_string())
        .filter_map(|entry| entry["name"].as_str())
        .collect()
}

#[tokio::test]
async fn only_the_very_object_that_left_the_list_is_deleted() -> Result<()> {
    let cluster = Cluster::start().await?;
    // So that whatever is spared is spared by the host.
    cluster.grant("*", "*.*").await?;
    cluster.define_kind("Gateway", false).await?;
    let _host = cluster.host().await?;
    cluster.gateway("main", DOWN).await?;
    cluster.create_namespace("ours").await?;
    for name in ["old", "replaced", "shared"] {
        cluster.kubectl(&["create", "configmap", name])?;
    }
    cluster.create(ROLES, &json!({"metadata": {"name": "odd: name?"}})).await?;
    let size =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = "/api/v1/namespaces/default/persistentvolumeclaims";
    cluster.create(claims, &json!({"metadata": {"name": "data"}, "spec": size})).await?;
    let related = json!([
        config_map("old"), config_map("replaced"), config_map("shared"), config_map("late"), config_map(""),
        {"resource": "namespaces", "name": "ours"},
        {"resource": "persistentvolumeclaims", "namespace": "default", "name": "data"},
        {"group": "apiextensions.k8s.io", "resource": "customresourcedefinitions", "name": "gateways.example.test"},
        {"group": "trimtab.dev", "resource": "statusrollups", "name": "r"},
        {"group": "rbac.authorization.k8s.io", "resource": "clusterroles", "name": "odd: name?"},
    ]);
    cluster
        .create_rollup(
            "r",
            json!({"sources": [gateway_source("main")], "relatedObjects": related, "prune": true}),
        )
        .await?;
    cluster.create_rollup("other", json!({"relatedObjects": [config_map("shared")]})).await?;
    cluster.wait_for(ROLLUPS, "r", |rollup| recorded(rollup).len() == 8).await?;
    cluster.delete(CONFIG_MAPS, "replaced").await?;
    for name in ["replaced", "late"] {
        cluster.kubectl(&["create", "configmap", name])?;
    }
    cluster.wait_for(ROLLUPS, "r", |rollup| recorded(rollup).len() == 9).await?;

    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": null})).await?;
    assert_eq!(recorded(&cluster.rollup_says("r", "Pruned=absent").await?).len(), 9);
    cluster.get(CONFIG_MAPS, "old").await?;

    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": []})).await?;
    assert_eq!(recorded(&cluster.rollup_says("r", "Pruned=False").await?), ["odd: name?"]);
    cluster.gateway("main", UP).await?;
    cluster.wait_until_gone(ROLES, "odd%3A%20name%3F").await?;
    assert!(recorded(&cluster.rollup_says("r", "Pruned=True").await?).is_empty());

    // Without `prune`, leaving the list deletes nothing.
    cluster.edit(ROLLUPS, "other", json!({"relatedObjects": []})).await?;
    cluster.wait_for(ROLLUPS, "other", |rollup| recorded(rollup).is_empty()).await?;
    for name in ["old", "late"] {
        cluster.wait_until_gone(CONFIG_MAPS, name).await?;
    }
    for (collection, name) in [
        (CONFIG_MAPS, "replaced"),
        (CONFIG_MAPS, "shared"),
        ("/api/v1/namespaces", "ours"),
        (claims, "data"),
        (CRDS, "gateways.example.test"),
    ] {
        assert!(
            cluster.get(collection, name).await?["metadata"]["deletionTimestamp"].is_null(),
            "{name}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_deletion_that_another_cluster_refuses_is_retried() -> Result<()> {
    let (cluster, other) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    let _host = cluster.host().await?;
    let grant = |verb: &str| {
        other.kubectl(&["create", "role", verb, "--verb", verb, "--resource=configmaps"])?;
        other.kubectl(&["create", "rolebinding", verb, "--role", verb, "--user=limited"])
    };
    grant("get")?;
    cluster
        .link_to(&other, "there", |kubeconfig| {
            kubeconfig["users"][0]["user"]["as"] = "limited".into()
        })
        .await?;
    for plane in [&cluster, &other] {
        plane.kubectl(&["create", "configmap", "twin"])?;
    }
    let mut entry = config_map("twin");
    entry["kubeconfigSecret"] = "there".into();
    cluster.create_rollup("r", json!({"relatedObjects": [entry], "prune": true})).await?;
    cluster.wait_for(ROLLUPS, "r", |rollup| recorded(rollup) == ["twin"]).await?;

    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": []})).await?;
    let refused = cluster.rollup_says("r", "Pruned=False").await?;
    assert_eq!(condition(&refused, "Pruned")["reason"], "Forbidden");
    assert_mentions(
        &refused["status"]["relatedObjects"][0]["pruning"].to_string(),
        "cannot delete ConfigMap default/twin",
    );
    grant("delete")?;
    other.wait_until_gone(CONFIG_MAPS, "twin").await?;
    until("ours to be untouched", async || cluster.get(CONFIG_MAPS, "twin").await).await.map(drop)
}

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

fn role(name: &str) -> Value {
    json!({"group": "rbac.authorization.k8s.io", "resource": "clusterroles", "name": name})
}

impl Cluster {
    /// A Ready rollup `r` over the Deployment `web`, which lists `related`.
    async fn web_rollup(&self, related: &[Value]) -> Result<()> {
        self.grant("*", "*.*").await?;
        self.kubectl(&["create", "deployment", "web", "--image=web:1"])?;
        let source = json!({"name": "Web", "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "objectName": "web"});
        let spec = json!({"sources": [source], "relatedObjects": related, "prune": true});
        self.create_rollup("r", spec).await?;
        self.wait_for(ROLLUPS, "r", |rollup| recorded(rollup).len() == related.len()).await?;
        self.rollup_says("r", "Ready=True").await.map(drop)
    }

    /// Waits until the rollup's latest spec is known to keep something, for a reason with `words`.
    #[track_caller]
    fn keeps_until(&self, words: &str) -> impl Future<Output = Result<Value>> {
        self.wait_for(ROLLUPS, "r", move |rollup| {
            let pruned = condition(rollup, "Pruned");
            pruned["observedGeneration"] == rollup["metadata"]["generation"]
                && pruned["message"].to_string().contains(words)
        })
    }
}

#[tokio::test]
async fn permissions_outlast_the_old_pods_and_wait_for_the_version() -> Result<()> {
    let cluster = Cluster::start().await?;
    let kubelet = Kubelet::start(&cluster);
    let _host = cluster.host().await?;
    for name in ["first", "second"] {
        cluster.create(ROLES, &json!({"metadata": {"name": name}})).await?;
    }
    cluster.kubectl(&["create", "serviceaccount", "old"])?;
    let account = json!({"resource": "serviceaccounts", "namespace": "default", "name": "old"});
    cluster.web_rollup(&[role("first"), role("second"), account]).await?;

    kubelet.set("*", "web:2", Conduct::Starting);
    cluster.kubectl(&["set", "image", "deployment/web", "web=web:2"])?;
    cluster.rollup_says("r", "Available=True Progressing=True").await?;
    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": [role("second")]})).await?;
    cluster.rollup_says("r", "Available=True Progressing=True Pruned=False").await?;
    cluster.let_the_host_work("meanwhile").await?;
    cluster.get(ROLES, "first").await?;
    cluster.get(ACCOUNTS, "old").await?;
    kubelet.set("*", "web:2", Conduct::Ready);
    cluster.wait_until_gone(ROLES, "first").await?;
    cluster.wait_until_gone(ACCOUNTS, "old").await?;

    // The rollup is edited before its workload, which is still Ready on the old version.
    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": [], "version": "3"})).await?;
    cluster.keeps_until("version 3").await?;
    cluster.rollup_says("r", "Ready=True VersionReached=False").await?;
    cluster.get(ROLES, "second").await?;
    cluster.kubectl(&["label", "deployment/web", "app.kubernetes.io/version=3"])?;
    cluster.wait_until_gone(ROLES, "second").await
}

#[tokio::test]
async fn permissions_outlast_a_pod_that_is_shutting_down_and_one_that_is_no_source() -> Result<()> {
    const PODS: &str = "/api/v1/namespaces/default/pods";
    let cluster = Cluster::start().await?;
    let _kubelet = Kubelet::start(&cluster);
    let _host = cluster.host().await?;
    cluster.kubectl(&["create", "serviceaccount", "old"])?;
    cluster.kubectl(&["create", "serviceaccount", "unlisted"])?;
    cluster.kubectl(&[
        "create",
        "clusterrolebinding",
        "b",
        "--clusterrole=view",
        "--serviceaccount=default:unlisted",
    ])?;
    let account = json!({"resource": "serviceaccounts", "namespace": "default", "name": "old"});
    let mut binding = role("b");
    binding["resource"] = "clusterrolebindings".into();
    cluster.web_rollup(&[binding, account.clone()]).await?;
    let pod = |name: &str, account: &str| {
        let spec =
            json!({"serviceAccountName": account, "containers": [{"name": "main", "image": "i"}]});
        json!({"metadata": {"name": name, "finalizers": ["example.test/drain"]}, "spec": spec})
    };
    let drained = json!({"metadata": {"finalizers": null}});
    cluster.create(PODS, &pod("draining", "unlisted")).await?;
    cluster.create(PODS, &pod("by-hand", "old")).await?;

    cluster.delete(PODS, "draining").await?;
    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": [account]})).await?;
    cluster.keeps_until("the pod default/draining is gone").await?;
    cluster.patch(PODS, "draining", drained.clone()).await?;
    cluster.wait_until_gone(&ROLES.replace("roles", "rolebindings"), "b").await?;

    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": []})).await?;
    cluster.keeps_until("the pod default/by-hand is gone").await?;
    cluster.patch(PODS, "by-hand", drained).await?;
    cluster.delete(PODS, "by-hand").await?;
    cluster.wait_until_gone(ACCOUNTS, "old").await
}

#[tokio::test]
async fn permissions_outlast_a_workload_that_a_finalizer_keeps() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _kubelet = Kubelet::start(&cluster);
    let _host = cluster.host().await?;
    cluster.create(ROLES, &json!({"metadata": {"name": "first"}})).await?;
    cluster.kubectl(&["create", "deployment", "old", "--image=old:1"])?;
    let finalizers = |list| json!({"metadata": {"finalizers": list}});
    cluster.patch(DEPLOYMENTS, "old", finalizers(json!(["example.test/drain"]))).await?;
    let old =
        json!({"group": "apps", "resource": "deployments", "namespace": "default", "name": "old"});
    cluster.web_rollup(&[role("first"), old]).await?;

    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": []})).await?;
    cluster.keeps_until("deployments default/old waits for its finalizers").await?;
    cluster.get(ROLES, "first").await?;
    cluster.patch(DEPLOYMENTS, "old", finalizers(json!(null))).await?;
    cluster.wait_until_gone(ROLES, "first").await
}

#[tokio::test]
async fn an_upgrade_or_a_policy_that_no_watch_has_shown_still_keeps_permissions() -> Result<()> {
    let (cluster, link) = (Cluster::start().await?, FaultyLink::default());
    let kubelet = Kubelet::start(&cluster);
    cluster.write_kubeconfig_through(&link).await?;
    let _host = cluster.host_with(&["--kubeconfig", "faulty"]).await?;
    for name in ["first", "second"] {
        cluster.create(ROLES, &json!({"metadata": {"name": name}})).await?;
    }
    cluster.web_rollup(&[role("first"), role("second")]).await?;

    link.stall_watches_of("deployments");
    kubelet.set("*", "web:2", Conduct::Starting);
    cluster.kubectl(&["set", "image", "deployment/web", "web=web:2"])?;
    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": [role("second")]})).await?;
    cluster.keeps_until("Deployment default/web is rolled out").await?;
    cluster.rollup_says("r", "Ready=True").await?;
    cluster.get(ROLES, "first").await?;
    kubelet.set("*", "web:2", Conduct::Ready);
    link.resume_watches();
    cluster.wait_until_gone(ROLES, "first").await?;
    cluster.wait_for(DEPLOYMENTS, "web", |web| web["status"]["replicas"] == 1).await?;

    link.stall_watches_of("decisionpolicies");
    cluster
        .create_policy("p", json!({"decision": "conditions", "plugin": "file:absent.wasm"}))
        .await?;
    cluster.edit(ROLLUPS, "r", json!({"relatedObjects": []})).await?;
    cluster.keeps_until("its latest policy").await?;
    cluster.get(ROLES, "second").await?;
    link.resume_watches();
    cluster.wait_for_reason(ROLLUPS, "r", "PolicyNotLoaded").await?;
    cluster.delete(POLICIES, "p").await?;
    cluster.wait_until_gone(ROLES, "second").await
}
