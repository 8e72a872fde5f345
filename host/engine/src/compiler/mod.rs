//! Compiles plugins in child processes, so that one which is too much for the compiler ends only that.
//!
//! ```text
//! host ──Wasm, on a pipe──► child ──machine code, on a pipe──► host
//!   └── ends it if it is cancelled, late, or too large for the pod
//! ```
//!
//! Compiles run side by side, so a slow one delays no other. [`room`] says what happens when they do
//! not fit in memory together.

mod child;
mod process;
mod room;

use std::{
    collections::HashMap,
    ffi::OsString,
    path::PathBuf,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub use self::child::serve;
use self::{
    process::CompilerProcess,
    room::{Room, Verdict},
};
use crate::{Cancellation, Digest, LoadError, budget::Budget, engine::Layout};

/// How often a child's memory is measured. The margin in [`Budget::spare_for_compiling`] covers what it
/// can take meanwhile.
pub(crate) const TICK: Duration = Duration::from_millis(10);
/// A compile that has had this much processor time gets less than calls and newer compiles.
const SLOW_AFTER: Duration = Duration::from_secs(10);
/// Time spent waiting for a processor does not count toward the timeout, up to this many times that.
const MOST_TIMEOUTS_WHILE_STARVED: u32 = 5;
/// How long a plugin that passed a limit is refused without another try.
const REFUSAL_LASTS: Duration = Duration::from_secs(3600);

/// What one compile may use. Built-ins are exempt, since the host cannot do without them.
#[derive(Clone, Copy, Debug)]
pub struct CompileLimits {
    pub timeout: Duration,
    /// A compile never gets more than the pod can spare, which is also its limit if this is None.
    pub memory: Option<u64>,
}

/// Why a plugin has no compiled code.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CompileError {
    #[error(transparent)]
    Refused(#[from] LoadError),
    #[error("compiling it took more than {0:?}, which is the host's --compile-timeout")]
    Timeout(Duration),
    #[error("compiling it needs more than {} MiB, which is the host's --compile-memory", .0 >> 20)]
    OverMemoryLimit(u64),
    #[error(
        "compiling it needs more than the {} MiB that the host can spare; raise the pod's memory limit",
        .0 >> 20
    )]
    TooLargeForPod(u64),
    /// The plugin is not known to be the cause, so another try may work.
    #[error("the compiler's process failed: {0}")]
    ProcessFailed(String),
    #[error("compiling it was cancelled")]
    Cancelled,
}

impl CompileError {
    pub(crate) fn unless_wanted(cancellation: &Cancellation) -> Result<(), Self> {
        if cancellation.is_cancelled() { Err(Self::Cancelled) } else { Ok(()) }
    }

    fn is_over_a_limit(&self) -> bool {
        matches!(self, Self::Timeout(_) | Self::OverMemoryLimit(_) | Self::TooLargeForPod(_))
    }
}

/// Starts and watches the child processes of one engine.
pub struct Compiler {
    program: PathBuf,
    args: Vec<OsString>,
    limits: CompileLimits,
    room: Room,
    over_a_limit: Mutex<HashMap<Digest, (Instant, CompileError)>>,
}

/// One plugin to compile.
pub(crate) struct Job<'a> {
    pub wasm: &'a [u8],
    pub digest: &'a Digest,
    pub is_builtin: bool,
    pub layout: Layout,
    pub budget: &'a Budget,
    pub cancellation: &'a Cancellation,
}

/// What a job's tries have used so far.
#[derive(Default)]
struct Spent {
    time: Duration,
    memory: u64,
}

impl Compiler {
    /// With `args`, `program` must call [`serve`]. The host runs the code that it returns, so it must
    /// be as trusted as the host's own binary.
    pub fn new(program: PathBuf, args: Vec<OsString>, limits: CompileLimits) -> Self {
        Self { program, args, limits, room: Room::default(), over_a_limit: Mutex::default() }
    }

    /// Returns the plugin as wasmtime serializes a compiled component.
    pub(crate) fn compile(&self, job: &Job) -> Result<Vec<u8>, CompileError> {
        let mut over_a_limit = self.over_a_limit.lock();
        over_a_limit.retain(|_, (since, _)| since.elapsed() < REFUSAL_LASTS);
        if let Some((_, error)) = over_a_limit.get(job.digest) {
            return Err(error.clone());
        }
        drop(over_a_limit);

        let mut spent = Spent::default();
        loop {
            match self.attempt(job, &mut spent) {
                Ok(Some(code)) => return Ok(code),
                Ok(None) => {}
                Err(error) => {
                    if error.is_over_a_limit() {
                        let refusal = (Instant::now(), error.clone());
                        self.over_a_limit.lock().insert(job.digest.clone(), refusal);
                    }
                    return Err(error);
                }
            }
        }
    }

    /// Runs one child, and returns None if it had to leave its memory to others.
    fn attempt(&self, job: &Job, spent: &mut Spent) -> Result<Option<Vec<u8>>, CompileError> {
        let place = loop {
            CompileError::unless_wanted(job.cancellation)?;
            let spare = job.budget.spare_for_compiling();
            if let Some(place) = self.room.enter(job.is_builtin, spent.memory, spare) {
                break place;
            }
            std::thread::sleep(TICK);
        };
        let started = Instant::now();
        let mut process = CompilerProcess::start(&self.program, &self.args, job)?;
        loop {
            if let Some(code) = process.wait_for_code(TICK)? {
                return Ok(Some(code));
            }
            CompileError::unless_wanted(job.cancellation)?;
            let used = process.resident_bytes();
            let verdict = place.report(used, job.budget.spare_for_compiling());
            if job.is_builtin {
                continue;
            }
            let (elapsed, processor_time) = (started.elapsed(), process.processor_time());
            let counted = processor_time.clamp(elapsed / MOST_TIMEOUTS_WHILE_STARVED, elapsed);
            let time = spent.time + counted;
            if time > self.limits.timeout {
                return Err(CompileError::Timeout(self.limits.timeout));
            }
            if let Some(limit) = self.limits.memory
                && used > limit
            {
                return Err(CompileError::OverMemoryLimit(limit));
            }
            match verdict {
                Verdict::Fits => {}
                Verdict::TooLarge { spare } => return Err(CompileError::TooLargeForPod(spare)),
                Verdict::MustLeave => {
                    *spent = Spent { time, memory: used.max(spent.memory) };
                    return Ok(None);
                }
            }
            if processor_time > SLOW_AFTER {
                process.lower_priority();
            }
        }
    }
}
