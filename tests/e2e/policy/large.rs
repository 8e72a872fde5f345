//! Plugins that need several ConfigMaps, and pruning those of `policy apply`.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};
use serde_json::json;
use trimtab_engine::{Digest, builtin};
use trimtab_harness::{
    POLICIES, condition, costly::padded, kubelet::Kubelet, stateful_set::Set, until,
};

use crate::fixture::{Cluster, HOST_CONFIG_MAPS, assert_mentions, message};

const APPLIED: &str = "trimtab.dev/applied";
const COPIES: &str = "trimtab.dev/plugin-copy";

/// Writes a file of `size` bytes that works like `fixed-steps`, and returns its digest.
fn write_plugin(cluster: &Cluster, name: &str, size: usize) -> Result<Digest> {
    let bytes = padded(builtin::bytes("fixed-steps")?, size);
    fs::write(cluster.path(name), &bytes)?;
    Ok(Digest::of(&bytes))
}

fn labelled(cluster: &Cluster, label: &str) -> Result<BTreeSet<String>> {
    let names =
        cluster.kubectl(&["get", "cm", "-n", "trimtab-system", "-l", label, "-o", "name"])?;
    Ok(names.lines().map(|line| line.replace("configmap/", "")).collect())
}

async fn has_copies(cluster: &Cluster, count: usize) -> Result<()> {
    until("the host's copies", async || {
        let copies = labelled(cluster, COPIES)?;
        anyhow::ensure!(copies.len() == count, "{copies:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_plugin_of_8_mib_is_applied_and_outlasts_every_pod_and_its_own_config_maps() -> Result<()>
{
    let cluster = Cluster::start().await?;
    let (_kubelet, host) = (Kubelet::start(&cluster), cluster.host().await?);
    write_plugin(&cluster, "huge", (8 << 20) + 1)?;
    let refused = cluster.trimtab(&["policy", "apply", "p", "--plugin", "huge"]).await?;
    assert_eq!(refused.status, Some(2));
    assert_mentions(&refused.stderr, "over 8 MiB");

    let digest = write_plugin(&cluster, "large", 8 << 20)?;
    cluster.succeeds("policy apply p --plugin large").await?;
    let policy = cluster.get(POLICIES, "p").await?;
    assert_eq!(condition(&policy, "Retained")["status"], "True");
    let reference = policy["spec"]["plugin"].as_str().context("no plugin")?;
    assert_mentions(&cluster.succeeds(&format!("plugin inspect {reference}")).await?, digest.hex());
    cluster.delete(HOST_CONFIG_MAPS, &format!("trimtab-plugin-{}-part-5", digest.hex())).await?;
    has_copies(&cluster, 9).await?;

    drop(host);
    cluster.kubectl(&["delete", "cm", "-n", "trimtab-system", "-l", APPLIED])?;
    let _host = cluster.host().await?;
    let db = Set { plane: &cluster, name: "db" }.govern(2, json!({}), json!({})).await?;
    db.set_image("v2").await?;
    let decided_by = db.reaches("RolledOut").await?["status"]["decidedBy"].take();
    assert_eq!(decided_by["digest"], digest.to_string());

    // A rollback puts the ConfigMaps back from the host's copy.
    cluster.wait_for_reason(POLICIES, "p", "PluginUnavailable").await?;
    cluster.trimtab(&["policy", "rollback", "p"]).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    cluster.delete(POLICIES, "p").await?;
    has_copies(&cluster, 0).await
}

#[tokio::test]
async fn printed_manifests_of_a_large_plugin_work_offline_and_in_any_order() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    cluster.ensure_host_namespace().await?;
    let digest = write_plugin(&cluster, "large", 3 << 19)?;
    let printed = cluster.succeeds("policy apply p --plugin large --dry-run -o yaml").await?;
    fs::write(cluster.path("all.yaml"), &printed)?;
    fs::write(cluster.path("request.yaml"), "replicas: 3")?;
    cluster.succeeds("eval batch --input request.yaml --policy all.yaml").await?;

    let (first_part, rest) = printed.split_once("\n---\n").context("it is one document")?;
    let apply = |text: &str| {
        fs::write(cluster.path("some.yaml"), text)?;
        cluster.kubectl(&["apply", "--server-side", "-f", "some.yaml"])
    };
    apply(rest)?;
    let waiting = cluster.wait_for_reason(POLICIES, "p", "PluginUnavailable").await?;
    assert_mentions(message(&waiting), "-part-1, which is missing");
    apply(first_part)?;
    let policy = cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    assert_eq!(policy["status"]["active"]["digest"], digest.to_string());
    Ok(())
}

#[tokio::test]
async fn prune_deletes_only_the_policy_s_own_config_maps_that_nothing_names() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host = cluster.host().await?;
    let apply = async |policy: &str, size: usize, flags: &str| {
        let digest = write_plugin(&cluster, "file", size)?;
        cluster.succeeds(&format!("policy apply {policy} --plugin file{flags}")).await?;
        anyhow::Ok(format!("{policy}-{}", digest.short(12)))
    };
    let of_deleted_policy = apply("p-2", 500_000, "").await?;
    cluster.delete(POLICIES, "p-2").await?;
    let borrowed = apply("p", 500_001, "").await?;
    let borrower =
        json!({"decision": "batch", "plugin": format!("configmap:{borrowed}/plugin.wasm")});
    cluster.create_policy("borrower", borrower).await?;
    let in_parts = apply("p", 3 << 19, "").await?;
    let oldest = apply("p", 500_002, "").await?;
    let previous = apply("p", 500_003, "").await?;
    let candidate = apply("p", 500_004, " --candidate").await?;
    cluster.put_plugin_config_map("p-0123456789ab", b"made by hand").await?;

    let before = labelled(&cluster, APPLIED)?;
    write_plugin(&cluster, "file", 500_005)?;
    let dry_run =
        cluster.trimtab(&["policy", "apply", "p", "--plugin=file", "--prune", "--dry-run"]).await?;
    assert_eq!(dry_run.stderr.matches("would prune").count(), 4, "{}", dry_run.stderr);
    assert_mentions(&dry_run.stderr, &format!("{in_parts}-part-2"));
    assert_mentions(&dry_run.stderr, &oldest);
    assert_eq!(labelled(&cluster, APPLIED)?, before);

    let active = apply("p", 500_005, " --prune").await?;
    let kept = [of_deleted_policy, borrowed, previous, candidate, active];
    assert_eq!(labelled(&cluster, APPLIED)?, kept.into());
    cluster.get(HOST_CONFIG_MAPS, "p-0123456789ab").await.map(drop)
}
