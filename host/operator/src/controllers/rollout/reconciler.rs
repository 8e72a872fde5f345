//! One pass over a rollout: observe, decide, plan and execute.
//!
//! Most passes only report, and the watches are enough for those. A pass that would do more reads the
//! set and its pods from the API server, and plans again from those.

use std::{sync::Arc, time::Duration};

use kube::{Api, ResourceExt};
use tokio::time::Instant;
use trimtab_api::{BatchRollout, Reason, rollout::Phase};
use trimtab_decision::batch::{self, Batch};
use trimtab_plan::{
    Cause, Effect,
    conditions::Health,
    policy::guards,
    rollout::{
        departure,
        observed::{ObservedRollout, Readings},
        plan::{self, PlanStep, Planner, RolloutPlan},
        pods::Members,
        request, writes,
    },
};
use trimtab_policy::{Decider, Evaluation, FAULT_RETRY, PolicySnapshot, Subject};
use trimtab_runtime::{
    clock,
    controller::{ReconcileResult, Reconciler, Wakeup},
    error::ReconcileError,
    events,
    executor::{Executor, Preconditions},
    primary::{Primary, Unchanged},
};

use super::{
    FINALIZER, RolloutContext,
    checks::CheckSamplers,
    daemon_set::DaemonSetReader,
    evictions::{self, Evictor},
    execute,
    hooks::{self, HookRunner},
    observe,
    preconditions::PolicyStands,
    previous::PreviousRevision,
};

/// How soon a deleted rollout looks again at a set that Kubernetes has yet to act on.
const DEPARTURE_POLL: Duration = Duration::from_secs(10);

pub struct RolloutReconciler {
    context: Arc<RolloutContext>,
    primary: Primary<BatchRollout>,
    decider: Decider<Batch>,
    previous: PreviousRevision,
    checks: CheckSamplers,
    hooks: HookRunner,
    /// It is there if the rollout governs a DaemonSet.
    daemon_set: Option<DaemonSetReader>,
    evictor: Evictor,
    has_warned_of_crd: bool,
    gate_has_request: bool,
}

/// A plan, with what it was made from.
struct Planned {
    observed: ObservedRollout,
    plan: RolloutPlan,
    /// Deletes a hook's Job that the plan does not wait for.
    stop_job: Option<Effect>,
    /// None if the plan needed no answer.
    evaluation: Option<Evaluation<Batch>>,
}

impl Reconciler for RolloutReconciler {
    /// The next batch waits for the pass that sees the last pod of this one become ready.
    const DEBOUNCE: Duration = Duration::from_millis(2);

    async fn reconcile(&mut self) -> ReconcileResult {
        let (rollout, began) = (self.primary.object(), Instant::now());
        if rollout.metadata.deletion_timestamp.is_some() {
            return self.depart(rollout).await;
        }
        let observed = observe::watched(&self.context, rollout, self.daemon_set.as_mut()).await?;
        if let Some(hold) = writes::urgent_hold(&observed, clock::now()) {
            execute::hold_at_once(&self.context, &observed.rollout, &hold).await?;
            return Ok(None);
        }

        let mut planned = self.plan(observed).await?;
        let mut snapshot = None;
        if writes::is_consequential(&planned.observed, &planned.plan) || planned.stop_job.is_some()
        {
            (planned, snapshot) = self.plan_from_live_reads(planned).await?;
        }

        let Planned { observed, plan, stop_job, evaluation } = &planned;
        // After each release there is a pass that asks nothing. The samples and watches outlast it.
        if evaluation.is_none() && !plan.status.phase.is_active() {
            self.recall_last_request(observed).await;
            self.decider.rest();
        }
        let (context, followed) = (&self.context, planned.followed());
        let mut policy = PolicyStands { policies: &context.policies, followed, snapshot };
        if let Some(stop) = stop_job {
            let unchanged = Unchanged { primary: &mut self.primary, read: &observed.rollout };
            hooks::stop(&context.client, unchanged, stop).await?;
        }
        if let Some(job) = &plan.job {
            policy.confirm().await?;
            let unchanged = Unchanged { primary: &mut self.primary, read: &observed.rollout };
            if !self.hooks.create(&context.client, unchanged, job).await? {
                // The next plan reports the refusal, and does all else that this one would have.
                return Ok(Some(Duration::ZERO));
            }
            // The Job exists, and the status must say so whatever the policy says by now.
            policy.followed = None;
        }
        let saved = execute::carry_out(context, &mut self.primary, observed, plan, policy).await?;
        self.checks.follow(&context.policies, &plan.tallies);
        self.hooks.follow(&context.watch_client, &observed.rollout, &plan.status);
        self.warn_of_outdated_crd(plan).await;
        self.evict(observed, &saved, plan).await?;

        let has_no_answer = evaluation.as_ref().is_some_and(|asked| asked.answer.is_err());
        let retry = has_no_answer.then_some(FAULT_RETRY);
        Ok(plan
            .wake_at
            .map(clock::until)
            .into_iter()
            .chain(retry)
            .chain(self.evictor.retry_in(began))
            .min())
    }

