//! The plugin picks and rests migrations; the host keeps to one per resource.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trimtab_harness::{
    MIGRATIONS, POLICIES, Setup, condition, faulty_link::FaultyLink, until, widgets::Widgets,
};

use crate::fixture::{Cluster, assert_mentions, message};

/// Polls until all have succeeded, and returns their names in the order they were seen running.
async fn running_order(cluster: &Cluster) -> Result<Vec<String>> {
    let (mut order, mut most_at_once) = (Vec::new(), 0);
    until("every migration to succeed", async || {
        let all = cluster.list(MIGRATIONS).await?;
        let rewriting = all.iter().filter(|m| m["status"]["cursor"].is_object());
        let names: Vec<String> =
            rewriting.filter_map(|m| Some(m["metadata"]["name"].as_str()?.into())).collect();
        most_at_once = most_at_once.max(names.len());
        order.extend(names);
        anyhow::ensure!(all.iter().all(|m| m["status"]["phase"] == "Succeeded"), "{all:#?}");
        Ok(())
    })
    .await?;
    assert_eq!(most_at_once, 1);
    order.dedup();
    Ok(order)
}

#[tokio::test]
async fn one_runs_at_a_time_and_a_swapped_plugin_changes_the_order() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(20).await?;
    widgets.migrate("a-first", json!({"maxObjectsPerSecond": 1})).await?;
    for (name, priority) in [("b-low", 1), ("c-high", 9), ("d-middle", 5)] {
        widgets.migrate(name, json!({"priority": priority, "maxObjectsPerSecond": 10})).await?;
    }
    let _host = cluster.host().await?;

    assert_mentions(
        message(&cluster.wait_for_reason(MIGRATIONS, "c-high", "Queued").await?),
        "a-first",
    );
    cluster
        .create_policy(
            "by-priority",
            json!({"decision": "promotion", "plugin": "builtin:maintenance-window"}),
        )
        .await?;
    cluster
        .wait_for(MIGRATIONS, "a-first", |m| m["status"]["decidedBy"]["policy"] == "by-priority")
        .await?;
    cluster.edit(MIGRATIONS, "a-first", json!({"maxObjectsPerSecond": 10})).await?;
    assert_eq!(running_order(&cluster).await?, ["a-first", "c-high", "d-middle", "b-low"]);
    Ok(())
}

