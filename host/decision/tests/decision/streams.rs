//! Files that hold several YAML documents.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};
use trimtab_decision::document::Document;

fn parse_each(bytes: &[u8]) -> Vec<Result<Value, String>> {
    let documents = Document::decode(bytes).unwrap().split();
    let parse = |document: &Document| document.parse_as_kubectl().map_err(|e| e.to_string());
    documents.iter().map(parse).collect()
}

#[test]
fn a_stream_reads_the_same_however_it_was_saved() {
    let stream = "# é\n%YAML 1.1\n---\na: |\n  ---\n  é\n--- # nothing\n\n--- {\"b\": 2}\n...\nc: ---\n---\n";
    let expected = [json!({"a": "---\né\n"}), json!({"b": 2}), json!({"c": "---"})].map(Ok);
    for line_end in ["\n", "\r\n", "\r"] {
        let text = stream.replace('\n', line_end);
        let marked = format!("\u{feff}{text}");
        let little: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(parse_each(bytes), expected, "{line_end:?}");
        }
    }
}

#[test]
fn files_that_were_joined_may_each_have_a_byte_order_mark() {
    let joined = "\u{feff}a: 1\n---\n\u{feff}b: 2\n---\n\u{feff}c: 3\n";
    let expected = [json!({"a": 1}), json!({"b": 2}), json!({"c": 3})].map(Ok);
    assert_eq!(parse_each(joined.as_bytes()), expected);
}

#[test]
fn a_block_scalar_ends_in_a_line_break_although_the_file_does_not() {
    assert_eq!(parse_each(b"a: |\n  text"), [Ok(json!({"a": "text\n"}))]);
}

#[test]
fn a_document_may_be_any_json() {
    let long_key = "k".repeat(2000);
    let text =
        format!("{{\n\t\"a\": \"\\ud83d\\ude00\"\n}}\n---\n{{\"{long_key}\"\n:1}}\n---\nb: 2\n");
    let expected = [json!({"a": "\u{1f600}"}), json!({long_key: 1}), json!({"b": 2})].map(Ok);
    assert_eq!(parse_each(text.as_bytes()), expected);
}

#[test]
fn a_mistake_stays_in_its_document_and_gives_the_line_in_the_file() {
    for mistake in ["b: [", "b: 'open", "b: *unknown", "b: c: d", "{\"b\" 1 ]", "@", "b: \0"] {
        for line_end in ["\n", "\r\n", "\r"] {
            let text = format!("a: é\n---\n---\n{mistake}\n---\nc: é\n").replace('\n', line_end);
            let parsed = parse_each(text.as_bytes());
            assert_eq!(parsed.len(), 3, "{text:?}: {parsed:?}");
            assert_eq!((&parsed[0], &parsed[2]), (&Ok(json!({"a": "é"})), &Ok(json!({"c": "é"}))));
            let error = parsed[1].as_ref().unwrap_err();
            // The JSON parser does not count a lone CR as the end of a line.
            let is_counted = line_end != "\r" || !mistake.starts_with('{');
            assert!(error.contains("line 4") || !is_counted, "{text:?}: {error}");
        }
    }
}

#[test]
fn thousands_of_documents_take_no_more_room_than_their_file() {
    let mut text: String = (0..20_000).map(|number| format!("---\nnumber: {number}\n")).collect();
    text += "---\nlast: [\n";
    let documents = Document::decode(text.as_bytes()).unwrap().split();

    assert_eq!(documents.len(), 20_001);
    assert!(documents.iter().map(|document| document.text().len()).sum::<usize>() <= text.len());
    assert_eq!(documents[19_999].parse::<Value>().unwrap(), json!({"number": 19_999}));
    let error = documents[20_000].parse::<Value>().unwrap_err().to_string();
    assert!(error.contains("line 40002"), "{error}");
}

proptest! {
    #[test]
    fn splitting_any_text_loses_none_of_its_content(
        parts in vec(select(&[
            "---", "...", "\n", "\n", "\n", "\r", " ", "\t", "é", "é: ", "- ", "[", "}", "'", "\"", "|",
            "&", "*", "!", "\\", "\0", "\u{feff}",
        ][..]), 0..24),
    ) {
        let text = parts.concat();
        let documents = Document::decode(format!("\u{feff}{text}").as_bytes()).map(|whole| whole.split());
        let kept = documents.iter().flatten().map(|document| document.text().matches('é').count());
        prop_assert_eq!(kept.sum::<usize>(), text.matches('é').count());
    }
}
