//! Lists the files that `trimtab plugin new` writes, for the binary to carry.

use std::{
    env,
    error::Error,
    fs, io,
    path::{Path, PathBuf},
};

const CARRIED: [&str; 7] = [
    "LICENSE",
    "wit",
    "plugins/sdk",
    "host/decision/src",
    "host/decision/Cargo.toml",
    "examples/starters",
    "languages",
];
/// What editors and tools leave behind has other endings.
const ENDINGS: [&str; 14] = [
    ".rs",
    ".toml",
    ".wit",
    ".ts",
    ".json",
    ".go",
    "go.mod",
    ".py",
    "py.typed",
    ".txt",
    ".md",
    ".yaml",
    "gitignore",
    "LICENSE",
];

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let mut files = Vec::new();
    for path in CARRIED.map(|path| root.join(path)) {
        println!("cargo::rerun-if-changed={}", path.display());
        collect(path, &mut files)?;
    }
    files.sort();
    let mut table = String::from("[");
    for file in files {
        table += &format!("({:?}, include_str!({file:?})),", file.strip_prefix(&root)?);
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("carried.rs"), table + "]")?)
}

fn collect(path: PathBuf, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| collect(entry?.path(), files));
    }
    if ENDINGS.iter().any(|ending| path.to_string_lossy().ends_with(ending)) {
        files.push(path);
    }
    Ok(())
}
