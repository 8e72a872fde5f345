//! The cluster and the host that every scene shares, and how the tour speaks.

use std::{
    io::{IsTerminal, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use trimtab_harness::{ControlPlane, Host, Setup, kubelet::Kubelet};

pub struct Stage {
    host: Option<Host>,
    pub kubelet: Kubelet,
    pub plane: ControlPlane,
    trimtab: PathBuf,
}

pub fn say(text: &str) {
    if stdout().is_terminal() {
        println!("\n\x1b[1m{text}\x1b[0m");
    } else {
        println!("\n{text}");
    }
}

pub fn show(text: &str) {
    for line in text.lines() {
        println!("    {line}");
    }
}

impl Stage {
    pub async fn set_up(setup: Setup<'_>) -> Result<Self> {
        let trimtab = std::env::current_exe()?.with_file_name("trimtab");
        ensure!(trimtab.exists(), "{} is not built; run `make demo`", trimtab.display());
        say(
            "Starting etcd, kube-apiserver and kube-controller-manager on loopback. Your kubeconfig is not used.",
        );
        let plane = ControlPlane::start(setup).await?;
        plane.install_crds(&trimtab).await?;
        let host = plane.start_host(&trimtab, &["--migration-settle", "1s"]).await?;
        show(&format!(
            "$ trimtab crds | kubectl apply --server-side -f -\n$ trimtab run    # process {}",
            host.pid()
        ));
        Ok(Self { host: Some(host), kubelet: Kubelet::start(&plane), plane, trimtab })
    }

    pub fn binary(&self) -> &Path {
        &self.trimtab
    }

    pub fn kubectl(&self, line: &str) -> Result<()> {
        show(&format!("$ kubectl {line}"));
        show(&self.plane.kubectl(&line.split(' ').collect::<Vec<_>>())?);
        Ok(())
    }

    /// Shows a manifest and applies it.
    pub fn apply(&self, manifest: &str) -> Result<()> {
        show(manifest);
        self.apply_quietly("manifest.yaml", manifest)
    }

    pub fn apply_quietly(&self, file: &str, manifest: &str) -> Result<()> {
        std::fs::write(self.plane.path(file), manifest)?;
        self.kubectl(&format!("apply -f {file}"))
    }

    pub fn trimtab(&self, line: &str) -> Result<()> {
        show(&format!("$ trimtab {line}"));
        show(&self.plane.run(&self.trimtab, &line.split(' ').collect::<Vec<_>>())?);
        Ok(())
    }

    /// For a command whose point is its status of 1. Only the end of its output is shown.
    pub fn trimtab_fails(&self, line: &str) -> Result<()> {
        show(&format!("$ trimtab {line} | tail -5"));
        let output = self.plane.command(&self.trimtab).args(line.split(' ')).output()?;
        ensure!(output.status.code() == Some(1), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8_lossy(&output.stdout);
        text.lines().skip(text.lines().count().saturating_sub(5)).for_each(show);
        Ok(())
    }

    /// The host's, as commands on this stage reach it.
    pub fn state_dir(&self) -> Result<String> {
        let folder = self.host.as_ref().context("no host is running")?.state_dir();
        Ok(folder.strip_prefix(self.plane.path(""))?.display().to_string())
    }

    /// Shuts the cluster and its host down, and goes on with `other`, where no host runs.
    pub fn move_to(self, other: ControlPlane) -> Self {
        Self { host: None, kubelet: Kubelet::start(&other), plane: other, trimtab: self.trimtab }
    }

    pub fn confirm_no_restart(&self) -> Result<()> {
        let host = self.host.as_ref().context("no host is running")?;
        host.ensure_running()?;
        say(&format!("The host is still process {}: nothing was restarted.", host.pid()));
        Ok(())
    }
}
