//! Any decision's answer, for people.

use serde_json::Value;

/// A label and a text for each line.
pub fn rows(answer: &Value) -> Vec<[String; 2]> {
    let mut rows = Vec::new();
    for (field, value) in answer.as_object().into_iter().flatten() {
        let lines = match value {
            _ if field == "why" => continue,
            Value::Array(items) if items.iter().any(Value::is_object) => {
                items.iter().map(in_words).collect()
            }
            _ => vec![in_words(value)],
        };
        rows.extend(crate::output::labelled(field, lines));
    }
    let order = in_words(&answer["why"]["extra"]["order"]);
    let explained = [
        ("order:", order),
        ("why:", why(answer)),
        ("ask again:", in_words(&answer["why"]["recheckAt"])),
    ];
    rows.extend(
        explained
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(label, text)| [label.into(), text]),
    );
    rows
}

pub fn why(answer: &Value) -> String {
    joined(["reason", "message"].map(|key| in_words(&answer["why"][key])), ": ")
}

fn in_words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => joined(items.iter().map(in_words), ", "),
        Value::Object(condition)
            if condition.contains_key("type") && condition.contains_key("status") =>
        {
            let [type_, status, reason, message] =
                ["type", "status", "reason", "message"].map(|key| in_words(&value[key]));
            joined([format!("{type_}={status}"), reason, message], "  ")
        }
        other => other.to_string(),
    }
}

fn joined(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}