#[tokio::test]
async fn two_marked_running_behind_the_host_s_back_still_take_turns() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(20).await?;
    for name in ["a", "b"] {
        widgets.migrate(name, json!({"maxObjectsPerSecond": 10})).await?;
        cluster
            .patch(MIGRATIONS, &format!("{name}/status"), json!({"status": {"phase": "Running"}}))
            .await?;
    }
    let _host = cluster.host().await?;
    assert_eq!(running_order(&cluster).await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_migration_that_the_watch_never_showed_is_still_followed() -> Result<()> {
    let (cluster, link) = (Cluster::start().await?, FaultyLink::default());
    cluster.write_kubeconfig_through(&link).await?;
    link.stall_watches_of("storagemigrations");
    let widgets = cluster.widgets(1).await?;
    let host = cluster.host_with(&["--kubeconfig", "faulty"]).await?;
    until("its first pass", async || {
        anyhow::ensure!(host.http_get("/metrics")?.contains(r#"kind="StorageMigration""#));
        Ok(())
    })
    .await?;

    // The policy causes a pass, which reads the migration from the API server.
    widgets.migrate("m", json!({"paused": true})).await?;
    cluster
        .create_policy("p", json!({"decision": "promotion", "plugin": "builtin:oldest-first"}))
        .await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    cluster.wait_for(MIGRATIONS, "m", |m| m["status"]["decidedBy"]["policy"] == "p").await?;
    cluster.edit(MIGRATIONS, "m", json!({"paused": false})).await?;
    cluster.ended("m", "Succeeded").await.map(drop)
}

fn daily_window(opens: Timestamp, hours: i64) -> Value {
    let clock = |time: Timestamp| time.strftime("%H:%M").to_string();
    json!({"windows": [{"start": clock(opens), "end": clock(opens + SignedDuration::from_hours(hours))}]})
}

#[tokio::test]
async fn a_maintenance_window_rests_a_migration_and_opens_by_itself() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(400).await?;
    let gadgets = Widgets::outdated(&cluster, "gadgets", 1).await?;
    let _host = cluster.host().await?;
    let hour = SignedDuration::from_hours(1);
    let settings = daily_window(Timestamp::now() - hour, 2);
    cluster.create_policy("p", json!({"decision": "promotion", "plugin": "builtin:maintenance-window", "settings": settings})).await?;

    widgets.migrate("running", json!({"maxObjectsPerSecond": 10})).await?;
    cluster.progressed("running", 10).await?;
    cluster
        .edit(POLICIES, "p", json!({"settings": daily_window(Timestamp::now() + hour, 1)}))
        .await?;
    let resting = cluster.wait_for_reason(MIGRATIONS, "running", "OutsideWindow").await?;
    assert_eq!(condition(&resting, "Paused")["status"], "True");
    let done = widgets.in_etcd()?;
    cluster.edit(MIGRATIONS, "running", json!({"maxObjectsPerSecond": null})).await?;
    gadgets.migrate("waiting", json!({})).await?;
    assert_mentions(
        message(&cluster.wait_for_reason(MIGRATIONS, "waiting", "OutsideWindow").await?),
        "opens at",
    );
    assert_eq!(widgets.in_etcd()?, done);

    // From here on nothing changes but the time.
    let opens = Timestamp::from_second((Timestamp::now().as_second() + 5) / 60 * 60 + 60)?;
    cluster.edit(POLICIES, "p", json!({"settings": daily_window(opens, 1)})).await?;
    let started = cluster.ended("waiting", "Succeeded").await?["status"]["startedAt"].take();
    assert!(started.as_str().unwrap_or_default().parse::<Timestamp>()? >= opens);
    cluster.ended("running", "Succeeded").await?;
    assert_eq!(widgets.in_etcd()?, "v2: 400");
    Ok(())
}

#[tokio::test]
async fn it_waits_for_kubernetes_own_migration_of_the_same_resource() -> Result<()> {
    // The API is served but its controller is off, so the test decides when that migration ends.
    let api_server = &[
        "--feature-gates=StorageVersionMigrator=true",
        "--runtime-config=storagemigration.k8s.io/v1alpha1=true",
    ];
    let cluster = Cluster::start_with(Setup { api_server, ..Setup::default() }).await?;
    let widgets = cluster.widgets(200).await?;
    let _host = cluster.host().await?;
    let theirs = "/apis/storagemigration.k8s.io/v1alpha1/storageversionmigrations";
    let spec =
        json!({"resource": {"group": "example.test", "version": "v2", "resource": "widgets"}});

    cluster.create(theirs, &json!({"metadata": {"name": "earlier"}, "spec": spec})).await?;
    widgets.migrate("m", json!({"maxObjectsPerSecond": 10})).await?;
    let waiting = cluster.wait_for_reason(MIGRATIONS, "m", "WaitingForUpstream").await?;
    assert_eq!(waiting["status"]["phase"], "Pending");
    cluster.let_the_host_work("other-resource").await?;
    assert_eq!(widgets.in_etcd()?, "v1: 200");

    let succeeded = json!({"resourceVersion": "1", "conditions": [{"type": "Succeeded", "status": "True", "reason": "Done", "lastUpdateTime": "2026-01-01T00:00:00Z"}]});
    cluster.patch(theirs, "earlier/status", json!({"status": succeeded})).await?;
    cluster.progressed("m", 10).await?;
    cluster.create(theirs, &json!({"metadata": {"name": "later"}, "spec": spec})).await?;
    assert_mentions(
        message(&cluster.wait_for_reason(MIGRATIONS, "m", "WaitingForUpstream").await?),
        "later",
    );

    cluster.delete(theirs, "later").await?;
    cluster.edit(MIGRATIONS, "m", json!({"maxObjectsPerSecond": null})).await?;
    cluster.ended("m", "Succeeded").await.map(drop)
}
