//! Reading and editing objects whose types are not known.

use jsonptr::Pointer;
use serde_json::Value;

pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

pub fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Takes out the value at a JSON Pointer, if there is one.
pub fn remove(value: &mut Value, pointer: &str) -> Option<Value> {
    let pointer = Pointer::parse(pointer).ok()?;
    if pointer.is_root() {
        return None;
    }
    pointer.delete(value)
}
