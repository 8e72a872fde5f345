//! Samples from a real Prometheus: what a plugin is shown, what is queried when, and what is kept secret.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use trimtab_harness::{
    Host, MIGRATIONS, POLICIES, condition,
    kubelet::Kubelet,
    pki::ServerIdentity,
    prometheus::{EchoingGateway, Exporter, Prometheus},
    stateful_set::{ROLLOUTS, Set},
    until,
};

use crate::fixture::{Cluster, assert_mentions, message};

async fn put_source(cluster: &Cluster, name: &str, keys: Value) -> Result<()> {
    cluster.ensure_host_namespace().await?;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys});
    cluster.apply("/api/v1/namespaces/trimtab-system/secrets", "test", &secret).await.map(drop)
}

/// The journal's records, once `is_awaited` holds of one of them.
async fn journal_with(
    cluster: &Cluster,
    host: &Host,
    is_awaited: impl Fn(&Value) -> bool,
) -> Result<Vec<Value>> {
    let command = format!("journal --state-dir {}", host.state_dir().display());
    until("a record in the journal", async || {
        let lines = cluster.succeeds(&command).await?;
        let records = lines.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        ensure!(records.iter().any(&is_awaited), "it has {lines}");
        Ok(records)
    })
    .await
}

/// The series of the metric `alias` that a record's plugin was shown.
fn series<'a>(record: &'a Value, alias: &str) -> &'a Value {
    &record["request"]["context"]["references"][alias]["series"]
}

