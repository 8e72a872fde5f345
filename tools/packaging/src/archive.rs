//! The archive of one architecture: the binary, the manual, the WIT and what installs it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{LOCAL_IMAGE, VERSION, binary::Architecture, in_repository, pack, stdout_of};

pub fn file_name(architecture: Architecture) -> String {
    format!("trimtab-{VERSION}-linux-{}.tar.gz", architecture.machine)
}

/// Its chart and manifests name the repository `image`.
pub fn build(
    binary: &Path,
    architecture: Architecture,
    image: &str,
    folder: &Path,
) -> Result<PathBuf> {
    let (stage, file) = (tempfile::tempdir()?, file_name(architecture));
    let name = file.trim_end_matches(".tar.gz");
    let top = stage.path().join(name);
    fs::create_dir(&top)?;
    fs::copy(binary, top.join("trimtab"))?;
    stage_files(image, &top)?;
    fs::create_dir_all(folder)?;
    pack(stage.path(), &[name], &folder.join(&file))?;
    Ok(folder.join(&file))
}

/// Copies all but the binary into `folder`.
pub(crate) fn stage_files(image: &str, folder: &Path) -> Result<()> {
    let files = ["LICENSE", "README.md", "SECURITY.md", "deploy", "docs", "wit"];
    stdout_of(Command::new("cp").arg("-R").args(files.map(in_repository)).arg(folder))?;
    for file in ["deploy/chart/values.yaml", "deploy/trimtab.yaml"].map(|file| folder.join(file)) {
        fs::write(&file, fs::read_to_string(&file)?.replace(LOCAL_IMAGE, image))?;
    }
    Ok(())
}
