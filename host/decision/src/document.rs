//! Reads a request, case or settings file, as JSON or YAML, however an editor saved it.

use std::{borrow::Cow, io::Read, panic, thread};

use serde::de::DeserializeOwned;
use serde_saphyr::{Budget, Options};

pub const MAX_BYTES: usize = 64 << 20;
/// serde_json's own limit, so both syntaxes refuse the same files.
const MAX_DEPTH: usize = 128;
/// Room for a large shared request in every case of a file.
const MAX_ALIASED_NODES: usize = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error("{0}")]
    Read(#[from] std::io::Error),
    #[error("it is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("line {line} is neither UTF-8 nor UTF-16; save the file as UTF-8")]
    Encoding { line: usize },
    #[error("it is empty")]
    Empty,
    #[error("{0}")]
    Content(String),
}

/// Decoded text, not yet parsed.
pub struct Document(String);

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Yaml12,
    /// YAML 1.1: `0644` is octal and `yes` is true.
    Kubectl,
}

impl Document {
    pub fn read(source: impl Read) -> Result<Self, DocumentError> {
        let mut bytes = Vec::new();
        source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Self::decode(&bytes)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DocumentError> {
        if bytes.len() > MAX_BYTES {
            return Err(DocumentError::TooLarge);
        }
        // Without a byte-order mark, an ASCII first character gives UTF-16 away.
        let text = match bytes {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?.into(),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?.into(),
            _ => Cow::from(str::from_utf8(bytes).map_err(|error| {
                undecodable(&String::from_utf8_lossy(&bytes[..error.valid_up_to()]))
            })?),
        };
        let text = text.trim_start_matches('\u{feff}');
        if is_blank(text) {
            return Err(DocumentError::Empty);
        }
        Ok(Self(text.into()))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// Each YAML document that holds anything. Errors in one still give the whole text's line.
    pub fn split(&self) -> Vec<Self> {
        let mut documents = vec![String::new()];
        for (number, line) in self.0.lines().enumerate() {
            let after_marker = ["---", "..."].iter().find_map(|marker| line.strip_prefix(marker));
            let after_marker =
                after_marker.filter(|rest| rest.chars().next().is_none_or(char::is_whitespace));
            if after_marker.is_some() {
                documents.pop_if(|text| is_blank(text));
                documents.push("\n".repeat(number));
            }
            if let Some(text) = documents.last_mut() {
                text.extend([after_marker.unwrap_or(line), "\n"]);
            }
        }
        documents.pop_if(|text| is_blank(text));
        documents.into_iter().map(Self).collect()
    }

    pub fn parse<T: DeserializeOwned + Send>(&self) -> Result<T, DocumentError> {
        self.parse_in(Dialect::Yaml12)
    }

    pub fn parse_as_kubectl<T: DeserializeOwned + Send>(&self) -> Result<T, DocumentError> {
        self.parse_in(Dialect::Kubectl)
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
        let parsed = if self.0.trim_start().starts_with(['{', '[']) {
            match from_json(&self.0) {
                Ok(value) => Ok(value),
                // YAML's flow style opens with a brace too.
                Err(JsonError::Syntax(message)) => {
                    from_yaml(&self.0, dialect).map_err(|yaml_message| {
                        match from_yaml::<serde_json::Value>(&self.0, dialect) {
                            Ok(_) => yaml_message,
                            Err(_) => message,
                        }
                    })
                }
                Err(JsonError::Data(message)) => Err(message),
            }
        } else {
            from_yaml(&self.0, dialect)
        };
        parsed.map_err(|message| DocumentError::Content(with_nearest_name(message)))
    }
}

fn is_blank(text: &str) -> bool {
    text.lines()
        .map(str::trim)
        .all(|line| line.is_empty() || line == "---" || line.starts_with(['#', '%']))
}

fn undecodable(text_before: &str) -> DocumentError {
    let line = text_before.matches('\n').count() + 1;
    DocumentError::Encoding { line }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, DocumentError> {
    let (units, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(units.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| undecodable(&text))?);
    }
    if !odd_byte.is_empty() {
        return Err(undecodable(&text));
    }
    Ok(text)
}

enum JsonError {
    Syntax(String),
    Data(String),
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, JsonError> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        if error.inner().is_data() {
            JsonError::Data(error.to_string())
        } else {
            JsonError::Syntax(error.inner().to_string())
        }
    })?;
    match reader.end() {
        Ok(()) => Ok(value),
        Err(error) => Err(JsonError::Syntax(error.to_string())),
    }
}

fn from_yaml<T: DeserializeOwned>(text: &str, dialect: Dialect) -> Result<T, String> {
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    // The defaults suit small files. Aliases keep their own, tighter limits.
    budget.max_events = MAX_BYTES / 2;
    budget.max_nodes = MAX_BYTES / 4;
    budget.max_total_scalar_bytes = MAX_BYTES;
    budget.enforce_alias_anchor_ratio = false;
    budget.max_recorded_anchor_events = MAX_ALIASED_NODES;
    let mut options = Options::default();
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_NODES;
    options.budget = Some(budget);
    options.strict_booleans = dialect == Dialect::Yaml12;
    options.legacy_octal_numbers = dialect == Dialect::Kubectl;
    options.with_snippet = false;

    let mut track = serde_path_to_error::Track::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options, |reader| {
        T::deserialize(serde_path_to_error::Deserializer::new(reader, &mut track))
    });
    parsed.map_err(|error| {
        // The library prints its internals for these, and wraps them differently inside an alias.
        let mut error = error.to_string();
        if let Some((_, breach)) = error.split_once("budget breached: ") {
            let place = breach.find(" at line ").map_or("", |at| &breach[at..]);
            let place = place.split(',').next().unwrap_or_default();
            error =
                format!("it is past the limits on nesting ({MAX_DEPTH} levels) or aliases{place}");
        }
        if error.contains("from_str_multiple") {
            return "it holds more than one YAML document".into();
        }
        let path = track.path();
        match path.iter().count() {
            1..=16 => format!("{path}: {error}"),
            _ => error,
        }
    })
}

/// Adds a suggestion to serde's "unknown field `x`, expected one of `a`, `b`".
fn with_nearest_name(message: String) -> String {
    let nearest = || {
        let (_, rest) = ["unknown field `", "unknown variant `"]
            .iter()
            .find_map(|opening| message.split_once(opening))?;
        let (given, expected) = rest.split_once("`, expected ")?;
        let given = given.to_lowercase();
        expected
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !["one", "of", "or", "at", "line", "column"].contains(word))
            .map(|name| (strsim::jaro(&given, &name.to_lowercase()), name))
            .filter(|(likeness, _)| *likeness > 0.75)
            .max_by(|a, b| a.0.total_cmp(&b.0))
    };
    match nearest() {
        Some((_, name)) => format!("{message}; did you mean `{name}`?"),
        None => message,
    }
}
