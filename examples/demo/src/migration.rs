//! Migrations queue, a plugin is swapped, their order changes, and etcd ends up holding v2.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{MIGRATIONS, POLICIES, condition, widgets::Widgets};

use crate::stage::{Stage, say, show};

const OBJECTS: usize = 300;
/// In the order they are created.
const QUEUE: [(&str, i32); 4] =
    [("a-running", 0), ("b-routine", 1), ("c-soon", 5), ("d-urgent", 9)];

pub async fn play(stage: &Stage) -> Result<()> {
    let plane = &stage.plane;
    say(&format!(
        "{OBJECTS} widgets were written as v1. Their CRD now stores v2, but that moves nothing:"
    ));
    let widgets = Widgets::outdated(plane, "widgets", OBJECTS).await?;
    show_storage(widgets).await?;

    say("Four migrations of widgets are requested. Only one may run at a time.");
    for (name, priority) in QUEUE {
        let rate = if name == QUEUE[0].0 { 10 } else { 150 };
        widgets.migrate(name, json!({"priority": priority, "maxObjectsPerSecond": rate})).await?;
    }
    plane.wait_for(MIGRATIONS, QUEUE[0].0, |m| m["status"]["rewritten"].as_i64() > Some(0)).await?;
    stage.kubectl("get storagemigrations")?;
    say("A WebAssembly plugin picks the next. The default, oldest-first, would go on b, c, d.");
    stage.trimtab("plugin list")?;

    say("Swap in one that goes by priority, under the running host:");
    stage.apply(include_str!("../../by-priority.yaml"))?;
    plane.wait_for_reason(POLICIES, "promotion", "Active").await?;

    say("Now point the policy at a broken plugin. It is refused, and the last good one stays:");
    std::fs::write(plane.plugin_dir().join("broken.wasm"), b"\0asm\x01\0\0\0\x01\x7f")?;
    stage.kubectl(
        r#"patch decisionpolicy promotion --type=merge -p {"spec":{"plugin":"file:broken.wasm"}}"#,
    )?;
    plane.wait_for_reason(POLICIES, "promotion", "InvalidPlugin").await?;
    stage.kubectl("get decisionpolicies")?;

    say("The first migration's rate cap is lifted, and the queue drains in the new order:");
    plane.patch(MIGRATIONS, QUEUE[0].0, json!({"spec": {"maxObjectsPerSecond": null}})).await?;
    let mut waiting = QUEUE.to_vec();
    while !waiting.is_empty() {
        let migration = trimtab_harness::until("a migration to succeed", async || {
            let done = plane
                .list(MIGRATIONS)
                .await?
                .into_iter()
                .filter(|m| m["status"]["phase"] == "Succeeded");
            let new =
                done.filter(|m| waiting.iter().any(|(name, _)| m["metadata"]["name"] == *name));
            new.min_by_key(|m| m["status"]["startedAt"].to_string())
                .ok_or_else(|| anyhow::anyhow!("none has"))
        })
        .await?;
        let [name, plugin, message] = [
            &migration["metadata"]["name"],
            &migration["status"]["decidedBy"]["plugin"],
            &condition(&migration, "Ready")["message"],
        ]
        .map(|text| text.as_str().unwrap_or_default());
        show(&format!(
            "{name:<10} priority {}  {plugin}  {message}",
            migration["spec"]["priority"]
        ));
        waiting.retain(|(other, _)| *other != name);
    }

    say("etcd holds v2 alone, so v1 can be dropped from the CRD:");
    show_storage(widgets).await?;
    widgets.set_versions(&["v2"], "v2").await?;
    stage.kubectl("get crd widgets.example.test -o jsonpath={.spec.versions[*].name}")
}

async fn show_storage(widgets: Widgets<'_>) -> Result<()> {
    show(&format!("objects in etcd:  {}", widgets.in_etcd()?));
    show(&format!("storedVersions:   {}", widgets.stored_versions().await?.join(", ")));
    Ok(())
}
