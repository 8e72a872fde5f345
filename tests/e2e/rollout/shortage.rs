//! A set that is short of pods before a batch is released.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    Setup, condition,
    kubelet::Conduct,
    stateful_set::{PODS, ROLLOUTS, SETS, Set},
};

use super::{HOLD, Site, parallel};
use crate::fixture::{assert_mentions, message};

const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const CRASHING: Conduct = Conduct::Crashing { restarts: 3 };

/// Three pods, of which those `down` crash. Then the image changes.
async fn short_set<'a>(
    site: &'a Site,
    name: &'a str,
    spec: Value,
    plan: Value,
    down: &[u32],
) -> Result<Set<'a>> {
    let set = site.set(name).govern(3, spec, plan).await?;
    for index in down {
        site.kubelet.set(&format!("{name}-{index}"), "v1", CRASHING);
    }
    site.wait_for(SETS, name, |set| {
        set["status"]["readyReplicas"].as_u64().unwrap_or(0) == 3 - down.len() as u64
    })
    .await?;
    set.set_image("v2").await?;
    Ok(set)
}

async fn keeps_its_quorum_until_it_is_unblocked(site: &Site) -> Result<()> {
    let canary_first = || json!({"batches": [{"replicas": 1}, {}]});
    let db = short_set(site, "db", parallel(), canary_first(), &[0]).await?;
    let blocked = db.reaches("BlockedByPod").await?;
    assert_mentions(message(&blocked), "short of db-0 (CrashLoopBackOff)");
    assert_mentions(message(&blocked), "take db-2 down all the same with `trimtab rollout unblock");
    assert!(blocked["status"]["record"]["waitingSince"].is_null());
    assert_eq!((db.partition().await?, db.images().await?), (HOLD.into(), "v1 v1 v1".into()));

    let unblocked = site.succeeds("rollout unblock db").await?;
    assert_mentions(&unblocked, "healthy pods that will go, batch by batch: db-2, db-1;");
    db.reaches("RolledOut").await?;
    let events = site.kubectl(&["events", "--for", "batchrollout/db"])?;
    assert_mentions(&events, "db-2 will go down although the set is short of db-0");

    // These need no consent.
    let mended = short_set(site, "mended", parallel(), canary_first(), &[1]).await?;
    mended.reaches("BlockedByPod").await?;
    site.kubelet.set("mended-1", "v1", Conduct::Ready);
    mended.reaches("RolledOut").await?;
    let dead = short_set(site, "dead", parallel(), canary_first(), &[0, 1, 2]).await?;
    dead.reaches("RolledOut").await.map(drop)
}

#[tokio::test]
async fn a_parallel_set_loses_no_second_pod_without_consent() -> Result<()> {
    keeps_its_quorum_until_it_is_unblocked(&Site::start().await?).await
}

