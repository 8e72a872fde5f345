//! Rollups of a missing object: `first-failing` calls them Degraded at once, and `union` does not.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_harness::{POLICIES, ROLLUPS, condition, until};

use crate::fixture::{Cluster, assert_mentions};

const SUBJECTS: usize = 20;

/// The rollups that follow `union`, once there are `count` and each has been decided on.
async fn followers(cluster: &Cluster, count: usize) -> Result<BTreeSet<String>> {
    until("the followers", async || {
        let rollups = cluster.list(ROLLUPS).await?;
        ensure!(rollups.iter().all(|rollup| rollup["status"]["decidedBy"]["policy"] == "p"));
        let following = rollups
            .iter()
            .filter(|rollup| rollup["status"]["decidedBy"]["plugin"] == "builtin:union");
        let names: BTreeSet<_> =
            following.map(|rollup| rollup["metadata"]["name"].to_string()).collect();
        ensure!(names.len() == count, "they are {names:?}");
        Ok(names)
    })
    .await
}

async fn counted(cluster: &Cluster, count: &str) -> Result<Value> {
    let has_all =
        |policy: &Value| policy["status"]["candidate"][count].as_u64() >= Some(SUBJECTS as u64);
    Ok(cluster.wait_for(POLICIES, "p", has_all).await?["status"]["candidate"].take())
}

#[tokio::test]
async fn a_candidate_is_compared_then_followed_by_a_stable_share_and_its_faults_harm_nobody()
-> Result<()> {
    let cluster = Cluster::start().await?;
    let host = cluster.host().await?;
    let candidate = async |candidate: Value| {
        cluster.edit(POLICIES, "p", json!({"candidate": candidate})).await?;
        cluster.wait_for_reason(POLICIES, "p", "Active").await
    };
    cluster
        .create_policy("p", json!({"decision": "conditions", "plugin": "builtin:first-failing"}))
        .await?;
    let source = json!({"name": "Gone", "apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "objectName": "gone"});
    for number in 0..SUBJECTS {
        cluster
            .create_ours(
                ROLLUPS,
                "StatusRollup",
                &format!("r{number}"),
                json!({"sources": [source]}),
            )
            .await?;
    }
    followers(&cluster, 0).await?;

    candidate(json!({"plugin": "builtin:first-failing"})).await?;
    let same = counted(&cluster, "agreed").await?;
    assert_eq!((&same["diverged"], &same["examples"]), (&json!(0), &json!([])));

    candidate(json!({"plugin": "builtin:union", "settings": {"inertiaSeconds": 100_000}})).await?;
    let other = counted(&cluster, "diverged").await?;
    assert_eq!(
        (&other["agreed"], other["examples"].as_array().map(Vec::len)),
        (&json!(0), Some(5))
    );
    assert_mentions(&other["examples"][0]["subject"].to_string(), "StatusRollup r");
    assert_mentions(&cluster.trimtab(&["status"]).await?.stdout, "candidate: 0 agreed");
    followers(&cluster, 0).await?;

    candidate(json!({"percent": 25})).await?;
    let few = followers(&cluster, 6).await?;
    candidate(json!({"percent": 60})).await?;
    let more = followers(&cluster, 9).await?;
    assert!(more.is_superset(&few));

    candidate(json!({"percent": 100, "limits": {"fuel": 1}})).await?;
    assert_mentions(
        &counted(&cluster, "faults").await?["examples"][0]["candidate"].to_string(),
        "OutOfFuel",
    );
    followers(&cluster, 0).await?;
    assert!(!host.http_get("/metrics")?.contains("trimtab_faults_total{"));

    candidate(json!({"plugin": "builtin:oldest-first"})).await?;
    cluster
        .wait_for(POLICIES, "p", |p| condition(p, "CandidateReady")["reason"] == "WrongDecision")
        .await?;
    assert_mentions(&cluster.trimtab(&["policy", "promote", "p"]).await?.stderr, "is not loaded");
    candidate(Value::Null).await?;
    cluster
        .wait_for(POLICIES, "p", |p| {
            p["status"]["candidate"].is_null() && condition(p, "CandidateReady").is_null()
        })
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_promotion_candidate_is_only_ever_a_shadow_and_never_waited_for() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(3).await?;
    let _host = cluster.host().await?;
    cluster.write_plugin("unruly.wasm", trimtab_harness::test_plugin("unruly"))?;
    let limits = json!({"timeout": "1m", "fuel": 1_u64 << 60});
    let candidate = json!({"plugin": "file:unruly.wasm", "settings": {"mode": "spin"}, "limits": limits, "percent": 100});
    cluster.create_policy("p", json!({"decision": "promotion", "plugin": "builtin:oldest-first", "candidate": candidate})).await?;
    cluster
        .wait_for(POLICIES, "p", |p| condition(p, "CandidateReady")["reason"] == "Shadow")
        .await?;

    widgets.migrate("a", json!({})).await?;
    assert_eq!(
        cluster.ended("a", "Succeeded").await?["status"]["decidedBy"]["plugin"],
        "builtin:oldest-first"
    );
    assert_eq!(
        cluster.get(POLICIES, "p").await?["status"]["candidate"]["faults"],
        0,
        "it was waited for"
    );
    Ok(())
}
