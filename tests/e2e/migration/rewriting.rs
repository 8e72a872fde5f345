//! Every object really reaches the storage version, as etcd itself shows.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{
    MIGRATIONS, Setup, condition, until,
    webhook::Webhook,
    widgets::{self, Widgets},
};

use crate::fixture::{Cluster, assert_mentions};

/// The point of it all: v1 can go, and objects can still be applied, by the managers that own them.
async fn assert_v1_can_be_dropped(widgets: Widgets<'_>, count: usize) -> Result<()> {
    let plane = widgets.plane;
    assert_eq!(widgets.in_etcd()?, format!("v2: {count}"));
    assert_eq!(widgets.stored_versions().await?, ["v2"]);
    assert_eq!(condition(&widgets.crd().await?, "StorageMigrating")["status"], "False");

    widgets.set_versions(&["v2"], "v2").await?;
    plane.wait_until_gone(&widgets.collection("v1"), &widgets::name(0)).await?;
    let collection = widgets.collection("v2");
    for object in plane.list(&collection).await? {
        assert_eq!(object["spec"]["colour"], "red");
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let versions: Vec<_> = entries.map(|entry| &entry["apiVersion"]).collect();
        assert_eq!(versions, ["example.test/v2"]);
    }
    for index in [0, count / 2, count - 1] {
        let blue = widgets.object("v2", index, "blue");
        let stranger = plane.apply(&collection, "stranger", &blue).await;
        assert!(stranger.is_err_and(|error| error.to_string().starts_with("409 ")));
        assert_eq!(plane.apply(&collection, "painter", &blue).await?["spec"]["colour"], "blue");
    }
    Ok(())
}

#[tokio::test]
async fn two_thousand_objects_move_to_v2_and_v1_can_be_dropped() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(2000).await?;
    assert_eq!(widgets.in_etcd()?, "v1: 2000");
    let _host = cluster.host().await?;
    let contents = async || {
        let mut objects = cluster.list(&widgets.collection("v2")).await?;
        for object in &mut objects {
            // The API server's own bookkeeping.
            for key in ["resourceVersion", "managedFields"] {
                object["metadata"][key].take();
            }
        }
        anyhow::Ok(objects)
    };
    let before = contents().await?;

    widgets.migrate("m", json!({})).await?;
    let status = cluster.ended("m", "Succeeded").await?["status"].take();
    assert_eq!((&status["rewritten"], &status["total"]), (&json!(2000), &json!(2000)));
    assert_eq!(status["decidedBy"]["plugin"], "builtin:oldest-first");
    assert!(contents().await? == before, "a value changed");
    assert_v1_can_be_dropped(widgets, 2000).await?;

    cluster.wait_for(MIGRATIONS, "m", |m| m["metadata"]["finalizers"].is_null()).await?;
    assert_mentions(
        &cluster.kubectl(&["events", "--for", "storagemigration/m"])?,
        "rewrote 2000 objects",
    );
    Ok(())
}

#[tokio::test]
async fn a_killed_host_resumes_from_its_cursor() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(2000).await?;
    let webhook = Webhook::start(widgets, |_, _| None).await?;
    let host = cluster.host().await?;

    widgets.migrate("m", json!({"maxObjectsPerSecond": 200})).await?;
    let midway = cluster.progressed("m", 600).await?;
    drop(host);
    assert_eq!(midway["status"]["total"], 2000);
    assert_mentions(&widgets.in_etcd()?, "v1: ");
    assert_eq!(widgets.stored_versions().await?, ["v1", "v2"]);
    assert_eq!(condition(&widgets.crd().await?, "StorageMigrating")["status"], "True");

    // A straggling client writes in v1 to an object that is done.
    let mut labelled = widgets.object("v1", 500, "red");
    labelled["metadata"]["labels"] = json!({"late": "yes"});
    cluster.apply(&widgets.collection("v1"), "painter", &labelled).await?;
    cluster.edit(MIGRATIONS, "m", json!({"maxObjectsPerSecond": null})).await?;
    let _host = cluster.host().await?;
    assert_eq!(cluster.ended("m", "Succeeded").await?["status"]["rewritten"], 2000);
    assert!((0..500).all(|index| webhook.times_seen(&widgets::name(index)) == 1));
    drop(webhook);
    cluster.kubectl(&["delete", "validatingwebhookconfiguration", "widgets"])?;
    assert_v1_can_be_dropped(widgets, 2000).await
}

