//! Plugins in Go, TypeScript and Python, made by following each new project's README.

mod go;
mod python;
mod typescript;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use trimtab_engine::Digest;
use trimtab_harness::{
    POLICIES, binaries,
    history::History,
    kubelet::Kubelet,
    stateful_set::{PODS, ROLLOUTS, Set},
    until, until_within,
};

use crate::{
    fixture::{Cluster, Ran, assert_mentions, in_repository, message, trimtab},
    rollout::releases,
};

/// What `trimtab plugin new` made in an empty folder.
struct Project {
    folder: PathBuf,
    /// Has trimtab and the language's own programs first.
    path: String,
    _parent: TempDir,
}

impl Project {
    fn new(language: &str, decision: &str, programs: &[&str]) -> Result<Self> {
        let mut path = std::env::var("PATH")?;
        for program in
            programs.iter().map(|name| binaries::tool(name)).chain([Ok(trimtab().into())])
        {
            path = format!("{}:{path}", program?.parent().context("no folder")?.display());
        }
        let parent = tempfile::tempdir()?;
        // People keep their work in folders such as this one.
        let folder = parent.path().join("My Rules").join("team_rule");
        let mut new = Command::new(trimtab());
        new.args(["plugin", "new", "--language", language, "--decision", decision]).arg(&folder);
        binaries::succeed(&mut new)?;
        Ok(Self { folder, path, _parent: parent })
    }

    /// The README's `sh` blocks: the first builds and tests, and the second applies.
    fn readme_block(&self, index: usize) -> Result<String> {
        let readme = fs::read_to_string(self.folder.join("README.md"))?;
        let block =
            readme.split("```sh\n").nth(index + 1).and_then(|rest| rest.split("```").next());
        Ok(block.context("the README lacks a block")?.into())
    }

    fn shell(&self, script: &str, kubeconfig: &Path) -> Command {
        let mut shell = Command::new("nice");
        shell.args(["bash", "-euo", "pipefail", "-c", script]).current_dir(&self.folder);
        shell.env("PATH", &self.path).env("KUBECONFIG", kubeconfig);
        // A Go project must need no download.
        shell.envs([("GOPROXY", "off"), ("GOTOOLCHAIN", "local"), ("CGO_ENABLED", "0")]);
        shell
    }

    fn run(&self, script: &str) -> Result<Ran> {
        self.shell(script, Path::new("/nonexistent/kubeconfig")).output()?.try_into()
    }

    fn succeeds(&self, script: &str) -> Result<String> {
        let ran = self.run(script)?;
        assert_eq!(ran.status, Some(0), "{script}\n{}{}", ran.stdout, ran.stderr);
        Ok(ran.stdout)
    }

    fn build_and_test(&self) -> Result<()> {
        assert_mentions(&self.succeeds(&self.readme_block(0)?)?, " passed, 0 failed");
        Ok(())
    }

    fn replace(&self, file: &str, old: &str, new: &str) -> Result<()> {
        let text = fs::read_to_string(self.folder.join(file))?;
        assert_mentions(&text, old);
        Ok(fs::write(self.folder.join(file), text.replacen(old, new, 1))?)
    }

    /// Copies a file under `languages/` into the project.
    fn take(&self, source: &str, file: &str) -> Result<()> {
        fs::copy(in_repository("languages").join(source), self.folder.join(file))?;
        Ok(())
    }

    /// Builds a plugin that is made for its cases alone, and runs those.
    fn passes_its_cases(&self) -> Result<()> {
        let test = "trimtab plugin build; trimtab test --generated 0 --no-simulation cases.yaml";
        assert_mentions(&self.succeeds(test)?, " 0 failed");
        Ok(())
    }

    /// What `plugin build` says on a machine that has no other program.
    fn build_without_tools(&self) -> Result<String> {
        let ran = self.run(&format!("PATH=/nonexistent '{}' plugin build", trimtab().display()))?;
        assert_eq!((ran.status, ran.stdout.as_str()), (Some(1), ""), "{}", ran.stderr);
        Ok(ran.stderr)
    }

    /// Runs `apply`, and has the batch starter, which must log "asked about N pods", steer a rollout.
    async fn decides_a_live_rollout(&self, apply: &str) -> Result<()> {
        let cluster = Cluster::start().await?;
        let (host, _kubelet) = (cluster.host().await?, Kubelet::start(&cluster));
        // The waits are longer only because other tests share the machine.
        let apply = format!("{} --timeout 10m", apply.trim_end());
        let mut shell = self.shell(&apply, &cluster.path("kubeconfig"));
        let ran = Ran::try_from(tokio::task::spawn_blocking(move || shell.output()).await??)?;
        assert_eq!(ran.status, Some(0), "{}", ran.stderr);
        let edit = json!({"settings": {"canaries": 2}, "limits": {"timeout": "1m"}});
        cluster.edit(POLICIES, "team-rule", edit).await?;
        until_within(Duration::from_secs(600), "the settings to take effect", async || {
            let policy = cluster.get(POLICIES, "team-rule").await?;
            ensure!(policy["status"]["active"]["settings"]["canaries"] == 2, "{policy}");
            Ok(())
        })
        .await?;

        let db = Set { plane: &cluster, name: "db" }.govern(5, json!({}), json!({})).await?;
        let history = History::start(&cluster, &[PODS, ROLLOUTS]).await?;
        db.set_image("v2").await?;
        let status = db.reaches("RolledOut").await?["status"].take();
        assert_eq!(releases(&history, "db", "v2").await?, [2, 5]);
        let plugin = self.folder.join("plugin.wasm");
        assert_eq!(status["decidedBy"]["digest"], Digest::of(&fs::read(&plugin)?).to_string());

        cluster.edit(POLICIES, "team-rule", json!({"settings": {"canarys": 1}})).await?;
        let refused = cluster.wait_for_reason(POLICIES, "team-rule", "InvalidSettings").await?;
        assert_mentions(message(&refused), "canarys");

        let state = host.state_dir().to_string_lossy();
        until("what it logged to be in the journal", async || {
            let journal = cluster.succeeds(&format!("journal --state-dir {state}")).await?;
            ensure!(journal.contains("asked about 5 pods"));
            Ok(())
        })
        .await?;
        let replayed =
            cluster.trimtab(&["replay", &state, "--plugin", &plugin.to_string_lossy()]).await?;
        assert_eq!(replayed.status, Some(0), "{}{}", replayed.stdout, replayed.stderr);
        assert!(!replayed.stdout.contains("0 of 0"), "{}", replayed.stdout);
        Ok(())
    }
}
