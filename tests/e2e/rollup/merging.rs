use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use trimtab_harness::{POLICIES, ROLLUPS, condition, until};

use super::{DOWN, GATEWAYS, UP, gateway_source};
use crate::fixture::{Cluster, assert_mentions, message};

#[tokio::test]
async fn sources_are_watched_as_they_appear_by_one_watch_that_stops() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    for name in ["a", "b", "c"] {
        cluster.create_rollup(name, json!({"sources": [gateway_source("main")]})).await?;
    }
    let unserved = cluster.rollup_says("a", "Available=Unknown Degraded=True Ready=False").await?;
    assert_eq!(condition(&unserved, "Degraded")["reason"], "NotServed");
    cluster.define_kind("Gateway", false).await?;
    cluster.wait_for_reason(ROLLUPS, "a", "NotFound").await?;
    cluster.gateway("main", UP).await?;
    cluster
        .rollup_says(
            "c",
            "Available=True Progressing=False Degraded=False Upgradeable=True Ready=True",
        )
        .await?;

    cluster.patch(GATEWAYS, "main", json!({"status": {"observedGeneration": 1}})).await?;
    cluster.rollup_says("a", "Available=Unknown Progressing=True Ready=False").await?;

    // The controller manager's own watches are cluster-wide.
    let watches = async |wanted: f64| {
        until("the number of watches", async || {
            let mut open = 0.0;
            for scope in [r#"scope="namespace""#, r#"scope="resource""#] {
                let labels = [r#"resource="gateways""#, scope];
                open += cluster.metric("apiserver_longrunning_requests", &labels).await?;
            }
            anyhow::ensure!(open == wanted, "there are {open}");
            Ok(())
        })
        .await
    };
    watches(1.0).await?;
    cluster.delete(ROLLUPS, "a").await?;
    cluster.delete(ROLLUPS, "b").await?;
    cluster.edit(ROLLUPS, "c", json!({"sources": []})).await?;
    watches(0.0).await
}

#[tokio::test]
async fn union_waits_out_its_inertia_and_a_fault_shows_as_degraded() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.define_kind("Gateway", false).await?;
    let _host = cluster.host().await?;
    cluster.gateway("b-2", ["Degraded", "True", "disk full", "one"]).await?;
    cluster.gateway("a", ["Degraded", "True", "Slow", "two"]).await?;
    cluster
        .create_rollup("r", json!({"sources": [gateway_source("b-2"), gateway_source("a")]}))
        .await?;
    assert_eq!(message(&cluster.wait_for_reason(ROLLUPS, "r", "disk_full").await?), "one");

    cluster
        .create_policy("p", json!({"decision": "conditions", "plugin": "builtin:union"}))
        .await?;
    let young = cluster.rollup_says("r", "Degraded=False").await?;
    let since: jiff::Timestamp = young["status"]["sources"][0]["conditions"][2]["since"]
        .as_str()
        .unwrap_or_default()
        .parse()?;
    let inertia = jiff::Timestamp::now().as_second() - since.as_second() + 3;
    cluster.edit(POLICIES, "p", json!({"settings": {"inertiaSeconds": inertia}})).await?;
    let old = cluster.wait_for_reason(ROLLUPS, "r", "a_Slow::b_2_disk_full").await?;
    assert_eq!(condition(&old, "Degraded")["message"], "a: two\nb-2: one");

    cluster
        .edit(
            POLICIES,
            "p",
            json!({"limits": {"fuel": 10}, "skipGate": true, "probationSeconds": 0}),
        )
        .await?;
    let faulted = cluster.wait_for_reason(ROLLUPS, "r", "OutOfFuel").await?;
    assert_eq!(condition(&faulted, "Degraded")["reason"], "OutOfFuel");
    assert_eq!(condition(&faulted, "Available"), condition(&old, "Available"));
    Ok(())
}

#[tokio::test]
async fn a_huge_message_and_a_thousand_failures_give_a_valid_status_that_then_stays_quiet()
-> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("get list watch", "namespaces configmaps").await?;
    cluster.define_kind("Gateway", false).await?;
    let huge = format!("\x1b[2J{}", "é".repeat(25_000));
    cluster.gateway("huge", ["Degraded", "True", "Verbose", &huge]).await?;
    let names: Vec<_> = (0..1000).map(|index| format!("g-{index:04}")).collect();
    stream::iter(&names)
        .map(|name| cluster.gateway(name, DOWN))
        .buffer_unordered(16)
        .try_collect::<()>()
        .await?;
    let all = json!({"name": "All", "apiVersion": "example.test/v1", "kind": "Gateway", "selector": {"matchLabels": {"kind": "gateway"}}});
    let related = json!([{"resource": "namespaces", "name": "default"}, {"resource": "configmaps", "namespace": "default", "name": "never"}]);
    cluster.create_rollup("r", json!({"sources": [gateway_source("huge"), all], "relatedObjects": related, "prune": true})).await?;
    let host = cluster.host().await?;

    let rollup = cluster.rollup_says("r", "Available=False Degraded=True Pruned=True").await?;
    let text = |type_| condition(&rollup, type_)["message"].as_str().unwrap_or_default();
    assert!(
        (32_700..=32_768).contains(&text("Degraded").len())
            && text("Degraded").starts_with(r"\u{1b}[2Jé")
    );
    assert_mentions(text("Available"), "Gateway default/g-0009: no route\nand 991 more");

    // A restart moves nothing, and neither does time. Only a real minute can show the second.
    let writes = cluster.writes_to(&["statusrollups"]).await?;
    drop(host);
    let host = cluster.host().await?;
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_mentions(
        &host.http_get("/metrics")?,
        r#"trimtab_decisions_total{decision="conditions"}"#,
    );
    assert_eq!(
        (cluster.writes_to(&["statusrollups"]).await?, cluster.get(ROLLUPS, "r").await?),
        (writes, rollup.clone())
    );
    Ok(())
}
