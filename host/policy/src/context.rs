//! What the policy controller and every decider share.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use kube::{Api, runtime::watcher};
use tokio::sync::OnceCell;
use trimtab_api::{
    DecisionPolicy, Reason,
    policy::{PolicySpec, RevisionSpec},
};
use trimtab_decision::DecisionKind;
use trimtab_engine::{
    Cancellation, Engine, Plugin, builtin, files::PluginFolder, journal::Journal,
};
use trimtab_plan::Cause;
use trimtab_runtime::{client::Cluster, watch::Watch};

use crate::{
    archive::Archive, blocking::cancellable, fetched::Fetched, first_requests::FirstRequests,
    inputs::InputSources, journal, question::LatestQuestions, revision::Revision, serving::Serving,
};

/// The host's options that concern policies.
#[derive(Clone, Debug)]
pub struct PolicyOptions {
    /// Holds plugin ConfigMaps, and the host's copies of active plugins.
    pub namespace: String,
    pub plugin_dir: PathBuf,
    /// For the journal, and for copies of plugins too large for ConfigMaps. It may be lost.
    pub state_dir: Option<PathBuf>,
    /// The most that the journal may take there.
    pub journal_bytes: u64,
    /// Registries besides loopback that speak plain HTTP.
    pub insecure_registries: Vec<String>,
    /// Decisions that the default built-ins may not make.
    pub require_policy: Vec<DecisionKind>,
}

/// There is one for each term as leader.
pub struct PolicyContext {
    pub cluster: Cluster,
    pub namespace: String,
    pub insecure_registries: Vec<String>,
    pub plugin_folder: PluginFolder,
    pub policies: Watch<DecisionPolicy>,
    pub serving: Serving,
    pub questions: LatestQuestions,
    pub first_requests: FirstRequests,
    pub archive: Archive,
    pub journal: Option<Journal>,
    /// It is locked during the trial of a revision that may have killed an earlier host.
    pub suspect_turn: Arc<tokio::sync::Mutex<()>>,
    pub input_sources: Arc<InputSources>,
    engine: Engine,
    /// The built-in of each decision that needs no policy. It is compiled when first needed.
    defaults: BTreeMap<DecisionKind, OnceCell<Arc<Revision>>>,
}

impl PolicyContext {
    /// Starts the watches of policies and of plugin copies, and the journal.
    pub fn new(cluster: Cluster, engine: Engine, options: &PolicyOptions) -> Self {
        let api = Api::all(cluster.watch_client.clone());
        let with_default =
            DecisionKind::ALL.iter().filter(|kind| !options.require_policy.contains(kind));
        Self {
            namespace: options.namespace.clone(),
            insecure_registries: options.insecure_registries.clone(),
            plugin_folder: PluginFolder::new(options.plugin_dir.clone()),
            policies: Watch::start("DecisionPolicies", api, watcher::Config::default()),
            serving: Serving::default(),
            questions: LatestQuestions::default(),
            first_requests: FirstRequests::default(),
            archive: Archive::new(&cluster, &options.namespace, options.state_dir.as_deref()),
            journal: (options.state_dir.clone())
                .and_then(|dir| journal::start(dir, options.journal_bytes)),
            suspect_turn: Arc::default(),
            input_sources: InputSources::new(&cluster, &options.namespace),
            defaults: with_default.map(|kind| (*kind, OnceCell::new())).collect(),
            cluster,
            engine,
        }
    }

    /// Calls [`Revision::load`] with this host's engine and sources of inputs.
    pub async fn load(
        &self,
        policy: &PolicySpec,
        spec: &RevisionSpec,
        fetched: &Fetched,
    ) -> Result<Arc<Revision>, Cause> {
        Revision::load(&self.engine, &self.input_sources, policy, spec, fetched).await
    }

    /// Compiles a plugin if that cannot end this process. A failure shows when the plugin is loaded.
    pub async fn compile_apart(&self, fetched: &Fetched) -> Option<Arc<Plugin>> {
        if !self.engine.compiles_apart() {
            return None;
        }
        let (engine, bytes) = (self.engine.clone(), fetched.bytes.clone());
        cancellable(Cancellation::default(), move |cancellation| {
            engine.load_within_limits(&bytes, &cancellation).ok()
        })
        .await
    }

    /// The revision that decides where no policy matches.
    pub async fn default_revision(&self, kind: DecisionKind) -> Result<Arc<Revision>, Cause> {
        let Some(cell) = self.defaults.get(&kind) else {
            let message =
                format!("no DecisionPolicy for {kind} matches, and this host requires one");
            return Err(Cause::new(Reason::PolicyRequired, message));
        };
        cell.get_or_try_init(|| self.load_default(kind)).await.cloned()
    }

    async fn load_default(&self, kind: DecisionKind) -> Result<Arc<Revision>, Cause> {
        let name = builtin::default_for(kind);
        let bytes = builtin::bytes(name)
            .map_err(|error| Cause::new(Reason::PluginUnavailable, error.to_string()))?;
        let spec = RevisionSpec { plugin: format!("builtin:{name}"), ..RevisionSpec::default() };
        let policy = PolicySpec { decision: kind.name().into(), ..PolicySpec::default() };
        self.load(&policy, &spec, &Fetched::new(bytes.into(), None).await).await
    }
}
