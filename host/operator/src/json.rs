use serde_json::Value;

/// Takes the field at a JSON Pointer out of its object.
pub fn remove(value: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, token) = pointer.rsplit_once('/')?;
    value.pointer_mut(parent)?.as_object_mut()?.remove(&token.replace("~1", "/").replace("~0", "~"))
}
