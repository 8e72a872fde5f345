//! When a Standby syncs, in what order, and what its status then says.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt, api::ObjectMeta};
use tokio::time::Instant;
use trimtab_api::{
    Standby,
    standby::{Problem, StandbyStatus},
};
use trimtab_decision::text;

use super::{
    Shared, collect,
    forms::{self, Wanted},
    inventory::{self, Entry, FORMAT, Form, Identity, Inventory, Ledger, State},
    placing::{self, Fate},
    sync::{self, CONFLICT, OVERTAKEN, Writer},
};
use crate::{
    cluster::{events, failure, lookout::Lookout, status::Own},
    each::{Reconciled, Reconciler, Setback},
    report::{self, Cause, Conditions, Health},
    subject,
};

const PROBLEMS_NAMED: usize = 50;
const PROBLEM_BYTES: usize = 1024;
/// Past this, inert objects that nobody prunes are forgotten, or they would fill the inventory.
const GONE_REMEMBERED: usize = 1000;
const RETRY: Duration = Duration::from_secs(10);
/// How long a stash that passed its dry run is trusted. The standby's schemas and webhooks can change.
const VALID_FOR: Duration = Duration::from_secs(600);

type Entries = BTreeMap<(Identity, bool), Entry>;

pub struct StandbyReconciler {
    shared: Arc<Shared>,
    own: Own<Standby>,
    lookout: Lookout,
    /// What the latest sync was for, and when the next is due if none of that changes.
    synced: Option<(Occasion, Instant)>,
    /// When each stash's digest last passed a dry run.
    validated: HashMap<String, Instant>,
}

/// The generation, the labels, and the epoch of the policies.
type Occasion = (Option<i64>, BTreeMap<String, String>, u64);

impl Reconciler for StandbyReconciler {
    async fn reconcile(&mut self) -> Reconciled {
        let (standby, old) = self.own.get();
        let occasion = (
            standby.metadata.generation,
            standby.labels().clone(),
            self.shared.policy_epoch.load(Ordering::Relaxed),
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
                        "Activated",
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
        let (standby, status) = self.own.get();
        // If the status cannot be written either, the log has said it.
        let _ = self.publish(&standby, status, Health::Stalled, cause).await;
    }
}

fn note(status: &mut StandbyStatus, object: impl ToString, Cause { reason, message }: Cause) {
    let list = if reason == CONFLICT { &mut status.conflicts } else { &mut status.failures };
    list.push(Problem {
        object: text::printable(&object.to_string()).into(),
        reason,
        message: text::cut(&message, PROBLEM_BYTES).into(),
    });
}

async fn cluster_id(client: &Client, which: &str) -> Result<String, Cause> {
    let found = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await;
    Ok(found
        .map_err(|error| failure(&format!("identify the {which}"), &error))?
        .uid()
        .unwrap_or_default())
}

impl StandbyReconciler {
    pub(super) fn new(shared: Arc<Shared>, own: Own<Standby>, lookout: Lookout) -> Self {
        Self { shared, own, lookout, synced: None, validated: HashMap::new() }
    }

    async fn publish(
        &mut self,
        read: &Arc<Standby>,
        mut status: StandbyStatus,
        health: Health,
        cause: Cause,
    ) -> Result<(), Setback> {
        let before = report::health(&status.conditions);
        status.observed_generation = read.metadata.generation;
        Conditions { list: &mut status.conditions, generation: read.metadata.generation }
            .set_health(health, &cause);
        let saved = self.own.save(read, status).await?;
        events::publish_change(&self.shared.source.client, &*saved, before, Some((health, cause)))
            .await;
        Ok(())
    }

