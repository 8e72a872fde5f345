use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    MIGRATIONS, condition,
    kubelet::Kubelet,
    stateful_set::{ROLLOUTS, SETS, Set},
};

use crate::fixture::{Cluster, assert_mentions};

#[tokio::test]
async fn uninstall_releases_idle_holds_and_names_what_stays_frozen() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(500).await?;
    let (host, _kubelet) =
        (cluster.host_with(&["--lease-duration", "30s"]).await?, Kubelet::start(&cluster));
    let mut sets = Vec::new();
    for name in ["idle", "midway", "orphan"] {
        sets.push(
            Set { plane: &cluster, name }
                .govern(3, json!({}), json!({"numBatches": 3, "batchPartition": 0}))
                .await?,
        );
    }
    sets[1].set_image("v2").await?;
    sets[1].reaches("AwaitingApproval").await?;
    widgets.migrate("m", json!({"maxObjectsPerSecond": 1})).await?;
    cluster.progressed("m", 1).await?;
    let refused = cluster.trimtab(&["uninstall"]).await?;
    assert_eq!(refused.status, Some(1));
    assert_mentions(&refused.stderr, "is running");

    host.signal("TERM")?;
    host.logs("stopped").await?;
    cluster.patch(ROLLOUTS, "orphan", json!({"metadata": {"finalizers": null}})).await?;
    cluster.delete(ROLLOUTS, "orphan").await?;
    assert_mentions(&cluster.succeeds("uninstall --dry-run").await?, "StatefulSet default/idle");
    assert_eq!(sets[0].partition().await?, 1_000_000);

    let said = cluster.succeeds("uninstall").await?;
    let unfinished: Vec<_> = said
        .lines()
        .filter(|line| line.starts_with("UNFINISHED"))
        .filter_map(|line| line.split_whitespace().nth(2))
        .collect();
    assert_eq!(unfinished, ["default/midway", "m"], "{said}");
    for (set, partition) in sets.iter().zip([0, 2, 0]) {
        assert_eq!(set.partition().await?, partition);
        assert_eq!(
            cluster.get(SETS, set.name).await?["metadata"]["annotations"]["trimtab.dev/rollout"],
            Value::Null
        );
    }
    assert!(condition(&widgets.crd().await?, "StorageMigrating").is_null());
    assert_eq!(widgets.stored_versions().await?, ["v1", "v2"]);
    sets[0].set_image("v2").await?;
    sets[0].runs("v2 v2 v2").await?;
    for (collection, name) in [(ROLLOUTS, "midway"), (MIGRATIONS, "m")] {
        cluster.delete(collection, name).await?;
        cluster.wait_until_gone(collection, name).await?;
    }
    Ok(())
}
