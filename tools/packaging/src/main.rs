use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use trimtab_packaging::{archive, image, manifests};

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [task, binary, place] = &args[..] else {
        bail!("usage: trimtab-packaging image|dist|root TRIMTAB FOLDER, or manifests TRIMTAB HELM");
    };
    let (binary, place) = (Path::new(binary), Path::new(place));
    let made: PathBuf = match task.as_str() {
        "image" => image::build(binary, place)?,
        "root" => image::fill_root(binary, place).map(|()| place.into())?,
        "dist" => archive::build(binary, place)?,
        "manifests" => manifests::write(binary, place)?,
        _ => bail!("there is no task {task:?}"),
    };
    println!("{}", made.display());
    Ok(())
}
