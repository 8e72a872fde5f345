//! Decision policies, and the controllers that ask them.
//!
//! ```text
//! DecisionPolicy ──► policy ──► Policies::decide ◄── one controller for each other kind
//!                   (loads and swaps revisions)      (checks against live state, and acts)
//! ```
//!
//! All progress lives in Kubernetes objects, so the host may be killed at any point.

mod backoff;
pub mod cluster;
mod driver;
pub mod duration;
mod each;
mod health;
mod http_server;
mod json;
mod metrics;
mod migration;
pub mod policy;
mod report;
pub mod rollout;
mod rollup;
pub mod standby;
mod subject;

use std::{collections::BTreeSet, net::SocketAddr, path::PathBuf, time::Duration};

use tokio::{net::TcpListener, task::JoinSet};
use trimtab_decision::DecisionKind;
use trimtab_engine::{Engine, EngineError};

use crate::{
    cluster::{Cluster, lookout::Lookouts},
    metrics::Metrics,
    policy::Policies,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Controller {
    Migration,
    Rollout,
    Rollup,
    Driver,
    Standby,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Holds plugin ConfigMaps, and the host's copies of active plugins.
    pub namespace: String,
    pub plugin_dir: PathBuf,
    /// For the journal, and for copies of plugins too large for a ConfigMap. It may be lost.
    pub state_dir: Option<PathBuf>,
    pub listen: SocketAddr,
    pub controllers: Vec<Controller>,
    /// Decisions that the default built-ins may not make.
    pub require_policy: Vec<DecisionKind>,
    pub migration: MigrationOptions,
}

#[derive(Clone, Copy, Debug)]
pub struct MigrationOptions {
    pub settle: Duration,
    pub retry_window: Duration,
    pub concurrency: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot make a Kubernetes client: {0}")]
    Client(#[from] kube::Error),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("a controller stopped: {0}")]
    Stopped(#[from] tokio::task::JoinError),
}

/// Runs the host until the future is dropped.
pub async fn run(config: kube::Config, options: Options) -> Result<(), RunError> {
    let cannot_listen = |error| RunError::Listen(options.listen, error);
    let listener = TcpListener::bind(options.listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    tracing::info!(cluster = %config.cluster_url, namespace = options.namespace, "listening on {address}");

    let cluster = Cluster::connect(config)?;
    let metrics = Metrics::new();
    let policies = Policies::new(cluster.clone(), Engine::new()?, metrics.clone(), &options);

    let lookouts = Lookouts::new(cluster.clone(), &options.namespace);

    let mut tasks = JoinSet::new();
    tasks.spawn(http_server::serve(listener, metrics, policies.clone()));
    tasks.spawn(policy::run(policies.clone()));
    for controller in BTreeSet::from_iter(&options.controllers) {
        let (cluster, policies) = (cluster.clone(), policies.clone());
        match controller {
            Controller::Migration => {
                tasks.spawn(migration::run(cluster, policies, options.migration))
            }
            Controller::Driver => tasks.spawn(driver::run(
                cluster,
                policies,
                lookouts.clone(),
                options.namespace.clone(),
            )),
            Controller::Standby => tasks.spawn(standby::run(
                cluster,
                policies,
                lookouts.clone(),
                options.namespace.clone(),
            )),
            Controller::Rollout => tasks.spawn(rollout::run(cluster, policies)),
            Controller::Rollup => tasks.spawn(rollup::run(cluster, policies, lookouts.clone())),
        };
    }
    while let Some(ended) = tasks.join_next().await {
        ended?;
    }
    Ok(())
}
