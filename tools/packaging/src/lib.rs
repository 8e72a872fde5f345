//! What is shipped. The Makefile runs this, and the tests check what it made.

pub mod archive;
pub mod binary;
pub mod image;
pub mod manifests;
pub mod release;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use trimtab_programs::stdout_of;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The image that the chart and the plain manifests name, unless a release names its own.
pub const LOCAL_IMAGE: &str = "localhost/trimtab";

fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The same files give the same archive, whoever packs them. Its name says how it is compressed.
fn pack(folder: &Path, entries: &[&str], archive: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args([
        "--sort=name",
        "--mtime=@0",
        "--owner=0",
        "--group=0",
        "--numeric-owner",
        "--mode=a+rX,go-w",
        "-caf",
    ]);
    stdout_of(tar.arg(archive).arg("-C").arg(folder).args(entries)).map(drop)
}
