//! What becomes of a file that has to make room: it is thinned out and compressed.
//!
//! One busy subject would otherwise push out the records of all others, and its own earlier steps.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Write},
};

use cap_std::fs::Dir;
use flate2::{Compression, write::GzEncoder};

use super::{
    Record, VERSION,
    segments::{self, Segment},
};
use crate::Digest;

/// Where the compressed file is written. It gets its name only when it is whole.
const UNFINISHED: &str = "compressing.tmp";

/// Writes the compressed twin of a plain segment, and returns that.
pub fn compress(dir: &Dir, plain: &Segment) -> io::Result<Segment> {
    let mut compressed = Segment { is_compressed: true, ..*plain };
    let written = write_thinned(dir, plain).and_then(|bytes| {
        compressed.bytes = bytes;
        dir.rename(UNFINISHED, dir, compressed.name())
    });
    if written.is_err() {
        // The disk may be full, and then this takes room that records need.
        let _ = dir.remove_file(UNFINISHED);
    }
    written.map(|()| compressed)
}

fn write_thinned(dir: &Dir, plain: &Segment) -> io::Result<u64> {
    let lines = || dir.open(plain.name()).map(|file| BufReader::new(file).split(b'\n'));
    let is_kept = lines_to_keep(lines()?)?;
    let mut encoder =
        GzEncoder::new(segments::create_file(dir, UNFINISHED)?, Compression::default());
    for (line, is_kept) in lines()?.zip(is_kept) {
        if is_kept {
            encoder.write_all(&line?)?;
            encoder.write_all(b"\n")?;
        }
    }
    Ok(encoder.finish()?.metadata()?.len())
}

/// Of a subject's records in a row that are about one step, the last is kept, as it ended the step. So
/// is any line that this release cannot read.
fn lines_to_keep(lines: impl Iterator<Item = io::Result<Vec<u8>>>) -> io::Result<Vec<bool>> {
    let (mut is_kept, mut latest) = (Vec::new(), HashMap::new());
    for (number, line) in lines.enumerate() {
        is_kept.push(true);
        let Ok(record) = serde_json::from_slice::<Record>(&line?) else { continue };
        if record.version > VERSION || !record.request["context"].is_object() {
            continue;
        }
        let step = Digest::of(record.step().to_string().as_bytes());
        if let Some((before, its_step)) = latest.insert(record.series(), (number, step.clone()))
            && its_step == step
        {
            is_kept[before] = false;
        }
    }
    Ok(is_kept)
}