    async fn report(&mut self, cause: Cause) {
        let rollout = self.primary.object();
        let plan = RolloutPlan::report(&rollout, Health::Stalled, &cause, clock::now());
        // If the status cannot be written either, the log has said it.
        if let Ok(saved) = self.primary.save(&rollout, plan.status).await {
            execute::announce(&self.context, &rollout, &saved).await;
        }
    }
}

impl Planned {
    fn new(
        observed: ObservedRollout,
        readings: &Readings,
        plan: RolloutPlan,
        evaluation: Option<Evaluation<Batch>>,
    ) -> Self {
        let stop_job = plan.unwanted_job(&observed.rollout, readings);
        Self { observed, plan, stop_job, evaluation }
    }

    /// The evaluation, if its answer released a batch, began its hook, evicted a pod, or ended the rollout.
    fn followed(&self) -> Option<&Evaluation<Batch>> {
        if self.plan.follows_plugin { self.evaluation.as_ref() } else { None }
    }
}

impl RolloutReconciler {
    pub(super) fn new(
        context: Arc<RolloutContext>,
        rollout: &Arc<BatchRollout>,
        wakeup: Wakeup,
    ) -> Self {
        let namespace = rollout.namespace().unwrap_or_default();
        let api = Api::namespaced(context.client.clone(), &namespace);
        let daemon_set =
            rollout.spec.daemon_set.clone().map(|name| {
                DaemonSetReader::start(context.clone(), namespace, name, wakeup.clone())
            });
        Self {
            primary: Primary::through(api, &context.rollouts, rollout),
            decider: context.policies.decider(wakeup.clone()),
            previous: PreviousRevision::default(),
            checks: CheckSamplers::new(wakeup.clone()),
            hooks: HookRunner::new(wakeup),
            daemon_set,
            evictor: Evictor::default(),
            has_warned_of_crd: false,
            gate_has_request: false,
            context,
        }
    }

    /// Plans, and asks the plugin on the way if a revision is going out.
    async fn plan(&mut self, observed: ObservedRollout) -> Result<Planned, ReconcileError> {
        if let Some(cause) = observed.unreadable {
            return Err(cause.into());
        }
        let readings = self.readings(&observed).await;
        let (rollout, now) = (&observed.rollout, clock::now());
        let Some(members) = observed.members(now) else {
            let plan = plan::missing(rollout, &readings, now);
            return Ok(Planned::new(observed, &readings, plan, None));
        };
        let step = match observed.refusal(&members) {
            Some(refusal) => PlanStep::Planned(refusal),
            None => plan::begin(rollout, &members, &observed.budgets, &readings),
        };
        let (plan, evaluation) = match step {
            PlanStep::Planned(plan) => (plan, None),
            PlanStep::Ask(planner) => {
                let evaluation = self.decide(&observed, &members, &planner).await?;
                let mut plan = planner.advance(evaluation.by.clone(), evaluation.answer.as_ref());
                plan.status.guards = guards::statuses(&evaluation.guards, &rollout.name_any());
                (plan, Some(evaluation))
            }
        };
        Ok(Planned::new(observed, &readings, plan, evaluation))
    }

