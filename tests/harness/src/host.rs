use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Weak},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{ControlPlane, process::Process, until};

/// Four times the default, so that a busy machine does not cost a host its Lease.
const LEASE_DURATION: &str = "60s";

/// A running `trimtab run`. Dropping it is `kill -9`, and takes its state folder too.
pub struct Host {
    // Dropped in this order: the Lease is freed only once the process is dead.
    process: Process,
    _lease: Arc<LeaseReaper>,
    address: String,
    state: TempDir,
}

/// Shared by the running hosts of one control plane. When the last of them is killed it frees the
/// Lease, which saves the test from waiting for it to run out.
pub(crate) struct LeaseReaper(Option<Command>);

impl Drop for LeaseReaper {
    fn drop(&mut self) {
        if let Some(free_the_lease) = &mut self.0 {
            // It fails if there is no Lease, or no control plane any more.
            let _ = free_the_lease.output();
        }
    }
}

impl ControlPlane {
    /// Installs the CRDs as a user would.
    pub async fn install_crds(&self, trimtab: &Path) -> Result<()> {
        fs::write(self.path("crds.yaml"), self.run(trimtab, &["crds"])?)?;
        self.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "crds.yaml"])?;
        until("the CRDs to be established", async || {
            self.kubectl(&["wait", "--for=condition=Established", "-f", "crds.yaml"])
        })
        .await
        .map(drop)
    }

    pub fn plugin_dir(&self) -> PathBuf {
        self.path("plugins")
    }

    fn lease_reaper(&self, frees_the_lease: bool) -> Arc<LeaseReaper> {
        let mut shared = self.lease_reaper.lock();
        if let Some(reaper) = Weak::upgrade(&shared) {
            return reaper;
        }
        let mut command = self.kubectl_command();
        command
            .args(["patch", "lease", "trimtab", "--namespace=trimtab-system", "--type=merge"])
            .args(["--request-timeout=10s", r#"--patch={"spec": {"holderIdentity": null}}"#]);
        let reaper = Arc::new(LeaseReaper(if frees_the_lease { Some(command) } else { None }));
        *shared = Arc::downgrade(&reaper);
        reaper
    }

    /// Starts a host with an empty state folder and leader election on, and waits until it listens.
    /// A test that passes `--lease-duration` is about the Lease, so the harness leaves that alone.
    pub async fn start_host(&self, trimtab: &Path, flags: &[&str]) -> Result<Host> {
        self.start_host_by(self.command(trimtab), flags).await
    }

    /// As [`Self::start_host`], from a [`Self::command`] with an environment of the test's.
    pub async fn start_host_by(&self, mut command: Command, flags: &[&str]) -> Result<Host> {
        fs::create_dir_all(self.plugin_dir())?;
        let state = tempfile::tempdir_in(self.path(""))?;
        command
            .args(["run", "--listen", "127.0.0.1:0", "--plugin-dir", "plugins", "--state-dir"])
            .arg(state.path());
        let is_about_the_lease = flags.contains(&"--lease-duration");
        if !is_about_the_lease {
            command.args(["--lease-duration", LEASE_DURATION]);
        }
        let lease = self.lease_reaper(!is_about_the_lease);
        command.args(flags);
        let process = Process::start(command, state.path().with_extension("log"))?;
        let logged_address = || -> Result<String> {
            let log = process.log();
            let (_, rest) = log.split_once("listening on ").context("it has not said where")?;
            Ok(rest.split_once([' ', '"']).context("the line is not whole")?.0.to_owned())
        };
        until("the host to listen", async || {
            // A host that has ended will never listen, so that ends the wait too.
            if process.ensure_running().is_ok() {
                logged_address()?;
            }
            Ok(())
        })
        .await?;
        process.ensure_running()?;
        let address = logged_address()?;
        Ok(Host { process, _lease: lease, address, state })
    }
}

impl Host {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The processes that it has started, which are its compilers.
    pub fn children(&self) -> Result<Vec<u32>> {
        let mut children = Vec::new();
        for process in fs::read_dir("/proc")? {
            let process = process?;
            let status = fs::read_to_string(process.path().join("status")).unwrap_or_default();
            if status.contains(&format!("\nPPid:\t{}\n", self.pid())) {
                children.push(process.file_name().to_string_lossy().parse()?);
            }
        }
        Ok(children)
    }

    /// `VmRSS` is its resident size now, and `VmHWM` the most so far.
    pub fn mebibytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let line = status.lines().find(|line| line.starts_with(field)).context("no such field")?;
        Ok(line.split_whitespace().nth(1).context("no number")?.parse::<f64>()? / 1024.0)
    }

    /// The time that it has run for, in its own code and the kernel's. Its compilers do not count.
    pub fn cpu_seconds(&self) -> Result<f64> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid()))?;
        let after_name = stat.rsplit_once(") ").context("no name")?.1;
        let ticks = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    /// How often plugins have been called for a decision.
    pub fn decisions(&self, decision: &str) -> Result<f64> {
        let series = format!("trimtab_decisions_total{{decision=\"{decision}\"}} ");
        let metrics = self.http_get("/metrics")?;
        let count = metrics.lines().find_map(|line| line.strip_prefix(&series));
        Ok(count.context("no decision was counted")?.parse()?)
    }

    /// Where it serves its health and its metrics.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn state_dir(&self) -> &Path {
        self.state.path()
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn ensure_running(&self) -> Result<()> {
        self.process.ensure_running()
    }

    /// Sends the host a signal, such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) -> Result<()> {
        self.ensure_running()?;
        crate::binaries::succeed(
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid())]),
        )
    }

    pub async fn logs(&self, words: &str) -> Result<()> {
        until(words, async || {
            anyhow::ensure!(self.log().contains(words), self.process.log_tail());
            Ok(())
        })
        .await
    }

    /// Waits until `times` more reconciles of `kind` have stopped at something that was out of date.
    pub async fn finds_stale(&self, kind: &str, times: u64) -> Result<()> {
        let count = || {
            let (metrics, kind) = (self.http_get("/metrics")?, format!("\"{kind}\""));
            let line =
                metrics.lines().find(|line| line.contains(&kind) && line.contains("\"stale\""));
            anyhow::Ok(line.and_then(|line| line.rsplit(' ').next()?.parse().ok()).unwrap_or(0))
        };
        let before: u64 = count()?;
        until("the host to find that it is behind", async || {
            let since = count()? - before;
            anyhow::ensure!(since >= times, "it has done so {since} times");
            Ok(())
        })
        .await
    }

    /// The whole HTTP response, status line first.
    pub fn http_get(&self, path: &str) -> Result<String> {
        Self::http_get_at(&self.address, path)
    }

    pub fn http_get_at(address: &str, path: &str) -> Result<String> {
        let mut stream = TcpStream::connect(address)?;
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
        let mut response = String::new();
        stream.read_to_string(&mut response)?;
        Ok(response)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // The test runner shows this only for a test that fails.
        if std::thread::current().name() != Some("main") || std::thread::panicking() {
            eprintln!("--- host log ---\n{}", self.process.log_tail());
        }
    }
}
