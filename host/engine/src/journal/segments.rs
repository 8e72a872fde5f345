//! The journal's files: `journal/NUMBER.jsonl`, the highest number last. Older ones end in `.jsonl.gz`.

use std::{io, path::Path};

use cap_std::{
    ambient_authority,
    fs::{Dir, File, OpenOptions, OpenOptionsExt},
};

const FOLDER: &str = "journal";

pub fn open(state_dir: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(state_dir.join(FOLDER), ambient_authority())
}

pub fn create(state_dir: &Path) -> io::Result<Dir> {
    Dir::create_ambient_dir_all(state_dir.join(FOLDER), ambient_authority())?;
    open(state_dir)
}

/// Requests hold the labels and annotations of tenants' objects, so only the host's user may read it.
pub fn create_file(dir: &Dir, name: &str) -> io::Result<File> {
    dir.open_with(name, OpenOptions::new().write(true).create(true).truncate(true).mode(0o600))
}

/// One file of the journal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub number: u64,
    pub is_compressed: bool,
    pub bytes: u64,
}

impl Segment {
    pub fn name(&self) -> String {
        format!("{:010}.jsonl{}", self.number, if self.is_compressed { ".gz" } else { "" })
    }
}

/// Returns the segments, oldest first. One that is being compressed may be there in both forms, the
/// plain one first. Files with other names are ignored.
pub fn list(dir: &Dir) -> io::Result<Vec<Segment>> {
    let mut segments = Vec::new();
    for entry in dir.entries()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some(number) = name.split('.').next().and_then(|number| number.parse().ok())
            && let Ok(metadata) = entry.metadata()
            && metadata.is_file()
        {
            let segment =
                Segment { number, is_compressed: name.ends_with(".gz"), bytes: metadata.len() };
            if segment.name() == name {
                segments.push(segment);
            }
        }
    }
    segments.sort_unstable();
    Ok(segments)
}
