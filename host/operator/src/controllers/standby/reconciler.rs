//! When a Standby syncs, and the steps of a sync.

use std::{collections::BTreeMap, sync::Arc};

use kube::ResourceExt;
use tokio::time::Instant;
use trimtab_api::Standby;
use trimtab_decision::placement::StandbyPlacement;
use trimtab_plan::{
    Cause,
    standby::{
        inventory::StandbyState,
        status::SyncReport,
        sync::{self, SyncPlan},
    },
};
use trimtab_policy::Decider;
use trimtab_runtime::{
    clock,
    controller::{ReconcileResult, Reconciler},
    error::ReconcileError,
    primary::{Primary, Unchanged},
    watch::set::WatchSet,
};

use super::{
    StandbyContext, decide,
    execute::{self, PassedDryRuns, SyncBasis},
    freshness::Freshness,
    observe,
};

/// Keeps the standby of one Standby up to date.
pub struct StandbyReconciler {
    context: Arc<StandbyContext>,
    primary: Primary<Standby>,
    decider: Decider<StandbyPlacement>,
    watches: WatchSet,
    freshness: Freshness,
    last_sync: Option<LastSync>,
    passed_dry_runs: PassedDryRuns,
}

/// What calls for a sync as soon as it changes. A sync lists whole namespaces, so any other wake,
/// such as that from a new status, waits for the interval.
#[derive(PartialEq)]
struct SyncInputs {
    generation: Option<i64>,
    /// The Standby's labels, which choose its policy.
    labels: BTreeMap<String, String>,
    /// How often the Standby's own policy or one of that policy's references has changed.
    policy_changes: u64,
}

struct LastSync {
    inputs: SyncInputs,
    next_due: Instant,
}

impl Reconciler for StandbyReconciler {
    async fn reconcile(&mut self) -> ReconcileResult {
        let standby = self.primary.object();
        let inputs = SyncInputs {
            generation: standby.metadata.generation,
            labels: standby.labels().clone(),
            policy_changes: self.decider.changes(),
        };
        if let Some(last) = &self.last_sync
            && last.inputs == inputs
            && last.next_due > Instant::now()
        {
            return Ok(Some(last.next_due.saturating_duration_since(Instant::now())));
        }

        self.last_sync = None;
        let report = self.sync(&standby).await?;
        let wait = report.next_sync_in(&standby);
        self.publish(&standby, report).await?;
        self.last_sync = Some(LastSync { inputs, next_due: Instant::now() + wait });
        Ok(Some(wait))
    }

    async fn report(&mut self, cause: Cause) {
        let standby = self.primary.object();
        // If the status cannot be written either, the log has said it.
        let _ = self.publish(&standby, SyncReport::stopped(&standby, cause)).await;
    }
}

impl StandbyReconciler {
    pub(super) fn new(
        context: Arc<StandbyContext>,
        mut primary: Primary<Standby>,
        decider: Decider<StandbyPlacement>,
        watches: WatchSet,
    ) -> Self {
        let freshness = Freshness::new(context.sync_times.clone(), &primary.object());
        let passed_dry_runs = PassedDryRuns::new();
        Self { context, primary, decider, watches, freshness, last_sync: None, passed_dry_runs }
    }

    async fn sync(&mut self, standby: &Standby) -> Result<SyncReport, ReconcileError> {
        let StandbyContext { source, namespace, policies, .. } = &*self.context;
        let started = clock::now();

        // Observe the standby, and stop unless this source may write to it.
        let secret = &standby.spec.destination.kubeconfig_secret;
        let client = self.watches.connect(Some(secret)).await?.cluster.client;
        self.watches.drop_unused();
        let source_id = observe::cluster_id(&source.client, "source").await?;
        sync::check_destination(&source_id, &observe::cluster_id(&client, "standby").await?)?;
        let stored = observe::inventory(&client, namespace, &standby.name_any()).await?;
        let is_dormant = stored.inventory().state == StandbyState::Dormant;
        self.freshness.set_dormant(is_dormant);
        if !is_dormant {
            return Ok(SyncReport::activated(standby));
        }
        sync::check_source(&source_id, &stored)?;

        // Observe the source. Nothing is decided about a namespace that the standby refuses.
        let mut collection =
            observe::collect(&source.managed_fields_client, &standby.spec.namespaces).await?;
        let listed_in = Unchanged { primary: &mut self.primary, read: standby };
        execute::ensure_namespaces(&client, namespace, &mut collection, listed_in).await?;

        // Decide, plan and execute.
        let (placements, answers) = decide::place(&self.decider, standby, &collection).await;
        let (mut plan, wanted) =
            SyncPlan::new(standby, &source_id, stored.inventory(), &collection, placements);
        let basis = SyncBasis { primary: &mut self.primary, standby, policies, answers: &answers };
        execute::run(&client, stored, basis, &mut plan, wanted, &mut self.passed_dry_runs).await?;

        let report = plan.finish(started);
        if report.is_complete {
            self.freshness.record_complete_sync(started);
        }
        Ok(report)
    }

    async fn publish(
        &mut self,
        read: &Arc<Standby>,
        report: SyncReport,
    ) -> Result<(), ReconcileError> {
        let status = report.into_status(read, self.freshness.last_complete(), clock::now());
        self.primary.publish(read, status, |status| &status.conditions).await?;
        Ok(())
    }
}
