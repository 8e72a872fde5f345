//! Which plugin decides for a subject, and keeping each policy's last good revision loaded.
//!
//! One `keeper` task per DecisionPolicy loads revisions and publishes them here. Controllers call
//! [`Policies::decide`], and never see a plugin.

mod active;
mod archive;
mod candidate;
pub mod config_map;
mod crash_guard;
mod decide;
mod decider;
mod gate;
mod keeper;
pub mod limits;
mod origin;
mod probation;
mod references;
mod revision;
mod routing;
mod signed;
mod source;
mod status;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use kube::{Api, ResourceExt, runtime::watcher};
use tokio::sync::{OnceCell, watch};
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::DecisionPolicy;
use trimtab_decision::DecisionKind;
use trimtab_engine::{Engine, files::PluginFolder, journal::Journal};
use trimtab_plan::Cause;
use trimtab_runtime::{
    backoff::Backoff,
    client::Cluster,
    error::describe,
    leader::roster::Duties,
    metrics::METRICS,
    watch::{Watch, store::Store},
};

pub use self::{
    archive::{LABEL as COPY_LABEL, copy_name},
    decide::{Evaluation, PolicySnapshot},
    decider::Decider,
    routing::Subject,
};
use crate::{archive::Archive, candidate::Trial, gate::Questions, revision::Revision};

/// A fault is tried again, as a timeout can be the machine's doing.
pub const FAULT_RETRY: std::time::Duration = std::time::Duration::from_secs(15);

const JOURNAL_BYTES: u64 = 64 << 20;
/// A copy is made just before the status that names it is written.
const NEW_COPY_GRACE: std::time::Duration = std::time::Duration::from_secs(5);

/// The host's options that concern policies.
#[derive(Clone, Debug)]
pub struct PolicyOptions {
    /// Holds plugin ConfigMaps, and the host's copies of active plugins.
    pub namespace: String,
    pub plugin_dir: PathBuf,
    /// For the journal, and for copies of plugins too large for a ConfigMap. It may be lost.
    pub state_dir: Option<PathBuf>,
    /// Registries besides loopback that speak plain HTTP.
    pub insecure_registries: Vec<String>,
    /// Decisions that the default built-ins may not make.
    pub require_policy: Vec<DecisionKind>,
}

#[derive(Clone)]
struct Loaded {
    /// Rises whenever the policy might answer differently: with each load, and each reference's change.
    epoch: u64,
    /// The generation of the spec that was last tried, whether or not it loaded.
    tried: Option<i64>,
    /// The active revision, or why there is none.
    active: Result<Arc<Revision>, Cause>,
    candidate: Option<Arc<Trial>>,
}

#[derive(Clone)]
pub struct Policies(Arc<PolicyContext>);

struct PolicyContext {
    cluster: Cluster,
    engine: Engine,
    questions: Questions,
    /// Held during the trial of a revision that may have killed an earlier host.
    suspect_turn: Arc<tokio::sync::Mutex<()>>,
    insecure_registries: Vec<String>,
    journal: Option<Journal>,
    namespace: String,
    plugin_folder: PluginFolder,
    archive: Archive,
    required: Vec<DecisionKind>,
    specs: Watch<DecisionPolicy>,
    /// By policy UID. A policy is missing until its first load has been tried.
    /// Also signals anything else that could change an answer.
    loaded: watch::Sender<HashMap<String, Loaded>>,
    /// Compiled when first needed.
    defaults: BTreeMap<DecisionKind, OnceCell<Arc<Revision>>>,
}

impl Policies {
    pub fn new(cluster: Cluster, engine: Engine, options: &PolicyOptions) -> Self {
        let api = Api::all(cluster.watch_client.clone());
        let warn = |error: std::io::Error| tracing::warn!(%error, "cannot write the journal; decisions go on without it");
        let count = || {
            METRICS.journal_dropped.inc();
        };
        let start = |folder| Journal::start_counting(folder, JOURNAL_BYTES, warn, count);
        let journal = options.state_dir.clone().map(start);
        Self(Arc::new(PolicyContext {
            journal: journal.and_then(|started| started.map_err(warn).ok()),
            specs: Watch::start("DecisionPolicies", api, watcher::Config::default()),
            archive: Archive::new(&cluster, &options.namespace, options.state_dir.as_deref()),
            namespace: options.namespace.clone(),
            plugin_folder: PluginFolder::new(options.plugin_dir.clone()),
            required: options.require_policy.clone(),
            loaded: watch::Sender::default(),
            defaults: DecisionKind::ALL.iter().map(|kind| (*kind, OnceCell::new())).collect(),
            cluster,
            engine,
            questions: Questions::default(),
            suspect_turn: Arc::default(),
            insecure_registries: options.insecure_registries.clone(),
        }))
    }

