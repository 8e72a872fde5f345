//! Reads a journal line by line, past whatever is torn.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use cap_std::fs::Dir;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use trimtab_decision::document::MAX_BYTES;

use super::{
    Record, VERSION,
    segments::{self, Segment},
};

/// Lines that were passed over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    pub unreadable: usize,
    /// Written by a later release.
    pub newer: usize,
}

/// Visits every record under a state folder, oldest first. The host may be writing meanwhile.
pub fn read_folder(
    state_dir: &Path,
    damage: &mut Damage,
    mut visit: impl FnMut(Record),
) -> io::Result<()> {
    read_files(state_dir)?.try_for_each(|file| read_lines(file?.as_slice(), damage, &mut visit))
}

/// Visits every record in an export, or in one of a journal's files.
pub fn read_file(path: &Path, damage: &mut Damage, visit: impl FnMut(Record)) -> io::Result<()> {
    let file = File::open(path)?;
    if path.extension().is_some_and(|extension| extension == "gz") {
        return read_lines(MultiGzDecoder::new(file), damage, visit);
    }
    read_lines(file, damage, visit)
}

/// The content of each file, oldest first. It ends in a line break even if its last line is torn.
pub fn read_files(
    state_dir: &Path,
) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    let dir = segments::open(state_dir)?;
    let mut segments = segments::list(&dir)?;
    segments.dedup_by_key(|segment| segment.number);
    Ok(segments.into_iter().map(move |segment| {
        let mut content = read_segment(&dir, segment.number)?;
        content.push(b'\n');
        Ok(content)
    }))
}

/// The segment may have been compressed or dropped since it was listed.
fn read_segment(dir: &Dir, number: u64) -> io::Result<Vec<u8>> {
    for is_compressed in [false, true] {
        let stored = match dir.read(Segment { number, is_compressed, bytes: 0 }.name()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            stored => stored?,
        };
        if !is_compressed {
            return Ok(stored);
        }
        let mut content = Vec::new();
        if MultiGzDecoder::new(stored.as_slice()).read_to_end(&mut content).is_err() {
            // What is left of a damaged file is read, and the rest counts as a torn line.
            content.extend(b"damaged");
        }
        return Ok(content);
    }
    Ok(Vec::new())
}

/// Visits every record in `source`, which is UTF-8, or UTF-16 with a byte-order mark.
pub fn read_lines(
    source: impl Read,
    damage: &mut Damage,
    mut visit: impl FnMut(Record),
) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let source = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(source);
    let (mut source, mut line) = (BufReader::new(source), Vec::new());
    while source.by_ref().take(MAX_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
        if line.len() >= MAX_BYTES {
            return Err(io::Error::other(format!("a line is longer than {} MiB", MAX_BYTES >> 20)));
        }
        // Exports that were joined into one file may each begin with a byte-order mark.
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        match serde_json::from_slice::<Record>(text) {
            Ok(record)
                if record.version <= VERSION
                    && record.answer.is_some() != record.fault.is_some() =>
            {
                visit(record)
            }
            _ if text.is_empty() => {}
            _ if serde_json::from_slice::<Versioned>(text)
                .is_ok_and(|other| other.version > VERSION) =>
            {
                damage.newer += 1
            }
            _ => damage.unreadable += 1,
        }
        line.clear();
    }
    Ok(())
}
