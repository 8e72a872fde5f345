//! One pass over a rollout: observe, decide, plan and execute.
//!
//! Most passes only report, and the watches are enough for those. A pass that would do more reads the
//! set and its pods from the API server, and plans again from those.

mod ask;
mod depart;

use std::{sync::Arc, time::Duration};

use kube::{Api, ResourceExt};
use tokio::time::Instant;
use trimtab_api::{BatchRollout, Reason, rollout::Phase};
use trimtab_decision::batch::Batch;
use trimtab_plan::{
    Cause, Effect,
    conditions::Health,
    policy::guards,
    rollout::{
        observed::{ObservedRollout, Readings},
        plan::{self, PlanStep, RolloutPlan},
        progress::LatestAnswer,
        writes,
    },
};
use trimtab_policy::{Decider, Evaluation, FAULT_RETRY, PolicySnapshot};
use trimtab_runtime::{
    clock,
    controller::{ReconcileResult, Reconciler, Wakeup},
    error::ReconcileError,
    events,
    executor::{Executor, Preconditions},
    primary::{Primary, Unchanged},
};

use self::ask::Asked;
use super::{
    RolloutContext,
    checks::CheckSamplers,
    daemon_set::DaemonSetReader,
    evictions::{self, Evictor},
    execute,
    hooks::{self, HookRunner},
    observe,
    pacing::Pace,
    preconditions::PolicyStands,
    previous::PreviousRevision,
};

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
    pace: Option<Pace>,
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
    asked: Option<Asked>,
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

        if let Some(delay) = self.time_to_wait(&observed).await {
            return Ok(Some(delay));
        }

        let policy_changes = self.decider.changes();
        let mut planned = self.plan(observed, None).await?;
        let mut snapshot = None;
        if writes::is_consequential(&planned.observed, &planned.plan) || planned.stop_job.is_some()
        {
            (planned, snapshot) = self.plan_from_live_reads(planned).await?;
        }

        let Planned { observed, plan, stop_job, asked } = &planned;
        // After each release there is a pass that asks nothing. The samples and watches outlast it.
        if asked.is_none() && !plan.status.phase.is_active() {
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

        let has_no_answer = asked.as_ref().is_some_and(|asked| asked.evaluation.answer.is_err());
        let retry = has_no_answer.then_some(FAULT_RETRY);
        let delays = [plan.wake_at.map(clock::until), retry, self.evictor.retry_in(began)];
        let delay = delays.into_iter().flatten().min();
        if let Some(Ok(answer)) = planned.asked.map(|asked| asked.evaluation.answer) {
            let latest =
                LatestAnswer::new(&ObservedRollout { rollout: saved, ..planned.observed }, answer);
            self.pace = Some(Pace::new(latest, policy_changes, delay));
        }
        Ok(delay)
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
        asked: Option<Asked>,
    ) -> Self {
        let stop_job = plan.unwanted_job(&observed.rollout, readings);
        Self { observed, plan, stop_job, asked }
    }

    /// The evaluation, if its answer released a batch, began its hook, evicted a pod, or ended the rollout.
    fn followed(&self) -> Option<&Evaluation<Batch>> {
        if self.plan.follows_plugin { Some(&self.asked.as_ref()?.evaluation) } else { None }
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
            pace: None,
            has_warned_of_crd: false,
            gate_has_request: false,
            context,
        }
    }

    /// How long this pass can wait, if it would only report that the batch has come further.
    async fn time_to_wait(&mut self, observed: &ObservedRollout) -> Option<Duration> {
        let pace = self.pace.take()?;
        let time_left = pace.time_left(self.decider.changes())?;
        let readings = self.readings(observed).await;
        if !pace.latest.lets_pass_wait(observed, &readings, clock::now()) {
            return None;
        }
        tokio::select! {
            () = tokio::time::sleep(pace.debounce()) => {}
            // A new template must be held at once.
            () = observe::newer_spec(&self.context, observed.set.as_deref()?) => {}
        }
        self.pace = Some(pace);
        Some(time_left)
    }

    /// Plans, and asks the plugin on the way if a revision is going out.
    async fn plan(
        &mut self,
        observed: ObservedRollout,
        earlier: Option<Asked>,
    ) -> Result<Planned, ReconcileError> {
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
        let (plan, asked) = match step {
            PlanStep::Planned(plan) => (plan, None),
            PlanStep::Ask(planner) => {
                let asked = self.decide(&observed, &members, &planner, earlier).await?;
                let evaluation = &asked.evaluation;
                let mut plan = planner.advance(evaluation.by.clone(), evaluation.answer.as_ref());
                plan.status.guards = guards::statuses(&evaluation.guards, &rollout.name_any());
                (plan, Some(asked))
            }
        };
        Ok(Planned::new(observed, &readings, plan, asked))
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
        let planned = self.plan(live?, foreseen.asked).await?;
        let snapshot = if planned.plan.takes_same_step(&foreseen.plan) { snapshot } else { None };
        Ok((planned, snapshot))
    }
}
