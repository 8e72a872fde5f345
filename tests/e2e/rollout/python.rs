use std::{fs, process::Command, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_harness::{POLICIES, binaries, condition, until, until_within};

use super::{Site, releases};
use crate::fixture::{assert_mentions, in_repository};

#[tokio::test]
async fn a_python_plugin_steers_a_rollout_and_its_answers_replay() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::copy(in_repository("examples/python/app.py"), folder.path().join("app.py"))?;
    let mut build = Command::new(binaries::componentize_py()?);
    build.current_dir(&folder).arg("--wit-path").arg(in_repository("wit"));
    binaries::succeed(
        build.args("--world trimtab:batch/policy@1.0.0 componentize app -o plugin.wasm".split(' ')),
    )?;

    let (site, host) = Site::with_own_host().await?;
    site.write_plugin("python.wasm", &fs::read(folder.path().join("plugin.wasm"))?)?;
    let policy = json!({"decision": "batch", "plugin": "file:python.wasm", "settings": {"canaries": 2}, "limits": {"timeout": "1m"}});
    site.create_policy("p", policy).await?;
    until_within(Duration::from_secs(900), "the interpreter to be compiled", async || {
        ensure!(condition(&site.get(POLICIES, "p").await?, "Ready").is_object());
        Ok(())
    })
    .await?;
    site.wait_for_reason(POLICIES, "p", "Active").await?;

    let db = site.set("db").govern(6, json!({}), json!({})).await?;
    let history = site.history().await?;
    db.set_image("v2").await?;
    db.reaches("RolledOut").await?;
    assert_eq!(releases(&history, "db", "v2").await?, [2, 3, 6]);
    site.edit(POLICIES, "p", json!({"settings": {"canaries": 0}})).await?;
    site.wait_for_reason(POLICIES, "p", "InvalidSettings").await?;

    let state = host.state_dir().display();
    until("what it printed to be in the journal", async || {
        ensure!(
            site.succeeds(&format!("journal --state-dir {state}"))
                .await?
                .contains("6 of 6 released")
        );
        Ok(())
    })
    .await?;
    assert_mentions(
        &site.succeeds(&format!("replay {state} --plugin plugins/python.wasm")).await?,
        "0 of ",
    );
    Ok(())
}
