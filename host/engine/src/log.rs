//! What one call wrote, through the contract's `log` or to stdout and stderr.

use trimtab_decision::text;

use crate::{last_words::LastWords, limits::MAX_LOG_BYTES};

const CUT: &str = "[log cut at 64 KiB]";

#[derive(Default)]
pub(crate) struct Log {
    lines: Vec<String>,
    bytes: usize,
    /// Output since the last line break.
    unfinished: Vec<u8>,
    /// Kept even when the log is full: it may be a panic's message.
    last_words: LastWords,
}

impl Log {
    pub fn write_line(&mut self, line: &str) {
        self.last_words.hear(line);
        let Some(room) = MAX_LOG_BYTES.checked_sub(self.bytes) else { return };
        self.lines.push(text::cut(line, room).into_owned());
        // The extra byte bounds a flood of empty lines.
        self.bytes += line.len() + 1;
        if self.bytes > MAX_LOG_BYTES {
            self.lines.push(CUT.into());
        }
    }

    pub fn write_bytes(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = piece.strip_suffix(b"\n");
            self.unfinished.extend(line.unwrap_or(piece));
            self.unfinished.truncate(MAX_LOG_BYTES + 1);
            if line.is_some() {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.unfinished);
        self.write_line(&String::from_utf8_lossy(&line));
    }

    /// The lines, and the one to show with a fault.
    pub fn finish(mut self) -> (Vec<String>, String) {
        if !self.unfinished.is_empty() {
            self.end_line();
        }
        (self.lines, self.last_words.into_line())
    }
}
