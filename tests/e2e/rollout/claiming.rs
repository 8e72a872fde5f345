use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    condition,
    stateful_set::{PODS, ROLLOUTS, SETS},
};

use super::{HOLD, Site};
use crate::fixture::{assert_mentions, message};

fn claim_of(set: &Value) -> &Value {
    &set["metadata"]["annotations"]["trimtab.dev/rollout"]
}

#[tokio::test]
async fn a_set_that_is_not_ours_to_govern_is_refused_and_left_alone() -> Result<()> {
    let site = Site::start().await?;
    let owner = site
        .create("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": "boss"}}))
        .await?;
    let (owned, manual) = (site.set("owned"), site.set("manual"));
    let mut manifest = owned.manifest(1, "v1", json!({}));
    manifest["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "boss", "uid": owner["metadata"]["uid"], "controller": true}]);
    site.create(SETS, &manifest).await?;
    manual.create(1, "v1", json!({"updateStrategy": {"type": "OnDelete"}})).await?;
    for (set, reason) in [(owned, "ControlledByOwner"), (manual, "OnDeleteStrategy")] {
        set.create_rollout(json!({})).await?;
        assert_eq!(condition(&set.reaches(reason).await?, "Stalled")["status"], "True");
        assert_eq!(site.rollout("watch", set.name).await?.status, Some(1));
        assert_eq!(site.get(SETS, set.name).await?["metadata"]["generation"], 1);
    }

    site.set("db").govern(1, json!({}), json!({})).await?;
    site.create_ours(ROLLOUTS, "BatchRollout", "another", json!({"statefulSet": "db"})).await?;
    assert_mentions(
        message(&site.wait_for_reason(ROLLOUTS, "another", "ClaimedByAnother").await?),
        "BatchRollout db",
    );
    site.delete(ROLLOUTS, "db").await?;
    let heir = site.wait_for_reason(ROLLOUTS, "another", "Holding").await?;
    assert_eq!(claim_of(&site.get(SETS, "db").await?), &heir["metadata"]["uid"]);
    Ok(())
}

#[tokio::test]
async fn a_rollout_cannot_reach_a_set_in_another_namespace() -> Result<()> {
    let site = Site::start().await?;
    site.set("db").create(1, "v1", json!({})).await?;
    site.wait_for(SETS, "db", |set| set["status"]["availableReplicas"] == 1).await?;
    site.create_namespace("tenant").await?;
    let theirs = ROLLOUTS.replace("/default/", "/tenant/");
    for path in ["default/db", "../../default/statefulsets/db"] {
        let created = site.create_ours(&theirs, "BatchRollout", "db", json!({"statefulSet": path}));
        assert_mentions(&created.await.unwrap_err().to_string(), "spec.statefulSet");
    }
    site.create_ours(&theirs, "BatchRollout", "db", json!({"statefulSet": "db"})).await?;
    site.wait_for_reason(&theirs, "db", "WaitingForStatefulSet").await?;
    assert_eq!(site.get(SETS, "db").await?["metadata"]["generation"], 1);
    Ok(())
}

#[tokio::test]
async fn a_missing_set_is_waited_for_and_a_bad_first_image_can_be_fixed() -> Result<()> {
    let site = Site::start().await?;
    let db = site.set("db");
    db.create_rollout(json!({"numBatches": 2})).await?;
    for _recreated in [false, true] {
        db.reaches("WaitingForStatefulSet").await?;
        db.runs("").await?;
        db.create(2, "broken", json!({})).await?;
        site.wait_for(ROLLOUTS, "db", |r| message(r).contains("db-0 (CrashLoopBackOff)")).await?;
        assert_eq!(db.partition().await?, 0);

        db.set_image("v1").await?;
        db.reaches("Holding").await?;
        assert_eq!((db.images().await?.as_str(), db.partition().await?), ("v1 v1", HOLD.into()));
        site.delete(SETS, "db").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_set_that_is_still_scaling_down_is_waited_for() -> Result<()> {
    let site = Site::start().await?;
    let db = site.set("db");
    db.create(2, "v1", json!({})).await?;
    site.wait_for(SETS, "db", |set| set["status"]["availableReplicas"] == 2).await?;
    site.patch(PODS, "db-1", json!({"metadata": {"finalizers": ["example.test/slow"]}})).await?;
    db.edit(json!({"replicas": 1})).await?;
    db.create_rollout(json!({})).await?;
    site.wait_for(ROLLOUTS, "db", |r| message(r).contains("finish scaling down")).await?;
    assert_eq!(db.partition().await?, 0);

    site.patch(PODS, "db-1", json!({"metadata": {"finalizers": null}})).await?;
    db.reaches("Holding").await?;
    assert_eq!(db.partition().await?, HOLD);
    Ok(())
}

#[tokio::test]
async fn deleting_restores_the_partition_only_when_nothing_is_under_way() -> Result<()> {
    let site = Site::start().await?;
    let found = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}});
    let db = site.set("db").govern(3, found, json!({})).await?;
    let remove = async || {
        site.delete(ROLLOUTS, "db").await?;
        site.wait_until_gone(ROLLOUTS, "db").await?;
        assert!(claim_of(&site.get(SETS, "db").await?).is_null());
        db.partition().await
    };
    assert_eq!(remove().await?, 1);

    db.create_rollout(json!({"numBatches": 3})).await?;
    db.reaches("Holding").await?;
    db.set_image("broken").await?;
    db.runs("v1 v1 broken").await?;
    assert_eq!(remove().await?, 2);
    assert_mentions(
        &site.kubectl(&["events", "--for", "statefulset/db", "--types=Warning"])?,
        "PartitionLeft",
    );

    // A new rollout takes over where that one stopped.
    db.create_rollout(json!({"numBatches": 3})).await?;
    db.reaches("Updating").await?;
    db.set_image("v2").await?;
    db.reaches("RolledOut").await.map(drop)
}

#[tokio::test]
async fn kubectl_refuses_a_malformed_plan_and_names_the_field() -> Result<()> {
    let site = Site::start().await?;
    for (mut plan, field) in [
        (json!({"batches": [{}, {"replicas": "5"}]}), "spec.batches[1].replicas"),
        (json!({"batches": [{"replicas": "120%"}]}), "spec.batches[0].replicas"),
        (json!({"batches": [{"replicas": -1}]}), "spec.batches[0].replicas"),
        (json!({"batches": [{"maxUnavailable": "some"}]}), "spec.batches[0].maxUnavailable"),
        (json!({"batches": [{}], "numBatches": 2}), "spec.numBatches"),
        (json!({"batches": [{}, {"replicas": 1}]}), "spec.batches"),
        (json!({"numBatches": 0}), "spec.numBatches"),
        (json!({"batchPartition": -1}), "spec.batchPartition"),
        (json!({"progressDeadlineSeconds": 0}), "spec.progressDeadlineSeconds"),
        (json!({"onFailure": "Panic"}), "spec.onFailure"),
    ] {
        plan["statefulSet"] = "db".into();
        let rollout = json!({"apiVersion": "trimtab.dev/v1alpha1", "kind": "BatchRollout", "metadata": {"name": "db"}, "spec": plan});
        std::fs::write(site.path("rollout.json"), rollout.to_string())?;
        assert_mentions(
            &site.kubectl(&["apply", "-f", "rollout.json"]).unwrap_err().to_string(),
            field,
        );
    }
    Ok(())
}
