//! Hooks, released plugins and `uninstall`, beside evictions.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{
    history::History,
    kubelet::Conduct,
    stateful_set::{PODS, ROLLOUTS},
};

use super::{Site, evictions};
use crate::{
    fixture::{assert_mentions, in_repository},
    rollout::hooks::{JOBS, hooks_run},
};

#[tokio::test]
async fn hooks_are_told_of_the_pods_that_the_order_chose() -> Result<()> {
    let site = Site::with_nodes(0).await?;
    site.order_by(json!({"last": {"statefulset.kubernetes.io/pod-name": "db-2"}})).await?;
    let hooks = site.allow_hooks("db").await?;
    site.kubelet.set("*", "hook", Conduct::Completed);
    let db = site.evicted_set(3, json!({"hooks": hooks})).await?;
    let history = History::start(&site, &[PODS, JOBS]).await?;
    db.set_image("v2").await?;
    db.reaches("RolledOut").await?;
    assert_eq!(
        hooks_run(&history, "db").await?,
        [
            "beforeBatch 0 db-1 db-0",
            "afterBatch 0 db-1 db-0",
            "beforeBatch 1 db-2",
            "afterBatch 1 db-2"
        ]
    );
    Ok(())
}

#[tokio::test]
async fn a_plugin_of_the_first_release_decides_and_uninstall_says_what_is_left() -> Result<()> {
    let mut site = Site::with_nodes(4).await?;
    site.write_plugin("old.wasm", &std::fs::read(in_repository("tests/frozen/batch.wasm"))?)?;
    let policy =
        json!({"decision": "batch", "plugin": "file:old.wasm", "settings": {"soakSeconds": 0}});
    site.create_policy("old", policy).await?;
    let agent = site.agent("agent").govern(json!({})).await?;
    let history = site.history().await?;
    agent.set_image("v2").await?;
    agent.reaches("RolledOut").await?;
    let batches = evictions(&history, "agent").await?.batches;
    assert_eq!(Vec::from_iter(batches.iter().map(|nodes| nodes.len())), [1, 1, 2]);
    drop(history);

    site.host = None;
    let left = site.trimtab(&["uninstall", "--dry-run"]).await?;
    assert_mentions(&left.stdout, "nothing will update its pods");
    site.delete(ROLLOUTS, "agent").await?;
    site.wait_until_gone(ROLLOUTS, "agent").await
}
