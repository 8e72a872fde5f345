//! Activation starts what the source was serving, and only the work that is still to come.

use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_harness::{
    condition,
    kubelet::Kubelet,
    stateful_set::{PODS, SETS, Set, image_of},
    until,
};

use super::{CONFIG_MAPS, DEPLOYMENTS, SERVICES, two_sites};
use crate::fixture::{Cluster, assert_mentions, message};

const CRON_JOBS: &str = "/apis/batch/v1/namespaces/default/cronjobs";
const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const DNS_NAME: &str = "external-dns.alpha.kubernetes.io/hostname";

/// Makes a CronJob look as if it had been suspended over its latest run.
async fn miss_a_run(cluster: &Cluster, name: &str) -> Result<()> {
    let status = json!({"status": {"lastScheduleTime": "2020-03-01T00:00:00Z"}});
    cluster.patch(CRON_JOBS, &format!("{name}/status"), status).await.map(drop)
}

#[tokio::test]
async fn activation_starts_the_templates_that_went_out_and_repeats_no_work() -> Result<()> {
    let (source, standby) = two_sites().await?;
    source.define_kind("Backup", false).await?;
    let backups = standby.define_kind("Backup", false).await?;
    let (host, _kubelets) =
        (source.host().await?, [&source, &standby].map(|it| Kubelet::start(it)));
    source.apply_yaml(include_str!("serving.yaml"))?;
    let plan = json!({"batches": [{"replicas": 1}, {}], "progressDeadlineSeconds": 3, "onFailure": "Rollback"});
    let parallel = json!({"podManagementPolicy": "Parallel"});
    let db = Set { plane: &source, name: "db" }.govern(3, parallel, plan).await?;
    let plan = json!({"batches": [{"replicas": 1}, {}], "batchPartition": 0});
    let cache = Set { plane: &source, name: "cache" }.govern(2, json!({}), plan).await?;
    source.wait_for(DEPLOYMENTS, "web", |web| web["status"]["availableReplicas"] == 2).await?;
    source.create_standby_with(json!({"prune": true})).await?;
    source.sync("Synced").await?;

    db.set_image("broken:2").await?;
    cache.set_image("v2").await?;
    // As Kustomize and a GitOps tool would, with a generated name.
    source.kubectl_line("create configmap web-2")?;
    let container = json!({"name": "main", "image": "broken:2", "envFrom": [{"configMapRef": {"name": "web-2"}}]});
    source
        .edit(DEPLOYMENTS, "web", json!({"template": {"spec": {"containers": [container]}}}))
        .await?;
    source.delete(CONFIG_MAPS, "web-1").await?;
    db.reaches("RolledBack").await?;
    cache.reaches("AwaitingApproval").await?;
    let synced = source.sync("Synced").await?;
    for name in ["default/cache", "default/db", "default/web"] {
        assert_mentions(&condition(&synced, "OlderTemplate")["message"].to_string(), name);
    }
    drop(host);

    let dormant = standby.get(SERVICES, "web").await?;
    assert!(dormant["metadata"]["annotations"][DNS_NAME].is_null());
    assert_eq!(dormant["spec"]["type"], "LoadBalancer");
    miss_a_run(&standby, "billing").await?;
    let output =
        standby.transition(&["activate", "--wait", "--timeout=90s"]).await?.expect_status(0);
    assert_mentions(&output, "StatefulSet.apps default/db: 3 of 3 pods are ready");

    let mut images: Vec<_> =
        standby.list(PODS).await?.iter().map(|it| image_of(it).to_owned()).collect();
    images.sort();
    assert_eq!(images, ["v1", "v1", "v1", "v1", "v1", "web:1", "web:1"]);
    assert_eq!(standby.get(CONFIG_MAPS, "web-1").await?["data"]["colour"], "red");
    let awake = standby.get(SERVICES, "web").await?;
    assert_eq!(awake["metadata"]["annotations"][DNS_NAME], "shop.example.test");
    assert_eq!(awake["spec"], dormant["spec"]);
    assert!(
        standby.get(&backups, "due").await.is_ok() && standby.get(&backups, "done").await.is_err()
    );

    // A CronJob that is resumed by hand afterwards does make up for its run.
    let billing = standby.get(CRON_JOBS, "billing").await?;
    assert_eq!(billing["spec"]["suspend"], false);
    standby
        .create(CRON_JOBS, &json!({"metadata": {"name": "other"}, "spec": billing["spec"]}))
        .await?;
    miss_a_run(&standby, "other").await?;
    let owners = until("the other CronJob's run", async || {
        let jobs = standby.list(JOBS).await?;
        let owners = jobs.iter().map(|job| job["metadata"]["ownerReferences"][0]["name"].clone());
        let owners: Vec<_> = owners.collect();
        ensure!(owners.contains(&json!("other")), "the Jobs are of {owners:?}");
        Ok(owners)
    })
    .await?;
    assert_eq!(owners, ["other"]);

    // A run that is under way at the end of a drill is named on both sides, and then removed.
    miss_a_run(&standby, "billing").await?;
    standby.wait_for(CRON_JOBS, "billing", |it| it["status"]["active"].is_array()).await?;
    let output = standby.transition(&["deactivate"]).await?.expect_status(0);
    assert_mentions(&output, "running    Job.batch default/billing-");
    let _host = source.host().await?;
    assert_mentions(message(&source.sync("Synced").await?), "Job.batch default/billing-");
    standby.transition(&["deactivate", "--remove-unstashed"]).await?.expect_status(0);
    assert_eq!(standby.list(JOBS).await?.len(), 1);
    assert!(standby.get(SERVICES, "web").await?["metadata"]["annotations"][DNS_NAME].is_null());
    Ok(())
}

#[tokio::test]
async fn under_eviction_the_copy_has_the_template_that_last_went_out_in_full() -> Result<()> {
    let (source, standby) = two_sites().await?;
    let (_host, _kubelet) = (source.host().await?, Kubelet::start(&source));
    source.grant_evictions().await?;
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
    let db =
        Set { plane: &source, name: "db" }.govern(1, on_delete, json!({"method": "Evict"})).await?;
    db.set_image("v2").await?;
    db.reaches("RolledOut").await?;
    // The set's own status still names v1, and its only pod has the revision that fails.
    db.set_image("broken").await?;
    db.runs("broken").await?;

    source.create_standby_with(json!({})).await?;
    source.sync("Synced").await?;
    assert_eq!(image_of(&standby.get(SETS, "db").await?["spec"]["template"]), "v2");
    Ok(())
}
