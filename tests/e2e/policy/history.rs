use anyhow::{Result, ensure};
use serde_json::{Value, json};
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
    let explained = until("the fault to be journalled", async || {
        let text = explain("storagemigration/m")?;
        ensure!(text.contains("\npast:"), "{text}");
        Ok(text)
    })
    .await?;
    let (now, fault) = explained.split_once("\npast:").unwrap_or_default();
    assert_mentions(now, "StorageMigration m is not Ready");
    assert_mentions(now, "Trap: ");
    for words in [
        "StorageMigration m: holds",
        "the policy unruly, file:unruly.wasm (sha256:",
        "Trap",
        "the unthinkable happened",
    ] {
        assert_mentions(fault, words);
    }
    for words in
        ["BatchRollout default/db", "the default, builtin:fixed-steps", "1, 4", "AsPlanned"]
    {
        let explained = explain("BatchRollout/db")?;
        assert_mentions(explained.split_once("\npast:").unwrap_or_default().1, words);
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
            "StorageMigration m no Trap file:unruly.wasm",
            "CustomResourceDefinition widgets.example.test no NeedsMigration it"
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

#[tokio::test]
async fn guards_are_explained_and_replayed_apart_from_the_deciding_policy() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (_kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    let state = host.state_dir().to_string_lossy();
    cluster.grant("get list watch", "configmaps").await?;
    let config_maps = "/api/v1/namespaces/default/configmaps";
    cluster.create(config_maps, &json!({"metadata": {"name": "freeze"}})).await?;
    cluster.write_plugin("team.wasm", builtin::bytes("fixed-steps")?)?;
    let freeze =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "freeze"});
    let guard = json!({"mode": "Guard", "plugin": "builtin:cautious-canary",
        "settings": {"soakSeconds": 0}, "references": {"freeze": freeze}});
    for (name, mut spec) in [
        ("team", json!({"plugin": "file:team.wasm", "priority": 1})),
        ("old", json!({"plugin": "builtin:fixed-steps"})),
        ("freeze", guard),
    ] {
        spec["decision"] = "batch".into();
        cluster.create_policy(name, spec).await?;
        cluster.wait_for_reason(POLICIES, name, "Active").await?;
    }
    let db = Set { plane: &cluster, name: "db" }.govern(2, json!({}), json!({})).await?;
    db.set_image("v2").await?;
    db.reaches("Frozen").await?;

    let explained = async |outcome: &str| {
        until(outcome, async || {
            let text = cluster.run(trimtab(), &["explain", "rollout/db", "--state-dir", &state])?;
            let (_, past) = text.split_once("\npast:").unwrap_or_default();
            let text = past.split_whitespace().collect::<Vec<_>>().join(" ");
            ensure!(text.contains(&format!("outcome: {outcome} decided:")), "{text}");
            Ok(text)
        })
        .await
    };
    let held = explained("wait, because of the guard freeze").await?;
    for words in ["by the policy team, file:team.wasm", "outranked: old", "guard: freeze: wait"] {
        assert_mentions(&held, words);
    }
    assert_mentions(
        &cluster.succeeds("rollout status db").await?,
        "\nguard freeze: wait  Frozen: ",
    );

    // A guard that is not loaded leaves no record, so only the live status tells why it holds.
    let broken = json!({"decision": "batch", "mode": "Guard", "plugin": "file:missing.wasm"});
    cluster.create_policy("broken", broken).await?;
    let stalled = explained("holds, because of the guard broken").await?;
    assert_mentions(&stalled, "guard: broken: unanswered live status: PolicyNotLoaded");
    cluster.delete(POLICIES, "broken").await?;
    cluster.delete(config_maps, "freeze").await?;
    assert_mentions(&cluster.trimtab(&["rollout", "watch", "db"]).await?.stderr, "guard freeze: ");
    explained("proceed").await?;

    let exported = cluster.succeeds(&format!("journal --state-dir {state}")).await?;
    std::fs::write(cluster.path("journal.jsonl"), &exported)?;
    let (mut of_guard, all) = (0, exported.lines().count());
    for line in exported.lines() {
        let record: Value = serde_json::from_str(line)?;
        assert_eq!(record["mode"] == "Guard", record["policy"] == "freeze", "{line}");
        of_guard += usize::from(record["mode"] == "Guard");
    }
    let replay = async |flags: &str| {
        let line = format!("replay journal.jsonl {flags}");
        cluster.trimtab(&line.split_whitespace().collect::<Vec<_>>()).await
    };
    for (flags, count, note) in [
        ("", all, ""),
        (
            "--plugin builtin:fixed-steps",
            all - of_guard,
            "leaving out the records of the guard freeze",
        ),
        (
            "--plugin builtin:cautious-canary",
            of_guard,
            "leaving out the records of the policy team",
        ),
    ] {
        let ran = replay(flags).await?;
        assert_eq!(ran.stdout, format!("0 of {count} answers change\n"), "{}", ran.stderr);
        assert_mentions(&ran.stderr, note);
    }
    let longer = replay(r#"--policy freeze --settings {"soakSeconds":3600}"#).await?;
    assert_eq!(longer.status, Some(1), "{}", longer.stderr);
    assert_mentions(&longer.stdout, "BatchRollout default/db, guard freeze\n  - gate: proceed\n");
    let mixed = replay("--settings {}").await?;
    assert_eq!(mixed.status, Some(2));
    assert_mentions(&mixed.stderr, "choose one with --policy");
    Ok(())
}
