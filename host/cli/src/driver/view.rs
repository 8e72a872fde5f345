//! Prints a driver's differences.

use std::collections::BTreeSet;

use serde_json::Value;
use trimtab_decision::text::{self, printable};

use super::diff::Difference;
use crate::{
    failure::Failure,
    output::{self, Format},
};

const VALUE_BYTES: usize = 400;

pub fn print(differences: &[Difference], format: Format) -> Result<(), Failure> {
    if format == Format::Json {
        return output::json(&differences);
    }
    if differences.is_empty() {
        output::note("nothing would change");
    }
    for Difference { action, object, message, fields } in differences {
        let action = format!("{action:?}").to_lowercase();
        let colon = if message.is_empty() { "" } else { ": " };
        output::result(&printable(&format!("{action} {object}{colon}{message}")))?;
        for change in fields {
            let (old, new) = differing_parts(&change.old, &change.new);
            for (sign, parts) in [('-', old), ('+', new)] {
                for part in parts {
                    let line = format!("{}: {}", change.field, text::cut(&part, VALUE_BYTES));
                    output::result(&format!("  {sign} {}", printable(&line)))?;
                }
            }
        }
    }
    Ok(())
}

/// What only the old value has, and what only the new one has. If they differ only in order, both whole.
fn differing_parts(old: &Value, new: &Value) -> (Vec<String>, Vec<String>) {
    let only_in = |one: &Value, other: &Value| {
        let others: BTreeSet<_> = parts(other).into_iter().collect();
        parts(one).into_iter().filter(|part| !others.contains(part)).collect::<Vec<_>>()
    };
    let (removed, added) = (only_in(old, new), only_in(new, old));
    if removed.is_empty() && added.is_empty() {
        return (vec![old.to_string()], vec![new.to_string()]);
    }
    (removed, added)
}

/// The items of a list, the lines of a text, or the value alone.
fn parts(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(Value::to_string).collect(),
        Value::String(text) if text.contains('\n') => text.lines().map(str::to_owned).collect(),
        _ => vec![value.to_string()],
    }
}

#[test]
fn only_the_items_and_lines_that_differ_are_shown() {
    use serde_json::json;
    let shown = |old, new| format!("{:?}", differing_parts(&old, &new));
    assert_eq!(shown(json!([1, 2]), json!([1, 3])), r#"(["2"], ["3"])"#);
    assert_eq!(shown(json!("a\nb\n"), json!("a\n")), r#"(["b"], [])"#);
    assert_eq!(shown(json!([1, 2]), json!([2, 1])), r#"(["[1,2]"], ["[2,1]"])"#);
}
