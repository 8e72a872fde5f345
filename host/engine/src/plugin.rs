use trimtab_decision::{
    Checked, Decision, DecisionKind, Fault, FaultReason, Info, Json, text, wire::Mirror,
};
use wasmtime::component::ComponentExportIndex;

use crate::{
    Cancellation, Digest, Engine, Limits, LoadError, WasmDecision,
    bindings::about,
    call::{Call, Usage},
    component::Linked,
};

/// A compiled plugin. It keeps nothing from one call to the next.
pub struct Plugin {
    engine: Engine,
    digest: Digest,
    linked: Linked,
}

/// The result of asking a plugin once: its checked answer or its fault, and what the call used.
#[derive(Clone, Debug)]
pub struct Outcome<D: Decision> {
    pub answer: Result<Checked<D>, Fault>,
    pub usage: Usage,
}

impl<D: WasmDecision> Outcome<D> {
    /// Returns roughly how much memory this holds, for bounding queues.
    pub fn bytes(&self) -> usize {
        let answer = match &self.answer {
            Ok(answer) => answer.wire_bytes(),
            Err(fault) => fault.message.len(),
        };
        answer + self.usage.log.iter().map(|line| size_of::<String>() + line.len()).sum::<usize>()
    }
}

/// The WIT interfaces of a plugin, with their versions.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Interfaces {
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

impl Plugin {
    pub(crate) fn new(engine: Engine, digest: Digest, linked: Linked) -> Self {
        Self { engine, digest, linked }
    }

    pub fn digest(&self) -> &Digest {
        &self.digest
    }

    /// The decision that it makes. Of several, this is the first: see [`Self::decisions`].
    pub fn decision(&self) -> DecisionKind {
        self.linked.decisions[0].0
    }

    /// Every decision that it makes. Only a built-in can make more than one, as `cel` does.
    pub fn decisions(&self) -> Vec<DecisionKind> {
        self.linked.decisions.iter().map(|(kind, _)| *kind).collect()
    }

    /// Fails unless it makes the decision `wanted`.
    pub fn makes(&self, wanted: DecisionKind) -> Result<(), LoadError> {
        if self.decisions().contains(&wanted) {
            return Ok(());
        }
        Err(LoadError::WrongDecision { wanted, found: self.decision() })
    }

    pub fn interfaces(&self) -> Interfaces {
        let (engine, description) =
            (self.linked.pre.engine(), self.linked.pre.component().component_type());
        Interfaces {
            imports: description.imports(engine).map(|(name, _)| name.into()).collect(),
            exports: description.exports(engine).map(|(name, _)| name.into()).collect(),
        }
    }

    pub fn describe(&self, limits: &Limits) -> Result<Info, Fault> {
        let limits = limits.at_least_default();
        let (info, _) = self.call(&self.linked.describe, &limits, 0).run::<_, about::Info>(|| ());
        info.map(Info::from_wire)
    }

    /// Whether the plugin can make `decision` with `settings`. Ask before [`Self::decide`].
    pub fn accepts(
        &self,
        decision: DecisionKind,
        settings: &Json,
        limits: &Limits,
    ) -> Result<(), LoadError> {
        self.makes(decision)?;
        let (limits, mut settings) = (limits.at_least_default(), settings.as_str());
        // `check-settings` has no parameter for the decision, which one that makes several needs.
        let with_decision;
        if self.linked.decisions.len() > 1 {
            with_decision = format!(r#"{{"decision":"{decision}","settings":{settings}}}"#);
            settings = &with_decision;
        }
        let call = self.call(&self.linked.check_settings, &limits, settings.len());
        let (verdict, _) = call.run::<_, Result<(), String>>(|| (settings,));
        verdict
            .map_err(LoadError::Faulted)?
            .map_err(|why| LoadError::Settings(text::cut(&why, text::EXPLANATION_BYTES).into()))
    }

    /// Asks a fresh instance, and checks its answer.
    pub fn decide<D: WasmDecision>(&self, request: &D::Request, limits: &Limits) -> Outcome<D> {
        self.decide_unless_cancelled(request, limits, Cancellation::default())
    }

    /// As [`Self::decide`]. A call that is cancelled ends with the fault `Timeout`.
    pub fn decide_unless_cancelled<D: WasmDecision>(
        &self,
        request: &D::Request,
        limits: &Limits,
        cancellation: Cancellation,
    ) -> Outcome<D> {
        D::ask(self, request, limits, cancellation)
    }

    pub(crate) fn ask<D: WasmDecision>(
        &self,
        request: &D::Request,
        limits: &Limits,
        cancellation: Cancellation,
    ) -> Outcome<D> {
        // If it does not make `D`, the call fails on the type of the function that it does have.
        let decisions = &self.linked.decisions;
        let (_, decide) =
            decisions.iter().find(|(kind, _)| *kind == D::KIND).unwrap_or(&decisions[0]);
        let call = Call {
            now: D::context(request).now,
            cancellation,
            ..self.call(decide, limits, request.wire_bytes())
        };
        let (returned, usage) =
            call.run::<(D::WireRequest,), Result<D::WireAnswer, String>>(|| (request.to_wire(),));
        let answer = returned.and_then(|returned| {
            let answer = returned.map_err(|why| Fault::new(FaultReason::PluginError, why))?;
            Ok(Checked::new(request, Mirror::from_wire(answer))?)
        });
        Outcome { answer, usage }
    }

    fn call<'a>(
        &'a self,
        function: &'a ComponentExportIndex,
        limits: &'a Limits,
        input_bytes: usize,
    ) -> Call<'a> {
        Call {
            engine: &self.engine,
            pre: &self.linked.pre,
            function,
            limits,
            input_bytes,
            now: Default::default(),
            cancellation: Cancellation::default(),
        }
    }
}
