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

/// Filters one response. It keeps its place between chunks, which may end anywhere.
#[derive(Clone, Default)]
pub struct Sanitizer {
    keeps_managed_fields: bool,
    /// For each open object or array, whether it is the value of a `metadata` key.
    open: Vec<bool>,
    /// How many containers are open inside the part being dropped.
    dropping: usize,
    string: Option<OpenString>,
    last_string: Vec<u8>,
}

impl Sanitizer {
    pub fn keeping_managed_fields() -> Self {
        Self { keeps_managed_fields: true, ..Self::default() }
    }

    pub fn filter(&mut self, mut chunk: &[u8]) -> Vec<u8> {
        let mut kept = Vec::with_capacity(chunk.len());
        while let Some(&byte) = chunk.first() {
            let was_dropping = self.dropping > 0;
            let mut length = 1;
            if self.string.is_some() {
                length = self.advance_in_string(chunk);
                if !was_dropping {
                    kept.extend_from_slice(&chunk[..length]);
                }
            } else if let Some(replacement) = self.advance(byte) {
                kept.extend(replacement.bytes());
            } else if !was_dropping {
                kept.push(byte);
            }
            chunk = &chunk[length..];
        }
        kept
    }

    /// Returns how many bytes of `chunk` belong to the string that is open.
    fn advance_in_string(&mut self, chunk: &[u8]) -> usize {
        let length = OpenString::advance(&mut self.string, chunk);
        let text_bytes = if self.string.is_some() { length } else { length - 1 };
        let room = KEY_BYTES - self.last_string.len();
        self.last_string.extend_from_slice(&chunk[..text_bytes.min(room)]);
        length
    }

    /// Returns what stands in for a container that `byte` opens, if that is to be dropped.
    fn advance(&mut self, byte: u8) -> Option<String> {
        match byte {
            b'"' => {
                self.string = Some(OpenString::default());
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
        let is_managed_fields = in_metadata && self.last_string == b"managedFields";
        let replacement = if is_managed_fields && !self.keeps_managed_fields {
            Some("null".into())
        } else if self.open.len() >= DEEPEST {
            Some(format!("\"{MARK}\""))
        } else {
            None
        };
        match replacement {
            Some(_) => self.dropping = 1,
            None => self.open.push(self.last_string == b"metadata"),
        }
        self.last_string.clear();
        replacement
    }
}

/// A JSON string whose closing quote is still to come.
#[derive(Clone, Default)]
pub(crate) struct OpenString {
    is_after_backslash: bool,
}

impl OpenString {
    /// Returns how many bytes of `chunk` belong to the string, and leaves None if that closes it.
    pub fn advance(string: &mut Option<Self>, chunk: &[u8]) -> usize {
        let mut position = usize::from(string.take().is_some_and(|it| it.is_after_backslash));
        while position < chunk.len() {
            let Some(offset) = memchr::memchr2(b'"', b'\\', &chunk[position..]) else { break };
            position += offset;
            if chunk[position] == b'"' {
                return position + 1;
            }
            position += 2;
        }
        *string = Some(Self { is_after_backslash: position > chunk.len() });
        chunk.len()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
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

    /// Text that a reader of bytes could take for structure.
    fn tricky_text() -> impl Strategy<Value = String> {
        prop_oneof![
            3 => Just("metadata".into()),
            3 => Just("managedFields".into()),
            1 => Just("managedFieldsAndMore".into()),
            3 => r#"[\\"{}\[\],: aé\n]{0,6}"#,
        ]
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf =
            prop_oneof![Just(Value::Null), Just(json!(1)), tricky_text().prop_map(Value::from)];
        leaf.prop_recursive(6, 40, 4, |inner| {
            let fields = prop::collection::vec((tricky_text(), inner.clone()), 0..4);
            prop_oneof![
                4 => fields.prop_map(Value::from_iter),
                2 => prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                1 => (inner, 110..125).prop_map(|(value, depth)| {
                    (0..depth).fold(value, |value, _| Value::Array(vec![value]))
                }),
            ]
        })
    }

    /// The same rules on a parsed tree. `keys` leads to `value`, with None for an array's item.
    fn expected<'a>(value: &'a Value, keys: &mut Vec<Option<&'a str>>, keeps: bool) -> Value {
        if !value.is_object() && !value.is_array() {
            return value.clone();
        }
        if !keeps && keys.len() <= 4 && keys.ends_with(&[Some("metadata"), Some("managedFields")]) {
            return Value::Null;
        }
        if keys.len() >= 120 {
            return MARK.into();
        }
        let mut below = |key, child| {
            keys.push(key);
            let child = expected(child, keys, keeps);
            keys.pop();
            child
        };
        match value {
            Value::Object(fields) => {
                fields.iter().map(|(key, child)| (key, below(Some(key), child))).collect()
            }
            _ => value.as_array().unwrap().iter().map(|child| below(None, child)).collect(),
        }
    }

    proptest! {
        #[test]
        fn any_json_in_any_chunks_loses_only_managed_fields_and_what_is_too_deep(
            value in any_json(),
            chunk_bytes in 1..40_usize,
            is_indented: bool,
            keeps: bool,
        ) {
            // Indenting thousands of levels would only be slow.
            let text = value.to_string();
            let text = if is_indented && text.len() < 200 { format!("{value:#}") } else { text };
            let mut sanitizer = Sanitizer { keeps_managed_fields: keeps, ..Sanitizer::default() };
            let chunks = text.as_bytes().chunks(chunk_bytes);
            let bytes: Vec<u8> = chunks.flat_map(|chunk| sanitizer.filter(chunk)).collect();
            let parsed: Value = serde_json::from_slice(&bytes).unwrap();
            prop_assert_eq!(parsed, expected(&value, &mut Vec::new(), keeps));
        }
    }
}
