use std::path::Path;

use anyhow::{Context, Result};
use trimtab_engine::builtin;
use trimtab_harness::test_plugin;

use super::run;
use crate::fixture::{Ran, assert_mentions, in_repository};

fn test(plugin: &str, flags: &[&str], cases: &str) -> Result<Ran> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, test_plugin(plugin))?;
    run(
        &[&["test", "--timeout", "1m", "--plugin", &file.path().to_string_lossy()], flags].concat(),
        cases.as_bytes(),
    )
}

#[test]
fn every_built_in_and_every_starter_passes() -> Result<()> {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut runs = Vec::new();
    for name in builtin::names() {
        let cases = text(&in_repository(&format!("plugins/{name}/cases.yaml")));
        runs.push(run(
            &["test", "--timeout", "1m", "--plugin", &format!("builtin:{name}"), &cases],
            b"",
        )?);
    }
    for decision in trimtab_decision::DecisionKind::ALL {
        let cases =
            text(&in_repository(&format!("examples/starters/{decision}-starter/cases.yaml")));
        runs.push(test(&format!("{decision}-starter"), &[&cases], "")?);
    }
    runs.push(test("zone-by-zone", &[], "")?);
    for ran in runs {
        assert!(
            ran.status == Some(0) && ran.stdout.ends_with(" passed, 0 failed\n"),
            "{}{}",
            ran.stdout,
            ran.stderr
        );
        assert_mentions(&ran.stdout, "generated requests");
    }
    Ok(())
}

#[test]
fn a_failing_case_shows_its_difference() -> Result<()> {
    let cases = "decision: batch\ncases:\n- {name: right, request: {replicas: 3}, expect: {targets: [1, 3]}}\n- {name: wrong, request: {replicas: 3}, expect: {targets: [2, 3]}}";
    let ran = test("batch-starter", &["-"], cases)?;
    assert_eq!(ran.status, Some(1));
    assert_mentions(&ran.stdout, "wrong\n    answer.targets[0]: expected 2, got 1");
    assert!(ran.stdout.ends_with("1 passed, 1 failed\n"));
    let misspelt = test("batch-starter", &["-"], &cases.replace("replicas", "replica"))?;
    assert_eq!(misspelt.status, Some(2));
    assert_mentions(&misspelt.stderr, "did you mean `replicas`");
    assert_mentions(
        &test("batch-starter", &["-"], &cases.replace("targets", "target"))?.stderr,
        "did you mean `targets`",
    );
    assert_eq!(test("unruly", &["--settings", "{mode: refuse}"], "")?.status, Some(1));
    Ok(())
}

#[test]
fn a_generated_failure_shrinks_to_a_small_case_that_fails_too() -> Result<()> {
    let flags = ["--settings", r#"{"mode": "promote-all"}"#];
    let ran = test("unruly", &flags, "")?;
    assert_eq!(ran.status, Some(1));
    assert_mentions(&ran.stdout, "rule one-per-target");
    let request = ran
        .stdout
        .lines()
        .find_map(|line| line.trim().strip_prefix("request: "))
        .context("no case")?;
    assert!(request.matches("target").count() == 2 && request.len() < 250, "{request}");
    assert_mentions(&test("unruly", &flags, "")?.stdout, request);
    let case = format!(
        "decision: promotion\ncases: [{{name: a, expectFault: AnswerRejected, request: {request}}}]"
    );
    assert_mentions(
        &test("unruly", &["--generated", "0", "-"], &case)?.stdout,
        "1 passed, 0 failed",
    );
    Ok(())
}

#[test]
fn a_rollout_that_nothing_would_wake_fails() -> Result<()> {
    let ran = test(
        "reckless",
        &["--generated", "0", "--settings", r#"{"targets": [1], "gate": "wait"}"#],
        "",
    )?;
    assert_eq!(ran.status, Some(1));
    assert_mentions(&ran.stdout, "gives no recheckAt");
    Ok(())
}

#[test]
fn a_journal_that_was_recorded_while_the_monotonic_clock_stood_still_replays() -> Result<()> {
    let (plugin, journal) =
        (tempfile::NamedTempFile::new()?, in_repository("tests/frozen/sleeper.jsonl"));
    std::fs::write(&plugin, test_plugin("prying"))?;
    let ran = run(
        &["replay", &journal.to_string_lossy(), "--plugin", &plugin.path().to_string_lossy()],
        b"",
    )?;
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    assert_mentions(&ran.stdout, "0 of 1 answers change");
    Ok(())
}
