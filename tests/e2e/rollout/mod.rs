//! The real StatefulSet controller, with the harness as kubelet.

mod advancing;
mod checks;
mod claiming;
mod commands;
pub mod evicting;
mod explaining;
mod failing;
mod gates;
mod gitops;
mod going_back;
pub mod hooks;
mod lagging;
mod large;
mod leaks;
mod shortage;
mod swapping;

use std::ops::Deref;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    Host, Setup, condition,
    history::History,
    kubelet::Kubelet,
    stateful_set::{PODS, ROLLOUTS, Set, image_of},
};

use crate::fixture::{Cluster, Ran};

const HOLD: u32 = 1_000_000;

struct Site {
    host: Option<Host>,
    kubelet: Kubelet,
    cluster: Cluster,
}

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Site {
    async fn start() -> Result<Self> {
        Self::start_with(Setup::default()).await
    }

    async fn start_with(setup: Setup<'_>) -> Result<Self> {
        let cluster = Cluster::start_with(setup).await?;
        Ok(Self { host: Some(cluster.host().await?), kubelet: Kubelet::start(&cluster), cluster })
    }

    fn set<'a>(&'a self, name: &'a str) -> Set<'a> {
        Set { plane: &self.cluster, name }
    }

    /// For a test that stops and starts hosts itself.
    async fn with_own_host() -> Result<(Self, Host)> {
        let mut site = Self::start().await?;
        let host = site.host.take().ok_or_else(|| anyhow::anyhow!("no host"))?;
        Ok((site, host))
    }

    async fn history(&self) -> Result<History<'_>> {
        History::start(self, &[PODS, ROLLOUTS]).await
    }

    async fn rollout(&self, verb: &str, name: &str) -> Result<Ran> {
        self.trimtab(&["rollout", verb, name]).await
    }

    async fn reckless_policy(&self, settings: Value) -> Result<()> {
        self.write_plugin("reckless.wasm", trimtab_harness::test_plugin("reckless"))?;
        self.create_policy(
            "p",
            json!({"decision": "batch", "plugin": "file:reckless.wasm", "settings": settings}),
        )
        .await
    }
}

fn parallel() -> Value {
    json!({"podManagementPolicy": "Parallel"})
}

/// The values that `released` took while `set` went to `image`. At every moment in between, no more
/// pods had the image than were released, and each release found the earlier ones ready.
pub async fn releases(history: &History<'_>, set: &str, image: &str) -> Result<Vec<usize>> {
    let (mut steps, mut revision) = (Vec::<(Value, usize)>::new(), Value::Null);
    history
        .replay(|snapshot| {
            let rollout =
                snapshot.of_kind("BatchRollout").find(|rollout| rollout["metadata"]["name"] == set);
            let status = rollout.map_or(&Value::Null, |rollout| &rollout["status"]);
            let pods = snapshot
                .of_kind("Pod")
                .filter(|pod| pod["metadata"]["labels"]["app"] == set && image_of(pod) == image);
            let pods: Vec<_> = pods.collect();
            let released = status["released"].as_u64().unwrap_or_default() as usize;
            if let Some(pod) = pods.first() {
                revision = pod["metadata"]["labels"]["controller-revision-hash"].clone();
            }
            if revision == status["revision"] {
                assert!(
                    pods.len() <= released,
                    "{} pods run {image}, with {released} released",
                    pods.len()
                );
            }
            let step = (status["revision"].clone(), released);
            if let Some((_, before)) = steps
                .last()
                .filter(|last| revision == step.0 && last.0 == step.0 && last.1 != released)
            {
                let ready =
                    pods.iter().filter(|pod| condition(pod, "Ready")["status"] == "True").count();
                assert!(
                    ready >= *before,
                    "{released} were released with {ready} of {before} ready"
                );
            }
            if steps.last() != Some(&step) {
                steps.push(step);
            }
        })
        .await?;
    Ok(steps
        .into_iter()
        .filter(|(of, released)| *of == revision && *released > 0)
        .map(|(_, released)| released)
        .collect())
}
