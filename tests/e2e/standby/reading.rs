//! What a sync reads whole, on either cluster.

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{STANDBYS, faulty_link::FaultyLink};
use trimtab_operator::cluster::LAST_APPLIED;

use super::{CONFIG_MAPS, SECRETS, two_sites};

#[tokio::test]
async fn a_sync_reads_only_the_objects_that_have_changed_on_either_side() -> Result<()> {
    let ((source, standby), link) = (two_sites().await?, FaultyLink::default());
    source.write_kubeconfig_through(&link).await?;
    let there = link.lead_to(&standby).await?;
    let by_link =
        |config: &mut serde_json::Value| config["clusters"][0]["cluster"]["server"] = there.into();
    source.link_to(&standby, "dr-site", by_link).await?;
    let large = |letter: &str| json!({"stringData": {"value": letter.repeat(50_000)}});
    for name in ["a", "b", "c"] {
        let mut secret = large(name);
        (secret["metadata"], secret["immutable"]) = (json!({"name": name}), json!(name == "c"));
        source.create(SECRETS, &secret).await?;
    }
    source.create(CONFIG_MAPS, &json!({"metadata": {"name": "small"}, "data": {"a": "1"}})).await?;
    let _host = source.host_with(&["--kubeconfig", "faulty"]).await?;
    source.create_standby("Wait").await?;
    source.wait_for_reason(STANDBYS, "shop", "Synced").await?;
    let reads_of_a_sync = async || {
        link.note_listed_objects();
        source.sync("Synced").await?;
        for name in ["a", "b", "c"] {
            assert_eq!(
                standby.get(SECRETS, name).await?["data"],
                source.get(SECRETS, name).await?["data"]
            );
        }
        anyhow::Ok(link.listed_objects())
    };
    assert_eq!(reads_of_a_sync().await?, [""; 0]);

    // A large object is read to be hashed, and again to be written.
    source.patch(SECRETS, "a", large("x")).await?;
    source.patch(CONFIG_MAPS, "small", json!({"data": {"a": "2"}})).await?;
    assert_eq!(reads_of_a_sync().await?, ["ConfigMap small", "Secret a", "Secret a"]);
    assert_eq!(standby.get(CONFIG_MAPS, "small").await?["data"]["a"], "2");

    // Drift is seen on the standby, and undone from the source.
    standby.patch(SECRETS, "b", large("y")).await?;
    assert_eq!(reads_of_a_sync().await?, ["Secret b", "Secret b"]);

    // What `kubectl apply` has left there is not kept in memory, and yet outlasts a write.
    let mut applied = large("y");
    applied["metadata"] = json!({"annotations": {LAST_APPLIED: large("y").to_string()}});
    standby.patch(SECRETS, "b", applied.clone()).await?;
    assert_eq!(reads_of_a_sync().await?, ["Secret b"; 3]);
    let annotations = &standby.get(SECRETS, "b").await?["metadata"]["annotations"];
    assert_eq!(*annotations, applied["metadata"]["annotations"]);

    source.delete(SECRETS, "c").await?;
    let mut again = large("z");
    (again["metadata"], again["immutable"]) = (json!({"name": "c"}), json!(true));
    source.create(SECRETS, &again).await?;
    reads_of_a_sync().await?;
    assert_eq!(reads_of_a_sync().await?, [""; 0]);

    let patch = json!([{"op": "add", "path": "/metadata/labels/site", "value": "dr"}]);
    let rewrite = json!({"patches": [{"kind": "Secret", "name": "a", "patch": patch}]});
    source.edit(STANDBYS, "shop", json!({"rewrite": rewrite})).await?;
    reads_of_a_sync().await?;
    assert_eq!(standby.get(SECRETS, "a").await?["metadata"]["labels"]["site"], "dr");
    Ok(())
}
