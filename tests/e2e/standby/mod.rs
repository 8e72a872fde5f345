//! Two real control planes.

mod activating;
mod syncing;
mod waking;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{STANDBYS, stateful_set::PODS, until};

use crate::fixture::{CLAIMS, Cluster, Ran, claim, owned_by};

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const DATABASES: &str = "/apis/example.test/v1/namespaces/default/databases";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

/// A source that runs `shop.yaml`, whose Database owns a claim, and an empty standby.
async fn shop() -> Result<(Cluster, Cluster)> {
    let (source, standby) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    for cluster in [&source, &standby] {
        cluster.define_kind("Database", true).await?;
        cluster.wait_for("/api/v1/namespaces/default/serviceaccounts", "default", |_| true).await?;
    }
    std::fs::write(source.path("shop.yaml"), include_str!("shop.yaml"))?;
    source.kubectl(&["apply", "-f", "shop.yaml"])?;
    source
        .create(CLAIMS, &owned_by(claim("ledger-data"), &source.get(DATABASES, "ledger").await?))
        .await?;
    source.grant("get list", "*.*").await?;
    source.has_pods(5).await?;
    source.link_to(&standby, "dr-site", |_| {}).await?;
    Ok((source, standby))
}

impl Cluster {
    async fn create_standby(&self, claims: &str) -> Result<()> {
        let spec = json!({"namespaces": ["default"], "destination": {"kubeconfigSecret": "dr-site"}, "excludeLabels": {"backup": "no"}, "claims": claims, "prune": true});
        self.create_ours(STANDBYS, "Standby", "shop", spec).await
    }

    /// The Standby after a sync that began after this call and ended with `reason`.
    async fn sync(&self, reason: &str) -> Result<Value> {
        let interval = self.get(STANDBYS, "shop").await?["spec"]["intervalSeconds"]
            .as_u64()
            .unwrap_or_default();
        self.edit(STANDBYS, "shop", json!({"intervalSeconds": interval + 1})).await?;
        self.wait_for_reason(STANDBYS, "shop", reason).await
    }

    async fn has_pods(&self, count: usize) -> Result<()> {
        until(&format!("{count} pods"), async || {
            let pods = self.list(PODS).await?;
            anyhow::ensure!(pods.len() == count, "there are {}", pods.len());
            Ok(())
        })
        .await
    }

    async fn transition(&self, words: &[&str]) -> Result<Ran> {
        self.trimtab(&[&["standby"], words, &["shop"]].concat()).await
    }

    async fn stash_of(&self, name: &str) -> Result<Value> {
        let is_it = |stash: &Value| {
            stash["data"]["identity.json"]
                .as_str()
                .is_some_and(|identity| identity.contains(&format!(r#""name":"{name}""#)))
        };
        self.list(CONFIG_MAPS)
            .await?
            .into_iter()
            .find(is_it)
            .ok_or_else(|| anyhow::anyhow!("{name} has no stash"))
    }

    /// The UID of each claim, which must not be on its way out.
    async fn claim_uids(&self) -> Result<Vec<Value>> {
        let claims = self.list(CLAIMS).await?;
        assert!(claims.iter().all(|claim| claim["metadata"]["deletionTimestamp"].is_null()));
        Ok(claims.iter().map(|claim| claim["metadata"]["uid"].clone()).collect())
    }
}
