use std::{fs, net::TcpListener, process::Command};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trimtab_engine::{Digest, builtin};
use trimtab_harness::{
    POLICIES,
    registry::{HOSTED_REPOSITORY, PASSWORD, Registry, USER},
};

use crate::fixture::{Cluster, Ran, assert_mentions, message, trimtab};

fn plugin(registry: &Registry, line: &str) -> Result<Ran> {
    let mut command = Command::new(trimtab());
    command.env_clear().env("HOME", registry.folder.path()).current_dir(&registry.folder);
    if registry.path("ca.pem").exists() {
        command.env("SSL_CERT_FILE", "ca.pem");
    }
    command
        .arg("plugin")
        .args(line.replace("REGISTRY", &registry.address).split(' '))
        .output()?
        .try_into()
}

#[tokio::test]
async fn artifacts_move_both_ways_with_oras_under_docker_s_login() -> Result<()> {
    let registry = Registry::start(true).await?;
    let refused = plugin(&registry, "push builtin:union oci://REGISTRY/team/ours:1")?;
    assert_eq!(refused.status, Some(1));
    assert_mentions(&refused.stderr, "wants a login");

    registry.run(&format!("oras login --plain-http REGISTRY -u {USER} -p {PASSWORD}"))?;
    let pushed = plugin(&registry, "push builtin:union oci://REGISTRY/team/ours:1")?;
    let digest = registry.run("oras resolve --plain-http REGISTRY/team/ours:1")?;
    assert!(pushed.stdout.ends_with(&format!("/team/ours:1@{digest}\n")), "{}", pushed.stderr);
    registry.run("oras pull --plain-http REGISTRY/team/ours:1")?;
    assert!(fs::read(registry.path("plugin.wasm"))? == builtin::bytes("union")?);
    let manifest: Value = serde_json::from_str(
        &registry.run("oras manifest fetch --plain-http REGISTRY/team/ours:1")?,
    )?;
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");

    registry.push("theirs:1", builtin::bytes("fixed-steps")?)?;
    assert_eq!(plugin(&registry, "pull oci://REGISTRY/theirs:1 -o got")?.status, Some(0));
    assert!(fs::read(registry.path("got"))? == builtin::bytes("fixed-steps")?);

    registry.run("oras push --plain-http REGISTRY/text:1 config.json")?;
    registry.push("huge:1", &vec![0; (64 << 20) + 1])?;
    for (name, words) in [
        ("text:1", "application/wasm"),
        ("huge:1", "larger than 64 MiB"),
        ("theirs:2", "does not have it"),
    ] {
        assert_mentions(&plugin(&registry, &format!("pull oci://REGISTRY/{name}"))?.stderr, words);
    }
    Ok(())
}

// The token service answers while a command blocks this thread.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_hosted_registry_is_reached_by_https_with_tokens() -> Result<()> {
    let registry = Registry::start_hosted().await?;
    let address = registry.address_as_if_remote();
    let artifact = format!("oci://{address}/{HOSTED_REPOSITORY}:1");
    let (push, pull) = (format!("push builtin:union {artifact}"), format!("pull {artifact}"));
    assert_mentions(&plugin(&registry, &push)?.stderr, "wants a login");

    let login = BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"));
    fs::create_dir(registry.path(".docker"))?;
    fs::write(
        registry.path(".docker/config.json"),
        json!({"auths": {&address: {"auth": login}}}).to_string(),
    )?;
    let pushed = plugin(&registry, &push)?;
    assert_eq!(pushed.status, Some(0), "{}", pushed.stderr);

    fs::remove_file(registry.path(".docker/config.json"))?;
    let pulled = plugin(&registry, &pull)?;
    assert_eq!(pulled.status, Some(0), "{}", pulled.stderr);
    assert!(fs::read(registry.path("plugin.wasm"))? == builtin::bytes("union")?);
    let private = plugin(&registry, &format!("pull oci://{address}/team/private:1"))?;
    assert_mentions(&private.stderr, "wants a login");

    let stranger = Registry::start_hosted().await?;
    fs::copy(stranger.path("ca.pem"), registry.path("ca.pem"))?;
    assert_mentions(&plugin(&registry, &pull)?.stderr, "certificate");
    Ok(())
}

#[tokio::test]
async fn plain_http_needs_the_flag_and_a_silent_registry_is_given_up() -> Result<()> {
    let registry = Registry::start(false).await?;
    registry.push("plain:1", builtin::bytes("union")?)?;
    let address = registry.address_as_if_remote();
    let pull = format!("pull oci://{address}/plain:1");
    assert_mentions(&plugin(&registry, &pull)?.stderr, "--insecure-registry");
    let allowed = plugin(&registry, &format!("{pull} --insecure-registry {address}"))?;
    assert_eq!(allowed.status, Some(0), "{}", allowed.stderr);

    let silent = TcpListener::bind("127.0.0.1:0")?;
    let waited = plugin(&registry, &format!("pull oci://{}/plain:1", silent.local_addr()?))?;
    assert_mentions(&waited.stderr, "timed out");
    Ok(())
}

