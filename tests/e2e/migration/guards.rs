//! `storedVersions` shrinks only if the CRD held still and the migration ran to its end.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{CRDS, MIGRATIONS, condition, widgets::Widgets};

use crate::fixture::Cluster;

#[tokio::test]
async fn deleting_a_running_migration_cancels_it_and_frees_the_resource() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(300).await?;
    let _host = cluster.host().await?;

    widgets.migrate("doomed", json!({"maxObjectsPerSecond": 10})).await?;
    cluster.progressed("doomed", 10).await?;
    cluster.delete(MIGRATIONS, "doomed").await?;
    cluster.wait_until_gone(MIGRATIONS, "doomed").await?;
    let left = widgets.in_etcd()?;
    assert!(condition(&widgets.crd().await?, "StorageMigrating").is_null());

    cluster.let_the_host_work("meanwhile").await?;
    assert_eq!(widgets.in_etcd()?, left);
    assert_eq!(widgets.stored_versions().await?, ["v1", "v2"]);

    widgets.migrate("successor", json!({})).await?;
    cluster.ended("successor", "Succeeded").await?;
    assert_eq!(widgets.in_etcd()?, "v2: 300");
    Ok(())
}

#[tokio::test]
async fn a_new_storage_version_midway_makes_it_run_again() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(200).await?;
    let _host = cluster.host().await?;

    widgets.migrate("m", json!({"maxObjectsPerSecond": 10})).await?;
    cluster.progressed("m", 10).await?;
    widgets.set_versions(&["v1", "v2", "v3"], "v3").await?;
    cluster.edit(MIGRATIONS, "m", json!({"maxObjectsPerSecond": null})).await?;

    cluster.ended("m", "Succeeded").await?;
    assert_eq!(widgets.in_etcd()?, "v3: 200");
    assert_eq!(widgets.stored_versions().await?, ["v3"]);
    Ok(())
}

#[tokio::test]
async fn changes_hidden_from_a_stopped_host_make_it_run_again() -> Result<()> {
    let cluster = Cluster::start().await?;
    let flipped = cluster.widgets(200).await?;
    let replaced = Widgets::outdated(&cluster, "gadgets", 200).await?;
    let host = cluster.host().await?;
    for widgets in [flipped, replaced] {
        widgets.migrate(widgets.plural, json!({"maxObjectsPerSecond": 10})).await?;
    }
    cluster.progressed("widgets", 10).await?;
    cluster.progressed("gadgets", 10).await?;
    drop(host);

    // To v1 and back, with an object that was done written as v1 in between.
    flipped.set_versions(&["v1", "v2"], "v1").await?;
    trimtab_harness::until("a write in v1", async || {
        cluster.patch(&flipped.collection("v2"), "w-00000", json!({})).await?;
        let stored = cluster.stored("example.test/widgets/default/w-00000")?;
        anyhow::ensure!(
            stored.values().all(|bytes| bytes.starts_with(br#"{"apiVersion":"example.test/v1""#))
        );
        Ok(())
    })
    .await?;
    flipped.set_versions(&["v1", "v2"], "v2").await?;
    // The same name, versions and generation, but another CRD.
    cluster.delete(CRDS, &replaced.crd_name()).await?;
    cluster.wait_until_gone(CRDS, &replaced.crd_name()).await?;
    Widgets::outdated(&cluster, "gadgets", 200).await?;

    let _host = cluster.host().await?;
    for widgets in [flipped, replaced] {
        cluster.edit(MIGRATIONS, widgets.plural, json!({"maxObjectsPerSecond": null})).await?;
        cluster.ended(widgets.plural, "Succeeded").await?;
        assert_eq!(widgets.in_etcd()?, "v2: 200", "{}", widgets.plural);
    }
    Ok(())
}