#[tokio::test]
async fn unblock_works_with_the_max_unavailable_gate_on() -> Result<()> {
    let gate = &["--feature-gates=MaxUnavailableStatefulSet=true"];
    let site =
        Site::start_with(Setup { api_server: gate, controller_manager: gate, ..Setup::default() })
            .await?;
    keeps_its_quorum_until_it_is_unblocked(&site).await?;

    // The batch tolerates the pod that is down, and Kubernetes does not.
    let lenient = json!({"batches": [{"replicas": 1, "maxUnavailable": 1}, {}]});
    for (name, spec) in [("lenient", parallel()), ("ordered", json!({}))] {
        let set = short_set(&site, name, spec, lenient.clone(), &[0]).await?;
        let blocked = set.reaches("BlockedByPod").await?;
        assert_mentions(message(&blocked), &format!("{name}-0 (CrashLoopBackOff)"));
        assert_eq!(
            (&blocked["status"]["released"], set.images().await?),
            (&json!(1), "v1 v1 v1".into())
        );
        site.succeeds(&format!("rollout unblock {name}")).await?;
        set.reaches("RolledOut").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_budget_that_pods_have_used_up_blocks_and_one_that_allows_nothing_does_not() -> Result<()>
{
    let site = Site::start().await?;
    let budget = async |name: &str, apps: &[&str], mut spec: Value| {
        let selected = json!({"key": "app", "operator": "In", "values": apps});
        spec["selector"] = json!({"matchExpressions": [selected]});
        site.create(BUDGETS, &json!({"metadata": {"name": name}, "spec": spec})).await
    };
    let lenient = || json!({"batches": [{"replicas": 1, "maxUnavailable": 2}, {}]});

    budget("quorum", &["db"], json!({"maxUnavailable": 1})).await?;
    let db = short_set(&site, "db", parallel(), lenient(), &[0]).await?;
    let blocked = db.reaches("BlockedByPod").await?;
    assert_mentions(message(&blocked), "quorum is used up by db-0 (CrashLoopBackOff)");
    assert_eq!(db.partition().await?, HOLD);
    site.patch(BUDGETS, "quorum", json!({"spec": {"maxUnavailable": 0}})).await?;
    db.reaches("RolledOut").await?;

    // The pod that is down belongs to no StatefulSet, so the host does not watch it.
    let witness = json!({"metadata": {"name": "witness", "labels": {"app": "witness"}},
        "spec": {"containers": [{"name": "main", "image": "w"}]}});
    site.kubelet.set("witness", "w", Conduct::Starting);
    site.create(PODS, &witness).await?;
    budget("shared", &["vote", "witness"], json!({"minAvailable": 3})).await?;
    let vote = short_set(&site, "vote", json!({}), json!({}), &[]).await?;
    let blocked = vote.reaches("BlockedByPod").await?;
    assert_mentions(message(&blocked), "shared is used up by witness (not ready)");
    site.kubelet.set("witness", "w", Conduct::Ready);
    vote.reaches("RolledOut").await.map(drop)
}

#[tokio::test]
async fn a_budget_counts_the_pods_that_a_deployment_lacks_and_none_that_has_finished() -> Result<()>
{
    let site = Site::start().await?;
    let selected = json!({"key": "app", "operator": "In", "values": ["db", "web"]});
    let spec = json!({"minAvailable": 4, "selector": {"matchExpressions": [selected]}});
    site.create(BUDGETS, &json!({"metadata": {"name": "shared"}, "spec": spec})).await?;
    // Its pods are refused, as their priority class does not exist.
    let labels = json!({"app": "web"});
    let containers = json!([{"name": "main", "image": "w"}]);
    let pod = json!({"priorityClassName": "late", "containers": containers});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    site.create(DEPLOYMENTS, &json!({"metadata": {"name": "web"}, "spec": spec})).await?;

    let db = short_set(&site, "db", json!({}), json!({}), &[]).await?;
    assert_mentions(message(&db.reaches("BlockedByPod").await?), "used up by 2 missing pods");

    site.kubelet.set("helm-test", "w", Conduct::Completed);
    let test = json!({"metadata": {"name": "helm-test", "labels": labels}, "spec": {"containers": containers}});
    site.create(PODS, &test).await?;
    site.wait_for(PODS, "helm-test", |pod| pod["status"]["phase"] == "Succeeded").await?;
    site.wait_for(BUDGETS, "shared", |budget| budget["status"]["expectedPods"] == 4).await?;
    site.let_the_host_work("meanwhile").await?;
    // No watch of the host shows this, and the budget's status does not change.
    site.patch(DEPLOYMENTS, "web", json!({"spec": {"replicas": 0}})).await?;
    db.reaches("RolledOut").await?;

    site.patch(BUDGETS, "shared", json!({"spec": {"minAvailable": null, "maxUnavailable": 1}}))
        .await?;
    db.set_image("v3").await?;
    db.runs("v3 v3 v3").await
}

#[tokio::test]
async fn a_host_that_may_not_read_budgets_goes_on_and_says_so() -> Result<()> {
    let (site, host) = Site::with_own_host().await?;
    drop(host);
    let roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
    let granted = site.get(roles, "trimtab").await?["rules"].take();
    let all = granted.as_array().into_iter().flatten();
    let without: Vec<_> = all.filter(|rule| rule["apiGroups"][0] != "policy").collect();
    site.patch(roles, "trimtab", json!({"rules": without})).await?;
    let _host = site.cluster.host().await?;

    let db = short_set(&site, "db", parallel(), json!({"numBatches": 2}), &[]).await?;
    let done = db.reaches("RolledOut").await?;
    assert_eq!(condition(&done, "Ready")["status"], "True");
    let unchecked = condition(&done, "BudgetsChecked");
    assert_eq!(unchecked["status"], "False");
    assert_mentions(&unchecked["message"].to_string(), "resources: [poddisruptionbudgets]");

    site.patch(roles, "trimtab", json!({"rules": granted})).await?;
    site.wait_for(ROLLOUTS, "db", |r| condition(r, "BudgetsChecked").is_null()).await.map(drop)
}
