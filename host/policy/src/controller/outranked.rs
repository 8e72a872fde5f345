//! Finds the policies that lose subjects to others. The rules are in `trimtab_plan::policy::outranked`.
//!
//! An idle subject asks for no decision, so this has watches of its own. They carry only metadata, and
//! run only while a decision has two or more deciding policies.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::PartialObjectMeta,
    runtime::watcher,
};
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::{DecisionPolicy, Reason};
use trimtab_decision::DecisionKind;
use trimtab_plan::{
    Cause, metadata,
    policy::outranked::{self, RankedSubject, Ranking},
};
use trimtab_runtime::{
    controller::{ReconcileResult, Reconciler, Trigger, Wakeup, reconcile_forever},
    leader::roster::Duties,
    watch::{Watch, store::WatchState},
};

use super::followed::KIND;
use crate::{blocking::blocking, context::PolicyContext};

/// A host that may list a kind and not watch it sees each retry work for a moment. So that the
/// condition does not come and go with those, a watch that was refused must first stay up this long.
const RECOVERY: Duration = Duration::from_secs(3);

type Metadata = PartialObjectMeta<DynamicObject>;

/// The latest ranking of each policy, by name. Clones share it.
#[derive(Clone, Default)]
pub struct Rankings(watch::Sender<HashMap<String, Ranking>>);

impl Rankings {
    pub fn of(&self, policy: &str) -> Ranking {
        self.0.borrow().get(policy).cloned().unwrap_or_default()
    }

    /// Wakes the reconciler of a policy's `status` whenever its ranking changes. It never ends.
    pub async fn wake_on_changes(&self, policy: &str, status: &Wakeup) {
        let (mut changes, mut known) = (self.0.subscribe(), Ranking::Unknown);
        loop {
            let ranking = self.of(policy);
            if ranking != known {
                known = ranking;
                status.wake(Trigger::related(KIND));
            }
            // This cannot fail, as `self` has a sender.
            let _ = changes.changed().await;
        }
    }
}

/// Keeps `rankings` up to date for ever, for the decisions that are among this host's `duties`.
pub async fn run(
    context: Arc<PolicyContext>,
    mut duties: watch::Receiver<Duties>,
    rankings: Rankings,
) {
    let wakeup = Wakeup::default();
    let reconciler = RankingReconciler {
        context: context.clone(),
        duties: duties.clone(),
        rankings,
        wakeup: wakeup.clone(),
        watches: HashMap::new(),
    };
    tokio::join!(
        reconcile_forever("PolicyRanking".into(), "(all)".into(), reconciler, wakeup.clone()),
        context.policies.on_changes_of(
            |policy| Some(policy.metadata.generation),
            || wakeup.wake(Trigger::PolicyChanged),
        ),
        async {
            while duties.changed().await.is_ok() {
                wakeup.wake(Trigger::related("Lease"));
            }
        },
    );
}

struct RankingReconciler {
    context: Arc<PolicyContext>,
    duties: watch::Receiver<Duties>,
    rankings: Rankings,
    wakeup: Wakeup,
    /// By kind.
    watches: HashMap<String, LabelWatch>,
}

/// Why objects are not known.
enum Unseen {
    /// The watch is starting, or the API server is away.
    NotYet,
    /// The host may not watch them, or their kind is not served.
    Refused,
}

impl Reconciler for RankingReconciler {
    /// A pass looks at every subject, and a new count is a write of a status.
    const DEBOUNCE: Duration = Duration::from_millis(250);

    async fn reconcile(&mut self) -> ReconcileResult {
        let policies: Vec<_> = self.context.policies.store().all().cloned().collect();
        let mut rankings: HashMap<_, _> =
            policies.iter().map(|policy| (policy.name_any(), Ranking::NoCondition)).collect();
        for &decision in DecisionKind::ALL {
            let mut rivals = policies.clone();
            rivals.retain(|policy| outranked::competes_for(policy, decision));
            match self.rank(decision, &rivals).await {
                Ok(losers) => {
                    for (name, cause) in losers {
                        rankings.insert(name, Ranking::Outranked(cause));
                    }
                }
                Err(Unseen::NotYet) => {
                    for policy in &rivals {
                        rankings.insert(policy.name_any(), Ranking::Unknown);
                    }
                }
                Err(Unseen::Refused) => {}
            }
        }
        self.rankings.0.send_replace(rankings);

        self.watches.retain(|_, watch| std::mem::take(&mut watch.is_used));
        let is_recovering = self.watches.values().any(|watch| watch.back_since.is_some());
        Ok(if is_recovering { Some(RECOVERY) } else { None })
    }

    /// No one policy stands for them all, so a failure is only logged.
    async fn report(&mut self, _: Cause) {}
}