    /// None if the standby is active.
    async fn sync(
        &mut self,
        standby: &Standby,
        status: &mut StandbyStatus,
    ) -> Result<Option<(Health, Cause)>, Setback> {
        let (shared, spec, started) = (self.shared.clone(), &standby.spec, subject::now());
        let client =
            self.lookout.site(Some(&spec.destination.kubeconfig_secret)).await?.cluster.client;
        self.lookout.drop_unused();
        let source = cluster_id(&shared.source.client, "source").await?;
        if source == cluster_id(&client, "standby").await? {
            return Err(
                Cause::new("DestinationIsSource", "the destination is this same cluster").into()
            );
        }
        let mut ledger = Ledger::open(&client, &shared.namespace, &standby.name_any()).await?;
        if ledger.get().state != State::Dormant {
            return Ok(None);
        }
        if ledger.exists() && ledger.get().source != source {
            // A source rebuilt empty would otherwise prune the only copy.
            let message =
                "the standby was filled from another cluster; delete its inventory to take it over";
            return Err(Cause::new("AnotherSource", message).into());
        }

        let collection =
            collect::collect(&shared.source.managed_fields_client, &spec.namespaces).await?;
        let (fates, decided_by) = placing::place(&shared.policies, standby, &collection).await;
        status.decided_by = decided_by;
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

        let mut entries: Entries =
            ledger.get().entries.iter().map(|entry| (entry.key(), entry.clone())).collect();
        for entry in entries.values_mut() {
            let is_unknown = undecided.contains(&entry.identity)
                || collection.gaps.iter().any(|gap| gap.covers(&entry.identity));
            entry.gone |= !is_unknown;
        }
        wanted.iter().for_each(|one| intend(&mut entries, &one.entry));

        if !spec.prune && entries.values().filter(|entry| entry.gone).count() > GONE_REMEMBERED {
            entries.retain(|_, entry| !entry.gone || entry.form > Form::Claim);
        }

        // The inventory goes first, so that activation knows a stash however a sync was cut short.
        let host_namespace =
            ObjectMeta { name: Some(shared.namespace.clone()), ..ObjectMeta::default() };
        for metadata in collection
            .namespaces
            .iter()
            .map(|namespace| namespace.metadata.clone())
            .chain([host_namespace])
            .collect::<Vec<_>>()
        {
            sync::ensure_namespace(&client, metadata).await?;
        }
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
            .map_err(Setback::writing("write the standby's inventory"))?;
        let mut writer = Writer::new(&client, &ledger, &owner);
        self.put_all(&mut writer, wanted, &mut entries, status).await?;
        if spec.prune && collection.gaps.is_empty() {
            prune(&mut writer, &mut entries, status).await?;
        }
        ledger
            .save(inventory(&entries))
            .await
            .map_err(Setback::writing("write the standby's inventory"))?;

        if status.failures.is_empty() {
            status.last_complete_sync = Some(started);
        }
        Ok(Some(summarize(status)))
    }

    async fn put_all(
        &mut self,
        writer: &mut Writer<'_>,
        wanted: Vec<Wanted>,
        entries: &mut Entries,
        status: &mut StandbyStatus,
    ) -> Result<(), Setback> {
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
                Err(cause) if cause.reason == OVERTAKEN => return Err(cause.into()),
                Err(cause) => note(status, &entry.identity, cause),
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

/// Puts `new` in the inventory, with what is known of its object, and lets its stash be the old or the new.
fn intend(entries: &mut Entries, new: &Entry) {
    let old = entries.remove(&new.key()).unwrap_or_default();
    let mut digests = old.digests;
    digests.retain(|digest| !new.digests.contains(digest));
    // While writes keep failing, the first is still the one in the stash.
    if digests.len() > 8 {
        digests.remove(1);
    }
    digests.extend(new.digests.iter().cloned());
    entries.insert(new.key(), Entry { uid: old.uid, applied: old.applied, digests, ..new.clone() });
    // The object has changed its form, and only the new one may be activated.
    if let Some(other) = entries.get_mut(&(new.identity.clone(), new.form != Form::Stashed)) {
        other.gone = true;
    }
}

async fn prune(
    writer: &mut Writer<'_>,
    entries: &mut Entries,
    status: &mut StandbyStatus,
) -> Result<(), Setback> {
    let gone: Vec<_> = entries.values().filter(|entry| entry.gone).cloned().collect();
    for entry in gone {
        match writer.prune(&entry).await {
            // The entry is how `deactivate` finds it.
            Ok(()) if writer.is_unstashed(&entry).await => {}
            Ok(()) => drop(entries.remove(&entry.key())),
            Err(cause) if cause.reason == OVERTAKEN => return Err(cause.into()),
            Err(cause) => note(status, &entry.identity, cause),
        }
    }
    Ok(())
}

fn summarize(status: &mut StandbyStatus) -> (Health, Cause) {
    let (failures, conflicts) = (status.failures.len(), status.conflicts.len());
    status.failures.truncate(PROBLEMS_NAMED);
    status.conflicts.truncate(PROBLEMS_NAMED);
    match status.failures.first().or(status.conflicts.first()) {
        Some(Problem { object, reason, message }) => (
            Health::Stalled,
            Cause::new(
                reason,
                format!(
                    "{object}: {message} ({failures} failed and {conflicts} in conflict in all)"
                ),
            ),
        ),
        None => (Health::Ready, Cause::new("Synced", "the standby is dormant and up to date")),
    }
}