#[tokio::test]
async fn a_plugin_sees_samples_that_flood_no_journal_and_nobody_sees_a_credential() -> Result<()> {
    let exporter = Exporter::start().await?;
    let gateway = EchoingGateway::start(ServerIdentity::generate()?).await?;
    exporter.set("heat{room=\"b\"} NaN\nheat{room=\"a\"} 1.5");
    let (cluster, prometheus) = tokio::try_join!(Cluster::start(), Prometheus::start(&exporter))?;
    let widgets = cluster.widgets(1).await?;
    let host = cluster.host_with(&["--log-level", "trace"]).await?;
    let says =
        async |words: &str| cluster.wait_for(MIGRATIONS, "m", |m| message(m).contains(words)).await;
    let metrics = json!({
        "clock": {"query": "time()", "intervalSeconds": 1},
        "endless": {"query": "1 / 0"},
        "heat": {"query": "max by (room) (last_over_time(heat[1m]))"},
        "none": {"query": "no_such_metric"},
    });
    cluster.unruly_policy("echo", json!({"metrics": metrics})).await?;
    widgets.migrate("m", json!({})).await?;
    let held = cluster.wait_for_reason(MIGRATIONS, "m", "MetricUnavailable").await?;
    assert_mentions(message(&held), r#"the source "prometheus": there is no Secret"#);

    let mut keys = json!({"token": "hunter2-token\n", "header.X-Key": "hunter2-header"});
    keys["url"] = format!("{}/?key=hunter2-url", gateway.url).into();
    put_source(&cluster, "prometheus", keys.clone()).await?;
    says("invalid peer certificate").await?;
    keys["ca.crt"] = gateway.ca_pem.clone().into();
    put_source(&cluster, "prometheus", keys.clone()).await?;
    let denied = says("denied /api/v1/query?key=[redacted]").await?;
    assert_mentions(message(&denied), "Bearer [redacted]");

    let self_signed = EchoingGateway::start(ServerIdentity::self_signed()?).await?;
    keys["url"] = self_signed.url.clone().into();
    put_source(&cluster, "prometheus", keys.clone()).await?;
    says("must itself be among the trusted").await?;
    keys["ca.crt"] = self_signed.ca_pem.clone().into();
    put_source(&cluster, "prometheus", keys.clone()).await?;
    says("denied /api/v1/query").await?;

    // The plugin's message quotes each sample of the clock, and the rest of its answer stays the same.
    keys["url"] = format!("{}/?key=hunter2-url\n", prometheus.url()).into();
    put_source(&cluster, "prometheus", keys).await?;
    let mut echoed = says("clock=").await?;
    for _ in 0..3 {
        let is_next = |m: &Value| message(m).contains("clock=") && message(m) != message(&echoed);
        echoed = cluster.wait_for(MIGRATIONS, "m", is_next).await?;
    }

    for (query, cause) in [("sum(", "unclosed left parenthesis"), ("heat[1m]", "gives a matrix")] {
        cluster.edit(POLICIES, "unruly", json!({"metrics": {"heat": {"query": query}}})).await?;
        assert_eq!(condition(&says(cause).await?, "Ready")["reason"], "MetricUnavailable");
    }
    // Records are written in order, so none of the earlier ones is still to come after this one.
    cluster.edit(POLICIES, "unruly", json!({"metrics": {"heat": null}})).await?;
    let lacks_heat = |record: &Value| series(record, "heat").is_null();
    let records = journal_with(&cluster, &host, lacks_heat).await?;
    let earlier: Vec<_> = records.iter().filter(|record| !lacks_heat(record)).collect();
    assert_eq!(earlier.len(), 1, "{earlier:#?}");
    let rooms =
        json!([{"labels": {"room": "a"}, "value": 1.5}, {"labels": {"room": "b"}, "value": null}]);
    assert_eq!(*series(earlier[0], "heat"), rooms);
    assert_eq!(*series(earlier[0], "endless"), json!([{"labels": {}, "value": null}]));
    assert_eq!(*series(earlier[0], "none"), json!([]));

    let objects =
        cluster.kubectl(&["get", "events,decisionpolicies,storagemigrations", "-Aojson"])?;
    assert_mentions(&objects, "MetricUnavailable");
    let all = [objects, denied.to_string(), json!(records).to_string(), host.log()];
    for text in all.into_iter().chain([host.http_get("/metrics")?]) {
        assert!(!text.contains("hunter2"), "{text}");
    }
    Ok(())
}

/// How often Prometheus has run a query that holds `part`.
fn runs_of(prometheus: &Prometheus, part: &str) -> Result<usize> {
    Ok(prometheus.queries()?.iter().filter(|query| query.contains(part)).count())
}

async fn wait_for_more_runs(prometheus: &Prometheus, part: &str, more: usize) -> Result<()> {
    let before = runs_of(prometheus, part)?;
    until(&format!("more runs of {part}"), async || {
        let since = runs_of(prometheus, part)? - before;
        ensure!(since >= more, "there have been {since}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn only_rollouts_under_way_are_sampled_for_and_a_hanging_source_delays_only_its_own()
-> Result<()> {
    let (exporter, hanging) = (Exporter::start().await?, TcpListener::bind("127.0.0.1:0").await?);
    exporter.set("lag{pod=\"a-0\"} 0\nlag{pod=\"a-1\"} 1\nlag{pod=\"a-10\"} 10\nlag 99");
    let (cluster, prometheus) = tokio::try_join!(Cluster::start(), Prometheus::start(&exporter))?;
    let (_kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    put_source(&cluster, "prometheus", json!({"url": prometheus.url()})).await?;
    put_source(&cluster, "hanging", json!({"url": format!("http://{}", hanging.local_addr()?)}))
        .await?;
    let metrics = json!({
        "shared": {"query": r#"shared{namespace="${NAMESPACE}"}"#, "intervalSeconds": 3600},
        "own": {"query": r#"own{name="${NAME}"}"#, "intervalSeconds": 1},
        "new": {"query": r#"sum(last_over_time(lag{pod=~"${UPDATED_PODS}"}[1m]))"#},
        "old": {"query": r#"sum(last_over_time(lag{pod=~"${OLD_PODS}"}[1m]))"#},
    });
    let plan = json!({"decision": "batch", "plugin": "builtin:fixed-steps", "metrics": metrics});
    let guard = json!({"decision": "batch", "mode": "Guard", "plugin": "builtin:fixed-steps",
        "selector": {"matchLabels": {"stuck": "true"}}, "metrics": {"slow": {"source": "hanging", "query": "1"}}});
    for (name, spec) in [("plan", plan), ("slow", guard)] {
        cluster.create_policy(name, spec).await?;
        cluster.wait_for_reason(POLICIES, name, "Active").await?;
    }
    let govern = |name| {
        let plan = json!({"batches": [{"replicas": 1}, {}], "batchPartition": 0});
        Set { plane: &cluster, name }.govern(2, json!({}), plan)
    };
    let (a, b, stuck) = tokio::try_join!(govern("a"), govern("b"), govern("stuck"))?;
    cluster.patch(ROLLOUTS, "stuck", json!({"metadata": {"labels": {"stuck": "true"}}})).await?;
    assert_eq!(runs_of(&prometheus, "{")?, 0, "nothing is queried for idle rollouts");

    tokio::try_join!(a.set_image("v2"), b.set_image("v2"))?;
    tokio::try_join!(a.reaches("AwaitingApproval"), b.reaches("AwaitingApproval"))?;
    assert_eq!(runs_of(&prometheus, r#"shared{namespace="default"}"#)?, 1);

    // While the first query for `stuck` is still under way, the others are sampled for and decided on.
    stuck.set_image("v2").await?;
    let _connection = hanging.accept().await?;
    a.edit_plan(json!({"paused": true})).await?;
    tokio::try_join!(a.reaches("Paused"), wait_for_more_runs(&prometheus, r#"own{name="b"}"#, 1))?;
    let waiting = cluster.get(ROLLOUTS, "stuck").await?;
    assert!(!message(&waiting).contains("did not answer"), "{waiting}");

    a.edit_plan(json!({"paused": false, "batchPartition": null})).await?;
    a.reaches("RolledOut").await?;
    // One query may have been on its way when the rollout ended.
    let most = runs_of(&prometheus, r#"own{name="a"}"#)? + 1;
    wait_for_more_runs(&prometheus, r#"own{name="b"}"#, 4).await?;
    assert!(runs_of(&prometheus, r#"own{name="a"}"#)? <= most);
    assert_mentions(
        message(&stuck.reaches("MetricUnavailable").await?),
        "did not answer within 10s",
    );
    assert_eq!(stuck.images().await?, "v1 v1");

    // Neither `a-10` nor the series without a pod is ever counted.
    let sums =
        |record: &Value| json!(["new", "old"].map(|alias| &series(record, alias)[0]["value"]));
    let is_of_a = |record: &Value| record["subject"]["name"] == "a";
    let has_no_old_pod = |record: &Value| is_of_a(record) && sums(record)[1].is_null();
    let records = journal_with(&cluster, &host, has_no_old_pod).await?;
    let mut seen: Vec<_> = records.iter().filter(|record| is_of_a(record)).map(sums).collect();
    // For a moment, `a-1` is in neither set, because it does not exist.
    seen.retain(|sums| *sums != json!([null, 0.0]));
    seen.dedup();
    assert_eq!(json!(seen), json!([[null, 1.0], [1.0, 0.0], [1.0, null]]));
    Ok(())
}
