use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{STANDBYS, Setup, faulty_link::FaultyLink, history::History, until};

use super::{
    Scenario, conditions, patiently, plays_on_the_oldest_kubernetes, remove, withstands_faults,
};
use crate::fixture::Cluster;

/// A sync, a prune, and an activation. The link leads to both clusters.
struct Standby(Cluster);

impl Scenario for Standby {
    const CONTROLLER: &str = "standby";
    const ALWAYS_STRUCK: Option<&str> = Some("/trimtab-heartbeat-calms");

    async fn prepare(source: &Cluster, link: &FaultyLink) -> Result<Self> {
        let standby =
            Cluster::start_with(Setup { release: source.release, ..Setup::default() }).await?;
        for cluster in [source, &standby] {
            cluster.define_kind("Database", false).await?;
        }
        source.grant("get list", "*.*").await?;
        let url = link.lead_to(&standby).await?;
        source
            .link_to(&standby, "dr-site", |config| {
                config["clusters"][0]["cluster"]["server"] = url.into()
            })
            .await?;
        Ok(Self(standby))
    }

    async fn play(&self, source: &Cluster, name: &str) -> Result<Value> {
        let standby = &self.0;
        let [config_maps, pods, deployments, databases] = [
            ("api/v1", "configmaps"),
            ("api/v1", "pods"),
            ("apis/apps/v1", "deployments"),
            ("apis/example.test/v1", "databases"),
        ]
        .map(|(root, plural)| format!("/{root}/namespaces/{name}/{plural}"));
        source.create_namespace(name).await?;
        source.kubectl(&["-n", name, "create", "deployment", "web", "--image=web"])?;
        source.create(&config_maps, &json!({"metadata": {"name": "passing"}})).await?;
        source.create(&databases, &json!({"apiVersion": "example.test/v1", "kind": "Database", "metadata": {"name": "ledger"}, "spec": {"size": 3}})).await?;
        let history = History::start(standby, &[&pods, &deployments, &databases]).await?;

        let spec = json!({"namespaces": [name], "destination": {"kubeconfigSecret": "dr-site"}, "prune": true});
        patiently(async || source.create_ours(STANDBYS, "Standby", name, spec.clone()).await)
            .await?;
        source.wait_for_reason(STANDBYS, name, "Synced").await?;
        standby.get(&config_maps, "passing").await?;
        remove(source, &config_maps, "passing").await?;
        patiently(async || source.edit(STANDBYS, name, json!({"intervalSeconds": 3600})).await)
            .await?;
        let synced = source.wait_for_reason(STANDBYS, name, "Synced").await?;
        remove(source, STANDBYS, name).await?;

        history
            .replay(|snapshot| {
                assert_eq!(
                    snapshot.of_kind("Pod").chain(snapshot.of_kind("Database")).count(),
                    0,
                    "something started before activation"
                );
                assert!(
                    snapshot
                        .of_kind("Deployment")
                        .all(|deployment| deployment["spec"]["replicas"] == 0)
                );
            })
            .await?;
        let activated = standby.succeeds(&format!("standby activate {name}")).await?;
        let is_pruned = standby.get(&config_maps, "passing").await.is_err();
        let awake = until("the end state", async || {
            Ok(json!([
                standby.get(&deployments, "web").await?["spec"]["replicas"],
                standby.get(&databases, "ledger").await?["spec"]
            ]))
        })
        .await?;
        let counts = ["copied", "suspended", "stashed"].map(|count| &synced["status"][count]);
        Ok(json!([
            conditions(&synced),
            counts,
            activated.split_whitespace().collect::<Vec<_>>(),
            is_pruned,
            awake
        ]))
    }
}

#[tokio::test]
async fn a_standby_withstands_faults() -> Result<()> {
    withstands_faults::<Standby>().await
}

#[tokio::test]
async fn a_standby_works_on_the_oldest_kubernetes() -> Result<()> {
    plays_on_the_oldest_kubernetes::<Standby>().await
}