#[tokio::test]
async fn a_pause_outlasts_its_token_and_deleted_objects_count_as_done() -> Result<()> {
    // The watch cache would go on serving a snapshot that etcd has compacted.
    let api_server = &["--watch-cache-sizes", "widgets.example.test#0"];
    let cluster = Cluster::start_with(Setup { api_server, ..Setup::default() }).await?;
    let widgets = cluster.widgets(300).await?;
    let webhook = Webhook::start(widgets, |_, _| None).await?;
    let _host = cluster.host().await?;
    let pause_after = async |count| {
        cluster.progressed("m", count).await?;
        cluster.edit(MIGRATIONS, "m", json!({"paused": true})).await?;
        cluster.wait_for_reason(MIGRATIONS, "m", "Paused").await
    };

    widgets.migrate("m", json!({"maxObjectsPerSecond": 20})).await?;
    assert_eq!(pause_after(20).await?["status"]["phase"], "Running");
    let writes = webhook.seen().len();
    cluster.compact()?;
    cluster.let_the_host_work("meanwhile").await?;
    assert_eq!(webhook.seen().len(), writes);

    cluster.edit(MIGRATIONS, "m", json!({"paused": false})).await?;
    pause_after(writes as i64 + 20).await?;
    assert!(
        cluster
            .metric("apiserver_request_total", &[r#"code="410""#, r#"resource="widgets""#])
            .await?
            >= 1.0
    );
    // These are in the snapshot that the new token goes on with.
    for index in 290..300 {
        cluster.delete(&widgets.collection("v2"), &widgets::name(index)).await?;
    }
    cluster.edit(MIGRATIONS, "m", json!({"paused": false, "maxObjectsPerSecond": null})).await?;

    assert_eq!(cluster.ended("m", "Succeeded").await?["status"]["rewritten"], 300);
    assert_eq!(widgets.in_etcd()?, "v2: 290");
    assert_eq!(webhook.times_seen(&widgets::name(0)), 1, "the expired token made it start over");
    Ok(())
}

#[tokio::test]
async fn it_settles_first_then_keeps_to_its_rate_and_to_retry_after() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(40).await?;
    let throttle = |name: &str, before| {
        (name == widgets::name(25) && before == 0)
            .then(|| json!({"code": 429, "details": {"retryAfterSeconds": 3}}))
    };
    let webhook = Webhook::start(widgets, throttle).await?;
    let _host = cluster
        .start_host(
            crate::fixture::trimtab(),
            &["--kubeconfig", "host", "--migration-settle", "4s"],
        )
        .await?;

    let created = std::time::Instant::now();
    widgets.migrate("m", json!({"maxObjectsPerSecond": 10})).await?;
    cluster.wait_for_reason(MIGRATIONS, "m", "Settling").await?;
    cluster.ended("m", "Succeeded").await?;
    assert_eq!(widgets.in_etcd()?, "v2: 40");

    // Only lower bounds: a slow machine cannot break them.
    let seen = webhook.seen();
    assert!((seen[0].1 - created).as_secs_f64() >= 4.0);
    assert!((seen[24].1 - created).as_secs_f64() >= 4.0 + 2.3);
    let throttled: Vec<_> = seen.iter().filter(|(name, _)| *name == widgets::name(25)).collect();
    assert!((throttled[1].1 - throttled[0].1).as_secs_f64() >= 3.0);
    Ok(())
}

#[tokio::test]
async fn built_in_resources_are_rewritten_whatever_their_names() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.grant("get list patch", "secrets clusterroles.rbac.authorization.k8s.io").await?;
    // The server reads JSON from etcd but writes protobuf, so these are in an outdated encoding.
    let outdated = [
        (
            "secrets/default/key",
            json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "data": {"k": "dg=="},
            "metadata": {"name": "key", "namespace": "default", "uid": "1"}}),
        ),
        (
            "clusterroles/odd: name?#",
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
            "metadata": {"name": "odd: name?#", "uid": "2"}}),
        ),
    ];
    for (key, object) in &outdated {
        cluster.store(key, &object.to_string())?;
    }
    until("the secret to be served", async || {
        cluster.get("/api/v1/namespaces/default/secrets", "key").await
    })
    .await?;
    let _host = cluster.host().await?;

    for ((key, _), typed) in outdated.iter().zip(["secrets", "ClusterRole"]) {
        assert_mentions(&cluster.run(crate::fixture::trimtab(), &["migrate", typed])?, "rewrote");
        assert!(cluster.stored(key)?[&format!("/registry/{key}")].starts_with(b"k8s\0"), "{key}");
    }
    assert_eq!(
        cluster.get("/api/v1/namespaces/default/secrets", "key").await?["data"]["k"],
        "dg=="
    );
    Ok(())
}