    /// None of these reads can fail the pass, or a broken hook would keep a fix from going out.
    async fn readings(&mut self, observed: &ObservedRollout) -> Readings {
        let client = &self.context.client;
        let rollout = &observed.rollout;
        let mut readings = Readings {
            job: self.hooks.read(client, rollout).await,
            refusal: self.evictor.refusal(),
            ..Readings::default()
        };
        match &observed.set {
            None => {
                readings.is_deployment = observe::names_deployment(&self.context, rollout).await
            }
            // No pod returns on an old revision, so its ConfigMaps do not matter.
            Some(set) if rollout.spec.evicts() => {
                if let Some(status) = &rollout.status
                    && (status.phase.is_active() || status.phase == Phase::Failed)
                    && let Some(current) = &status.current_revision
                {
                    readings.undo_to = self.previous.number(client, set, current).await;
                }
            }
            Some(set) => {
                readings.missing_config_maps = self.previous.missing_config_maps(client, set).await;
            }
        }
        Readings { tallies: self.checks.tallies(), ..readings }
    }

    /// Evicts the pods of `plan`, whose status is that of `saved`.
    async fn evict(
        &mut self,
        observed: &ObservedRollout,
        saved: &Arc<BatchRollout>,
        plan: &RolloutPlan,
    ) -> Result<(), ReconcileError> {
        let (Some(set), context) = (&observed.set, &self.context) else { return Ok(()) };
        let stands = || evictions::still_wanted(context, self.daemon_set.as_ref(), set, saved);
        let executor = Executor::new(Unchanged { primary: &mut self.primary, read: saved });
        self.evictor.evict(&context.client, executor, saved, &plan.evict, stands).await
    }

    /// Helm does not upgrade CRDs, and an old one silently drops checks and hooks from a spec.
    async fn warn_of_outdated_crd(&mut self, plan: &RolloutPlan) {
        let (saved, status) = self.primary.get();
        let is_dropped =
            plan.status.available_replicas.is_some() && status.available_replicas.is_none();
        if is_dropped && !self.has_warned_of_crd {
            self.has_warned_of_crd = true;
            let message = "the BatchRollout CRD is older than the host, so it keeps no checks, hooks, undoWindow or history; \
                           run `trimtab crds | kubectl apply --server-side --force-conflicts -f -`";
            let cause = Cause::new(Reason::CrdOutdated, message);
            events::publish(&self.context.client, &*saved, Health::Stalled, &cause).await;
        }
    }

    /// Plans again from the API server's objects, and reads the policies meanwhile to save a round trip.
    ///
    /// A policy binds a step only if it is read after what calls for that step was seen. So the snapshot
    /// is returned only if the watches had foreseen the very same step.
    async fn plan_from_live_reads(
        &mut self,
        foreseen: Planned,
    ) -> Result<(Planned, Option<PolicySnapshot>), ReconcileError> {
        let context = &self.context;
        let read_policies =
            async { context.policies.read_snapshot(foreseen.followed()?).await.ok() };
        let read_set =
            observe::live(context, foreseen.observed.rollout.clone(), self.daemon_set.as_mut());
        let (live, snapshot) = tokio::join!(read_set, read_policies);
        let planned = self.plan(live?).await?;
        let snapshot = if planned.plan.takes_same_step(&foreseen.plan) { snapshot } else { None };
        Ok((planned, snapshot))
    }

