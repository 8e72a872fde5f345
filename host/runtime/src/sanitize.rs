//! Keeps one hostile object from making a whole list or watch unreadable.
//!
//! The API server accepts JSON nested far deeper than serde_json will parse, and `managedFields`
//! that whoever writes an object can fill with such JSON, or with times that no calendar has.
//! Both are taken out of responses as they stream in.

use trimtab_plan::json::CUT_MARK as MARK;
pub use trimtab_plan::json::is_cut;

/// serde_json stops at 128.
const DEEPEST: usize = 120;
/// Longer than any key that matters here.
const KEY_BYTES: usize = 16;

#[derive(Clone, Default)]
pub struct Sanitizer {
    keeps_managed_fields: bool,
    /// For each open object or array, whether it is the value of a `metadata` key.
    open: Vec<bool>,
    /// How many containers are open inside the part being dropped.
    dropping: usize,
    in_string: bool,
    escaped: bool,
    last_string: Vec<u8>,
}

impl Sanitizer {
    pub fn keeping_managed_fields() -> Self {
        Self { keeps_managed_fields: true, ..Self::default() }
    }

    pub fn filter(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut kept = Vec::with_capacity(chunk.len());
        for &byte in chunk {
            let was_dropping = self.dropping > 0;
            if let Some(replacement) = self.advance(byte) {
                kept.extend(replacement.bytes());
            } else if !was_dropping {
                kept.push(byte);
            }
        }
        kept
    }

    /// Returns what stands in for a container that `byte` opens, if that is to be dropped.
    fn advance(&mut self, byte: u8) -> Option<String> {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            if self.in_string && self.last_string.len() < KEY_BYTES {
                self.last_string.push(byte);
            }
            return None;
        }
        match byte {
            b'"' => {
                self.in_string = true;
                self.last_string.clear();
            }
            b',' => self.last_string.clear(),
            b'{' | b'[' if self.dropping > 0 => self.dropping += 1,
            b'}' | b']' if self.dropping > 0 => self.dropping -= 1,
            b'{' | b'[' => return self.enter(),
            b'}' | b']' => drop(self.open.pop()),
            _ => {}
        }
        None
    }

    fn enter(&mut self) -> Option<String> {
        // An object's own metadata, alone, in a watch event or in a list; not a look-alike in its spec.
        let in_metadata = self.open.last() == Some(&true) && self.open.len() <= 4;
        let replacement =
            if in_metadata && self.last_string == b"managedFields" && !self.keeps_managed_fields {
                Some("null".into())
            } else {
                (self.open.len() >= DEEPEST).then(|| format!("\"{MARK}\""))
            };
        match replacement {
            Some(_) => self.dropping = 1,
            None => self.open.push(self.last_string == b"metadata"),
        }
        self.last_string.clear();
        replacement
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn sanitized(text: &str, mut sanitizer: Sanitizer) -> Value {
        let bytes: Vec<u8> =
            text.as_bytes().chunks(3).flat_map(|chunk| sanitizer.filter(chunk)).collect();
        serde_json::from_slice(&bytes).unwrap()
    }

    #[test]
    fn only_managed_fields_are_taken_from_an_ordinary_object() {
        let mut object = json!({
            "metadata": {"annotations": {"a": "\\\"metadata\":{\"managedFields\":[\\"}, "managedFields": [{"a": ["]"]}], "name": "é"},
            "spec": {"managedFields": [1], "list": ["metadata", {"managedFields": [2]}]},
        });
        let text = json!({"items": [object]}).to_string();
        assert_eq!(sanitized(&text, Sanitizer::keeping_managed_fields())["items"][0], object);
        object["metadata"]["managedFields"] = Value::Null;
        assert_eq!(sanitized(&text, Sanitizer::default())["items"][0], object);
    }

    #[test]
    fn a_deep_object_is_marked_and_its_neighbours_are_whole() {
        let text = format!(r#"[{}1{}, {{"a": [1]}}]"#, r#"{"k":["#.repeat(500), "]}".repeat(500));
        let list = sanitized(&text, Sanitizer::default());
        assert!(is_cut(&list[0]));
        assert_eq!(list[1], json!({"a": [1]}));
    }
}
