//! The host's watches stall while it soaks a canary, so its timer fires on an outdated picture.

use anyhow::{Result, ensure};
use serde_json::json;
use trimtab_harness::{
    ROLLUPS,
    faulty_link::{Fault, FaultyLink},
    kubelet::Conduct,
    until,
};

use super::{Site, parallel};

#[tokio::test]
async fn a_pause_or_an_unready_pod_that_no_watch_has_shown_still_holds_the_next_batch() -> Result<()>
{
    let ((site, direct), link) = (Site::with_own_host().await?, FaultyLink::default());
    drop(direct);
    site.write_kubeconfig_through(&link).await?;
    let _host = site.host_with(&["--kubeconfig", "faulty"]).await?;
    let canary = json!({"decision": "batch", "plugin": "builtin:cautious-canary", "settings": {"soakSeconds": 25}});
    site.create_policy("p", canary).await?;
    let govern = |name| site.set(name).govern(4, parallel(), json!({}));
    let (paused, sick) = tokio::try_join!(govern("paused"), govern("sick"))?;
    tokio::try_join!(paused.set_image("v2"), sick.set_image("v2"))?;
    tokio::try_join!(paused.reaches("Soaking"), sick.reaches("Soaking"))?;

    link.arm(Some((1, Fault::StalledWatches(3600))));
    site.create_ours(ROLLUPS, "StatusRollup", "causes-a-write", json!({})).await?;
    link.strike().await;
    paused.edit_plan(json!({"paused": true})).await?;
    site.kubelet.set("sick-3", "v2", Conduct::Starting);

    assert_eq!(sick.reaches("Updating").await?["status"]["released"], 1);
    // A release would have followed the first at once.
    until("two tries to write the status", async || {
        let writes = link.writes().into_iter();
        ensure!(writes.filter(|(write, _)| write.ends_with("/paused/status")).count() > 1);
        Ok(())
    })
    .await?;
    assert_eq!([paused.partition().await?, sick.partition().await?], [3, 3]);
    Ok(())
}
