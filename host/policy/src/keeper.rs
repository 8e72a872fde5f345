//! The task that follows one DecisionPolicy: it runs its parts, and publishes what they load.

use std::{sync::Arc, time::Duration};

use futures::future;
use kube::ResourceExt;
use tokio::sync::watch;
use trimtab_api::{DecisionPolicy, Reason, policy::CandidateStatus};
use trimtab_plan::Cause;
use trimtab_runtime::watch::store::Store;

use crate::{
    Loaded, PolicyContext, active,
    candidate::{
        Tally, Trial, self,
    },
    crash_guard::Begun,
    origin,
    revision::Revision,
    status,
};

/// How long the active revision waits for a candidate of the same spec, so that a canary's subjects
/// do not meet it in between.
const CANDIDATE_WAIT: Duration = Duration::from_secs(5);

/// One policy, as the watch has it.
pub struct Followed {
    pub context: Arc<PolicyContext>,
    pub uid: String,
    pub name: String,
    /// Locked while the status is written, so that a trial's record is not lost to an older outcome.
    pub trials_begun: tokio::sync::Mutex<Begun>,
}

impl Followed {
    pub fn find(&self, store: &Store<DecisionPolicy>) -> Option<Arc<DecisionPolicy>> {
        store
            .named(&self.name)
            .filter(|policy| policy.metadata.uid.as_ref() == Some(&self.uid))
            .cloned()
    }

    pub fn get(&self) -> Option<Arc<DecisionPolicy>> {
        self.find(&self.context.specs.store())
    }

    /// Ends when the spec is no longer that of `seen`.
    pub async fn edited(&self, seen: &DecisionPolicy) {
        let generation = seen.metadata.generation;
        self.context
            .specs
            .until(|store| self.find(store).is_none_or(|now| now.metadata.generation != generation))
            .await;
    }
}

#[derive(Clone, Default)]
pub struct Published {
    pub active: active::Standing,
    pub candidate: candidate::Standing,
    pub trial: Option<Arc<Trial>>,
}

pub(crate) async fn run(context: Arc<PolicyContext>, policy: Arc<DecisionPolicy>) {
    let followed = Followed {
        context,
        uid: policy.uid().unwrap_or_default(),
        name: policy.name_any(),
        trials_begun: Default::default(),
    };
    let (active, candidate, published) = Default::default();
    tokio::select! {
        () = active::run(&followed, &policy, &active) => {}
        () = candidate::run(&followed, &policy, &candidate) => {}
        () = publish(&followed, &policy, &active, &candidate, &published) => {}
        () = status::keep_reporting(&followed, &published) => {}
    }
}

/// Shows controllers each revision that loads, and passes on changes of its references.
async fn publish(
    followed: &Followed,
    first: &DecisionPolicy,
    active: &watch::Sender<active::Standing>,
    candidate: &watch::Sender<candidate::Standing>,
    published: &watch::Sender<Published>,
) {
    let (mut active, mut candidate) = (active.subscribe(), candidate.subscribe());
    let recorded = first.status.clone().and_then(|status| status.candidate);
    let mut tally = recorded.map(|counts| Arc::new(Tally::starting_from(counts)));
    let mut waited_for = None;
    let _ = active.wait_for(|active| active.tried.is_some()).await;
    loop {
        let tried = active.borrow().tried;
        if waited_for != tried {
            let _ = tokio::time::timeout(
                CANDIDATE_WAIT,
                candidate.wait_for(|candidate| candidate.tried >= tried),
            )
            .await;
            waited_for = tried;
        }
        let mut now = Published {
            active: active.borrow_and_update().clone(),
            candidate: candidate.borrow_and_update().clone(),
            trial: None,
        };
        // A candidate that is being promoted keeps its subjects until it is the active one.
        if now.candidate.tried > now.active.tried {
            now.candidate = published.borrow().candidate.clone();
        }
        now.trial = trial(&now, &mut tally);

        let revisions =
            now.active.revision.iter().chain(now.trial.iter().map(|trial| &trial.revision));
        let revisions: Vec<_> = revisions.cloned().collect();
        let pass_on_references = async {
            let wake = || {
                followed.context.loaded.send_modify(|all| {
                    if let Some(loaded) = all.get_mut(&followed.uid) {
                        loaded.epoch += 1;
                    }
                });
                published.send_modify(|_| {});
            };
            let each = revisions.iter().map(|revision| revision.references.for_each_change(&wake));
            future::join_all(each).await;
            future::pending::<()>().await;
        };

        let mut loaded = Loaded {
            epoch: 0,
            tried: now.active.tried,
            active: now.active.revision.clone().ok_or_else(|| {
                let cause = now.active.refusal.as_ref().map_or("", |refusal| &refusal.message);
                Cause::new(
                    Reason::PolicyNotLoaded,
                    format!("the policy {} has no loaded plugin: {cause}", followed.name),
                )
            }),
            candidate: now.trial.clone(),
        };
        followed.context.loaded.send_modify(|all| {
            loaded.epoch = all.get(&followed.uid).map_or(0, |last| last.epoch + 1);
            all.insert(followed.uid.clone(), loaded);
        });
        published.send_replace(now);
        tokio::select! {
            _ = active.changed() => {}
            _ = candidate.changed() => {}
            () = pass_on_references => {}
        }
    }
}

/// The counts go on for as long as the same two revisions are compared.
fn trial(now: &Published, tally: &mut Option<Arc<Tally>>) -> Option<Arc<Trial>> {
    if now.candidate.tried.is_some() && now.candidate.revision.is_none() {
        *tally = None;
    }
    let (active, revision) = (now.active.revision.as_ref()?, now.candidate.revision.clone()?.ok()?);
    let identity =
        |revision: &Revision| (revision.record.spec.clone(), revision.record.digest.clone());
    let comparison_hash = origin::hash(&[identity(active), identity(&revision)]);
    tally.take_if(|tally| tally.counts.borrow().comparison_hash != comparison_hash);
    let counts = CandidateStatus {
        digest: revision.record.digest.clone(),
        comparison_hash,
        ..CandidateStatus::default()
    };
    let tally = tally.get_or_insert_with(|| Arc::new(Tally::starting_from(counts))).clone();
    Some(Arc::new(Trial { revision, percent: now.candidate.percent, tally }))
}
