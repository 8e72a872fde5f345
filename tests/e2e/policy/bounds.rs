//! The limits of compiling.

use std::{path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use trimtab_engine::{
    Cancellation, Digest, Engine, builtin,
    compiler::{CompileError, CompileLimits, Compiler},
};
use trimtab_harness::{
    Host, MIGRATIONS, POLICIES, binaries, condition,
    costly::{greedy_to_compile, padded, slow_to_compile},
    kubelet::Kubelet,
    stateful_set::Set,
    until,
};

use crate::fixture::{Cluster, assert_mentions, message, trimtab};

/// A built-in as a plugin of a user's, to which the limits apply.
pub fn component(name: &str) -> Result<Vec<u8>> {
    Ok(Engine::new()?.as_component(builtin::bytes(name)?)?)
}

/// Waits until the host has exactly one child that has been compiling for a while, and returns it.
pub async fn slow_compile(host: &Host) -> Result<u32> {
    until("a slow compile", async || match host.children()?[..] {
        [pid] if cpu_ticks(pid).is_some_and(|ticks| ticks > 150) => Ok(pid),
        ref others => anyhow::bail!("the children are {others:?}"),
    })
    .await
}

/// The fields of `/proc/PID/stat` that follow the name. None once the process has ended.
fn stat(pid: u32) -> Option<Vec<String>> {
    let text =
        std::fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("stat")).ok()?;
    let fields: Vec<String> = text.rsplit_once(") ")?.1.split(' ').map(Into::into).collect();
    if fields[0] == "Z" { None } else { Some(fields) }
}

fn cpu_ticks(pid: u32) -> Option<u64> {
    stat(pid)?[11].parse().ok()
}

async fn ends(pid: u32) -> Result<()> {
    until("the compile to end", async || {
        ensure!(stat(pid).is_none());
        Ok(())
    })
    .await
}

async fn create_from_file(
    cluster: &Cluster,
    name: &str,
    decision: &str,
    bytes: &[u8],
) -> Result<()> {
    cluster.write_plugin(name, bytes)?;
    let spec = json!({"decision": decision, "plugin": format!("file:{name}")});
    cluster.create_policy(name, spec).await
}

#[tokio::test]
async fn a_plugin_that_cannot_be_compiled_within_the_limits_is_refused_while_others_swap_and_decide()
-> Result<()> {
    let cluster = Cluster::start().await?;
    let _kubelet = Kubelet::start(&cluster);
    let host = cluster.host_with(&["--compile-memory", "600Mi"]).await?;
    let (good, steps) = (component("union")?, component("fixed-steps")?);
    create_from_file(&cluster, "costly", "conditions", &good).await?;
    create_from_file(&cluster, "other", "batch", &steps).await?;
    let active =
        cluster.wait_for_reason(POLICIES, "costly", "Active").await?["status"]["active"].take();
    let db = Set { plane: &cluster, name: "db" }.govern(2, json!({}), json!({})).await?;

    cluster.write_plugin("costly", &slow_to_compile(&good))?;
    let slow = slow_compile(&host).await?;
    let next = padded(&steps, 500_000);
    cluster.write_plugin("other", &next)?;
    let digest = Digest::of(&next).to_string();
    cluster.wait_for(POLICIES, "other", |p| p["status"]["active"]["digest"] == digest).await?;
    db.set_image("v2").await?;
    assert_eq!(db.reaches("RolledOut").await?["status"]["decidedBy"]["digest"], digest);
    assert!(stat(slow).is_some(), "the slow compile did not last");

    // New bytes in the same file end it.
    cluster.write_plugin("costly", &greedy_to_compile(&good))?;
    ends(slow).await?;
    let refused = cluster.wait_for_reason(POLICIES, "costly", "CompileOutOfMemory").await?;
    assert_mentions(message(&refused), "more than 600 MiB");
    assert_eq!(refused["status"]["active"], active);
    assert_eq!(host.children()?, [0; 0]);

    // Another policy with the same plugin gets the same answer, and no compile.
    cluster
        .create_policy("twin", json!({"decision": "conditions", "plugin": "file:costly"}))
        .await?;
    until("the second refusal", async || {
        assert_eq!(host.children()?, [0; 0]);
        ensure!(
            condition(&cluster.get(POLICIES, "twin").await?, "Ready")["reason"]
                == "CompileOutOfMemory"
        );
        Ok(())
    })
    .await?;
    host.ensure_running()
}

#[tokio::test]
async fn a_late_compile_is_refused_as_active_and_as_candidate_but_no_built_in_is() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _host =
        cluster.host_with(&["--compile-timeout", "50ms", "--compile-memory", "1Gi"]).await?;
    cluster.create_policy("p", json!({"decision": "batch", "plugin": "builtin:cel"})).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;

    cluster.write_plugin("slow", &slow_to_compile(&component("fixed-steps")?))?;
    let slow = json!({"plugin": "file:slow", "candidate": {"plugin": "file:slow"}});
    cluster.edit(POLICIES, "p", slow).await?;
    let refused = cluster.wait_for_reason(POLICIES, "p", "CompileTimeout").await?;
    assert_mentions(message(&refused), "more than 50ms");
    assert_eq!(refused["status"]["active"]["plugin"], "builtin:cel");
    cluster
        .wait_for(POLICIES, "p", |p| condition(p, "CandidateReady")["reason"] == "CompileTimeout")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_compile_ends_with_its_spec_its_policy_or_its_host_and_is_repeated_if_it_is_killed()
