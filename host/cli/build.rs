//! Lists the files that `trimtab plugin new` vendors, for the binary to carry.

use std::{
    env,
    error::Error,
    fs, io,
    path::{Path, PathBuf},
};

const VENDORED: [&str; 5] =
    ["LICENSE", "wit", "plugins/sdk", "host/decision/src", "host/decision/Cargo.toml"];

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let mut files = Vec::new();
    for path in VENDORED.map(|path| root.join(path)) {
        println!("cargo::rerun-if-changed={}", path.display());
        collect(path, &mut files)?;
    }
    files.sort();
    let mut table = String::from("[");
    for file in files {
        table += &format!("({:?}, include_str!({file:?})),", file.strip_prefix(&root)?);
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("vendored.rs"), table + "]")?)
}

fn collect(path: PathBuf, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| collect(entry?.path(), files));
    }
    // An editor's leftovers stay behind.
    if path.ends_with("LICENSE")
        || path
            .extension()
            .is_some_and(|end| ["rs", "toml", "wit"].iter().any(|known| end == *known))
    {
        files.push(path);
    }
    Ok(())
}
