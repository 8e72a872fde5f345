//! A plugin with its settings, limits and references: what is swapped as one.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use trimtab_api::{
    Reason,
    policy::{LoadedRevision, PolicySpec, RevisionSpec},
};
use trimtab_decision::{DecisionKind, Json};
use trimtab_engine::{Limits, Outcome, Plugin, WasmDecision};
use trimtab_plan::{Cause, time};
use trimtab_runtime::{clock, sanitize};

use crate::{
    PolicyContext, limits,
    origin::{Fetched, Origin},
    probation::Faults,
    references::{References, Versions},
    signed::Signed,
};

/// So that a slow plugin with many subjects leaves the engine's other slots free.
const CALLS_PER_REVISION: usize = 2;

pub struct Revision {
    /// As the policy's status shows it.
    pub record: LoadedRevision,
    pub kind: DecisionKind,
    pub faults: watch::Sender<Faults>,
    settings: Json,
    pub references: References,
    plugin: Arc<Plugin>,
    pub limits: Limits,
    turns: Arc<Semaphore>,
}

impl Revision {
    /// Compiles the plugin, and has the plugin check its settings.
    pub(crate) async fn load(
        context: &PolicyContext,
        decision: &str,
        spec: &RevisionSpec,
        fetched: &Fetched,
    ) -> Result<Self, Cause> {
        let kind = decision
            .parse::<DecisionKind>()
            .map_err(|error| Cause::new(Reason::UnknownDecision, error.to_string()))?;
        let limits = limits::read(spec.limits.as_ref())
            .map_err(|why| Cause::new(Reason::InvalidLimits, why))?;
        if spec.settings.values().any(sanitize::is_cut) {
            return Err(Cause::new(Reason::InvalidSettings, "the settings are nested too deeply"));
        }
        let settings = Json::from(Value::Object(spec.settings.clone()));
        let (engine, given, bytes) =
            (context.engine.clone(), settings.clone(), fetched.bytes.clone());
        let plugin = blocking(move || {
            let plugin = engine.load(&bytes)?;
            plugin.accepts(kind, &given, &limits).map(|()| plugin)
        })
        .await
        .map_err(|error| Cause::new(error.reason().as_str().into(), format!("{}: {error}", spec.plugin)))?;

        Ok(Self {
            record: LoadedRevision {
                spec: spec.clone(),
                digest: plugin.digest().to_string(),
                manifest: fetched.manifest.clone(),
                since: time::time(clock::now()),
            },
            kind,
            faults: watch::Sender::default(),
            references: References::watch(&context.cluster, &spec.references).await,
            turns: Arc::new(Semaphore::new(CALLS_PER_REVISION)),
            settings,
            plugin,
            limits,
        })
    }

    /// Loads one that was active before.
    pub(crate) async fn restore(
        context: &Arc<PolicyContext>,
        spec: &PolicySpec,
        record: &LoadedRevision,
        signed: &Signed,
    ) -> Result<(Arc<Self>, Fetched), Cause> {
        let fetched = Origin::recover(context, spec, record, signed).await?;
        Ok((Arc::new(Self::load(context, &spec.decision, &record.spec, &fetched).await?), fetched))
    }

    pub fn is(&self, spec: &RevisionSpec, fetched: &Fetched) -> bool {
        self.record.spec == *spec && self.record.digest == fetched.digest.to_string()
    }

    /// Gives `request` this revision's settings and references.
    pub fn prepare<D: WasmDecision>(
        &self,
        mut request: D::Request,
    ) -> Result<(Arc<D::Request>, Versions), Cause> {
        let (references, versions) = self.references.read()?;
        let context = D::context_mut(&mut request);
        (context.settings, context.references) = (self.settings.clone(), references);
        Ok((Arc::new(request), versions))
    }

    pub async fn call<D: WasmDecision>(&self, request: Arc<D::Request>) -> Outcome<D> {
        let turn = self.turns.clone().acquire_owned().await;
        let (plugin, limits) = (self.plugin.clone(), self.limits);
        blocking(move || {
            let _turn = turn;
            plugin.decide::<D>(&request, &limits)
        })
        .await
    }
}

/// Runs `work` off the async workers.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and this task with it.
        Err(Err(_)) => std::future::pending().await,
    }
}
