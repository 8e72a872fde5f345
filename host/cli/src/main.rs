//! The `trimtab` command.

mod answer;
mod compile;
mod connection;
mod crds;
mod driver;
mod eval;
mod failure;
mod follow;
mod history;
mod hold_policy;
mod input;
mod migrate;
mod output;
mod plugin;
mod policy;
mod policy_files;
mod rollout;
mod run;
mod selector;
mod standby;
mod status;
mod test;
mod uninstall;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::failure::Failure;

/// musl's own allocator has one lock for all threads.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kubernetes operator for risky day-two changes. Plugins decide; the host checks and acts.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 done, 1 the plugin or the operation failed, 2 bad usage or input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: connection::Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator
    #[command(after_help = "Example:\n  trimtab run --controllers rollout --plugin-dir ./plugins")]
    Run(run::Args),
    /// Print the CustomResourceDefinitions
    #[command(after_help = "Example:\n  trimtab crds | kubectl apply --server-side -f -")]
    Crds,
    /// Make one decision, and check it as the operator would
    #[command(
        after_help = "Examples:\n  echo '{replicas: 10, batches: [1, 20%, rest]}' | trimtab eval batch --input -\n  \
        trimtab eval batch --input request.yaml --policy plan.yaml --policy guards/"
    )]
    Eval(eval::EvalArgs),
    /// Run case files, generated requests and simulated rollouts against a plugin
    Test(test::Args),
    /// Measure one decision: its time, fuel and memory
    #[command(
        after_help = "Example:\n  trimtab bench batch --plugin plugin.wasm --input request.yaml"
    )]
    Bench(eval::Args),
    /// Print the host's recorded decisions, one JSON object to a line
    Journal(history::ExportArgs),
    /// Say how an object stands now and what to do next, and then what was last decided about it
    Explain(history::explain::Args),
    /// Show which recorded answers another plugin would change
    Replay(history::replay::Args),
    /// Show every policy, and every subject that waits or has a fault, and CRDs that need migrating
    #[command(after_help = "Example:\n  trimtab status --all")]
    Status(status::Args),
    /// Work with plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Swap, promote and roll back a DecisionPolicy's plugin
    #[command(subcommand)]
    Policy(policy::Command),
    /// Migrate resources to their storage version, or check new CRDs before an upgrade
    Migrate(migrate::Args),
    /// List, follow and steer BatchRollouts
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// See what new manifests would do to a StorageDriver
    #[command(subcommand)]
    Driver(driver::Command),
    /// Wake or suspend an application on its standby cluster
    #[command(subcommand)]
    Standby(standby::Command),
    /// Release idle holds, clear finalizers, and list unfinished work
    Uninstall(uninstall::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(trimtab completions bash)", alias = "completion")]
    Completions { shell: clap_complete::Shell },
}

async fn dispatch(Cli { command, connection }: Cli) -> Result<(), Failure> {
    match command {
        Command::Run(args) => run::run(args, &connection).await,
        Command::Rollout(command) => rollout::run(command, &connection).await,
        Command::Driver(command) => driver::run(command, &connection).await,
        Command::Standby(command) => standby::run(command, &connection).await,
        Command::Journal(args) => history::export(args, &connection).await,
        Command::Explain(args) => history::explain::run(args, &connection).await,
        Command::Replay(args) => history::replay::run(args, &connection).await,
        Command::Status(args) => status::run(args, &connection).await,
        Command::Test(args) => test::run(args, &connection).await,
        Command::Bench(args) => eval::bench(args, &connection).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "trimtab", &mut script);
            output::result(&String::from_utf8_lossy(&script))
        }
        Command::Uninstall(args) => uninstall::run(args, &connection).await,
        Command::Crds => crds::print(),
        Command::Eval(args) => eval::run(args, &connection).await,
        Command::Plugin(command) => plugin::run(command, &connection).await,
        Command::Policy(command) => policy::run(command, &connection).await,
        Command::Migrate(args) => migrate::run(args, &connection).await,
    }
}

fn main() -> ExitCode {
    // The host's own use of this program is no command of the user's, so clap does not know it.
    if std::env::args_os().nth(1).is_some_and(|word| word == compile::COMMAND) {
        return trimtab_engine::compiler::serve()
            .unwrap_or_else(|error| Failure::from(error).report());
    }
    let cli = Cli::parse();
    let outcome = tokio::runtime::Runtime::new().map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // A compile or a plugin call in progress has nothing to save.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
