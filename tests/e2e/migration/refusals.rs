//! A migration that cannot finish says why, and trims nothing.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::{
    MIGRATIONS, condition, until,
    webhook::{Webhook, refusal},
    widgets::{self, version},
};

use crate::fixture::{Cluster, assert_mentions, message};

#[tokio::test]
async fn refused_objects_are_named_while_the_rest_go_on_and_nothing_is_trimmed() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(600).await?;
    let webhook = Webhook::start(widgets, |name, before| match name {
        "w-00001" => refusal(403, "never\x1b[2J"),
        "w-00002" => refusal(404, "pretending to be gone"),
        "w-00003" => refusal(409, "pretending to conflict"),
        "w-00004" if before < 2 => refusal(500, "not just now"),
        "w-00550" => refusal(500, "broken for good"),
        _ => None,
    })
    .await?;
    let _host = cluster.host_with(&["--migration-retry-window", "12s"]).await?;

    widgets.migrate("m", json!({})).await?;
    let migration = cluster.ended("m", "Failed").await?;
    let status = &migration["status"];
    let failures = status["failures"].as_array().into_iter().flatten();
    let named: Value = failures.map(|failure| json!([failure["name"], failure["code"]])).collect();
    assert_eq!(
        named,
        json!([["w-00001", 403], ["w-00002", 404], ["w-00003", 409], ["w-00550", 500]])
    );
    assert_eq!(
        json!([status["rewritten"], status["failed"], status["total"]]),
        json!([596, 4, 600])
    );
    assert_mentions(message(&migration), r"never\u{1b}[2J");
    assert_eq!(condition(&migration, "Stalled")["status"], "True");
    assert!((3..=5).contains(&webhook.times_seen("w-00550")));

    assert_eq!(widgets.in_etcd()?, "v1: 4, v2: 596");
    assert_eq!(widgets.stored_versions().await?, ["v1", "v2"]);
    assert_eq!(condition(&widgets.crd().await?, "StorageMigrating")["reason"], "MigrationFailed");
    Ok(())
}

#[tokio::test]
async fn failures_too_many_for_the_status_survive_a_restart() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(150).await?;
    let open = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let is_open = open.clone();
    let outage = move |_: &str, _| {
        refusal(503, "outage").filter(|_| !is_open.load(std::sync::atomic::Ordering::SeqCst))
    };
    let _webhook = Webhook::start(widgets, outage).await?;
    let host = cluster.host().await?;

    widgets.migrate("m", json!({})).await?;
    let status = cluster.wait_for_reason(MIGRATIONS, "m", "Retrying").await?["status"].take();
    assert_eq!(
        (status["failed"].as_u64(), status["failures"].as_array().map(Vec::len)),
        (Some(150), Some(100))
    );
    drop(host);
    open.store(true, std::sync::atomic::Ordering::SeqCst);

    let _host = cluster.host().await?;
    assert!(cluster.ended("m", "Succeeded").await?["status"]["failures"].is_null());
    assert_eq!(widgets.in_etcd()?, "v2: 150");
    Ok(())
}

#[tokio::test]
async fn fields_that_would_be_erased_stop_it_until_that_is_allowed() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(3).await?;
    let versions = [version("v1", false, &["colour"]), version("v2", true, &["shade"])];
    widgets.patch_crd(json!({"spec": {"versions": versions}})).await?;
    let _host = cluster.host().await?;

    widgets.migrate("m", json!({})).await?;
    assert_mentions(
        message(&cluster.ended("m", "Failed").await?),
        "v2 lacks these fields of v1: spec.colour",
    );
    assert_eq!(widgets.in_etcd()?, "v1: 3");
    assert_eq!(widgets.stored_versions().await?, ["v1", "v2"]);

    cluster.edit(MIGRATIONS, "m", json!({"allowFieldLoss": true})).await?;
    cluster.wait_for_reason(MIGRATIONS, "m", "Migrated").await?;
    assert_eq!(widgets.in_etcd()?, "v2: 3");
    assert_eq!(cluster.get(&widgets.collection("v1"), &widgets::name(0)).await?["spec"], json!({}));
    Ok(())
}

