use std::{
    collections::BTreeMap,
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Weak,
        atomic::{AtomicU16, Ordering},
    },
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{Client, Config, config::Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    binaries,
    host::LeaseReaper,
    pki::{self, ServerIdentity},
    process::Process,
    until,
};

/// How a control plane differs from the usual one.
#[derive(Clone, Copy, Default)]
pub struct Setup<'a> {
    /// Extra flags.
    pub api_server: &'a [&'a str],
    pub controller_manager: &'a [&'a str],
    /// Another release of Kubernetes.
    pub release: Option<&'static str>,
    /// What etcd has before the API server starts, by key.
    pub stored: &'a [(String, Value)],
}

impl Setup<'_> {
    /// The API server's flags that the hold policy needs.
    pub const MUTATING_POLICIES: &'static [&'static str] = &[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
}

/// etcd, kube-apiserver and kube-controller-manager. There is no kubelet, so a node needs no heartbeat.
pub struct ControlPlane {
    pub client: Client,
    // Dropped in this order: the processes, then their folder.
    processes: Vec<Process>,
    binaries: PathBuf,
    etcd_url: String,
    pub api_port: u16,
    /// As in its [`Setup`].
    pub release: Option<&'static str>,
    pub(crate) lease_reaper: Mutex<Weak<LeaseReaper>>,
    folder: TempDir,
}

impl ControlPlane {
    /// Fetches the binaries if they are missing. [`Self::start`] does so too.
    pub fn install() -> Result<()> {
        binaries::folder().map(drop)
    }

    pub async fn start(setup: Setup<'_>) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("trimtab-").tempdir()?;
        let ([api_port, etcd_port, peer_port], reserved) = free_ports()?;
        let kubeconfig = write_credentials(folder.path(), api_port)?;
        let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        let mut plane = Self {
            // A proxy named in the environment has no way to our loopback.
            client: Client::try_from({
                let mut config = config;
                (config.proxy_url, config.default_retry) = (None, false);
                config
            })?,
            processes: Vec::new(),
            binaries: setup.release.map_or_else(binaries::folder, binaries::folder_of)?,
            release: setup.release,
            etcd_url: format!("http://127.0.0.1:{etcd_port}"),
            api_port,
            lease_reaper: Mutex::default(),
            folder,
        };

        drop(reserved);
        let etcd = plane.etcd_url.clone();
        plane.spawn("etcd", &format!(
            "--data-dir etcd --unsafe-no-fsync --listen-client-urls {etcd} --advertise-client-urls {etcd}
             --listen-peer-urls http://127.0.0.1:{peer_port}"
        ), &[])?;
        for pairs in setup.stored.chunks(20) {
            until("etcd to take what is stored", async || plane.put_all(pairs).await).await?;
        }
        plane.spawn("kube-apiserver", &format!(
            "--etcd-servers {etcd} --secure-port {api_port} --bind-address 127.0.0.1 --advertise-address 127.0.0.1
             --endpoint-reconciler-type none --tls-cert-file tls.crt --tls-private-key-file tls.key
             --token-auth-file tokens.csv --authorization-mode RBAC --allow-privileged
             --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
             --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.96.0.0/16"
        ), setup.api_server)?;
        plane.until_ready().await?;
        plane.spawn(
            "kube-controller-manager",
            "--kubeconfig kubeconfig --leader-elect=false --secure-port 0 --kube-api-qps 200 --kube-api-burst 400
             --service-account-private-key-file accounts.key --root-ca-file ca.crt --flex-volume-plugin-dir volumes
             --node-monitor-grace-period 24h --node-startup-grace-period 24h",
            setup.controller_manager,
        )?;
        Ok(plane)
    }

    async fn until_ready(&self) -> Result<()> {
        until("the API server to be ready", async || {
            if let Err(ended) = self.processes.iter().take(2).try_for_each(Process::ensure_running)
            {
                return Ok(Err(ended));
            }
            self.client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
            self.get("/api/v1/namespaces", "default").await.map(Ok)
        })
        .await?
        .map(drop)
    }

    pub(crate) fn spawn(&mut self, program: &str, flags: &str, extra: &[&str]) -> Result<()> {
        let mut command = self.command(&self.binaries.join(program));
        command.args(flags.split_whitespace()).args(extra);
        self.processes.push(Process::start(command, self.path(&format!("{program}.log")))?);
        Ok(())
    }

    /// Kills the API server and starts it again, without waiting for it.
    pub fn restart_api_server(&self) -> Result<()> {
        self.processes[1].restart()
    }

    /// Writes a variant of the administrator's kubeconfig, under `name`.
    pub fn write_kubeconfig(&self, name: &str, edit: impl FnOnce(&mut Value)) -> Result<()> {
        let mut kubeconfig = serde_json::from_slice(&fs::read(self.path("kubeconfig"))?)?;
        edit(&mut kubeconfig);
        Ok(fs::write(self.path(name), kubeconfig.to_string())?)
    }

