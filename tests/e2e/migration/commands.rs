//! The two ways to a migration without writing one: the label, and `trimtab migrate`.

use anyhow::{Context, Result};
use serde_json::json;
use trimtab_harness::{
    CRDS, MIGRATIONS,
    faulty_link::FaultyLink,
    until,
    webhook::{Webhook, refusal},
    widgets::Widgets,
};

use crate::fixture::{Cluster, assert_mentions};

#[tokio::test]
async fn a_labelled_crd_gets_one_migration_for_each_new_storage_version() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(30).await?;
    let unlabelled = Widgets::outdated(&cluster, "gadgets", 1).await?;
    let _host = cluster.host().await?;
    let trimmed_to = async |version| {
        cluster
            .wait_for(CRDS, &widgets.crd_name(), |crd| {
                crd["status"]["storedVersions"] == json!([version])
            })
            .await
    };

    widgets.patch_crd(json!({"metadata": {"labels": {"trimtab.dev/migrate": "auto"}}})).await?;
    trimmed_to("v2").await?;
    widgets.set_versions(&["v2", "v3"], "v3").await?;
    trimmed_to("v3").await?;
    assert_eq!(widgets.in_etcd()?, "v3: 30");

    // One that fails is not made again and again.
    let _webhook = Webhook::start(widgets, |_, _| refusal(403, "no")).await?;
    widgets.set_versions(&["v2", "v3", "v4"], "v4").await?;
    until("the third to fail", async || {
        let all = cluster.list(MIGRATIONS).await?;
        anyhow::ensure!(all.iter().any(|m| m["status"]["phase"] == "Failed"));
        Ok(())
    })
    .await?;
    cluster.let_the_host_work("meanwhile").await?;
    assert_eq!(cluster.list(MIGRATIONS).await?.len(), 3 + 1);
    assert_eq!(unlabelled.in_etcd()?, "v1: 1");
    Ok(())
}

#[tokio::test]
async fn a_deleted_automatic_migration_is_made_again_even_if_the_watch_never_showed_it()
-> Result<()> {
    let (cluster, link) = (Cluster::start().await?, FaultyLink::default());
    cluster.write_kubeconfig_through(&link).await?;
    link.stall_watches_of("storagemigrations");
    let widgets = cluster.widgets(1).await?;
    // Nothing starts, so no write to the CRD wakes the host.
    let _host =
        cluster.host_with(&["--kubeconfig", "faulty", "--require-policy", "promotion"]).await?;
    widgets.patch_crd(json!({"metadata": {"labels": {"trimtab.dev/migrate": "auto"}}})).await?;
    let created = async || {
        until("a migration", async || {
            cluster.list(MIGRATIONS).await?.pop().context("there is none")
        })
        .await
    };

    let first = created().await?;
    cluster.delete(MIGRATIONS, first["metadata"]["name"].as_str().context("no name")?).await?;
    assert_ne!(created().await?["metadata"]["uid"], first["metadata"]["uid"]);
    Ok(())
}

#[tokio::test]
async fn migrate_shows_progress_and_its_exit_status_tells_the_outcome() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(30).await?;
    let gadgets = Widgets::outdated(&cluster, "gadgets", 3).await?;
    let migrate = async |args: &[&str]| {
        let ran = cluster.trimtab(&[&["migrate"], args].concat()).await?;
        anyhow::Ok((ran.status, ran.stdout, ran.stderr))
    };

    // With no host it times out, and asking again joins the same migration.
    let (status, _, stderr) = migrate(&["gadget", "--timeout", "1s"]).await?;
    assert_eq!(status, Some(1));
    let (_, name, _) = migrate(&["gadgets.v2.example.test", "--no-wait"]).await?;
    assert_mentions(&stderr, &format!("{} has not finished", name.trim()));
    let _host = cluster.host().await?;
    cluster.ended(name.trim(), "Succeeded").await?;

    let (status, stdout, stderr) =
        migrate(&["widgets.example.test", "--max-objects-per-second", "10"]).await?;
    assert_eq!(
        (status, stdout.as_str()),
        (Some(0), "widgets.example.test: rewrote 30 objects; v2 is the only stored version\n")
    );
    assert_mentions(&stderr, "0/30 Rewriting");
    assert_eq!(widgets.in_etcd()?, "v2: 30");

    let _webhook =
        Webhook::start(gadgets, |name, _| refusal(403, "hands off").filter(|_| name == "w-00001"))
            .await?;
    let (status, stdout, stderr) = migrate(&["gadgets"]).await?;
    assert_eq!((status, stdout.as_str()), (Some(1), ""));
    assert_mentions(&stderr, "default/w-00001: admission webhook");

    // One that fails keeps neither the others from running, nor the status from telling.
    let (status, stdout, stderr) = migrate(&["gadgets", "widgets"]).await?;
    assert_eq!(status, Some(1));
    assert_mentions(&stdout, "widgets.example.test: rewrote 30 objects");
    assert_mentions(&stderr, "not migrated: gadgets.example.test\n");

    let (status, _, stderr) = migrate(&["unicorns"]).await?;
    assert_eq!(
        (status, stderr.as_str()),
        (Some(1), "error: the API server has no resource \"unicorns\"\n")
    );
    Ok(())
}
