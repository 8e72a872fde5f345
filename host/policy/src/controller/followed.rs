//! What the reconcilers of one policy share.

use std::sync::Arc;

use kube::{Api, ResourceExt};
use tokio::sync::watch;
use trimtab_api::DecisionPolicy;
use trimtab_plan::policy::{candidate::CandidateSlot, swap::ActiveSlot, trial::TrialsBegun};
use trimtab_runtime::watch::store::Store;

use crate::{comparison::ServingCandidate, context::PolicyContext, revision::Revision};

/// The `kind` of this controller's spans and metrics.
pub const KIND: &str = "DecisionPolicy";

/// One policy that this host follows.
pub struct FollowedPolicy {
    pub context: Arc<PolicyContext>,
    pub uid: String,
    pub name: String,
    /// The latest result of the active revision's reconciler.
    pub active: watch::Sender<LoadedSlot<ActiveSlot>>,
    /// The latest result of the candidate's reconciler.
    pub candidate: watch::Sender<LoadedSlot<CandidateSlot>>,
    /// What deciders have been shown of those two, which is what the status tells.
    pub published: watch::Sender<Published>,
    /// It is locked while the status is written, so that a trial's mark is not lost to an older outcome.
    pub trials_begun: tokio::sync::Mutex<TrialsBegun>,
}

/// What the plan knows of a slot, and the revision that is loaded in it.
#[derive(Clone, Default)]
pub struct LoadedSlot<S> {
    pub slot: S,
    pub revision: Option<Arc<Revision>>,
}

/// Both slots of a policy, as deciders see them.
#[derive(Clone, Default)]
pub struct Published {
    pub active: LoadedSlot<ActiveSlot>,
    pub candidate: LoadedSlot<CandidateSlot>,
    /// It is None unless both slots have a revision.
    pub serving_candidate: Option<Arc<ServingCandidate>>,
}

impl FollowedPolicy {
    pub fn new(context: Arc<PolicyContext>, policy: &DecisionPolicy) -> Self {
        Self {
            context,
            uid: policy.uid().unwrap_or_default(),
            name: policy.name_any(),
            active: watch::Sender::default(),
            candidate: watch::Sender::default(),
            published: watch::Sender::default(),
            trials_begun: tokio::sync::Mutex::default(),
        }
    }

    /// The policy as the watch has it. It is None if it is gone or cannot be parsed.
    pub fn watched(&self) -> Option<Arc<DecisionPolicy>> {
        self.find(&self.context.policies.store()).cloned()
    }

    /// The policy as the API server has it. It fails with 404 if no policy has its name, and is None if
    /// another one has.
    pub async fn read_live(&self) -> kube::Result<Option<DecisionPolicy>> {
        let api = Api::<DecisionPolicy>::all(self.context.cluster.client.clone());
        let live = api.get(&self.name).await?;
        Ok(if self.is(&live) { Some(live) } else { None })
    }

    /// Ends when the spec is no longer that of `seen`.
    pub async fn edited(&self, seen: &DecisionPolicy) {
        self.until(|policy| policy.metadata.generation != seen.metadata.generation).await;
    }

    /// Ends when anything in the policy differs from `seen`.
    pub async fn touched(&self, seen: &DecisionPolicy) {
        self.until(|policy| policy.metadata.resource_version != seen.metadata.resource_version)
            .await;
    }

    async fn until(&self, has_changed: impl Fn(&DecisionPolicy) -> bool) {
        let policies = &self.context.policies;
        policies.until(|store| self.find(store).is_none_or(|policy| has_changed(policy))).await;
    }

    fn find<'a>(&self, store: &'a Store<DecisionPolicy>) -> Option<&'a Arc<DecisionPolicy>> {
        store.named(&self.name).filter(|policy| self.is(policy))
    }

    fn is(&self, policy: &DecisionPolicy) -> bool {
        policy.metadata.uid.as_ref() == Some(&self.uid)
    }
}
