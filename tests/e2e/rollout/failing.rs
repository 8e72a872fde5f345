use anyhow::Result;
use serde_json::json;
use trimtab_harness::{
    condition,
    kubelet::Conduct,
    stateful_set::{ROLLOUTS, SETS, image_of},
};

use super::{HOLD, Site, parallel, releases};
use crate::fixture::{assert_mentions, message};

#[tokio::test]
async fn a_broken_image_reaches_one_batch_rolls_back_and_the_next_template_completes() -> Result<()>
{
    let site = Site::start().await?;
    let batches = json!([{"replicas": 1, "maxUnavailable": "100%"}, {"replicas": 2}, {}]);
    for (name, spec) in [("ordered", json!({})), ("parallel", parallel())] {
        let plan =
            json!({"batches": batches, "progressDeadlineSeconds": 8, "onFailure": "Rollback"});
        let db = site.set(name).govern(5, spec, plan).await?;
        let history = site.history().await?;

        db.set_image("broken").await?;
        let watched = site.rollout("watch", name).await?;
        assert_eq!((watched.status, watched.stdout.as_str()), (Some(1), ""));
        assert_mentions(&watched.stderr, &format!("{name}-4 (CrashLoopBackOff)"));
        let failed = db.reaches("RolledBack").await?;
        assert_eq!(
            (&failed["status"]["phase"], &condition(&failed, "Failed")["reason"]),
            (&json!("Failed"), &json!("ProgressDeadlineExceeded"))
        );
        assert_eq!(db.images().await?, "v1 v1 v1 v1 v1");
        assert_eq!(image_of(&site.get(SETS, name).await?["spec"]["template"]), "broken");
        assert_eq!(releases(&history, name, "broken").await?, [1]);

        db.edit_plan(json!({"progressDeadlineSeconds": 600})).await?;
        db.set_image("v2").await?;
        db.reaches("RolledOut").await?;
        assert_eq!(releases(&history, name, "v2").await?, [1, 3, 5]);
    }
    Ok(())
}

#[tokio::test]
async fn a_fix_or_a_revert_frees_the_pod_that_kubernetes_leaves_stuck() -> Result<()> {
    let site = Site::start().await?;
    let db = site.set("db").govern(3, json!({}), json!({"numBatches": 3})).await?;
    for then in ["v1", "v2"] {
        db.set_image("broken").await?;
        db.runs("v1 v1 broken").await?;
        db.edit_plan(json!({"progressDeadlineSeconds": 2})).await?;
        db.reaches("ProgressDeadlineExceeded").await?;
        assert_eq!(db.images().await?, "v1 v1 broken");

        db.edit_plan(json!({"progressDeadlineSeconds": 600})).await?;
        db.set_image(then).await?;
        db.reaches("RolledOut").await?;
        assert_eq!(db.images().await?, [then; 3].join(" "));
    }
    Ok(())
}

#[tokio::test]
async fn a_revert_of_healthy_pods_goes_in_batches_although_the_revisions_are_equal() -> Result<()> {
    let site = Site::start().await?;
    let plan = json!({"batches": [{"replicas": 1}, {"replicas": 2}, {}], "batchPartition": 1});
    let db = site.set("db").govern(5, json!({}), plan).await?;
    db.set_image("v2").await?;
    db.reaches("AwaitingApproval").await?;

    db.edit_plan(json!({"batchPartition": 0, "paused": true})).await?;
    site.kubelet.set("db-4", "v1", Conduct::Starting);
    db.set_image("v1").await?;
    db.reaches("Paused").await?;
    site.kubelet.set("db-4", "v1", Conduct::Ready);
    db.edit_plan(json!({"paused": false})).await?;
    db.reaches("AwaitingApproval").await?;
    assert_eq!(db.images().await?, "v1 v1 v2 v2 v1");
    site.rollout("approve", "db").await?;
    db.reaches("RolledOut").await?;
    assert_eq!(db.images().await?, "v1 v1 v1 v1 v1");
    Ok(())
}

