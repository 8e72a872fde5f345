//! When a Standby syncs, and the steps of a sync.

use std::{collections::BTreeMap, sync::Arc};

use kube::{Client, ResourceExt};
use tokio::time::Instant;
use trimtab_api::{Reason, Standby, standby::CONFIRM_LOSS};
use trimtab_decision::{Timestamp, placement::StandbyPlacement};
use trimtab_plan::{
    Cause,
    standby::{
        abridged::{self, Abridger},
        heartbeat::Attempt,
        inventory::StandbyState,
        loss,
        status::{Findings, SyncReport},
        stored::StoredInventory,
        sync::{self, Occupant, SyncPlan},
    },
};
use trimtab_policy::Decider;
use trimtab_runtime::{
    backoff::Backoff,
    clock,
    controller::{ReconcileResult, Reconciler},
    error::ReconcileError,
    primary::{Primary, Unchanged},
    watch::set::WatchSet,
};

use super::{
    StandbyContext, decide,
    execute::{self, SyncBasis},
    freshness::Freshness,
    list_cache::ListCache,
    namespaces, observe, prerequisites, records,
    source::{Source, SourceCache},
    writer::PassedDryRuns,
};

/// Keeps the standby of one Standby up to date.
pub struct StandbyReconciler {
    context: Arc<StandbyContext>,
    primary: Primary<Standby>,
    decider: Decider<StandbyPlacement>,
    watches: WatchSet,
    freshness: Freshness,
    last_sync: Option<LastSync>,
    source_cache: SourceCache,
    occupants: ListCache<Occupant>,
    passed_dry_runs: PassedDryRuns,
    /// It is kept so that a heartbeat can still be written while the source's API server is down.
    source_id: Option<String>,
}

