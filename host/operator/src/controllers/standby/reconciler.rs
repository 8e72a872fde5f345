//! When a Standby syncs, and in what order.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt, api::ObjectMeta};
use tokio::time::Instant;
use trimtab_api::{Reason, Standby, standby::StandbyStatus};
use trimtab_plan::{
    Cause,
    conditions::{Conditions, Health},
    time,
};
use trimtab_runtime::{
    clock,
    controller::{ReconcileResult, Reconciler},
    error::{ReconcileError, failure},
    primary::Primary,
    watch::set::WatchSet,
};

use super::{
    StandbyContext, collect,
    entries::{
        Entries, self,
    },
    forms::{
        Wanted, self,
    },
    freshness::Freshness,
    inventory::{
        FORMAT, Form, Identity, Inventory, Ledger, State, self,
    },
    outcome::{PROBLEMS_NAMED, note, summarize},
    placing::{
        Evaluations, Fate, self,
    },
    sync::{
        Writer, self,
    },
};

const RETRY: Duration = Duration::from_secs(10);
/// How long a stash that passed its dry run is trusted. The standby's schemas and webhooks can change.
const VALID_FOR: Duration = Duration::from_secs(600);

pub struct StandbyReconciler {
    context: Arc<StandbyContext>,
    primary: Primary<Standby>,
    watches: WatchSet,
    freshness: Freshness,
    /// What the latest sync was for, and when the next is due if none of that changes.
    synced: Option<(Occasion, Instant)>,
    /// When each stash's digest last passed a dry run.
    validated: HashMap<String, Instant>,
}

/// The generation, the labels, and the epoch of the policies.
type Occasion = (Option<i64>, BTreeMap<String, String>, u64);

impl Reconciler for StandbyReconciler {
    async fn reconcile(&mut self) -> ReconcileResult {
        let (standby, old) = self.primary.get();
        let occasion = (
            standby.metadata.generation,
            standby.labels().clone(),
            self.context.policy_epoch.load(Ordering::Relaxed),
        );
        self.synced.take_if(|(last, due)| *last != occasion || *due <= Instant::now());
        if let Some((_, due)) = &self.synced {
            return Ok(Some(due.saturating_duration_since(Instant::now())));
        }

        let mut status = StandbyStatus {
            last_complete_sync: old.last_complete_sync.clone(),
            conditions: old.conditions.clone(),
            ..StandbyStatus::default()
        };
        let (health, cause) = match self.sync(&standby, &mut status).await? {
            Some(outcome) => outcome,
            None => {
                status = old;
                (
                    Health::Stalled,
                    Cause::new(
                        Reason::Activated,
                        "the standby is active, so nothing is written to it until `trimtab standby deactivate`",
                    ),
                )
            }
        };
        self.publish(&standby, status, health, cause).await?;
        let interval = Duration::from_secs(standby.spec.interval_seconds.unsigned_abs().into());
        let wait = if health == Health::Ready { interval } else { interval.min(RETRY) };
        self.synced = Some((occasion, Instant::now() + wait));
        Ok(Some(wait))
    }

    async fn report(&mut self, cause: Cause) {
        let (standby, status) = self.primary.get();
        // If the status cannot be written either, the log has said it.
        let _ = self.publish(&standby, status, Health::Stalled, cause).await;
    }
}

async fn cluster_id(client: &Client, which: &str) -> Result<String, Cause> {
    let found = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await;
    Ok(found
        .map_err(|error| failure(&format!("identify the {which}"), &error))?
        .uid()
        .unwrap_or_default())
}

impl StandbyReconciler {
    pub(super) fn new(
        context: Arc<StandbyContext>,
        mut primary: Primary<Standby>,
        watches: WatchSet,
    ) -> Self {
        let freshness = Freshness::new(context.freshness.clone(), &primary.object());
        Self { context, primary, watches, freshness, synced: None, validated: HashMap::new() }
    }

    async fn publish(
        &mut self,
        read: &Arc<Standby>,
        mut status: StandbyStatus,
        health: Health,
        cause: Cause,
    ) -> Result<(), ReconcileError> {
        status.observed_generation = read.metadata.generation;
        Conditions {
            list: &mut status.conditions,
            generation: read.metadata.generation,
            now: clock::now(),
        }
        .set_health(health, &cause);

        // The time alone is not worth a write.
        if read.status.as_ref() != Some(&status) {
            status.last_complete_sync = self.freshness.last_complete();
        }
        self.primary.publish(read, status, |status| &status.conditions).await.map(drop)
    }

