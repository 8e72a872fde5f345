//! What must be so before any pod is evicted.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{
    daemon_set::DAEMON_SETS,
    stateful_set::{ROLLOUTS, SETS},
};

use super::Site;
use crate::fixture::{assert_mentions, message};

#[tokio::test]
async fn the_user_declares_on_delete_and_the_chart_grants_evictions() -> Result<()> {
    let site = Site::start().await?;
    site.add_nodes(2).await?;
    let agent = site.agent("agent");
    agent.create_rollout(json!({})).await?;
    agent.reaches("WaitingForDaemonSet").await?;
    agent.create("RollingUpdate").await?;
    assert_mentions(
        message(&agent.reaches("NeedsOnDelete").await?),
        "`updateStrategy: {type: OnDelete}`",
    );
    agent.edit(json!({"updateStrategy": {"type": "OnDelete"}})).await?;
    agent.has_seen_it_work().await?;

    let generation = agent.set_image("v2").await?["metadata"]["generation"].take();
    assert_mentions(message(&agent.reaches("EvictionRefused").await?), "rbac.evictions");
    assert!(agent.nodes_with("v2").await?.is_empty());
    site.grant_evictions().await?;
    agent.reaches("RolledOut").await?;
    assert_eq!(site.get(DAEMON_SETS, "agent").await?["metadata"]["generation"], generation);

    agent.edit(json!({"updateStrategy": {"type": "RollingUpdate"}})).await?;
    assert_mentions(message(&agent.reaches("NeedsOnDelete").await?), "changed back");
    trimtab_harness::until("a warning", async || {
        let events = site.list("/apis/events.k8s.io/v1/namespaces/default/events").await?;
        let warns = |event: &serde_json::Value| {
            event["type"] == "Warning" && event["note"].to_string().contains("changed back")
        };
        anyhow::ensure!(events.iter().any(warns));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_stateful_set_changes_its_method_only_when_both_objects_say_so() -> Result<()> {
    let site = Site::with_nodes(0).await?;
    let db = site.set("db").govern(2, json!({}), json!({"method": "Partition"})).await?;
    db.edit_plan(json!({"method": "Evict"})).await?;
    let refused = db.reaches("NeedsOnDelete").await?;
    // The line that it gives must be one that the API server takes.
    let line = message(&refused).split('`').nth(1).unwrap_or_default();
    site.kubectl(&["patch", "statefulset/db", "--type=merge", "-p", &format!("spec: {{{line}}}")])?;

    db.edit_plan(json!({"method": null})).await?;
    db.set_image("v2").await?;
    assert_mentions(message(&db.reaches("OnDeleteStrategy").await?), "method: Evict");
    assert_eq!(db.images().await?, "v1 v1");
    db.edit_plan(json!({"method": "Evict"})).await?;
    db.reaches("RolledOut").await?;
    assert_eq!(db.images().await?, "v2 v2");

    site.delete(ROLLOUTS, "db").await?;
    site.wait_until_gone(ROLLOUTS, "db").await?;
    assert!(site.get(SETS, "db").await?["metadata"]["annotations"].is_null());
    Ok(())
}

#[tokio::test]
async fn what_cannot_work_is_refused_with_the_reason() -> Result<()> {
    let site = Site::start().await?;
    for (spec, reason) in [
        (json!({"deployment": "web"}), "Deployment is not supported"),
        (json!({}), "exactly one of"),
        (json!({"statefulSet": "a", "daemonSet": "a"}), "exactly one of"),
        (json!({"daemonSet": "a", "method": "Partition"}), "always Evict"),
        (json!({"daemonSet": "a", "onFailure": "Rollback"}), "only a revert of the template"),
        (json!({"statefulSet": "a", "method": "Evict", "onFailure": "Rollback"}), "only a revert"),
    ] {
        let refused = site.create_ours(ROLLOUTS, "BatchRollout", "r", spec).await.unwrap_err();
        assert_mentions(&refused.to_string(), reason);
    }

    site.kubectl(&["create", "deployment", "web", "--image=v1"])?;
    site.set("web").create_rollout(json!({})).await?;
    let rollout = site.set("web").reaches("WaitingForStatefulSet").await?;
    assert_mentions(
        message(&rollout),
        "A Deployment has that name, but that kind is not supported",
    );
    let moved = site.edit(ROLLOUTS, "web", json!({"statefulSet": null, "daemonSet": "web"})).await;
    assert_mentions(&moved.unwrap_err().to_string(), "cannot be changed");
    Ok(())
}
