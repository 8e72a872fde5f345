use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::test_plugin;

use super::run;
use crate::fixture::assert_mentions;

#[test]
fn json_output_is_the_answer_alone_and_text_is_for_people() -> Result<()> {
    let request = b"replicas: 10\nbatches: [1, 20%, rest]\n";
    let answer: Value = serde_json::from_str(
        &run(&["eval", "batch", "--input", "-", "-o", "json"], request)?.stdout,
    )?;
    assert_eq!((&answer["targets"], &answer["gate"]), (&json!([1, 3, 10]), &json!("proceed")));
    assert_mentions(&run(&["eval", "batch", "--input", "-"], request)?.stdout, "1, 3, 10");
    Ok(())
}

#[test]
fn a_fault_is_status_1_and_keeps_the_plugin_s_text_harmless() -> Result<()> {
    let plugin = tempfile::NamedTempFile::new()?;
    std::fs::write(&plugin, test_plugin("unruly"))?;
    let path = plugin.path().to_string_lossy();
    let ran = run(
        &[
            "eval",
            "promotion",
            "--plugin",
            &path,
            "--input",
            "-",
            "--settings",
            r#"{"mode": "refuse"}"#,
        ],
        b"{}",
    )?;
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(1), ""));
    assert_eq!(ran.stderr, "error: PluginError: not today\\u{1b}[2J\n");
    Ok(())
}

#[test]
fn bad_input_is_status_2_and_names_the_cause() -> Result<()> {
    for (flags, request, words) in [
        (&[][..], r#"{"pods": [{"indx": 1}]}"#, "pods[0].indx"),
        (&[], "[]", "must be an object"),
        (&[], "replicas: 3\n---\nreplicas: 4", "more than one YAML document"),
        (&[], "", "standard input: it is empty"),
        (&["--settings", r#"{"strict": 1}"#], "{}", "strict: invalid type"),
        (&["--settings", "[]"], "{}", "JSON object"),
        (&["--plugin", "builtin:oldest-first"], "{}", "promotion decision, not batch"),
        (&["--plugin", "missing.wasm"], "{}", "missing.wasm"),
        (&["--plugin", "/dev/zero"], "{}", "larger than 64 MiB"),
    ] {
        let ran = run(&[&["eval", "batch", "--input", "-"], flags].concat(), request.as_bytes())?;
        assert_eq!((ran.status, ran.stdout.as_str()), (Some(2), ""), "{flags:?}");
        assert_mentions(&ran.stderr, words);
    }
    Ok(())
}
