//! The host's compiler, which is this same program run with a hidden command.

use std::time::Duration;

use trimtab_engine::compiler::{CompileLimits, Compiler};
use trimtab_operator::duration;

use crate::{failure::Failure, run};

pub const COMMAND: &str = "compile-for-host";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// How long compiling one plugin may take
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = timeout)]
    compile_timeout: Duration,
    /// How much memory compiling one plugin may take, such as 512Mi [default: what the pod can spare]
    #[arg(long, value_name = "BYTES", value_parser = run::quantity_of_bytes)]
    compile_memory: Option<u64>,
}

impl Args {
    pub fn compiler(&self) -> Result<Compiler, Failure> {
        // On Linux this is the very binary that runs, even once its file has been replaced.
        let program = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let limits = CompileLimits { timeout: self.compile_timeout, memory: self.compile_memory };
        Ok(Compiler::new(program, vec![COMMAND.into()], limits))
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = duration::parse(text)?;
    if timeout.is_zero() {
        return Err("it must be above zero".into());
    }
    Ok(timeout)
}
