use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{DRIVERS, faulty_link::FaultyLink, history::History, until};

use super::{
    Scenario, conditions, patiently, plays_on_the_oldest_kubernetes, remove, withstands_faults,
};
use crate::{
    driver::{ACCOUNTS, CSI_DRIVERS, DAEMON_SETS, small_driver},
    fixture::Cluster,
};

const VOLUMES: &str = "/api/v1/persistentvolumes";

/// An install, a removal that a volume blocks, and the removal.
struct Driver;

impl Scenario for Driver {
    const CONTROLLER: &str = "driver";

    async fn prepare(cluster: &Cluster, _: &FaultyLink) -> Result<Self> {
        cluster.put_config_map("trimtab-cluster", json!({"platform": "AWS"})).await.map(|()| Self)
    }

    async fn play(&self, cluster: &Cluster, name: &str) -> Result<Value> {
        cluster.put_manifests(name, &small_driver(name)).await?;
        let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": name, "volumeHandle": "1"}});
        cluster.create(VOLUMES, &json!({"metadata": {"name": name}, "spec": spec})).await?;
        let history = History::start(cluster, &[VOLUMES, CSI_DRIVERS, DAEMON_SETS]).await?;
        let installed = async || {
            let places = [(CSI_DRIVERS, name), (DAEMON_SETS, name), (ACCOUNTS, "shared")];
            until("what is installed", async || {
                let mut found = Vec::new();
                for (collection, name) in places {
                    let all = cluster.list(collection).await?;
                    found.push(all.iter().any(|object| object["metadata"]["name"] == name));
                }
                Ok(found)
            })
            .await
        };

        patiently(async || cluster.create_driver(name, json!({"whenDeleted": "Remove"})).await)
            .await?;
        let inventory = cluster.driver_is(name, "Running").await?["status"]["relatedObjects"]
            .as_array()
            .map(Vec::len);
        let running = installed().await?;
        patiently(async || {
            cluster.edit(DRIVERS, name, json!({"managementState": "Removed"})).await
        })
        .await?;
        cluster
            .wait_for(DRIVERS, name, |driver| driver["status"]["blockers"][0].is_string())
            .await?;
        remove(cluster, VOLUMES, name).await?;
        let removed = cluster.driver_is(name, "Removed").await?;
        remove(cluster, DRIVERS, name).await?;
        cluster.wait_until_gone(DRIVERS, name).await?;

        let mut was_there = [false; 2];
        history
            .replay(|snapshot| {
                let is_there =
                    ["CSIDriver", "DaemonSet"].map(|kind| snapshot.named(kind, name).is_object());
                if snapshot.named("PersistentVolume", name).is_object() {
                    assert!(
                        is_there.iter().zip(was_there).all(|(is, was)| *is || !was),
                        "it was removed while in use"
                    );
                    assert_ne!(is_there, [false, true], "the workload came before the CSIDriver");
                }
                was_there = is_there;
            })
            .await?;
        Ok(json!([inventory, running, conditions(&removed), installed().await?]))
    }
}

#[tokio::test]
async fn a_driver_withstands_faults() -> Result<()> {
    withstands_faults::<Driver>().await
}

#[tokio::test]
async fn a_driver_works_on_the_oldest_kubernetes() -> Result<()> {
    plays_on_the_oldest_kubernetes::<Driver>().await
}
