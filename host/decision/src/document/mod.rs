//! Reads a request, case, settings or manifest file, as JSON or YAML, however an editor saved it.

mod parse;
mod stream;

use std::{io::Read, panic, thread};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

use self::parse::{Dialect, parse};

/// The size of the largest file that is read.
pub const MAX_BYTES: usize = 64 << 20;

/// Why a file cannot be used. The message does not name the file, so the caller should.
#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    /// The operating system reported an error.
    #[error("{0}")]
    Read(#[from] std::io::Error),
    /// The file is larger than [`MAX_BYTES`].
    #[error("it is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    /// The bytes are not valid text.
    #[error("line {line} is neither UTF-8 nor UTF-16; save the file as UTF-8")]
    Encoding {
        /// The first line that cannot be decoded, counted from 1.
        line: usize,
    },
    /// The file holds nothing but white space, comments and document markers.
    #[error("it is empty")]
    Empty,
    /// The text is neither JSON nor YAML, or does not have the fields that were asked for.
    #[error("{0}")]
    Content(String),
}

/// Text that has been decoded, but not yet parsed.
pub struct Document {
    text: String,
    /// How many lines of the file come before `text`. Only [`Self::split`] makes it more than 0.
    lines_before: usize,
}

impl Document {
    /// Reads `source` to its end and decodes it. Reading stops just past [`MAX_BYTES`].
    pub fn read(source: impl Read) -> Result<Self, DocumentError> {
        let mut bytes = Vec::new();
        source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Self::decode(&bytes)
    }

    /// Decodes UTF-8 or UTF-16, with or without a byte-order mark.
    pub fn decode(bytes: &[u8]) -> Result<Self, DocumentError> {
        if bytes.len() > MAX_BYTES {
            return Err(DocumentError::TooLarge);
        }
        let text = to_text(bytes)?;
        // A tool that converts a marked file may put a second mark before the first.
        let text = text.trim_start_matches('\u{feff}');
        if stream::is_blank(text) {
            return Err(DocumentError::Empty);
        }
        Ok(Self { text: text.into(), lines_before: 0 })
    }

    /// Returns the text, without a byte-order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns each YAML document that holds anything, including those with mistakes in them.
    ///
    /// An error from parsing one of them gives the line in the whole file.
    pub fn split(&self) -> Vec<Self> {
        let mut documents = Vec::new();
        for section in stream::sections(&self.text) {
            if stream::is_blank(section.text) {
                continue;
            }
            let mut text = section.text.to_owned();
            // As in kubectl, a block scalar ends in a line break even if the file does not.
            if !text.ends_with(['\n', '\r']) {
                text.push('\n');
            }
            documents.push(Self { text, lines_before: self.lines_before + section.lines_before });
        }
        documents
    }

    /// As [`Self::split`], but also between JSON objects in a row, which `kubectl -o json` and `jq` print.
    pub fn split_as_kubectl(&self) -> Vec<Self> {
        let values = serde_json::Deserializer::from_str(&self.text).into_iter();
        match values.collect::<Result<Vec<serde_json::Value>, _>>() {
            Ok(values) if values.len() > 1 => values
                .iter()
                .map(|value| Self { text: value.to_string(), lines_before: 0 })
                .collect(),
            _ => self.split(),
        }
    }

    /// Parses the text as JSON or YAML 1.2. It must be a single document.
    pub fn parse<T: DeserializeOwned + Send>(&self) -> Result<T, DocumentError> {
        self.parse_in(Dialect::Yaml12)
    }

    /// Parses the text as kubectl would: as in YAML 1.1, `0644` is octal and `yes` is true.
    pub fn parse_as_kubectl<T: DeserializeOwned + Send>(&self) -> Result<T, DocumentError> {
        self.parse_in(Dialect::Kubectl)
    }

    /// As [`Self::parse_as_kubectl`], for a manifest that a chart may have rendered. Charts repeat keys
    /// such as labels, and kubectl takes the last. A repeated `kind` is still refused: a `---` is missing.
    pub fn parse_as_rendered(&self) -> Result<serde_json::Value, DocumentError> {
        let kinds = self.text.lines().filter(|line| line.starts_with("kind:")).count();
        self.parse_in(if kinds > 1 { Dialect::Kubectl } else { Dialect::Rendered })
    }

    fn parse_in<T: DeserializeOwned + Send>(&self, dialect: Dialect) -> Result<T, DocumentError> {
        // At the deepest nesting allowed, the YAML reader needs more stack than most threads have.
        let roomy = thread::Builder::new().stack_size(32 << 20);
        thread::scope(|scope| {
            roomy
                .spawn_scoped(scope, || self.parse_here(dialect))?
                .join()
                .unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    }

    fn parse_here<T: DeserializeOwned>(&self, dialect: Dialect) -> Result<T, DocumentError> {
        let mut parsed = parse(&self.text, dialect);
        if parsed.is_err() && self.lines_before > 0 {
            // The parsers count lines from the start of their input. Padding every document would
            // take quadratic time, so only one that fails is parsed again at its place in the file.
            parsed = parse(&("\n".repeat(self.lines_before) + &self.text), dialect);
        }
        parsed.map_err(DocumentError::Content)
    }
}

fn to_text(bytes: &[u8]) -> Result<String, DocumentError> {
    let mut text = String::new();
    DecodeReaderBytesBuilder::new()
        .encoding(Some(default_encoding(bytes)))
        .bom_override(true)
        .build(bytes)
        .read_to_string(&mut text)?;
    // The decoder writes U+FFFD where bytes are malformed. Valid UTF-8 may hold one of its own.
    if let Some((before, _)) = text.split_once(char::REPLACEMENT_CHARACTER)
        && str::from_utf8(bytes).is_err()
    {
        let line = before.replace("\r\n", "\n").split(['\r', '\n']).count();
        return Err(DocumentError::Encoding { line });
    }
    Ok(text)
}

/// Returns the encoding of a file in which the decoder finds no byte-order mark.
///
/// YAML's specification says that such a file starts with an ASCII character, so a zero byte beside
/// that means UTF-16. The decoder also overlooks a UTF-16 mark that nothing follows.
fn default_encoding(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [1..=0x7f, 0, ..] | [0xff, 0xfe] => UTF_16LE,
        [0, 1..=0x7f, ..] | [0xfe, 0xff] => UTF_16BE,
        _ => UTF_8,
    }
}