-> Result<()> {
    let cluster = Cluster::start().await?;
    let host = cluster.host().await?;
    let slow = slow_to_compile(&component("fixed-steps")?);
    create_from_file(&cluster, "p", "batch", &slow).await?;
    let killed = slow_compile(&host).await?;
    binaries::succeed(Command::new("sh").args(["-c", &format!("kill -KILL {killed}")]))?;
    ends(killed).await?;

    let outdated = slow_compile(&host).await?;
    cluster.edit(POLICIES, "p", json!({"plugin": "builtin:fixed-steps"})).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    ends(outdated).await?;

    cluster.edit(POLICIES, "p", json!({"candidate": {"plugin": "file:p"}})).await?;
    let unwanted = slow_compile(&host).await?;
    cluster.delete(POLICIES, "p").await?;
    ends(unwanted).await?;

    create_from_file(&cluster, "q", "batch", &slow).await?;
    let orphan = slow_compile(&host).await?;
    drop(host);
    ends(orphan).await
}

#[test]
fn compiles_together_stay_within_the_pod_and_only_one_that_cannot_fit_alone_is_refused()
-> Result<()> {
    let limits = CompileLimits { timeout: Duration::from_secs(600), memory: None };
    let compiler = Compiler::new(trimtab().into(), vec!["compile-for-host".into()], limits);
    let engine = Engine::with_memory_limit(128 << 20)?.with_compiler(compiler);
    let load = |bytes: Vec<u8>| engine.load_within_limits(&bytes, &Cancellation::default());
    let steps = &component("fixed-steps")?;
    std::thread::scope(|scope| {
        let greedy = scope.spawn(|| load(greedy_to_compile(steps)));
        // The compiler holds each one's bytes, so they do not all fit at once.
        let others = [1, 2, 3, 4].map(|n| scope.spawn(move || load(padded(steps, (30 + n) << 20))));
        for other in others {
            other.join().ok().context("it panicked")??;
        }
        let refusal = greedy.join().ok().and_then(Result::err).context("it was not refused")?;
        assert!(matches!(refusal, CompileError::TooLargeForPod(spare) if spare == 112 << 20));
        Ok(())
    })
}

#[tokio::test]
async fn a_subject_does_not_wait_for_a_slow_revision_that_has_been_replaced() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (widgets, host) = (cluster.widgets(1).await?, cluster.host().await?);
    let limits = json!({"timeout": "1m", "fuel": 1_u64 << 60});
    cluster.unruly_policy("spin", json!({"limits": limits, "skipGate": true})).await?;
    cluster.wait_for_reason(POLICIES, "unruly", "Active").await?;
    let before = cpu_ticks(host.pid()).context("no host")?;
    widgets.migrate("m", json!({})).await?;
    until("the plugin to spin", async || {
        ensure!(cpu_ticks(host.pid()) > Some(before + 200));
        Ok(())
    })
    .await?;

    cluster.edit(POLICIES, "unruly", json!({"settings": {"mode": "echo"}})).await?;
    cluster.wait_for_reason(MIGRATIONS, "m", "Echo").await?;
    let journal = format!("journal --state-dir {}", host.state_dir().display());
    until("the first call to be recorded as cut short", async || {
        ensure!(cluster.succeeds(&journal).await?.contains("no longer needed its answer"));
        Ok(())
    })
    .await
}

#[test]
fn compiled_code_comes_from_the_child_and_from_nowhere_else() -> Result<()> {
    let limits = CompileLimits { timeout: Duration::from_secs(600), memory: None };
    let load = |script: &str, bytes: &[u8]| {
        let args = vec!["-c".into(), script.into(), trimtab().into()];
        let engine = Engine::new()?.with_compiler(Compiler::new("/bin/sh".into(), args, limits));
        anyhow::Ok(engine.load_within_limits(bytes, &Cancellation::default()).err())
    };
    let (folder, wasm) = (tempfile::tempdir()?, builtin::bytes("fixed-steps")?);
    let file = folder.path().join("code");
    let keeps_a_copy = format!(r#""$0" compile-for-host | tee '{}'"#, file.display());
    assert!(load(&keeps_a_copy, wasm)?.is_none());

    // Without a child, not even a built-in that has been compiled before can load.
    assert!(matches!(load("exit 1", wasm)?, Some(CompileError::ProcessFailed(_))));
    let refusal = load(r#"exec "$0" compile-for-host"#, &std::fs::read(file)?)?;
    assert_mentions(&refusal.context("compiled code was loaded")?.to_string(), "not WebAssembly");
    Ok(())
}
