//! The files of a release, and their way into a registry.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use trimtab_programs::{succeed, tool};

use crate::{VERSION, archive, binary::Architecture, image, sha256};

fn chart_file_name() -> String {
    format!("trimtab-{VERSION}.tgz")
}

/// Writes the archives, the image, the chart and their checksums. The chart names the repository `image`.
pub fn build(binaries: &[(Architecture, PathBuf)], image: &str, folder: &Path) -> Result<()> {
    let mut files = vec![image::build(binaries, folder)?, chart(image, folder)?];
    for (architecture, binary) in binaries {
        files.push(archive::build(binary, *architecture, image, folder)?);
    }
    let mut sums = String::new();
    for file in files {
        let name = file.file_name().unwrap_or_default().display();
        sums += &format!("{}  {name}\n", sha256(&fs::read(&file)?));
    }
    Ok(fs::write(folder.join("SHA256SUMS"), sums)?)
}

fn chart(image: &str, folder: &Path) -> Result<PathBuf> {
    let stage = tempfile::tempdir()?;
    archive::stage_files(image, stage.path())?;
    let mut helm = Command::new(tool("helm")?);
    helm.args(["package", "--kubeconfig=/dev/null", "--destination"]);
    succeed(helm.arg(folder).arg(stage.path().join("deploy/chart")))?;
    Ok(folder.join(chart_file_name()))
}

/// Pushes the image to `image`, and the chart to `image/charts/trimtab`, under docker's login.
pub fn publish(folder: &Path, image: &str) -> Result<()> {
    let is_loopback = image.starts_with("127.0.0.1:") || image.starts_with("localhost:");
    let mut oras = Command::new(tool("oras")?);
    oras.args(["copy", "--from-oci-layout", &format!("--to-plain-http={is_loopback}")])
        .arg(format!("{}:{VERSION}", folder.join(image::file_name()).display()))
        .arg(format!("{image}:{VERSION}"));
    succeed(&mut oras)?;
    let mut helm = Command::new(tool("helm")?);
    helm.args(["push", "--kubeconfig=/dev/null", &format!("--plain-http={is_loopback}")]);
    succeed(helm.arg(folder.join(chart_file_name())).arg(format!("oci://{image}/charts")))
}
