use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{ROLLUPS, condition, faulty_link::FaultyLink, history::History};

use super::{
    Scenario, conditions, patiently, plays_on_the_oldest_kubernetes, remove, withstands_faults,
};
use crate::fixture::Cluster;

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// A source recovers, a mirror follows, and one of two related objects is pruned.
struct Rollup {
    gateways: String,
}

impl Scenario for Rollup {
    const CONTROLLER: &str = "rollup";

    async fn prepare(cluster: &Cluster, _: &FaultyLink) -> Result<Self> {
        cluster.grant("get list watch delete", "configmaps").await?;
        Ok(Self { gateways: cluster.define_kind("Gateway", false).await? })
    }

    async fn play(&self, cluster: &Cluster, name: &str) -> Result<Value> {
        let [mirror, kept, pruned] =
            ["mirror", "kept", "pruned"].map(|part| format!("{name}-{part}"));
        let gateway = async |name: &str, ready| {
            let status =
                json!({"conditions": [{"type": "Ready", "status": ready, "reason": "Said"}]});
            let object = json!({"apiVersion": "example.test/v1", "kind": "Gateway", "metadata": {"name": name}, "status": status});
            patiently(async || cluster.apply(&self.gateways, "test", &object).await).await
        };
        gateway(name, "False").await?;
        gateway(&mirror, "True").await?;
        for name in [&kept, &pruned] {
            cluster.create(CONFIG_MAPS, &json!({"metadata": {"name": name}})).await?;
        }
        let history = History::start(cluster, &[ROLLUPS, CONFIG_MAPS]).await?;
        let related = [&kept, &pruned]
            .map(|name| json!({"resource": "configmaps", "namespace": "default", "name": name}));
        let spec = json!({
            "sources": [{"name": "Main", "apiVersion": "example.test/v1", "kind": "Gateway", "namespace": "default", "objectName": name}],
            "mirrors": [{"apiVersion": "example.test/v1", "kind": "Gateway", "namespace": "default", "name": mirror, "typePrefix": "Our"}],
            "relatedObjects": related,
            "prune": true,
        });
        patiently(async || cluster.create_ours(ROLLUPS, "StatusRollup", name, spec.clone()).await)
            .await?;
        let mirrors = async |status: &str| {
            cluster
                .wait_for(&self.gateways, &mirror, |mirror| {
                    condition(mirror, "OurAvailable")["status"] == status
                })
                .await
        };
        mirrors("False").await?;
        cluster
            .wait_for(ROLLUPS, name, |rollup| {
                rollup["status"]["relatedObjects"][1]["uid"].is_string()
            })
            .await?;
        gateway(name, "True").await?;
        patiently(async || {
            cluster.edit(ROLLUPS, name, json!({"relatedObjects": [related[0]]})).await
        })
        .await?;
        cluster.wait_until_gone(CONFIG_MAPS, &pruned).await?;
        let is_settled = |rollup: &Value| {
            rollup["status"]["relatedObjects"][1].is_null()
                && ["Ready", "Mirrored", "Pruned"]
                    .iter()
                    .all(|type_| condition(rollup, type_)["status"] == "True")
        };
        let rollup = cluster.wait_for(ROLLUPS, name, is_settled).await?;
        let mirrored = mirrors("True").await?;

        let mut before = Value::Null;
        history
            .replay(|snapshot| {
                assert!(
                    snapshot.named("ConfigMap", &kept).is_object(),
                    "a listed object was pruned"
                );
                let now = snapshot.named("StatusRollup", name);
                assert!(
                    snapshot.named("ConfigMap", &pruned).is_object()
                        || now["spec"]["relatedObjects"][1].is_null(),
                    "it was pruned while listed"
                );
                let (old, new) = (condition(&before, "Available"), condition(now, "Available"));
                assert!(
                    old["status"] != new["status"]
                        || old["lastTransitionTime"] == new["lastTransitionTime"],
                    "the time moved alone"
                );
                assert_ne!(
                    condition(now, "Degraded")["reason"],
                    "ApiError",
                    "a failed write passed for ill health"
                );
                before = now.clone();
            })
            .await?;
        remove(cluster, ROLLUPS, name).await?;
        Ok(json!([
            conditions(&rollup),
            conditions(&mirrored),
            rollup["status"]["relatedObjects"][0]["name"]
        ]))
    }
}

#[tokio::test]
async fn a_rollup_withstands_faults() -> Result<()> {
    withstands_faults::<Rollup>().await
}

#[tokio::test]
async fn a_rollup_works_on_the_oldest_kubernetes() -> Result<()> {
    plays_on_the_oldest_kubernetes::<Rollup>().await
}