#[tokio::test]
async fn rollback_takes_unready_pods_first_then_one_at_a_time_and_a_retry_goes_in_batches()
-> Result<()> {
    let site = Site::start().await?;
    let plan = json!({"batches": [{"replicas": 1}, {"replicas": 3}, {}], "batchPartition": 1, "onFailure": "Rollback"});
    let db = site.set("db").govern(5, json!({}), plan).await?;
    db.set_image("v2").await?;
    db.reaches("AwaitingApproval").await?;
    assert_eq!(site.rollout("retry", "db").await?.status, Some(1));

    site.kubelet.set("db-3", "v2", Conduct::Crashing { restarts: 1 });
    site.kubelet.set("db-3", "v1", Conduct::Starting);
    site.kubelet.set("db-1", "v1", Conduct::Starting);
    db.reaches("Updating").await?;
    assert_eq!(site.rollout("abort", "db").await?.status, Some(0));
    for (next, images) in [("db-3", "v1 v2 v2 v1 v2"), ("db-1", "v1 v1 v2 v1 v2")] {
        site.wait_for(ROLLOUTS, "db", |r| {
            message(r).contains(&format!("waiting for {next} (not ready). Change"))
        })
        .await?;
        db.runs(images).await?;
        site.kubelet.set(next, "v1", Conduct::Ready);
    }
    db.reaches("RolledBack").await?;

    site.kubelet.set("db-3", "v2", Conduct::Ready);
    site.kubelet.set("db-4", "v2", Conduct::Starting);
    assert_eq!(site.rollout("retry", "db").await?.status, Some(0));
    db.runs("v1 v1 v1 v1 v2").await?;
    assert_eq!(
        (db.reaches("Updating").await?["status"]["released"].take(), db.partition().await?),
        (4.into(), 4.into())
    );
    site.kubelet.set("db-4", "v2", Conduct::Ready);
    site.rollout("approve", "db").await?;
    assert_eq!(site.rollout("watch", "db").await?.status, Some(0));
    Ok(())
}

#[tokio::test]
async fn once_every_pod_has_been_ready_nothing_is_deleted() -> Result<()> {
    let site = Site::start().await?;
    let canary = json!({"decision": "batch", "plugin": "builtin:cautious-canary", "settings": {"soakSeconds": 3600}});
    site.create_policy("p", canary).await?;
    let db = site.set("db").govern(1, json!({}), json!({"onFailure": "Rollback"})).await?;
    db.set_image("v2").await?;
    db.reaches("Soaking").await?;
    site.wait_for(SETS, "db", |set| {
        set["status"]["currentRevision"] == set["status"]["updateRevision"]
    })
    .await?;
    let history = site.history().await?;

    site.kubelet.set("db-0", "v2", Conduct::Crashing { restarts: 3 });
    let failed = db.reaches("RollbackUnavailable").await?;
    assert_eq!(condition(&failed, "Failed")["reason"], "TooManyRestarts");
    assert_eq!(db.partition().await?, HOLD);
    history.replay(|snapshot| assert_eq!(snapshot.of_kind("Pod").count(), 1)).await
}

#[tokio::test]
async fn a_crashing_pod_outside_the_batch_is_named_and_can_be_updated_first() -> Result<()> {
    let site = Site::start().await?;
    let db =
        site.set("db").govern(4, json!({}), json!({"numBatches": 4, "batchPartition": 1})).await?;
    for pod in ["db-0", "db-2"] {
        site.kubelet.set(pod, "v1", Conduct::Crashing { restarts: 7 });
    }
    site.wait_for(SETS, "db", |set| set["status"]["readyReplicas"] == 2).await?;
    db.set_image("v2").await?;
    let blocked = db.reaches("BlockedByPod").await?;
    assert_mentions(message(&blocked), "db-0 (CrashLoopBackOff)");
    assert_mentions(message(&blocked), "trimtab rollout unblock db -n default");

    // Slow to start, as real pods are.
    for pod in ["db-0", "db-2"] {
        site.kubelet.set(pod, "v2", Conduct::Starting);
    }
    assert_eq!(site.rollout("unblock", "db").await?.status, Some(0));
    for (pod, images) in [("db-0", "v2 v1 v1 v1"), ("db-2", "v2 v1 v2 v1")] {
        db.runs(images).await?;
        site.wait_for(SETS, "db", |set| {
            set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64() >= Some(3)
        })
        .await?;
        site.kubelet.set(pod, "v2", Conduct::Ready);
    }
    db.reaches("AwaitingApproval").await?;
    assert_eq!(db.images().await?, "v2 v1 v2 v1");
    site.rollout("approve", "db").await?;
    db.reaches("RolledOut").await.map(drop)
}
