use std::{fs, process::Command};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trimtab_engine::{Digest, builtin};
use trimtab_harness::{
    POLICIES,
    binaries::tool,
    pki::ServerIdentity,
    proxy::{FAR_HOST, Proxy},
    registry::{HOSTED_REPOSITORY, IDENTITY_TOKEN, PASSWORD, Registry, USER},
};

use super::{SECRET, finish};
use crate::fixture::{Cluster, Ran, assert_mentions, message, trimtab};

/// Runs `oras`, or else a `trimtab` command, in the registry's folder.
async fn run(registry: &Registry, line: &str, variables: &[(&str, &str)]) -> Result<Ran> {
    let mut command = match line.strip_prefix("oras ") {
        Some(_) => Command::new(tool("oras")?),
        None => Command::new(trimtab()),
    };
    command.env_clear().env("HOME", registry.folder.path()).current_dir(&registry.folder);
    if registry.path("ca.pem").exists() {
        command.env("SSL_CERT_FILE", "ca.pem");
    }
    command.envs(variables.iter().copied()).args(line.trim_start_matches("oras ").split(' '));
    finish(command).await
}

#[tokio::test]
async fn a_registry_is_trusted_by_its_own_certificate() -> Result<()> {
    let registry = Registry::start_hosted_as(ServerIdentity::self_signed()?).await?;
    let proxy = Proxy::start().await?;
    let (address, url) = (registry.address.replace("127.0.0.1", FAR_HOST), proxy.url());
    fs::create_dir(registry.path(".docker"))?;
    let logins = json!({"auths": {&address: {"identitytoken": IDENTITY_TOKEN}}});
    fs::write(registry.path(".docker/config.json"), logins.to_string())?;
    let name = format!("{address}/{HOSTED_REPOSITORY}:1");
    let push = format!("plugin push builtin:union oci://{name}");
    for line in [&push, &format!("oras resolve {name}")] {
        let ran = run(&registry, line, &[("HTTPS_PROXY", &url)]).await?;
        assert_eq!(ran.status, Some(0), "{line}: {}", ran.stderr);
    }
    fs::write(registry.path("ca.pem"), ServerIdentity::self_signed()?.ca_pem)?;
    let ran = run(&registry, &push, &[("HTTPS_PROXY", &url)]).await?;
    assert_mentions(&ran.stderr, "must itself be among the trusted");
    Ok(())
}

#[tokio::test]
async fn a_hosted_registry_takes_an_identity_token_by_proxy_and_may_be_busy() -> Result<()> {
    let (registry, proxy) = (Registry::start_hosted().await?, Proxy::start().await?);
    let (address, url) = (registry.address.replace("127.0.0.1", FAR_HOST), proxy.url());
    let run = async |line: &str| run(&registry, line, &[("HTTPS_PROXY", &url)]).await;
    let succeeds = async |line: &str| {
        let ran = run(line).await?;
        assert_eq!(ran.status, Some(0), "{line}: {}", ran.stderr);
        anyhow::Ok(())
    };
    fs::create_dir(registry.path(".docker"))?;
    let log_in = |entry: Value| {
        fs::write(
            registry.path(".docker/config.json"),
            json!({"auths": {&address: entry}}).to_string(),
        )
    };
    let name = format!("{address}/{HOSTED_REPOSITORY}");
    let push = format!("plugin push builtin:union oci://{name}:1");

    // As `az acr login` leaves it.
    let no_password = BASE64_STANDARD.encode("00000000-0000-0000-0000-000000000000:");
    log_in(json!({"auth": no_password, "identitytoken": IDENTITY_TOKEN}))?;
    succeeds(&push).await?;
    succeeds(&format!("oras tag {name}:1 2")).await?;
    log_in(json!({"username": USER, "password": PASSWORD, "auth": "", "identitytoken": ""}))?;
    succeeds(&push).await?;

    log_in(json!({"identitytoken": "hunter2-expired"}))?;
    assert_mentions(&run(&push).await?.stderr, "wants a login, or refuses this one");
    succeeds(&format!("plugin pull oci://{name}:2")).await?;
    assert!(fs::read(registry.path("plugin.wasm"))? == builtin::bytes("union")?);

    fs::remove_file(registry.path(".docker/config.json"))?;
    let busy = run(&format!("plugin pull oci://{address}/throttled:1")).await?.stderr;
    assert_mentions(&busy, "its token service answered 429 Too Many Requests");
    assert!(!busy.contains("login"), "{busy}");

    let wrong = format!("http://robot:hunter2@{}", proxy.address);
    let refused = self::run(&registry, &push, &[("HTTPS_PROXY", &wrong)]).await?.stderr;
    assert_mentions(&refused, &format!("through the proxy {}", proxy.address));
    assert!(!refused.contains(SECRET), "{refused}");
    Ok(())
}

