use std::sync::{Mutex, mpsc};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_harness::{Host, POLICIES, ROLLUPS, until, webhook::Webhook};

use super::LEASES;
use crate::fixture::{Cluster, assert_mentions};

async fn leads(host: &Host) -> Result<()> {
    until("it to lead", async || {
        host.http_get("/metrics")?
            .contains("\ntrimtab_leader 1\n")
            .then_some(())
            .context("it does not")
    })
    .await
}

#[tokio::test]
async fn sigterm_hands_over_without_waiting_for_the_lease() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(200).await?;
    // Far longer than any wait here.
    let first = cluster.host_with(&["--lease-duration", "1h"]).await?;
    leads(&first).await?;
    let second = cluster.host_with(&["--lease-duration", "1h", "--journal-port", "0"]).await?;
    second.logs("standing by").await?;
    widgets.migrate("m", json!({"maxObjectsPerSecond": 10})).await?;
    cluster.progressed("m", 10).await?;
    assert_mentions(&second.http_get("/readyz")?, "200 OK");
    assert!(!second.http_get("/metrics")?.contains("trimtab_decisions_total{"));

    first.signal("TERM")?;
    leads(&second).await?;
    cluster.edit(trimtab_harness::MIGRATIONS, "m", json!({"maxObjectsPerSecond": null})).await?;
    cluster.ended("m", "Succeeded").await?;
    assert_eq!(widgets.in_etcd()?, "v2: 200");
    first.logs("stopped").await?;

    let log = second.log();
    let address = log
        .split_once("the journal is at ")
        .and_then(|(_, rest)| rest.split_once('/'))
        .context("no address")?
        .0;
    assert!(address.starts_with("127.0.0.1:"));
    assert_mentions(&second.http_get("/journal")?, "404");
    until("its journal", async || {
        Host::http_get_at(address, "/journal")?
            .contains("builtin:oldest-first")
            .then_some(())
            .context("it is empty")
    })
    .await
}

// The webhook blocks a thread of its own.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sigterm_keeps_the_lease_until_a_write_in_flight_is_answered() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(1).await?;
    let ((arrive, mut arrived), (admit, admitted)) =
        (tokio::sync::mpsc::unbounded_channel(), mpsc::channel::<()>());
    let admitted = Mutex::new(admitted);
    let _webhook = Webhook::start(widgets, move |_, _| {
        let _ = arrive.send(());
        let _ = tokio::task::block_in_place(|| admitted.lock().map(|admitted| admitted.recv()));
        None
    })
    .await?;
    let host = cluster.host_with(&["--lease-duration", "1h"]).await?;
    widgets.migrate("m", json!({})).await?;
    until("the write", async || Ok(arrived.try_recv()?)).await?;
    let holder =
        async || anyhow::Ok(cluster.get(LEASES, "trimtab").await?["spec"]["holderIdentity"].take());
    let leader = holder().await?;

    host.signal("TERM")?;
    host.logs("stopping").await?;
    assert_eq!((holder().await?, widgets.in_etcd()?), (leader.clone(), "v1: 1".into()));
    drop(admit);
    host.logs("stopped").await?;
    assert_eq!(widgets.in_etcd()?, "v2: 1");
    assert_ne!(holder().await?, leader);
    Ok(())
}

async fn create_rollup(cluster: &Cluster, name: &str) -> Result<()> {
    let source = json!({"name": "A", "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "objectName": "a"});
    cluster.create_ours(ROLLUPS, "StatusRollup", name, json!({"sources": [source]})).await
}

fn is_decided(object: &Value) -> bool {
    object["status"]["decidedBy"].is_object()
}

#[tokio::test]
async fn a_leader_that_was_frozen_past_its_lease_writes_nothing_when_it_wakes() -> Result<()> {
    let cluster = Cluster::start().await?;
    let first = cluster.host_with(&["--lease-duration", "9s"]).await?;
    leads(&first).await?;
    first.signal("STOP")?;
    // It may not touch rollups, so any status there would be the frozen host's.
    let limited =
        cluster.limited_user("decisionpolicies.trimtab.dev,decisionpolicies.trimtab.dev/status")?;
    let second = cluster.host_with(&["--lease-duration", "1h", "--kubeconfig", limited]).await?;
    create_rollup(&cluster, "r").await?;
    let untouched = cluster.get(ROLLUPS, "r").await?;
    leads(&second).await?;
    let lease = cluster.get(LEASES, "trimtab").await?;

    first.signal("CONT")?;
    first.logs("no longer leading").await?;
    first.logs("standing by").await?;
    cluster
        .create_policy("p", json!({"decision": "batch", "plugin": "builtin:fixed-steps"}))
        .await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    assert_eq!(cluster.get(ROLLUPS, "r").await?, untouched);
    assert_eq!(
        cluster.get(LEASES, "trimtab").await?["spec"]["holderIdentity"],
        lease["spec"]["holderIdentity"]
    );

    second.signal("TERM")?;
    cluster.wait_for(ROLLUPS, "r", is_decided).await.map(drop)
}

#[tokio::test]
async fn hosts_with_other_controllers_lead_side_by_side_and_never_share_one() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(1).await?;
    let decides = |host: &Host, decision: &str| {
        let series = format!("trimtab_decisions_total{{decision=\"{decision}\"}}");
        anyhow::Ok(host.http_get("/metrics")?.contains(&series))
    };
    let first =
        cluster.host_with(&["--lease-duration", "15s", "--controllers", "migration"]).await?;
    // With nobody to ask it, a policy is still loaded.
    cluster
        .create_policy("p", json!({"decision": "conditions", "plugin": "builtin:union"}))
        .await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;

    let second =
        cluster.host_with(&["--lease-duration", "1h", "--controllers", "migration,rollup"]).await?;
    create_rollup(&cluster, "r").await?;
    cluster.wait_for(ROLLUPS, "r", |rollup| rollup["status"]["decidedBy"]["policy"] == "p").await?;
    cluster.edit(POLICIES, "p", json!({"plugin": "builtin:first-failing"})).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    widgets.migrate("early", json!({})).await?;
    cluster.ended("early", "Succeeded").await?;
    assert!(decides(&first, "promotion")? && !decides(&second, "promotion")?);
    let swaps = r#"trimtab_swaps_total{decision="conditions",result="activated"} 1"#;
    assert_mentions(&first.http_get("/metrics")?, swaps);

    // The holder dies. The other's renewals must not keep its entry alive.
    drop(first);
    widgets.migrate("late", json!({})).await?;
    cluster.ended("late", "Succeeded").await?;
    assert!(!second.log().contains("no longer leading"));
    Ok(())
}

#[tokio::test]
async fn beside_a_host_that_cannot_share_the_lease_it_stands_by_and_says_what_is_unserved()
-> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.ensure_host_namespace().await?;
    let spec = json!({"holderIdentity": "older", "leaseDurationSeconds": 3600});
    cluster.create(LEASES, &json!({"metadata": {"name": "trimtab"}, "spec": spec})).await?;
    let host = cluster.host_with(&["--lease-duration", "1h", "--controllers", "rollup"]).await?;
    create_rollup(&cluster, "r").await?;
    host.logs("go unserved").await?;
    assert_eq!(cluster.get(LEASES, "trimtab").await?["spec"], spec);

    cluster.patch(LEASES, "trimtab", json!({"spec": {"holderIdentity": null}})).await?;
    cluster.wait_for(ROLLUPS, "r", is_decided).await.map(drop)
}
