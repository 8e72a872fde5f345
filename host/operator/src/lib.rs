//! The controllers, and the host that runs them while it leads.
//!
//! ```text
//! observe ──► decide ──────► plan ────────► execute
//! (here)      trimtab-policy trimtab-plan   trimtab-runtime
//! ```
//!
//! All progress lives in Kubernetes objects, so the host may be killed at any point.

mod account_holders;
mod controllers;
pub mod field_loss;
mod http_server;
mod released;
pub mod uninstall;

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    pin::pin,
    time::Duration,
};

use kube::{Api, core::PartialObjectMeta};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use trimtab_api::DecisionPolicy;
use trimtab_decision::DecisionKind;
use trimtab_engine::{Engine, EngineError};
use trimtab_policy::{Policies, PolicyOptions};
use trimtab_runtime::{
    client::Cluster,
    connection::Connector,
    fence::Fence,
    leader::{
        ControllerKind, Elector, Term,
        roster::{Duties, Roster},
    },
    metrics::METRICS,
    watch::{Watch, set::WatchPool},
};

use self::controllers::{
    driver, migration, rollout::run as run_rollouts, rollup, standby::run as run_standbys,
};
pub use self::released::*;

/// For each of the two steps of stopping. Together they fit in a pod's default grace period.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Options {
    /// Holds plugin ConfigMaps, and the host's copies of active plugins.
    pub namespace: String,
    pub plugin_dir: PathBuf,
    /// For the journal, and for copies of plugins too large for ConfigMaps. It may be lost.
    pub state_dir: Option<PathBuf>,
    pub listen: SocketAddr,
    /// Where on loopback to serve the journal, if at all.
    pub journal_port: Option<u16>,
    /// None if this is the only host, and need not be elected.
    pub lease_duration: Option<Duration>,
    /// Registries besides loopback that speak plain HTTP.
    pub insecure_registries: Vec<String>,
    pub controllers: Vec<ControllerKind>,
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

