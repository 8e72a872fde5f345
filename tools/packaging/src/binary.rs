//! Builds static binaries, for any of the architectures from any of them.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    str::FromStr,
};

use anyhow::{Result, bail};
use trimtab_programs::{succeed, tool};

use crate::{in_repository, stdout_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture {
    /// As `uname -m`, Rust and the archives name it.
    pub machine: &'static str,
    /// As images name it.
    pub image: &'static str,
}

pub const ARCHITECTURES: [Architecture; 2] = [
    Architecture { machine: "x86_64", image: "amd64" },
    Architecture { machine: "aarch64", image: "arm64" },
];

impl FromStr for Architecture {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        match ARCHITECTURES.into_iter().find(|known| [known.machine, known.image].contains(&name)) {
            Some(found) => Ok(found),
            None => bail!("there is no architecture {name:?}; there are amd64 and arm64"),
        }
    }
}

/// Builds `trimtab`, and returns its path. cargo-auditable puts the list of its crates into
/// it, where scanners look for one.
pub fn build(architecture: Architecture, profile: &str) -> Result<PathBuf> {
    let triple = format!("{}-unknown-linux-musl", architecture.machine);
    let library =
        stdout_of(Command::new("rustc").args(["--print=target-libdir", "--target", &triple]))?;
    if !Path::new(library.trim()).exists() {
        succeed(Command::new("rustup").args(["target", "add", &triple]))?;
    }
    let target_dir = env::var_os("CARGO_TARGET_DIR").map_or(in_repository("target"), PathBuf::from);
    let target_dir = std::path::absolute(target_dir)?;
    let output = target_dir.join(&triple);

    let mut cargo = Command::new(tool("cargo-auditable")?);
    cargo
        .args(["auditable", "rustc", "--locked", "--package=trimtab", "--bin=trimtab"])
        .args(["--profile", profile])
        .args(["--target", &triple, "--target-dir"])
        .arg(&target_dir)
        .current_dir(in_repository(""))
        .env(format!("CC_{}", triple.replace('-', "_")), c_compiler(architecture, &output)?)
        // Rust has its own linker and its own copy of musl, so nothing comes from this machine.
        .env(format!("CARGO_TARGET_{}_LINKER", triple.replace('-', "_").to_uppercase()), "rust-lld")
        .env(format!("CARGO_PROFILE_{}_STRIP", profile.to_uppercase()), "true");
    if architecture.machine == "x86_64" {
        cargo.arg("--").args(fast_copying(&output)?);
    }
    succeed(&mut cargo)?;
    Ok(output.join(if profile == "dev" { "debug" } else { profile }).join("trimtab"))
}

/// On amd64, musl's `memcpy` and `memmove` are slow to start, which doubles the time to parse a list of pods.
/// This builds those of Zig's runtime library, and returns the flags that link them ahead of musl's.
fn fast_copying(folder: &Path) -> Result<Vec<String>> {
    let zig = tool("zig")?;
    let sources = zig.with_file_name("../lib/zig/compiler_rt");
    let mut flags = vec![format!("-Lnative={}", folder.display())];
    for function in ["memcpy", "memmove"] {
        succeed(
            Command::new(&zig)
                .args(["build-lib", "-target", "x86_64-linux-musl", "-mcpu=baseline"])
                // Without `-fno-builtin`, a loop in `memcpy` could become a call to `memcpy`.
                .args(["-OReleaseFast", "-fPIC", "-fno-builtin", "-fstrip"])
                .arg(sources.join(format!("{function}.zig")))
                .current_dir(folder),
        )?;
        flags.push(format!("-lstatic:+whole-archive={function}"));
    }
    Ok(flags)
}

/// ring, wasmtime and mimalloc have some C. Zig compiles it for any target, with musl's headers.
fn c_compiler(architecture: Architecture, folder: &Path) -> Result<PathBuf> {
    let (zig, machine) = (tool("zig")?, architecture.machine);
    // The cc crate names the target as Rust does, which Zig refuses. Zig would also add a sanitizer.
    let script = format!(
        r#"#!/bin/sh
for argument; do
  shift
  case $argument in --target=*) ;; *) set -- "$@" "$argument" ;; esac
done
exec {zig:?} cc -target {machine}-linux-musl -fno-sanitize=undefined "$@"
"#
    );
    let path = folder.join("zig-cc");
    fs::create_dir_all(folder)?;
    fs::write(&path, script)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    Ok(path.canonicalize()?)
}
