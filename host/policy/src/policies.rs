//! The other controllers' handle on policies.

use std::sync::Arc;

use trimtab_decision::Decision;
use trimtab_engine::{Engine, WasmDecision};
use trimtab_plan::Cause;
use trimtab_runtime::{client::Cluster, controller::Wakeup};

use crate::{
    context::{PolicyContext, PolicyOptions},
    decider::Decider,
    evaluation::{Evaluation, PolicySnapshot},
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

    /// Tells the gate that nothing more will be asked about `subject`.
    pub fn forget(&self, subject: &Subject) {
        self.context.questions.forget(&subject.about);
    }

    /// Whether the API server still has the policy and references that `evaluation` rests on.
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

/// Asking without a [`Decider`]. The caller hears of every change, whether or not it is concerned.
impl Policies {
    /// As [`Decider::decide`], but nobody is woken.
    pub async fn decide<D: WasmDecision>(
        &self,
        subject: Subject,
        request: D::Request,
    ) -> Evaluation<D> {
        let context = &*self.context;
        let find_route =
            |subject: &Subject| crate::route::Route::find(context, subject.selectable(D::KIND));
        crate::ask::ask(context, subject, request, find_route).await
    }

    /// Calls `changed` for ever, whenever a policy, a plugin or a reference changes.
    pub async fn on_changes(&self, changed: impl Fn()) {
        let mut changes = self.context.serving.subscribe();
        while changes.changed().await.is_ok() {
            changed();
        }
    }

    /// Ends when a policy, a plugin or a reference changes after this call.
    pub fn next_change(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut changes = self.context.serving.subscribe();
        async move {
            if changes.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}
