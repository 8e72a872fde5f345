//! Sources of many kinds, with the statuses that Kubernetes' own controllers give them.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    ROLLUPS,
    kubelet::{Conduct, Kubelet},
    stateful_set::Set,
};

use crate::fixture::{Cluster, assert_mentions, message};

fn over(api_version: &str, kind: &str, name: &str, mut source: Value) -> Value {
    (source["name"], source["objectName"]) = ("Main".into(), name.into());
    (source["apiVersion"], source["kind"]) = (api_version.into(), kind.into());
    json!({"sources": [source]})
}

#[tokio::test]
async fn jobs_reboots_and_a_source_s_own_rules_are_judged_rightly() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("list watch", "jobs.batch").await?;
    let (kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    for (name, conduct) in [("done", Conduct::Completed), ("failed", Conduct::Failed)] {
        kubelet.set("*", name, conduct);
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": name}]});
        let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
        let job = json!({"metadata": {"name": name}, "spec": spec});
        cluster.create("/apis/batch/v1/namespaces/default/jobs", &job).await?;
        cluster.create_rollup(name, over("batch/v1", "Job", name, json!({}))).await?;
    }
    cluster.rollup_says("done", "Ready=True").await?;
    cluster.rollup_says("failed", "Available=False Degraded=True").await?;

    let databases = cluster.define_kind("Database", false).await?;
    let database = json!({"apiVersion": "example.test/v1", "kind": "Database", "metadata": {"name": "db"}, "spec": {"fenced": false}, "status": {"phase": "Down"}});
    cluster.create(&databases, &database).await?;
    let rules = json!({
        "availableWhen": [{"field": "/status/phase", "equals": "Up"}],
        "degradedWhen": [{"field": "/spec/fenced", "equals": true}],
    });
    cluster.create_rollup("rules", over("example.test/v1", "Database", "db", rules)).await?;
    let down = cluster.rollup_says("rules", "Available=False Degraded=False").await?;
    assert_eq!(message(&down), "/status/phase is Down, not Up");
    let patch = json!({"spec": {"fenced": true}, "status": {"phase": "Up"}});
    cluster.patch(&databases, "db", patch).await?;
    cluster.rollup_says("rules", "Available=True Degraded=True").await?;
    for (rule, words) in [
        (json!({"field": "status.phase", "equals": 1}), "availableWhen[0].field"),
        (json!({"field": "/status/phase"}), "equals"),
        (json!({"condition": "Ready", "status": "yes"}), "availableWhen[0].status"),
        (json!({"condition": "Ready", "field": "/a"}), "or else field and equals"),
    ] {
        let spec = over("v1", "Pod", "p", json!({"availableWhen": [rule]}));
        assert_mentions(&cluster.create_rollup("bad", spec).await.unwrap_err().to_string(), words);
    }

    // A node reboots while no host is running.
    Set { plane: &cluster, name: "db" }.create(2, "v1", json!({})).await?;
    cluster.create_rollup("set", over("apps/v1", "StatefulSet", "db", json!({}))).await?;
    cluster.rollup_says("set", "Ready=True").await?;
    drop(host);
    kubelet.set("db-1", "v1", Conduct::Starting);
    let _host = cluster.host().await?;
    cluster.wait_for(ROLLUPS, "set", |it| it["status"]["sources"][0]["timers"].is_array()).await?;
    cluster.rollup_says("set", "Progressing=False Ready=True").await.map(drop)
}
