use anyhow::Result;
use serde_json::json;
use trimtab_decision::{batch::Batch, cases, document::Document};
use trimtab_engine::{Engine, Limits, builtin};
use trimtab_harness::{MIGRATIONS, POLICIES, kubelet::Kubelet, stateful_set::Set, until};

use crate::fixture::{Cluster, assert_mentions, trimtab};

#[tokio::test]
async fn decisions_are_journalled_explained_and_replayed() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (_kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    let state = host.state_dir().to_string_lossy();
    let db = Set { plane: &cluster, name: "db" }
        .govern(4, json!({}), json!({"batches": [{"replicas": 1}, {}]}))
        .await?;
    db.set_image("v2").await?;
    db.reaches("RolledOut").await?;
    cluster.unruly_policy("panic", json!({})).await?;
    cluster.widgets(1).await?.migrate("m", json!({})).await?;

    cluster.wait_for_reason(MIGRATIONS, "m", "Trap").await?;
    cluster.wait_for_reason(POLICIES, "unruly", "Active").await?;

    let explain = |subject| cluster.run(trimtab(), &["explain", subject, "--state-dir", &state]);
    let fault = until("the fault to be journalled", async || explain("storagemigration/m")).await?;
    for words in [
        "StorageMigration m: holds",
        "the policy unruly, file:unruly.wasm (sha256:",
        "Trap",
        "the unthinkable happened",
    ] {
        assert_mentions(&fault, words);
    }
    for words in
        ["BatchRollout default/db", "the default, builtin:fixed-steps", "1, 4", "AsPlanned"]
    {
        assert_mentions(&explain("BatchRollout/db")?, words);
    }
    assert!(explain("batchrollout/other").is_err());

    let status = cluster.run(trimtab(), &["status"])?;
    let lines: Vec<_> = status
        .lines()
        .map(|line| line.split_whitespace().take(5).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        lines[1..],
        [
            "DecisionPolicy unruly yes Active file:unruly.wasm",
            "StorageMigration m no Trap file:unruly.wasm"
        ]
    );

    // With a torn last line, as after a crash.
    let exported = cluster.run(trimtab(), &["journal", "--state-dir", &state])?;
    std::fs::write(cluster.path("journal.jsonl"), format!("{exported}{}", &exported[..50]))?;
    let replay = async |flags: &[&str]| {
        cluster.trimtab(&[&["replay", "journal.jsonl", "--plugin"], flags].concat()).await
    };
    for same in ["builtin:fixed-steps", "plugins/unruly.wasm"] {
        let ran = replay(&[same]).await?;
        assert!(
            ran.status == Some(0) && ran.stdout.starts_with("0 of "),
            "{}{}",
            ran.stdout,
            ran.stderr
        );
        assert_mentions(&ran.stderr, "torn or unreadable: 1");
    }
    let other = replay(&[
        "builtin:cautious-canary",
        "--settings",
        r#"{"soakSeconds": 0}"#,
        "--save-cases",
        "cases.json",
    ])
    .await?;
    assert_eq!(other.status, Some(1));
    assert_mentions(
        &other.stdout,
        "BatchRollout default/db\n  - targets: 1, 4\n  + targets: 1, 2, 4\n",
    );
    assert_eq!(replay(&["builtin:union"]).await?.status, Some(2));

    let saved =
        cases::read::<Batch>(&Document::decode(&std::fs::read(cluster.path("cases.json"))?)?)?;
    let plugin = Engine::new()?.load(builtin::bytes("fixed-steps")?)?;
    assert!(
        saved.len() > 2
            && saved.iter().all(|case| case
                .differences(&plugin.decide::<Batch>(&case.request, &Limits::default()).answer)
                .is_empty())
    );
    Ok(())
}