    async fn decide(
        &mut self,
        observed: &ObservedRollout,
        members: &Members<'_>,
        planner: &Planner<'_>,
    ) -> Result<Evaluation<Batch>, ReconcileError> {
        let (subject, request) = self.request(observed, members, planner).await?;
        self.gate_has_request = true;
        tokio::select! {
            evaluation = self.decider.decide(subject, request) => Ok(evaluation),
            // A slow plugin must not delay the hold that a new template needs.
            () = observe::newer_spec(&self.context, members.set) => Err(ReconcileError::Stale),
        }
    }

    /// Rebuilds, for the gate, the last request of a rollout that ended under an earlier host.
    async fn recall_last_request(&mut self, observed: &ObservedRollout) {
        let status = observed.rollout.status.as_ref();
        if self.gate_has_request || status.is_none_or(|status| status.decided_by.is_none()) {
            return;
        }
        let Some(members) = observed.members(clock::now()) else { return };
        let readings = Readings::default();
        let planner = Planner::new(&observed.rollout, &members, &observed.budgets, &readings);
        // The rollout itself needs nothing from this, so a failure only leaves it for the next pass.
        if let Ok((subject, mut request)) = self.request(observed, &members, &planner).await {
            // The set may have been scaled down since.
            request.released = request.released.min(request.replicas);
            self.decider.recall(subject, request);
            self.gate_has_request = true;
        }
    }

    async fn request(
        &mut self,
        observed: &ObservedRollout,
        members: &Members<'_>,
        planner: &Planner<'_>,
    ) -> Result<(Subject, batch::Request), ReconcileError> {
        let (context, rollout) = (&self.context, &*observed.rollout);
        let namespace = rollout.namespace().unwrap_or_default();
        let namespace_labels = observe::namespace_labels(context, &namespace).await?;
        let zone_of = observe::zones(context).await?;
        let previous = planner.status().previous_revision.as_ref();
        let previous = previous.map(|revision| members.set.name_of_revision(revision));
        let images = self.previous.images(&context.client, &namespace, previous.as_deref()).await?;
        let request = request::build(rollout, members, planner, &observed.nodes, images, zone_of);
        let variables = request::variables(&request, members);
        Ok((Subject { namespace_labels, variables, ..Subject::of(rollout) }, request))
    }

    /// Takes the claim off the set of a rollout that is being deleted, and then lets the rollout go.
    async fn depart(&mut self, rollout: Arc<BatchRollout>) -> ReconcileResult {
        self.decider.rest();
        self.checks.follow(&self.context.policies, &[]);
        let client = &self.context.client;
        let mut executor = Executor::new(Unchanged { primary: &mut self.primary, read: &rollout });
        executor.confirm().await?;
        // A DaemonSet is never claimed, so none is read.
        if self.daemon_set.is_some() {
            return self.primary.set_finalizer(&rollout, FINALIZER, false).await.map(|_| None);
        }
        let observed = observe::live(&self.context, rollout.clone(), None).await?;
        if let Some(cause) = observed.unreadable {
            return Err(cause.into());
        }
        if let Some(Members { set, now, .. }) = observed.members(clock::now())
            && set.claim() == rollout.metadata.uid.as_ref()
        {
            // The claim is a partition's, for which every pod counts, even if the method has changed.
            let members = Members::new(set, observed.pods.iter().map(Arc::as_ref), now);
            if !members.set.is_observed() {
                // A template that has just changed would look finished.
                return Ok(Some(DEPARTURE_POLL));
            }
            let departure = departure::depart(Some(&rollout), &members);
            executor.execute_or_stop(client, &departure.effect, "release the StatefulSet").await?;
            events::publish(client, &*rollout, departure.health, &departure.cause).await;
            events::publish(client, members.set, departure.health, &departure.cause).await;
        }
        self.primary.set_finalizer(&rollout, FINALIZER, false).await?;
        Ok(None)
    }
}
