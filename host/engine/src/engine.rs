use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use wasmtime::{
    Config, Enabled, InstanceAllocationStrategy, PoolingAllocationConfig, component::Component,
};

use crate::{
    Cancellation, Digest, LoadError, MAX_PLUGIN_BYTES, Plugin,
    budget::Budget,
    builtin,
    compiler::{self, CompileError, Compiler, Job},
    component,
    process_memory::ProcessMemory,
    slots::{SLOTS, Slots},
};

const MEMORIES_PER_PLUGIN: u32 = 4;
const TABLES_PER_PLUGIN: u32 = 8;
/// A component made from an interpreter links dozens of core modules.
const CORE_INSTANCES_PER_PLUGIN: u32 = 256;
pub(crate) const TABLE_ELEMENTS: usize = 100_000;
/// How many memories stay in RAM between calls.
const WARM_SLOTS: u32 = 8;
/// How much of each such memory stays.
const RESIDENT_BYTES: u64 = 8 << 20;
/// How late a timeout may be noticed.
pub(crate) const EPOCH: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
#[error("cannot start the WebAssembly engine: {0}")]
pub struct EngineError(String);

/// Compiles plugins, and owns what their calls share.
#[derive(Clone)]
pub struct Engine {
    inner: Arc<EngineInner>,
    compiler: Option<Arc<Compiler>>,
}

struct EngineInner {
    wasmtime: wasmtime::Engine,
    pooling_failure: Option<String>,
    /// The compiled plugins. The references are weak, so that the code of an unused one is freed.
    loaded: Mutex<HashMap<Digest, Weak<Plugin>>>,
    /// The plugins that are being compiled. A second load of one waits for the first.
    compiling: Mutex<HashSet<Digest>>,
    compile_ended: Condvar,
    budget: Arc<Budget>,
    slots: Slots,
}

impl Engine {
    /// An engine whose calls together fit in the memory that this process may have.
    pub fn new() -> Result<Self, EngineError> {
        Self::measuring(ProcessMemory::measure)
    }

    /// As [`Self::new`] in a process that may have `bytes`, and uses none of them itself.
    pub fn with_memory_limit(bytes: u64) -> Result<Self, EngineError> {
        Self::measuring(move || ProcessMemory { limit: bytes, resident: 0 })
    }

    fn measuring(
        measure: impl Fn() -> ProcessMemory + Send + Sync + 'static,
    ) -> Result<Self, EngineError> {
        let mut pooled = Layout::Roomy.config();
        pooled.allocation_strategy(InstanceAllocationStrategy::Pooling(pool(measure().limit)));
        let (wasmtime, pooling_failure) = match wasmtime::Engine::new(&pooled) {
            Ok(wasmtime) => (wasmtime, None),
            Err(failure) => {
                let unpooled = wasmtime::Engine::new(&Layout::Compact.config())
                    .map_err(|error| EngineError(format!("{error:#}")))?;
                (unpooled, Some(format!("{failure:#}")))
            }
        };

        let engine = wasmtime.weak();
        thread::Builder::new()
            .name("wasm-epoch".into())
            .spawn(move || {
                while let Some(engine) = engine.upgrade() {
                    engine.increment_epoch();
                    // Holding it through the sleep would keep a dropped engine's memory mapped.
                    drop(engine);
                    thread::sleep(EPOCH);
                }
            })
            .map_err(|error| EngineError(error.to_string()))?;

        let inner = EngineInner {
            wasmtime,
            pooling_failure,
            loaded: Mutex::default(),
            compiling: Mutex::default(),
            compile_ended: Condvar::new(),
            budget: Budget::new(measure),
            slots: Slots::default(),
        };
        Ok(Self { inner: Arc::new(inner), compiler: None })
    }

    /// Has [`Self::load_within_limits`] compile in child processes.
    pub fn with_compiler(self, compiler: Compiler) -> Self {
        Self { compiler: Some(Arc::new(compiler)), ..self }
    }

    /// Whether it has a [`Compiler`], so that compiling cannot end this process.
    pub fn compiles_apart(&self) -> bool {
        self.compiler.is_some()
    }

    /// Returns why wasmtime's pooling allocator could not be used, or None if it is in use.
    ///
    /// The pool reserves a lot of address space, which a limit such as `ulimit -v` may forbid.
    /// Without it, each call maps its own memory, which is slower.
    pub fn pooling_failure(&self) -> Option<&str> {
        self.inner.pooling_failure.as_deref()
    }

    /// Compiles a component, or a core module made with wit-bindgen, unless it is loaded already. It does
    /// so in this process and with no limits, which suits a command but not a host.
    pub fn load(&self, bytes: &[u8]) -> Result<Arc<Plugin>, LoadError> {
        let compile =
            |_: &Digest, _| component::compile(&self.inner.wasmtime, bytes, Component::from_binary);
        self.load_with(bytes, || Ok(()), compile)
    }

