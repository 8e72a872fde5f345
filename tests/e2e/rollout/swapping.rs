use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_engine::{Digest, builtin};
use trimtab_harness::{POLICIES, Setup, until};

use super::{Site, releases};

const SWAPS: usize = 200;

#[tokio::test]
async fn two_hundred_swaps_during_rollouts_lose_no_decision() -> Result<()> {
    // The watch cache would forget the start of so long a history.
    let mut site =
        Site::start_with(Setup { api_server: &["--watch-cache=false"], ..Setup::default() })
            .await?;
    let host = site.host.take().context("no host")?;
    let plugins = [("fixed-steps", Value::Null), ("cautious-canary", json!({"soakSeconds": 0}))];
    for (name, settings) in &plugins {
        site.write_plugin(name, builtin::bytes(name)?)?;
        // Keeps each compiled, so that the swaps come fast.
        let idle = json!({"decision": "batch", "plugin": format!("file:{name}"), "settings": settings, "priority": -1});
        site.create_policy(name, idle).await?;
    }
    site.create_policy("p", json!({"decision": "batch", "plugin": "builtin:fixed-steps"})).await?;
    site.wait_for_reason(POLICIES, "p", "Active").await?;
    let mut sets = Vec::new();
    for name in ["a", "b"] {
        sets.push((site.set(name).govern(6, json!({}), json!({"numBatches": 6})).await?, 1));
    }

    let history = site.history().await?;
    for (name, settings) in plugins.iter().cycle().take(SWAPS) {
        for (set, version) in &mut sets {
            if set.images().await? == vec![format!("v{version}"); 6].join(" ") {
                *version += 1;
                set.set_image(&format!("v{version}")).await?;
            }
        }
        site.edit(POLICIES, "p", json!({"plugin": format!("file:{name}"), "settings": settings}))
            .await?;
        let policy = site.wait_for_reason(POLICIES, "p", "Active").await?;
        assert_eq!(
            policy["status"]["active"]["digest"],
            Digest::of(builtin::bytes(name)?).to_string()
        );
    }
    for (set, version) in &sets {
        set.reaches("RolledOut").await?;
        assert_eq!(releases(&history, set.name, &format!("v{version}")).await?.last(), Some(&6));
    }

    history
        .replay(|snapshot| {
            for rollout in snapshot.of_kind("BatchRollout") {
                assert_ne!(
                    trimtab_harness::condition(rollout, "Stalled")["status"],
                    "True",
                    "{}",
                    rollout["status"]
                );
            }
        })
        .await?;
    let metrics = host.http_get("/metrics")?;
    assert!(
        metrics.contains(&format!(
            r#"trimtab_swaps_total{{decision="batch",result="activated"}} {}"#,
            SWAPS + 3
        )),
        "{metrics}"
    );
    assert!(!metrics.contains("trimtab_faults_total{"));
    let folder = host.state_dir().display();
    until("the journal to hold both plugins' answers", async || {
        let journal = site.succeeds(&format!("journal --state-dir {folder}")).await?;
        let records: Vec<Value> =
            journal.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        assert!(
            records.iter().all(|record| record["policy"] == "p" && record["answer"].is_object())
        );
        ensure!(plugins.iter().all(|(name, _)| {
            records.iter().any(|record| record["plugin"] == format!("file:{name}"))
        }));
        Ok(())
    })
    .await?;
    host.ensure_running()
}
