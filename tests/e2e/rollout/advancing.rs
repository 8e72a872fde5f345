use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    POLICIES, condition,
    kubelet::Conduct,
    stateful_set::{PODS, ROLLOUTS, SETS},
};

use super::{HOLD, Site, parallel, releases};
use crate::fixture::{assert_mentions, message};

fn four_batches() -> Value {
    json!({"batches": [{"replicas": 1}, {"replicas": "20%"}, {"replicas": "50%"}, {}]})
}

#[tokio::test]
async fn ten_replicas_go_1_3_8_10_and_then_nothing_is_written() -> Result<()> {
    let site = Site::start().await?;
    let db = site.set("db").govern(10, json!({}), four_batches()).await?;
    let offset = json!({"podManagementPolicy": "Parallel", "ordinals": {"start": 5}});
    let db_too = site.set("db-1").govern(10, offset, four_batches()).await?;
    let history = site.history().await?;

    for set in [db, db_too] {
        assert_eq!(set.partition().await?, HOLD);
        set.set_image("v2").await?;
        let watched = site.rollout("watch", set.name).await?;
        assert_eq!(watched.status, Some(0), "{}", watched.stderr);
        assert_mentions(&watched.stdout, "RolledOut");
        assert_eq!(
            (set.images().await?, set.partition().await?),
            (["v2"; 10].join(" "), HOLD.into())
        );
        assert_eq!(releases(&history, set.name, "v2").await?, [1, 3, 8, 10]);
    }
    let status = db.reaches("RolledOut").await?["status"].take();
    assert_eq!(
        json!([status["phase"], status["currentBatch"], status["updatedAvailable"]]),
        json!(["Succeeded", 3, 10])
    );
    let events = site.kubectl(&["events", "--for", "batchrollout/db"])?;
    for words in ["RevisionStarted", "batch 1 of 4: 1 of 10", "batch 3 of 4: 8 of 10", "RolledOut"]
    {
        assert_mentions(&events, words);
    }

    let set = site.get(SETS, "db").await?;
    assert!(set["metadata"]["ownerReferences"].is_null());
    let ours = set["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|entry| entry["manager"] == "trimtab");
    let fields = ours.map(|entry| entry["fieldsV1"].to_string().replace(r#"".":{},"#, ""));
    let expected = r#"{"f:metadata":{"f:annotations":{"f:trimtab.dev/rollout":{}}},"f:spec":{"f:updateStrategy":{"f:rollingUpdate":{"f:partition":{}}}}}"#;
    assert_eq!(fields.as_deref(), Some(expected));

    // A second host starts, wakes for a new policy and works on something else.
    let before = site.writes_to(&["batchrollouts", "statefulsets", "pods"]).await?;
    let _other = site.cluster.host().await?;
    site.create_policy("p", json!({"decision": "batch", "plugin": "builtin:fixed-steps"})).await?;
    site.wait_for_reason(POLICIES, "p", "Active").await?;
    site.let_the_host_work("meanwhile").await?;
    assert_eq!(site.writes_to(&["batchrollouts", "statefulsets", "pods"]).await?, before);
    Ok(())
}

#[tokio::test]
async fn killing_the_host_in_each_phase_changes_no_outcome() -> Result<()> {
    let (site, mut host) = Site::with_own_host().await?;
    let mut plan = four_batches();
    (plan["batchPartition"], plan["onFailure"]) = (1.into(), "Rollback".into());
    let db = site.set("db").govern(10, json!({}), plan).await?;
    let history = site.history().await?;

    // Idle: neither a new template nor a scale-up gets out while no host runs.
    drop(host);
    db.set_image("v2").await?;
    db.edit(json!({"replicas": 11})).await?;
    db.runs(&["v1"; 11].join(" ")).await?;
    db.edit(json!({"replicas": 10})).await?;
    db.runs(&["v1"; 10].join(" ")).await?;

    // Then once with each pod that is new, and so in each batch and in the pause.
    for updated in 1..=10 {
        site.kubelet.set(&format!("db-{}", 10 - updated), "v2", Conduct::Starting);
        host = site.cluster.host().await?;
        if updated > 1 {
            site.kubelet.set(&format!("db-{}", 11 - updated), "v2", Conduct::Ready);
        }
        if updated == 4 {
            db.reaches("AwaitingApproval").await?;
            drop(host);
            host = site.cluster.host().await?;
            assert_eq!(site.rollout("approve", "db").await?.status, Some(0));
        }
        db.runs(&[vec!["v1"; 10 - updated], vec!["v2"; updated]].concat().join(" ")).await?;
        drop(host);
    }
    site.kubelet.set("db-0", "v2", Conduct::Ready);
    host = site.cluster.host().await?;
    db.reaches("RolledOut").await?;
    assert_eq!(releases(&history, "db", "v2").await?, [1, 3, 8, 10]);

    // And while rolling back.
    db.set_image("v3").await?;
    db.reaches("AwaitingApproval").await?;
    site.kubelet.set("db-7", "v2", Conduct::Starting);
    site.rollout("abort", "db").await?;
    db.runs("v2 v2 v2 v2 v2 v2 v2 v2 v3 v3").await?;
    drop(host);
    site.kubelet.set("db-7", "v2", Conduct::Ready);
    let _host = site.cluster.host().await?;
    db.reaches("RolledBack").await?;
    assert_eq!((db.images().await?, db.partition().await?), (["v2"; 10].join(" "), HOLD.into()));
    Ok(())
}

#[tokio::test]
async fn min_ready_seconds_delays_each_batch_with_no_event_to_end_it() -> Result<()> {
    let site = Site::start().await?;
    let mut spec = parallel();
    spec["minReadySeconds"] = 3.into();
    let db = site.set("db").govern(2, spec, json!({"numBatches": 2})).await?;

    db.set_image("v2").await?;
    let rollout = db.reaches("RolledOut").await?;
    let second = |time: &Value| {
        anyhow::Ok(time.as_str().unwrap_or_default().parse::<jiff::Timestamp>()?.as_second())
    };
    let ready = second(&condition(&site.get(PODS, "db-1").await?, "Ready")["lastTransitionTime"])?;
    assert!(second(&rollout["status"]["releasedAt"])? >= ready + 3);
    Ok(())
}

#[tokio::test]
async fn one_replica_and_none() -> Result<()> {
    let site = Site::start().await?;
    let db = site.set("db").govern(1, json!({}), four_batches()).await?;
    db.set_image("v2").await?;
    assert_eq!(db.reaches("RolledOut").await?["status"]["targets"], json!([1, 1, 1, 1]));
    assert_eq!(db.images().await?, "v2");

    db.edit(json!({"replicas": 0})).await?;
    db.runs("").await?;
    db.set_image("v3").await?;
    assert_eq!(db.reaches("AppliedWithoutPods").await?["status"]["phase"], "Succeeded");
    assert_eq!(db.partition().await?, HOLD);
    Ok(())
}

#[tokio::test]
async fn resizing_editing_the_plan_and_swapping_the_plugin_never_take_a_release_back() -> Result<()>
{
    let site = Site::start().await?;
    let db =
        site.set("db").govern(4, parallel(), json!({"batches": [{"replicas": 2}, {}]})).await?;
    site.kubelet.set("db-2", "v2", Conduct::Starting);
    db.set_image("v2").await?;
    db.runs("v1 v1 v2 v2").await?;

    db.edit_plan(json!({"batches": [{"replicas": 1}, {"replicas": 2}, {}]})).await?;
    let status = db.reaches("Updating").await?["status"].take();
    assert_eq!((&status["targets"], &status["released"]), (&json!([1, 3, 4]), &json!(2)));
    let canary = json!({"decision": "batch", "plugin": "builtin:cautious-canary", "settings": {"soakSeconds": 0}});
    site.create_policy("p", canary).await?;
    site.wait_for(ROLLOUTS, "db", |r| {
        r["status"]["targets"] == json!([1, 2, 4]) && r["status"]["released"] == 2
    })
    .await?;

    db.edit(json!({"replicas": 3})).await?;
    let waiting =
        site.wait_for(ROLLOUTS, "db", |r| r["status"]["targets"] == json!([1, 2, 3])).await?;
    assert_eq!(waiting["status"]["released"], 2);
    assert_mentions(message(&waiting), "db-2 (not ready)");
    db.edit(json!({"replicas": 6})).await?;
    site.kubelet.set("db-2", "v2", Conduct::Ready);
    assert_eq!(db.reaches("RolledOut").await?["status"]["released"], 6);
    db.runs(&["v2"; 6].join(" ")).await
}
