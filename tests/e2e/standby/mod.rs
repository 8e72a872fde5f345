//! Two real control planes.

mod activating;
mod changing;
mod losing;
mod reading;
mod released;
mod runbook;
mod scale;
mod serving;
mod sites;
mod syncing;
mod waking;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_harness::{STANDBYS, stateful_set::PODS, until};

use crate::fixture::{CLAIMS, Cluster, Ran, claim, owned_by};

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const DATABASES: &str = "/apis/example.test/v1/namespaces/default/databases";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const NAMESPACES: &str = "/api/v1/namespaces";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const SERVICES: &str = "/api/v1/namespaces/default/services";

/// Two empty clusters that serve the kind Database. The first has the second as `dr-site`.
async fn two_sites() -> Result<(Cluster, Cluster)> {
    let (source, standby) = tokio::try_join!(Cluster::start(), Cluster::start())?;
    for cluster in [&source, &standby] {
        cluster.define_kind("Database", true).await?;
        cluster.wait_for("/api/v1/namespaces/default/serviceaccounts", "default", |_| true).await?;
    }
    source.grant("get list", "*.*").await?;
    source.link_to(&standby, "dr-site", |_| {}).await?;
    Ok((source, standby))
}

/// A source that runs `shop.yaml`, whose Database owns a claim, and an empty standby.
async fn shop() -> Result<(Cluster, Cluster)> {
    let (source, standby) = two_sites().await?;
    source.apply_yaml(include_str!("shop.yaml"))?;
    source
        .create(CLAIMS, &owned_by(claim("ledger-data"), &source.get(DATABASES, "ledger").await?))
        .await?;
    source.has_pods(5).await?;
    Ok((source, standby))
}

/// Each problem in one list of the Standby's status, as its reason and its object.
fn problems(standby: &Value, list: &str) -> Vec<String> {
    let all = standby["status"][list].as_array().into_iter().flatten();
    all.map(|problem| format!("{} {}", problem["reason"], problem["object"]).replace('"', ""))
        .collect()
}

impl Ran {
    /// Returns all the output, of a command that must have ended with `status`.
    #[track_caller]
    fn expect_status(&self, status: i32) -> String {
        let output = format!("{}{}", self.stderr, self.stdout);
        assert_eq!(self.status, Some(status), "{output}");
        output
    }
}

impl Cluster {
    /// Creates the Standby `shop`. `spec` has what differs from a plain copy of the namespace `default`.
    async fn create_standby_with(&self, mut spec: Value) -> Result<()> {
        spec["destination"] = json!({"kubeconfigSecret": "dr-site"});
        if spec["namespaces"].is_null() {
            spec["namespaces"] = json!(["default"]);
        }
        self.create_ours(STANDBYS, "Standby", "shop", spec).await
    }

    /// Makes `edit` while the Standby is paused, so that no sync sees a part of it.
    async fn between_syncs(&self, edit: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
        self.edit(STANDBYS, "shop", json!({"paused": true})).await?;
        self.wait_for_reason(STANDBYS, "shop", "Paused").await?;
        edit().await?;
        self.edit(STANDBYS, "shop", json!({"paused": false})).await
    }

    /// Runs the command that the status of the `held` Standby gives, and waits for the next sync.
    async fn confirm_loss(&self, held: &Value) -> Result<()> {
        let advice = held["status"]["failures"][0]["message"].as_str().unwrap_or_default();
        self.kubectl_line(advice.split_once("kubectl ").context("it gives no command")?.1)?;
        self.wait_for_reason(STANDBYS, "shop", "Synced").await.map(drop)
    }

    /// What `trimtab standby status` says here, and its exit status.
    async fn overview(&self) -> Result<(Value, Option<i32>)> {
        let ran = self.transition(&["status", "-o", "json"]).await?;
        Ok((serde_json::from_str(&ran.stdout).context(ran.stderr)?, ran.status))
    }

    async fn create_standby(&self, claims: &str) -> Result<()> {
        let spec = json!({"excludeLabels": {"backup": "no"}, "claims": claims, "prune": true});
        self.create_standby_with(spec).await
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
