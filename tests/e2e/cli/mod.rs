//! Commands that need no cluster.

mod authoring;
mod cel;
mod eval;
mod policies;
mod testing;
mod upgrading;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_decision::{DecisionKind, document::Document};

use crate::fixture::{Ran, assert_mentions, trimtab};

pub fn run(args: &[&str], stdin: &[u8]) -> Result<Ran> {
    let mut command = Command::new(trimtab());
    command.args(args).env("KUBECONFIG", "/nonexistent/kubeconfig");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // It may exit without reading.
    let _ = child.stdin.take().context("no stdin")?.write_all(stdin);
    Ran::try_from(child.wait_with_output()?)
}

#[test]
fn plugin_list_shows_each_built_in_with_its_decision() -> Result<()> {
    let listed: Vec<Value> =
        serde_json::from_str(&run(&["plugin", "list", "-o", "json"], b"")?.stdout)?;
    let find = |name: &str| {
        listed.iter().find(|plugin| plugin["name"] == name).with_context(|| name.to_owned())
    };
    for (name, decision) in [
        ("oldest-first", "promotion"),
        ("fixed-steps", "batch"),
        ("platform-gate", "driver"),
        ("first-failing", "conditions"),
    ] {
        assert_eq!(
            (find(name)?["decision"].as_str(), find(name)?["default"].as_bool()),
            (Some(decision), Some(true))
        );
    }
    assert!(find("maintenance-window")?["settingsSchema"]["properties"]["timeZone"].is_object());
    assert!(find("rollout-window")?["settingsSchema"]["properties"]["blackouts"].is_object());
    assert!(find("soak")?["settingsSchema"]["properties"]["seconds"].is_object());
    Ok(())
}

#[test]
fn the_policy_crd_accepts_every_decision() -> Result<()> {
    let mut accepted = Value::Null;
    for document in Document::decode(run(&["crds"], b"")?.stdout.as_bytes())?.split() {
        let crd: Value = document.parse()?;
        if crd["spec"]["names"]["kind"] == "DecisionPolicy" {
            let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            accepted = schema["properties"]["spec"]["properties"]["decision"]["enum"].clone();
        }
    }
    assert_eq!(accepted, json!(DecisionKind::ALL));
    Ok(())
}

#[test]
fn bad_usage_is_status_2_and_names_the_cause() -> Result<()> {
    for (args, words) in [
        (&["run"][..], "/nonexistent/kubeconfig"),
        (&["run", "--require-policy", "lunch"], "not a decision"),
        (&["run", "--controllers", "lunch"], "migration"),
        (&["run", "--migration-settle", "soon"], "not a duration"),
        (&["run", "--namespace", "a/b"], "lower-case"),
    ] {
        let ran = run(args, b"")?;
        assert_eq!((ran.status, ran.stdout.as_str()), (Some(2), ""), "{args:?}");
        assert_mentions(&ran.stderr, words);
    }
    Ok(())
}
