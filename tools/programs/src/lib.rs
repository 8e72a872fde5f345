//! Finds the real programs that tests and packaging run, installing them into a cache the first time.

use std::{
    env,
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

const KUBERNETES: &str = "1.34.3";
/// The oldest release that trimtab supports.
pub const OLDEST_KUBERNETES: &str = "1.31.4";
const ETCD: &str = "3.4.16";
const NEEDED: [&str; 5] =
    ["etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kubectl"];

/// The folder with the control plane's programs, of the release that most tests use.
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

    let alternative = format!(
        "K8S_BIN may name a folder that holds {} (Kubernetes {KUBERNETES})",
        NEEDED.join(", ")
    );
    folder_of(KUBERNETES).context(alternative)
}

/// As [`folder`], for one release of Kubernetes.
pub fn folder_of(release: &str) -> Result<PathBuf> {
    let packages = [
        format!("kubernetes-server={release}"),
        format!("kubernetes-client={release}"),
        format!("etcd={ETCD}"),
    ];
    Ok(cached(&format!("kubernetes-{release}"), |prefix| install(prefix, &packages))?.join("bin"))
}

/// A program from conda-forge, in the version that the tests are known to work with, or from Debian.
pub fn tool(program: &str) -> Result<PathBuf> {
    let package = match program {
        "cosign" => "cosign=3.0.4".into(),
        "oras" => "oras=1.2.3".into(),
        "helm" => "kubernetes-helm=4.2.0".into(),
        "promtool" => return from_debian("promtool prometheus", program),
        "docker-registry" | "prometheus" => return from_debian(program, program),
        "actionlint" => "actionlint=1.7.12".into(),
        "shellcheck" => "shellcheck=0.11.0".into(),
        "cargo-deny" => "cargo-deny=0.19.0".into(),
        "cargo-auditable" => return from_cargo(program, "0.7"),
        "openssl" => "openssl=3.5".into(),
        "syft" => "syft=1.44.0".into(),
        "zig" => "zig=0.14.1".into(),
        "qemu-aarch64-static" | "qemu-x86_64-static" => {
            return from_debian("qemu-user-static", program);
        }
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

/// Mozilla's certificate authorities in PEM. The machine's own file may have a company's in it too.
pub fn public_authorities() -> Result<PathBuf> {
    let prefix =
        cached("ca-certificates-2026", |prefix| install(prefix, &["ca-certificates=2026".into()]));
    Ok(prefix?.join("ssl/cacert.pem"))
}

fn from_cargo(program: &str, version: &str) -> Result<PathBuf> {
    let prefix = cached(&format!("{program}-{version}"), |prefix| {
        let mut cargo = Command::new("cargo");
        cargo.args(["install", "--locked", "--debug", program, &format!("--version=^{version}")]);
        succeed(cargo.arg("--root").arg(prefix))
    });
    Ok(prefix?.join("bin").join(program))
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

/// What a command that must succeed prints.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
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
