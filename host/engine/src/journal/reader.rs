//! Reads a journal line by line, past whatever is torn.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use trimtab_decision::document::MAX_BYTES;

use super::{Record, VERSION, segments};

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

/// The content of each file, oldest first. It ends in a line break even if its last line is torn.
pub fn read_files(
    state_dir: &Path,
) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    let dir = segments::open(state_dir)?;
    Ok(segments::list(&dir)?.into_iter().map(move |(number, _)| {
        let mut content = match dir.read(segments::name(number)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            content => content?,
        };
        content.push(b'\n');
        Ok(content)
    }))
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
