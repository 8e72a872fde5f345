//! Finds the real programs that tests run, installing them into a cache the first time.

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

    let packages = [
        format!("kubernetes-server={KUBERNETES}"),
        format!("kubernetes-client={KUBERNETES}"),
        format!("etcd={ETCD}"),
    ];
    let prefix = cached(&format!("kubernetes-{KUBERNETES}"), |prefix| install(prefix, &packages));
    let alternative = format!(
        "K8S_BIN may name a folder that holds {} (Kubernetes {KUBERNETES})",
        NEEDED.join(", ")
    );
    Ok(prefix.context(alternative)?.join("bin"))
}

/// A program from conda-forge, in the version that the tests are known to work with, or from Debian.
pub fn tool(program: &str) -> Result<PathBuf> {
    let package = match program {
        "cosign" => "cosign=3.0.4".into(),
        "oras" => "oras=1.2.3".into(),
        "helm" => "kubernetes-helm=4.2.0".into(),
        "promtool" => return from_debian("promtool prometheus", program),
        "docker-registry" | "prometheus" => return from_debian(program, program),
        "opa" => "opa=1.17.0".into(),
        "lua" => "lua=5.4".into(),
        "go" => "go-nocgo=1.26".into(),
        "staticcheck" => "staticcheck=2026.1".into(),
        "node" => "nodejs=22".into(),
        "python" => "python=3.12".into(),
        "kubelet" => format!("kubernetes-node={KUBERNETES}"),
        _ => bail!("no package is known for {program}"),
    };
    Ok(cached(&package.replace('=', "-"), |prefix| install(prefix, &[package]))?
        .join("bin")
        .join(program))
}

/// Installed, or else unpacked into the cache from the first of `packages` that this release has.
fn from_debian(packages: &str, program: &str) -> Result<PathBuf> {
    let installed = Path::new("/usr/bin").join(program);
    if installed.exists() {
        return Ok(installed);
    }
    let prefix = cached(program, |prefix| {
        fs::create_dir_all(prefix.join("lists/partial"))?;
        // With lists of its own, apt needs no root.
        let apt = r#"apt-get -qq -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)""#;
        let script = format!(
            "{apt} update; for package in {packages}; do {apt} download $package 2>/dev/null && break; done
             dpkg-deb -x ./*.deb . && rm -rf lists ./*.bin ./*.deb"
        );
        succeed(Command::new("sh").args(["-c", &script]).current_dir(prefix))
    });
    Ok(prefix
        .with_context(|| format!("install {program} as {}", installed.display()))?
        .join("usr/bin")
        .join(program))
}

pub fn succeed(command: &mut Command) -> Result<()> {
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status();
    ensure!(
        status
            .with_context(|| format!("cannot start {}", command.get_program().display()))?
            .success(),
        "{command:?} failed"
    );
    Ok(())
}

/// The folder `name` in the cache, which `fill` makes the first time.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.context("there is no home folder to install into")?.join("trimtab");
    fs::create_dir_all(&cache)?;
    // Tests start together, and only one may install.
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;

    let prefix = cache.join(name);
    // Written last, so that an interrupted install is done again.
    let complete = prefix.join("complete");
    if !complete.exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        fill(&prefix)?;
        File::create(complete)?;
    }
    Ok(prefix)
}

fn install(prefix: &Path, packages: &[String]) -> Result<()> {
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
            .args(packages)
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .spawn();
        let mut child = match started {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other?,
        };
        eprintln!("Installing {} into {} with {tool}.", packages.join(", "), prefix.display());
        ensure!(child.wait()?.success(), "{tool} could not install {}", packages.join(", "));
        return Ok(());
    }
    bail!("install micromamba, mamba or conda, which then fetches {}", packages.join(", "))
}
