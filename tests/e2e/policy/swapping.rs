//! Revisions swap under a running host, and a bad one never displaces a good one.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_engine::{Digest, builtin};
use trimtab_harness::{
    MIGRATIONS, POLICIES, condition, faulty_link::FaultyLink, test_plugin, until,
};

use crate::fixture::{Cluster, HOST_CONFIG_MAPS, assert_mentions, message, trimtab};

/// The same plugin under another digest: a custom section is appended.
fn variant(bytes: &[u8], mark: u8) -> Vec<u8> {
    [bytes, &[0, 3, 1, b'x', mark]].concat()
}

async fn decided_by(cluster: &Cluster, bytes: &[u8]) -> Result<Value> {
    let digest = Digest::of(bytes).to_string();
    cluster.wait_for(MIGRATIONS, "m", |m| m["status"]["decidedBy"]["digest"] == digest).await?;
    cluster
        .wait_for(POLICIES, "unruly", |policy| policy["status"]["active"]["digest"] == digest)
        .await
}

async fn kept_copies(cluster: &Cluster, plugins: &[&[u8]]) -> Result<()> {
    let mut wanted: Vec<_> =
        plugins.iter().map(|bytes| format!("trimtab-plugin-{}", Digest::of(bytes).hex())).collect();
    wanted.sort();
    until("the copies to be just those in use", async || {
        let all = cluster.list(HOST_CONFIG_MAPS).await?;
        let immutable = all.iter().filter(|copy| copy["immutable"] == true);
        let names: Vec<_> =
            immutable.filter_map(|copy| copy["metadata"]["name"].as_str()).collect();
        anyhow::ensure!(names == wanted, "{names:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn editing_the_policy_the_file_or_the_config_map_swaps_the_plugin() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(1).await?;
    let host = cluster.host().await?;
    let [first, second, third, fourth] =
        [1, 2, 3, 4].map(|mark| variant(test_plugin("unruly"), mark));
    cluster.unruly_policy("echo", json!({})).await?;
    widgets.migrate("m", json!({})).await?;
    decided_by(&cluster, test_plugin("unruly")).await?;

    cluster.write_plugin("unruly.wasm", &first)?;
    decided_by(&cluster, &first).await?;
    std::fs::write(cluster.plugin_dir().join("unruly.wasm"), &second)?;
    decided_by(&cluster, &second).await?;

    cluster.edit(POLICIES, "unruly", json!({"plugin": "configmap:source/plugin.wasm"})).await?;
    cluster.wait_for_reason(POLICIES, "unruly", "PluginUnavailable").await?;
    cluster.put_plugin_config_map("source", &third).await?;
    decided_by(&cluster, &third).await?;
    cluster.put_plugin_config_map("source", &fourth).await?;
    let policy = decided_by(&cluster, &fourth).await?;
    assert_eq!(policy["status"]["previous"]["digest"], Digest::of(&third).to_string());
    kept_copies(&cluster, &[&third, &fourth]).await?;

    std::fs::write(cluster.path("request.json"), r#"{"context": {"settings": {"mode": "echo"}}}"#)?;
    let eval = [
        "eval",
        "promotion",
        "--plugin",
        "configmap:source/plugin.wasm",
        "--input",
        "request.json",
    ];
    assert_mentions(&cluster.run(trimtab(), &eval)?, "Echo");

    cluster
        .edit(POLICIES, "unruly", json!({"plugin": "builtin:oldest-first", "settings": null}))
        .await?;
    cluster.ended("m", "Succeeded").await?;
    cluster.delete(POLICIES, "unruly").await?;
    kept_copies(&cluster, &[]).await?;
    host.ensure_running()
}

#[tokio::test]
async fn a_bad_revision_leaves_the_last_good_one_active_across_restarts() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(1).await?;
    let mut host = cluster.host().await?;
    let good = test_plugin("unruly");
    cluster.unruly_policy("echo", json!({})).await?;
    let active =
        cluster.wait_for_reason(POLICIES, "unruly", "Active").await?["status"]["active"].take();
    std::fs::write(cluster.path("outside.wasm"), good)?;
    std::os::unix::fs::symlink("../outside.wasm", cluster.plugin_dir().join("link.wasm"))?;
    let outside = format!("file:{}", cluster.path("outside.wasm").display());
    let importer = wat::parse_str(r#"(module (import "env" "launch" (func)))"#)?;

    let revisions: [(&[u8], Value, &str, &str); 10] = [
        (&good[..good.len() / 2], json!({}), "InvalidPlugin", "truncated"),
        (b"#!/bin/sh", json!({}), "InvalidPlugin", "not WebAssembly"),
        (
            builtin::bytes("fixed-steps")?,
            json!({}),
            "WrongDecision",
            "batch decision, not promotion",
        ),
        (&importer, json!({}), "UnknownImport", "env::launch"),
        (b"", json!({"plugin": "file:../outside.wasm"}), "PathOutsidePluginDir", "../outside.wasm"),
        (b"", json!({"plugin": "file:link.wasm"}), "PathOutsidePluginDir", "link.wasm"),
        (b"", json!({"plugin": outside}), "PathOutsidePluginDir", "outside.wasm"),
        (b"", json!({"plugin": "builtin:nonesuch"}), "PluginUnavailable", "oldest-first"),
        (b"", json!({"plugin": "builtin:oldest-first"}), "InvalidSettings", "mode"),
        (
            b"",
            json!({"settings": null, "limits": {"memory": "9Gi"}}),
            "InvalidLimits",
            "limits.memory",
        ),
    ];
    for (index, (bytes, edit, reason, words)) in revisions.into_iter().enumerate() {
        cluster.write_plugin("unruly.wasm", bytes)?;
        cluster.edit(POLICIES, "unruly", edit).await?;
        cluster
            .wait_for(POLICIES, "unruly", |policy| {
                message(policy).contains(words) && condition(policy, "Ready")["reason"] == reason
            })
            .await?;
        for round in ["before", "after"] {
            let name = format!("{round}-restart-{index}");
            widgets.migrate(&name, json!({})).await?;
            let migration = cluster.wait_for_reason(MIGRATIONS, &name, "Echo").await?;
            assert_eq!(migration["status"]["decidedBy"]["digest"], active["digest"]);
            if round == "before" {
                drop(host);
                host = cluster.host().await?;
            }
        }
        let policy = cluster.wait_for_reason(POLICIES, "unruly", reason).await?;
        assert_eq!(
            (&policy["status"]["active"], &condition(&policy, "Ready")["status"]),
            (&active, &json!("False"))
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_deleted_copy_is_put_back_and_a_forged_one_holds_the_subjects() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(1).await?;
    let host = cluster.host().await?;
    cluster.unruly_policy("echo", json!({})).await?;
    cluster.wait_for_reason(POLICIES, "unruly", "Active").await?;
    let copy = format!("trimtab-plugin-{}", Digest::of(test_plugin("unruly")).hex());
    cluster.delete(HOST_CONFIG_MAPS, &copy).await?;
    kept_copies(&cluster, &[test_plugin("unruly")]).await?;
    drop(host);

    cluster.delete(HOST_CONFIG_MAPS, &copy).await?;
    cluster.put_plugin_config_map(&copy, &variant(test_plugin("unruly"), 1)).await?;
    cluster.write_plugin("unruly.wasm", b"")?;
    let _host = cluster.host().await?;
    widgets.migrate("m", json!({})).await?;
    assert_mentions(
        message(&cluster.wait_for_reason(MIGRATIONS, "m", "PolicyNotLoaded").await?),
        "no copy of sha256:",
    );

    cluster.write_plugin("unruly.wasm", test_plugin("unruly"))?;
    decided_by(&cluster, test_plugin("unruly")).await?;
    kept_copies(&cluster, &[test_plugin("unruly")]).await
}

#[tokio::test]
async fn a_copy_is_put_back_even_if_the_watch_never_showed_it() -> Result<()> {
    let (cluster, link) = (Cluster::start().await?, FaultyLink::default());
    cluster.write_kubeconfig_through(&link).await?;
    link.stall_watches_of("configmaps");
    let _host = cluster.host_with(&["--kubeconfig", "faulty"]).await?;
    cluster.let_the_host_work("first").await?;
    // A new file would be read a second time, and that would put the copy back too.
    cluster.put_plugin_config_map("source", test_plugin("unruly")).await?;
    let spec = json!({"decision": "promotion", "plugin": "configmap:source/plugin.wasm", "settings": {"mode": "echo"}});
    cluster.create_policy("unruly", spec).await?;
    cluster.wait_for_reason(POLICIES, "unruly", "Active").await?;

    let copy = format!("trimtab-plugin-{}", Digest::of(test_plugin("unruly")).hex());
    cluster.delete(HOST_CONFIG_MAPS, &copy).await?;
    kept_copies(&cluster, &[test_plugin("unruly")]).await
}

#[tokio::test]
async fn a_restart_with_nothing_changed_writes_nothing() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(1).await?;
    let host = cluster.host().await?;
    widgets.migrate("done", json!({})).await?;
    cluster
        .wait_for(MIGRATIONS, "done", |m| {
            m["status"]["phase"] == "Succeeded" && m["metadata"]["finalizers"].is_null()
        })
        .await?;
    cluster.unruly_policy("echo", json!({})).await?;
    widgets.migrate("m", json!({})).await?;
    decided_by(&cluster, test_plugin("unruly")).await?;
    drop(host);
    let writes = async || cluster.writes_to(&["decisionpolicies", "storagemigrations"]).await;

    let before = writes().await?;
    let _host = cluster.host().await?;
    widgets.migrate("newcomer", json!({})).await?;
    cluster.wait_for_reason(MIGRATIONS, "newcomer", "Echo").await?;
    assert_eq!(writes().await? - before, 2.0, "creating the newcomer, and its status");
    Ok(())
}