    /// Tells the gate that nothing more will be asked about `subject`.
    pub fn forget(&self, subject: &Subject) {
        self.0.questions.forget(&subject.about);
    }

    /// Calls `changed` for ever, whenever a policy, a plugin or a reference changes.
    pub async fn on_changes(&self, changed: impl Fn()) {
        let mut loaded = self.0.loaded.subscribe();
        while loaded.changed().await.is_ok() {
            changed();
        }
    }

    /// Ends when a policy, a plugin or a reference changes after this call.
    pub fn next_change(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut loaded = self.0.loaded.subscribe();
        async move {
            if loaded.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}

pub async fn run(Policies(context): Policies, duties: watch::Receiver<Duties>) {
    context.specs.until(|store| store.listed).await;
    let count_not_ready = context.specs.on_next_changes(is_ready, || {
        let store = context.specs.store();
        let count =
            store.all().filter(|policy| !is_ready(policy)).count() + store.unreadable().count();
        METRICS.policies_not_ready.set(count as i64);
    });
    tokio::join!(run_keepers(&context, duties), sweep_archive(&context), count_not_ready);
}

fn is_ready(policy: &DecisionPolicy) -> bool {
    policy.status.as_ref().is_some_and(|status| trimtab_api::is_true(&status.conditions, "Ready"))
}

/// Keeps one keeper running for each policy that falls to this host, and tells controllers when routing
/// may have changed.
async fn run_keepers(context: &Arc<PolicyContext>, mut duties: watch::Receiver<Duties>) {
    let mut keepers = HashMap::new();
    loop {
        let changed = context.specs.next_change(|policy| policy.metadata.generation);
        let policies: BTreeMap<_, _> = {
            let (store, duties) = (context.specs.store(), duties.borrow_and_update());
            let ours = store.all().filter(|policy| duties.has_policies_of(&policy.spec.decision));
            ours.filter_map(|policy| Some((policy.uid()?, policy.clone()))).collect()
        };
        keepers.retain(|uid, keeper: &mut AbortOnDropHandle<()>| {
            policies.contains_key(uid) && !keeper.is_finished()
        });
        for (uid, policy) in &policies {
            keepers.entry(uid.clone()).or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(keeper::run(context.clone(), policy.clone())))
            });
        }
        context.loaded.send_modify(|loaded| loaded.retain(|uid, _| policies.contains_key(uid)));
        context.archive.release_claims(|uid| !policies.contains_key(uid));
        tokio::select! {
            () = changed => {}
            Ok(()) = duties.changed() => {}
        }
    }
}

/// Sweeps whenever the watches disagree with what the last sweep found.
async fn sweep_archive(context: &PolicyContext) {
    let named = |store: &Store<DecisionPolicy>| {
        archive::digests_named(store.with_remains().map(Arc::as_ref))
    };
    let mut backoff = Backoff::default();
    loop {
        let used = match context.archive.sweep().await {
            Ok(used) => used,
            Err(error) => {
                tracing::warn!(error = describe(&error), "cannot remove unused copies of plugins");
                tokio::time::sleep(backoff.next_delay()).await;
                continue;
            }
        };
        if named(&context.specs.store()) == used {
            backoff.reset();
        } else {
            // The watch is behind, or a status has yet to be written.
            tokio::time::sleep(backoff.next_delay()).await;
        }
        let stray_copy = async {
            context.archive.has_copy_besides(&used).await;
            tokio::time::sleep(NEW_COPY_GRACE).await;
        };
        tokio::select! {
            () = context.specs.until(|store| named(store) != used) => {}
            () = stray_copy => {}
        }
    }
}
