use trimtab_decision::{
    Timestamp,
    batch::{Request, Size},
    conditions::{self, Status},
    document::{Document, MAX_BYTES},
};

fn read<T: serde::de::DeserializeOwned + Send>(bytes: &[u8]) -> Result<T, String> {
    Document::decode(bytes).and_then(|document| document.parse()).map_err(|error| error.to_string())
}

#[test]
fn a_request_reads_the_same_however_it_was_saved() {
    let json = r#"{"startedAt": "1970-01-01T00:01:00Z", "rollout": {"name": "é", "labels": {"a": "no"}}, "batches": [1, "20%", "rest"]}"#;
    let block = "---\n# a comment\nstartedAt: 1970-01-01T02:01:00.5+02:00\nrollout:\n  name: é\n  labels: {a: no}\nbatches: [1, 20%, rest]\n";
    let flow = "{startedAt: '1970-01-01 00:01:00Z', rollout: {name: é, labels: {a: no}}, batches: [1, 20%, rest],}";
    let expected: Request = read(json.as_bytes()).unwrap();
    assert_eq!(expected.batches, [Size::Pods(1), Size::Percent(20), Size::Rest]);
    assert_eq!(expected.started_at, Timestamp(60));

    for text in [json, block, flow] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for text in [text, &marked] {
            let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), &little, &big] {
                assert_eq!(read(bytes), Ok(expected.clone()), "{text}");
            }
        }
    }
}

#[test]
fn an_unquoted_status_in_yaml_is_a_status() {
    let request: conditions::Request =
        read(b"previous: [{status: True}, {status: False}, {status: Unknown}]").unwrap();
    let statuses: Vec<_> = request.previous.iter().map(|condition| condition.status).collect();
    assert_eq!(statuses, [Status::True, Status::False, Status::Unknown]);
}

#[test]
fn errors_say_where_and_what() {
    let deep = format!(
        r#"{{"context": {{"settings": {{"a": {}{}}}}}}}"#,
        "[".repeat(200),
        "]".repeat(200)
    );
    let mut bomb = String::from("context:\n  settings:\n    a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
    for level in 1..12 {
        bomb += &format!(
            "    a{level}: &a{level} [{}]\n",
            vec![format!("*a{}", level - 1); 9].join(", ")
        );
    }
    let rows: [(&[u8], &[&str]); 11] = [
        (
            br#"{"pods": [{}, {"restart": 1}]}"#,
            &["pods[1].restart", "line 1", "did you mean `restarts`"],
        ),
        (b"replicas: 1\nnum_batches: 2\n", &["line 2", "did you mean `numBatches`"]),
        (b"{\n\"replicas\": 1\n\"released\": 2}", &["line 3"]),
        (br#"{"replicas": 1, "replicas": 2}"#, &["duplicate", "replicas"]),
        (b"batches: ['5']", &["batches[0]", "20%"]),
        (b"startedAt: 2026-01-10T14:00:00", &["startedAt", "offset"]),
        (b"context: {settings: [1]}", &["context.settings"]),
        (b"a: 1\nname: caf\xe9", &["line 2", "UTF-8"]),
        (b"# nothing\n", &["empty"]),
        (deep.as_bytes(), &["recursion limit"]),
        (bomb.as_bytes(), &["limit"]),
    ];
    for (bytes, parts) in rows {
        let error = read::<Request>(bytes).unwrap_err();
        assert!(parts.iter().all(|part| error.contains(part)), "{parts:?} are not all in: {error}");
    }
    assert!(read::<Request>(&vec![b' '; MAX_BYTES + 1]).unwrap_err().contains("64 MiB"));
}
