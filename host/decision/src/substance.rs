//! Tells a change in an answer from a change in its wording.

use serde_json::{Value, json};

use crate::Decision;

/// Returns the part of an answer that the host acts on, or None if `answer` is not an object.
///
/// Both are in the JSON form. Reasons and messages are left out and unordered lists are sorted,
/// so two answers have the same effect exactly when the results are equal.
pub fn substance<D: Decision>(answer: &Value) -> Option<Value> {
    let mut fields = answer.as_object()?.clone();
    fields.insert("why".into(), json!({"recheckAt": answer["why"]["recheckAt"]}));
    let mut substance = Value::Object(fields);
    for key in D::EXTRA_OUTPUTS {
        if let Some(text) = answer["why"]["extra"][key].as_str() {
            substance["why"]["extra"][key] = serde_json::from_str(text).unwrap_or(text.into());
        }
    }
    D::remove_wording(&mut substance);
    for list in D::UNORDERED_LISTS {
        if let Some(Value::Array(items)) = substance.get_mut(list) {
            items.sort_by_cached_key(Value::to_string);
        }
    }
    Some(substance)
}
