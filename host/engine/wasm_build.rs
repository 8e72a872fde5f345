//! Builds plugins from a build script. The test harness uses it too.

use std::{
    env,
    error::Error,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

pub const BARE: &str = "wasm32-unknown-unknown";

/// Compiles, for each target, the plugin crates in a folder of the workspace, and writes
/// `$OUT_DIR/plugins.rs`: an array of each one's name and bytes.
pub fn embed_plugins(folders: &[(&str, &str)]) -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let shared = ["plugins/sdk", "host/decision/src", "wit", "Cargo.toml", "Cargo.lock"];
    for input in folders.iter().map(|(folder, _)| *folder).chain(shared) {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }

    // The outer cargo holds the lock on its own folder. Staying out of OUT_DIR, which is
    // target/[TRIPLE/]PROFILE/build/CRATE/out, lets clippy, tests and release builds share the work.
    let mut outer = out.ancestors().nth(4).unwrap_or(&out);
    if outer.ends_with(env::var("TARGET")?) {
        outer = outer.parent().unwrap_or(outer);
    }
    let target_dir = outer.join("plugins");
    let mut table = String::from("[");
    for (folder, target) in folders {
        let mut plugins = Vec::new();
        for entry in fs::read_dir(root.join(folder))? {
            let entry = entry?;
            let manifest = entry.path().join("Cargo.toml");
            if entry.file_name() != "sdk" && manifest.exists() {
                let name = entry.file_name().to_string_lossy().into_owned();
                plugins.push((name, package_name(&manifest)?));
            }
        }
        plugins.sort();
        let packages: Vec<_> = plugins.iter().map(|(_, package)| package.clone()).collect();
        compile(&root, &packages, target, &target_dir)?;
        for (name, package) in &plugins {
            let file = format!("{}.wasm", package.replace('-', "_"));
            let copy = out.join(&file);
            fs::copy(target_dir.join(target).join("plugin").join(&file), &copy)?;
            write!(table, "({name:?}, include_bytes!({copy:?})),")?;
        }
    }
    Ok(fs::write(out.join("plugins.rs"), table + "]")?)
}

/// A plugin has its folder's name, which its package cannot share with one of its dependencies.
fn package_name(manifest: &Path) -> Result<String, Box<dyn Error>> {
    let text = fs::read_to_string(manifest)?;
    let name = text.lines().find_map(|line| line.strip_prefix("name = "));
    Ok(name.ok_or(format!("{} has no name", manifest.display()))?.trim_matches('"').into())
}

fn compile(
    root: &Path,
    packages: &[String],
    target: &str,
    target_dir: &Path,
) -> Result<(), Box<dyn Error>> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(root)
        .args(["build", "--locked", "--profile", "plugin", "--target", target])
        .args(packages.iter().flat_map(|package| ["--package", package]))
        .arg("--target-dir")
        .arg(target_dir)
        .env("CARGO_BUILD_BUILD_DIR", target_dir)
        // The host's flags, and clippy, are not for the guest.
        .env("CARGO_ENCODED_RUSTFLAGS", path_remapping())
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    if cargo.status()?.success() {
        return Ok(());
    }
    Err(format!(
        "the plugins did not compile; if the target is missing, run `rustup target add {target}`"
    )
    .into())
}

/// Keeps the builder's home folder out of panic messages, and so out of the digests.
fn path_remapping() -> String {
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    let mut flags: Vec<_> = registries
        .into_iter()
        .flatten()
        .flatten()
        .map(|registry| format!("--remap-path-prefix={}=crates", registry.path().display()))
        .collect();
    flags.sort();
    flags.join("\x1f")
}
