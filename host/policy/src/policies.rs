//! The other controllers' handle on policies.

use std::{sync::Arc, time::Duration};

use trimtab_decision::Decision;
use trimtab_engine::{Engine, WasmDecision};
use trimtab_plan::{Cause, rollout::checks::CheckQuery};
use trimtab_runtime::{
    client::{Cluster, Object},
    controller::Wakeup,
    watch::Watch,
};

use crate::{
    context::{PolicyContext, PolicyOptions},
    decider::Decider,
    evaluation::{Evaluation, PolicySnapshot},
    sampling::{Asker, Query, Subscription},
    subject::Subject,
};

/// The DecisionPolicies of one cluster. Nothing is loaded or answered unless the policy controller runs.
#[derive(Clone)]
pub struct Policies {
    pub(crate) context: Arc<PolicyContext>,
}

impl Policies {
    pub fn new(cluster: Cluster, engine: Engine, options: &PolicyOptions) -> Self {
        Self { context: Arc::new(PolicyContext::new(cluster, engine, options)) }
    }

    /// A decider for the reconciler that `wakeup` wakes.
    pub fn decider<D: WasmDecision>(&self, wakeup: Wakeup) -> Decider<D> {
        Decider::new(self.context.clone(), wakeup)
    }

    /// Has the gate of a host that has just started wait for the first requests of the decision `D`, for
    /// which there is a decider for each of `subjects`.
    pub fn expect_subjects<D: Decision, K: Object>(&self, subjects: &Watch<K>) {
        let subjects = subjects.clone();
        let count = move || {
            let store = subjects.store();
            if store.listed { Some(store.all().count()) } else { None }
        };
        self.context.first_requests.expect(D::KIND, Box::new(count));
    }

    /// As [`Self::expect_subjects`], for a decision that has one decider for the whole cluster.
    pub fn expect_one_subject<D: Decision>(&self) {
        self.context.first_requests.expect(D::KIND, Box::new(|| Some(1)));
    }

    /// Samples a rollout's check from the policies' metric sources, for as long as the result is kept.
    pub fn sample(&self, query: &CheckQuery) -> Subscription {
        self.context.input_sources.sampler.subscribe(Query {
            source: query.check.source.clone(),
            text: query.text.clone(),
            interval: Duration::from_secs(query.check.interval_seconds.unsigned_abs().into()),
            asker: Asker::Rollout,
        })
    }

    /// Tells the gate that nothing more will be asked about `subject`.
    pub fn forget(&self, subject: &Subject) {
        self.context.questions.forget(&subject.about);
    }

    /// Whether the API server still has the policies and references that `evaluation` rests on, and its
    /// samples are still fresh.
    ///
    /// Watches of different kinds are not ordered, so a subject can be seen before a policy or a
    /// freeze that was created ahead of it, or while an edited policy is still loading. Ask this
    /// before a step that cannot be undone.
    pub async fn still_stands<D: Decision>(
        &self,
        evaluation: &Evaluation<D>,
    ) -> Result<bool, Cause> {
        Ok(self.read_snapshot(evaluation).await?.supports(evaluation))
    }

    /// The reading that [`Self::still_stands`] does, for a caller that has other reads to overlap it with.
    pub async fn read_snapshot<D: Decision>(
        &self,
        evaluation: &Evaluation<D>,
    ) -> Result<PolicySnapshot, Cause> {
        PolicySnapshot::read(&self.context.cluster.client, evaluation.basis.as_ref()).await
    }
}
