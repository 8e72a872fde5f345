//! Reading and editing objects whose types are not known.

use serde_json::Value;

pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

pub fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Takes the field at a JSON Pointer out of its object.
pub fn remove(value: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, token) = pointer.rsplit_once('/')?;
    value.pointer_mut(parent)?.as_object_mut()?.remove(&token.replace("~1", "/").replace("~0", "~"))
}
