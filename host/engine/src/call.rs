//! One call into a fresh instance: its limits, its log, and the naming of its fault.

use std::time::Instant;

use trimtab_decision::{Fault, FaultReason, Timestamp};
use wasmtime::{
    ResourceLimiter, Store, StoreContextMut, Trap, UpdateDeadline,
    component::{ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Lower, WasmStr},
};

use crate::{
    Cancellation, Engine, Limits,
    budget::{Grant, Shortage},
    engine::TABLE_ELEMENTS,
    limits::MAX_ANSWER_BYTES,
    log::Log,
    slots::{Slot, Try},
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
    pub cancellation: Cancellation,
}

/// Why a call ended with neither an answer nor a fault.
enum Restart {
    GaveWay,
    WithItsPart,
    AsLargeCall,
}

#[derive(Debug, thiserror::Error)]
#[error("another call needs this one's instance or memory")]
struct GivesWay;

#[derive(Debug, thiserror::Error)]
#[error("the plugin was still running when the host no longer needed its answer")]
struct Cancelled;

impl Restart {
    fn after(error: &wasmtime::Error) -> Option<Self> {
        match error.downcast_ref() {
            Some(Shortage::MustWait) => Some(Self::AsLargeCall),
            Some(Shortage::SharedPartFull) => Some(Self::WithItsPart),
            _ if error.is::<GivesWay>() => Some(Self::GaveWay),
            _ => None,
        }
    }
}

impl Call<'_> {
    /// Makes the call. `input` is called again if the call has to start over.
    pub fn run<In, Out>(self, input: impl Fn() -> In) -> (Result<Out, Fault>, Usage)
    where
        In: ComponentNamedList + Lower + Send + Sync,
        Out: Lift + Send + Sync + 'static,
    {
        let (budget, timeout) = (self.engine.budget(), self.limits.timeout);
        let (mut grant, mut try_, mut needs_part) = (budget.start_small(), Try::First, false);
        loop {
            let has_memory = || !needs_part || grant.is_large() || grant.set_part_aside();
            let Some(slot) =
                self.engine.slots().take(try_, timeout, &self.cancellation, has_memory)
            else {
                return (Err(self.name_fault(&Cancelled.into(), 0, "")), Usage::default());
            };
            let restart = match self.attempt(&input, grant, slot) {
                Ok(ended) => return ended,
                Err(restart) => restart,
            };
            grant = match restart {
                Restart::GaveWay => {
                    try_ = Try::second(timeout);
                    budget.start_small()
                }
                Restart::WithItsPart => {
                    needs_part = true;
                    budget.start_small()
                }
                Restart::AsLargeCall => {
                    // The large call never gives way, and must not hold that place behind second tries.
                    try_ = Try::First;
                    budget.start_large()
                }
            };
        }
    }

    /// Tries the call once. If it must start again, it holds nothing by then, and its timeout is not
    /// running.
    fn attempt<In, Out>(
        &self,
        input: impl Fn() -> In,
        grant: Grant,
        slot: Slot,
    ) -> Result<(Result<Out, Fault>, Usage), Restart>
    where
        In: ComponentNamedList + Lower + Send + Sync,
        Out: Lift + Send + Sync + 'static,
    {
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
        let (give_way, cancellation) = (slot.give_way.clone(), self.cancellation.clone());
        store.epoch_deadline_callback(move |store| {
            if started.elapsed() >= timeout {
                return Ok(UpdateDeadline::Interrupt);
            }
            if cancellation.is_cancelled() {
                return Err(Cancelled.into());
            }
            if give_way.is_cancelled() && !store.data().grant.is_large() {
                return Err(GivesWay.into());
            }
            Ok(UpdateDeadline::Continue(1))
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
        if let Some(restart) = result.as_ref().err().and_then(Restart::after) {
            return Err(restart);
        }
        let (log, last_words) = state.log.finish();
        let usage = Usage { log, ..state.usage };
        let result = result
            .map(|(output,)| output)
            .map_err(|error| self.name_fault(&error, fuel, &last_words));
        Ok((result, usage))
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
            _ if error.is::<Cancelled>() => (FaultReason::Timeout, cause),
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