#[tokio::test]
async fn a_field_stops_it_only_while_an_object_holds_it_or_cannot_be_read() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(3).await?;
    let store_as = async |storage: &str, is_served: bool| {
        let mut old = version("v1", storage == "v1", &["colour", "unused", "rare"]);
        old["served"] = is_served.into();
        let versions = [old, version("v2", storage == "v2", &["colour"])];
        widgets.patch_crd(json!({"spec": {"versions": versions}})).await
    };
    let (v1, holder) = (widgets.collection("v1"), widgets::name(2));
    let hold = async || {
        store_as("v1", true).await?;
        until("v1 to be stored", async || {
            let written = cluster.patch(&v1, &holder, json!({"spec": {"rare": "x"}})).await?;
            ensure!(written["spec"]["rare"] == "x");
            Ok(())
        })
        .await?;
        store_as("v2", true).await
    };
    let refusal =
        async |name: &str| anyhow::Ok(message(&cluster.ended(name, "Failed").await?).to_owned());
    hold().await?;
    let host = cluster.host().await?;
    widgets.migrate("held", json!({})).await?;
    assert_mentions(&refusal("held").await?, "of v1: spec.rare (in default/w-00002). ");
    assert_mentions(&cluster.succeeds("migrate widgets --dry-run").await?, "spec.rare");
    assert_eq!(widgets.in_etcd()?, "v1: 3");

    // The first look at all objects is skipped here, so each rewrite has to look for itself.
    let spec = json!({"allowFieldLoss": true, "maxObjectsPerSecond": 1});
    widgets.migrate("late", spec).await?;
    cluster.wait_for_reason(MIGRATIONS, "late", "Rewriting").await?;
    drop(host);
    cluster.edit(MIGRATIONS, "late", json!({"allowFieldLoss": false})).await?;
    let _host = cluster.host().await?;
    assert_mentions(&refusal("late").await?, "spec.rare (in default/w-00002)");
    assert_eq!(cluster.get(&v1, &holder).await?["spec"]["rare"], "x");

    cluster.delete(&v1, &holder).await?;
    store_as("v2", false).await?;
    widgets.migrate("unserved", json!({})).await?;
    assert_mentions(&refusal("unserved").await?, "spec.unused (objects cannot be read as v1)");
    store_as("v2", true).await?;
    widgets.migrate("free", json!({})).await?;
    cluster.ended("free", "Succeeded").await?;
    assert_eq!(widgets.in_etcd()?, "v2: 2");
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_migrated_fails_and_nonsense_is_refused_by_name() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    let create =
        async |name, spec| cluster.create_ours(MIGRATIONS, "StorageMigration", name, spec).await;

    create("unknown", json!({"resource": {"group": "example.test", "resource": "unicorns"}}))
        .await?;
    create("read-only", json!({"resource": {"resource": "componentstatuses"}})).await?;
    for (name, reason, words) in [
        ("unknown", "UnknownResource", "unicorns.example.test"),
        ("read-only", "NotMigratable", "patched"),
    ] {
        let migration = cluster.ended(name, "Failed").await?;
        assert_eq!(condition(&migration, "Failed")["reason"], reason);
        assert_mentions(message(&migration), words);
    }

    for (spec, field) in [
        (json!({}), "spec.resource"),
        (json!({"resource": {"resource": "Widgets/../x"}}), "spec.resource.resource"),
        (
            json!({"resource": {"resource": "a"}, "maxObjectsPerSecond": 0}),
            "spec.maxObjectsPerSecond",
        ),
        (json!({"resource": {"resource": "a"}, "priority": 1_u64 << 40}), "spec.priority"),
    ] {
        assert_mentions(&create("bad", spec).await.unwrap_err().to_string(), field);
    }
    let retarget =
        cluster.edit(MIGRATIONS, "unknown", json!({"resource": {"resource": "other"}})).await;
    assert_mentions(&retarget.unwrap_err().to_string(), "cannot be changed");
    Ok(())
}
