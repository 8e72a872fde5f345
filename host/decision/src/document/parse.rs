//! Parses one JSON or YAML document, with errors that name the field and the line.

use serde::de::DeserializeOwned;
use serde_saphyr::{
    Budget, Options,
    granit_parser::{Event, Parser, ScalarStyle},
};

use super::MAX_BYTES;

/// The deepest nesting. It is serde_json's own limit, so both syntaxes refuse the same files.
const MAX_DEPTH: usize = 128;
/// How many nodes aliases may expand to. It is enough for a file's cases to share a large request.
const MAX_ALIASED_NODES: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Yaml12,
    /// YAML 1.1: `0644` is octal and `yes` is true.
    Kubectl,
    /// As `Kubectl`, and of two equal keys the last counts.
    Rendered,
}

pub fn parse<T: DeserializeOwned>(text: &str, dialect: Dialect) -> Result<T, String> {
    let parsed = if text.trim_start().starts_with(['{', '[']) {
        from_json_or_flow_yaml(text, dialect)
    } else {
        from_yaml(text, dialect)
    };
    parsed.map_err(with_nearest_name)
}

/// YAML's flow style opens with a brace too, so text that is not JSON may still be YAML.
fn from_json_or_flow_yaml<T: DeserializeOwned>(text: &str, dialect: Dialect) -> Result<T, String> {
    let json_message = match from_json(text) {
        Ok(value) => return Ok(value),
        Err(JsonError::Data(message)) => return Err(message),
        Err(JsonError::Syntax(message)) => message,
    };
    from_yaml(text, dialect).map_err(|yaml_message| {
        let is_yaml = from_yaml::<serde_json::Value>(text, dialect).is_ok();
        if is_yaml { yaml_message } else { json_message }
    })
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
    refuse_negation_as_tag(text)?;
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    // The defaults suit small files. Aliases keep their own, tighter limits.
    budget.max_events = MAX_BYTES / 2;
    budget.max_nodes = MAX_BYTES / 4;
    budget.max_total_scalar_bytes = MAX_BYTES;
    budget.enforce_alias_anchor_ratio = false;
    budget.max_recorded_anchor_events = MAX_ALIASED_NODES;
    let mut options = Options::default();
    if dialect == Dialect::Rendered {
        options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    }
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_NODES;
    options.budget = Some(budget);
    options.strict_booleans = dialect == Dialect::Yaml12;
    options.legacy_octal_numbers = dialect != Dialect::Yaml12;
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
        let error = error.replace(", set DuplicateKeyPolicy in Options if acceptable", "");
        let path = track.path();
        match path.iter().count() {
            1..=16 => format!("{path}: {error}"),
            _ => error,
        }
    })
}

/// YAML takes the start of `when: !has(x) && y` for a tag, and would leave a rule that means something else.
fn refuse_negation_as_tag(text: &str) -> Result<(), String> {
    if !text.contains('!') {
        return Ok(());
    }
    // An error here comes up again in the real parse, which words it better.
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let Event::Scalar(_, ScalarStyle::Plain, _, Some(tag)) = event else { continue };
        let is_word = tag.suffix().chars().all(char::is_alphanumeric);
        if !tag.handle().starts_with("tag:") && (tag.suffix().is_empty() || !is_word) {
            let line = span.start.line();
            return Err(format!(
                "put quotes around the value at line {line}, as it starts with `!`"
            ));
        }
    }
    Ok(())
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
