//! The I/O around a rollout's plan.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{NamespaceResourceScope, api::apps::v1::ControllerRevision};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use trimtab_api::{
    BatchRollout, Reason,
    rollout::{APPROVED_REVISION, UNBLOCKED_REVISION},
};
use trimtab_decision::batch::Batch;
use trimtab_plan::{
    Cause,
    conditions::Health,
    rollout::{
        plan::{
            Plan, Step, self,
        },
        pods::Pod,
        request,
        workload::{Template, Workload},
    },
};
use trimtab_policy::{Evaluation, FAULT_RETRY, Subject};
use trimtab_runtime::{
    clock,
    controller::{ReconcileResult, Reconciler},
    error::{ReconcileError, failure},
    events, executor,
    executor::write,
    primary::Primary,
};

use super::{FINALIZER, RolloutContext, departure, observed::Observed};

pub struct RolloutReconciler {
    context: Arc<RolloutContext>,
    namespace: String,
    primary: Primary<BatchRollout>,
    /// A revision never changes, so its images are read once.
    previous_images: Option<(String, BTreeMap<String, String>)>,
}

impl Reconciler for RolloutReconciler {
    async fn reconcile(&mut self) -> ReconcileResult {
        let context = self.context.clone();
        if self.primary.object().metadata.deletion_timestamp.is_some() {
            return self.depart().await;
        }
        let mut observed = Observed::watched(&context, self.primary.object()).await?;
        if self.hold_at_once(&observed).await? {
            return Ok(None);
        }
        let (mut plan, mut evaluation) = self.plan(&observed).await?;
        let mut snapshot = None;
        if observed.is_consequential(&plan) {
            // What calls for this step has been seen already, so the policy can be read at once.
            let step = |plan: &Plan| {
                (plan.status.revision.clone(), plan.status.phase, plan.status.released)
            };
            let (foreseen, early) =
                (step(&plan), evaluation.take().filter(|_| plan.follows_plugin));
            let read_early = async { context.policies.read_snapshot(early.as_ref()?).await.ok() };
            let (live, read) = tokio::join!(Observed::live(&context, observed.rollout), read_early);
            observed = live?;
            (plan, evaluation) = self.plan(&observed).await?;
            snapshot = read.filter(|_| step(&plan) == foreseen);
        }
        if let Some(evaluation) = evaluation.as_ref().filter(|_| plan.follows_plugin)
            && !snapshot.is_some_and(|snapshot| snapshot.supports(evaluation))
            && !context.policies.still_stands(evaluation).await?
        {
            return Err(ReconcileError::Stale);
        }

        let retry =
            evaluation.is_some_and(|evaluation| evaluation.answer.is_err()).then_some(FAULT_RETRY);
        let wake_at = plan.wake_at;
        self.carry_out(&observed, plan).await?;
        Ok(wake_at.map(clock::until).into_iter().chain(retry).min())
    }

    async fn report(&mut self, cause: Cause) {
        let rollout = self.primary.object();
        // If the status cannot be written either, the log has said it.
        if let Ok(saved) = self
            .primary
            .save(&rollout, Plan::report(&rollout, Health::Stalled, &cause, clock::now()).status)
            .await
        {
            self.announce(&rollout, &saved).await;
        }
    }
}

