//! One call into a fresh instance: its limits, its log, and the naming of its fault.

use std::time::Instant;

use trimtab_decision::{Fault, FaultReason, Timestamp};
use wasmtime::{
    ResourceLimiter, Store, StoreContextMut, Trap, UpdateDeadline,
    component::{ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Lower, WasmStr},
};

use crate::{
    Engine, Limits,
    budget::{Grant, Shortage},
    engine::TABLE_ELEMENTS,
    limits::MAX_ANSWER_BYTES,
    log::Log,
    wasi::Wasi,
};

/// What a call used and wrote, whether or not it answered.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub fuel: u64,
    pub memory: u64,
    pub log: Vec<String>,
}

pub(crate) struct CallState {
    memory_limit: u64,
    grant: Grant,
    pub log: Log,
    pub wasi: Wasi,
    usage: Usage,
}

pub(crate) struct Call<'a> {
    pub engine: &'a Engine,
    pub pre: &'a InstancePre<CallState>,
    pub function: &'a ComponentExportIndex,
    pub limits: &'a Limits,
    pub input_bytes: usize,
    /// What the plugin's clock shows.
    pub now: Timestamp,
}

impl Call<'_> {
    /// Makes the call. `input` is called again if the call has to start over.
    pub fn run<In, Out>(self, input: impl Fn() -> In) -> (Result<Out, Fault>, Usage)
    where
        In: ComponentNamedList + Lower + Send + Sync,
        Out: Lift + Send + Sync + 'static,
    {
        let mut grant = self.engine.budget().start_small();
        loop {
            if let Some(ended) = self.attempt(&input, grant) {
                return ended;
            }
            grant = self.engine.budget().start_large();
        }
    }

    /// Tries the call once, and returns None if it must wait for memory. By then it holds none, and
    /// its timeout is not running.
    fn attempt<In, Out>(
        &self,
        input: impl Fn() -> In,
        grant: Grant,
    ) -> Option<(Result<Out, Fault>, Usage)>
    where
        In: ComponentNamedList + Lower + Send + Sync,
        Out: Lift + Send + Sync + 'static,
    {
        let _slot = self.engine.slot();
        let input = input();
        let mut state = CallState {
            memory_limit: self.limits.memory,
            grant,
            log: Log::default(),
            wasi: Wasi::default(),
            usage: Usage::default(),
        };
        state.wasi.now = self.now.0.try_into().unwrap_or(0);
        let mut store = Store::new(self.pre.engine(), state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(MAX_ANSWER_BYTES);
        let (started, timeout) = (Instant::now(), self.limits.timeout);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |_| {
            Ok(if started.elapsed() < timeout {
                UpdateDeadline::Continue(1)
            } else {
                UpdateDeadline::Interrupt
            })
        });

        let fuel = self.limits.fuel_for(self.input_bytes);
        let result = (|| {
            // Starting is bounded too, but not charged: its cost differs between machines.
            store.set_fuel(self.limits.at_least_default().fuel_for(0))?;
            let instance = self.pre.instantiate(&mut store)?;
            let function = instance.get_typed_func::<In, (Out,)>(&mut store, self.function)?;
            store.set_fuel(fuel)?;
            let output = function.call(&mut store, input);
            store.data_mut().usage.fuel = fuel.saturating_sub(store.get_fuel()?);
            output
        })();

        let state = store.into_data();
        if result.as_ref().is_err_and(|error| error.downcast_ref() == Some(&Shortage::MustWait)) {
            return None;
        }
        let (log, last_words) = state.log.finish();
        let usage = Usage { log, ..state.usage };
        let result = result
            .map(|(output,)| output)
            .map_err(|error| self.name_fault(&error, fuel, &last_words));
        Some((result, usage))
    }

    fn name_fault(&self, error: &wasmtime::Error, fuel: u64, last_words: &str) -> Fault {
        let cause = error.root_cause().to_string();
        let (reason, message) = match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => {
                (FaultReason::OutOfFuel, format!("the plugin used all {fuel} of its fuel"))
            }
            Some(Trap::Interrupt) => (
                FaultReason::Timeout,
                format!("the plugin ran for more than {:?}", self.limits.timeout),
            ),
            _ if error.is::<OverLimit>() || error.is::<Shortage>() => {
                (FaultReason::OutOfMemory, cause)
            }
            // wasmtime keeps the type of this error private.
            None if cause.contains("fuel allocated for hostcalls") => (
                FaultReason::AnswerTooLarge,
                format!(
                    "the plugin returned, or logged at once, more than {} MiB",
                    MAX_ANSWER_BYTES >> 20
                ),
            ),
            _ => (FaultReason::Trap, cause),
        };
        match last_words {
            "" => Fault::new(reason, message),
            line => Fault::new(reason, format!("{message}; it last logged: {line}")),
        }
    }
}

pub(crate) fn write_log(
    mut store: StoreContextMut<'_, CallState>,
    (line,): (WasmStr,),
) -> wasmtime::Result<()> {
    let line = line.to_str(&store)?.into_owned();
    store.data_mut().log.write_line(&line);
    Ok(())
}

#[derive(Debug, thiserror::Error)]
enum OverLimit {
    #[error("the plugin asked for {wanted} bytes of memory, and may have {limit}")]
    Memory { wanted: u64, limit: u64 },
    #[error("the plugin asked for a table of more than {TABLE_ELEMENTS} entries")]
    Table,
}

/// Growth past a limit is refused with an error. If the guest got -1 instead, it would crash, and
/// the fault would be `Trap` and not `OutOfMemory`.
impl ResourceLimiter for CallState {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let growth = desired.saturating_sub(current) as u64;
        let wanted = self.usage.memory.saturating_add(growth);
        if wanted > self.memory_limit {
            return Err(OverLimit::Memory { wanted, limit: self.memory_limit }.into());
        }
        let allowed = maximum.is_none_or(|maximum| desired <= maximum);
        if allowed {
            self.grant.grow(growth)?;
            self.usage.memory = wanted;
        }
        Ok(allowed)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > TABLE_ELEMENTS {
            return Err(OverLimit::Table.into());
        }
        let allowed = maximum.is_none_or(|maximum| desired <= maximum);
        if allowed {
            // wasmtime keeps a pointer for each entry.
            self.grant.grow((desired.saturating_sub(current) * size_of::<usize>()) as u64)?;
        }
        Ok(allowed)
    }
}
