//! The host's end of one child process.

use std::{
    ffi::OsString,
    fs,
    io::{self, Read},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use rustix::{
    param::clock_ticks_per_second,
    process::{Pid, Signal, setpriority_pgrp},
};

use super::{CompileError, Job, child};
use crate::{component, process_memory};

/// Each thread compiles a function of its own, so on a large node more would only take more memory.
const MOST_THREADS: usize = 4;
const LOW_PRIORITY: i32 = 5;

/// A running compiler. Dropping it kills the process.
pub struct CompilerProcess {
    child: Child,
    /// All that it wrote, once it has closed its output.
    output: Receiver<io::Result<Vec<u8>>>,
}

impl CompilerProcess {
    pub fn start(program: &Path, args: &[OsString], job: &Job) -> Result<Self, CompileError> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let child = Command::new(program)
            .arg0("trimtab")
            .args(args)
            .env("RAYON_NUM_THREADS", threads.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // A crash's last words would break up the host's log, which may be JSON.
            .stderr(Stdio::null())
            // A priority can be set for all threads only through their group.
            .process_group(0)
            .spawn()
            .map_err(failed)?;
        let (sender, output) = mpsc::channel();
        let mut process = Self { child, output };
        // Should the kernel have to kill something, it must choose this process and not the host.
        let _ = fs::write(format!("/proc/{}/oom_score_adj", process.child.id()), "1000");

        let (Some(mut stdin), Some(mut stdout)) =
            (process.child.stdin.take(), process.child.stdout.take())
        else {
            return Err(CompileError::ProcessFailed("it has no pipes".into()));
        };
        let request = child::encode_request(job.layout, job.wasm);
        let exchange = move || {
            // If this fails the child has died, and its exit status says how.
            let _ = io::Write::write_all(&mut stdin, &request);
            drop(request);
            let mut bytes = Vec::new();
            let _ = sender.send(stdout.read_to_end(&mut bytes).map(|_| bytes));
            // Its input stays open until now, because the child takes the end of it for the host's death.
            drop(stdin);
        };
        thread::Builder::new().name("compiler-pipes".into()).spawn(exchange).map_err(failed)?;
        Ok(process)
    }

    /// Returns the compiled code, or None if the child is still at work after `patience`.
    pub fn wait_for_code(&mut self, patience: Duration) -> Result<Option<Vec<u8>>, CompileError> {
        let Ok(output) = self.output.recv_timeout(patience) else { return Ok(None) };
        let (output, status) = (output.map_err(failed)?, self.child.wait().map_err(failed)?);
        if status.success() {
            return Ok(Some(output));
        }
        match child::decode_refusal(&output) {
            Some(refusal) => Err(refusal.into()),
            None if has_crashed(status) => Err(component::compiler_gave_up().into()),
            None => Err(CompileError::ProcessFailed(status.to_string())),
        }
    }

    pub fn resident_bytes(&self) -> u64 {
        process_memory::resident_bytes_of(self.child.id())
    }

    /// The time that all its threads have had on a processor. It is the most possible where that is unknown.
    pub fn processor_time(&self) -> Duration {
        let stat =
            fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap_or_default();
        let Some((_, fields)) = stat.rsplit_once(") ") else { return Duration::MAX };
        // These two are `utime` and `stime`.
        let ticks: u64 = fields.split(' ').skip(11).take(2).flat_map(str::parse::<u64>).sum();
        Duration::from_millis(ticks * 1000 / clock_ticks_per_second())
    }

    pub fn lower_priority(&self) {
        // Where that is not allowed, the compile only keeps its share of the processor.
        let _ = setpriority_pgrp(Some(Pid::from_child(&self.child)), LOW_PRIORITY);
    }
}

impl Drop for CompilerProcess {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Whether it ended by its own fault, such as a stack overflow, and not by a signal from outside.
fn has_crashed(status: ExitStatus) -> bool {
    let faults = [Signal::ABORT, Signal::BUS, Signal::ILL, Signal::SEGV];
    faults.iter().any(|signal| status.signal() == Some(signal.as_raw()))
}

fn failed(error: io::Error) -> CompileError {
    CompileError::ProcessFailed(error.to_string())
}
