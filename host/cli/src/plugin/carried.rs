//! The files of this repository that the binary carries, to write into projects.

use std::{collections::BTreeMap, fs, path::Path};

use crate::{failure::Failure, output};

static CARRIED: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/carried.rs"));

/// The text of each file, by its relative path.
pub type Files = BTreeMap<String, String>;

/// The files whose paths begin with one of `prefixes`.
pub fn starting_with(prefixes: &[&str]) -> Files {
    let is_wanted = |path: &str| prefixes.iter().any(|prefix| path.starts_with(prefix));
    let wanted = CARRIED.iter().filter(|(path, _)| is_wanted(path));
    wanted.map(|(path, text)| (path.to_string(), text.to_string())).collect()
}

/// The files under `folder`, by their paths from there.
pub fn under(folder: &str) -> Files {
    let prefix = format!("{folder}/");
    let files = starting_with(&[&prefix]).into_iter();
    files.map(|(path, text)| (path[prefix.len()..].to_owned(), text)).collect()
}

pub fn write(folder: &Path, files: &Files) -> Result<(), Failure> {
    for (path, text) in files {
        let path = folder.join(path);
        // A failure shows when the file is written.
        let _ = path.parent().map(fs::create_dir_all);
        output::file(&path, text.as_bytes())?;
    }
    Ok(())
}
