//! Finds etcd and the Kubernetes binaries, installing them from conda-forge the first time.

use std::{
    env,
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
const NEEDED: [&str; 5] =
    ["etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kubectl"];

pub fn folder() -> Result<PathBuf> {
    if let Some(named) = env::var_os("K8S_BIN").filter(|named| !named.is_empty()) {
        let named = std::path::absolute(named)?;
        let missing: Vec<_> =
            NEEDED.into_iter().filter(|name| !named.join(name).is_file()).collect();
        ensure!(
            missing.is_empty(),
            "K8S_BIN is {}, which lacks {}",
            named.display(),
            missing.join(", ")
        );
        return Ok(named);
    }

    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache =
        cache.context("there is no home folder to install into; set K8S_BIN")?.join("trimtab");
    fs::create_dir_all(&cache)?;
    // Tests start together, and only one may install.
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;

    let prefix = cache.join(format!("kubernetes-{KUBERNETES}"));
    // Written last, so that an interrupted install is done again.
    let complete = prefix.join("complete");
    if !complete.exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(&prefix)?;
        File::create(complete)?;
    }
    Ok(prefix.join("bin"))
}

fn install(prefix: &Path) -> Result<()> {
    for tool in ["micromamba", "mamba", "conda"] {
        let started = Command::new(tool)
            .args([
                "create",
                "--quiet",
                "--yes",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(prefix)
            .args([
                format!("kubernetes-server={KUBERNETES}"),
                format!("kubernetes-client={KUBERNETES}"),
                format!("etcd={ETCD}"),
            ])
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .spawn();
        let mut child = match started {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other?,
        };
        eprintln!(
            "Installing Kubernetes {KUBERNETES} and etcd into {} with {tool}.",
            prefix.display()
        );
        ensure!(child.wait()?.success(), "{tool} could not install them; {}", alternative());
        return Ok(());
    }
    bail!(
        "a real control plane is needed. Install micromamba, mamba or conda, and it is fetched for you; {}",
        alternative()
    )
}

fn alternative() -> String {
    format!("or set K8S_BIN to a folder that holds {} (Kubernetes {KUBERNETES})", NEEDED.join(", "))
}
