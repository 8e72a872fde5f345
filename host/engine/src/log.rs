//! What one call wrote, through the contract's `log` or to stdout and stderr.

use trimtab_decision::text;

use crate::limits::MAX_LOG_BYTES;

pub(crate) const CUT: &str = "[log cut at 64 KiB]";

#[derive(Default)]
pub(crate) struct Log {
    lines: Vec<String>,
    /// Output since the last line break.
    unfinished: Vec<u8>,
    bytes: usize,
}

impl Log {
    /// How much more is worth copying out of the guest: enough to know that the log is full.
    pub fn room(&self) -> usize {
        (MAX_LOG_BYTES + 1).saturating_sub(self.bytes + self.unfinished.len())
    }

    pub fn write_line(&mut self, line: &str) {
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
            self.unfinished.extend(piece);
            if self.unfinished.pop_if(|byte| *byte == b'\n').is_some() {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.unfinished);
        self.write_line(&String::from_utf8_lossy(&line));
    }

    pub fn into_lines(mut self) -> Vec<String> {
        if !self.unfinished.is_empty() {
            self.end_line();
        }
        self.lines
    }
}
