use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_engine::{Digest, builtin};
use trimtab_harness::{kubelet::Kubelet, stateful_set::Set};

use super::run;
use crate::fixture::{Cluster, Ran, assert_mentions, in_repository, trimtab};

/// The page's `sh` blocks, and a command that writes each block marked `file=`.
fn script_of(page: &str) -> String {
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks
        .map(|(info, body)| match info.split_once("file=") {
            Some((_, path)) => format!("cat >{path} <<'END'\n{body}END\n"),
            None if info == "sh" => body.into(),
            None => String::new(),
        })
        .collect()
}

#[tokio::test]
async fn the_tutorial_goes_from_an_empty_folder_to_a_plugin_deciding_in_a_running_host()
-> Result<()> {
    let cluster = Cluster::start().await?;
    let (host, _kubelet) = (cluster.host().await?, Kubelet::start(&cluster));
    let db = Set { plane: &cluster, name: "db" }.govern(3, json!({}), json!({})).await?;

    let folder = tempfile::tempdir()?;
    let mut shell = Command::new("nice");
    shell
        .args([
            "bash",
            "-euo",
            "pipefail",
            "-c",
            &script_of(&fs::read_to_string(in_repository("docs/tutorial.md"))?),
        ])
        .current_dir(&folder)
        .env(
            "PATH",
            format!(
                "{}:{}",
                trimtab().parent().context("no folder")?.display(),
                std::env::var("PATH")?
            ),
        )
        .env("KUBECONFIG", cluster.path("kubeconfig"))
        // Only so that a second run need not compile the dependencies.
        .env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/tutorial"));
    let ran = Ran::try_from(tokio::task::spawn_blocking(move || shell.output()).await??)?;
    assert_eq!(ran.status, Some(0), "{}{}", ran.stdout, ran.stderr);
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    assert_mentions(&ran.stdout, "1 passed, 0 failed");

    db.set_image("v2").await?;
    let status = db.reaches("RolledOut").await?["status"].take();
    let built = fs::read(folder.path().join("soak/plugin.wasm"))?;
    assert!(built.starts_with(b"\0asm\x0d"), "it is no component");
    assert_eq!(
        (&status["targets"], &status["decidedBy"]["digest"]),
        (&json!([1, 3]), &json!(Digest::of(&built).to_string()))
    );
    host.ensure_running()
}

#[test]
fn new_overwrites_nothing_and_build_names_a_missing_target() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let new = |name: &str| {
        run(
            &["plugin", "new", &folder.path().join(name).to_string_lossy(), "--decision", "driver"],
            b"",
        )
    };
    assert_eq!(new("mine")?.status, Some(0));
    for (name, words) in
        [("mine", "not an empty folder"), ("my \"plugin", "cannot name a crate"), ("serde", "uses")]
    {
        let ran = new(name)?;
        assert_eq!(ran.status, Some(2));
        assert_mentions(&ran.stderr, words);
    }

    // As rustc answers for a target that is not installed.
    let rustc = folder.path().join("rustc");
    fs::write(folder.path().join("script"), "#!/bin/sh\necho /nonexistent/lib\n")?;
    // Copied by another process: a file that this one has had open for writing may be busy.
    Command::new("cp").arg(folder.path().join("script")).arg(&rustc).status()?;
    fs::set_permissions(&rustc, fs::Permissions::from_mode(0o755))?;
    let ran = Ran::try_from(
        Command::new(trimtab())
            .args(["plugin", "build", "mine"])
            .current_dir(&folder)
            .env("PATH", folder.path())
            .output()?,
    )?;
    assert_mentions(&ran.stderr, "run `rustup target add wasm32-unknown-unknown`");
    Ok(())
}

#[test]
fn inspect_bench_and_completions_describe_what_is_there() -> Result<()> {
    let bytes = builtin::bytes("cautious-canary")?;
    let found: Value = serde_json::from_str(
        &run(&["plugin", "inspect", "builtin:cautious-canary", "-o", "json"], b"")?.stdout,
    )?;
    assert_eq!(
        (&found["decisions"], &found["size"], &found["digest"]),
        (&json!(["batch"]), &json!(bytes.len()), &json!(Digest::of(bytes).to_string()))
    );
    assert_mentions(&found["exports"].to_string(), "trimtab:batch/decision@1.0.0");
    assert_mentions(&found["imports"].to_string(), "trimtab:plugin/log@1.0.0");
    assert_eq!(found["settingsSchema"]["properties"]["soakSeconds"]["default"], 60);

    let measured: Value = serde_json::from_str(
        &run(&["bench", "batch", "--input", "-", "-o", "json"], b"replicas: 3")?.stdout,
    )?;
    assert!(
        ["medianMicros", "fuel", "memoryBytes"]
            .iter()
            .all(|key| measured[key].as_f64() > Some(0.0)),
        "{measured}"
    );
    assert!(measured["p99Micros"].as_f64() >= measured["medianMicros"].as_f64());
    assert_mentions(&run(&["completions", "bash"], b"")?.stdout, "--save-cases");
    Ok(())
}
