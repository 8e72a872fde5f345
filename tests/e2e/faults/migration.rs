use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    CRDS, MIGRATIONS, condition, faulty_link::FaultyLink, history::History, widgets::Widgets,
};

use super::{
    Scenario, conditions, patiently, plays_on_the_oldest_kubernetes, remove, withstands_faults,
};
use crate::fixture::Cluster;

/// Two migrations of one resource.
struct Migrations;

impl Scenario for Migrations {
    const CONTROLLER: &str = "migration";

    async fn prepare(_: &Cluster, _: &FaultyLink) -> Result<Self> {
        Ok(Self)
    }

    async fn play(&self, cluster: &Cluster, name: &str) -> Result<Value> {
        let widgets = Widgets::outdated(cluster, name, 2).await?;
        let (objects, names) =
            (widgets.collection("v1"), ["a", "b"].map(|letter| format!("{name}-{letter}")));
        let history = History::start(cluster, &[MIGRATIONS, CRDS, &objects]).await?;
        let mut end = Vec::new();
        for name in &names {
            patiently(async || widgets.migrate(name, json!({})).await).await?;
        }
        for name in &names {
            let is_over = |m: &Value| {
                m["status"]["finishedAt"].is_string() && m["metadata"]["finalizers"].is_null()
            };
            let migration = cluster.wait_for(MIGRATIONS, name, is_over).await?;
            end.push(json!([
                migration["status"]["phase"],
                migration["status"]["rewritten"],
                conditions(&migration)
            ]));
        }

        let (crd_name, kind) = (widgets.crd_name(), widgets.kind());
        history
            .replay(|snapshot| {
                assert!(
                    snapshot
                        .of_kind("StorageMigration")
                        .filter(|m| m["status"]["phase"] == "Running")
                        .count()
                        <= 1,
                    "two ran at once"
                );
                if snapshot.named("CustomResourceDefinition", &crd_name)["status"]["storedVersions"]
                    == json!(["v2"])
                {
                    // The write that rewrites an object mends this too.
                    let versions: Vec<_> = snapshot
                        .of_kind(&kind)
                        .map(|object| &object["metadata"]["managedFields"][0]["apiVersion"])
                        .collect();
                    assert_eq!(versions, ["example.test/v2"; 2], "storedVersions shrank too early");
                }
            })
            .await?;
        let crd = cluster.wait_for(CRDS, &crd_name, |_| true).await?;
        end.push(json!([
            widgets.in_etcd()?,
            crd["status"]["storedVersions"],
            condition(&crd, "StorageMigrating")["reason"]
        ]));
        for name in &names {
            remove(cluster, MIGRATIONS, name).await?;
        }
        Ok(end.into())
    }
}

#[tokio::test]
async fn migrations_withstand_faults() -> Result<()> {
    withstands_faults::<Migrations>().await
}

#[tokio::test]
async fn migrations_work_on_the_oldest_kubernetes() -> Result<()> {
    plays_on_the_oldest_kubernetes::<Migrations>().await
}