    /// None if the standby is active.
    async fn sync(
        &mut self,
        standby: &Standby,
        status: &mut StandbyStatus,
    ) -> Result<Option<(Health, Cause)>, ReconcileError> {
        let (context, spec, started) =
            (self.context.clone(), &standby.spec, time::time(clock::now()));
        let client =
            self.watches.connect(Some(&spec.destination.kubeconfig_secret)).await?.cluster.client;
        self.watches.drop_unused();
        let source = cluster_id(&context.source.client, "source").await?;
        if source == cluster_id(&client, "standby").await? {
            return Err(Cause::new(
                Reason::DestinationIsSource,
                "the destination is this same cluster",
            )
            .into());
        }
        let mut ledger = Ledger::open(&client, &context.namespace, &standby.name_any()).await?;
        let is_dormant = ledger.get().state == State::Dormant;
        self.freshness.set_dormant(is_dormant);
        if !is_dormant {
            return Ok(None);
        }
        if ledger.exists() && ledger.get().source != source {
            // A source rebuilt empty would otherwise prune the only copy.
            let message =
                "the standby was filled from another cluster; delete its inventory to take it over";
            return Err(Cause::new(Reason::AnotherSource, message).into());
        }

        let mut collection =
            collect::collect(&context.source.managed_fields_client, &spec.namespaces).await?;
        let home = ObjectMeta { name: Some(context.namespace.clone()), ..ObjectMeta::default() };
        sync::ensure_namespace(&client, home).await?;
        for namespace in collection.namespaces.clone() {
            if let Err(cause) = sync::ensure_namespace(&client, namespace.metadata.clone()).await {
                collection.leave_out(&namespace.name_any(), cause);
            }
        }
        let (fates, evaluations) = placing::place(&context.policies, standby, &collection).await;
        self.confirm(standby, &evaluations).await?;
        status.decided_by = evaluations.by.clone();
        let (owner, mut wanted, mut undecided) =
            (inventory::owner_label(&standby.name_any()), Vec::new(), HashSet::new());
        for (collected, fate) in collection.objects.iter().zip(fates) {
            let placed = match fate {
                Fate::Recreated | Fate::Skipped => {
                    status.skipped += 1;
                    continue;
                }
                Fate::Undecided(cause) => Err(cause),
                Fate::Placed(placement, object) => forms::wanted(
                    collected,
                    &placement,
                    object,
                    &collection.objects,
                    &owner,
                    spec.claims,
                )
                .map_err(Some),
            };
            match placed {
                Ok(one) => wanted.push(one),
                Err(cause) => {
                    undecided.insert(&collected.identity);
                    cause.into_iter().for_each(|cause| note(status, &collected.identity, cause));
                }
            }
        }
        collection.gaps.iter().for_each(|gap| note(status, gap, gap.cause.clone()));
        // Accounts before their tokens, roles before their bindings, and stashes' dry runs last.
        wanted.sort_by_key(|one| {
            (
                one.entry.form,
                !["ServiceAccount", "Role"].contains(&one.entry.identity.kind.as_str()),
            )
        });

        let is_unknown = |identity: &Identity| {
            undecided.contains(identity) || collection.gaps.iter().any(|gap| gap.covers(identity))
        };
        let recorded = ledger.get().entries.clone();
        let mut entries =
            entries::merge(&recorded, wanted.iter().map(|one| &one.entry), is_unknown, spec.prune);

        // The inventory goes first, so that activation knows a stash however a sync was cut short.
        let inventory = |entries: &Entries| Inventory {
            format: FORMAT,
            state: State::Dormant,
            source: source.clone(),
            claims: spec.claims,
            gaps: collection.gaps.iter().take(PROBLEMS_NAMED).map(ToString::to_string).collect(),
            entries: entries.values().cloned().collect(),
        };
        ledger
            .save(inventory(&entries))
            .await
            .map_err(ReconcileError::writing("write the standby's inventory"))?;
        let mut writer = Writer::new(&client, &ledger, &owner);
        self.put_all(&mut writer, wanted, &mut entries, status).await?;
        let may_prune = spec.prune && collection.gaps.is_empty() && !evaluations.is_held;
        if may_prune && entries.values().any(|entry| entry.gone) {
            // Again, as copying can take minutes.
            self.confirm(standby, &evaluations).await?;
            prune(&mut writer, &mut entries, status).await?;
        }
        ledger
            .save(inventory(&entries))
            .await
            .map_err(ReconcileError::writing("write the standby's inventory"))?;

        if status.failures.is_empty() {
            self.freshness.completed(started);
            if ledger.get().entries != recorded {
                status.last_complete_sync = self.freshness.last_complete();
            }
        }
        Ok(Some(summarize(status)))
    }

    /// Stale if the spec or a policy has changed, whether or not a watch has shown it yet.
    async fn confirm(
        &mut self,
        standby: &Standby,
        evaluations: &Evaluations,
    ) -> Result<(), ReconcileError> {
        self.primary.confirm(standby).await?;
        evaluations.confirm(&self.context.policies).await
    }

    async fn put_all(
        &mut self,
        writer: &mut Writer<'_>,
        wanted: Vec<Wanted>,
        entries: &mut Entries,
        status: &mut StandbyStatus,
    ) -> Result<(), ReconcileError> {
        self.validated.retain(|_, time| time.elapsed() < VALID_FOR);
        for Wanted { entry: new, body, stashed } in wanted {
            let Some((entry, body)) = entries.get_mut(&new.key()).zip(body) else {
                status.skipped += 1;
                continue;
            };
            let mut outcome = writer.put(entry, &body).await;
            if outcome.is_ok() {
                entry.digests = new.digests;
                *match entry.form {
                    Form::Copied | Form::Claim => &mut status.copied,
                    Form::Suspended => &mut status.suspended,
                    Form::Stashed => &mut status.stashed,
                } += 1;
                if let Some((object, digest)) = stashed.zip(entry.digests.first()) {
                    outcome =
                        writer.validate(entry, &object, !self.validated.contains_key(digest)).await;
                    if outcome.is_ok() {
                        self.validated.entry(digest.clone()).or_insert_with(Instant::now);
                    }
                }
            }
            match outcome {
                Err(cause) if cause.reason == Reason::InventoryChanged => return Err(cause.into()),
                Err(cause) => note(status, &entry.identity, cause),
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

async fn prune(
    writer: &mut Writer<'_>,
    entries: &mut Entries,
    status: &mut StandbyStatus,
) -> Result<(), ReconcileError> {
    let gone: Vec<_> = entries.values().filter(|entry| entry.gone).cloned().collect();
    for entry in gone {
        match writer.prune(&entry).await {
            // The entry is how `deactivate` finds it.
            Ok(()) if writer.is_unstashed(&entry).await => {}
            Ok(()) => drop(entries.remove(&entry.key())),
            Err(cause) if cause.reason == Reason::InventoryChanged => return Err(cause.into()),
            Err(cause) => note(status, &entry.identity, cause),
        }
    }
    Ok(())
}