/// A dormant standby that this source may write to.
struct OpenStandby {
    client: Client,
    source_id: String,
    stored: StoredInventory,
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
    confirmed_loss: Option<String>,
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
            confirmed_loss: standby.annotations().get(CONFIRM_LOSS).cloned(),
        };
        if let Some(last) = &self.last_sync
            && last.inputs == inputs
            && last.next_due > Instant::now()
        {
            return Ok(Some(last.next_due.saturating_duration_since(Instant::now())));
        }

        self.last_sync = None;
        let report = if standby.spec.paused {
            self.pause(&standby).await
        } else {
            self.sync(&standby).await?
        };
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
        Self {
            context,
            primary,
            decider,
            watches,
            freshness,
            last_sync: None,
            source_cache: SourceCache::default(),
            occupants: ListCache::default(),
            passed_dry_runs: PassedDryRuns::new(),
            source_id: None,
        }
    }

    /// Reads the standby's inventory, and fails unless this source may write. None if it is not dormant.
    async fn open(&mut self, standby: &Standby) -> Result<Option<OpenStandby>, Cause> {
        let StandbyContext { source, namespace, .. } = &*self.context;
        let secret = &standby.spec.destination.kubeconfig_secret;
        let client = self.watches.connect(Some(secret)).await?.cluster.client;
        self.watches.drop_unused();
        let source_id = match self.source_id.clone() {
            Some(known) => known,
            None => observe::cluster_id(&source.client, "source").await?,
        };
        self.source_id = Some(source_id.clone());
        sync::check_destination(&source_id, &observe::cluster_id(&client, "standby").await?)?;

        let stored = records::read_inventory(&client, namespace, &standby.name_any()).await?;
        let is_dormant = stored.inventory().state == StandbyState::Dormant;
        self.freshness.set_dormant(is_dormant);
        sync::check_source(&source_id, &stored)?;
        if !is_dormant {
            return Ok(None);
        }
        Ok(Some(OpenStandby { client, source_id, stored }))
    }

    /// A Standby is paused whether or not its destination can be told so.
    async fn pause(&mut self, standby: &Standby) -> SyncReport {
        if let Ok(Some(open)) = self.open(standby).await
            && open.stored.exists()
        {
            let _ = self.write_heartbeat(standby, &open, Attempt::Paused).await;
        }
        SyncReport::paused(standby)
    }

    /// Syncs, and records on the standby how that went.
    async fn sync(&mut self, standby: &Standby) -> Result<SyncReport, ReconcileError> {
        let started = clock::now();
        let Some(open) = self.open(standby).await? else {
            return Ok(SyncReport::activated(standby));
        };
        let mut plan = match self.copy(standby, &open, started).await {
            Ok(plan) => plan,
            Err(error) => {
                if let ReconcileError::Failed(cause) = &error
                    && cause.reason != Reason::InventoryChanged
                    && open.stored.exists()
                {
                    let stopped = Attempt::Stopped(started, cause);
                    let _ = self.write_heartbeat(standby, &open, stopped).await;
                }
                return Err(error);
            }
        };

        if let Err(cause) = self.record_finish(standby, &open, started, &plan.findings).await {
            plan.findings.warn(&"the heartbeat", &Cause::new(Reason::NotWritten, cause.message));
        }
        let report = plan.finish(started);
        if report.is_complete {
            self.freshness.record_complete_sync(started);
        }
        Ok(report)
    }

    /// Returns the plan once it has been carried out.
    async fn copy(
        &mut self,
        standby: &Standby,
        OpenStandby { client, source_id, stored }: &OpenStandby,
        started: Timestamp,
    ) -> Result<SyncPlan, ReconcileError> {
        let StandbyContext { source, namespace, policies, .. } = &*self.context;

        // Observe. Nothing is decided about a namespace that is lost, or that the standby refuses.
        let reader = Source::new(&source.managed_fields_client, Abridger { standby, source_id });
        let mut collection = self.source_cache.collect(&reader).await?;
        let recorded = loss::review(standby, stored.inventory(), &mut collection, started);
        let listed_in = Unchanged { primary: &mut self.primary, read: standby };
        namespaces::create_missing(client, namespace, &mut collection, listed_in).await?;

        // Decide and plan.
        let (placements, answers) = decide::place(&self.decider, standby, &collection).await;
        let whole = abridged::to_keep_whole(&collection, &placements.dispositions, &recorded);
        if !self.source_cache.keep_whole(&whole) {
            return Err(ReconcileError::Stale);
        }
        let (mut plan, wanted) =
            SyncPlan::new(standby, source_id, recorded, &collection, placements);
        drop(collection.objects);

        // Execute.
        let basis = SyncBasis { primary: &mut self.primary, standby, policies, answers: &answers };
        let work = execute::Work {
            namespaces: &collection.namespaces,
            wanted: &wanted,
            source: reader,
            occupants: &mut self.occupants,
            passed_dry_runs: &mut self.passed_dry_runs,
        };
        execute::run(client, stored.clone(), basis, &mut plan, work).await?;
        self.occupants.drop_unused();
        prerequisites::check(&source.client, client, &wanted, &mut plan).await;
        Ok(plan)
    }

    /// The next sync may be an hour away, so a passing error must not leave the heartbeat stale until then.
    async fn record_finish(
        &self,
        standby: &Standby,
        open: &OpenStandby,
        started: Timestamp,
        findings: &Findings,
    ) -> Result<(), Cause> {
        const RETRIES: usize = 2;
        let write = || self.write_heartbeat(standby, open, Attempt::Finished(started, findings));
        let mut backoff = Backoff::default();
        for _ in 0..RETRIES {
            match write().await {
                Err(cause) if cause.reason == Reason::ApiError => {
                    tokio::time::sleep(backoff.next_delay()).await;
                }
                written => return written,
            }
        }
        write().await
    }

    async fn write_heartbeat(
        &self,
        standby: &Standby,
        open: &OpenStandby,
        attempt: Attempt<'_>,
    ) -> Result<(), Cause> {
        let namespace = &self.context.namespace;
        records::write_heartbeat(&open.client, namespace, standby, &open.source_id, attempt).await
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
