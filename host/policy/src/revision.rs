//! A plugin with its settings, limits, references and metrics, which are swapped as one.

use std::{pin::pin, sync::Arc};

use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use trimtab_api::{
    Reason,
    policy::{LoadedRevision, PolicySpec, RevisionSpec},
};
use trimtab_decision::{Checked, DecisionKind, Fault, Json, Mode, Pairs, with_decision};
use trimtab_engine::{
    Cancellation, Engine, Limits, Outcome, Plugin, WasmDecision, compiler::CompileError,
};
use trimtab_plan::{Cause, policy::identity, time};
use trimtab_runtime::{clock, sanitize};

use crate::{
    blocking::cancellable,
    fetched::Fetched,
    inputs::{DeclaredInputs, InputSources},
    limits,
    question::{FaultLog, Question},
    reasons,
    subject::Subject,
};

/// A slow plugin with many subjects must leave the engine's other slots free.
const CALLS_PER_REVISION: usize = 2;

/// A revision that is compiled, and ready to be asked.
pub struct Revision {
    /// The revision as the policy's status shows it.
    pub record: LoadedRevision,
    pub kind: DecisionKind,
    /// What it has faulted on while it was active.
    pub faults: watch::Sender<FaultLog>,
    pub inputs: DeclaredInputs,
    pub limits: Limits,
    mode: Mode,
    settings: Json,
    plugin: Arc<Plugin>,
    turns: Arc<Semaphore>,
    is_replaced: watch::Sender<bool>,
}

impl Revision {
    /// Starts to watch the references, compiles the plugin, and has it check its settings. Dropping
    /// the future ends the compile.
    pub async fn load(
        engine: &Engine,
        sources: &Arc<InputSources>,
        policy: &PolicySpec,
        spec: &RevisionSpec,
        fetched: &Fetched,
    ) -> Result<Arc<Self>, Cause> {
        let kind = policy
            .decision
            .parse::<DecisionKind>()
            .map_err(|error| Cause::new(Reason::UnknownDecision, error.to_string()))?;
        let inputs = DeclaredInputs::start(sources, spec, kind).await?;
        let limits = limits::read(spec.limits.as_ref())
            .map_err(|why| Cause::new(Reason::InvalidLimits, why))?;
        if spec.settings.values().any(sanitize::is_cut) {
            return Err(Cause::new(Reason::InvalidSettings, "the settings are nested too deeply"));
        }
        let settings = Json::from(Value::Object(spec.settings.clone()));
        let (engine, given, bytes) = (engine.clone(), settings.clone(), fetched.bytes.clone());
        let compiled =
            cancellable(Cancellation::default(), move |cancellation| -> Result<_, CompileError> {
                let plugin = engine.load_within_limits(&bytes, &cancellation)?;
                plugin.accepts(kind, &given, &limits)?;
                Ok(plugin)
            });
        let plugin = compiled.await.map_err(|error| {
            Cause::new(reasons::of_compile(&error), format!("{}: {error}", spec.plugin))
        })?;

        Ok(Arc::new(Self {
            record: LoadedRevision {
                spec: spec.clone(),
                digest: plugin.digest().to_string(),
                manifest: fetched.manifest.clone(),
                since: time::time(clock::now()),
            },
            kind,
            faults: watch::Sender::default(),
            inputs,
            mode: if policy.mode.decides() { Mode::Decide } else { Mode::Guard },
            turns: Arc::new(Semaphore::new(CALLS_PER_REVISION)),
            is_replaced: watch::Sender::default(),
            settings,
            plugin,
            limits,
        }))
    }

    /// Whether loading `spec` with these bytes would give this revision again.
    pub fn is(&self, spec: &RevisionSpec, fetched: &Fetched) -> bool {
        identity::is_record_of(&self.record, spec, &fetched.digest.to_string())
    }

    /// Gives `request` this revision's settings, and the references and samples that were read for it.
    pub fn prepare<D: WasmDecision>(
        &self,
        mut request: D::Request,
        shown: Pairs<Json>,
    ) -> Arc<D::Request> {
        let RevisionSpec { references, metrics, .. } = &self.record.spec;
        let references: Vec<_> = references.keys().map(String::as_str).collect();
        let metrics: Vec<_> = metrics.keys().map(String::as_str).collect();
        let context = D::context_mut(&mut request);
        context.settings = self.settings.clone();
        context.references = shown;
        context.declare(self.mode, &references, &metrics);
        Arc::new(request)
    }

    /// The subject's references and samples as they are now. It is None if one cannot be read.
    pub async fn read_inputs(&self, subject: &Subject) -> Option<Pairs<Json>> {
        let inputs = self.inputs.open(&subject.variables);
        inputs.first_answers().await;
        inputs.read().0.ok()
    }

    /// Whether both declare the same references and metrics.
    pub fn has_inputs_of(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.record.spec, &other.record.spec);
        ours.references == theirs.references && ours.metrics == theirs.metrics
    }

    /// Calls the plugin with a request that has been prepared, and checks its answer.
    pub async fn call<D: WasmDecision>(&self, request: Arc<D::Request>) -> Outcome<D> {
        let turn = self.turns.clone().acquire_owned().await;
        let (plugin, limits) = (self.plugin.clone(), self.limits);
        let cancellation = Cancellation::default();
        let mut call = pin!(cancellable(cancellation.clone(), move |cancellation| {
            let _turn = turn;
            plugin.decide_unless_cancelled::<D>(&request, &limits, cancellation)
        }));
        tokio::select! {
            outcome = &mut call => return outcome,
            () = self.outstayed() => cancellation.cancel(),
        }
        call.await
    }

    /// Takes note that another revision serves the policy now, or that the policy is gone.
    pub fn mark_replaced(&self) {
        self.is_replaced.send_replace(true);
    }

    /// Ends once a call has gone on for long after the revision was replaced. Its subject must not wait
    /// minutes for a slow plugin that has been mended.
    async fn outstayed(&self) {
        // This cannot fail, as `self` has the sender.
        let _ = self.is_replaced.subscribe().wait_for(|is_replaced| *is_replaced).await.map(drop);
        tokio::time::sleep(Limits::default().timeout).await;
    }

    /// Asks a remembered request again, and returns the fault if there is one. An input that cannot
    /// be read is no fault of the revision: its subjects would wait, and say why.
    pub async fn replay(&self, question: &Question) -> Option<Fault> {
        with_decision!(question.kind, D => self.ask_again::<D>(question).await?.err())
    }

    /// Asks a remembered request again, with the inputs as they are now. It is None if one cannot be read.
    pub async fn ask_again<D: WasmDecision>(
        &self,
        question: &Question,
    ) -> Option<Result<Checked<D>, Fault>> {
        let shown = self.read_inputs(&question.subject).await?;
        let request = self.prepare::<D>(question.request::<D>()?, shown);
        Some(self.call::<D>(request).await.answer)
    }
}
