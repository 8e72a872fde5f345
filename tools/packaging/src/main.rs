//! The steps behind `make image`, `dist`, `publish`, `bench` and `manifests`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use trimtab_packaging::{
    binary::{self, Architecture},
    image, manifests, release,
};

const USAGE: &str = "usage: trimtab-packaging TASK, which is one of
  binary PROFILE ARCHITECTURE
  image FOLDER PROFILE ARCHITECTURE...
  dist FOLDER IMAGE PROFILE ARCHITECTURE...
  publish FOLDER IMAGE
  manifests TRIMTAB";

fn binaries(profile: &str, names: &[&str]) -> Result<Vec<(Architecture, PathBuf)>> {
    let architectures = names.iter().map(|name| name.parse()).collect::<Result<Vec<_>>>()?;
    let build = |architecture| Ok((architecture, binary::build(architecture, profile)?));
    architectures.into_iter().map(build).collect()
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let made = match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["binary", profile, name] => binary::build(name.parse()?, profile)?,
        ["image", folder, profile, names @ ..] => {
            image::build(&binaries(profile, names)?, Path::new(folder))?
        }
        ["dist", folder, image, profile, names @ ..] => {
            release::build(&binaries(profile, names)?, image, Path::new(folder))?;
            folder.into()
        }
        ["publish", folder, image] => return release::publish(Path::new(folder), image),
        ["manifests", trimtab] => manifests::write(Path::new(trimtab))?,
        _ => bail!(USAGE),
    };
    println!("{}", made.display());
    Ok(())
}
