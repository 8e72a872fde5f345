//! Under `verify`, an unsigned plugin has no way back: not by probation, a restart or an outage.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_engine::{Digest, builtin};
use trimtab_harness::{
    MIGRATIONS, POLICIES, condition, registry::Registry, test_plugin, until, widgets::Widgets,
};

use crate::fixture::{Cluster, assert_mentions, message};

/// Pushes `unruly`, and returns a spec under which it is signed and always faults.
fn signed_and_faulty(registry: &Registry, key: &str) -> Result<Value> {
    let plugin = registry.push("unruly:1", test_plugin("unruly"))?;
    registry.sign("unruly:1", "ours", true)?;
    Ok(json!({"plugin": plugin, "settings": {"mode": "panic"}, "verify": {"publicKey": key}}))
}

/// Each new migration is another question for the plugin.
async fn ask_three_times(widgets: Widgets<'_>) -> Result<()> {
    for name in ["a", "b", "c"] {
        widgets.migrate(name, json!({})).await?;
        widgets.plane.wait_for(MIGRATIONS, name, |m| m["status"]["decidedBy"].is_object()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn probation_brings_a_plugin_back_only_once_it_is_signed() -> Result<()> {
    let (cluster, registry) = (Cluster::start().await?, Registry::start(false).await?);
    let (widgets, host) = (cluster.widgets(1).await?, cluster.host().await?);
    let (key, old) = (registry.make_key("ours")?, builtin::bytes("oldest-first")?);
    let unsigned = registry.push("old:1", old)?;
    cluster.create_policy("p", json!({"decision": "promotion", "plugin": unsigned})).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    cluster.edit(POLICIES, "p", signed_and_faulty(&registry, &key)?).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;

    ask_three_times(widgets).await?;
    until("probation to end", async || {
        ensure!(["rolling back", "cannot roll back"].iter().any(|said| host.log().contains(said)));
        Ok(())
    })
    .await?;
    assert_mentions(&host.log(), "no cosign signature");
    let active = cluster.get(POLICIES, "p").await?["status"]["active"]["digest"].take();
    assert_eq!(active, Digest::of(test_plugin("unruly")).to_string());

    registry.sign("old:1", "ours", true)?;
    let policy = cluster.wait_for_reason(POLICIES, "p", "RolledBack").await?;
    assert_eq!(policy["status"]["active"]["digest"], Digest::of(old).to_string());
    Ok(())
}

#[tokio::test]
async fn a_signed_plugin_comes_back_while_the_registry_is_down() -> Result<()> {
    let (cluster, mut registry) = (Cluster::start().await?, Registry::start(false).await?);
    let (widgets, host) = (cluster.widgets(1).await?, cluster.host().await?);
    let (key, old) = (registry.make_key("ours")?, builtin::bytes("oldest-first")?);
    let signed = registry.push("old:1", old)?;
    registry.sign("old:1", "ours", true)?;
    let spec = json!({"decision": "promotion", "plugin": signed, "verify": {"publicKey": key}});
    cluster.create_policy("p", spec).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    cluster.edit(POLICIES, "p", signed_and_faulty(&registry, &key)?).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;

    registry.stop();
    drop(host);
    let host = cluster.host().await?;
    ask_three_times(widgets).await?;
    cluster.wait_for_reason(POLICIES, "p", "RolledBack").await?;

    drop(host);
    cluster.edit(POLICIES, "p", json!({"priority": 1})).await?;
    let _host = cluster.host().await?;
    let policy = cluster.wait_for_reason(POLICIES, "p", "PluginUnavailable").await?;
    assert_mentions(message(&policy), &format!("({}) stays active", Digest::of(old)));
    assert_eq!(condition(&policy, "Verified")["status"], "True");
    Ok(())
}

#[tokio::test]
async fn a_restart_restores_no_unsigned_plugin() -> Result<()> {
    let (cluster, registry) = (Cluster::start().await?, Registry::start(false).await?);
    let (widgets, host) = (cluster.widgets(1).await?, cluster.host().await?);
    cluster.unruly_policy("echo", json!({})).await?;
    cluster.wait_for_reason(POLICIES, "unruly", "Active").await?;
    let verify = json!({"verify": {"publicKey": registry.make_key("ours")?}});
    cluster.edit(POLICIES, "unruly", verify).await?;
    let before = cluster.wait_for_reason(POLICIES, "unruly", "SignatureInvalid").await?;
    assert_mentions(message(&before), "stays active");

    drop(host);
    let _host = cluster.host().await?;
    widgets.migrate("m", json!({})).await?;
    let held = cluster.wait_for(MIGRATIONS, "m", |m| !message(m).is_empty()).await?;
    assert_eq!(condition(&held, "Ready")["reason"], "PolicyNotLoaded");
    assert_eq!(condition(&before, "Verified")["reason"], "NotVerified");
    Ok(())
}

#[tokio::test]
async fn an_outage_keeps_no_unsigned_candidate() -> Result<()> {
    let (cluster, mut registry) = (Cluster::start().await?, Registry::start(false).await?);
    let _host = cluster.host().await?;
    let unsigned = registry.push("new:1", builtin::bytes("cautious-canary")?)?;
    let candidate = json!({"plugin": unsigned, "percent": 100});
    let spec =
        json!({"decision": "batch", "plugin": "builtin:fixed-steps", "candidate": candidate});
    cluster.create_policy("p", spec).await?;
    let verdict = async || {
        let is_current = |policy: &Value| {
            condition(policy, "CandidateReady")["observedGeneration"]
                == policy["metadata"]["generation"]
        };
        let policy = cluster.wait_for(POLICIES, "p", is_current).await?;
        anyhow::Ok(condition(&policy, "CandidateReady")["reason"].clone())
    };
    assert_eq!(verdict().await?, "Canary");

    let verify = json!({"verify": {"publicKey": registry.make_key("ours")?}});
    registry.stop();
    cluster.edit(POLICIES, "p", verify).await?;
    assert_eq!(verdict().await?, "PluginUnavailable");
    Ok(())
}