impl RankingReconciler {
    /// What each of `rivals` that is outranked says of it, by name.
    async fn rank(
        &mut self,
        decision: DecisionKind,
        rivals: &[Arc<DecisionPolicy>],
    ) -> Result<BTreeMap<String, Cause>, Unseen> {
        if !self.duties.borrow().has_policies_of(decision.name()) {
            return Err(Unseen::NotYet);
        }
        if rivals.len() < 2 {
            return Ok(BTreeMap::new());
        }
        let (mut subjects, mut namespaces) = (Vec::new(), None);
        if !decision.is_cluster_wide() {
            let mut resources = trimtab_api::resources().into_iter();
            let resource = resources.find(|resource| resource.kind == decision.subject_kind());
            subjects = self.objects(resource.ok_or(Unseen::Refused)?)?;
        }
        if !subjects.is_empty() && rivals.iter().any(|policy| outranked::selects_namespaces(policy))
        {
            let resource = ApiResource::erase::<Namespace>(&());
            namespaces = Some(self.objects(resource)?);
        }
        let rivals = rivals.to_vec();
        Ok(blocking(move || find(decision, &rivals, &subjects, namespaces.as_deref())).await)
    }

    /// Every object of a kind. Its watch runs for as long as each pass asks for it.
    fn objects(&mut self, resource: ApiResource) -> Result<Vec<Arc<Metadata>>, Unseen> {
        let start =
            || LabelWatch::start(&self.context.cluster.watch_client, &resource, &self.wakeup);
        let watch = self.watches.entry(resource.kind.clone()).or_insert_with(start);
        watch.is_used = true;
        watch.objects()
    }
}

/// `namespaces` is None if no policy looks at their labels.
fn find(
    decision: DecisionKind,
    rivals: &[Arc<DecisionPolicy>],
    subjects: &[Arc<Metadata>],
    namespaces: Option<&[Arc<Metadata>]>,
) -> BTreeMap<String, Cause> {
    let labels_by_namespace: HashMap<_, _> = (namespaces.unwrap_or_default().iter())
        .map(|namespace| (namespace.name_any(), namespace.labels()))
        .collect();
    let (no_labels, mut ranked) = (BTreeMap::new(), Vec::new());
    for subject in subjects {
        let namespace_labels = match (namespaces, subject.namespace()) {
            (Some(_), Some(namespace)) => labels_by_namespace.get(&namespace).copied(),
            _ => Some(&no_labels),
        };
        // The watch of namespaces is behind, and will cause another pass.
        let Some(namespace_labels) = namespace_labels else { continue };
        let name = metadata::path(&subject.metadata);
        ranked.push(RankedSubject { name, labels: subject.labels(), namespace_labels });
    }
    outranked::find(decision, &Vec::from_iter(rivals.iter().map(Arc::as_ref)), &ranked)
}

/// A watch that wakes the reconciler when an object comes, goes or is labelled, and for nothing else.
struct LabelWatch {
    watch: Watch<Metadata>,
    is_used: bool,
    /// Whether it was refused, and has not recovered since.
    was_refused: bool,
    /// Since when it has worked again after a refusal, until it has recovered.
    back_since: Option<Instant>,
    _waker: AbortOnDropHandle<()>,
}

impl LabelWatch {
    fn start(client: &Client, resource: &ApiResource, wakeup: &Wakeup) -> Self {
        let api = Api::<Metadata>::all_with(client.clone(), resource);
        let watch = Watch::start_with(
            format!("{} to find outranked policies", resource.plural),
            watcher::Config::default(),
            |mut object: Metadata| {
                object.metadata.annotations = None;
                Some(object)
            },
            move || std::future::ready(Ok(api.clone())),
        );
        let (followed, wakeup) = (watch.clone(), wakeup.clone());
        let trigger = Trigger::related(&resource.kind);
        let waker = tokio::spawn(async move {
            let labels = |object: &Metadata| Some(object.labels().clone());
            followed.on_changes_of(labels, || wakeup.wake(trigger.clone())).await;
        });
        let _waker = AbortOnDropHandle::new(waker);
        Self { watch, is_used: true, was_refused: false, back_since: None, _waker }
    }

    fn objects(&mut self) -> Result<Vec<Arc<Metadata>>, Unseen> {
        let store = self.watch.store();
        match &store.state {
            WatchState::Broken(Cause { reason: Reason::Forbidden | Reason::NotServed, .. }) => {
                (self.was_refused, self.back_since) = (true, None);
                Err(Unseen::Refused)
            }
            WatchState::Starting | WatchState::Broken(_) => Err(Unseen::NotYet),
            WatchState::Live => {
                if self.was_refused
                    && self.back_since.get_or_insert_with(Instant::now).elapsed() < RECOVERY
                {
                    return Err(Unseen::Refused);
                }
                (self.was_refused, self.back_since) = (false, None);
                Ok(store.with_remains().cloned().collect())
            }
        }
    }
}
