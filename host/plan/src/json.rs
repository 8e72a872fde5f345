//! Reading and editing objects whose types are not known.

use jsonptr::Pointer;
use serde_json::Value;

/// The items of an array, and none for any other value.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// Whether an object's `status` has the condition `type_` with this `value`, such as "True".
pub fn has_condition(status: &Value, type_: &str, value: &str) -> bool {
    items(&status["conditions"]).any(|it| it["type"] == type_ && it["status"] == value)
}

/// The condition `type_` in an object's `status`, or null.
pub fn condition<'a>(status: &'a Value, type_: &str) -> &'a Value {
    items(&status["conditions"]).find(|it| it["type"] == type_).unwrap_or(&Value::Null)
}

pub fn str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Takes out the field at a JSON Pointer, if there is one.
pub fn remove(value: &mut Value, pointer: &'static str) -> Option<Value> {
    let (parent, field) = Pointer::parse(pointer).ok()?.split_back()?;
    value.pointer_mut(parent.as_str())?.as_object_mut()?.remove(&*field.decoded())
}

/// What stands in a response in place of JSON that is nested too deeply to be parsed.
pub const CUT_MARK: &str = "trimtab.dev/nested-too-deeply";

/// Whether a part of `value` was cut off, so that it must not be acted on or written back.
pub fn is_cut(value: &Value) -> bool {
    match value {
        Value::String(text) => text == CUT_MARK,
        Value::Array(items) => items.iter().any(is_cut),
        Value::Object(fields) => fields.values().any(is_cut),
        _ => false,
    }
}