impl RolloutReconciler {
    pub(super) fn new(context: Arc<RolloutContext>, rollout: &Arc<BatchRollout>) -> Self {
        let namespace = rollout.namespace().unwrap_or_default();
        let primary = Primary::through(
            Api::namespaced(context.client.clone(), &namespace),
            &context.rollouts,
            rollout,
        );
        Self { context, namespace, primary, previous_images: None }
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &self.namespace)
    }

    /// Raises a partition that is too low, before anything slower: Kubernetes is acting on it already.
    async fn hold_at_once(&self, observed: &Observed) -> Result<bool, ReconcileError> {
        let rollout = &observed.rollout;
        let (Some(members), Some(status)) = (observed.members(), &rollout.status) else {
            return Ok(false);
        };
        let (set, floor) = (members.set, plan::floor(rollout, status, &members));
        if !plan::is_ours(rollout, set)
            || set.partition() >= Some(floor)
            || observed.refusal(set).is_some()
        {
            return Ok(false);
        }
        let held = set.set_claim_and_partition(rollout.metadata.uid.as_deref(), Some(floor));
        let held = executor::execute(&self.context.client, &held).await;
        held.map_err(|error| ReconcileError::of_write("hold the StatefulSet", &error))?;
        let message =
            format!("the partition was {}, and is raised to {floor}", set.partition().unwrap_or(0));
        events::publish(
            &self.context.client,
            &**rollout,
            Health::Reconciling,
            &Cause::new(Reason::Held, message),
        )
        .await;
        Ok(true)
    }

    async fn plan(
        &mut self,
        observed: &Observed,
    ) -> Result<(Plan, Option<Evaluation<Batch>>), ReconcileError> {
        let (context, rollout) = (self.context.clone(), &observed.rollout);
        if let Some(cause) = &observed.unreadable {
            return Err(cause.clone().into());
        }
        let Some(members) = observed.members() else {
            return Ok((plan::missing(rollout, clock::now()), None));
        };
        if let Some(refused) = observed.refusal(members.set) {
            return Ok((refused, None));
        }
        let planner = match plan::begin(rollout, &members, &observed.budgets) {
            Step::Planned(plan) => return Ok((plan, None)),
            Step::Ask(planner) => planner,
        };

        context.namespaces.listed().await?;
        context.nodes.listed().await?;
        let namespace_labels = context
            .namespaces
            .store()
            .named(&self.namespace)
            .ok_or(ReconcileError::Stale)?
            .labels()
            .clone();
        let previous_images = self.images_of(planner.status().previous_revision.as_deref()).await?;
        let zone_of = |node: &str| {
            context.nodes.store().named(node)?.labels().get(request::ZONE_LABEL).cloned()
        };
        let request = request::build(
            rollout,
            planner.status(),
            &members,
            &planner.window(),
            previous_images,
            zone_of,
        );
        let subject = Subject { namespace_labels, ..Subject::of(&**rollout) };
        let generation = members.set.metadata.generation;
        tokio::select! {
            evaluation = context.policies.decide::<Batch>(subject, request) => {
                Ok((planner.advance(evaluation.by.clone(), evaluation.answer.as_ref()), Some(evaluation)))
            }
            // A slow plugin must not delay the hold that a new template needs.
            () = context.workloads.until(|store| store.latest(members.set).is_some_and(|set| set.metadata.generation > generation)) => {
                Err(ReconcileError::Stale)
            }
        }
    }

    async fn images_of(
        &mut self,
        revision: Option<&str>,
    ) -> Result<BTreeMap<String, String>, Cause> {
        let Some(name) = revision.filter(|name| !name.is_empty()) else {
            return Ok(BTreeMap::new());
        };
        if let Some((_, images)) = self.previous_images.as_ref().filter(|(known, _)| known == name)
        {
            return Ok(images.clone());
        }
        let found = self
            .api::<ControllerRevision>()
            .get_opt(name)
            .await
            .map_err(|error| failure("read the previous revision", &error))?;
        let template = found
            .and_then(|revision| revision.data)
            .and_then(|data| data.0.pointer("/spec/template").cloned());
        let images = template.map(Template::from).unwrap_or_default().images;
        self.previous_images = Some((name.into(), images.clone()));
        Ok(images)
    }

    async fn carry_out(&mut self, observed: &Observed, plan: Plan) -> Result<(), ReconcileError> {
        let context = self.context.clone();
        let _turn = context.writers.acquire().await;
        let mut rollout = observed.rollout.clone();
        if plan.partition.is_some() {
            rollout = self.primary.set_finalizer(&rollout, FINALIZER, true).await?;
        }
        let ended = rollout
            .status
            .as_ref()
            .and_then(|old| old.revision.as_ref())
            .filter(|old| plan.status.revision.as_ref() != Some(old));
        // A revert brings a revision's name back, and must not bring its approval with it.
        let spent = [APPROVED_REVISION, UNBLOCKED_REVISION]
            .into_iter()
            .filter(|key| ended.is_some() && rollout.annotation(key) == ended);
        let spent: BTreeMap<_, ()> = spent.map(|key| (key, ())).collect();
        if !spent.is_empty() {
            let tidied =
                write::patch(&self.api(), &*rollout, json!({"metadata": {"annotations": spent}}))
                    .await;
            rollout = self
                .primary
                .saw(tidied.map_err(ReconcileError::writing("remove a spent approval"))?);
        }
        let members = observed.members();
        let set = members
            .as_ref()
            .map(|members| members.set)
            .filter(|set| observed.needs_write(set, plan.partition));

        // The rollout may be from a watch that lags. If the status is written, its guard tells.
        if (set.is_some() || !plan.delete.is_empty())
            && rollout.status.clone().unwrap_or_default() == plan.status
        {
            self.primary.confirm(&rollout).await?;
        }

        // Pods are let go only once the status says so, and are held before it does.
        let claim = rollout.metadata.uid.as_deref();
        let write = async |set: Option<&Workload>| match set {
            Some(set) => executor::execute(
                &context.client,
                &context.freshest(set).set_claim_and_partition(claim, plan.partition),
            )
            .await
            .map(drop)
            .map_err(|error| ReconcileError::of_write("write the partition", &error)),
            None => Ok(()),
        };
        let holds =
            set.is_some_and(|set| plan::is_ours(&rollout, set) && plan.partition > set.partition());
        write(set.filter(|_| holds)).await?;
        let saved = self.primary.save(&rollout, plan.status).await?;
        let written = write(set.filter(|_| !holds)).await;
        self.announce(&rollout, &saved).await;
        written?;

        for (index, pod) in members
            .iter()
            .flat_map(|members| &members.pods)
            .filter(|(index, _)| plan.delete.contains(index))
        {
            let deleted =
                write::delete_by_uid(&self.api::<Pod>(), &pod.name_any(), pod.uid()).await;
            if !deleted.map_err(ReconcileError::writing("delete a pod"))? {
                return Err(ReconcileError::Stale);
            }
            let name = members.as_ref().map(|members| members.describe(*index)).unwrap_or_default();
            let cause = Cause::new(
                Reason::PodDeleted,
                format!("deleted {name}, which was on {}", pod.revision()),
            );
            events::publish(&context.client, &*saved, Health::Reconciling, &cause).await;
        }
        Ok(())
    }

    async fn announce(&self, before: &BatchRollout, after: &BatchRollout) {
        let (old, new) =
            (before.status.clone().unwrap_or_default(), after.status.clone().unwrap_or_default());
        for (health, cause) in trimtab_plan::rollout::events::between(&old, &new) {
            events::publish(&self.context.client, after, health, &cause).await;
        }
    }

    async fn depart(&mut self) -> ReconcileResult {
        let known = self.primary.object();
        self.primary.confirm(&known).await?;
        let observed = Observed::live(&self.context, known).await?;
        if let Some(cause) = observed.unreadable {
            return Err(cause.into());
        }
        let (client, rollout) = (&self.context.client, &*observed.rollout);
        if let Some(members) = observed
            .members()
            .filter(|members| members.set.claim() == rollout.metadata.uid.as_ref())
        {
            if !members.set.is_observed() {
                // A template that has just changed would look finished.
                return Ok(Some(Duration::from_secs(10)));
            }
            let (partition, health, cause) = trimtab_plan::rollout::departure::release(rollout, &members);
            executor::execute(client, &members.set.set_claim_and_partition(None, partition))
                .await
                .map_err(|error| ReconcileError::of_write("release the StatefulSet", &error))?;
            events::publish(client, rollout, health, &cause).await;
            events::publish(client, members.set, health, &cause).await;
        }
        self.primary.set_finalizer(&observed.rollout, FINALIZER, false).await?;
        Ok(None)
    }
}