    /// As [`Self::load`], but through the engine's [`Compiler`] if it has one.
    pub fn load_within_limits(
        &self,
        bytes: &[u8],
        cancellation: &Cancellation,
    ) -> Result<Arc<Plugin>, CompileError> {
        let Some(compiler) = &self.compiler else { return Ok(self.load(bytes)?) };
        let EngineInner { wasmtime, pooling_failure, budget, .. } = &*self.inner;
        let layout = if pooling_failure.is_some() { Layout::Compact } else { Layout::Roomy };
        let compile = |digest: &Digest, is_builtin| {
            let code = compiler.compile(&Job {
                wasm: bytes,
                digest,
                is_builtin,
                layout,
                budget,
                cancellation,
            })?;
            #[expect(unsafe_code, reason = "wasmtime has no safe way to load compiled code")]
            // SAFETY: wasmtime made these bytes in our own child, which exited with success. They came on
            // a pipe that nobody else holds, and have never been on a disk.
            let component = unsafe { Component::deserialize(wasmtime, &code) };
            Ok(component.map_err(component::invalid)?)
        };
        self.load_with(bytes, || CompileError::unless_wanted(cancellation), compile)
    }

    /// `compile` is told whether the plugin is a built-in. `may_wait` can end the wait for another load.
    fn load_with<E: From<LoadError>>(
        &self,
        bytes: &[u8],
        may_wait: impl Fn() -> Result<(), E>,
        compile: impl FnOnce(&Digest, bool) -> Result<Component, E>,
    ) -> Result<Arc<Plugin>, E> {
        if bytes.len() as u64 > MAX_PLUGIN_BYTES {
            return Err(LoadError::TooLarge.into());
        }
        component::check_is_wasm(bytes)?;
        let (inner, digest) = (&*self.inner, Digest::of(bytes));
        let mut compiling = inner.compiling.lock();
        while !compiling.insert(digest.clone()) {
            may_wait()?;
            inner.compile_ended.wait_for(&mut compiling, compiler::TICK);
        }
        drop(compiling);
        let _turn = CompileTurn { inner, digest: &digest };
        if let Some(plugin) = inner.loaded.lock().get(&digest).and_then(Weak::upgrade) {
            return Ok(plugin);
        }

        let is_builtin =
            builtin::names().any(|name| builtin::bytes(name).is_ok_and(|b| b == bytes));
        let linked = component::link(&inner.wasmtime, compile(&digest, is_builtin)?, is_builtin)?;
        let plugin = Arc::new(Plugin::new(self.clone(), digest.clone(), linked));
        let mut loaded = inner.loaded.lock();
        loaded.retain(|_, plugin| plugin.strong_count() > 0);
        loaded.insert(digest.clone(), Arc::downgrade(&plugin));
        Ok(plugin)
    }

    /// Wraps a core module made with wit-bindgen. A component stays as it is.
    pub fn as_component(&self, bytes: &[u8]) -> Result<Vec<u8>, LoadError> {
        component::as_component(&self.inner.wasmtime, bytes).map(Into::into)
    }

    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.inner.budget
    }

    pub(crate) fn slots(&self) -> &Slots {
        &self.inner.slots
    }
}

/// Keeps other loads of one plugin waiting.
struct CompileTurn<'a> {
    inner: &'a EngineInner,
    digest: &'a Digest,
}

impl Drop for CompileTurn<'_> {
    fn drop(&mut self) {
        self.inner.compiling.lock().remove(self.digest);
        self.inner.compile_ended.notify_all();
    }
}

/// How much address space a plugin's memory gets. Code that is compiled for one runs on no other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    Roomy,
    Compact,
}

impl Layout {
    pub fn config(self) -> Config {
        let mut config = Config::new();
        config
            .consume_fuel(true)
            .epoch_interruption(true)
            // The same request must give the same answer on every machine.
            .cranelift_nan_canonicalization(true)
            .relaxed_simd_deterministic(true)
            .wasm_backtrace_max_frames(None);
        if self == Self::Compact {
            config
                .memory_reservation(0)
                .memory_reservation_for_growth(16 << 20)
                .memory_guard_size(64 << 10);
        }
        config
    }
}

fn pool(memory_limit: u64) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(SLOTS)
        .max_core_instances_per_component(CORE_INSTANCES_PER_PLUGIN)
        .total_core_instances(SLOTS * CORE_INSTANCES_PER_PLUGIN)
        .max_memories_per_module(MEMORIES_PER_PLUGIN)
        .max_memories_per_component(MEMORIES_PER_PLUGIN)
        .total_memories(SLOTS * MEMORIES_PER_PLUGIN)
        .max_tables_per_module(TABLES_PER_PLUGIN)
        .max_tables_per_component(TABLES_PER_PLUGIN)
        .total_tables(SLOTS * TABLES_PER_PLUGIN)
        .table_elements(TABLE_ELEMENTS)
        .max_unused_warm_slots(WARM_SLOTS);
    // Where the kernel says which pages a call dirtied, resetting those is far cheaper than handing
    // them back and faulting them in again.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        // Idle memories belong to no call's budget, so a small process keeps less of them.
        let resident = (memory_limit >> 7).min(RESIDENT_BYTES) as usize;
        pool.pagemap_scan(Enabled::Yes)
            .linear_memory_keep_resident(resident)
            .table_keep_resident(resident);
    }
    pool
}