/// What the host has to work with on its own machine.
pub struct Resources {
    pub engine: Engine,
    /// The most that the journal may take in the state folder.
    pub journal_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot make a Kubernetes client: {}", trimtab_runtime::error::describe(.0))]
    Client(#[from] kube::Error),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("a controller stopped: {0}")]
    Stopped(#[from] tokio::task::JoinError),
}

async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), RunError> {
    let bound = TcpListener::bind(address)
        .await
        .and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound
        .map(|(address, listener)| (listener, address))
        .map_err(|error| RunError::Listen(address, error))
}

/// As [`run_with`], with a journal of 64 MiB, and an engine that compiles plugins in this process and
/// without limits.
pub async fn run(
    config: kube::Config,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<(), RunError> {
    run_with(Resources { engine: Engine::new()?, journal_bytes: 64 << 20 }, config, options, stop)
        .await
}

/// Runs the host until `stop` ends. Then it finishes the writes in flight, and hands over.
pub async fn run_with(
    resources: Resources,
    config: kube::Config,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<(), RunError> {
    report_pooling(&resources.engine);
    let connector = Connector::new(config.clone())?;
    let unfenced = Cluster::connect(&connector, Fence::default())?;
    let mut servers = JoinSet::new();
    if let (Some(port), Some(state_dir)) = (options.journal_port, &options.state_dir) {
        let (listener, address) = listen((Ipv4Addr::LOCALHOST, port).into()).await?;
        tracing::info!("the journal is at {address}/journal");
        servers.spawn(http_server::serve_journal(listener, state_dir.clone()));
    }
    let (listener, address) = listen(options.listen).await?;
    tracing::info!(cluster = %config.cluster_url, namespace = options.namespace, "listening on {address}");
    // A replica that stands by is ready too, if it could take over.
    let in_touch = Watch::<PartialObjectMeta<DecisionPolicy>>::start(
        "DecisionPolicies",
        Api::all(unfenced.watch_client.clone()),
        Default::default(),
    );
    servers.spawn(http_server::serve_health(listener, move || in_touch.store().only().map(drop)));

    let elector = options
        .lease_duration
        .map(|duration| Elector::new(unfenced, &options.namespace, duration, &options.controllers));
    let mut stop = pin!(stop);
    loop {
        let fence = Fence::default();
        let term = async {
            let cluster = Cluster::connect(&connector, fence.clone())?;
            let Some(elector) = &elector else {
                let (_unchanging, duties) =
                    watch::channel(Duties::beside(&Roster::new(), &options.controllers, true));
                return control(cluster, &resources, &options, duties).await;
            };
            let Term { deadline, duties } = elector.acquire().await;
            fence.allow_until(deadline);
            tracing::info!("leading");
            let duties = watch::Sender::new(duties);
            tokio::select! {
                cause = elector.keep_leading(deadline, &fence, &duties) => tracing::warn!("no longer leading: {cause}"),
                ended = control(cluster, &resources, &options, duties.subscribe()) => ended?,
            }
            Ok(())
        };
        let drained = async {
            stop.as_mut().await;
            tracing::info!("stopping, once the writes in flight are answered");
            tokio::time::timeout(STOP_PATIENCE, fence.close()).await.is_ok()
        };
        tokio::select! {
            ended = term => ended?,
            is_drained = drained => {
                if is_drained && let Some(elector) = &elector {
                    let _ = tokio::time::timeout(STOP_PATIENCE, elector.release()).await;
                }
                return Ok(());
            }
        }
        METRICS.stand_by();
        if fence.is_closed() {
            return Ok(());
        }
        let _ = tokio::time::timeout(Duration::ZERO, fence.close()).await;
    }
}

/// Without the pooling allocator every call to a plugin is slower, which should be no mystery.
fn report_pooling(engine: &Engine) {
    match engine.pooling_failure() {
        None => {
            METRICS.pooling.set(1);
        }
        Some(why) => tracing::warn!("plugins run without the pooling allocator, and slower: {why}"),
    }
}

/// Runs each controller that is or comes to be among `duties`, from fresh lists, until the future is dropped.
async fn control(
    cluster: Cluster,
    resources: &Resources,
    options: &Options,
    mut duties: watch::Receiver<Duties>,
) -> Result<(), RunError> {
    METRICS.leader.set(1);
    let policies = Policies::new(
        cluster.clone(),
        resources.engine.clone(),
        &PolicyOptions {
            namespace: options.namespace.clone(),
            plugin_dir: options.plugin_dir.clone(),
            state_dir: options.state_dir.clone(),
            journal_bytes: resources.journal_bytes,
            insecure_registries: options.insecure_registries.clone(),
            require_policy: options.require_policy.clone(),
        },
    );
    let watch_pool = WatchPool::new(cluster.clone(), &options.namespace);
    let (mut tasks, mut running) = (JoinSet::new(), BTreeSet::new());
    tasks.spawn(trimtab_policy::run(policies.clone(), duties.clone()));
    loop {
        let ours = duties.borrow_and_update().controllers.clone();
        for controller in ours.difference(&running) {
            tracing::info!("running the {} controller", controller.name());
            let (cluster, policies, watch_pool) =
                (cluster.clone(), policies.clone(), watch_pool.clone());
            let namespace = options.namespace.clone();
            match controller {
                ControllerKind::Migration => {
                    tasks.spawn(migration::run(cluster, policies, options.migration))
                }
                ControllerKind::Driver => {
                    tasks.spawn(driver::run(cluster, policies, watch_pool, namespace))
                }
                ControllerKind::Standby => {
                    tasks.spawn(run_standbys(cluster, policies, watch_pool, namespace))
                }
                ControllerKind::Rollout => tasks.spawn(run_rollouts(cluster, policies)),
                ControllerKind::Rollup => tasks.spawn(rollup::run(cluster, policies, watch_pool)),
            };
        }
        running = ours;
        tokio::select! {
            Ok(()) = duties.changed() => {}
            Some(ended) = tasks.join_next() => ended?,
            else => return Ok(()),
        }
    }
}
