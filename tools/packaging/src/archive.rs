use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{VERSION, in_repository, pack, stdout_of};

pub fn build(binary: &Path, folder: &Path) -> Result<PathBuf> {
    let (stage, name) =
        (tempfile::tempdir()?, format!("trimtab-{VERSION}-linux-{}", std::env::consts::ARCH));
    let top = stage.path().join(&name);
    fs::create_dir(&top)?;
    fs::copy(binary, top.join("trimtab"))?;
    stdout_of(
        Command::new("cp")
            .arg("-R")
            .args(["LICENSE", "README.md", "deploy", "docs", "wit"].map(in_repository))
            .arg(&top),
    )?;
    fs::create_dir_all(folder)?;
    let archive = folder.join(format!("{name}.tar.gz"));
    pack(stage.path(), &[&name], &archive)?;
    Ok(archive)
}
