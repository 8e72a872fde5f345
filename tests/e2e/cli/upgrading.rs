//! `trimtab plugin upgrade`, and the promise that released source keeps compiling.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use trimtab_harness::binaries::succeed;

use super::run;
use crate::fixture::{Ran, assert_mentions, in_repository, trimtab};

fn upgrade(folder: &Path) -> Result<Ran> {
    run(&["plugin", "upgrade", &folder.to_string_lossy()], b"")
}

#[test]
fn source_written_against_the_released_sdk_compiles_unchanged_after_an_upgrade() -> Result<()> {
    let parent = tempfile::tempdir()?;
    let folder = parent.path().join("released");
    succeed(Command::new("cp").arg("-R").arg(in_repository("tests/frozen/source")).arg(&folder))?;
    fs::copy(in_repository("Cargo.lock"), folder.join("Cargo.lock"))?;
    // The release had this file, and today's `batch/mod.rs` would not compile beside it.
    let outdated = "host/decision/src/batch.rs";
    fs::create_dir_all(folder.join("vendor/trimtab/host/decision/src"))?;
    fs::write(folder.join("vendor/trimtab").join(outdated), "// with a fix of our own")?;

    let ran = upgrade(&folder)?;
    assert_mentions(&ran.stdout, "vendor/trimtab is upgraded");
    let kept = fs::read_to_string(folder.join(".trimtab-backup/1").join(outdated))?;
    assert_eq!(kept, "// with a fix of our own");

    let script = r#"cargo test --locked; "$0" plugin build; "$0" test cases.yaml"#;
    let mut shell = Command::new("nice");
    shell.args(["bash", "-ec", script]).arg(trimtab()).current_dir(&folder);
    // The tutorial's test compiles the same dependencies.
    succeed(shell.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/tutorial")))?;

    assert_mentions(&upgrade(&folder)?.stdout, "is up to date");
    assert!(!folder.join(".trimtab-backup/2").exists());
    Ok(())
}

#[test]
fn upgrade_mends_any_language_s_copy_and_leaves_other_projects_alone() -> Result<()> {
    let parent = tempfile::tempdir()?;
    let folder = parent.path().join("rule");
    let new = ["plugin", "new", "--language", "go", "--decision", "batch"];
    run(&[&new[..], &[&folder.to_string_lossy()]].concat(), b"")?;
    let module = folder.join("third_party/trimtab/go.mod");
    let text = fs::read_to_string(&module)?;
    fs::write(&module, text.replace('\n', "\r\n"))?;
    assert_mentions(&upgrade(&folder)?.stdout, "is up to date");
    fs::remove_file(&module)?;
    assert_mentions(&upgrade(&folder)?.stdout, "is upgraded");
    assert_eq!(fs::read_to_string(&module)?, text);

    fs::write(parent.path().join("Cargo.toml"), "[package]\nname = \"other\"\n")?;
    let ran = upgrade(parent.path())?;
    assert_eq!(ran.status, Some(2));
    assert_mentions(&ran.stderr, "does not use a copy of the SDK");
    assert!(!parent.path().join("vendor").exists());
    Ok(())
}