    /// A path in the folder that is removed with the control plane.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A command whose only cluster, and only home, is this control plane's.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env_clear()
            .env("HOME", self.folder.path())
            .env("KUBECONFIG", self.path("kubeconfig"))
            .envs(
                ["TERM", "RUST_BACKTRACE"]
                    .into_iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            );
        command
    }

    /// Runs `program` to its end. Its stdout, or an error with its stderr.
    pub fn run(&self, program: &Path, args: &[&str]) -> Result<String> {
        let output = self.command(program).args(args).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.run(&self.binaries.join("kubectl"), args)
    }

    pub fn apply_yaml(&self, manifests: &str) -> Result<()> {
        fs::write(self.path("applied.yaml"), manifests)?;
        self.kubectl(&["apply", "-f", "applied.yaml"]).map(drop)
    }

    /// Runs kubectl with `line`, which is split at spaces.
    pub fn kubectl_line(&self, line: &str) -> Result<String> {
        self.kubectl(&line.split(' ').collect::<Vec<_>>())
    }

    /// The folder that has `kubectl`.
    pub fn programs(&self) -> &Path {
        &self.binaries
    }

    pub(crate) fn kubectl_command(&self) -> Command {
        self.command(&self.binaries.join("kubectl"))
    }

    fn etcdctl(&self, args: &[&str]) -> Result<String> {
        self.run(&self.binaries.join("etcdctl"), &[&["--endpoints", &self.etcd_url], args].concat())
    }

    /// What etcd itself holds under `/registry/PREFIX`, by key.
    pub fn stored(&self, prefix: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let reply =
            self.etcdctl(&["get", "--prefix", &format!("/registry/{prefix}"), "--write-out=json"])?;
        let reply: Value = serde_json::from_str(&reply)?;
        let decode = |text: &Value| BASE64_STANDARD.decode(text.as_str().unwrap_or_default());
        let pairs = reply["kvs"].as_array().into_iter().flatten();
        pairs
            .map(|pair| Ok((String::from_utf8(decode(&pair["key"])?)?, decode(&pair["value"])?)))
            .collect()
    }

    /// Writes behind the API server's back.
    pub fn store(&self, key: &str, value: &str) -> Result<()> {
        self.etcdctl(&["put", &format!("/registry/{key}"), value]).map(drop)
    }

    /// As [`Self::store`], for up to 100 objects of a kind such as `pods`. That is many times as fast as
    /// creating them.
    pub async fn store_all(&self, resource: &str, objects: &[Value]) -> Result<()> {
        let pair = |object: &Value| {
            let path = ["namespace", "name"].map(|key| object["metadata"][key].as_str());
            let path = Vec::from_iter(path.into_iter().flatten()).join("/");
            (format!("/registry/{resource}/{path}"), object.clone())
        };
        self.put_all(&Vec::from_iter(objects.iter().map(pair))).await
    }

    async fn put_all(&self, pairs: &[(String, Value)]) -> Result<()> {
        let put = |(key, object): &(String, Value)| {
            let [key, value] = [key, &object.to_string()].map(|text| BASE64_STANDARD.encode(text));
            json!({"requestPut": {"key": key, "value": value}})
        };
        let transaction = json!({"success": Vec::from_iter(pairs.iter().map(put))});
        let request =
            http::Request::post("/v3/kv/txn").body(transaction.to_string().into_bytes())?;
        Client::try_from(Config::new(self.etcd_url.parse()?))?.request_text(request).await?;
        Ok(())
    }

    pub fn snapshot_etcd(&self) -> Result<()> {
        self.etcdctl(&["snapshot", "save", "snapshot.db"]).map(drop)
    }

    /// Stops the control plane, and starts it again on what [`Self::snapshot_etcd`] saved.
    pub async fn restore_etcd(&self) -> Result<()> {
        self.processes.iter().rev().try_for_each(Process::stop)?;
        fs::remove_dir_all(self.path("etcd"))?;
        self.etcdctl(&["snapshot", "restore", "snapshot.db", "--data-dir", "etcd"])?;
        let (servers, clients) = self.processes.split_at(2);
        servers.iter().try_for_each(Process::restart)?;
        self.until_ready().await?;
        clients.iter().try_for_each(Process::restart)
    }

    /// Drops etcd's history, which expires every continue token.
    pub fn compact(&self) -> Result<()> {
        let reply: Value = serde_json::from_str(&self.etcdctl(&[
            "put",
            "/compaction-mark",
            "",
            "--write-out=json",
        ])?)?;
        self.etcdctl(&["compact", &reply["header"]["revision"].to_string()]).map(drop)
    }
}

/// Below the range that outgoing connections draw from, so that none takes one before it is used.
pub(crate) fn free_ports<const N: usize>() -> Result<([u16; N], Vec<TcpListener>)> {
    // Each is free for a moment before its server binds it, so no port is offered twice.
    static OFFERED: AtomicU16 = AtomicU16::new(0);
    let base = 10_000 + (std::process::id() % 20) as u16 * 1_000;
    let candidates =
        std::iter::repeat_with(|| base + OFFERED.fetch_add(1, Ordering::Relaxed) % 1_000)
            .take(1_000);
    let held: Vec<_> =
        candidates.filter_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).take(N).collect();
    let ports: Vec<_> =
        held.iter().filter_map(|listener| Some(listener.local_addr().ok()?.port())).collect();
    Ok((ports.try_into().ok().context("no free ports on loopback")?, held))
}

fn write_credentials(folder: &Path, api_port: u16) -> Result<Kubeconfig> {
    let (identity, token) = (ServerIdentity::generate()?, format!("{:032x}", pki::random()?));
    let cluster = json!({
        "server": format!("https://127.0.0.1:{api_port}"),
        "certificate-authority-data": BASE64_STANDARD.encode(&identity.ca_pem),
    });
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "throwaway",
        "contexts": [{"name": "throwaway", "context": {"cluster": "throwaway", "user": "admin"}}],
        "clusters": [{"name": "throwaway", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
    });
    let accounts = rcgen::KeyPair::generate()?;
    for (name, content) in [
        ("ca.crt", identity.ca_pem),
        ("tls.crt", identity.certificate.pem()),
        ("tls.key", identity.key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem() + &accounts.public_key_pem()),
        ("tokens.csv", format!("{token},admin,1,system:masters\n")),
        ("kubeconfig", kubeconfig.to_string()),
    ] {
        fs::write(folder.join(name), content)?;
    }
    Ok(serde_json::from_value(kubeconfig)?)
}