#[tokio::test]
async fn only_an_unaltered_artifact_signed_with_the_key_is_loaded() -> Result<()> {
    let (cluster, registry) = (Cluster::start().await?, Registry::start(false).await?);
    let _host = cluster.host().await?;
    let (key, _) = (registry.make_key("ours")?, registry.make_key("theirs")?);
    let (good, other) = (builtin::bytes("fixed-steps")?, builtin::bytes("cautious-canary")?);
    cluster.create_policy("p", json!({"decision": "batch", "plugin": "builtin:fixed-steps", "verify": {"publicKey": key}})).await?;
    let gives = async |reference: &str, reason: &str, words: &str| {
        cluster.edit(POLICIES, "p", json!({"plugin": reference})).await?;
        let policy = cluster.wait_for_reason(POLICIES, "p", reason).await?;
        assert_mentions(message(&policy), words);
        assert_eq!(policy["status"]["active"]["digest"], Digest::of(good).to_string());
        anyhow::Ok(())
    };

    for (layout, as_bundle) in [("three", true), ("two", false)] {
        let signed = registry.push(&format!("{layout}:good"), good)?;
        registry.sign(&format!("{layout}:good"), "theirs", as_bundle)?;
        registry.sign(&format!("{layout}:good"), "ours", as_bundle)?;
        gives(&signed, "Active", &signed).await?;

        gives(
            &registry.push(&format!("{layout}:unsigned"), other)?,
            "SignatureInvalid",
            "no cosign signature",
        )
        .await?;
        let wrong = registry.push(&format!("{layout}-wrong:1"), other)?;
        registry.sign(&format!("{layout}-wrong:1"), "theirs", as_bundle)?;
        gives(&wrong, "SignatureInvalid", "with this key").await?;

        // A true signature, of something else.
        let stolen = registry.push(&format!("{layout}:stolen"), other)?;
        let place = |tag| {
            let digest =
                registry.run(&format!("oras resolve --plain-http REGISTRY/{layout}:{tag}"))?;
            anyhow::Ok(digest.replace(':', "-") + if as_bundle { "" } else { ".sig" })
        };
        registry.run(&format!(
            "oras tag --plain-http REGISTRY/{layout}:{} {}",
            place("good")?,
            place("stolen")?
        ))?;
        gives(&stolen, "SignatureInvalid", "with this key").await?;
    }

    let altered = registry.push("altered:1", other)?;
    registry.sign("altered:1", "ours", true)?;
    assert_eq!(plugin(&registry, "pull oci://REGISTRY/altered:1 --key ours.pub")?.status, Some(0));
    assert_eq!(
        plugin(&registry, "pull oci://REGISTRY/altered:1 --key theirs.pub")?.status,
        Some(1)
    );
    let reversed: Vec<_> = other.iter().rev().copied().collect();
    fs::write(registry.blob_file(Digest::of(other).hex()), reversed)?;
    gives(&altered, "DigestMismatch", "altered").await?;

    cluster.write_plugin("local.wasm", other)?;
    gives("file:local.wasm", "SignatureInvalid", "only a plugin in a registry").await
}

#[tokio::test]
async fn a_tag_is_pinned_until_the_spec_changes_and_an_outage_unloads_nothing() -> Result<()> {
    let (cluster, mut registry) = (Cluster::start().await?, Registry::start(true).await?);
    let host = cluster.host().await?;
    let (first, second) = (builtin::bytes("fixed-steps")?, builtin::bytes("cautious-canary")?);
    let has = async |reason, bytes| {
        let policy = cluster.wait_for_reason(POLICIES, "p", reason).await?;
        assert_eq!(policy["status"]["active"]["digest"], Digest::of(bytes).to_string());
        anyhow::Ok(policy)
    };
    // An edit that re-resolves nothing, and shows when the host has looked.
    let nudge = async |percent| {
        cluster
            .edit(
                POLICIES,
                "p",
                json!({"candidate": {"plugin": "builtin:fixed-steps", "percent": percent}}),
            )
            .await
    };
    registry.run(&format!("oras login --plain-http REGISTRY -u {USER} -p {PASSWORD}"))?;
    let reference = registry.push("moving:1", first)?;
    cluster.create_policy("p", json!({"decision": "batch", "plugin": reference})).await?;
    assert_mentions(
        message(&cluster.wait_for_reason(POLICIES, "p", "PluginUnavailable").await?),
        "wants a login",
    );

    cluster.ensure_host_namespace().await?;
    let server = &registry.address;
    let create = format!(
        "-n trimtab-system create secret docker-registry login --docker-server {server} --docker-username {USER} --docker-password {PASSWORD}"
    );
    cluster.kubectl(&create.split(' ').collect::<Vec<_>>())?;
    cluster.edit(POLICIES, "p", json!({"pullSecret": "login"})).await?;
    assert_eq!(
        has("Active", first).await?["status"]["pin"]["manifest"],
        registry.run("oras resolve --plain-http REGISTRY/moving:1")?
    );

    registry.push("moving:1", second)?;
    drop(host);
    let host = cluster.host().await?;
    nudge(1).await?;
    has("Active", first).await?;
    cluster.edit(POLICIES, "p", json!({"priority": 1})).await?;
    has("Active", second).await?;
    assert_mentions(
        &cluster.succeeds("policy rollback p --dry-run -o yaml").await?,
        "moving:1@sha256:",
    );

    registry.push("moving:1", first)?;
    std::fs::create_dir(cluster.path(".docker"))?;
    std::fs::copy(registry.path(".docker/config.json"), cluster.path(".docker/config.json"))?;
    assert_mentions(
        &cluster.succeeds(&format!("policy apply p --plugin {reference}")).await?,
        Digest::of(first).hex(),
    );
    cluster.succeeds("policy rollback p").await?;

    registry.stop();
    drop(host);
    let host = cluster.host().await?;
    nudge(2).await?;
    has("Active", second).await?;
    cluster.edit(POLICIES, "p", json!({"priority": 2})).await?;
    assert_mentions(message(&has("PluginUnavailable", second).await?), "stays active");
    assert!(!host.log().contains(&format!(":{PASSWORD}")));
    Ok(())
}