#[tokio::test]
async fn an_image_index_leads_to_its_wasm_or_is_refused_in_plain_words() -> Result<()> {
    let registry = Registry::start(false).await?;
    let entry = |tag: &str, plugin: &str, platform: Value| -> Result<Value> {
        registry.push(&format!("canary:{tag}"), builtin::bytes(plugin)?)?;
        let line = format!("oras manifest fetch --plain-http --descriptor REGISTRY/canary:{tag}");
        let mut descriptor: Value = serde_json::from_str(&registry.run(&line)?)?;
        descriptor["platform"] = platform;
        Ok(descriptor)
    };
    let wasm = entry("a", "union", json!({"architecture": "wasm", "os": "wasip2"}))?;
    let linux = entry("b", "soak", json!({"architecture": "amd64", "os": "linux"}))?;
    let (bare, other) = (entry("c", "union", Value::Null)?, entry("d", "soak", Value::Null)?);
    let push_index = |entries: &[&Value]| {
        let media_type = "application/vnd.oci.image.index.v1+json";
        let index = json!({"schemaVersion": 2, "mediaType": media_type, "manifests": entries});
        fs::write(registry.path("index.json"), index.to_string())?;
        registry.run("oras manifest push --plain-http REGISTRY/canary:index index.json")
    };
    let pull = format!("plugin pull oci://{}/canary:index -o got", registry.address);
    // Loopback is reached directly, as oras reaches it.
    let no_proxy = [("HTTP_PROXY", "http://127.0.0.1:1")];

    for (entries, refusal) in [
        (&[&linux, &other, &wasm][..], None),
        (&[&bare], None),
        (&[&linux], Some("image index with no manifest for Wasm")),
        (&[&bare, &other], Some("2 manifests that could be the plugin; name one by its digest")),
    ] {
        push_index(entries)?;
        let ran = run(&registry, &pull, &no_proxy).await?;
        if let Some(refusal) = refusal {
            assert_mentions(&ran.stderr, refusal);
            continue;
        }
        assert_eq!(ran.status, Some(0), "{}", ran.stderr);
        assert!(fs::read(registry.path("got"))? == builtin::bytes("union")?);
        fs::remove_file(registry.path("got"))?;
    }

    // Anyone could put a signed manifest into an index of their own, so it is the index that must be signed.
    push_index(&[&linux, &wasm])?;
    registry.make_key("ours")?;
    registry.sign("canary:a", "ours", true)?;
    let verified = format!("{pull} --key ours.pub");
    assert_mentions(&run(&registry, &verified, &[]).await?.stderr, "no cosign signature");
    registry.sign("canary:index", "ours", true)?;
    assert_eq!(run(&registry, &verified, &[]).await?.status, Some(0));
    Ok(())
}

