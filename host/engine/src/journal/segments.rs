//! The journal's files: `journal/NUMBER.jsonl`, the highest number last.

use std::{io, path::Path};

use cap_std::{ambient_authority, fs::Dir};

const FOLDER: &str = "journal";

pub fn open(state_dir: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(state_dir.join(FOLDER), ambient_authority())
}

pub fn create(state_dir: &Path) -> io::Result<Dir> {
    Dir::create_ambient_dir_all(state_dir.join(FOLDER), ambient_authority())?;
    open(state_dir)
}

pub fn name(number: u64) -> String {
    format!("{number:010}.jsonl")
}

/// Returns each segment's number and size, oldest first. Files with other names are ignored.
pub fn list(dir: &Dir) -> io::Result<Vec<(u64, u64)>> {
    let mut segments = Vec::new();
    for entry in dir.entries()? {
        let entry = entry?;
        let file_name = entry.file_name();
        let number = file_name.to_str().and_then(|name| name.strip_suffix(".jsonl")?.parse().ok());
        if let Some(number) = number
            && file_name == *name(number)
            && let Ok(metadata) = entry.metadata()
            && metadata.is_file()
        {
            segments.push((number, metadata.len()));
        }
    }
    segments.sort_unstable();
    Ok(segments)
}
