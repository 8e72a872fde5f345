use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use clap::ValueEnum;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};
use trimtab_decision::DecisionKind;
use trimtab_engine::Engine;
use trimtab_operator::{
    Controller, MigrationOptions, Options, Resources, duration, policy::limits,
};

use crate::{compile, connection::Connection, failure::Failure, output::Format};

/// Where the host looks for `file:` plugins, unless it is told otherwise.
pub const DEFAULT_PLUGIN_DIR: &str = "/etc/trimtab/plugins";

#[derive(clap::Args)]
pub struct Args {
    /// The folder that file: plugins are read from. No path may leave it
    #[arg(long, value_name = "DIR", default_value = DEFAULT_PLUGIN_DIR)]
    plugin_dir: PathBuf,
    /// A folder for the journal and a cache. It may be lost [default: $XDG_STATE_HOME/trimtab]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The most that the journal may take in that folder, with its compressed history
    #[arg(long, value_name = "BYTES", default_value = "64Mi", value_parser = quantity_of_bytes)]
    journal_size: u64,
    /// Where to serve /healthz, /readyz and /metrics. Port 0 takes a free one, and logs it
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9464", value_parser = listen_address)]
    listen: SocketAddr,
    /// Serve the journal on this port of 127.0.0.1, for `trimtab journal` to reach by port-forward
    #[arg(long, value_name = "PORT")]
    journal_port: Option<u16>,
    /// Whether to act only while holding the Lease `trimtab`. Turn it off only for a lone host
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    leader_elect: bool,
    /// How long after a leader's last renewal another takes over. It stops writing at two thirds
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,
    /// The controllers to run [default: all]
    #[arg(long, value_name = "NAMES", value_enum, value_delimiter = ',', ignore_case = true)]
    controllers: Vec<ControllerName>,
    /// Decisions whose subjects hold unless a DecisionPolicy matches them
    #[arg(long, value_name = "DECISIONS", value_delimiter = ',')]
    require_policy: Vec<DecisionKind>,
    /// How long API servers get to adopt a new storage version before objects are listed
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration::parse)]
    migration_settle: Duration,
    /// How long an object that fails with a server error is retried. The default outlasts a
    /// webhook's certificate rotation
    #[arg(long, value_name = "TIME", default_value = "95s", value_parser = duration::parse)]
    migration_retry_window: Duration,
    /// Writes in flight for each migration
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=500))]
    migration_concurrency: u16,
    #[command(flatten)]
    compile: compile::Args,
    /// error, warn, info or debug. debug shows what plugins log
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// json writes one object to a line
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum ControllerName {
    #[value(aliases = ["migrations", "storagemigration", "storagemigrations"])]
    Migration,
    #[value(aliases = ["rollouts", "batchrollout", "batchrollouts"])]
    Rollout,
    #[value(aliases = ["rollups", "statusrollup", "statusrollups", "status"])]
    Rollup,
    #[value(aliases = ["drivers", "storagedriver", "storagedrivers"])]
    Driver,
    #[value(alias = "standbys")]
    Standby,
}

impl From<&ControllerName> for Controller {
    fn from(name: &ControllerName) -> Self {
        match name {
            ControllerName::Migration => Self::Migration,
            ControllerName::Rollout => Self::Rollout,
            ControllerName::Rollup => Self::Rollup,
            ControllerName::Driver => Self::Driver,
            ControllerName::Standby => Self::Standby,
        }
    }
}

/// `:8080` means every interface, as it does for Kubernetes' own components.
fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.split_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.into(),
    };
    address.parse().map_err(|_| "write an address and a port, such as 127.0.0.1:9464")
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text)?;
    if duration < Duration::from_secs(1) {
        return Err("a lease lasts at least 1s".into());
    }
    Ok(duration)
}

pub fn quantity_of_bytes(text: &str) -> Result<u64, &'static str> {
    match limits::parse_bytes(text) {
        Some(bytes) if bytes >= f64::from(1 << 20) => Ok(bytes as u64),
        _ => Err("write a quantity of at least 1Mi, such as 512Mi"),
    }
}

pub fn default_state_dir() -> Option<PathBuf> {
    let named =
        std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("trimtab"))
}

pub async fn run(args: Args, connection: &Connection) -> Result<(), Failure> {
    // Libraries stay quiet: kube logs each failure that we report, and at debug whole responses.
    let ours = Targets::new().with_target("trimtab", args.log_level);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let lines = match args.log_format {
        Format::Text => lines.boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(ours).init();

    let (config, namespace) = connection.resolve()?;
    let controllers = if args.controllers.is_empty() {
        ControllerName::value_variants()
    } else {
        &args.controllers
    };
    let options = Options {
        namespace,
        plugin_dir: std::path::absolute(&args.plugin_dir)?,
        state_dir: args.state_dir.or_else(default_state_dir),
        listen: args.listen,
        journal_port: args.journal_port,
        lease_duration: if args.leader_elect { Some(args.lease_duration) } else { None },
        insecure_registries: connection.insecure_registry.clone(),
        controllers: controllers.iter().map(Controller::from).collect(),
        require_policy: args.require_policy,
        migration: MigrationOptions {
            settle: args.migration_settle,
            retry_window: args.migration_retry_window,
            concurrency: args.migration_concurrency.into(),
        },
    };
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let engine = Engine::new()?.with_compiler(args.compile.compiler()?);
    let resources = Resources { engine, journal_bytes: args.journal_size };
    trimtab_operator::run_with(resources, config, options, stop).await?;
    tracing::info!("stopped");
    Ok(())
}