#[tokio::test]
async fn a_pull_secret_matches_by_path_and_wildcard_and_each_match_is_tried() -> Result<()> {
    let (cluster, registry) = (Cluster::start().await?, Registry::start(true).await?);
    let _host = cluster.host().await?;
    registry.run(&format!("oras login --plain-http REGISTRY -u {USER} -p {PASSWORD}"))?;
    let (address, soak) = (&registry.address, builtin::bytes("soak")?);
    let plugin = registry.push("team/soak:1", soak)?;
    let wildcard = address.replacen("127", "*", 1);
    let [right, wrong] =
        [PASSWORD, "hunter2"].map(|password| json!({"username": USER, "password": password}));
    cluster.ensure_host_namespace().await?;

    for (name, key, content, reason) in [
        (
            "path",
            ".dockerconfigjson",
            json!({"auths": {format!("{address}/team"): right}}),
            "Active",
        ),
        (
            "second",
            ".dockerconfigjson",
            json!({"auths": {address: wrong, &wildcard: right}}),
            "Active",
        ),
        ("legacy", ".dockercfg", json!({format!("https://{address}/v1/"): right}), "Active"),
        (
            "other",
            ".dockerconfigjson",
            json!({"auths": {format!("{address}/other"): right, &wildcard: wrong}}),
            "PluginUnavailable",
        ),
    ] {
        let secret = json!({"metadata": {"name": name}, "stringData": {key: content.to_string()}});
        cluster.create("/api/v1/namespaces/trimtab-system/secrets", &secret).await?;
        cluster
            .create_policy(name, json!({"decision": "batch", "plugin": plugin, "pullSecret": name}))
            .await?;
        let policy = cluster.wait_for_reason(POLICIES, name, reason).await?;
        if reason == "Active" {
            assert_eq!(policy["status"]["active"]["digest"], Digest::of(soak).to_string());
        } else {
            assert_mentions(message(&policy), "wants a login");
        }
    }
    Ok(())
}

#[tokio::test]
async fn docker_configs_that_oras_logs_in_with_work_and_a_broken_one_is_named() -> Result<()> {
    let registry = Registry::start(true).await?;
    let address = &registry.address;
    let reply = json!({"Username": USER, "Secret": PASSWORD});
    let helper = registry.path("docker-credential-trimtab-test");
    fs::write(&helper, format!("#!/bin/sh\nread -r server\necho '{reply}'\n"))?;
    fs::set_permissions(&helper, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    // Only this test's helper can be found.
    let path = registry.folder.path().to_string_lossy();
    let run = async |config: &str, line: &str| {
        fs::write(registry.path("config.json"), config)?;
        run(&registry, line, &[("PATH", &path), ("DOCKER_CONFIG", ".")]).await
    };
    let push = format!("plugin push builtin:union oci://{address}/canary:1");
    let auth = BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"));
    let stale = BASE64_STANDARD.encode("robot:hunter2");
    for config in [
        json!({"auths": {address: {"auth": format!("{}\n{}\n", &auth[..8], &auth[8..])}}}),
        json!({"auths": {format!("{address}/"): {"auth": auth}, "other": null}}),
        json!({"auths": {address: {"auth": auth, "username": "old", "password": "hunter2"}}}),
        json!({"auths": {address: {"auth": stale}}, "credsStore": "trimtab-test"}),
    ] {
        for line in [&push, &format!("oras tag --plain-http {address}/canary:1 2")] {
            let ran = run(&config.to_string(), line).await?;
            assert_eq!(ran.status, Some(0), "{line} with {config}: {}", ran.stderr);
        }
    }
    for (config, cause) in [
        (
            r#"{"credsStore": "trimtab-absent"}"#,
            "docker-credential-trimtab-absent cannot be started",
        ),
        (r#"{"auths": {"hunter2": {},}}"#, "config.json: it is not JSON"),
    ] {
        // The second message shows that the registry was still tried.
        let said = run(config, &push).await?.stderr;
        assert!(
            said.contains(cause) && said.contains("wants a login") && !said.contains(SECRET),
            "{said}"
        );
    }
    Ok(())
}
